"""A gateway on loopback with no client keys, whose Breakerboard server is down."""

import ssl

import pytest
import trustme

from tests.gateway.running import CACHE, ENVIRONMENT, PROVIDER_KEY, Gateway, asked, model
from tests.sdk.mock_provider import MockProvider, refuses
from tests.support.programs import free_port
from tests.support.servers import cli

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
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


@pytest.fixture(scope="module")
def gateway(tmp_path_factory, provider, outside):
    secure, trusted = outside
    # The certificate is not for this name.
    misnamed = model("misnamed", secure).replace("127.0.0.1", "localhost", 1)
    config = model("local", provider, after=CACHE) + model("secure", secure) + misnamed
    down = f"http://127.0.0.1:{free_port()}"
    gateway = Gateway(tmp_path_factory.mktemp("gw"), config, BREAKERBOARD_URL=down, SSL_CERT_FILE=trusted)
    (gateway.folder / "gateway.py").write_text("raise SystemExit('the user has a module of this name')")
    with gateway:
        yield gateway


def test_it_serves_and_falls_back(gateway, provider):
    provider.script["local-big"].append(refuses(500))
    assert [gateway.chat("local").headers["x-breakerboard-path"] for _ in range(2)] == ["fallback", "primary"]


def test_a_provider_behind_tls_is_called_only_if_its_certificate_is_good(gateway, outside):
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
def test_a_web_page_cannot_use_it(gateway, headers, status):
    assert gateway.chat("local", headers).status_code == status
    assert gateway.http.get("/v1/models", headers=headers).status_code == status


def test_the_cache_still_tells_keys_apart(gateway, provider):
    gateway.chat("local", {"Authorization": "Bearer ann"})
    for size in ("big", "small"):
        provider.script[f"local-{size}"] += [refuses(500)] * 2
    assert gateway.chat("local", {"Authorization": "Bearer ann"}).status_code == 200
    assert gateway.chat("local", {"Authorization": "Bearer bo"}).status_code == 503


def test_a_second_gateway_on_its_port_says_so_in_one_line(gateway):
    done = cli("gateway", "--port", gateway.port, cwd=gateway.folder, **ENVIRONMENT)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert f"cannot listen on 127.0.0.1:{gateway.port}" in done.stderr
    assert PROVIDER_KEY not in done.stderr
