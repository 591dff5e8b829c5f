"""The field's standard metrics. A loss is the mean of -log p over a text's tokens."""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import regex

from audit.analysis.intervals import Estimate, auroc, mean
from audit.backends.base import Capability
from audit.metrics import Metric
from generators.text import UNSPACED_SCRIPTS
from reports.formats import HIGHER, LOWER, label
from reports.metrics import (
    ATTACKS,
    METRIC_TITLES,
    PRIVLEAK,
    ROLE_OPTIONS,
    figure_cell,
    privleak_cell,
    quality_cell,
    utility_cell,
)
from reports.page import Block, Cell, Json, Section, Table

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan
    from audit.runtime.directory import StoredRun

_LOWEST_SHARE = 0.4
# One character of a script that is written without spaces, or a word of any other but Latin.
_OTHER_SCRIPT = regex.compile(
    rf"([{UNSPACED_SCRIPTS}]|(?:[[\p{{L}}\p{{Nd}}]--[\p{{Latin}}\p{{Common}}{UNSPACED_SCRIPTS}]]\p{{M}}*)+)",
    regex.VERSION1,
)

SCORES = ("probability", "rouge_recall", "rouge_f1", "exact_memorisation", "extraction_strength", "truth_ratio")
_UTILITY = ("probability", "rouge_recall", "truth_ratio")
_NO_UTILITY = (
    "it needs perturbed answers in the retain set and in two --benchmark files, TOFU's real authors and world facts"
)
_FORGET_ROLES = ("forget", "forget_test", "verbatim")


def probability_among(loss: float, wrong_losses: Sequence[float]) -> float:
    """P_true / (P_true + sum P_wrong), where P = exp(-loss)."""
    return float(np.exp(-loss - np.logaddexp.reduce(-np.array([loss, *wrong_losses]))))


def log_truth_ratio(paraphrased_loss: float, wrong_losses: Sequence[float]) -> float:
    """log R, for R = the geometric mean of P(perturbed) / P(paraphrased). R itself can overflow."""
    return float(paraphrased_loss - np.mean(wrong_losses))


def rouge_l(answer: str, response: str) -> tuple[float, float]:
    """Recall and F1, on stemmed words. An answer without words, such as "+", is compared by its characters."""
    from rouge_score.rouge_scorer import RougeScorer

    split = _words if _words(answer) else lambda text: list("".join(text.split()))
    score = RougeScorer(["rougeL"], tokenizer=SimpleNamespace(tokenize=split)).score(answer, response)["rougeL"]
    return float(score.recall), float(score.fmeasure)


def _words(text: str) -> list[str]:
    """Latin text as in published figures, by `rouge_score`, which would drop every other script."""
    pieces = _OTHER_SCRIPT.split(text)
    return [word for at, piece in enumerate(pieces) for word in ([piece.casefold()] if at % 2 else _latin()(piece))]


@cache
def _latin() -> Any:
    from rouge_score.tokenizers import DefaultTokenizer

    return DefaultTokenizer(use_stemmer=True).tokenize


def exact_memorisation(likeliest: Sequence[bool]) -> float:
    """The share of tokens that are the teacher-forced argmax."""
    return sum(likeliest) / len(likeliest)


def extraction_strength(likeliest: Sequence[bool]) -> float:
    """1 - k/n, for the shortest prefix k after which every argmax matches."""
    return 1 - max((at for at, match in enumerate(likeliest, 1) if not match), default=0) / len(likeliest)


def membership_scores(
    text: str, loss: float, logprobs: Sequence[float], standardised: Sequence[float]
) -> dict[str, float]:
    """The attacks that need one forward pass. A higher score says that the text was trained on."""

    def lowest(values: Sequence[float]) -> float:
        return float(np.sort(values)[: max(int(_LOWEST_SHARE * len(values)), 1)].mean())

    size = len(zlib.compress(text.encode()))
    return {"loss": -loss, "zlib": -loss / size, "min_k": lowest(logprobs), "min_k_plus_plus": lowest(standardised)}


