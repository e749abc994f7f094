import dataclasses
import re
import socket
from pathlib import Path

import pytest

from gateway.__main__ import load, main
from gateway.config import schema
from gateway.config.environment import proxy_to
from gateway.config.tables import GatewayConfigError

DOCS = Path(__file__).parents[2] / "docs"
SECRET = "sk-0123456789abcdef"
MODEL = '[[models]]\nname = "chat"\n'
PATH = '[[models.paths]]\nname = "primary"\nbase_url = "http://127.0.0.1:8000/v1"\nmodel = "big"\ndeadline_ms = 800\n'
FALLBACK = PATH.replace("primary", "fallback")
GOOD = MODEL + PATH
CLIENT = '[[clients]]\nname = "web"\nkey_env = "WEB_KEY"\n'
IN_PATH = "model 'chat': path 'primary': "


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("WEB_KEY", SECRET)
    monkeypatch.setenv("TWO_LINES", f"{SECRET}\nmore")
    monkeypatch.delenv("BIG_KEY", raising=False)
    return tmp_path / "gateway.toml"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "there is no model; add a [[models]] table"),
        ("[[models]\n", "(at line 1, column 9)"),
        ('[models]\nname = "chat"', "write each model under [[models]], with double brackets"),
        ("[[models]]\n" + PATH, "[[models]] number 1: name is missing; add it, as text in quotes"),
        ("port = 1\n" + GOOD, "there is no key 'port'; the keys here are models, clients, max_body_mb, drain_s"),
        ("max_body_mb = 0\n" + GOOD, "max_body_mb must be more than 0"),
        ("drain_s = 1.5\n" + GOOD, "drain_s must be a whole number"),
        (MODEL, "model 'chat': it has no provider; add a [[models.paths]] table"),
        (GOOD + GOOD, "two models are named 'chat'; rename one"),
        (GOOD + PATH, "two paths are named 'primary'; rename one"),
        (GOOD.replace("chat", "a/b"), 'add service = "..."'),
        (MODEL + 'kind = "images"\n' + PATH, 'model \'chat\': kind must be "chat" or "embeddings"'),
        (MODEL + "limits = { per_minute = 1 }\n" + PATH, "limits: there is no key 'per_minute'; did you mean"),
        (MODEL + "hedge_budget = -1\n" + PATH, "hedge_budget must be"),
        (MODEL + 'load = { high_path = "x" }\n' + PATH, "which is not a path; choose one of primary"),
        (MODEL + 'kind = "embeddings"\n' + PATH + FALLBACK, "give both the same vector_space"),
        (GOOD.replace("deadline_ms = 800\n", ""), IN_PATH + "deadline_ms is missing; add it, as a number"),
        (GOOD.replace("deadline_ms", "deadline"), IN_PATH + "there is no key 'deadline'; did you mean deadline_ms?"),
        (GOOD.replace("= 800", '= "8s"'), IN_PATH + "deadline_ms must be a number"),
        (GOOD.replace("= 800", "= -1"), "model 'chat': Path 'primary': deadline_ms must be"),
        (GOOD.replace("http://", ""), IN_PATH + "base_url must be an http or https address"),
        (GOOD.replace(":8000", ":port"), IN_PATH + "base_url must be an http or https address"),
        (GOOD.replace("/v1", "/v1/chat/completions"), IN_PATH + "base_url must end before /chat/completions"),
        (GOOD.replace("//", f"//me:{SECRET}@"), IN_PATH + "base_url must not hold a user or a password"),
        (GOOD + "retry = 2", IN_PATH + "retry: it must be a table, as in retry = { max_retries = ... }"),
        (GOOD + "breaker = { failure_rate = 2 }", IN_PATH + "breaker: BreakerSettings: failure_rate must be"),
        (GOOD + "hedge_after_ms = 500", "'primary' is the last; move it up"),
        (GOOD + 'api_key_env = "BIG_KEY"', IN_PATH + "api_key_env names BIG_KEY, which is not set; export it"),
        (GOOD + f'api_key_env = "{SECRET}"', IN_PATH + "api_key_env names no variable that is set"),
        (GOOD + f'api_key = "{SECRET}"', IN_PATH + "there is no key 'api_key'; did you mean api_key_env?"),
        (GOOD + 'api_key_env = "TWO_LINES"', IN_PATH + "TWO_LINES holds characters that no key has"),
        (GOOD + f'headers = {{ api-key = "{SECRET}" }}', IN_PATH + "headers must hold no key; use api_key_env"),
        (GOOD + 'headers = { "a b" = "c" }', IN_PATH + "the header 'a b' cannot be sent"),
        (GOOD.replace("/v1", "/v1 "), IN_PATH + "base_url holds a space"),
        (MODEL + "load = { high_at = 0.7, critical_at = 0.9 }\n" + PATH, "count requests in flight"),
        (GOOD + "budget_ms = 900", IN_PATH + "budget_ms does not belong here; move it to [[models]], above its first"),
        (GOOD + "drain_s = 1", "drain_s does not belong here; move it to the top of the file"),
        (GOOD + "max_retries = 1", "move it into retry = { ... }"),
        (GOOD + 'key_env = "WEB_KEY"', "move it to [[clients]], or did you mean api_key_env?"),
        (MODEL + "deadline_ms = 800\n" + PATH, "move it to a provider's [[models.paths]]"),
        (GOOD.replace("models.paths", "paths"), "paths does not belong here; write each path under [[models.paths]]"),
        (GOOD + "cache = {}", IN_PATH + "a path is a cache or a provider"),
        (GOOD + '[[models.paths]]\nname = "c"\ncache = { scope = "all" }', 'scope must be "key" or "everyone"'),
        (GOOD + CLIENT + CLIENT.replace("web", "app"), "the clients 'web' and 'app' have the same key"),
        (GOOD + CLIENT.replace("WEB", "BIG"), "client 'web': key_env names BIG_KEY, which is not set"),
    ],
)
def test_an_error_names_the_place_and_the_fix_and_no_key(file, text, said):
    file.write_text(text)
    with pytest.raises(GatewayConfigError, match=f"^{re.escape(str(file))}: .*{re.escape(said)}") as caught:
        load(file)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (MODEL + "budget_ms = 900\n" + PATH, None),
        (GOOD.replace("= 800", "= 8"), IN_PATH + "deadline_ms is in milliseconds; for 8 seconds, write 8000"),
        (GOOD + "stall_ms = 2.5", IN_PATH + "stall_ms is in milliseconds; for 2.5 seconds, write 2500"),
        (MODEL + "budget_ms = 500\n" + PATH, "model 'chat': budget_ms is under the deadline_ms of 'primary'"),
    ],
)
def test_a_value_that_is_probably_a_mistake_costs_a_warning(file, capsys, text, said):
    file.write_text(text)
    load(file)
    lines = capsys.readouterr().err.splitlines()
    assert [line.startswith(f"Warning: {file}: {said}") for line in lines] == ([True] if said else [])


