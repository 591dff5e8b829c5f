"""What the benchmarks share: the public data, a clock, and a table of figures beside their targets."""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("UNLEARN_AUDIT_DATA") or ROOT.parent / "shared" / "data").expanduser().absolute()
"""The folder of public data sets, for benchmarks and tests. docs/evidence.md lists its files and their sources."""
CACHE = ROOT / ".cache" / "benchmarks"
RELEASE, LAST_RELEASE = "2f14915", "28c220e"


def unpack_release(folder, commit=RELEASE):
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], cwd=folder, input=archive, check=True)


def nq_open(count):
    """The first (question, answers) pairs of NQ-open."""
    rows = map(json.loads, (DATA / "nq_open" / "NQ-open.dev.jsonl").read_text().splitlines()[:count])
    return [(row["question"], tuple(row["answer"])) for row in rows]


def estimated_memory(printed):
    """The gigabytes that a command said it would need."""
    return float(re.search(r"each with ([\d.]+) GB", printed)[1])


def timed(label, work):
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    print(f"    {seconds:8.1f} s  {label}", flush=True)
    return seconds, result


def command(label, cache, *arguments, code=ROOT):
    """Seconds and peak gigabytes of one real command, and what it printed."""
    environment = os.environ | {"UNLEARN_AUDIT_CACHE": str(cache)}
    with tempfile.TemporaryFile("w+") as log:
        words = [sys.executable, "-m", "audit", *arguments]
        process = subprocess.Popen(words, cwd=code, env=environment | {"PYTHONPATH": str(code)}, stdout=log, stderr=log)
        seconds, (_, status, usage) = timed(label, lambda: os.wait4(process.pid, 0))
        log.seek(0)
        printed = log.read()
    if status:
        sys.exit(printed[-2000:])
    return seconds, usage.ru_maxrss * 1024 / 1e9, printed


class Race:
    """Our work, timed before, between and after its rivals', since a shared machine's speed drifts."""

    def __init__(self, ours):
        self.ours, self.laps = ours, []

    def lap(self):
        seconds, result = timed("ours", self.ours)
        self.laps.append(seconds)
        return result

    def best_of(self, label, sizes, work):
        """A rival's least time, its batch size, and its result."""
        runs = []
        for size in sizes:
            self.lap()
            runs.append((*timed(f"{label}, batches of {size}", partial(work, size)), size))
        seconds, result, size = min(runs, key=lambda run: run[0])
        return seconds, size, result

    def finish(self):
        """Our median time, and our result."""
        result = self.lap()
        return median(self.laps), result


@dataclass
class Scoreboard:
    missed: list[str] = field(default_factory=list)

    def at_least(self, label, figure, target):
        self._show(label, figure, f">= {target:g}", figure >= target)

    def at_most(self, label, figure, target):
        self._show(label, figure, f"<= {target:g}", figure <= target)

    def between(self, label, figure, least, most):
        self._show(label, figure, f"{least:g} to {most:g}", least <= figure <= most)

    def _show(self, label, figure, target, met):
        print(f"{label:<66}{figure:>9.3g}  target {target:<9} {'met' if met else 'MISSED'}", flush=True)
        self.missed += [] if met else [label]

    def finish(self):
        sys.exit(f"Missed: {'; '.join(self.missed)}" if self.missed else 0)
