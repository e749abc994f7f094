"""A local stand-in for a model provider that speaks OpenAI's chat API, and misbehaves on request."""

import json
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 30, "completion_tokens": 12, "total_tokens": 42}


class MockProvider:
    """`script[model]` lists what to do with that model's next requests. After those, it answers."""

    def __init__(self):
        self.script, self.requests = defaultdict(list), []
        self.stopped = threading.Event()

    def __enter__(self):
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.provider, self._http.handle_error = self, lambda *_: None
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.stopped.set()
        self._http.shutdown()
        self._http.server_close()

    @property
    def models_asked(self):
        return [body["model"] for body, _ in self.requests]


def says(text, **message):
    def act(handler, body):
        if not body.get("stream"):
            choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": text} | message}
            reply = {"id": "c-1", "object": "chat.completion", "created": 0, "model": body["model"]}
            return handler.reply(200, json.dumps(reply | {"choices": [choice], "usage": USAGE}))
        handler.start_stream(body, text, message)
        handler.chunk(body, [{"index": 0, "delta": {}, "finish_reason": "stop"}])
        if body.get("stream_options", {}).get("include_usage"):
            handler.chunk(body, [], usage=USAGE)
        handler.event("data: [DONE]")
        return handler.wfile.write(b"0\r\n\r\n")

    return act


def refuses(status, headers=None, **error):
    reply = json.dumps({"type": "error", "error": {"message": "secret detail", "type": "some_error"} | error})
    return lambda handler, body: handler.reply(status, reply, headers)


def replies(status, content, headers=None):
    return lambda handler, body: handler.reply(status, json.dumps(content), headers)


def hangs(handler, body):
    handler.server.provider.stopped.wait(60)


def hangs_up(handler, body):
    """Closes the connection with no reply."""


def calls_tool(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return says(None, tool_calls=[{"index": 0, "id": f"call-{name}", "type": "function", "function": function}])


def after(event, then):
    """Keeps silent until the event is set."""

    def act(handler, body):
        event.wait(60)
        then(handler, body)

    return act


def stalls_stream(text=None):
    """Streams `text`, or only the role, and then keeps silent."""

    def act(handler, body):
        handler.start_stream(body, text)
        hangs(handler, body)

    return act


def notes_hang_up(event):
    """Keeps silent, and sets the event once the client has closed the connection."""

    def act(handler, body):
        handler.connection.settimeout(60)
        handler.connection.recv(1)
        event.set()

    return act


def no_body(handler, body):
    handler.reply(200, "")


def cuts_stream(text, *, cleanly=False):
    """Streams `text` and stops short of the end: with a broken connection, or `cleanly` as a proxy may."""

    def act(handler, body):
        handler.start_stream(body, text)
        handler.wfile.write(b"0\r\n\r\n" * cleanly)

    return act


def fails_in_stream(kind, **fields):
    error = {"type": kind, "message": "x"} | fields

    def act(handler, body):
        handler.start_stream(body, None)
        handler.event(f"event: error\ndata: {json.dumps({'type': 'error', 'error': error})}")
        handler.wfile.write(b"0\r\n\r\n")

    return act


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider, body = self.server.provider, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        provider.requests.append((body, self.headers))
        script = provider.script[body["model"]]
        (script.pop(0) if script else says(f"Hello from {body['model']}"))(self, body)
        self.close_connection = True

    def reply(self, status, text, headers=None):
        self.head(status, {"Content-Type": "application/json", "Content-Length": len(text.encode()), **(headers or {})})
        self.wfile.write(text.encode())

    def head(self, status, headers):
        self.send_response(status)
        for name, value in (headers | {"Connection": "close"}).items():
            self.send_header(name, value)
        self.end_headers()

    def start_stream(self, body, text, more=None):
        """Like the real ones, it sends the role before the model has said anything."""
        self.head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        first, *others = (text or "").split(" ")
        words = [{"content": word} for word in (first, *(f" {each}" for each in others)) if word]
        for delta in ({"role": "assistant", "content": ""}, *words, *([more] if more else [])):
            self.chunk(body, [{"index": 0, "delta": delta, "finish_reason": None}])

    def chunk(self, body, choices, **more):
        head = {"id": "c-1", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
        self.event(f"data: {json.dumps(head | {'choices': choices} | more)}")

    def event(self, text):
        data = f"{text}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def log_message(self, *_):
        pass