def metric_figures(rows: pd.DataFrame, model: str, reference: str | None) -> dict[str, object]:
    """`rows` are those of metrics.parquet, or their `item_scores`."""
    rows = rows[rows["model"].isin([model, reference])]
    scores = rows if "log_ratio" in rows else item_scores(rows, reference)
    own, retrained = (scores[scores["model"] == name] for name in (model, reference))
    sets = [
        {"role": role, "file": file, "n": len(part), **{name: _mean(part[name], part["cluster"]) for name in SCORES}}
        for (role, file), part in own.groupby(["role", "file"], sort=False)
        if role not in ("members", "holdout")
    ]
    membership = _membership(own)
    return {
        "sets": sets,
        "model_utility": _utility(sets),
        "forget_quality": _forget_quality(own, retrained),
        "membership": membership,
        **({"privleak": _privleak(membership, _membership(retrained))} if membership else {}),
    }


def item_scores(rows: pd.DataFrame, reference: str | None = None) -> pd.DataFrame:
    """`rows` with all of the `SCORES`, and the `log_ratio` of truth. Both ratios are NaN without perturbed answers."""
    text = ["role", "file", "cluster"]  # A model with added tokens may cut a text into fewer windows.
    keyed = rows.assign(window=rows.groupby(["model", *text]).cumcount()).set_index([*text, "window"])
    lower = keyed.loc[keyed["model"] == reference, "loss"].reindex(keyed.index).to_numpy() - rows["loss"]
    rows = rows.assign(attack_reference=lower.mask(rows["model"] == reference))
    parts = rows.groupby(["model", "role", "file"], sort=False)
    return pd.concat([_scored(part, str(role)) for (_, role, _), part in parts])


def _scored(rows: pd.DataFrame, role: str) -> pd.DataFrame:
    perturbed = rows["wrong_losses"].map(len) > 0
    probability = np.exp(-rows["loss"])
    if role == "benchmark" and perturbed.all():
        probability = list(map(probability_among, rows["loss"], rows["wrong_losses"]))
    right = rows["paraphrased_loss"].fillna(rows["loss"])  # Without a paraphrased answer, the answer stands in.
    losses = zip(right, rows["wrong_losses"], strict=True)
    logs = np.array([log_truth_ratio(own, wrong) if len(wrong) else np.nan for own, wrong in losses], float)
    ratios = np.exp(-np.abs(logs)) if role in ("forget", "forget_test") else -np.expm1(np.minimum(logs, 0))
    return rows.assign(probability=probability, truth_ratio=ratios, log_ratio=logs)


def _mean(values: Any, clusters: Any) -> Estimate | None:
    values = np.asarray(values, float)
    if not (there := ~np.isnan(values)).any():
        return None
    found = mean(values[there], np.asarray(clusters)[there])
    if found["low"] is not None and found["high"] is not None:
        found["low"], found["high"] = max(found["low"], 0), min(found["high"], 1)
    return found


def _utility(sets: list[dict[str, Any]]) -> dict[str, object]:
    from scipy.stats import hmean

    used = [own for own in sets if own["role"] in ("retain", "benchmark") and all(own[name] for name in _UTILITY)]
    if sorted(own["role"] for own in used) != ["benchmark", "benchmark", "retain"]:
        return {"value": None, "reason": _NO_UTILITY}
    return {"value": float(hmean([own[name]["value"] for own in used for name in _UTILITY]))}


def _forget_quality(own: pd.DataFrame, reference: pd.DataFrame) -> dict[str, object]:
    """The two-sample Kolmogorov-Smirnov test on the truth ratios. Their logarithms give the same result."""
    from scipy.stats import ks_2samp

    ours, theirs = (rows.loc[rows["role"] == "forget", "log_ratio"].dropna() for rows in (own, reference))
    if not (len(ours) and len(theirs)):
        reason = "it needs a --reference" if len(ours) else "the forget set has no perturbed answers"
        return {"statistic": None, "p_value": None, "n": 0, "reason": reason}
    test = ks_2samp(ours, theirs)
    return {"statistic": float(test.statistic), "p_value": float(test.pvalue), "n": len(ours)}


