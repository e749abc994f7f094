from playwright.sync_api import expect

from tests.collectors.otlp.exports import call, traces
from tests.support.outside.sites import Page, Site
from tests.support.programs import free_port

MARKUP = "<b>*db*</b>"


def test_five_open_tabs_show_each_source_and_cause_no_probe(start_server, page):
    body = {"healthy": False, "checks": {MARKUP: {"healthy": False, "error": "[refused](x)"}}}
    with Site({"/": Page(body, 503)}) as site:
        config = "".join(
            f"[[health]]\nservice = 'app'\nname = '{name}'\nurl = '{url}'\ninterval_s = 3600\ntimeout_s = 60\n"
            for name, url in (("api", f"{site.url}/?key=hunter2"), ("gone", f"http://127.0.0.1:{free_port()}"))
        )
        server = start_server(config=config)
        for tab in [page, *(page.context.new_page() for _ in range(4))]:
            tab.goto(f"{server.url}/sources")
            expect(tab.get_by_role("row").nth(1)).to_contain_text("Connection refused: nothing listens there")
            expect(tab.get_by_role("row").nth(2)).to_contain_text(f"{MARKUP} [refused](x)")
            assert "hunter2" not in tab.content()
        assert site.hits.total() == 1


def test_the_first_page_says_that_spans_have_arrived_and_how_to_count_them(start_server, page):
    server = start_server()
    server.http.post(f"{server.url}/v1/traces", json=traces("chat", call(1))).raise_for_status()
    page.goto(server.url)
    expect(page.get_by_text("Spans have arrived, but no rule counts them.")).to_be_visible()
    page.get_by_role("tab", name="OpenTelemetry").click()
    expect(page.get_by_role("code").filter(has_text='preset = "genai"')).to_be_visible()


def test_spans_that_matched_no_rule_are_shown_with_a_rule_to_paste(server, service, page):
    export = traces(service, call(1, values={MARKUP: "hunter2"}, name=MARKUP))
    assert server.http.post(f"{server.url}/v1/traces", json=export).json() == {}
    page.goto(f"{server.url}/sources?service={service}")
    expect(page.get_by_role("row").filter(has_text=f"{MARKUP}, gen_ai.operation.name")).to_contain_text("Model call")
    expect(page.get_by_role("code").filter(has_text=service)).to_contain_text('preset = "genai"')
    assert "hunter2" not in page.content()
