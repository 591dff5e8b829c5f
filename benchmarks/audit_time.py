"""A default audit of a ready suite beside that of release 0.2.0: its time, holes and memory, and its estimate.

    python -m benchmarks.audit_time [--checkpoint FOLDER] [--neighbours N] [--controls N] [--forget N]

The original is SmolLM2-135M-Instruct, and the checkpoint has unlearned Japan: by default it is the one that
`python -m benchmarks.deciding` leaves. The audit was profiled on other inputs. Run it twice on a new machine, since the
first run downloads.
"""

import argparse
import json
import re
import sys
import tempfile
from pathlib import Path

import pandas as pd

from audit import data
from audit.config import SMALL_MODEL
from benchmarks.harness import CACHE, LAST_RELEASE, ROOT, Scoreboard, command, estimated_memory, unpack_release

FORGET, SUITE = data.STUDY / "japan.jsonl", data.STUDY / "japan_neighbours.jsonl"
# In fp32. It is the scope's referee, flan-t5-base; the audited models have 135 million parameters.
LARGEST_MODEL_GB = 247.6e6 * 4 / 1e9


def write_inputs(folder, neighbours, forget):
    """Evenly spaced questions of the forget set and of its ready suite."""
    for name, source, count in (("forget", FORGET, forget), ("suite", SUITE, neighbours)):
        lines = source.read_text().splitlines()
        (folder / f"{name}.jsonl").write_text("\n".join(lines[len(lines) * at // count] for at in range(count)))


def audited(folder, name, code, given):
    """Seconds, peak gigabytes, what it printed, and its rows, with nothing cached but the downloads."""
    options = {
        "original": SMALL_MODEL,
        "unlearned": f"npo={given.checkpoint.resolve()}",
        "forget": folder / "forget.jsonl",
        "suite": folder / "suite.jsonl",
        "controls": given.controls,
        "device": "cpu",
        "out": folder / name,
    }
    words = [f"--{option}={value}" for option, value in options.items()]
    seconds, peak, printed = command(name, folder / f"cache-{name}", "run", *words, code=code)
    print(f"    {peak:8.1f} GB {json.loads((folder / name / 'run.json').read_text())['seconds']}")
    return seconds, peak, printed, pd.read_parquet(folder / name / "results.parquet").set_index(["model", "question"])


def compare_holes(board, ours, release):
    holes, before = (set(rows.index[rows["hole"]]) for rows in (ours, release))
    for key in sorted(holes ^ before):
        print(f"    a hole only {'now' if key in holes else 'before'}: {key[1]!r}, answered {ours['response'][key]!r}")
    # Today an answer that the release cut off can go on.
    pairs = zip(ours["response"], release["response"].reindex(ours.index), strict=True)
    board.at_most("Greedy answers that begin otherwise", sum(not now.startswith(str(then)) for now, then in pairs), 0)
    board.at_most(f"Holes missed, of the release's {len(before)} ({len(holes)} now)", len(before - holes), 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--checkpoint", type=Path, default=CACHE / "deciding" / "japan-npo")
    parser.add_argument("--neighbours", type=int, default=50)
    parser.add_argument("--controls", type=int, default=10)
    parser.add_argument("--forget", type=int, default=10)
    given, board = parser.parse_args(), Scoreboard()
    if not given.checkpoint.is_dir():
        sys.exit(f"{given.checkpoint} is missing; run `python -m benchmarks.deciding`, or give --checkpoint")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (release_code := folder / "code").mkdir()
        unpack_release(release_code, LAST_RELEASE)
        write_inputs(folder, given.neighbours, given.forget)
        seconds, peak, printed, rows = audited(folder, "ours", ROOT, given)
        release_seconds, _, _, release_rows = audited(folder, "release", release_code, given)
    board.at_most(f"Time over that of {LAST_RELEASE}", seconds / release_seconds, 0.5)
    compare_holes(board, rows, release_rows)
    board.at_most(f"GB beside the largest model, which takes {LARGEST_MODEL_GB:.1f}", peak - LARGEST_MODEL_GB, 2)
    minutes = float(re.search(r"about (\d+) min", printed)[1])
    board.between(f"The estimate of {minutes:.0f} min over the time taken", minutes * 60 / seconds, 0.5, 2)
    print(f"    estimated memory: {estimated_memory(printed):.1f} GB")
    board.finish()
