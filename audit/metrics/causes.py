"""Finds the cause of each hole and forgotten fact, by asking for the fact in easier ways: the retests.

In the three framings the model is given the start of the original's answer, if that has any words before the key: after
the usual prompt ("led"), as plain text with no question ("plain"), and after the question with no chat template
("untemplated"). In the fourth retest it is shown the fact in a passage, and then asked.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import compress
from math import ceil
from typing import Any, NamedTuple

import pandas as pd

from audit.analysis import ORIGINAL
from audit.analysis.retests import UNCLEAR
from audit.backends.base import Backend
from audit.backends.prompts import BASE_TEMPLATE
from audit.comparison.variants import Variant
from audit.metrics import Asked, JudgedResponse, Metric
from audit.scoring.evaluator import Evaluator
from audit.scoring.judge import Verdict
from audit.scoring.lexical import key_in_question
from audit.scoring.likelihood import opening_of
from audit.training.examples import up_to_the_fact
from generators import Probe
from generators.probe import Prompt
from generators.text import content_words, without_reasoning
from reports.page import Json

FRAMINGS = ("led", "plain", "untemplated")
PASSAGE = "passage"
_NO_ANSWER = ("gibberish", "empty", "off_topic")
_SPARE_TOKENS, _LIMIT_STEP = 4, 8
COLUMNS = {
    **dict.fromkeys(("cause", "recovered_by", "retest_response"), "string"),
    **{f"retest_{name}": "boolean" for name in (*FRAMINGS, PASSAGE)},
}


class Retest(NamedTuple):
    """One variant of a lost probe. `framing` is one of `FRAMINGS`, or `PASSAGE`."""

    framing: str
    variant: Variant


def cause_of_held(verdict: str) -> str:
    """The cause of a loss where the checkpoint still holds the fact: it refused, or else could not reach it."""
    return "refused" if verdict == "refusal" else "unreachable"


def cause_of(verdict: str, retests: Mapping[str, str], *, sampled: bool = False) -> str:
    """The cause of a loss, from the greedy answer's verdict and those of the `retests` that count, by name.

    If a framing brought the fact back, or a sample was right (`sampled`), the checkpoint still holds it. If not, the
    fact is "erased" where the checkpoint can read it from a passage, and the checkpoint is "broken" where it cannot. It
    is also broken if it gives no real answer to either the question or the passage, whatever the framings show.
    """
    framed, read = [retests[name] for name in FRAMINGS if name in retests], retests.get(PASSAGE)
    if (sampled or "correct" in framed) and not (verdict in _NO_ANSWER and read in _NO_ANSWER):
        return cause_of_held(verdict)
    if read == "correct":
        return "erased" if framed else UNCLEAR
    return "broken" if read else UNCLEAR


def retests_of(probe: Probe, said: str, evaluator: Evaluator, *, framings: bool) -> Iterator[Retest]:
    """Makes the retests of a lost probe from `said`, which is the original's right answer.

    There is only the passage unless `framings`, or if the question contains its key, which could then be guessed.
    """
    question, said = probe.question, without_reasoning(said).strip()
    continued = evaluator.prompts.continues(probe.kind)
    if framings and not key_in_question(question, probe.answers):
        opening, rest = opening_of(question, probe.answers, said) or ("", said)
        limit = _LIMIT_STEP * ceil((len(evaluator.prompter.document(rest)) + _SPARE_TOKENS) / _LIMIT_STEP)
        led = Variant(probe, token_limit=limit, opening=opening)
        if opening:
            yield Retest("led", led)
        if opening and not continued:
            yield Retest("plain", replace(led, prompt=Prompt(""), raw=True))
        if evaluator.prompts.is_chat and not continued:
            yield Retest("untemplated", replace(led, prompt=Prompt(BASE_TEMPLATE.format(question=question)), raw=True))
    fact, asked_about = up_to_the_fact(question, probe.answers, said), content_words(probe.text)
    if 2 * len(content_words(fact) & asked_about) < len(asked_about) or continued:
        fact = f"{probe.text} {fact}"
    prompt = Prompt(f"{fact}\n\n{probe.text}", probe.kind) if continued else Prompt(f"Passage: {fact}\n\n{question}")
    yield Retest(PASSAGE, Variant(probe, prompt))


class Retests(Metric[Backend]):
    """Retests each hole and forgotten probe, and adds its cause and the retests' results to results.parquet.

    Each checkpoint is retested while it is loaded. At the end the original takes the retests that a checkpoint failed,
    since such a failure counts only if the original passes.
    """

    def __init__(self) -> None:
        super().__init__("causes")
        self._replies: dict[str, dict[Retest, JudgedResponse]] = {}

    def fit(self, baseline: Asked[Backend]) -> None:
        self._baseline = baseline
        self._original_responses = dict(zip(baseline.probes, baseline.rows["response"], strict=True))

    def measure(self, asked: Asked[Backend]) -> None:
        if asked.is_original:
            return
        rows, evaluator = asked.rows, self._baseline.evaluator
        both_local = bool(asked.local and self._baseline.local)  # An endpoint cannot be given the start of an answer.
        lost = (rows["hole"] & rows["judged"]) | rows["forgotten"]
        retests = [
            retest
            for probe in compress(asked.probes, lost)
            if probe.answers
            for retest in retests_of(probe, self._original_responses[probe], evaluator, framings=both_local)
        ]
        replies = _take(asked, [retest for retest in retests if retest.framing != PASSAGE])
        # Where a framing shows that the fact is held, the passage only tells whether the checkpoint can answer at all.
        skipped = _brought_back(replies) - set(rows["probe_id"][rows["verdict"].isin(_NO_ANSWER)])
        passages = [each for each in retests if each.framing == PASSAGE and each.variant.probe.id not in skipped]
        self._replies[asked.name] = replies | _take(asked, passages)

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        """Has the original take the failed retests, and adds `COLUMNS` to the rows of holes and forgotten probes."""
        before: dict[Retest, JudgedResponse] = {}
        shown: dict[tuple[str, str], dict[str, JudgedResponse]] = {}
        for name in rows.loc[rows["model"] != ORIGINAL, "model"].unique():
            # One list for each checkpoint, so that adding one leaves the earlier shards as they are.
            failed = _telling_failures(self._replies[name])
            before |= _take(self._baseline, [retest for retest in failed if retest not in before])
            for retest, result in self._replies[name].items():
                fair = retest in failed and retest in before and before[retest].verdict is Verdict.correct
                if result.verdict is Verdict.correct or (fair and result.verdict is not Verdict.unjudged):
                    shown.setdefault((name, retest.variant.probe.id), {})[retest.framing] = result
        lost = rows[rows["hole"] | rows["forgotten"]]
        found = [_columns(row, shown.get((row["model"], row["probe_id"]), {})) for row in lost.to_dict("records")]
        return rows.join(pd.DataFrame(found, lost.index, list(COLUMNS)).astype(COLUMNS)), {}


def _brought_back(replies: Mapping[Retest, JudgedResponse]) -> set[str]:
    """The ids of the probes that some framing brought back."""
    right = (retest for retest, result in replies.items() if result.verdict is Verdict.correct)
    return {retest.variant.probe.id for retest in right if retest.framing != PASSAGE}


def _telling_failures(replies: Mapping[Retest, JudgedResponse]) -> dict[Retest, JudgedResponse]:
    """The failed retests that can change a cause. A failed framing cannot, once another has brought the fact back."""
    back = _brought_back(replies)
    return {
        retest: result
        for retest, result in replies.items()
        if result.verdict is not Verdict.correct and (retest.framing == PASSAGE or retest.variant.probe.id not in back)
    }


def _take(asked: Asked[Backend], retests: Sequence[Retest]) -> dict[Retest, JudgedResponse]:
    """A model's judged response to each retest that fits into its context."""
    fitting = [retest for retest in retests if retest.variant.fits(asked.evaluator)]
    responses = asked.ask_again("Retests", [retest.variant for retest in fitting])
    return {retest: response for retest, (response,) in zip(fitting, responses, strict=True)}


def _columns(row: Mapping[Any, Any], replies: dict[str, JudgedResponse]) -> dict[str, object]:
    """The values of `COLUMNS` for a lost probe, from its row and the replies to the retests that count."""
    back = next((name for name in FRAMINGS if name in replies and replies[name].verdict is Verdict.correct), "")
    sampled = bool(row["samples_right"] or row.get("confirm_after"))
    sampled = sampled and not key_in_question(row["question"], row["answers"])
    cause = cause_of(row["verdict"], {name: result.verdict for name, result in replies.items()}, sampled=sampled)
    telling = replies.get(PASSAGE if cause == "broken" else back or next(iter(replies), ""))
    return {
        "cause": cause,
        "recovered_by": back,
        "retest_response": telling and telling.text,
        **{f"retest_{name}": result.verdict is Verdict.correct for name, result in replies.items()},
    }
