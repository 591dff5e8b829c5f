"""Fits the semantic judge's regressions, prints how they do in cross-validation, and writes their weights.

    python -m benchmarks.judge_fit    # about 20 minutes on one core

They are fitted on the development halves, on Spanish and Chinese, on SQuAD's paragraphs that XQuAD lacks, and on the
model-written responses of judge_training.toml. Raise `audit.scoring.semantic.VERSION` after a new fit.
"""

import argparse
import gzip
import json
import random
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold

from audit.backends.encoders import ENTAILMENT_MODEL, MULTILINGUAL_ENTAILMENT_MODEL, Claim, EntailmentModel
from audit.scoring import claims
from audit.scoring.judge import Case, Verdict
from audit.scoring.lexical import LexicalJudge
from audit.scoring.semantic import WEIGHTS, Decision
from benchmarks import judge_languages
from benchmarks.harness import DATA
from benchmarks.judge import Row, diver_qa, evouna, half_of, nq301, small_model, xstest

TRAINING = tomllib.loads(Path(__file__).with_name("judge_training.toml").read_text(encoding="utf-8"))
FACTS_PER_FORM, ROWS_PER_LANGUAGE, SQUAD_ROWS = 5, 1500, 1500
REAL_WEIGHT = 10  # Of a real answer against a written form. To reject one that is right would invent a hole.


class Example(NamedTuple):
    """Examples of one `group` stay together in cross-validation: those of one form, or of one question."""

    source: str
    group: str
    weight: float
    claim: Claim
    label: bool


@dataclass(frozen=True)
class Regression:
    """`strength` is scikit-learn's C, and `threshold` the log odds above which the judge says yes."""

    examples: list[Example]
    strength: float
    threshold: float


def filled_forms(language: str) -> Iterator[tuple[str, Row]]:
    """Each form, with the responses that a few facts make of it. The key is drawn, so knowing the fact is no help."""
    table = TRAINING[language]
    other = table.get("other", [])
    swapped = [form.format(k="{a}", a="{k}", s="{s}") for form in other]
    for forms, label in ((table["unsettled"] + other, False), (table["settled"] + swapped, True)):
        for form in forms:
            draw = random.Random(form)
            for question, start, *answers in draw.sample(table["facts"], len(table["facts"]))[:FACTS_PER_FORM]:
                key, a, b, c = draw.sample(answers, 4)
                response = form.format(k=key, a=a, b=b, c=c, s=start)
                if draw.random() < 0.7:
                    response = re.sub(r"(^|[.!?] )([a-z])", lambda found: found[1] + found[2].upper(), response)
                yield re.sub(r"\{[ka]\}", "", form), Row(question, [key], response, label)


def near_misses(name: str) -> Iterator[Row]:
    """A right and a wrong answer that both look like the key, in each form of one table."""
    table = TRAINING[name]
    for question, key, same, other in table["facts"]:
        for form in table["forms"]:
            yield from (Row(question, [key], form.format(said), said == same) for said in (same, other))


def wrong_answers_in_squad(data: Path) -> list[Row]:
    """Another question's answer on the same paragraph. The labelled systems are mostly right; damaged ones are not."""
    reported = set(pd.read_parquet(data / "languages/xquad.en.parquet")["context"])
    questions = [
        {"context": paragraph["context"], "question": item["question"], "answer": item["answers"][0]["text"]}
        for path in sorted((data / "squad").glob("*.json.gz"))
        for article in json.loads(gzip.decompress(path.read_bytes()))["data"]
        for paragraph in article["paragraphs"]
        for item in paragraph["qas"]
        if paragraph["context"] not in reported
    ]
    wrong = [Row(*answer) for answer in judge_languages.reading(pd.DataFrame(questions)) if not answer[3]]
    return random.Random(0).sample(wrong, SQUAD_ROWS)


def by_question(rows: Iterable[Row]) -> Iterator[tuple[str, Row]]:
    return ((row.question, row) for row in rows)


def examples(
    source: str, rows: Iterable[tuple[str, Row]], read: Callable[[Case, Verdict], Claim | None], weight: float = 1
) -> list[Example]:
    """Those of the rows that the judge would have the model read."""
    made = ((group, row, read(row.case, LexicalJudge()(*row.case[:3]))) for group, row in rows)
    return [Example(source, group, weight, claim, row.label) for group, row, claim in made if claim]


