"""Interleaved timing, and the table."""

import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import cv2
import psutil
import torch

CORES = psutil.cpu_count(logical=False) or 1
_PAGE = Path(__file__).resolve().parent.parent / "docs" / "benchmarks.md"


class Row(NamedTuple):
    ours: str
    ours_ms: float
    peer: str
    peer_ms: float
    target: str

    def __str__(self) -> str:
        ours, peer = (f"{ms:.3g}" if ms < 100 else f"{ms:.0f}" for ms in (self.ours_ms, self.peer_ms))
        return f"| {self.ours} | {ours} | {self.peer} | {peer} | {self.peer_ms / self.ours_ms:.2f}x | {self.target} |"


def race(runners: Mapping[str, Callable[[], object]], rounds: int = 5, seconds: float = 0.25) -> dict[str, float]:
    """Median milliseconds. Runners take turns; a pause between turns lets the last one's threads go to sleep."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for turn in range(-1, rounds):
        for name, runner in runners.items():
            torch.set_num_threads(CORES)  # Ultralytics takes threads from torch and OpenCV, for the whole process
            cv2.setNumThreads(CORES)
            time.sleep(0.05)
            end = time.perf_counter() + (seconds if turn >= 0 else 3 * seconds)
            while (started := time.perf_counter()) < end:
                runner()
                times[name] += [time.perf_counter() - started] if turn >= 0 else []
    return {name: 1000 * statistics.median(spans) for name, spans in times.items()}


def machine() -> str:
    info = Path("/proc/cpuinfo")
    fields = (
        dict(re.findall(r"^(model name|cpu family)\s*: (.*)$", info.read_text(), re.MULTILINE)) if info.exists() else {}
    )
    name = f"{fields['model name']} (family {fields['cpu family']})" if len(fields) == 2 else platform.processor()
    versions = ", ".join(f"{package} {version(package)}" for package in ("torch", "openvino", "ultralytics"))
    return f"{name}, {CORES} cores; {versions}."


def write_table(rows: list[Row]) -> None:
    header = "| Ours | ms | Against | ms | Ratio | Target |\n|---|--:|---|--:|--:|---|"
    table = "\n".join(["<!-- table -->", machine(), "", header, *map(str, rows), "<!-- end -->"])
    _PAGE.write_text(
        re.sub(r"<!-- table -->.*<!-- end -->", lambda _: table, _PAGE.read_text("utf-8"), flags=re.DOTALL), "utf-8"
    )
