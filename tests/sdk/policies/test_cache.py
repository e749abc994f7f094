from dataclasses import dataclass

import numpy as np
import pytest

import breakerboard as bb
from breakerboard.testing import force_path, set_live
from tests.sdk.harness import causes, scenario, until

VECTORS = {"reset password": [1, 0, 0], "forgot password": [2.9, 0.6, 0], "pricing": [0, 1, 0], "login": [1, 0.5, 0]}


@dataclass
class Question:
    user: str | None
    text: str


def cached(style, **options):
    primary = style.backend("first")
    cache = bb.Path("cache", bb.Cache(**{"scope": "everyone"} | options), deadline_ms=100)
    return style.service(primary.path("primary"), cache), primary


async def from_cache(style, rag, request="question", **options):
    with force_path(rag, "cache"):
        try:
            return (await style.call(rag, request, **options)).value
        except bb.NoAnswer as miss:
            cause = causes(miss)[-1]
    assert cause == "empty"
    return None


@scenario
async def test_a_cached_answer_carries_its_age_and_a_notice_until_it_is_too_old(style):
    rag, primary = cached(style, max_age_s=600)
    await style.call(rag)
    primary.result = OSError()
    style.clock.advance(300)
    answer = await style.call(rag)
    assert (answer.value, answer.path, answer.age_s, answer.degraded) == ("first", "cache", 300, True)
    assert answer.notice == "This is a saved answer from 5 minutes ago."
    style.clock.advance(301)
    assert causes(await style.refusal(rag)) == ["error", "empty"]


@scenario
async def test_misses_do_not_trip_a_cache(style):
    rag, _ = cached(style)
    assert [await from_cache(style, rag) for _ in range(25)] == [None] * 25
    assert rag.status().breakers["cache"] == "closed"


@scenario
async def test_one_users_answer_never_goes_to_another(style):
    by_key, _ = cached(style, scope="key")
    by_user, _ = cached(style, scope=lambda request: request.user, question=lambda request: request.text)
    for user in ("ann", None):
        await style.call(by_key, key=user)
        await style.call(by_user, Question(user, "salary"))
    for user, expected in [("ann", "first"), ("bob", None), (None, None)]:
        assert await from_cache(style, by_key, key=user) == expected
        assert await from_cache(style, by_user, Question(user, "salary")) == expected


@scenario
async def test_only_the_primarys_answers_fill_it_and_only_the_newest_stay(style):
    primary = style.backend("first").path("primary", when=lambda request: request != "degraded")
    cache = bb.Path("cache", bb.Cache(scope="everyone", max_entries=2), deadline_ms=100)
    rag = style.service(primary, style.backend("second").path("fallback"), cache)
    requests = [{"a": 1, "b": 2}, "old", {"b": 2, "a": 1}, "new", "degraded"]
    for request in requests:
        await style.call(rag, request)
    assert [await from_cache(style, rag, request) for request in requests] == ["first", None, "first", "first", None]


@scenario
async def test_a_caller_that_edits_its_answer_does_not_edit_the_cache(style):
    rag, primary = cached(style)
    primary.result = ["text"]
    (await style.call(rag)).value.append("edited")
    (await from_cache(style, rag)).append("edited")
    assert await from_cache(style, rag) == ["text"]


@scenario
async def test_a_request_that_cannot_be_cached_is_still_answered(style, caplog):
    rag, _ = cached(style)
    assert (await style.call(rag, object())).value == "first"
    assert "question=" in caplog.text


@scenario
async def test_a_semantic_cache_gives_the_nearest_answer_within_the_threshold_and_the_scope(style):
    async def embed(question):
        return np.array(VECTORS[question], dtype=np.float32)

    rag, primary = cached(style, scope="key", embed=style.function(embed))
    for primary.result in ("reset password", "pricing"):
        await style.call(rag, primary.result, key="ann")
    await until(lambda: not rag._instance.paths["cache"].cache._embedding.busy)
    assert await from_cache(style, rag, "forgot password", key="ann") == "reset password"
    assert await from_cache(style, rag, "forgot password", key="bob") is None
    assert await from_cache(style, rag, "login", key="ann") is None
    with set_live(rag, "cache_threshold", 0.1, target="cache"):
        assert await from_cache(style, rag, "login", key="ann") == "reset password"
    style.clock.advance(3601)
    assert await from_cache(style, rag, "forgot password", key="ann") is None


@pytest.mark.parametrize("vector", [OSError(), [0, 0]], ids=repr)
@scenario
async def test_exact_matches_outlive_a_broken_embedding(style, vector):
    rag, _ = cached(style, embed=style.backend(vector).function)
    await style.call(rag)
    assert await from_cache(style, rag) == "first"
