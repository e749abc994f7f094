"""A gateway as a process, and more things for the mock provider to do."""

import json
import select
import threading

import httpx

from tests.support.servers import Server

PROVIDER_KEY = "sk-provider/0123456789abcdef"
KEYS = {"web": "web-key-0123456789", "batch": "batch-key-0123456789"}
ENVIRONMENT = {"PROVIDER_KEY": PROVIDER_KEY, "WEB_KEY": KEYS["web"], "BATCH_KEY": KEYS["batch"]}
CLIENTS = "".join(f'[[clients]]\nname = "{name}"\nkey_env = "{name.upper()}_KEY"\n' for name in KEYS)
MESSAGES = [{"role": "user", "content": "Hello"}]
CACHE = '[[models.paths]]\nname = "cache"\ncache = {}\ndeadline_ms = 60000\n'


def model(name, provider, *, top="", primary="", fallback="", after=""):
    """A model whose primary asks the provider for NAME-big, and whose fallback asks for NAME-small."""
    paths = (
        f'[[models.paths]]\nname = "{path}"\nbase_url = "{provider.url}"\nmodel = "{name}-{size}"\n'
        f'api_key_env = "PROVIDER_KEY"\ndeadline_ms = 60000\n{more}\n'
        for path, size, more in (("primary", "big", primary), ("fallback", "small", fallback))
    )
    return f'[[models]]\nname = "{name}"\n{top}\n{"".join(paths)}{after}'


class Gateway(Server):
    def __init__(self, folder, config, *arguments, **environment):
        environment = ENVIRONMENT | {"BREAKERBOARD_STATE_DIR": str(folder)} | environment
        arguments = ["--config", "gateway.toml", *arguments]
        super().__init__(folder, command="gateway", arguments=arguments, environment=environment)
        (self.folder / "gateway.toml").write_text(config)

    def start(self):
        super().start()
        self.http.base_url, self.http.headers = self.url, {"Authorization": f"Bearer {KEYS['web']}"}
        assert self.http.get("/health").json() == {"status": "ok"}
        return self

    def chat(self, name, headers=None, **fields) -> httpx.Response:
        body = {"model": name, "messages": MESSAGES} | fields
        return self.http.post("/v1/chat/completions", json=body, headers=headers)

    def embed(self, name):
        return self.http.post("/v1/embeddings", json={"model": name, "input": "Hello"})


def as_client(name):
    return {"Authorization": f"Bearer {KEYS[name]}"}


def asked(provider, name):
    """Which of the model's two sizes were asked, in order."""
    return [each.removeprefix(f"{name}-") for each in provider.models_asked if each.rpartition("-")[0] == name]


def replies(text, status=200, headers=None):
    return lambda handler, body: handler.reply(status, text if isinstance(text, str) else json.dumps(text), headers)


def streams(*events):
    def act(handler, body):
        handler.head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in events:
            handler.event(event)
        handler.wfile.write(b"0\r\n\r\n")

    return act


def embeds(vector):
    data = [{"object": "embedding", "index": 0, "embedding": vector}]
    return replies({"object": "list", "model": "e", "data": data, "usage": {"prompt_tokens": 3, "total_tokens": 3}})


class AwaitsHangUp:
    """Says nothing, or streams `text`, and then waits for the gateway to close the connection."""

    def __init__(self, text=None):
        self.text, self.reached, self.hung_up = text, threading.Event(), threading.Event()

    def __call__(self, handler, body):
        if self.text is not None:
            handler.start_stream(body, self.text)
        self.reached.set()
        if select.select([handler.connection], [], [], 50)[0]:
            self.hung_up.set()


class Held:
    """Does `act` once it is released."""

    def __init__(self, act, until=None):
        self.act, self.reached, self.released = act, threading.Event(), until or threading.Event()

    def __call__(self, handler, body):
        self.reached.set()
        self.released.wait(50)
        self.act(handler, body)
