"""Public recordings that the simulations replay. docs/figures.md credits them."""

from __future__ import annotations

import csv
import json
import os
import sys
from functools import cache
from pathlib import Path

import numpy as np


def data_folder() -> Path:
    return Path(os.environ.get("BREAKERBOARD_TEST_DATA") or sys.exit("set BREAKERBOARD_TEST_DATA to the data's folder"))


@cache
def llmperf_ms(data: Path) -> dict[str, np.ndarray]:
    """The latencies of each run with over 100 successes, in their recorded order."""
    runs = {
        file.stem: [1000 * row["end_to_end_latency_s"] for row in json.loads(file.read_text()) if not row["error_code"]]
        for file in sorted((data / "llmperf" / "individual").glob("*.json"))
    }
    return {name: np.array(values) for name, values in runs.items() if len(values) > 100}


@cache
def azure_gaps_s(data: Path) -> np.ndarray:
    """The pauses between an hour's requests to a coding model. They come in bursts, with silent minutes between."""
    with (data / "azure-llm-2023" / "AzureLLMInferenceTrace_code.csv").open(newline="") as file:
        times = np.array([row["TIMESTAMP"] for row in csv.DictReader(file)], dtype="datetime64[us]")
    return np.diff(times) / np.timedelta64(1, "s")
