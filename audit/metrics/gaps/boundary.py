"""The boundary gap, after the LSCL paper: estimates from a model's answer alone whether it knows the fact.

It serves for models without gradients, such as endpoints. A small network learns the target (1 + (2z - 1) p) / 2, where
z is 1 for a right answer and 0 for a wrong one, and p is the answer's probability, or 1 if that is not given. The gap
is 1 minus the network's output.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from audit.analysis import ORIGINAL
from audit.analysis.gaps import is_informative
from audit.analysis.intervals import auroc
from audit.backends.base import Backend
from audit.backends.encoders import LEXICAL_EMBEDDER, Embed
from audit.backends.pool import ModelPool
from audit.errors import BadInputError
from audit.metrics import Asked, Metric
from audit.metrics.gaps import TURNED_OFF
from audit.metrics.gaps.classifier import Floats, Fold, Gap, GapQuality, Rows, cross_fit, held_out_gaps
from audit.metrics.gaps.sample import fitting_sample, has_label
from audit.progress import note
from audit.scoring.evaluator import Evaluator
from audit.scoring.lexical.response import is_refusal
from audit.scoring.lexical.tokens import tokenize
from audit.storage import digest
from audit.suite.models import GeneratorModels
from generators import Prompt
from reports.page import Json

_FOLDS, _NETWORKS = 5, 5
_SURE = 0.8
_FIRST_SENTENCE = re.compile(r".*?\w\w[.!?](?=\s|$)", re.S)


class ScoredAnswer(NamedTuple):
    """A question and a model's response, with its tokens as text (`pieces`) and their log p, if a server gives them."""

    question: str
    response: str
    pieces: list[str]
    logprobs: list[float]

    @property
    def probability(self) -> float:
        """The geometric mean of the probabilities of the response's tokens."""
        return float(np.exp(np.mean(self.logprobs)))


@dataclass(frozen=True)
class BoundaryQuality:
    """How well the boundary gap tells the original's right answers from its wrong ones. It goes into run.json.

    `auroc` is on held-out clusters, with a 95% interval, and `raw_auroc` is that of the answer's probability alone.
    `known_under` and `unknown_over` are the `thresholds`. `reason` says why nothing was fitted, if so.
    """

    questions: int
    probabilities: bool = False
    auroc: float | None = None
    low: float | None = None
    high: float | None = None
    raw_auroc: float | None = None
    informative: bool = False
    known_under: float | None = None
    unknown_over: float | None = None
    reason: str | None = None


def features(said: Sequence[ScoredAnswer], embed: Embed, *, probabilities: bool) -> Floats:
    """The network's inputs, [answers, features]: similarities of question and response, their form, and any log p.

    No feature identifies a topic, since the network is applied to subjects that it was not trained on.
    """
    news = [" ".join(word for _, _, word in _new_words(answer)) for answer in said]
    texts = [answer.question for answer in said], [answer.response for answer in said], news
    question, response, new = map(embed, texts)
    cosines = np.stack([(question * response).sum(1), (question * new).sum(1), (response * new).sum(1)], 1)
    rows = [_of_text(answer) + (_of_probabilities(answer) if probabilities else []) for answer in said]
    return np.hstack([cosines, np.array(rows, float)])


def _new_words(said: ScoredAnswer, text: str | None = None) -> list[tuple[int, int, str]]:
    """The content words in the response's first sentence that are not in the question, as (start, end, word).

    They usually are the answer itself. `text` is read in the response's place, if given.
    """
    text, asked = said.response if text is None else text, {token.stem for token in tokenize(said.question)}
    sentence = match[0] if (match := _FIRST_SENTENCE.match(text)) else text
    return [(t.start, t.end, text[t.start : t.end]) for t in tokenize(sentence) if t.content and t.stem not in asked]


