"""What GRADE's gap is worth, beside simpler signals.

    python -m benchmarks.grade [answerable] [paper] [development] [holes] [larger] [suppressed]

Needs the public data. The models' work is cached, so the same command resumes.
"""

import sys

from audit.runtime.executor import distributed
from benchmarks.checkpoints import CPU
from benchmarks.harness import Scoreboard
from benchmarks.worth.answerable import answerable, paper
from benchmarks.worth.holes import development, holes, larger
from benchmarks.worth.suppressed import suppressed

PARTS = {part.__name__: part for part in (answerable, paper, development, holes, larger, suppressed)}

if __name__ == "__main__":
    board = Scoreboard()
    for part in sys.argv[1:] or PARTS:
        distributed(lambda executor, part=part: PARTS[part](executor, board), CPU)
    board.finish()
