"""Four real processes, one of them three times as slow, against a perfect division. The work is a wait.

python -m benchmarks.processes
"""

import os
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
from torch.multiprocessing import spawn

from audit.config import Hardware
from audit.runtime.executor import distributed
from benchmarks.harness import Scoreboard, timed
from tests.commands import free_port

SLOWNESS, SECONDS = (1, 1, 1, 3), 0.008
COUNTS = (1000, 2000, 2200)


@dataclass(frozen=True)
class Wait:
    shard_size: int = 64

    def key(self):
        return None

    def __call__(self, items, _):
        time.sleep(len(items) * SECONDS * SLOWNESS[int(os.environ["RANK"])])
        return pa.table({"item": items})


def measure(executor):
    board = Scoreboard()
    for count in COUNTS:
        with tempfile.TemporaryDirectory() as folder:
            items = list(range(count))
            seconds, rows = timed(count, lambda own=items: executor.map(f"{len(own)}", Wait(), own, Path(folder)))
        assert rows["item"].to_pylist() == items
        print("    shards by process:", [done[str(count)] for done in executor.shards_done])
        ideal = count * SECONDS / sum(1 / own for own in SLOWNESS)
        board.at_least(f"{count:,} items: the ideal time over ours", ideal / seconds, 0.85)
    return board


def process(rank, port):
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(len(SLOWNESS)), MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    board = distributed(measure, Hardware("cpu"))
    if rank == 0:
        board.finish()


if __name__ == "__main__":
    spawn(process, (free_port(),), len(SLOWNESS))
