from langchain_core.language_models import FakeListChatModel
from playwright.sync_api import expect

from gateway.__main__ import load
from tests.support.browser import wait_until_drawn


def test_the_first_page_shows_lines_that_work_for_each_way_in(start_server, page, tmp_path):
    server = start_server()
    page.goto(server.url)
    wait_until_drawn(page)

    def samples(tab):
        page.get_by_role("tab", name=tab, exact=True).click()
        shown = page.get_by_role("tabpanel", name=tab).locator("pre")
        expect(shown.filter(has_text=f"export BREAKERBOARD_URL={server.url}")).to_be_visible()
        return shown.all_inner_texts()

    _, chat, in_a_run = samples("LangChain")
    names = {"big": FakeListChatModel(responses=[""]), "small": FakeListChatModel(responses=["Hi"]), "question": "?"}
    exec(f"{chat}\nagent = model\n{in_a_run}", names)
    assert (names["model"].invoke("Hello").text, names["model"].service.name) == ("Hi", "chat")

    _, router, proxy = samples("LiteLLM")
    assert (router.endswith("attach(router)"), proxy.endswith("integrations.litellm.callback")) == (True, True)

    client, config, _ = samples("Gateway")
    (tmp_path / "gateway.toml").write_text(config)
    assert ([path.name for path in load(tmp_path / "gateway.toml").models[0].paths], "baseURL" in client) == (
        ["primary", "fallback"],
        True,
    )
