"""What report_usage makes of replies, and what those cost by hand. The real clients talk to a stand-in provider."""

import asyncio
import contextvars
import json
import logging
import threading

import anthropic
import msgspec
import openai
import pytest

import breakerboard as bb
from breakerboard._protocol.records import MOST_MODEL_CALLS, Record
from insights.cost.ledger import Cost, CostLedger
from tests.insights.tallies import tally
from tests.sdk.harness import scenario, until

ASK = [{"role": "user", "content": "Hi"}]
GPT, CLAUDE = "gpt-4o-2024-08-06", "claude-sonnet-4-20250514"
CHAT_USAGE = {"prompt_tokens": 1000, "completion_tokens": 200, "prompt_tokens_details": {"cached_tokens": 600}}
RESPONSE_USAGE = {"input_tokens": 1000, "output_tokens": 200, "input_tokens_details": {"cached_tokens": 600}}
MESSAGE_USAGE = {"input_tokens": 100, "cache_read_input_tokens": 2000, "cache_creation_input_tokens": 400}
CHAT = {"id": "c-1", "object": "chat.completion", "created": 0, "model": GPT, "choices": [], "usage": CHAT_USAGE}
RESPONSE = {"id": "r-1", "object": "response", "model": GPT, "output": [], "usage": RESPONSE_USAGE}
EMBEDDING = {"model": "text-embedding-3-small", "data": [{"embedding": [0.1]}], "usage": {"prompt_tokens": 500}}
MESSAGE = {"id": "m-1", "type": "message", "role": "assistant", "model": CLAUDE, "content": []}
GPT_USD = (400 * 2.5 + 600 * 1.25 + 200 * 10) / 1e6
CLAUDE_INPUT_USD = (100 * 3 + 2000 * 0.3 + 400 * 3.75) / 1e6
CLAUDE_USD = CLAUDE_INPUT_USD + 300 * 15 / 1e6
EMBEDDING_USD = 500 * 0.02 / 1e6

