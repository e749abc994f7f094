"""The gateway as a process: how it starts, what it loads, and how it stops."""

import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest
import trustme

from tests.gateway.running import CACHE, ENVIRONMENT, PROVIDER_KEY, AwaitsHangUp, Gateway, Held, asked, model
from tests.sdk.live.operating import records
from tests.sdk.mock_provider import MockProvider, refuses, says
from tests.support.programs import free_port
from tests.support.servers import cli
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def refuses_connections(port):
    with closing(socket.socket()) as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


@pytest.mark.parametrize("workers", ["1", "2"])
def test_at_sigterm_it_finishes_its_requests_reports_them_and_ends(tmp_path, provider, server, service, workers):
    config = model(service, provider)
    held = [Held(says("Done at last")) for _ in range(4)]
    provider.script[f"{service}-big"] += held
    with (
        Gateway(tmp_path, config, "--workers", workers, BREAKERBOARD_URL=server.url) as gateway,
        ThreadPoolExecutor(4) as pool,
    ):
        answers = [pool.submit(gateway.chat, service, stream=n % 2 == 0) for n in range(4)]
        assert all(each.reached.wait(30) for each in held)
        processes = [parent := psutil.Process(gateway.process.pid), *parent.children()]
        loaded = " ".join(each.path for process in processes for each in process.memory_maps())
        gateway.process.send_signal(signal.SIGTERM)
        eventually(lambda: refuses_connections(gateway.port))
        for each in held:
            each.released.set()
        assert all("last" in each.result().text and "error" not in each.result().text for each in answers)
        assert gateway.process.wait(30) == 0

    assert [each["path"] for each in records(server, service)] == ["primary"] * 4
    assert gateway.output.splitlines() == [f"The gateway is running at {gateway.url}/v1"]
    assert "aiohttp" in loaded
    assert [name for name in ("numpy", "pydantic", "sqlalchemy", "pyarrow") if name in loaded] == []


def test_what_outlasts_the_drain_is_told_so(tmp_path, provider):
    calls = [AwaitsHangUp(), AwaitsHangUp("Hi")]
    provider.script["stuck-big"] += calls
    with Gateway(tmp_path, "drain_s = 0\n" + model("stuck", provider)) as gateway, ThreadPoolExecutor(1) as pool:
        plain = pool.submit(gateway.chat, "stuck")
        assert calls[0].reached.wait(30)
        with gateway.http.stream("POST", "/v1/chat/completions", json={"model": "stuck", "stream": True}) as stream:
            assert gateway.stop() == 0
            assert b'"code": "shutting_down"' in stream.read()
        assert (plain.result().status_code, plain.result().json()["error"]["code"]) == (503, "shutting_down")
    assert "Traceback" not in gateway.output


class TestWithNoClientKeysAndBreakerboardDown:
    @pytest.fixture(scope="class")
    def outside(self, tmp_path_factory):
        """A provider behind TLS, and the file that makes its certificate trusted."""
        authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(trusted := tmp_path_factory.mktemp("tls") / "ca.pem")
        with MockProvider() as secure:
            accept = secure._http.get_request

            def accept_tls():
                connection, address = accept()
                return context.wrap_socket(connection, server_side=True), address

            secure._http.get_request, secure.url = accept_tls, secure.url.replace("http:", "https:")
            yield secure, str(trusted)

    @pytest.fixture(scope="class")
    def gateway(self, tmp_path_factory, provider, outside):
        secure, trusted = outside
        # The certificate is not for this name.
        misnamed = model("misnamed", secure).replace("127.0.0.1", "localhost", 1)
        config = model("local", provider, after=CACHE) + model("secure", secure) + misnamed
        down = f"http://127.0.0.1:{free_port()}"
        gateway = Gateway(tmp_path_factory.mktemp("gw"), config, BREAKERBOARD_URL=down, SSL_CERT_FILE=trusted)
        (gateway.folder / "gateway.py").write_text("raise SystemExit('the user has a module of this name')")
        with gateway:
            yield gateway

    def test_it_serves_and_falls_back(self, gateway, provider):
        provider.script["local-big"].append(refuses(500))
        assert [gateway.chat("local").headers["x-breakerboard-path"] for _ in range(2)] == ["fallback", "primary"]

    def test_a_provider_behind_tls_is_called_only_if_its_certificate_is_good(self, gateway, outside):
        assert gateway.chat("secure", stream=True).headers["x-breakerboard-path"] == "primary"
        assert gateway.chat("misnamed").headers["x-breakerboard-path"] == "fallback"
        assert asked(outside[0], "misnamed") == ["small"]
        assert "certificate verify failed" in gateway.output

    @pytest.mark.parametrize(
        ("headers", "status"),
        [
            ({"Origin": "https://site.example"}, 403),
            ({"Origin": "null"}, 403),
            ({"Origin": "http://localhost.example"}, 403),
            ({"Host": "rebound.example:8080"}, 403),
            ({"Host": "[oops"}, 403),
            ({"Host": "localhost:8080", "Origin": "http://[::1]:3000", "Authorization": ""}, 200),
        ],
    )
    def test_a_web_page_cannot_use_it(self, gateway, headers, status):
        assert gateway.chat("local", headers).status_code == status
        assert gateway.http.get("/v1/models", headers=headers).status_code == status

    def test_the_cache_still_tells_keys_apart(self, gateway, provider):
        gateway.chat("local", {"Authorization": "Bearer ann"})
        for size in ("big", "small"):
            provider.script[f"local-{size}"] += [refuses(500)] * 2
        assert gateway.chat("local", {"Authorization": "Bearer ann"}).status_code == 200
        assert gateway.chat("local", {"Authorization": "Bearer bo"}).status_code == 503

    def test_a_second_gateway_on_its_port_says_so_in_one_line(self, gateway):
        done = cli("gateway", "--port", gateway.port, cwd=gateway.folder, **ENVIRONMENT)
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
        assert f"cannot listen on 127.0.0.1:{gateway.port}" in done.stderr
        assert PROVIDER_KEY not in done.stderr
