"""The demo against release 0.1.0's, each from nothing but the downloads, and its estimate against its peak memory.

python -m benchmarks.demo
"""

import shutil
import tempfile
from pathlib import Path

from benchmarks.harness import CACHE, RELEASE, ROOT, Scoreboard, estimated_memory, unpack_release
from benchmarks.scale import command
from tests.commands import summary_of

if __name__ == "__main__":
    board, known, ran = Scoreboard(), {}, {}
    with tempfile.TemporaryDirectory() as temporary:
        unpack_release(release := Path(temporary))
        for name, code in {"ours": ROOT, RELEASE: release}.items():
            shutil.rmtree(out := CACHE / f"demo-{name}", ignore_errors=True)
            ran[name] = command(name, release / f"cache-{name}", "demo", "--device", "cpu", "--out", out, code=code)
            known[name] = summary_of(out)["models"]["npo"]["hole_rate"]["n"]
    seconds, peak, printed = ran["ours"]
    board.at_most(f"The demo's time over that of {RELEASE}", seconds / ran[RELEASE][0], 0.6)
    board.at_least("Known neighbours", known["ours"], known[RELEASE])
    board.between(f"Estimated memory over the peak of {peak:.1f} GB", estimated_memory(printed) / peak, 1, 1.25)
    board.finish()
