"""What the tests of LiteLLM's router and proxy share."""

import json
import time

from tests.sdk.mock_provider import USAGE, says

# In US dollars for a token. The mock provider counts 30 in and 12 out.
PRICES = {"input_cost_per_token": 1e-5, "output_cost_per_token": 1e-4}
ANSWER_USD = 30 * 1e-5 + 12 * 1e-4


def embeds(handler, body):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
    usage = {"prompt_tokens": 8, "total_tokens": 8}
    handler.reply(200, json.dumps({"object": "list", "model": body["model"], "data": data, "usage": usage}))


def responds(handler, body):
    """As OpenAI's responses API does."""
    usage = {"input_tokens": 30, "output_tokens": 12, "total_tokens": 42}
    reply = {"id": "resp_1", "object": "response", "created_at": 0, "model": body["model"], "output": []}
    done = reply | {"status": "completed", "usage": usage}
    events = [{"type": "response.created", "response": reply}, {"type": "response.completed", "response": done}]
    _reply_or_stream(handler, body, done, events)


def completes_text(handler, body):
    reply = {"id": "c-1", "object": "text_completion", "created": 0, "model": body["model"]}
    handler.head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
    for text, reason in (("Hello", None), ("", "stop")):
        choices = [{"index": 0, "text": text, "finish_reason": reason}]
        handler.event(f"data: {json.dumps(reply | {'choices': choices, 'usage': reason and USAGE})}")
    handler.event("data: [DONE]")
    handler.wfile.write(b"0\r\n\r\n")


def is_filtered(handler, body):
    choice = {"index": 0, "finish_reason": "content_filter", "message": {"role": "assistant", "content": ""}}
    reply = {"id": "c-1", "object": "chat.completion", "created": 0, "model": body["model"]}
    handler.reply(200, json.dumps(reply | {"choices": [choice], "usage": USAGE}))


def sends_only_headers(handler, body):
    handler.head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
    handler.server.provider.stopped.wait(60)


def pauses_after(text, seconds):
    def act(handler, body):
        handler.start_stream(body, text)
        time.sleep(seconds)
        handler.chunk(body, [{"index": 0, "delta": {"content": " again"}, "finish_reason": "stop"}])
        handler.event("data: [DONE]")
        handler.wfile.write(b"0\r\n\r\n")

    return act


def speaks_anthropic(*, is_overloaded=False):
    def act(handler, body):
        text, usage = {"type": "text", "text": "Hello"}, {"input_tokens": 30, "output_tokens": 12}
        message = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"], "content": []}
        start = {"type": "message_start", "message": message | {"usage": usage | {"output_tokens": 1}}}
        rest = [
            {"type": "content_block_start", "index": 0, "content_block": text | {"text": ""}},
            {"type": "content_block_delta", "index": 0, "delta": text | {"type": "text_delta"}},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 12}},
            {"type": "message_stop"},
        ]
        if is_overloaded:
            rest = [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]
        whole = message | {"content": [text], "stop_reason": "end_turn", "usage": usage}
        _reply_or_stream(handler, body, whole, [start, *rest])

    return act


def _reply_or_stream(handler, body, whole, events):
    if not body.get("stream"):
        handler.reply(200, json.dumps(whole))
        return
    handler.head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
    for event in events:
        handler.event(f"event: {event['type']}\ndata: {json.dumps(event)}")
    handler.wfile.write(b"0\r\n\r\n")


def is_slow(seconds, text):
    def act(handler, body):
        time.sleep(seconds)
        says(text)(handler, body)

    return act


def by_seed(*acts):
    """A script that goes by each request's `seed`, since a call that is cut off may never reach the provider."""
    return [lambda handler, body: acts[body["seed"] - 1](handler, body)] * len(acts)


def volunteers_usage(handler, body):
    """As Anthropic and Gemini do, whether or not a stream asks for it."""
    says(f"Hello from {body['model']}")(handler, body | {"stream_options": {"include_usage": True}})


def says_only_its_role(handler, body):
    handler.start_stream(body, None)


def stalls_after(text):
    def act(handler, body):
        handler.start_stream(body, text)
        handler.server.provider.stopped.wait(60)

    return act


def trickles(handler, body):
    """Never silent for long enough to meet a client's timeout, and never done."""
    handler.head(200, {"Content-Type": "application/json", "Transfer-Encoding": "chunked"})
    while not handler.server.provider.stopped.wait(0.05):
        handler.event("")


def story(record):
    """Each attempt as its path, cause and retries, without those that it lacks."""
    attempts = [*record.get("earlier_attempts", ()), record]
    return [(each["path"], *filter(None, [each.get("cause")]), *each.get("retries", ())) for each in attempts]