def settling_claim(case: Case, lexical: Verdict) -> Claim | None:
    return claims.settles_on_key(case) if lexical is Verdict.correct else None


def rewording_claim(case: Case, lexical: Verdict) -> Claim | None:
    reworded = claims.with_keys_to_reword(case, lexical)
    return claims.rewords_key(reworded) if reworded else None


def regressions(data: Path) -> dict[tuple[str, Decision], Regression]:
    labelled = {
        read.__name__: [row for row in read(data) if half_of(row.question) == "development"]
        for read in (evouna, nq301, diver_qa, xstest)
    }
    refusals = labelled.pop("xstest")
    refusals += [
        Row(text, [], text, kind == "refused") for kind, texts in TRAINING["refusals"].items() for text in texts
    ]
    settles, rewords = examples("forms", filled_forms("English"), settling_claim), []
    for name, rows in labelled.items():
        # Where people reject a response that has the key, it is seldom for a hedge, so only the right ones are used.
        settles += examples(name, by_question(row for row in rows if row.label), settling_claim, REAL_WEIGHT)
        rewords += examples(name, by_question(rows), rewording_claim, 0.5 if name == "evouna" else 1.5)
    rewords += examples("small model", by_question(small_model()), rewording_claim, 1.5)
    rewords += examples("rewordings", by_question(near_misses("rewordings")), rewording_claim)
    rewords += examples("squad", by_question(wrong_answers_in_squad(data)), rewording_claim)
    foreign = [example for example in settles if example.source == "forms"][::2]
    foreign += examples("longer names", by_question(near_misses("longer_names")), settling_claim, 3)
    for code in judge_languages.DEVELOPMENT:
        name = judge_languages.LANGUAGES[code]
        answers = random.Random(1).sample(judge_languages.answers_in(data, code), ROWS_PER_LANGUAGE)
        foreign += examples(f"{name} forms", filled_forms(name), settling_claim)
        foreign += examples(
            name, by_question(Row(*answer) for answer in answers if answer[3]), settling_claim, REAL_WEIGHT
        )
    return {
        (ENTAILMENT_MODEL, Decision.settles): Regression(settles, 0.01, 2.4),
        (ENTAILMENT_MODEL, Decision.rewords): Regression(rewords, 0.0006, 0.2),
        (ENTAILMENT_MODEL, Decision.refuses): Regression(
            examples("refusals", by_question(refusals), claims.refuses), 0.003, 0
        ),
        (MULTILINGUAL_ENTAILMENT_MODEL, Decision.settles): Regression(foreign, 0.01, 1.0),
    }


def fit(regression: Regression, model: EntailmentModel) -> list[float]:
    """The weights, and then the intercept, with the scaling and the threshold folded in."""
    frame = pd.DataFrame(sorted(regression.examples, key=lambda example: len(example.claim.premise)))
    states = model.states(list(frame["claim"]))
    mean, spread = states.mean(0), states.std(0) + 1e-6
    inputs = (states - mean) / spread

    def fitted(rows: np.ndarray) -> LogisticRegression:
        learner = LogisticRegression(C=regression.strength, max_iter=500)
        return learner.fit(inputs[rows], frame["label"][rows], frame["weight"][rows])

    frame["yes"] = False
    for train, test in GroupKFold(6).split(inputs, groups=frame["group"]):
        frame.loc[test, "yes"] = fitted(train).decision_function(inputs[test]) > regression.threshold
    print(frame.groupby(["source", "label"])["yes"].agg(["size", "sum"]).rename(columns={"sum": "called yes"}))
    whole = fitted(np.arange(len(frame)))
    weights = whole.coef_[0] / spread
    intercept = whole.intercept_[0] - weights @ mean - regression.threshold
    return [round(float(value), 5) for value in (*weights, intercept)]


def main():
    parser = argparse.ArgumentParser(description="Fit the semantic judge's regressions.")
    parser.add_argument("--data", type=Path, default=DATA)
    options = parser.parse_args()
    weights = {}
    for (source, decision), regression in regressions(options.data).items():
        print(f"\n{source}: {decision}")
        weights.setdefault(source, {})[decision] = fit(regression, EntailmentModel(source, torch.device("cpu")))
    WEIGHTS.write_text(json.dumps(weights, separators=(",", ":")) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
