"""Timing, peak memory and Markdown tables, for every benchmark."""

import argparse
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

HEDGEROW = (sys.executable, "-m", "hedgerow")

Sections = Mapping[str, Callable[[argparse.Namespace], None]]


def timed(work: Callable[[], Any], budget: float = 0.0) -> tuple[float, Any]:
    """The median seconds of `work`, repeated until `budget` seconds are spent, and its last result."""
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while not times or time.perf_counter() < deadline:
        result = None  # or two results would be in memory at once
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def in_child(work: Callable[..., Any], *arguments: Any) -> Any:
    """`work(*arguments)` in a new interpreter, whose memory no earlier measurement has touched."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def peak_bytes(process: int | str = "self") -> int:
    """The most memory that a process has held (Linux). `ru_maxrss` would count its parent's too."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def reset_peak() -> int:
    """Make this process's peak the memory that it holds now, and return that."""
    Path("/proc/self/clear_refs").write_text("5")
    return peak_bytes()


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    output: str


def run_command(*command: object, environment: Mapping[str, str] | None = None) -> Run:
    """Run a command to its end, which must be a success."""
    start, peak = time.perf_counter(), 0
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, text=True, env={**os.environ, **(environment or {})}
    ) as child:
        while True:
            try:
                output, _ = child.communicate(timeout=0.02)
                break
            except subprocess.TimeoutExpired:
                try:
                    peak = peak_bytes(child.pid)
                except OSError, IndexError:  # it has just ended
                    continue
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, words)
    return Run(time.perf_counter() - start, peak, output)


def megabytes(n_bytes: float) -> str:
    return f"{n_bytes / 1e6:,.0f} MB" if n_bytes >= 1e7 else f"{n_bytes / 1e6:.2f} MB"


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}" if seconds < 999 else f"{seconds:,.0f} s"
    return f"{seconds * 1e6:.3g} us"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table. Rows are printed as they come, since each may take minutes."""
    print(f"\n### {title}\n")
    print("|", " | ".join(header), "|")
    print("| --- |" + " ---: |" * (len(header) - 1), flush=True)
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def section_parser(description: str, sections: Sections) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    return parser


def run_sections(parser: argparse.ArgumentParser, sections: Sections, packages: Sequence[str]) -> None:
    """Print the machine and the versions of `packages`, then run the sections that were asked for."""
    options = parser.parse_args()
    if unknown := set(options.sections) - set(sections):
        parser.error(f"no such section: {', '.join(unknown)}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("hedgerow", "numba", *packages))
    memory = psutil.virtual_memory().total / 2**30
    print(f"{os.cpu_count()} {platform.machine()} cores, {memory:.0f} GiB;", end=" ")
    print(f"Python {platform.python_version()}, {versions}.")
    for name in options.sections or sections:
        sections[name](options)