_CHUNK = CHAT | {"object": "chat.completion.chunk"}
CHAT_STREAM = [_CHUNK | {"choices": [{"index": 0, "delta": {"content": "Hi"}}], "usage": None}, _CHUNK]
RESPONSE_STREAM = [
    {"type": "response.created", "response": RESPONSE | {"usage": None}},
    {"type": "response.output_text.delta", "delta": "Hi"},
    {"type": "response.completed", "response": RESPONSE},
]
MESSAGE_STREAM = [
    {"type": "message_start", "message": MESSAGE | {"usage": MESSAGE_USAGE | {"output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hi"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 120}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": MESSAGE_USAGE | {"output_tokens": 300}},
    {"type": "message_stop"},
]


def sends(reply):
    def act(handler, body):
        if isinstance(reply, dict):
            return handler.reply(200, json.dumps(reply))
        events = (
            (f"event: {each['type']}\n" if "type" in each else "") + f"data: {json.dumps(each)}" for each in reply
        )
        handler.head(200, {"Content-Type": "text/event-stream"})
        return handler.wfile.write("".join(f"{event}\n\n" for event in events).encode())

    return act


def attempt_of(work, **options):
    def path(_):
        work()
        return "answer"

    service = bb.Service("rag", [bb.Path("primary", path, deadline_ms=60_000)])
    try:
        return service.call("question", **options).attempts[-1]
    finally:
        service.close()


def reported(*replies):
    return attempt_of(lambda: [bb.report_usage(reply) for reply in replies])


def cost_of(*attempts):
    """Through the wire's encoding and the rollups."""
    *earlier, last = msgspec.to_builtins(attempts)
    return cost_of_records([last | {"service": "rag", "earlier_attempts": earlier}])


def cost_of_records(records):
    return CostLedger(tally(msgspec.convert(records, list[Record])), {}).cost()


def whole(usd):
    return Cost(pytest.approx(usd), 0, 1)


def helped_stream(_, claude):
    with claude.messages.stream(model="m", max_tokens=9, messages=ASK) as stream:
        yield from stream
        yield stream.get_final_message()


CALLS = {
    "chat": (CHAT, lambda gpt, _: [gpt.chat.completions.create(model="m", messages=ASK)]),
    "chat stream": (CHAT_STREAM, lambda gpt, _: gpt.chat.completions.create(model="m", messages=ASK, stream=True)),
    "responses": (RESPONSE, lambda gpt, _: [gpt.responses.create(model="m", input="Hi")]),
    "responses stream": (RESPONSE_STREAM, lambda gpt, _: gpt.responses.create(model="m", input="Hi", stream=True)),
    "embeddings": (EMBEDDING, lambda gpt, _: [gpt.embeddings.create(model="m", input="Hi")]),
    "messages": (
        MESSAGE | {"usage": MESSAGE_USAGE | {"output_tokens": 300}},
        lambda _, claude: [claude.messages.create(model="m", max_tokens=9, messages=ASK)],
    ),
    "messages stream": (
        MESSAGE_STREAM,
        lambda _, claude: claude.messages.create(model="m", max_tokens=9, messages=ASK, stream=True),
    ),
    "messages helper": (MESSAGE_STREAM, helped_stream),
}
# The model, the input, its cached and its written part, the output, all tokens, and the dollars.
BY_HAND = {
    "chat": (GPT, 1000, 600, None, 200, 1200, GPT_USD),
    "responses": (GPT, 1000, 600, None, 200, 1200, GPT_USD),
    "embeddings": ("text-embedding-3-small", 500, None, None, None, 500, EMBEDDING_USD),
    "messages": (CLAUDE, 2500, 2000, 400, 300, 2800, CLAUDE_USD),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_real_clients_reply_and_its_json_both_cost_what_they_do_by_hand(provider, name):
    sent, call = CALLS[name]
    provider.script["m"].append(sends(sent))
    *usage, usd = BY_HAND[name.split()[0]]
    options = {"base_url": provider.url, "api_key": "none", "max_retries": 0}
    with openai.OpenAI(**options) as gpt, anthropic.Anthropic(**options) as claude:
        of_objects = attempt_of(lambda: [bb.report_usage(each) for each in call(gpt, claude)])

    for made in (of_objects, reported(*([sent] if isinstance(sent, dict) else sent))):
        counts = made.input_tokens, made.cached_tokens, made.cache_write_tokens, made.output_tokens
        assert [made.model, *counts, made.tokens] == usage
        assert cost_of(made) == whole(usd)


def test_each_call_of_an_attempt_is_priced_as_its_own_model_and_the_one_that_wrote_names_it():
    made = reported(EMBEDDING, CHAT, CHAT, *MESSAGE_STREAM, *MESSAGE_STREAM, EMBEDDING)
    assert (made.model, made.tokens) == (CLAUDE, 2 * (500 + 1200 + 2800))
    assert cost_of(made) == whole(2 * (EMBEDDING_USD + GPT_USD + CLAUDE_USD))


def test_streams_that_two_threads_read_at_once_are_kept_apart():
    def work():
        bb.report_usage(MESSAGE_STREAM[0])
        other = {"type": "message_start", "message": MESSAGE_STREAM[0]["message"] | {"id": "m-2"}}
        both = [other, MESSAGE_STREAM[-2]]
        thread = threading.Thread(target=contextvars.copy_context().run, args=(list, map(bb.report_usage, both)))
        thread.start()
        thread.join()
        bb.report_usage(MESSAGE_STREAM[-2])

    assert cost_of(attempt_of(work)) == whole(2 * CLAUDE_USD)


def test_cache_writes_that_are_kept_for_an_hour_cost_twice_the_input():
    usage = MESSAGE_USAGE | {"output_tokens": 300, "cache_creation": {"ephemeral_1h_input_tokens": 100}}
    assert cost_of(reported(MESSAGE | {"usage": usage})) == whole(CLAUDE_USD + 100 * (6 - 3.75) / 1e6)


def test_a_gateway_that_adds_anthropics_fields_to_openais_counts_the_cache_once():
    usage = {"prompt_tokens": 2500, "completion_tokens": 300, "cache_read_input_tokens": 2000}
    reply = CHAT | {"model": CLAUDE, "usage": usage | {"cache_creation_input_tokens": 400}}
    assert cost_of(reported(reply)) == whole(CLAUDE_USD)


def test_a_total_fills_in_what_the_parts_leave_out():
    thought = CHAT | {"usage": CHAT_USAGE | {"completion_tokens": 50, "total_tokens": 1200}}
    assert cost_of(reported(thought)) == whole(GPT_USD)
    assert cost_of(reported(EMBEDDING | {"usage": {"total_tokens": 500}})) == whole(EMBEDDING_USD)
    unsplit = reported(CHAT | {"usage": {"total_tokens": 1200}})
    assert (unsplit.tokens, cost_of(unsplit)) == (1200, Cost(None, None, 0))


def test_keywords_stand_alone_or_take_the_place_of_what_the_reply_says():
    def cost(*reply, **keywords):
        return cost_of(attempt_of(lambda: bb.report_usage(*reply, **keywords)))

    assert cost(model="gpt-4o", input_tokens=1000, cached_tokens=600, output_tokens=200) == whole(GPT_USD)
    assert cost(CHAT | {"model": "my-deployment"}, model="gpt-4o") == whole(GPT_USD)
    assert cost(CHAT, cost_usd=0.5) == cost(cost_usd=0.5) == whole(0.5)


def test_a_cost_alone_leaves_the_estimate_of_tokens_standing():
    assert attempt_of(lambda: bb.report_usage(cost_usd=0.5), tokens=700).tokens == 700


def test_a_model_that_is_named_first_gets_the_usage_that_follows():
    made = attempt_of(lambda: [bb.report_usage(model=GPT), bb.report_usage(CHAT_USAGE)])
    assert (made.model, cost_of(made)) == (GPT, whole(GPT_USD))


@pytest.mark.parametrize(
    "rest",
    [
        lambda: bb.report_usage(CHAT_STREAM[0]),
        lambda: bb.report_usage("some text"),
        lambda: bb.report_usage(CHAT | {"usage": {"prompt_tokens": "many"}}),
        lambda: bb.report_usage(input_tokens=-1),
        lambda: bb.report_usage(cost_usd=float("nan")),
        lambda: bb.report_usage(cost_usd=1e9),
        lambda: bb.report_usage(model="a\nb", input_tokens=1),
        lambda: bb.report_usage(type("Broken", (), {"usage": property(lambda _: 1 / 0)})()),
        lambda: bb.report_tokens(40),
    ],
)
def test_usage_that_is_missing_or_unreadable_raises_nothing_and_is_unknown(rest):
    made = attempt_of(lambda: [bb.report_usage(EMBEDDING), rest()])
    assert (made.cause, cost_of(made)) == (None, Cost(pytest.approx(EMBEDDING_USD), 0, 0))


def test_outside_a_path_it_does_nothing(caplog):
    with caplog.at_level(logging.DEBUG, "breakerboard"):
        assert bb.report_usage("anything") is None
    assert not caplog.records


def test_past_the_limit_of_calls_the_tokens_are_whole_and_the_cost_is_a_floor():
    made = reported(*[EMBEDDING] * (MOST_MODEL_CALLS + 1))
    assert made.tokens == 500 * (MOST_MODEL_CALLS + 1)
    assert cost_of(made) == Cost(pytest.approx(MOST_MODEL_CALLS * EMBEDDING_USD), 0, 0)


@scenario
async def test_its_tokens_count_against_the_limits_once(style):
    async def path(_):
        for event in MESSAGE_STREAM:
            bb.report_usage(event)
        return "answer"

    rag = style.service(style.path("primary", path), limits=bb.Limits(tokens_per_minute=2 * 2800 + 50))
    await style.repeat(rag, 2, tokens=100)
    await style.refusal(rag, bb.RateLimited, tokens=100)


@scenario
async def test_a_retried_try_and_a_failed_path_keep_what_they_used(style):
    async def primary(_):
        bb.report_usage(CHAT)
        raise ConnectionError

    async def fallback(_):
        bb.report_usage(EMBEDDING)
        return "answer"

    paths = style.path("primary", primary, 60_000, retry=bb.Retry(max_retries=1)), style.path("fallback", fallback)
    answer = await style.call(style.service(*paths))
    assert cost_of(*answer.attempts) == Cost(pytest.approx(2 * GPT_USD + EMBEDDING_USD), pytest.approx(2 * GPT_USD), 1)


@scenario
async def test_a_stream_that_is_closed_before_its_usage_is_not_taken_for_a_cheap_one(style):
    async def path(_):
        bb.report_usage(EMBEDDING)
        yield "Hi"
        yield "there"
        bb.report_usage(CHAT_STREAM[-1])

    rag = style.service(style.path("primary", path))
    read, closed = style.stream(rag), style.stream(rag)
    await style.read(read)
    await style.next(closed)
    closed.close()
    assert cost_of(*read.attempts) == whole(EMBEDDING_USD + GPT_USD)
    assert cost_of(*closed.attempts) == Cost(pytest.approx(EMBEDDING_USD), 0, 0)


@scenario
async def test_a_late_record_tells_the_rest_of_a_call_that_was_cut_off_and_repeats_nothing(style, mock):
    gate, begun = style.gate(), threading.Event()

    async def primary(_):
        bb.report_usage(EMBEDDING)
        bb.report_usage(MESSAGE_STREAM[0])
        begun.set()
        await style.wait(gate)
        bb.report_usage(MESSAGE_STREAM[-2])
        return "late"

    async def fallback(_):
        bb.report_usage(CHAT)
        return "answer"

    paths = style.path("primary", primary, finish_rate=1), style.path("fallback", fallback)
    rag = style.service(*paths, url=mock.url, startup_wait_ms=10_000)
    call = style.start(rag)
    await until(begun.is_set)
    style.clock.advance(0.9)
    await call
    gate.set()
    await until(lambda: not rag._instance.sampler.busy)
    rag.close()

    so_far, in_all = EMBEDDING_USD + CLAUDE_INPUT_USD + 15 / 1e6, EMBEDDING_USD + CLAUDE_USD
    assert cost_of_records(mock.of_kind("request")) == Cost(pytest.approx(so_far + GPT_USD), pytest.approx(so_far), 0.5)
    assert cost_of_records(mock.records) == Cost(pytest.approx(in_all + GPT_USD), pytest.approx(in_all), 1)


@scenario
async def test_a_call_that_was_named_and_then_retried_leaves_the_usage_whole(style):
    tries = []

    async def named_first(request):
        bb.report_usage(model="big")
        tries.append(asyncio.current_task() if style.is_async else None)  # Kept, so that the next has another id.
        if len(tries) == 1:
            raise ConnectionError
        bb.report_usage(input_tokens=10, output_tokens=5)
        return "answer"

    [attempt] = (await style.call(style.service(style.path("a", named_first, 9000, retry=bb.Retry())))).attempts
    assert (attempt.model, attempt.tokens, attempt.usage_partial) == ("big", 15, False)
