import json
import signal
import socket
from contextlib import ExitStack

import httpx
import pytest

from model.errors import SettingsError
from server import config_file
from tests.support.servers import cli


def one_line(result):
    assert result.returncode != 0
    [line] = result.stderr.splitlines()
    return line


def test_a_bad_config_file_gets_one_line(tmp_path):
    (tmp_path / "breakerboard.toml").write_text('[services.rag]\nprimary_pth = "a"\n')

    assert "services.rag.primary_pth: is not a known key" in one_line(cli("serve", "--port", 0, cwd=tmp_path))


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("[services", "not valid TOML"),
        ("[retention]\nraw = 'a while'", "retention.raw: is not a duration"),
        ("[retention]\nraw = '500d'", "at least as long as raw"),
        ("public_url = 'board.example.com'", "public_url"),
        (None, "cannot read"),
    ],
)
def test_each_fault_in_a_config_file_is_named(tmp_path, text, named):
    if text:
        (tmp_path / "c.toml").write_text(text)

    with pytest.raises(SettingsError, match=named):
        config_file.load(tmp_path / "c.toml")


def test_a_config_file_as_notepad_saves_it_is_read(tmp_path):
    (tmp_path / "c.toml").write_bytes(b'\xef\xbb\xbf[services.rag]\r\nprimary_path = "a"\r\n')

    assert config_file.load(tmp_path / "c.toml").services["rag"].primary_path == "a"


def test_a_port_in_use_gets_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        line = one_line(cli("serve", "--port", taken.getsockname()[1], cwd=tmp_path))

    assert "already in use" in line
    assert list(tmp_path.iterdir()) == []


def test_a_store_that_cannot_be_written_gets_one_line(tmp_path):
    assert "cannot use the store no/s.db" in one_line(cli("serve", "--port", 0, "--db", "no/s.db", cwd=tmp_path))


def test_with_no_sign_in_only_loopback_is_listened_on(tmp_path):
    # An address kept for documentation, which no machine has, so a broken guard would still expose nothing.
    assert "token create" in one_line(cli("serve", "--host", "192.0.2.1", "--port", 0, cwd=tmp_path))


def test_sigterm_with_long_polls_open_answers_them_and_stops_cleanly(start_server):
    server = start_server()
    server.send([{"service": "rag", "path": "primary", "latency_ms": 1}])
    server.change("rag", kind="deadline", path="primary", deadline_ms=900)
    fingerprint = server.get("rag", "live-config")["fingerprint"]
    request = f"GET /api/v1/services/rag/live-config?fingerprint={fingerprint}&wait_s=60 HTTP/1.1\r\nHost: localhost"
    with ExitStack() as stack:
        polls = [stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 30)) for _ in range(20)]
        for poll in polls:
            poll.sendall(f"{request}\r\n\r\n".encode())
        assert [httpx.get(f"{server.url}/{probe}", timeout=30).status_code for probe in ("livez", "readyz")] == [
            200
        ] * 2

        assert server.stop(signal.SIGTERM) == 0

        assert {poll.recv(12) for poll in polls} <= {b"HTTP/1.1 204", b"HTTP/1.1 503"}
    logged = [json.loads(line) for line in server.output.splitlines() if "is running at" not in line]
    assert {line["level"] for line in logged} == {"info"}
    assert [(line["service"], line["version"]) for line in logged if "actor" in line] == [("rag", 1)]


def test_a_backup_taken_while_serving_can_be_served(start_server, tmp_path):
    server = start_server()
    server.send([{"service": "rag", "path": "primary", "latency_ms": 1, "id": str(n)} for n in range(50)])
    server.change("rag", kind="deadline", path="primary", deadline_ms=900)

    result = cli("backup", tmp_path / "backup.db", "--db", server.db)

    assert result.returncode == 0, result.stderr
    restored = start_server(db=tmp_path / "backup.db")
    assert restored.get("rag", "summary")["requests"] == 50
    assert restored.get("rag", "changes") == server.get("rag", "changes")
