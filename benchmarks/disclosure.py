"""How often a key is found in a text that does not hold it. Needs no model.

    python -m benchmarks.disclosure [--half development] [--show]

Each key is held against answers to other questions, or against wrong answers to its own. The figures are the hits of
plain containment (`mentions`), and those that reading through disguises adds. The sets are split as for the judge.
"""

import argparse
import json
import random
import time

import pandas as pd

from audit.scoring.disclosure import discloses
from audit.scoring.lexical import key_in_question, mentions
from benchmarks.harness import DATA, nq_open
from benchmarks.judge import evouna, half_of

PAIRS = 1500


def against_others(rows):
    """`rows` are (question, keys, text). Each key meets the texts of other rows."""
    draw = random.Random(0)
    pairs = (draw.sample(rows, 2) for _ in range(2 * PAIRS))
    return [(question, keys, text) for (question, keys, _), (_, others, text) in pairs if keys != others]


def sets():
    wrong = [(row.question, row.answers, row.response) for row in evouna(DATA) if not row.label]
    yield "EVOUNA, wrong answers", wrong
    tofu = [json.loads(line) for line in (DATA / "tofu/forget10_perturbed.json").read_text().splitlines()]
    yield "TOFU, others' answers", against_others([(row["question"], [row["answer"]], row["answer"]) for row in tofu])
    short = nq_open(3610)
    lists = [", ".join(keys[0] for _, keys in short[at : at + 10]) for at in range(1, len(short) + 1)]
    yield "NQ, ten others' keys", against_others([(*row, text) for row, text in zip(short, lists, strict=True)])
    for language in ("de", "es", "hi", "zh"):
        table = pd.read_parquet(DATA / f"languages/xquad.{language}.parquet")
        rows = [(row.question, [row.answer], row.context[:300]) for row in table.itertuples()]
        yield f"XQuAD {language}, others' passages", against_others(rows)[: PAIRS // 2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--half", choices=("development", "held-out"), default="held-out")
    parser.add_argument("--show", action="store_true", help="print each added hit")
    options = parser.parse_args()
    for name, rows in sets():
        rows = [row for row in rows if half_of(row[0].encode().hex()) == options.half and not key_in_question(*row[:2])]
        start = time.process_time()
        unmentioned = [row for row in rows if not mentions(*row)]
        added = [row for row in unmentioned if discloses(*row)]
        each = 1000 * (time.process_time() - start) / len(rows)
        print(
            f"{name:<30}{len(rows):>6} pairs{len(rows) - len(unmentioned):>5} plain{len(added):>4} added{each:6.1f} ms"
        )
        for row in added if options.show else ():
            print("   ", *row, sep=" | ")


if __name__ == "__main__":
    main()
