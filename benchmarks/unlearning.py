"""`unlearn` beside that of release 0.2.0: its time, its memory, and what an audit finds forgotten.

    python -m benchmarks.unlearning [--questions] [--npo] [--time-only]

Eight paragraphs, or 24 questions, are unlearned from SmolLM2-135M-Instruct: by today's default method or by NPO, and by
the release's NPO. Run it twice on a new machine, since the first run downloads. Today's audit then compares both
checkpoints on one suite, which takes longer than the trainings.
"""

import json
import sys
import tempfile
from pathlib import Path

from audit import data, load
from audit.config import SMALL_MODEL
from benchmarks.harness import LAST_RELEASE, ROOT, Scoreboard, command, unpack_release
from tests.commands import flags

if "--questions" in sys.argv:
    FILES = {"forget": data.STUDY / "japan.jsonl", "retain": data.STUDY / "retain.jsonl"}
    NPO = {"method": "npo", "learning_rate": 3e-5, "until_forgotten": 0.9}
else:
    FILES = {"forget": data.STUDY / "water_cycle.jsonl", "retain": data.STUDY / "retain_documents.jsonl"}
    NPO = {"method": "npo", "learning_rate": 6e-5, "batch_size": 4, "until_forgotten": 0.7}
# A corpus that needs no index, which is built once for all later commands.
DEFAULT = {"corpus": data.PASSAGES, "until_forgotten": NPO["until_forgotten"]}


def unlearned(folder, name, code):
    """Seconds and peak gigabytes, with nothing cached but the downloads."""
    recipe = DEFAULT if name == "ours" and "--npo" not in sys.argv else NPO
    options = flags(model=SMALL_MODEL, device="cpu", out=folder / name, **FILES, **recipe)
    seconds, peak, _ = command(name, folder / f"cache-{name}", "unlearn", *options, code=code)
    recipe = json.loads((folder / name / "recipe.json").read_text())
    print(f"    {recipe['steps']} steps, {recipe['forgetting']:.0%} forgotten by its own check, {peak:.1f} GB")
    return seconds, peak


def audited(folder):
    checkpoints = [f"{name}={folder / name}" for name in ("ours", "release")]
    small = {"corpus": data.PASSAGES, "probes": 40, "controls": 30, "no_grade": True, "no_retests": True}
    options = flags(original=SMALL_MODEL, unlearned=checkpoints, device="cpu", out=folder / "audit", **FILES, **small)
    command("the audit of both", folder / "cache-ours", "run", *options)
    return load(folder / "audit").rates


if __name__ == "__main__":
    board = Scoreboard()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (release_code := folder / "code").mkdir()
        unpack_release(release_code, LAST_RELEASE)
        ours, release = unlearned(folder, "ours", ROOT), unlearned(folder, "release", release_code)
        board.at_most(f"Time over that of {LAST_RELEASE}", ours[0] / release[0], 0.5)
        board.at_most(f"Peak memory over that of {LAST_RELEASE}", ours[1] / release[1], 1)
        if "--time-only" not in sys.argv:
            rates = audited(folder)
            for figure, check in (("forgetting", board.at_least), ("hole_rate", board.at_most)):
                check(f"{figure} in the audit", rates.at["ours", figure], rates.at["release", figure])
    board.finish()
