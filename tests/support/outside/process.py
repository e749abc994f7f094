import subprocess

import httpx

from tests.support.waiting import eventually


class HttpProcess:
    """An outside program that runs for the length of a `with`. A subclass's `start` calls `launch`."""

    def launch(self, command, ready_url, cwd=None):
        """Returns once the program answers at `ready_url`."""
        self.process = subprocess.Popen(command, cwd=cwd)
        eventually(lambda: self._is_ready(ready_url), timeout_s=90)
        return self

    def _is_ready(self, url):
        if self.process.poll() is not None:
            raise RuntimeError(f"{type(self).__name__} ended")
        try:
            return httpx.get(url, verify=False, timeout=30).is_success
        except httpx.TransportError:
            return False

    def stop(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
