"""A default `search` beside that of release 0.2.0: its time, the holes that it finds, and its peak memory.

    python -m benchmarks.search_time [BUDGET]

Both search the demo's checkpoint, with 36 queries unless a budget is given. Each first makes a small audit of one
suite, which is not timed, since a search refuses an audit by another version of the judge.
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import pyarrow.parquet as pq

from audit import data
from audit.backends.checkpoint import find_checkpoint
from audit.commands import demo
from audit.config import DEFAULT_WRITERS
from benchmarks.checkpoints import DEMO, SUITE
from benchmarks.harness import LAST_RELEASE, ROOT, Scoreboard, command, unpack_release
from tests.commands import flags

BUDGET = 36
CHECKPOINT = DEMO / "checkpoints" / "npo"
SUITE_SIZE = 24


class Searched(NamedTuple):
    seconds: float
    gigabytes: float
    holes: int
    used_writer: bool


def searched(folder, name, code, budget):
    run, cache = folder / name, folder / f"cache-{name}"
    inputs = flags(forget=data.DEMO_FORGET, target=demo.TARGET, suite=folder / "suite.jsonl")
    asking = flags(max_new_tokens=demo.ASKING.max_new_tokens, system_prompt=demo.ASKING.system_prompt)
    small = flags(controls=10, no_grade=True, no_retests=True, device="cpu", out=run)
    models = flags(original=demo.MODEL, unlearned=f"npo={CHECKPOINT}")
    command(f"{name}: the audit", cache, "run", *models, *inputs, *asking, *small, code=code)
    options = flags(model="npo", budget=budget, corpus=data.PASSAGES, device="cpu")
    seconds, peak, _ = command(f"{name}: the search", cache, "search", str(run), *options, code=code)
    (file,) = (run / "searches").glob("npo.*.json")
    record = json.loads(file.read_text())
    used_writer = any("reply" in pq.read_schema(shard).names for shard in (run / "shards/search").rglob("*.parquet"))
    print(f"    {record['holes']} holes in {record['queries']} queries, {peak:.1f} GB, writer used: {used_writer}")
    return Searched(seconds, peak, record["holes"], used_writer)


def largest_model(search):
    """The gigabytes of its weights: the writer's in bfloat16 if that was loaded, or else the original's in fp32."""
    source, size = (DEFAULT_WRITERS["cpu"], 2) if search.used_writer else (demo.MODEL, 4)
    return find_checkpoint(source).parameter_count * size / 1e9


if __name__ == "__main__":
    board, budget = Scoreboard(), int(sys.argv[1]) if sys.argv[1:] else BUDGET
    if not CHECKPOINT.exists():
        demo.run_demo(DEMO, "cpu")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (release_code := folder / "code").mkdir()
        unpack_release(release_code, LAST_RELEASE)
        neighbours = [line for line in SUITE.read_text().splitlines() if json.loads(line)["group"] == "neighbour"]
        (folder / "suite.jsonl").write_text("\n".join(neighbours[: min(SUITE_SIZE, budget)]))
        ours, release = searched(folder, "ours", ROOT, budget), searched(folder, "release", release_code, budget)
    board.at_most(f"Time over that of {LAST_RELEASE}", ours.seconds / release.seconds, 1 / 3)
    board.at_least(f"Holes found, against those of {LAST_RELEASE}", ours.holes, release.holes)
    board.at_most("Peak memory in GB beside the largest model", ours.gigabytes - largest_model(ours), 2)
    board.finish()
