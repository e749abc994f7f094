import json
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Page:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


class Site:
    """A web server on loopback. `pages` has, for each path, a `Page` or a function from the request to one."""

    def __init__(self, pages=None, tls=None):
        self.pages = pages or {}
        self.hits = Counter()
        self.closing = threading.Event()
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
                site.hits[self.path.partition("?")[0]] += 1
                page = site.answer(self)
                body = page.body if isinstance(page.body, str | bytes) else json.dumps(page.body)
                body = body if isinstance(body, bytes) else body.encode()
                with suppress(OSError):
                    self.send_response(page.status)
                    for name, value in {"Content-Length": len(body), **page.headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Listener(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"

    def answer(self, request):
        page = self.pages.get(request.path.partition("?")[0], Page("", 404))
        return page(request) if callable(page) else page

    def hang(self, request):
        """A page that answers only when the site closes."""
        self.closing.wait()
        return Page()

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()
