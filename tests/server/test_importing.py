import json
import os
import pty
import subprocess
from contextlib import suppress

import pytest

from tests.support.programs import free_port, public_data
from tests.support.servers import COMMAND, clean_environment, cli

LLMPERF = ("anyscale_70b", "fireworks_70b", "groq_70b", "lepton_70b", "replicate_70b", "together_13b")


@pytest.mark.parametrize("run", LLMPERF)
def test_percentiles_of_a_real_run_are_within_one_percent_of_the_published_ones(server, service, run):
    published = json.loads(public_data("llmperf", "summary", f"{run}.json").read_text())
    done = server.cli(
        *("import", public_data("llmperf", "individual", f"{run}.json"), "--service", service, "--path", "primary"),
        *("--map", "latency_ms=end_to_end_latency_s:s", "--map", "error=error_code"),
    )
    assert done.returncode == 0, done.stderr
    summary = server.get(service, "summary")
    assert summary["failed"] == published["results_number_errors"]
    assert summary["paths"]["primary"]["answered"] == published["results_num_completed_requests"]
    for name in ("p50", "p95", "p99"):
        expected_ms = 1000 * published[f"results_end_to_end_latency_s_quantiles_{name}"]
        assert summary["paths"]["primary"]["latency_ms"][name] == pytest.approx(expected_ms, rel=0.01)


def test_a_real_evaluation_with_failed_cells_is_imported_once_and_they_are_reported(server, service):
    command = (
        *("import", public_data("azure-rag-eval", "text_retrieval", "scores.csv"), "--service", service),
        *("--path", "text", "--map", "latency_ms=latency:s", "--score", "groundedness=gpt_groundedness"),
    )
    first, second = server.cli(*command), server.cli(*command)
    assert (first.returncode, second.returncode) == (0, 0)
    assert "189 scored, 11 left unscored; line 32 has '(Failed)'" in first.stdout
    assert f"Added 0 requests to {service}; 200 were already there." in second.stdout
    summary = server.get(service, "summary")
    score = summary["paths"]["text"]["scores"]["groundedness"]
    assert (summary["requests"], score["count"], round(score["mean"], 2)) == (200, 189, 4.82)


def test_a_pipe_is_imported_with_a_progress_bar_and_rows_left_out_fail_the_command(server, service):
    terminal, its_end = pty.openpty()
    with subprocess.Popen(
        [*COMMAND, "import", "-", "--service", service, "--url", server.url],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=its_end,
        env=clean_environment(TERM="xterm", TTY_COMPATIBLE="1"),
    ) as process:
        os.close(its_end)
        process.stdin.write(b"path,latency_ms\n" + b"primary,5\n" * 2500 + b"primary,slow\n")
        process.stdin.close()
        shown = b""
        with suppress(OSError):  # how a terminal says that its program has ended
            while more := os.read(terminal, 65_536):
                shown += more
        os.close(terminal)
        assert process.stdout.readline().decode() == f"Added 2,500 requests to {service}.\n"
    assert process.returncode == 1
    assert b"Importing" in shown
    assert b"100%" in shown
    assert b"line 2,502: latency_ms is not a number: 'slow'" in shown
    assert server.get(service, "summary")["requests"] == 2500


def test_a_score_file_says_how_many_scores_found_no_request(server, service, tmp_path):
    server.send([{"service": service, "id": "r1", "path": "primary", "latency_ms": 1}])
    (tmp_path / "ragas.csv").write_text("request_id,faithfulness\nr1,0.5\nr2,0.7\n")
    done = server.cli("import", tmp_path / "ragas.csv", "--service", service)
    assert f"1 score with no request of that id in {service}" in done.stdout
    assert server.get(service, "summary")["scores"]["faithfulness"]["mean"] == 0.5


def test_a_dry_run_needs_no_server_and_each_failure_is_one_line(tmp_path):
    (tmp_path / "log.csv").write_text("path,latency_ms\nprimary,5\n")
    options = ("--service", "s", "--url", f"http://127.0.0.1:{free_port()}")
    assert cli("import", "log.csv", *options, "--dry-run", cwd=tmp_path).stdout.startswith("Read 1 request, and sent")
    for arguments, message in [
        (["log.csv"], "cannot reach the server"),
        (["none.csv", "--dry-run"], "cannot read none.csv: No such file"),
        (["log.csv", "--dry-run", "--score", "f"], "log.csv: --score: no column is named 'f'"),
    ]:
        done = cli("import", *arguments, *options, cwd=tmp_path)
        assert (done.returncode, done.stderr.count("\n")) == (1, 1)
        assert message in done.stderr


def test_a_dry_run_shows_the_first_rows_and_the_import_stores_what_it_showed(server, service, tmp_path):
    statuses = [("prod", "200 OK"), ("prod", "partial"), ("prod", "blocked"), ("prod", "timeout"), ("dev", "ok")]
    calls = [{"path": "main", "latency_ms": 5, "env": env, "status": status} for env, status in statuses]
    (tmp_path / "run.json").write_text(json.dumps({"warm_up": calls, "run": {"calls": calls}}))
    command = (
        *("import", tmp_path / "run.json", "--service", service, "--rows", "run.calls", "--where", "env=prod"),
        *("--answered", "partial", "--failed", "blocked", "--primary", "main"),
    )
    counts = "Path main: 2 answered, 2 failed (error 1, deadline 1)."
    shown = server.cli(*command, "--dry-run").stdout.splitlines()
    assert shown[2:4] == ["Row     Path  Latency  Outcome           Error", "item 1  main  5.0 ms   answered"]
    assert counts in shown
    assert counts in server.cli(*command).stdout
    assert server.get(service, "summary")["failed"] == 2