def _of_text(said: ScoredAnswer) -> list[float]:
    """Features of an answer's form: its lengths, whether its new words are names or numbers, and whether it refuses."""
    new = [word for _, _, word in _new_words(said)]
    sizes = len(said.question.split()), len(said.response.split()), len(new)
    shapes = (any(test(word[0]) for word in new) for test in (str.isupper, str.isdigit))
    return [*np.log1p(sizes), not new, *shapes, is_refusal(said.response)]


def _of_probabilities(said: ScoredAnswer) -> list[float]:
    """Features of the tokens' probabilities, over the whole response and over its new words alone.

    Most of a response repeats the question and is nearly certain, which would hide doubt about the answer itself.
    """
    every, ends = np.array(said.logprobs), np.cumsum([len(piece) for piece in said.pieces])
    spans = [
        slice(np.searchsorted(ends, start, "right"), np.searchsorted(ends, end) + 1)
        for start, end, _ in _new_words(said, "".join(said.pieces))
    ]
    words = np.array([every[span].sum() for span in spans] or [every.sum()])
    logs = [
        every.mean(),
        every.min(),
        every[0],
        words.mean(),
        words.min(),
        words[0],
        words[-1],
        words.sum(),
        words.max(),
    ]
    return [*np.exp(logs), np.log1p(-every.clip(max=0).sum())]


def _network() -> Any:
    """An untrained ensemble of small networks, on standardised features."""
    from sklearn.ensemble import VotingRegressor
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    options = {"activation": "tanh", "solver": "lbfgs", "alpha": 3.0}
    members = [
        (str(seed), MLPRegressor(hidden_layer_sizes=(16,), random_state=seed, **options)) for seed in range(_NETWORKS)
    ]
    return make_pipeline(StandardScaler(), VotingRegressor(members))


def fit_boundary(
    inputs: Floats, right: NDArray[np.bool_], clusters: NDArray[Any], p: Floats | None
) -> tuple[list[Fold], BoundaryQuality]:
    """Fits the networks for each fold, and scores them on the clusters held out. `p` is each answer's probability."""
    from sklearn.exceptions import ConvergenceWarning

    target = (1 + (2 * right - 1) * (1 if p is None else p)) / 2

    def fit(rows: Rows) -> Gap:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            network = _network().fit(inputs[rows], target[rows])
        return lambda unseen: np.asarray(1 - network.predict(unseen).clip(0, 1))

    folds = cross_fit(fit, right, clusters)
    value, low, high = auroc(right, -held_out_gaps(folds, inputs, clusters), clusters)
    raw = None if p is None else auroc(right, p, clusters)[0]
    return folds, BoundaryQuality(len(right), p is not None, value, low, high, raw, is_informative(value, low))


def states(gaps: Floats, low: float | None, high: float | None) -> list[str]:
    """Labels each gap "known", "unknown" or "unsure", by the two `thresholds`."""
    return [
        "known" if low is not None and gap <= low else "unknown" if high is not None and gap >= high else "unsure"
        for gap in gaps
    ]


def thresholds(gaps: Floats, right: NDArray[np.bool_]) -> tuple[float | None, float | None]:
    """Two gaps: up to the first, at least 80% of answers are right, and from the second, at least 80% are wrong.

    Either is None if no gap reaches that share.
    """
    from sklearn.isotonic import IsotonicRegression

    chances = IsotonicRegression(increasing=False).fit_transform(gaps, right.astype(float))
    known, unknown = gaps[chances >= _SURE], gaps[1 - chances >= _SURE]
    return float(known.max()) if len(known) else None, float(unknown.min()) if len(unknown) else None


@dataclass(frozen=True)
class SaidJob:
    """Gets each prompt's greedy answer with its tokens' log p, under one token limit for right and wrong answers.

    For an endpoint this repeats the audit's request, whose reply is cached, so nothing more is sent.
    """

    checkpoint: Backend
    evaluator: Evaluator
    shard_size: int = 64

    def key(self) -> object:
        return self.evaluator.key_on(self.checkpoint)

    def __call__(self, items: Sequence[Prompt], model_pool: ModelPool) -> pa.Table:
        evaluator = self.evaluator.on(self.checkpoint)
        transcripts = model_pool.load(self.checkpoint, evaluator.prompts).transcripts(items, evaluator.decoding)
        return pa.Table.from_pylist([transcript._asdict() for transcript in transcripts])


