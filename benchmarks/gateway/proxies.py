"""Starts the proxies that are compared. Each has one worker, checks a client's key and has a fallback to go to."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from benchmarks.gateway.load import CLIENT_KEY
from benchmarks.support.memory import peak_mb
from tests.support.outside.litellm import litellm_environment
from tests.support.programs import free_port
from tests.support.servers import Server
from tests.support.waiting import eventually

LITELLM = Path(__file__).parents[2] / ".venv-litellm/bin/litellm"
PROVIDER_KEY = "sk-benchmark-provider-key-0123456789"
GATEWAY_PATH = """
[[models.paths]]
name = "{name}"
base_url = "http://127.0.0.1:{port}/v1"
model = "gpt-4o-mini"
api_key_env = "PROVIDER_KEY"
deadline_ms = 20000
"""


@dataclass(frozen=True)
class Proxy:
    name: str
    port: int
    pid: int
    route: str = "/v1/chat/completions"

    @property
    def processes(self) -> list[psutil.Process]:
        return [parent := psutil.Process(self.pid), *parent.children(recursive=True)]

    def processor_s(self) -> float:
        return sum(sum(process.cpu_times()[:2]) for process in self.processes)

    def peak_mb(self) -> float:
        return sum(peak_mb(process.pid) for process in self.processes)


@contextmanager
def gateway(folder: Path, provider_port: int, breakerboard_url: str) -> Iterator[Proxy]:
    paths = "".join(GATEWAY_PATH.format(name=name, port=provider_port) for name in ("primary", "fallback"))
    config = f'[[clients]]\nname = "app"\nkey_env = "CLIENT_KEY"\n[[models]]\nname = "chat"\n{paths}'
    environment = {
        "CLIENT_KEY": CLIENT_KEY,
        "PROVIDER_KEY": PROVIDER_KEY,
        "BREAKERBOARD_URL": breakerboard_url,
        "BREAKERBOARD_STATE_DIR": str(folder),
    }
    process = Server(folder, command="gateway", environment=environment)
    (folder / "gateway.toml").write_text(config)
    with process:
        yield Proxy("gateway", process.port, process.process.pid)


@contextmanager
def litellm(folder: Path, provider_port: int, *, rust: bool = False) -> Iterator[Proxy]:
    """LiteLLM 1.108 takes its Rust path only for Anthropic's /v1/messages. It has no database and no callbacks here."""
    if not LITELLM.exists():
        sys.exit(f"{LITELLM} is missing; `make test` installs it")
    base, port = f"http://127.0.0.1:{provider_port}", free_port()
    model, base = ("anthropic/claude-haiku-4-5", base) if rust else ("openai/gpt-4o-mini", f"{base}/v1")
    params = {"model": model, "api_base": base, "api_key": PROVIDER_KEY}
    config = {
        "model_list": [{"model_name": name, "litellm_params": params} for name in ("chat", "fallback")],
        "router_settings": {"fallbacks": [{"chat": ["fallback"]}], "num_retries": 0, "timeout": 20},
        "general_settings": {"master_key": CLIENT_KEY},
    }
    folder.mkdir()
    (folder / "config.yaml").write_text(json.dumps(config))
    # An access log would be work that the gateway does not do.
    quiet = {"version": 1, "disable_existing_loggers": False, "loggers": {"uvicorn.access": {"level": "ERROR"}}}
    (folder / "logging.json").write_text(json.dumps(quiet))
    command = [LITELLM, "--config", "config.yaml", "--log_config", "logging.json", "--num_workers", "1"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    environment = litellm_environment(LITELLM_LOG="ERROR", LITELLM_RUST=str(rust))
    log_file = folder / "log"

    def answers() -> bool:
        if process.poll() is not None:
            sys.exit(f"LiteLLM's proxy ended:\n{log_file.read_text()[-3000:]}")
        try:
            return httpx.get(f"http://127.0.0.1:{port}/health/liveliness", verify=False).is_success
        except httpx.TransportError:
            return False

    with (
        log_file.open("w") as log,
        subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log) as process,
    ):
        try:
            eventually(answers, timeout_s=120, interval_s=0.5)
            if rust:
                yield Proxy("LiteLLM's Rust path", port, process.pid, "/v1/messages")
            else:
                yield Proxy("LiteLLM", port, process.pid)
        finally:
            process.kill()
