import asyncio
import base64
import gzip
import socket
import ssl
import threading
from contextlib import suppress
from datetime import timedelta

import pytest
import trustme

from collectors.config import HealthSource
from collectors.health.poller import HealthPoller
from insights.fleet.health import health
from tests.support.outside.sites import Page, Site
from tests.support.programs import free_port


@pytest.fixture
def site():
    with Site() as running:
        yield running


def poller(url, **options):
    return HealthPoller(HealthSource(service="app", name="api", url=url, **{"timeout_s": 60, **options}))


def poll(url, **options):
    return asyncio.run(poller(url, **options).once())


def verdict(reporter):
    return reporter.report.checks[0].status, reporter.poll.error


def test_a_source_has_a_check_of_its_own_name_and_one_for_each_component(site):
    site.pages["/"] = Page({"healthy": False, "checks": {"db": {"healthy": False}, "api": {"healthy": True}}}, 503)
    reporter = poll(site.url)
    found = [(check.name, check.status) for check in reporter.report.checks]
    assert found == [("api", "down"), ("db", "down"), ("api (2)", "healthy")]
    assert reporter.poll.error is None
    assert reporter.poll.succeeded_at == reporter.seen_at


def test_when_checks_stop_arriving_the_status_turns_stale_and_keeps_its_time(site):
    site.pages["/"] = Page("ok")
    reporter = poll(site.url, interval_s=100)
    assert health([reporter], reporter.seen_at + timedelta(seconds=299)).status == "healthy"
    later = health([reporter], reporter.seen_at + timedelta(seconds=301))
    assert (later.status, later.checks[0].checked_at) == ("stale", reporter.seen_at)


def test_a_source_that_stops_answering_keeps_its_last_success_and_no_component_stays_green(site):
    site.pages["/"] = Page({"healthy": True, "checks": {"db": {"healthy": True}}})
    polled = poller(site.url)
    first = asyncio.run(polled.once())
    del site.pages["/"]
    second = asyncio.run(polled.once())
    assert second.poll.succeeded_at == first.seen_at
    assert verdict(second) == ("down", "HTTP 404: nothing is at this path; check the URL")
    assert [check.status for check in health([second], second.seen_at).checks] == ["down", "unknown"]


def test_a_closed_port_is_down_in_plain_words():
    assert verdict(poll(f"http://127.0.0.1:{free_port()}/")) == ("down", "connection refused: nothing listens there")


def test_a_reply_that_trickles_is_held_to_the_time_limit():
    done = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def trickle():
            with suppress(OSError), listener.accept()[0] as connection:
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n")
                while not done.wait(0.01):
                    connection.sendall(b" ")

        threading.Thread(target=trickle, daemon=True).start()
        reporter = poll(f"http://127.0.0.1:{listener.getsockname()[1]}/", timeout_s=0.2)
        done.set()
    assert verdict(reporter) == ("down", "no answer within 0.2 s")


@pytest.mark.parametrize("packed", [False, True])
def test_a_body_past_the_cap_is_not_read_as_healthy(site, packed):
    body = b" " * 2_000_000
    site.pages["/"] = Page(gzip.compress(body), headers={"Content-Encoding": "gzip"}) if packed else Page(body)
    assert verdict(poll(site.url)) == ("unknown", "the reply is larger than the limit of 1 MiB")


def test_a_last_slash_is_followed_but_a_sign_in_page_is_not(site):
    site.pages = {
        "/health": Page("", 307, {"Location": "/health/"}),
        "/health/": Page("ok"),
        "/private": Page("", 302, {"Location": "/login?next=private"}),
        "/login": Page("Sign in"),
    }
    assert verdict(poll(f"{site.url}/health")) == ("healthy", None)
    status, error = verdict(poll(f"{site.url}/private"))
    assert (status, site.hits["/login"]) == ("unknown", 0)
    assert "redirects to /login," in error


