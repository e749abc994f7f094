"""The real LiteLLM, which has an environment of its own."""

import json
import subprocess
from pathlib import Path

from tests.support.outside.process import HttpProcess
from tests.support.programs import free_port, missing
from tests.support.servers import clean_environment
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[3]
CALLBACK = "breakerboard.integrations.litellm.callback"
# Without these, LiteLLM fetches lists from the internet, and may report on itself.
_OFFLINE = {"LITELLM_TELEMETRY_DISABLED": "True"} | {
    f"LITELLM_LOCAL_{name}": "True"
    for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES")
}


def litellm_python():
    python = ROOT / ".venv-litellm/bin/python"
    return str(python) if python.exists() else missing("LiteLLM is not installed; `make test` installs it")


def litellm_environment(**extra):
    """It has this checkout's SDK, and fetches nothing."""
    return clean_environment(PYTHONPATH=str(ROOT / "sdk"), **_OFFLINE, LITELLM_MODE="PRODUCTION", **extra)


def deployment(group, base_url, model=None, **params):
    """An entry of `model_list` for an OpenAI-style provider, which is asked for `model` or else the group's name."""
    params = {"model": f"openai/{model or group}", "api_base": base_url, "api_key": "none"} | params
    return {"model_name": group, "litellm_params": params}


class LiteLLMProxy(HttpProcess):
    """The proxy on loopback. `config` is what its YAML file holds, and clients send `key`."""

    key = "sk-only-for-the-tests-0123456789abcdef"

    def __init__(self, folder, config, environment=None):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = litellm_environment(LITELLM_MASTER_KEY=self.key, **(environment or {}))
        (self.folder / "config.yaml").write_text(json.dumps(config))

    @property
    def output(self):
        return (self.folder / "proxy.log").read_text()

    def start(self):
        run = [litellm_python(), "-c", "import litellm; litellm.run_server()"]
        options = ["--config", "config.yaml", "--host", "127.0.0.1", "--port", str(self.port)]
        with (self.folder / "proxy.log").open("w") as log:
            self.process = subprocess.Popen(
                [*run, *options], cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        try:
            eventually(lambda: self._is_ready(f"{self.url}/health/liveliness"), timeout_s=180)
        except BaseException as error:
            self.stop()
            error.add_note(self.output[-4000:])
            raise
        return self