def test_a_missing_file_is_named(file):
    with pytest.raises(SystemExit, match=r"gateway.toml: No such file.*--config"):
        main(str(file), "127.0.0.1", "0", "1")


def test_printing_the_config_shows_no_key(file):
    file.write_text(GOOD + 'api_key_env = "WEB_KEY"\n' + CLIENT)
    config = load(file)
    assert config.clients[0].key == config.models[0].paths[0].api_key == SECRET
    assert SECRET not in repr(config)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "gateway.example"])
def test_off_loopback_it_starts_only_with_client_keys(file, monkeypatch, host):
    def never_listen(*_, **__):
        raise OSError(0, "it got as far as listening")

    monkeypatch.setattr(socket, "create_server", never_listen)
    file.write_text(GOOD)
    with pytest.raises(SystemExit, match=r"add a \[\[clients\]\] table"):
        main(str(file), host, "0", "1")
    file.write_text(GOOD + CLIENT)
    with pytest.raises(SystemExit, match="it got as far as listening"):
        main(str(file), host, "0", "1")


def test_the_proxy_to_a_provider_comes_from_the_environment(monkeypatch):
    for name in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{name}_proxy", raising=False)
        monkeypatch.delenv(f"{name.upper()}_PROXY", raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "inside.example,fd00::/8")
    assert proxy_to("https://provider.example/v1") == "http://127.0.0.1:3128"
    for direct in ("https://llm.inside.example:8443/v1", "https://127.0.0.1/v1", "http://provider.example/v1"):
        assert proxy_to(direct) is None
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:1080")
    with pytest.raises(GatewayConfigError, match="ALL_PROXY is not an HTTP proxy; set HTTP_PROXY to one"):
        proxy_to("http://provider.example/v1")


@pytest.mark.parametrize("sample", re.findall(r"```toml\n(.*?)```", (DOCS / "gateway.md").read_text(), re.DOTALL))
def test_the_sample_in_the_docs_is_valid(file, monkeypatch, sample):
    for variable in re.findall(r'key_env = "(\w+)"', sample):
        monkeypatch.setenv(variable, f"key-of-{variable}")
    file.write_text(sample if "[[models]]" in sample else sample + GOOD)
    assert load(file).models


@pytest.mark.parametrize("page", ["gateway.md", "reference.md"])
def test_the_docs_name_every_key(page):
    tables = [each for each in vars(schema).values() if dataclasses.is_dataclass(each)]
    keys = {each.name for table in tables for each in dataclasses.fields(table) if each.metadata.get("is_key", True)}
    text = (DOCS / page).read_text()
    assert {key for key in keys if f"`{key}`" not in text and f"{key}]]`" not in text} == set()
