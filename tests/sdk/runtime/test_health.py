import asyncio

import httpx
import pytest
from fastapi import FastAPI

import breakerboard as bb
from tests.sdk.harness import scenario, until, wait_for

PRIMARY = bb.Path("primary", lambda request: "first", deadline_ms=800)


def check(style, name, backend, **options):
    async def probe():
        return await backend.run(None)

    return bb.Check(name, style.function(probe), **options)


@pytest.mark.parametrize(
    ("result", "critical", "expected"),
    [
        (None, True, ("healthy", 200, True, None)),
        (0, True, ("healthy", 200, True, None)),
        (False, True, ("down", 503, False, "CheckFailed")),
        (OSError("password=secret"), True, ("down", 503, False, "OSError")),
        (OSError("password=secret"), False, ("degraded", 200, True, "OSError")),
    ],
)
@scenario
async def test_a_critical_failure_is_down_another_is_degraded_and_neither_shows_its_text(
    style, result, critical, expected
):
    rag = style.service(PRIMARY, checks=[check(style, "qdrant", style.backend(result, 0.25), critical=critical)])
    health = await style.health(rag)
    component = health.body["checks"]["qdrant"]
    assert (health.status, health.status_code, health.body["healthy"], component.get("error")) == expected
    assert component["latency_ms"] == 250
    assert "secret" not in repr(health)


@scenario
async def test_checks_run_side_by_side_and_a_hung_one_costs_only_its_own_limit(style):
    hung, fine = style.backend(), style.backend()
    hung.hang()
    finished = []
    rag = style.service(PRIMARY, checks=[check(style, "hung", hung, critical=False), check(style, "fine", fine)])
    rag._instance.checks._checkers[1]._finished = lambda: finished.append(True)
    asking = asyncio.create_task(style.health(rag))
    await until(lambda: hung.calls and finished)
    style.clock.advance(2)
    assert (await asking).body["checks"] == {
        "hung": {"healthy": False, "critical": False, "latency_ms": 2000, "error": "TimeoutError"},
        "fine": {"healthy": True, "critical": True, "latency_ms": 0},
    }


@scenario
async def test_however_many_ask_a_check_runs_once_in_its_interval(style):
    backend = style.backend()
    gate = backend.hang()
    rag = style.service(PRIMARY, checks=[check(style, "qdrant", backend)])
    asking = asyncio.gather(*(style.health(rag) for _ in range(5)))
    await until(lambda: backend.calls)
    gate.set()
    assert ({health.status for health in await asking}, backend.calls) == ({"healthy"}, 1)
    backend.result = False
    style.clock.advance(10)
    assert ((await style.health(rag)).status, backend.calls) == ("down", 2)


@pytest.mark.parametrize("style", ["sync"], indirect=True)
@scenario
async def test_a_check_that_never_returns_holds_few_threads(style):
    backend = style.backend()
    backend.hang()
    rag = style.service(PRIMARY, checks=[check(style, "qdrant", backend)])
    for runs in range(1, 7):
        asking = asyncio.create_task(style.health(rag))
        await until(lambda runs=runs, asking=asking: backend.calls == runs or asking.done())
        style.clock.advance(20)
        assert (await asking).status == "down"
    assert backend.calls == 3


@pytest.mark.parametrize(("works", "status"), [(True, 200), (False, 503)])
def test_the_endpoint_is_an_asgi_app_that_runs_async_checks_on_the_apps_loop(works, status):
    loops, app = [], FastAPI()

    async def ping():
        loops.append(asyncio.get_running_loop())
        return works

    rag = bb.Service("rag", [PRIMARY], checks=[bb.Check("qdrant", ping, timeout_s=60)])
    app.add_route("/health", rag.health_app)

    async def main():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://app") as client:
            got, head = await client.get("/health"), await client.head("/health")
        assert (got.status_code, got.json()["healthy"], got.headers["Cache-Control"]) == (status, works, "no-store")
        assert (head.status_code, head.content, loops) == (status, b"", [asyncio.get_running_loop()])

    asyncio.run(main())


def test_a_connected_service_runs_its_checks_unasked_and_reports_a_change(mock):
    works = [True]
    checks = [bb.Check("qdrant", lambda: works[0], interval_s=0.1, timeout_s=60)]
    with bb.Service("rag", [PRIMARY], checks=checks, url=mock.url):
        for works[0], status in ((True, "healthy"), (False, "down")):
            wait_for(lambda status=status: any(each["status"] == status for r in mock.reports for each in r["checks"]))
