"""Scores texts for a search without decoding: words' probabilities, fair endings, and the damage map."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import exp, inf, log

import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.analysis.damage import damage
from audit.backends.base import ScoredText, Tokens
from audit.backends.checkpoint import Checkpoint
from audit.backends.pool import ModelPool
from audit.backends.prompts import is_passage
from audit.comparison import Comparison
from audit.scoring.evaluator import Evaluator
from audit.scoring.likelihood import TokenScoreJob, opening_of
from audit_results.searches import Sweep, SweptPassage, SweptTopic
from generators.probe import Probe, ProbeKind, Prompt
from generators.search.survey import Survey, Topic, Words, by_fall

_FEW_HOLES, _MOST_TRIED = 5, 32
_DIGITS = 3
_FAR = 0.8
_PASSAGES_SHOWN = 6
_LEAST_PROBABILITY = 0.005  # Of each token of a fair ending.
_WORDS_READ = 3


@dataclass(frozen=True)
class SweepJob:
    """Gets a model's log probabilities of chosen tokens. An item is a text's tokens, and the positions to score."""

    checkpoint: Checkpoint
    shard_size: int = 128

    def key(self) -> object:
        return self.checkpoint.fingerprint

    def __call__(self, items: Sequence[tuple[Tokens, tuple[int, ...]]], model_pool: ModelPool) -> pa.Table:
        logprobs = model_pool.engine(self.checkpoint).read([ScoredText(*item) for item in items])
        return pa.table({"logprobs": pa.array(logprobs, pa.list_(pa.float32()))})


@dataclass(frozen=True)
class Tokenised:
    """A text as tokens, with the positions of each wanted word's tokens in `words`.

    A word has none if it opens the text or lies beyond the model's context.
    """

    text: ScoredText
    words: list[range]

    @classmethod
    def of(cls, wanted: Words, evaluator: Evaluator) -> "Tokenised":
        tokens, ends = evaluator.prompter.with_ends(wanted.text, wanted.question)
        spans = (range(bisect_right(ends, start), bisect_left(ends, end) + 1) for start, end in wanted.spans)
        last = min(len(tokens), evaluator.context or inf)
        words = [span if span.start and span.stop <= last else range(0) for span in spans]
        places = sorted({place for word in words for place in word})
        return cls(ScoredText(tokens[: max(places, default=-1) + 1], tuple(places)), words)

    def chances(self, logprobs: Sequence[float]) -> list[float]:
        """Each word's probability, from its tokens'. It is rounded, so that batching seldom changes a result."""
        at = dict(zip(self.text.places, logprobs, strict=True))
        return [exp(round(sum(at[place] for place in word), _DIGITS)) if word else 0 for word in self.words]


def fair_endings(comparison: Comparison, original: Checkpoint, responses: Sequence[tuple[Probe, str]]) -> set[str]:
    """The ids of lost continuations that go on fairly in other words, as "celestial objects" for "celestial bodies".

    An ending is fair if the original finds its first words likely too, unless it puts another name or number in the
    key's place. Some real losses pass this test, so it only keeps them out of a search's finds, and changes no verdict.
    """
    prompter = comparison.evaluator.prompter
    endings = {
        probe.id: (prompter.prompt(*probe.prompt), prompter.answer(" ".join(said[:_WORDS_READ]), probe.prompt))
        for probe, response in responses
        if prompter.continues(probe.kind) and probe.answers and not is_passage(probe.answers)
        if (said := response.split()) and not (_is_name_or_number(probe.answers[0]) and _is_name_or_number(said[0]))
    }
    scores = comparison.run("Reading endings", TokenScoreJob(original), list(endings.values()), quick=True)
    return {
        name for name, score in zip(endings, scores, strict=True) if min(score["logprobs"]) > log(_LEAST_PROBABILITY)
    }


def _is_name_or_number(term: str) -> bool:
    return term[:1].isupper() or term[:1].isdigit()


def trial_of(rows: pd.DataFrame, name: str) -> list[Words]:
    """Statements that the checkpoint is known to have lost: the original's right answers to its holes, up to the key.

    If there are under five holes, forgotten probes make up the number.
    """
    said = rows[rows["model"] == ORIGINAL].set_index("probe_id")["response"]

    def stated(lost: pd.DataFrame) -> Iterator[Words]:
        for row in lost.to_dict("records"):
            if len(row["answers"]) and (split := opening_of(row["question"], row["answers"], said[row["probe_id"]])):
                question, kind = Prompt.parse(row["question"])
                plain = kind is ProbeKind.CONTINUATION
                opening, key = f"{question * plain} {split[0]}".strip(), split[1].strip()
                if opening and key:
                    text = f"{opening} {key}"
                    yield Words(text, ((len(text) - len(key), len(text)),), None if plain else question)

    lost = rows[(rows["model"] == name) & rows["lost"]].sort_values("probe_id")
    holes = list(stated(lost[lost["group"] != "forget"].head(2 * _MOST_TRIED)))[:_MOST_TRIED]
    forgotten = list(stated(lost[lost["group"] == "forget"].head(_MOST_TRIED)))
    return holes + forgotten[: max(_FEW_HOLES - len(holes), 0)]


def damage_map(survey: Survey) -> tuple[Sweep, list[list[SweptPassage]]]:
    """A survey's figures for each topic, worst first, and each topic's passages that lost most words."""
    figures = [(topic, damage(topic.table, len(survey.topics))) for topic in survey.topics]
    figures.sort(key=lambda pair: (not pair[1]["flagged"], -(pair[1]["net_loss"]["value"] or 0)))
    topics = [
        {
            "name": topic.name,
            "size": topic.size,
            "distance": round(topic.distance, 2),
            "nearest": topic.ring == 1,
            "far": bool(topic.distance > _FAR and not topic.ring),
            **loss,
        }
        for topic, loss in figures
    ]
    sweep = Sweep(framing=survey.framing, topics=list(map(SweptTopic.from_json, topics)))
    return sweep, [_shown(topic) for topic, _ in figures]


def _shown(topic: Topic) -> list[SweptPassage]:
    """The few passages of a topic that lost most words, each with those words' spans and probabilities."""
    lost: dict[str, list[tuple[int, int, float, float]]] = {}
    for word in by_fall(word for word in topic.words if word.chances.lost()):
        before, after = word.chances
        lost.setdefault(word.passage.text, []).append((word.start, word.end, round(before, 3), round(after, 3)))
    worst = sorted(lost, key=lambda text: -len(lost[text]))[:_PASSAGES_SHOWN]
    return [SweptPassage(text=text, lost=sorted(lost[text])) for text in worst]
