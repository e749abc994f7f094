import threading
from collections import OrderedDict, deque, namedtuple
from dataclasses import dataclass

import msgspec
import numpy as np
import pydantic
import pytest

import breakerboard as bb
from breakerboard._snapshot import MOST_ITEMS, copied
from breakerboard.testing import capture_records, set_live
from tests.sdk.harness import causes, scenario, until


@dataclass(frozen=True)
class Chat:
    messages: list


@dataclass(eq=False)
class Session:
    tries: int = 0


class ChatModel(pydantic.BaseModel, extra="allow"):
    messages: list


class ChatStruct(msgspec.Struct, frozen=True):
    messages: list


Pair = namedtuple("Pair", "messages user")


class Opaque:
    def __init__(self, messages):
        self.messages = messages


@pytest.mark.parametrize("wrap", [lambda messages: messages, Opaque])
@scenario
async def test_the_cache_files_an_answer_under_the_question_as_it_was_asked(style, wrap):
    def messages(request):
        return getattr(request, "messages", request)

    async def pops(request):
        if (question := messages(request).pop()) == "B":
            raise OSError
        return f"answer to {question}"

    cache = bb.Path("cache", bb.Cache(scope="everyone", question=messages), deadline_ms=100)
    rag = style.service(style.path("primary", pops), cache)
    await style.call(rag, wrap(["system", "A"]))
    assert causes(await style.refusal(rag, request=wrap(["system", "B"]))) == ["error", "empty"]
    with set_live(rag, "forced", "open", target="primary"):
        assert (await style.call(rag, wrap(["system", "A"]))).value == "answer to A"


@scenario
async def test_the_scope_is_also_taken_before_any_path_runs(style):
    async def pops(request):
        return f"for {request.pop('user')}"

    cache = bb.Cache(scope=lambda request: request.get("user", "anyone"), question=lambda request: request["q"])
    rag = style.service(style.path("primary", pops), bb.Path("cache", cache, deadline_ms=100))
    await style.call(rag, {"user": "ann", "q": "my balance?"})
    with set_live(rag, "forced", "open", target="primary"):
        await style.refusal(rag, request={"q": "my balance?"})
        assert (await style.call(rag, {"user": "ann", "q": "my balance?"})).value == "for ann"


@pytest.mark.parametrize("how", ["call", "stream"])
@scenario
async def test_each_retry_and_fallback_gets_the_request_as_it_was_sent(style, how):
    seen = []

    async def changes(request):
        seen.append(repr(request))
        request["messages"][0]["content"] = "changed"
        raise ConnectionError

    fallback = style.backend("second")
    rag = style.service(style.path("primary", changes, retry=bb.Retry(max_retries=1, base_s=0)), fallback.path("b"))
    request = {"messages": [{"content": "hello"}]}
    await (style.call(rag, request) if how == "call" else style.read(style.stream(rag, request)))
    assert [*seen, repr(*fallback.requests)] == ["{'messages': [{'content': 'hello'}]}"] * 3


@scenario
async def test_a_path_that_was_cut_off_cannot_reach_the_fallbacks_request(style):
    rag, primary, fallback = style.pair()
    primary.hang()
    call = style.start(rag, ["hello"])
    await until(lambda: primary.calls)
    style.clock.advance(0.8)
    await call
    primary.requests[0].append("changed")
    assert fallback.requests == [["hello"]]


@scenario
async def test_a_request_that_nothing_has_touched_is_handed_on_itself(style):
    rag, primary, fallback = style.pair()
    primary.result, request = OSError(), {"messages": ["hello"], "vector": np.ones(3)}
    await style.call(rag, request)
    assert primary.requests[0] is fallback.requests[0] is request


@scenario
async def test_the_scorer_and_a_shadow_call_get_the_request_as_it_was_sent(style):
    async def pops(request):
        return request.pop()

    scored, fallback = [], style.backend()
    paths = style.path("primary", pops, score_rate=1), fallback.path("fallback", shadow_rate=1, score_rate=0)
    rag = style.service(*paths, scorer=lambda request, value: scored.append(request))
    with capture_records(rag):
        await style.call(rag, ["hello"])
        await until(lambda: scored and fallback.calls)
    assert scored == fallback.requests == [["hello"]]


@scenario
async def test_a_stages_result_is_reused_as_the_stage_gave_it(style):
    search, index = bb.Stage("search"), style.backend(["a", "b"])

    async def takes_one(request):
        (await style.stage(search, index.function, request)).pop()
        raise OSError

    async def takes_all(request):
        return await style.stage(search, index.function, request)

    rag = style.service(style.path("primary", takes_one), style.path("fallback", takes_all))
    assert ((await style.call(rag)).value, index.calls) == (["a", "b"], 1)


@pytest.mark.parametrize(
    ("make", "inner"),
    [
        (lambda: (1, [["a"]]), lambda value: value[1][0]),
        (lambda: OrderedDict(a=deque([{"a"}])), lambda value: value["a"][0]),
        (lambda: Pair(["a"], "ann"), lambda value: value.messages),
        (lambda: Chat([Chat(["a"])]), lambda value: value.messages[0].messages),
        (lambda: ChatModel(messages=["a"]), lambda value: value.messages),
        (lambda: ChatModel(messages=[], tools=["a"]), lambda value: value.tools),
        (lambda: ChatStruct(["a"]), lambda value: value.messages),
        (lambda: [bytearray(b"a")], lambda value: value[0]),
    ],
)
def test_the_usual_types_are_copied_to_any_depth(make, inner):
    original = make()
    own = copied(original)
    inner(original).clear()
    assert (type(own), own) == (type(original), make())


def test_other_objects_and_huge_containers_are_shared_and_a_cycle_stays_one():
    shared = [threading.Lock(), np.ones(2), Opaque([]), iter("ab"), Chat, Session(), list(range(MOST_ITEMS + 1))]
    shared.append(shared)
    own = copied(shared)
    assert [a is b for a, b in zip(own, shared, strict=True)] == [True] * 7 + [False]
    assert own[-1] is own