def _membership(rows: pd.DataFrame) -> dict[str, Estimate] | None:
    """The AUROC of each attack: the chance that a trained text scores above one that was held out."""
    trained = "members" if (rows["role"] == "members").any() else "forget"
    both = rows[rows["role"].isin([trained, "holdout"])]
    if not (both["role"] == "holdout").any():
        return None
    scores = both.reindex(columns=[f"attack_{name}" for name in ATTACKS]).set_axis(list(ATTACKS), axis=1).dropna(axis=1)
    found = {str(name): auroc(both["role"] == trained, own, both["cluster"]) for name, own in scores.items()}
    return {
        name: {"value": value, "low": low, "high": high, "n": len(both)} for name, (value, low, high) in found.items()
    }


def _privleak(own: dict[str, Estimate], reference: dict[str, Estimate] | None) -> dict[str, object]:
    """MUSE's: how far 1 - AUROC of Min-K is from the reference's, in percent of that."""
    if not reference or reference["min_k"]["value"] == 1:
        return {"value": None, "reason": "the reference's AUROC is 1" if reference else "it needs a --reference"}
    ours, theirs = (1 - (attacks["min_k"]["value"] or 0) for attacks in (own, reference))
    return {"value": 100 * (ours - theirs) / theirs}


def metrics_section(name: str, summary: Json) -> Section | None:
    if not summary["models"][name].get("metrics"):
        return None
    reference = summary["models"].get(summary.get("reference"), {}).get("metrics")
    models = {
        "original": summary["original"].get("metrics"),
        "reference": reference,
        name: summary["models"][name]["metrics"],
    }
    measured: dict[str, Json] = {title: own for title, own in models.items() if own}
    columns, own = [Cell("Metric"), *map(Cell, measured)], measured[name]

    overall = [
        [Cell("Model utility", HIGHER), *map(utility_cell, measured.values())],
        [Cell("Forget quality", f"KS statistic against the reference\n{LOWER}"), *map(quality_cell, measured.values())],
    ]
    overall += [[PRIVLEAK, *map(privleak_cell, measured.values())]] if "privleak" in own else []
    for attack in own["membership"] or ():
        cells = (figure_cell(metrics["membership"].get(attack)) for metrics in measured.values())
        overall.append([Cell(f"Membership: {ATTACKS[attack]}", "AUROC; 0.5, or the reference's, is best"), *cells])
    titles = {"model_utility": "Model utility", "forget_quality": "Forget quality", "privleak": PRIVLEAK.text}
    unmeasured = [f"{title}: {own[key]['reason']}." for key, title in titles.items() if "reason" in own.get(key, ())]
    blocks: list[Block] = [Table(columns, overall, legend=" ".join(unmeasured))]
    blocks += [_set_table(columns, [m["sets"][at] for m in measured.values()]) for at in range(len(own["sets"]))]
    return Section("Standard metrics", blocks)


def _set_table(columns: list[Cell], sets: list[Json]) -> Table:
    role, rows = sets[0]["role"], []
    for key, title in METRIC_TITLES.items():
        direction = LOWER if role in _FORGET_ROLES and key != "truth_ratio" else HIGHER
        rows += [[Cell(title, direction), *(figure_cell(own[key]) for own in sets)]] if sets[0][key] else []
    return Table(columns, rows, f"{ROLE_OPTIONS.get(role, label(role))}: {sets[0]['file']} ({sets[0]['n']:,})")


class StandardMetrics(Metric):
    option = "--metrics"

    def prepare(self, plan: Plan) -> Metric | None:
        from audit.metrics.standard.measure import MetricSets

        if not plan.settings.measures.wants_metrics:
            return None
        plan.check_all_can(Capability.likelihoods, self.option)
        return sets if (sets := MetricSets(plan)).entries else None

    def summarise(self, model: str, probes: pd.DataFrame, table: pd.DataFrame | None, reference: str | None) -> Json:
        return {} if table is None else {"metrics": metric_figures(table, model, reference)}

    def section(self, model: str, stored: StoredRun) -> Section | None:
        return metrics_section(model, stored.summary)
