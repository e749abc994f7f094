"""One real server, from no config file to a faulty one and back."""

import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from playwright.sync_api import expect

from tests.support.alerting import quality_drop
from tests.support.outside.sites import Page, Site
from tests.support.servers import Server
from tests.support.waiting import eventually


def start_under_sighups(server):
    """The first comes as soon as the process has set the signal aside, which must be before it has opened its store."""

    def is_set_aside():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.partition("SigIgn:")[2].split()[0], 16) & 1 << signal.SIGHUP - 1

    with ThreadPoolExecutor(1) as pool:
        starting = pool.submit(server.start)
        eventually(lambda: server.process and is_set_aside())
        assert not Path(server.db).exists()
        eventually(lambda: server.process.send_signal(signal.SIGHUP) or starting.done())
        starting.result()


def test_the_first_page_comes_alive_and_a_fault_is_shown_while_alerts_go_on(tmp_path, page, webhook, request):
    server, file = Server(tmp_path), tmp_path / "breakerboard.toml"
    request.addfinalizer(server.stop)
    start_under_sighups(server)

    def gauges():
        lines = server.http.get(f"{server.url}/metrics").text.splitlines()
        values = dict(line.split() for line in lines if line.startswith("breakerboard_config_") and "{" not in line)
        return [float(values[f"breakerboard_config_{name}"]) for name in ("last_reload_successful", "restart_needed")]

    with Site({"/health": Page("OK"), "/beat": Page("OK"), "/new-beat": Page("OK")}) as site:
        config = f"""
            [[health]]
            service = "rag-api"
            url = "{site.url}/health"
            [[notify]]
            url = "{webhook.url}"
            [heartbeat]
            url = "{site.url}/beat"
        """
        page.goto(server.url)
        page.get_by_role("tab", name="Health URL or Prometheus").click()
        expect(page.get_by_text(str(file)).filter(visible=True)).to_be_visible()
        file.write_text(config)
        expect(page.get_by_role("link", name="rag-api").first).to_be_visible()
        server.send(quality_drop("rag-api"))
        assert gauges() == [1, 0]

        server.reload(f"public_url = 'https://board.example'\n{config}")
        eventually(lambda: gauges() == [1, 1])
        server.reload(f"{config}\n'<b>*pasword*</b>' = 'hunter2'")
        fault = "breakerboard.toml: heartbeat.<b>*pasword*</b>: is not a known key. The last good config stays in force"
        expect(page.get_by_text(fault)).to_be_visible()
        expect(page.get_by_text("is mended, restart the server")).to_contain_text("public_url")
        assert (gauges(), server.http.get("config-warnings").json()[0].startswith(fault)) == ([0, 1], True)
        eventually(lambda: webhook.received and site.hits["/beat"])

        server.reload(config.replace("/beat", "/new-beat").replace("[[notify]]", "[[notify]]\nrepeat_after = '4h'"))
        eventually(lambda: site.hits["/new-beat"])
        expect(page.get_by_text(fault)).to_have_count(0)

    assert (gauges(), server.http.get("config-warnings").json()) == ([1, 0], [])
    assert [each["rule"] for each in server.get("rag-api", "alerts")] == ["quality_drop"]
    server.process.terminate()
    eventually(lambda: server.process.send_signal(signal.SIGHUP) or server.process.poll() is not None)
    assert (server.process.returncode, webhook.titles) == (0, ["rag-api: Quality has dropped"])
    assert (server.output.count(fault), "hunter2" in server.output) == (1, False)
