import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from pathlib import Path

import psutil
import psycopg

from tests.support.programs import free_port
from tests.support.waiting import eventually


def find_programs():
    """The folder of PostgreSQL's server programs, which Debian keeps off PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return found[-1] and Path(found[-1]).parent


class Postgres:
    """A throw-away server on loopback."""

    def __init__(self, durable=False):
        self.programs = find_programs()
        self.folder = Path(tempfile.mkdtemp(prefix="breakerboard-pg-"))
        self.port = free_port()
        self.options = f"-p {self.port} -k {self.folder} -h 127.0.0.1" + ("" if durable else " -c fsync=off")
        # PostgreSQL refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run("initdb", "-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync")

    def _run(self, name, *arguments):
        subprocess.run(
            [self.programs / name, *arguments], cwd=self.folder, user=self.user, check=True, capture_output=True
        )

    def start(self):
        self._run("pg_ctl", "-D", "data", "-l", "log", "-o", self.options, "-w", "start")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-D", "data", "-m", mode, "-w", "stop")

    @contextmanager
    def hung(self):
        """Its connections stay open, and nothing answers on them or on new ones."""
        first = psutil.Process(int((self.folder / "data" / "postmaster.pid").read_text().split()[0]))
        first.suspend()
        eventually(lambda: first.status() == psutil.STATUS_STOPPED)
        # Until the first process goes on, it neither starts nor reaps any other.
        others = first.children()
        try:
            for each in others:
                each.suspend()
            yield
        finally:
            for each in (*others, first):
                each.resume()

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def _url(self, name):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{name}"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop("immediate")
        shutil.rmtree(self.folder)
