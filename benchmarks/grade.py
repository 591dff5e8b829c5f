"""What GRADE's gap is worth, beside simpler signals.

    python -m benchmarks.grade [answerable] [paper] [holes] [suppressed]

Needs the public data. The models' work is cached, so the same command resumes.
"""

import sys

from audit.runtime.executor import distributed
from benchmarks.checkpoints import CPU
from benchmarks.harness import Scoreboard
from benchmarks.worth.answerable import answerable, paper
from benchmarks.worth.holes import holes
from benchmarks.worth.suppressed import suppressed

PARTS = {"answerable": answerable, "paper": paper, "holes": holes, "suppressed": suppressed}

if __name__ == "__main__":
    board = Scoreboard()
    for part in sys.argv[1:] or PARTS:
        distributed(lambda executor, part=part: PARTS[part](executor, board), CPU)
    board.finish()
