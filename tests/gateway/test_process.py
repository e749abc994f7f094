"""The gateway as a process: how it starts, what it loads, and how it stops."""

import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from tests.gateway.running import ENVIRONMENT, AwaitsHangUp, Gateway, Held, model
from tests.sdk.live.operating import records
from tests.sdk.mock_provider import says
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


@pytest.mark.parametrize("workers", ["1", "2"])
def test_what_outlasts_the_drain_is_told_so_and_counts_as_failed(tmp_path, provider, server, service, workers):
    calls = [AwaitsHangUp(), AwaitsHangUp("Hi")]
    provider.script[f"{service}-big"] += calls
    config = "drain_s = 0\n" + model(service, provider, primary="breaker = { failure_threshold = 1 }")
    with (
        Gateway(tmp_path, config, "--workers", workers, BREAKERBOARD_URL=server.url) as gateway,
        ThreadPoolExecutor(1) as pool,
    ):
        plain = pool.submit(gateway.chat, service)
        assert calls[0].reached.wait(30)
        with gateway.http.stream("POST", "/v1/chat/completions", json={"model": service, "stream": True}) as stream:
            assert gateway.stop() == 0
            assert b'"code": "shutting_down"' in stream.read()
        assert (plain.result().status_code, plain.result().json()["error"]["code"]) == (503, "shutting_down")
    assert gateway.output.splitlines() == [f"The gateway is running at {gateway.url}/v1"]
    summary = server.get(service, "summary")
    assert (summary["requests"], summary["failed"]) == (2, 2)
    attempts = [each for record in records(server, service) for each in (*record.get("earlier_attempts", ()), record)]
    assert [each["cause"] for each in attempts] == ["shutting_down"] * 3


@pytest.mark.parametrize("workers", [1, 2])
def test_a_wrong_address_for_breakerboard_stops_the_start(tmp_path, provider, workers):
    (tmp_path / "gateway.toml").write_text(model("chat", provider))
    done = cli("gateway", "--port", 0, "--workers", workers, cwd=tmp_path, BREAKERBOARD_URL="nowhere", **ENVIRONMENT)
    assert done.returncode != 0
    assert "BREAKERBOARD_URL) must be an http or https address" in done.stderr
    assert "Traceback" not in done.stderr
