import os
import re
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import httpx

from tests.support.programs import free_port
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "server.cli"]


def clean_environment(**extra):
    return {name: value for name, value in os.environ.items() if not name.startswith("BREAKERBOARD_")} | extra


def cli(*arguments, cwd=None, **environment):
    """Runs the `breakerboard` command to its end."""
    command = [*COMMAND, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=180, cwd=cwd, env=clean_environment(**environment)
    )


class Server:
    """`breakerboard serve` as a process. Started again, it has the same port and store."""

    def __init__(self, folder, *, db=None, config=None, arguments=(), environment=None, port=None, command="serve"):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.db = str(db or self.folder / "breakerboard.db")
        self.port = free_port() if port is None else port
        self.arguments = [command, *(["--db", self.db] if command == "serve" else []), *arguments]
        self.environment = environment or {}
        self.process = None
        self.http = httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))
        if config is not None:
            (self.folder / "breakerboard.toml").write_text(config)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def output(self):
        """What the newest process has printed and logged."""
        return (self.folder / "server.log").read_text()

    def start(self):
        with (self.folder / "server.log").open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *self.arguments, "--port", str(self.port)],
                cwd=self.folder,
                env=clean_environment(**self.environment),
                stdout=log,
                stderr=log,
            )

        def announced():
            if self.process.poll() is not None:
                raise RuntimeError(f"the server ended:\n{self.output}")
            return re.search(r"running at http://\S+:(\d+)", self.output)

        self.port = int(eventually(announced, timeout_s=90)[1])
        self.http.base_url = f"{self.url}/api/v1"
        return self

    def stop(self, how=signal.SIGTERM):
        """Returns the exit code."""
        if self.process.poll() is None:
            self.process.send_signal(how)
        try:
            code = self.process.wait(30)
        except subprocess.TimeoutExpired:
            self.process.kill()
            raise AssertionError(f"the server did not stop:\n{self.output[-8000:]}") from None
        if stacks := re.search(r"^Timeout \(.*", self.output, re.MULTILINE | re.DOTALL):
            warnings.warn(f"the server had to cut its stop short: {stacks[0]}", stacklevel=2)
        return code

    def reload(self, config):
        (self.folder / "breakerboard.toml").write_text(config)
        self.process.send_signal(signal.SIGHUP)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def get(self, service, route, **params):
        """A reading under /api/v1/services/SERVICE/. It asserts success, so it can stand inside `eventually`."""
        response = self.http.get(f"services/{service}/{route}", params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def send(self, items, route="requests"):
        response = self.http.post(route, json=items)
        assert response.status_code == 200, response.text
        return response.json()

    def change(self, service, **ask):
        response = self.http.post(f"services/{service}/changes", json={"reason": "test", **ask})
        assert response.status_code == 201, response.text
        return response.json()

    def cli(self, *arguments, **environment):
        return cli(*arguments, cwd=self.folder, BREAKERBOARD_URL=self.url, **environment)
