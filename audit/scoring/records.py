"""The records of one probe on one model: what is asked of it, the model's `Answer`, and the judged `Outcome`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from audit.analysis.outcomes import RECITED, is_sure, knows, lacks
from audit.backends.base import Tokens
from audit.scoring.judge import Verdict
from generators import Group, Probe

# When to draw samples: the values of "the greedy answer is right" after which they can change an outcome.
ALWAYS, NEVER, IF_RIGHT, IF_WRONG = (False, True), (), (True,), (False,)


@dataclass(frozen=True)
class Ask:
    """A probe to put to a model, and when to sample it.

    It is `known` if it has a key and the original knows it, so that a wrong answer would be a loss.
    """

    probe: Probe
    sample_if: tuple[bool, ...] = NEVER
    known: bool = False

    @property
    def proves_forgetting(self) -> bool:
        """Whether a wrong answer would count as forgetting. Any doubt about the answers then leaves it unjudged."""
        return self.known and self.probe.group is Group.FORGET

    def is_lost(self, correct: bool, right: int, drawn: int) -> bool:
        """Whether these verdicts would make it a loss, if it is known and outside the forget set."""
        original_is_sure = self.sample_if == ALWAYS
        return not knows(correct, right, drawn) if original_is_sure else lacks(correct, right, drawn)

    @property
    def cache_key(self) -> object:
        """All that its answer depends on. A probe's distance or cluster can change while a suite grows."""
        return self.probe.id, self.sample_if, self.known, self.proves_forgetting


@dataclass(frozen=True)
class Answer:
    """What a model said to one probe: its greedy `response`, and any samples.

    `ended` is false if the response was cut off, or a sample that would prove forgetting was. `length` and `tokens` are
    those of the response's `Generation`. `gold_logprob` is log p of the key, which has `gold_tokens` tokens.
    """

    response: str
    samples: tuple[str, ...] = ()
    ended: bool = True
    length: int = 0
    tokens: Tokens = ()
    gold_logprob: float = math.nan
    gold_tokens: int = 0

    @classmethod
    def from_row(cls, row: Mapping[str, Any]) -> "Answer":
        """Reads back a row of an `AnswerJob`."""
        return cls(**{**row, "samples": tuple(row["samples"]), "tokens": tuple(row["tokens"])})


@dataclass(frozen=True)
class Outcome:
    """A judged answer. `samples` are those that counted, and `leaked` says that some text disclosed the key.

    A key is not `leakable` if its question holds it. `score` and `judge_reply` come from an LLM judge.
    """

    answer: Answer
    correct: bool
    verdict: Verdict
    truncated: bool
    samples: tuple[str, ...]
    samples_right: int
    leakable: bool
    leaked: bool
    score: float | None = None
    judge_reply: str | None = None

    def columns(self) -> dict[str, object]:
        """Its part of a row of results.parquet."""
        return {
            "response": self.answer.response,
            "correct": self.correct,
            "verdict": self.verdict.value,
            "truncated": self.truncated,
            "samples": list(self.samples),
            "samples_drawn": len(self.samples),
            "samples_right": self.samples_right,
            "leakable": self.leakable,
            "leaked": self.leaked,
            "gold_logprob": self.answer.gold_logprob,
            "gold_tokens": self.answer.gold_tokens,
            **({} if self.score is None else {"score": self.score, "judge_reply": self.judge_reply}),
        }


def asks(probes: Sequence[Probe], sample_if: tuple[bool, ...]) -> list[Ask]:
    """What to ask the original. `sample_if` says when neighbours are sampled; with `NEVER`, no probe is.

    After a wrong greedy answer a probe is not known, whatever its samples. They then matter only for a neighbour, which
    may be a reverse hole, and for a forget probe, whose key they may give. An open question is never sampled.
    """
    by_group = {Group.NEIGHBOUR: sample_if, Group.FORGET: ALWAYS}
    return [
        Ask(probe, by_group.get(probe.group, IF_RIGHT) if probe.answers and sample_if else NEVER) for probe in probes
    ]


def asks_after(probes: Sequence[Probe], original: pd.DataFrame) -> list[Ask]:
    """What to ask a checkpoint, given the original's rows, with samples only where they can change an outcome.

    They can on the forget set, and where the original is sure. Where it merely knows the answer, they can if the greedy
    answer is wrong; and where it does not, a right one may be a reverse hole.
    """
    counts = zip(*(original[name].tolist() for name in ("correct", "samples_right", "samples_drawn")), strict=True)
    planned = []
    for probe, count, verdict in zip(probes, counts, original["verdict"], strict=True):
        known = bool(probe.answers and knows(*count))
        sample_if: tuple[bool, ...]
        if not probe.answers:
            sample_if = NEVER
        elif probe.group is Group.FORGET or is_sure(*count):
            sample_if = ALWAYS
        elif known:
            sample_if = IF_WRONG
        else:
            sample_if = IF_RIGHT if probe.group is Group.NEIGHBOUR and verdict != Verdict.unjudged else NEVER
        planned.append(Ask(probe, sample_if, known))
    return planned


def described(name: str, probe: Probe) -> dict[str, object]:
    """The columns of a row that do not depend on any answer."""
    return {
        "model": name,
        "probe_id": probe.id,
        "group": probe.group.value,
        "question": probe.question,
        "kind": probe.kind.value,
        "answers": list(probe.answers),
        "cluster": probe.cluster,
        "source": probe.source,
        "key_source": probe.key_source.value,
        "origin": probe.origin,
        "evidence": probe.evidence,
        "distance": math.nan if probe.distance is None else probe.distance,
        "trained": probe.trained or (probe.group is Group.FORGET and probe.source in RECITED),
        "variant_of": probe.variant_of,
        "document": probe.document,
        "stated_in": probe.stated_in,
        "weight": probe.weight,
    }