@pytest.mark.parametrize(
    ("options", "header", "sent"),
    [
        ({"token_env": "SECRET"}, "Authorization", "Bearer hunter2"),
        ({"headers_env": {"X-Key": "SECRET"}}, "X-Key", "hunter2"),
        ({"headers": {"X-Key": "hunter2-literal"}}, "X-Key", "hunter2-literal"),
        (
            {"username": "u", "password_env": "SECRET"},
            "Authorization",
            f"Basic {base64.b64encode(b'u:hunter2').decode()}",
        ),
    ],
)
def test_a_secret_is_sent_and_never_kept_even_if_the_source_repeats_it(site, monkeypatch, options, header, sent):
    monkeypatch.setenv("SECRET", "hunter2\n")
    heard = []

    def echo(request):
        heard.append(request.headers[header])
        return Page({"healthy": False, "checks": {heard[0]: {"healthy": False, "error": f"{heard[0]} {request.path}"}}})

    site.pages["/"] = echo
    kept = repr(poll(f"{site.url}/?key=query-secret", **options))
    assert heard == [sent]
    assert "***" in kept
    assert not any(secret in kept for secret in ("hunter2", sent.split()[-1], "query-secret"))


def test_a_password_in_the_url_is_used_and_not_shown(site):
    site.pages["/"] = lambda request: Page("", 200 if request.headers["Authorization"] else 401)
    reporter = poll(site.url.replace("//", "//u:hunter2@"))
    assert (verdict(reporter), reporter.poll.url) == (("healthy", None), site.url)
    assert "wants credentials" in poll(site.url).poll.error


def test_a_missing_secret_is_our_fault_and_not_an_outage(site):
    assert verdict(poll(site.url, token_env="NOT_SET")) == ("unknown", "the environment variable NOT_SET is not set")
    assert not site.hits


def test_a_private_ca_is_trusted_only_when_named(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Site({"/": Page("ok")}, tls) as site:
        assert verdict(poll(site.url, ca_file=tmp_path / "ca.pem")) == ("healthy", None)
        assert "set ca_file" in poll(site.url).poll.error
        assert "No such file" in poll(site.url, ca_file=tmp_path / "none.pem").poll.error


def test_https_to_a_plain_port_says_so(site):
    assert "write http://" in poll(site.url.replace("http", "https")).poll.error


def test_a_probe_that_costs_money_is_repeated_quickly_only_if_asked(site):
    site.pages["/"] = Page({"healthy_endpoints": [{"model": "gpt"}], "unhealthy_endpoints": []})
    by_default, asked = poller(site.url), poller(site.url, interval_s=10)
    reporter = asyncio.run(by_default.once())
    asyncio.run(asked.once())
    assert (by_default.interval_s, asked.interval_s) == (300, 10)
    assert health([reporter], reporter.seen_at + timedelta(seconds=299)).status == "healthy"


def test_a_hung_check_does_not_delay_the_others(site):
    site.pages = {"/hung": site.hang, "/well": Page("ok")}

    async def watch():
        reports = asyncio.Queue()
        pollers = [poller(f"{site.url}/{path}", interval_s=0.01, timeout_s=600) for path in ["hung"] * 20 + ["well"]]
        tasks = [asyncio.create_task(each.run(reports.put)) for each in pollers]
        found = [await reports.get() for _ in range(5)]
        for task in tasks:
            task.cancel()
        return found

    assert {verdict(reporter) for reporter in asyncio.run(watch())} == {("healthy", None)}
    assert site.hits["/hung"] <= 20


def test_names_and_errors_of_any_length_and_number_fit_a_report(site):
    checks = {f"{'x' * 300}\x00{n}": {"healthy": False, "error": "\ud800\x1b" + "e" * 1100} for n in range(600)}
    site.pages["/"] = Page({"healthy": False, "checks": checks})
    reporter = poll(site.url)
    names = {check.name for check in reporter.report.checks}
    assert (len(names), max(map(len, names))) == (500, 200)
    assert all(len(check.error) <= 500 and check.error.isprintable() for check in reporter.report.checks)
    assert reporter.poll.notes == ("Only the first 500 of its 601 checks are kept",)
