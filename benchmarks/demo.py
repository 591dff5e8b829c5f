"""The demo from nothing but the downloads: its time, and its estimate against its peak memory.

python -m benchmarks.demo
"""

import shutil
import tempfile
from pathlib import Path

from benchmarks.checkpoints import DEMO
from benchmarks.harness import Scoreboard, command, estimated_memory

if __name__ == "__main__":
    board = Scoreboard()
    shutil.rmtree(DEMO, ignore_errors=True)
    with tempfile.TemporaryDirectory() as cache:
        seconds, peak, printed = command("the demo", Path(cache), "demo", "--device", "cpu", "--out", DEMO)
    print(printed)
    board.at_most("Minutes, on 2 cores", seconds / 60, 6)
    board.between(f"Estimated memory over the peak of {peak:.1f} GB", estimated_memory(printed) / peak, 1, 1.25)
    board.finish()
