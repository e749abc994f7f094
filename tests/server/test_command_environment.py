"""The commands' client, under proxy and certificate variables that are wrong."""

import os
import sys
from contextlib import closing

import pytest
import typer

from server.cli.common import ApiClient
from tests.support.programs import free_port


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "socksio", None)


@pytest.mark.parametrize(
    ("name", "value"), [("NO_PROXY", "[::1]"), ("ALL_PROXY", "socks5://127.0.0.1:{port}"), ("SSL_CERT_FILE", "no.pem")]
)
def test_a_value_that_httpx_cannot_use_stops_no_command(server, monkeypatch, name, value):
    monkeypatch.setenv(name, value.format(port=free_port()))
    client = ApiClient(server.url)
    with closing(client.http):
        assert client.send("GET", "services").is_success


def test_a_dead_proxy_is_named_without_its_password(server, monkeypatch, capsys):
    dead = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("HTTP_PROXY", f"http://ann:secret@{dead}")
    with pytest.raises(typer.Exit):
        ApiClient(server.url).get("services")
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(f"the proxy http://{dead}, so check that, or add 127.0.0.1 to NO_PROXY")
    assert "secret" not in line


@pytest.mark.parametrize("url", ["http://127.0.0.1:port", "nowhere"])
def test_an_address_that_is_not_valid_costs_one_line(url, capsys):
    assert ApiClient(url).get_if_there("services") is None
    with pytest.raises(typer.Exit):
        ApiClient(url).get("services")
    assert capsys.readouterr().err.endswith("is --url right?\n")
