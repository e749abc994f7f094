"""The server's side of the instance protocol, with faults on demand that the real server will not show."""

import gzip
import json
import socket
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import msgspec

from breakerboard._protocol.records import Record, Score
from breakerboard._protocol.reports import Report

# What the server takes a field that is left out to be.
_DEFAULT_REPORT = {name: [] if value == () else value for name, value in msgspec.structs.asdict(Report()).items()}


class MockServer:
    def __init__(self):
        self.records, self.scores, self.reports, self.requests = [], [], [], []
        self.config = {"version": 0, "fingerprint": "f0", "settings": []}
        self.live_instances = 1
        self.ahead = timedelta()
        self.fault = lambda route, body: None
        """Gives (status, body, headers) to answer with instead, or None."""
        self.port = 0
        self.changed = threading.Condition()
        self.stopped = threading.Event()

    def __enter__(self):
        self.stopped.clear()
        self._http = ThreadingHTTPServer(("127.0.0.1", self.port), _Handler)
        self._http.mock, self._http.handle_error, self.connections = self, lambda *_: None, []
        self.port = self._http.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self._http.shutdown()
        self._http.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        with self.changed:
            self.stopped.set()
            self.changed.notify_all()

    start, stop = __enter__, __exit__

    def set(self, *settings, version=None):
        """Each setting is its name, its target, and then values, each alone or with its seconds left."""
        version = self.config["version"] + 1 if version is None else version
        listed = [
            {"name": name, "target": target, "values": [_timed(value) for value in values]}
            for name, target, *values in settings
        ]
        with self.changed:
            self.config = {"version": version, "fingerprint": f"f{version}", "settings": listed}
            self.changed.notify_all()

    def hang(self, *_):
        self.stopped.wait(30)

    def of_kind(self, kind):
        return [record for record in self.records if record.get("kind", "request") == kind]

    def answer(self, route, query, body):
        if route in ("requests", "scores"):
            kept, kind = (self.records, Record) if route == "requests" else (self.scores, Score)
            kept.extend(_checked(item, kind) for item in body)
            return 200, {"accepted": len(body), "duplicates": 0, "rejected": []}, {}
        if route == "live-config":
            with self.changed:
                known = query.get("fingerprint", [None])[0]
                self.changed.wait_for(lambda: self.config["fingerprint"] != known or self.stopped.is_set(), 25)
                return (204, None, {}) if self.config["fingerprint"] == known else (200, self.config, {})
        self.reports.append(_DEFAULT_REPORT | _checked(body, Report))
        return 200, {"live_instances": self.live_instances, "time": (datetime.now(UTC) + self.ahead).isoformat()}, {}


def _checked(item, kind):
    msgspec.convert(item, kind)
    return item


def _timed(value):
    value, ttl_s = value if isinstance(value, tuple) else (value, None)
    return {"value": value, "ttl_s": ttl_s}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        mock, url = self.server.mock, urlsplit(self.path)
        mock.connections.append(self.connection)
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(gzip.decompress(raw) if self.headers.get("Content-Encoding") else raw) if raw else None
        route = unquote(url.path.rpartition("/")[2])
        if self.command == "PUT":
            route, body = "report", body | {"instance": route}
        mock.requests.append((route, self.path, self.headers))
        status, reply, headers = mock.fault(route, body) or mock.answer(route, parse_qs(url.query), body)
        content = b"" if reply is None else json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass
