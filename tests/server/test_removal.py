import json
import subprocess
from contextlib import closing
from datetime import timedelta

from sqlmodel import func, select

from model.times import utc_now
from store.engine.database import Store
from store.tables.traffic import RequestRow
from tests.support.servers import COMMAND, clean_environment
from tests.support.waiting import eventually

ROWS = 8000


def rows_left(store):
    with store.read() as session:
        return session.exec(select(func.count()).where(RequestRow.imported)).one()


def test_an_undo_whose_server_is_killed_is_finished_by_the_next(start_server, db, tmp_path):
    server, now = start_server(db=db), utc_now()
    live = {"service": "rag", "path": "primary", "time": now.isoformat()}
    server.send([live | {"latency_ms": n, "scores": {"faithfulness": n / 70}} for n in range(50)])
    span = {"start": (now - timedelta(days=30)).isoformat(), "end": (now + timedelta(hours=1)).isoformat()}
    was = server.get("rag", "summary", **span)
    rows = (f"{(now - timedelta(seconds=n)).isoformat()},p{n % 3},{n},{n}\n" for n in range(ROWS))
    (file := tmp_path / "wrong.csv").write_text("time,path,latency_ms,faithfulness\n" + "".join(rows))

    def killed_in_time(import_id):
        assert server.cli("import", file, "--service", "rag").returncode == 0
        assert server.get("rag", "summary", **span)["requests"] == ROWS + 50
        undoing = [*COMMAND, "imports", "undo", str(import_id), "--url", server.url]
        with subprocess.Popen(undoing, env=clean_environment(), stderr=subprocess.DEVNULL):
            eventually(lambda: rows_left(store) < ROWS, interval_s=0.01)
            server.kill()
        left = rows_left(store)
        server.start()
        return left > 0

    with closing(Store(db)) as store:
        # On a busy machine an undo may end before the kill.
        assert any(map(killed_in_time, range(1, 5)))

    eventually(lambda: server.http.get("imports").json() == [])
    assert server.get("rag", "summary", **span) == was


def test_a_wrong_import_is_listed_replaced_and_undone_from_the_command_line(server, service, tmp_path):
    (file := tmp_path / "run.csv").write_text("path,took,error\nprimary,6,\nprimary,2,HTTP 500\n")
    importing = "import", file, "--service", service, "--map"
    server.cli(*importing, "latency_ms=took:ms")

    offer = server.cli(*importing, "latency_ms=took:s")
    assert (offer.returncode, "--replace" in offer.stderr) == (1, True)
    assert server.cli(*importing, "latency_ms=took:s", "--replace").returncode == 0
    assert round(server.get(service, "summary")["paths"]["primary"]["latency_ms"]["p50"], -2) == 6000

    [found] = json.loads(server.cli("imports", "list", service, "--json").stdout)
    assert (found["service"], found["file"], found["requests"], found["failed"]) == (service, "run.csv", 2, 1)
    assert f"{found['id']}\t{service}\trun.csv\t" in server.cli("imports", "list").stdout
    assert "2 requests, 1 with no answer" in server.cli("imports", "undo", found["id"]).stdout
    assert "already been undone" in server.http.delete(f"imports/{found['id']}").text
    assert {"name": service} not in server.http.get("services").json()


def test_a_service_is_removed_only_with_a_confirmation_and_its_change_log_stays(server, service):
    server.send([{"service": service, "path": "primary", "latency_ms": 1}])
    server.change(service, kind="deadline", path="primary", deadline_ms=900)

    assert "add --yes" in server.cli("service", "remove", service).stderr
    assert server.get(service, "summary")["requests"] == 1
    assert server.cli("service", "remove", service, "--yes").returncode == 0

    assert {"name": service} not in server.http.get("services").json()
    assert (server.get(service, "summary")["requests"], len(server.get(service, "changes"))) == (0, 1)
    assert server.http.delete("services/never-seen").status_code == 404
