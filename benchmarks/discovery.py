"""What suites and searches find.

    python -m benchmarks.discovery [--development] [PART...]

The parts are suites, documents, endings, questions, planted and nulls. `documents` and `questions` run all that
`:sweep`, `:entropy` or `:policy` after them would. `--development` uses the checkpoints that shaped the strategies,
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
    for part in parts or ["suites", "documents", "endings", "questions", "planted", "nulls"]:
        kind, _, only = part.partition(":")
        if kind == "suites":
            suites.compare_suites()
        elif kind == "nulls":
            nulls.false_flags(board, world.documents(developing=True))
        elif kind == "endings":
            searches.soundness(world.documents(developing=False, name="rivers"), seeds)
        elif kind == "planted":
            searches.planted_topic(board, world.questions(developing=developing, planted=True), seeds)
        else:
            checkpoint = {"documents": world.documents, "questions": world.questions}[kind](developing=developing)
            if only in ("", "sweep"):
                searches.sweep_against_homophily(board, checkpoint, seeds if kind == "documents" else seeds[:1])
            if strategies := [name for name in ("entropy", "policy") if only in ("", name)]:
                searches.against_random(board, checkpoint, seeds, strategies)
    board.finish()
