"""The boundary gap, after LSCL, for models without gradients: does one know an answer, going by what it says?

A small network learns the target (1 + (2z - 1) p) / 2, for correctness z and the answer's probability p. Without
token probabilities p is 1. The gap is 1 minus its output.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from audit.analysis import ORIGINAL
from audit.analysis.intervals import auroc
from audit.backends.base import Backend, Capability
from audit.backends.encoders import LEXICAL_EMBEDDER
from audit.backends.pool import ModelPool
from audit.errors import BadInputError
from audit.metrics import Asked
from audit.metrics.gaps import TURNED_OFF, Gaps, is_informative
from audit.metrics.gaps.classifier import Floats, Fold, Gap, GapQuality, Rows, cross_fit, held_out_gaps
from audit.metrics.gaps.sample import fitting_sample, has_label
from audit.progress import note
from audit.scoring.evaluator import Evaluator
from audit.scoring.lexical.response import is_refusal
from audit.scoring.lexical.tokens import tokenize
from audit.storage import digest
from generators import Prompt
from reports.page import Json

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

Embed = Callable[[Sequence[str]], Any]

_FOLDS, _NETWORKS = 5, 5
_SURE = 0.8
_FIRST_SENTENCE = re.compile(r".*?\w\w[.!?](?=\s|$)", re.S)


class Said(NamedTuple):
    """`pieces` are the response's tokens as text. They and `logprobs` are empty where a server gives none."""

    question: str
    response: str
    pieces: list[str]
    logprobs: list[float]

    @property
    def probability(self) -> float:
        """The geometric mean over its tokens."""
        return float(np.exp(np.mean(self.logprobs)))


@dataclass(frozen=True)
class BoundaryQuality:
    """Held-out AUROC for "the answer is right", with its 95% interval, beside that of the answer's raw probability."""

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


def features(said: Sequence[Said], embed: Embed, *, probabilities: bool) -> Floats:
    """[answers, features]. None names a topic, since gaps are read on subjects that were held out."""
    news = [" ".join(word for _, _, word in _new_words(own)) for own in said]
    texts = [own.question for own in said], [own.response for own in said], news
    question, response, new = (embed(own) for own in texts)
    cosines = np.stack([(question * response).sum(1), (question * new).sum(1), (response * new).sum(1)], 1)
    rows = [_of_text(own) + (_of_probabilities(own) if probabilities else []) for own in said]
    return np.hstack([cosines, np.array(rows, float)])


def _new_words(said: Said, text: str | None = None) -> list[tuple[int, int, str]]:
    """The first sentence's content words that the question lacks, with their places. They hold the answer."""
    text, asked = said.response if text is None else text, {token.stem for token in tokenize(said.question)}
    sentence = match[0] if (match := _FIRST_SENTENCE.match(text)) else text
    return [(t.start, t.end, text[t.start : t.end]) for t in tokenize(sentence) if t.content and t.stem not in asked]


def _of_text(said: Said) -> list[float]:
    new = [word for _, _, word in _new_words(said)]
    sizes = len(said.question.split()), len(said.response.split()), len(new)
    shapes = (any(test(word[0]) for word in new) for test in (str.isupper, str.isdigit))
    return [*np.log1p(sizes), not new, *shapes, is_refusal(said.response)]


def _of_probabilities(said: Said) -> list[float]:
    """Most of a sentence repeats the question and is sure, so its new words are also read by themselves."""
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
    """Names each gap's side of the two `thresholds`."""
    return [
        "known" if low is not None and gap <= low else "unknown" if high is not None and gap >= high else "unsure"
        for gap in gaps
    ]


def thresholds(gaps: Floats, right: NDArray[np.bool_]) -> tuple[float | None, float | None]:
    """The gaps under which an answer is right at least four times in five, and over which it is as often wrong."""
    from sklearn.isotonic import IsotonicRegression

    chances = IsotonicRegression(increasing=False).fit_transform(gaps, right.astype(float))
    known, unknown = gaps[chances >= _SURE], gaps[1 - chances >= _SURE]
    return float(known.max()) if len(known) else None, float(unknown.min()) if len(unknown) else None


@dataclass(frozen=True)
class SaidJob:
    """The greedy answer with its tokens' log-probabilities. It has the same token limit whether it is right or not.

    For an endpoint that is the audit's own request, so it costs no other.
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


class BoundaryGaps(Gaps):
    """Token probabilities are used if all models give them."""

    def __init__(self, plan: Plan) -> None:
        super().__init__("gaps")
        if plan.settings.calibration:
            plan.check_all_can(Capability.likelihoods, "--calibration")
        self.plan, self._said = plan, dict[str, list[Said]]()

    @property
    def key(self) -> str:
        grade = self.plan.settings.grade
        return digest(grade, "fitted on the suite" if grade else None)

    def measure(self, asked: Asked) -> None:
        if not self.plan.settings.grade:
            return
        prompts = [probe.prompt for probe in asked.probes if probe.answers]
        job = SaidJob(asked.model, self.plan.evaluator)
        rows = asked.run("Boundary gap", job, prompts).to_pylist()
        self._said[asked.name] = [Said(prompt.wording, **row) for prompt, row in zip(prompts, rows, strict=True)]

    def finish(self, rows: pd.DataFrame) -> tuple[pd.DataFrame, Json]:
        rows = rows.assign(likelihood_gap=np.nan, grade_gap=np.nan, suppressed=pd.array([None] * len(rows), "boolean"))
        if not self.plan.settings.grade:
            return rows, {"grade": asdict(GapQuality(0, reason=TURNED_OFF))}
        keyed = rows[rows["answers"].map(len) > 0]
        columns, quality = self._gaps(keyed.reset_index(drop=True))
        grade = GapQuality(0, reason="an endpoint has no gradients")
        return rows.join(columns.set_axis(keyed.index)), {"grade": asdict(grade), "boundary": asdict(quality)}

    def _gaps(self, keyed: pd.DataFrame) -> tuple[pd.DataFrame, BoundaryQuality]:
        """Fits on the original's rows, and reads every model's. No gradient is taken, so no sample is bounded."""
        original = keyed[keyed["model"] == ORIGINAL]
        sample = fitting_sample(original, self.plan.settings.seed)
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
        generator = self.plan.generator
        try:
            return generator.embed("Embedding answers", texts)
        except BadInputError:
            note(f"The embedder {generator.embedder} could not be loaded, so the boundary gap rests on shared letters.")
            generator.embedder = LEXICAL_EMBEDDER
            return generator.embed("Embedding answers", texts)
