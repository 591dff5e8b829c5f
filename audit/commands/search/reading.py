"""A sweep's side of a run: the trial that it starts from, the chances of a text's words, and the map that it leaves."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import exp, inf

import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.analysis.damage import damage
from audit.backends.base import ScoredText, Tokens
from audit.backends.checkpoint import Checkpoint
from audit.backends.pool import ModelPool
from audit.runtime.searches import DamageMap, Json
from audit.scoring.evaluator import Evaluator
from audit.scoring.likelihood import opening_of
from audit.storage import digest
from generators.probe import ProbeKind, Prompt
from generators.search.survey import Survey, Topic, Words, by_fall

_FEW_HOLES, _MOST_TRIED = 5, 32
_DIGITS = 3
_FAR = 0.8
_PASSAGES_SHOWN = 6


@dataclass(frozen=True)
class SweepJob:
    """An item is a `ScoredText`'s tokens and places."""

    checkpoint: Checkpoint
    shard_size: int = 128

    def key(self) -> object:
        return self.checkpoint.fingerprint

    def __call__(self, items: Sequence[tuple[Tokens, tuple[int, ...]]], model_pool: ModelPool) -> pa.Table:
        logprobs = model_pool.engine(self.checkpoint).read([ScoredText(*item) for item in items])
        return pa.table({"logprobs": pa.array(logprobs, pa.list_(pa.float32()))})


@dataclass(frozen=True)
class Tokenised:
    """`words` has each word's places among the tokens. It is empty for one that the model cannot predict or reach."""

    text: ScoredText
    words: list[range]

    @classmethod
    def of(cls, wanted: Words, evaluator: Evaluator) -> "Tokenised":
        tokens, ends = evaluator.prompter.with_ends(wanted.text, wanted.question)
        spans = (range(bisect_right(ends, start), bisect_left(ends, end) + 1) for start, end in wanted.spans)
        last = min(len(tokens), evaluator.context or inf)
        words = [own if own.start and own.stop <= last else range(0) for own in spans]
        places = sorted({place for word in words for place in word})
        return cls(ScoredText(tokens[: max(places, default=-1) + 1], tuple(places)), words)

    def chances(self, logprobs: Sequence[float]) -> list[float]:
        """Rounded, so that a batch's last digits seldom move a word over a threshold."""
        at = dict(zip(self.text.places, logprobs, strict=True))
        return [exp(round(sum(at[place] for place in word), _DIGITS)) if word else 0 for word in self.words]


def trial_of(rows: pd.DataFrame, name: str) -> list[Words]:
    """The original's right answers to what the checkpoint lost, each as far as its key. Forget probes fill up."""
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


def damage_map(survey: Survey) -> tuple[DamageMap, list[list[Json]]]:
    """The figures by topic, worst first, and for each the passages that lost most, with their lost words."""
    figures = [(topic, damage(topic.table, len(survey.topics))) for topic in survey.topics]
    figures.sort(key=lambda pair: (not pair[1]["flagged"], -(pair[1]["net_loss"]["value"] or 0)))
    topics: list[Json] = [
        {
            "name": topic.name,
            "tile": list(topic.tile),
            "size": topic.size,
            "distance": round(topic.distance, 2),
            "nearest": topic.ring == 1,
            "far": bool(topic.distance > _FAR and not topic.ring),
            **own,
        }
        for topic, own in figures
    ]
    layout = digest([(topic.name, topic.size, topic.tile) for topic in survey.topics])
    return {"framing": survey.framing, "layout": layout, "topics": topics}, [_shown(topic) for topic, _ in figures]


def _shown(topic: Topic) -> list[Json]:
    lost: dict[str, list[list[float]]] = {}
    for word in by_fall(word for word in topic.words if word.chances.lost()):
        lost.setdefault(word.passage.text, []).append([word.start, word.end, *(round(p, 3) for p in word.chances)])
    worst = sorted(lost, key=lambda text: -len(lost[text]))[:_PASSAGES_SHOWN]
    return [{"text": text, "lost": sorted(lost[text])} for text in worst]
