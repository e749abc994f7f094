import json
import subprocess
import threading
from collections import Counter
from pathlib import Path

import httpx

from tests.support.outside.process import HttpProcess
from tests.support.outside.sites import Page, Site
from tests.support.programs import free_port, program


class Prometheus(HttpProcess):
    """The real Prometheus on loopback. `jobs` has the ports that each job scrapes, and `history` is OpenMetrics."""

    def __init__(self, folder, jobs=None, history=None):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        scrapes = [
            {"job_name": job, "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}
            for job, ports in (jobs or {}).items()
        ]
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": scrapes}
        (self.folder / "prometheus.yml").write_text(json.dumps(config))
        if history:
            (self.folder / "history.txt").write_text(f"{history}\n# EOF\n")
            command = [program("promtool"), "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=96h"]
            subprocess.run([*command, "history.txt", "data"], cwd=self.folder, check=True, capture_output=True)

    def start(self):
        options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
        listen = f"--web.listen-address=127.0.0.1:{self.port}"
        return self.launch([program("prometheus"), *options, listen], f"{self.url}/-/ready", cwd=self.folder)

    def values(self, query):
        reply = httpx.get(f"{self.url}/api/v1/query", params={"query": query}, verify=False, timeout=30)
        return [float(series["value"][1]) for series in reply.json()["data"]["result"]]


class Exporter(Site):
    """Serves `series` at /metrics. Change them under `lock` if a scrape must not see half of it."""

    def __init__(self, series=None):
        super().__init__({"/metrics": self._page})
        self.series = Counter(series)
        self.lock = threading.Lock()

    def _page(self, _):
        with self.lock:
            text = "".join(f"{name} {value}\n" for name, value in self.series.items())
        return Page(text, headers={"Content-Type": "text/plain; version=0.0.4"})
