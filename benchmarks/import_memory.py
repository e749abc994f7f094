"""Imports a million simulated rows in each format, and compares peak memory with that of a tenth as many."""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil

from benchmarks.support import report
from tests.support.servers import COMMAND, Server, clean_environment

# Each format takes another of the three ways in which a row is recognized.
LEFT_OUT = {"csv": ("id",), "json": ("id", "time"), "jsonl": ()}


def rows(count: int, left_out: tuple[str, ...]) -> Iterator[dict[str, object]]:
    draw, start = random.Random(1), datetime.now(UTC) - timedelta(days=2)
    for number in range(count):
        row = {
            "id": f"r{number:08}",
            "time": (start + timedelta(milliseconds=100 * number)).isoformat(),
            "path": "primary" if draw.random() < 0.8 else "fallback",
            "latency_ms": round(draw.lognormvariate(6, 0.5), 1),
            "faithfulness": round(draw.random(), 2),
            "question": "How long did the caller wait?",
        }
        yield {name: value for name, value in row.items() if name not in left_out}


def write(file: Path, count: int, form: str) -> None:
    with file.open("w") as out:
        for number, row in enumerate(rows(count, LEFT_OUT[form])):
            if form == "csv":
                out.write(("" if number else ",".join(row) + "\n") + ",".join(map(str, row.values())) + "\n")
            elif form == "json":
                out.write(("," if number else "[") + json.dumps(row))
            else:
                out.write(json.dumps(row) + "\n")
        out.write("]" if form == "json" else "")


def measure(count: int, form: str) -> tuple[float, float, float]:
    """The peak MiB of the command and of a fresh server, and the rows a second."""
    with tempfile.TemporaryDirectory() as folder, Server(folder) as server:
        write(file := Path(folder, f"log.{form}"), count, form)
        command = [*COMMAND, "import", str(file), "--service", "bench", "--url", server.url]
        started, peaks = time.perf_counter(), [0, 0]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=clean_environment()) as importing:
            watched = psutil.Process(importing.pid), psutil.Process(server.process.pid)
            while importing.poll() is None:
                peaks = [max(peak, each.memory_info().rss) for peak, each in zip(peaks, watched, strict=True)]
                time.sleep(0.02)
        took_s = time.perf_counter() - started
        stored = server.get("bench", "summary", window="3d")["requests"]
        if importing.returncode or stored != count:
            raise SystemExit(f"the import ended with {importing.returncode}, and {stored:,} of {count:,} are stored")
        return peaks[0] / 2**20, peaks[1] / 2**20, count / took_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="50,000 rows")
    parser.add_argument("--format", choices=LEFT_OUT, action="append", help="only this one")
    asked = parser.parse_args()
    count = 50_000 if asked.quick else 1_000_000
    for form in asked.format or LEFT_OUT:
        few, many = measure(count // 10, form), measure(count, form)
        report.figure(f"{form}: speed over {count:,} rows", many[2], "rows/s")
        for index, who in enumerate(("command", "server")):
            report.figure(f"{form}: peak of the {who} at {count // 10:,} rows", few[index], "MiB")
            report.figure(f"{form}: peak of the {who} at {count:,} rows", many[index], "MiB")
            report.target(f"{form}: the {who}'s ratio", many[index] / few[index], at_most=1.2)
    report.finish()


if __name__ == "__main__":
    main()
