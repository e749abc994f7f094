"""The most memory that a process has held, as Linux counts it."""

import re
from pathlib import Path


def peak_mb(pid: int) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e6
