"""Proxy and certificate variables that httpx cannot use must not stop the app."""

import logging
import os
import socket
import ssl
import sys

import pytest

import breakerboard as bb
from breakerboard._log import Warnings
from breakerboard._network import environment
from tests.sdk.mock_provider import says
from tests.sdk.mock_server import MockServer

PATHS = [bb.Path("primary", str.upper, deadline_ms=8000)]


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setitem(sys.modules, "socksio", None)


@pytest.fixture
def dead():
    """An address of the test's own, at which nothing answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def serve_one(url, caplog):
    """The warnings, once a request has been served and reported."""
    with bb.Service("rag", PATHS, url=url, startup_wait_ms=10_000) as rag:
        assert rag.call("hello").value == "HELLO"
        assert rag.flush(30)
    return [record.message for record in caplog.records if record.levelno >= logging.WARNING]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ALL_PROXY", "socks5://ann:secret@{dead}"),
        ("all_proxy", "socks://{dead}"),
        ("HTTP_PROXY", "ftp://{dead}"),
        ("HTTPS_PROXY", "http://127.0.0.1:secret"),
        ("NO_PROXY", "fd00::/8"),
        ("no_proxy", "localhost,[::1]"),
    ],
)
def test_the_app_serves_and_reports_with_one_warning(name, value, dead, mock, monkeypatch, caplog):
    monkeypatch.setenv(name, value.format(dead=dead))
    (warning,) = serve_one(mock.url, caplog)
    assert ("reached directly" in warning, "secret" in warning, len(mock.records)) == (True, False, 1)


def test_a_proxy_that_can_be_used_still_is(mock, dead, monkeypatch, caplog):
    monkeypatch.setenv("NO_PROXY", "fd00::/8,,example.com")
    monkeypatch.setenv("HTTP_PROXY", mock.url)
    (warning,) = serve_one(f"http://{dead}", caplog)
    assert "through the proxy" in warning
    assert mock.requests[0][1].startswith(f"http://{dead}/api/v1/")


@pytest.mark.parametrize("entry", ["127.0.0.1", "127.0.0.0/8", "127.0.0.1:{port}"])
def test_the_rest_of_no_proxy_still_holds(entry, mock, monkeypatch, caplog):
    with MockServer() as proxy:
        monkeypatch.setenv("NO_PROXY", f"fd00::/8, {entry.format(port=mock.port)}")
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert len(serve_one(mock.url, caplog)) == 1
    assert (len(mock.records), proxy.requests) == (1, [])


@pytest.mark.parametrize("name", ["SSL_CERT_FILE", "SSLKEYLOGFILE"])
def test_certificates_that_cannot_be_loaded_leave_verification_on(name, dead, tmp_path, monkeypatch, caplog):
    (file := tmp_path / "roots.pem").write_text("not a certificate")
    monkeypatch.setenv(name, str(file if name == "SSL_CERT_FILE" else file / "keys.log"))
    with bb.Service("rag", PATHS, url=f"https://{dead}", startup_wait_ms=0) as rag:
        assert rag.call("hello").value == "HELLO"
    assert sum(name in record.message for record in caplog.records) == 1
    with environment.open_client(f"https://{dead}", Warnings("rag")) as client:
        context = client._transport._pool._ssl_context
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)


def test_the_faithfulness_scorer_reaches_its_judge(provider, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "fd00::/8")
    provider.script["judge"] = [says('{"claims": [{"supported": true}]}')]
    scorer = bb.Faithfulness(base_url=provider.url, model="judge", answer=str, contexts=str)
    assert scorer("question", "answer") == {"faithfulness": 1}


@pytest.mark.parametrize("is_bypassed", [False, True])
def test_an_error_names_the_proxy_if_one_was_used(dead, monkeypatch, caplog, is_bypassed):
    monkeypatch.setenv("HTTP_PROXY", f"http://ann:secret@{dead}")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1" if is_bypassed else "")
    with bb.Service("rag", PATHS, url=f"http://{dead}", startup_wait_ms=10_000) as rag:
        for said in (rag.status().error, caplog.messages[0]):
            assert (f"the proxy http://{dead}," in said, "secret" in said) == (not is_bypassed, False)
