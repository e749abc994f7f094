import json

from playwright.sync_api import expect

from tests.support.browser import choose
from tests.support.servers import cli

LOG = "Requests *March*\nelapsed;grade;question\n1,250;4;=why\n0,5;(Failed);how\n<i>slow</i>;3;what\n"


def upload(page, content):
    file = {"name": "log.csv", "mimeType": "text/csv", "buffer": content.encode()}
    page.locator("input[type=file]").set_input_files(file)
    return page.locator(".st-key-upload")


def test_a_new_user_gets_from_an_empty_store_to_charts_by_uploading_a_log(start_server, page, tmp_path):
    server = start_server()
    page.goto(server.url)
    page.get_by_role("tab", name="A file").click()
    page.get_by_role("tabpanel").get_by_role("link", name="Sources").click()
    form = upload(page, LOG)
    expect(form).to_contain_text("Which unit is 'elapsed' in, seconds or milliseconds?")
    form.get_by_role("textbox", name="Path, if").fill("primary")
    choose(form, "Latency", "elapsed")
    expect(form).to_contain_text("Choose the unit of the latency column.")
    choose(form, "Unit", "seconds")
    choose(form, "Score columns", "grade")
    page.keyboard.press("Escape")
    expect(form).to_contain_text("--map latency_ms=elapsed:s --score grade=grade")

    expect(form).to_contain_text("Read 2 requests, and stored nothing.")
    expect(form.get_by_role("row").nth(1)).to_have_text("line 3primary1,250.0 msansweredgrade 4")
    form.get_by_role("button", name="Import", exact=True).click()
    expect(form).to_contain_text("Choose a service, or type the name of a new one.")
    assert server.http.get("services").json() == []
    form.get_by_role("combobox", name="Service").click()
    page.keyboard.type("rag")
    # With no Enter. While the list is open, the rest of the page has no roles.
    form.get_by_text("Import", exact=True).click()
    expect(form).to_contain_text("Added 2 requests to rag.")
    expect(form).to_contain_text("1 left unscored; line 4 has '(Failed)'")
    expect(form).to_contain_text("line 5: latency_ms is not a number: '<i>slow</i>'")
    assert [each["latency_ms"] for each in server.get("rag", "requests")["records"]] == [500, 1250]

    (tmp_path / "log.csv").write_text(LOG)
    options = ("--service", "rag", "--path", "primary", "--map", "latency_ms=elapsed:s")
    assert "2 were already there" in server.cli("import", tmp_path / "log.csv", *options).stdout
    choose(form, "Unit", "milliseconds")
    expect(form).to_contain_text("Read 2 requests, and stored nothing.")
    form.get_by_role("button", name="Import", exact=True).click()
    expect(form).to_contain_text("This file is already in rag, read another way: import 2, on")
    form.get_by_role("button", name="Replace the earlier import").click()
    expect(form).to_contain_text("It replaces import 2, on")
    assert [each["latency_ms"] for each in server.get("rag", "requests")["records"]] == [0.5, 1.25]
    form.get_by_role("link", name="Show the service").click()
    expect(page.get_by_role("figure").first).to_be_visible()

    token = cli("token", "create", "guest", "--role", "viewer", "--db", server.db).stdout.strip()
    page.goto(f"{server.url}/sources")
    page.get_by_role("textbox", name="Token").fill(token)
    page.get_by_role("button", name="Sign in").click()
    page.get_by_role("navigation").get_by_role("link", name="Sources").click()
    expect(page.get_by_text("Importing a file needs the operator role.")).to_be_visible()
    refused = server.cli("import", tmp_path / "log.csv", *options, BREAKERBOARD_TOKEN=token)
    assert (refused.returncode, "guest has the viewer role" in refused.stderr) == (1, True)


def test_a_large_file_is_checked_first_with_its_rows_picked_and_its_statuses_explained(server, service, page):
    statuses = [("prod", "ok"), ("prod", "partial"), ("prod", "<b>blocked</b>"), ("dev", "ok")]
    calls = [{"path": "main", "latency_ms": 5, "env": env, "status": status} for env, status in statuses]
    page.goto(f"{server.url}/sources")
    form = upload(page, json.dumps({"warm_up": calls, "run": {"calls": calls}, "log": "x" * 3 * 2**20}))
    expect(form).to_contain_text("The rows could be in 'warm_up', 'run.calls'")
    form.get_by_role("textbox", name="Lists that hold the rows").fill("run.calls")
    page.keyboard.press("Enter")
    choose(form, "Service", service)
    expect(form.get_by_role("button", name="Import", exact=True)).to_be_disabled()
    typed = {"Only rows": "env=prod", "Good statuses": "partial", "Bad statuses": "<b>blocked</b>", "Primary": "main"}
    for label, text in typed.items():
        form.get_by_role("textbox", name=label).fill(text)
    page.keyboard.press("Enter")
    expect(form).to_contain_text("--primary main --rows run.calls --where env=prod --answered partial --failed")

    form.get_by_role("button", name="Check only").click()
    expect(form).to_contain_text("Path main: 2 answered, 1 failed (error 1).")
    expect(form.get_by_role("cell", name="<b>blocked</b>")).to_be_visible()
    form.get_by_role("button", name="Import", exact=True).click()
    expect(form).to_contain_text(f"Added 3 requests to {service}.")
    expect(form).to_contain_text("Path main: 2 answered, 1 failed (error 1).")
    assert server.get(service, "summary")["failed"] == 1


def test_an_import_is_undone_and_a_service_removed_once_its_name_is_typed(server, service, page, tmp_path):
    server.send([{"service": service, "path": "primary", "latency_ms": 1}])
    (file := tmp_path / "*wrong*.csv").write_text("path,latency_ms\ncache,5\ncache,6\n")
    server.cli("import", file, "--service", service)
    page.goto(f"{server.url}/sources?service={service}")
    dialog = page.get_by_role("dialog")

    page.get_by_role("button", name="Undo").click()
    expect(dialog).to_contain_text(f"*wrong*.csv into {service}: 2 requests, 0 with no answer")
    dialog.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Undid import")).to_be_visible()
    assert server.get(service, "summary")["requests"] == 1

    page.get_by_role("button", name="Remove a service").click()
    dialog.get_by_role("textbox", name="Type the service").fill("yes")
    dialog.get_by_role("button", name="Remove").click()
    expect(dialog).to_contain_text("That is not the service's name")
    dialog.get_by_role("textbox", name="Type the service").fill(service)
    dialog.get_by_role("button", name="Remove").click()
    expect(page.get_by_text(f"Removed {service}")).to_be_visible()
    assert {"name": service} not in server.http.get("services").json()
    assert service not in page.url