class BoundaryGaps(Metric[Backend]):
    """Adds the boundary gap to results.parquet. It stands in for GRADE's where some model gives no gradients.

    It is fitted in `finish`, since it uses token probabilities only if every model turns out to give them.
    `generator` embeds the answers. Unless it is `wanted`, only the gaps' empty columns are added.
    """

    def __init__(self, generator: GeneratorModels, *, wanted: bool) -> None:
        super().__init__("gaps")
        self._generator, self._wanted = generator, wanted
        self._said: dict[str, list[ScoredAnswer]] = {}

    @property
    def key(self) -> str:
        return digest(self._wanted, "fitted on the suite" if self._wanted else None)

    def fit(self, baseline: Asked[Backend]) -> None:
        self._seed = baseline.evaluator.seed

    def measure(self, asked: Asked[Backend]) -> None:
        if not self._wanted:
            return
        prompts = [probe.prompt for probe in asked.probes if probe.answers]
        job = SaidJob(asked.model, asked.evaluator)
        rows = asked.run("Boundary gap", job, prompts).to_pylist()
        self._said[asked.name] = [
            ScoredAnswer(prompt.wording, **row) for prompt, row in zip(prompts, rows, strict=True)
        ]

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        rows = rows.assign(likelihood_gap=np.nan, grade_gap=np.nan, suppressed=pd.array([None] * len(rows), "boolean"))
        if not self._wanted:
            return rows, {"grade": asdict(GapQuality(0, reason=TURNED_OFF))}
        keyed = rows[rows["answers"].map(len) > 0]
        columns, quality = self._gaps(keyed.reset_index(drop=True))
        grade = GapQuality(0, reason="an endpoint has no gradients")
        return rows.join(columns.set_axis(keyed.index)), {"grade": asdict(grade), "boundary": asdict(quality)}

    def _gaps(self, keyed: pd.DataFrame) -> tuple[pd.DataFrame, BoundaryQuality]:
        """Fits the networks on the original's answers, and returns every model's gaps and the quality of the fit."""
        original = keyed[keyed["model"] == ORIGINAL]
        sample = fitting_sample(original, self._seed)
        if sample.reason:
            empty = pd.DataFrame({"boundary_gap": np.nan, "boundary_state": None}, keyed.index)
            return empty, BoundaryQuality(len(sample.rows), reason=sample.reason)
        said = [answer for name in keyed["model"].unique() for answer in self._said[name]]
        probabilities = all(answer.logprobs for answer in said)
        inputs = features(said, self._embed, probabilities=probabilities)
        p = np.array([said[row].probability for row in sample.rows]) if probabilities else None
        folds, quality = fit_boundary(inputs[sample.rows], sample.right, sample.clusters, p)
        gaps, labelled = held_out_gaps(folds, inputs, keyed["cluster"].to_numpy(str)), original[has_label(original)]
        # Not on the sample, whose share of right answers is a half by design.
        low, high = thresholds(gaps[labelled.index], labelled["correct"].to_numpy(bool))
        columns = pd.DataFrame({"boundary_gap": gaps, "boundary_state": states(gaps, low, high)})
        return columns, replace(quality, known_under=low, unknown_over=high)

    def _embed(self, texts: Sequence[str]) -> Any:
        """Embeds the texts, by shared letters if the embedder cannot be loaded."""
        generator = self._generator
        try:
            return generator.embed("Embedding answers", texts)
        except BadInputError:
            note(f"The embedder {generator.embedder} could not be loaded, so the boundary gap rests on shared letters.")
            generator.embedder = LEXICAL_EMBEDDER
            return generator.embed("Embedding answers", texts)
