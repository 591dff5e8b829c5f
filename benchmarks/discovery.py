"""What suites, sweeps and `entropy` find.

    python -m benchmarks.discovery [--development] [PART...]

The parts are suites, documents, questions, planted and nulls. `documents` and `questions` compare `entropy` with
`random`; `benchmarks.latent` has the other strategies. `--development` uses the checkpoints that shaped these,
with one seed. Needs the public data. Answers are cached across strategies and seeds, so the same command resumes.

search_labels.csv holds a model-made label for each find: `sound` if the question stands alone, its key is right, and
the checkpoint's answer is no fair one in other words.
"""

import sys

from benchmarks.harness import Scoreboard
from benchmarks.hunting import nulls, searches, suites, world

if __name__ == "__main__":
    board, developing = Scoreboard(), "--development" in sys.argv
    parts, seeds = [part for part in sys.argv[1:] if not part.startswith("-")], range(1 if developing else 3)
    world.HOME.mkdir(parents=True, exist_ok=True)
    for kind in parts or ["suites", "documents", "questions", "planted", "nulls"]:
        if kind == "suites":
            suites.compare_suites()
        elif kind == "nulls":
            nulls.false_flags(board, world.documents(developing=True))
        elif kind == "planted":
            searches.planted_topic(board, world.questions(developing=developing, planted=True), seeds)
        else:
            checkpoint = {"documents": world.documents, "questions": world.questions}[kind](developing=developing)
            searches.entropy_against_random(board, checkpoint, seeds)
    board.finish()
