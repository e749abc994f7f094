import pytest

import breakerboard as bb
from breakerboard._protocol.live_config import LiveConfig, LiveTrial
from breakerboard.testing import capture_records
from tests.sdk.harness import causes, scenario

TRIED, CONTROL = "tried", "control"


def start(service, name, value, target="primary", share=0.5, version=7, salt="salt"):
    trial = LiveTrial(version, name, target, value, share, salt, ttl_s=600)
    service._instance.settings.take(LiveConfig(version, "fingerprint", [], trial), "server")


def arms_of(service, keys):
    with capture_records(service) as records:
        for key in keys:
            service.call("question", key=key)
    return [each["labels"]["bb_trial"].split()[1] for each in records]


def plain():
    return bb.Service("rag", [bb.Path("primary", str.upper, deadline_ms=60_000)], url="")


@pytest.fixture(scope="module")
def keys():
    """One of each arm."""
    with plain() as rag:
        start(rag, "deadline_ms", 60_000)
        arms = arms_of(rag, range(30))
    return {TRIED: arms.index("trial"), CONTROL: arms.index("control")}


def test_requests_with_no_key_are_drawn_one_by_one():
    with plain() as rag:
        start(rag, "deadline_ms", 50_000, share=0.1)
        assert 100 < arms_of(rag, [None] * 2000).count("trial") < 300


def test_a_key_has_one_arm_on_every_instance_keeps_the_trial_as_it_widens_and_is_drawn_anew_for_the_next():
    def tried(**options):
        with plain() as rag:
            start(rag, "deadline_ms", 50_000, **options)
            return {key for key, arm in enumerate(arms_of(rag, [f"user {n}" for n in range(500)])) if arm == "trial"}

    first = tried(share=0.1)
    assert 30 < len(first) < 70
    assert tried(share=0.1) == first < tried(share=0.5, version=8)
    assert len(first & tried(share=0.1, salt="next")) < 20


@scenario
async def test_each_arm_has_its_deadline_and_its_label_and_the_key_stays_in_the_process(style, keys):
    rag, primary, _ = style.pair(labels={"region": "eu"})
    primary.takes_s = 0.9
    start(rag, "deadline_ms", 1000)
    with capture_records(rag) as records:
        assert (await style.call(rag, key=keys[TRIED])).path == "primary"
        assert causes(await style.call(rag, key=keys[CONTROL])) == ["deadline", None]
    assert [(each["labels"]["bb_trial"], each["labels"]["region"]) for each in records] == [
        ("v7 trial", "eu"),
        ("v7 control", "eu"),
    ]
    assert all(each["labels"]["bb_trial_keys"].startswith(each["labels"]["bb_trial"]) for each in records)
    assert rag.deadline_ms("primary") == 800


@scenario
async def test_it_ends_by_itself_with_no_word_from_the_server(style, keys):
    rag, _, _ = style.pair()
    start(rag, "forced", "open")
    assert causes(await style.call(rag, key=keys[TRIED])) == ["forced_open", None]
    assert (await style.call(rag, key=keys[CONTROL])).path == "primary"
    style.clock.advance(600)
    with capture_records(rag) as records:
        assert (await style.call(rag, key=keys[TRIED])).path == "primary"
    assert not records[0].get("labels")


@pytest.mark.parametrize(("failing", "other"), [(TRIED, CONTROL), (CONTROL, TRIED)])
@scenario
async def test_neither_arm_trips_the_breaker_of_the_other(style, keys, failing, other):
    rag, primary, _ = style.pair()
    start(rag, "deadline_ms", 1000)
    primary.result = OSError()
    for _ in range(5):
        await style.call(rag, key=keys[failing])
    primary.result = "first"
    assert causes(await style.call(rag, key=keys[failing])) == ["breaker_open", None]
    assert (await style.call(rag, key=keys[other])).path == "primary"


@scenario
async def test_retries_and_the_budget_can_be_tried(style, keys):
    rag, primary, _ = style.pair({"retry": bb.Retry(max_retries=1, base_s=0.001)}, budget_ms=5000)
    primary.result = ConnectionError()
    start(rag, "max_retries", 3)
    retries = [len((await style.call(rag, key=keys[arm])).attempts[0].retries) for arm in (TRIED, CONTROL)]
    assert retries == [3, 1]
    primary.result, primary.takes_s = "first", 0.5
    start(rag, "budget_ms", 400, target="", salt="salt", version=8)
    assert causes(await style.refusal(rag, key=keys[TRIED])) == ["budget", "budget"]
    assert (await style.call(rag, key=keys[CONTROL])).path == "primary"


@scenario
async def test_a_stream_and_a_stage_follow_their_arm(style, keys):
    rerank, backend, fallback = bb.Stage("rerank"), style.backend(), style.backend(["second"])

    async def primary(request):
        yield await style.stage(rerank, backend.function, request)

    rag = style.service(style.path("primary", primary, stages=[rerank]), fallback.path("fallback"))
    start(rag, "forced", "open", target="rerank")
    with capture_records(rag) as records:
        for arm in (TRIED, CONTROL):
            await style.read(style.stream(rag, key=keys[arm]))
    assert [(each["path"], each["labels"]["bb_trial"]) for each in records] == [
        ("fallback", "v7 trial"),
        ("primary", "v7 control"),
    ]


@pytest.mark.parametrize(("name", "value", "target"), [("deadline_ms", 0, "primary"), ("deadline_ms", 900, "gone")])
def test_a_trial_that_it_cannot_run_is_refused_and_puts_no_request_in_an_arm(name, value, target):
    with plain() as rag, capture_records(rag) as records:
        start(rag, name, value, target)
        rag.call("question")
        assert [(each.name, each.target) for each in rag._instance.describe().refused] == [(name, target)]
    assert not records[0].get("labels")
