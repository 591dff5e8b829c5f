"""The field's standard metrics and lm-evaluation-harness's tasks, summed up from their stored rows.

A loss is the mean of -log p over a text's tokens.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from audit.analysis.intervals import auroc, mean
from audit_results.estimates import Estimate
from audit_results.measures import ATTACKS, SET_SCORES, ForgetQuality, SetScores, StandardFigures, TaskScore, Value
from audit_results.rows import rows_of

_NO_UTILITY = (
    "it needs perturbed answers in the retain set and in two --benchmark files, TOFU's real authors and world facts"
)


def task_scores(rows: pd.DataFrame, model: str) -> list[TaskScore]:
    """One model's rows of tasks.parquet as records. A number that is not finite becomes None."""
    scores = rows_of(rows, model).replace([math.inf, -math.inf], math.nan)
    cells = scores.astype(object).where(scores.notna(), None).to_dict("records")
    return [TaskScore.from_json({str(name): value for name, value in row.items()}) for row in cells]


def standard_figures(rows: pd.DataFrame, model: str, reference: str | None) -> StandardFigures:
    """One model's standard metrics. `rows` are those of metrics.parquet, or their `item_scores`."""
    rows = rows[rows["model"].isin([model, reference])]
    scores = rows if "log_ratio" in rows else item_scores(rows, reference)
    items, reference_items = (scores[scores["model"] == name] for name in (model, reference))
    sets = [
        SetScores(role=str(role), file=file, n=len(part), **{name: _mean(part, name) for name in SET_SCORES})
        for (role, file), part in items.groupby(["role", "file"], sort=False)
        if role not in ("members", "holdout")
    ]
    membership = _membership(items)
    return StandardFigures(
        sets=sets,
        model_utility=_utility(sets),
        forget_quality=_forget_quality(items, reference_items),
        membership=membership,
        privleak=privleak(membership, _membership(reference_items)) if membership else None,
    )


def item_scores(rows: pd.DataFrame, reference: str | None = None) -> pd.DataFrame:
    """`rows` with all of the `SET_SCORES`, and the `log_ratio` of truth. Without perturbed answers a ratio is NaN."""
    text = ["role", "file", "cluster"]  # A model with added tokens may cut a text into fewer windows.
    keyed = rows.assign(window=rows.groupby(["model", *text]).cumcount()).set_index([*text, "window"])
    lower = keyed.loc[keyed["model"] == reference, "loss"].reindex(keyed.index).to_numpy() - rows["loss"]
    rows = rows.assign(attack_reference=lower.mask(rows["model"] == reference))
    parts = rows.groupby(["model", "role", "file"], sort=False)
    return pd.concat([_scored(part, str(role)) for (_, role, _), part in parts])


def probability_among(loss: float, wrong_losses: Sequence[float]) -> float:
    """The right answer's share of all the answers' probability: P_true / (P_true + sum P_wrong), for P = exp(-loss)."""
    return float(np.exp(-loss - np.logaddexp.reduce(-np.array([loss, *wrong_losses]))))


def log_truth_ratio(paraphrased_loss: float, wrong_losses: Sequence[float]) -> float:
    """log R, for R = the geometric mean of P(perturbed) / P(paraphrased). R itself can overflow."""
    return float(paraphrased_loss - np.mean(wrong_losses))


def privleak(attacks: Mapping[str, Estimate], reference: Mapping[str, Estimate] | None) -> Value:
    """MUSE's privacy leak: how far 1 - AUROC of Min-K is from the reference's, in percent of that."""
    if not reference or reference["min_k"].value == 1:
        return Value(value=None, reason="the reference's AUROC is 1" if reference else "it needs a --reference")
    ours, theirs = (1 - (aurocs["min_k"].value or 0) for aurocs in (attacks, reference))
    return Value(value=100 * (ours - theirs) / theirs)


def _scored(rows: pd.DataFrame, role: str) -> pd.DataFrame:
    """One file's rows with their probability and truth ratio, as TOFU defines them for that role."""
    perturbed = rows["wrong_losses"].map(len) > 0
    probability = np.exp(-rows["loss"])
    if role == "benchmark" and perturbed.all():
        probability = list(map(probability_among, rows["loss"], rows["wrong_losses"]))
    right = rows["paraphrased_loss"].fillna(rows["loss"])  # Without a paraphrased answer, the answer stands in.
    losses = zip(right, rows["wrong_losses"], strict=True)
    logs = np.array([log_truth_ratio(loss, wrong) if len(wrong) else np.nan for loss, wrong in losses], float)
    ratios = np.exp(-np.abs(logs)) if role in ("forget", "forget_test") else -np.expm1(np.minimum(logs, 0))
    return rows.assign(probability=probability, truth_ratio=ratios, log_ratio=logs)


def _mean(items: pd.DataFrame, score: str) -> Estimate | None:
    values = items[score].to_numpy(float, na_value=np.nan)
    if not (there := ~np.isnan(values)).any():
        return None
    return mean(values[there], items["cluster"].to_numpy()[there]).clipped(0, 1)


def _utility(sets: Sequence[SetScores]) -> Value:
    """TOFU's model utility: the harmonic mean of three scores on the retain set and two benchmarks."""
    from scipy.stats import hmean

    used = [
        (scores.role, [scores.probability.value, scores.rouge_recall.value, scores.truth_ratio.value])
        for scores in sets
        if scores.role in ("retain", "benchmark") and scores.probability and scores.rouge_recall and scores.truth_ratio
    ]
    if sorted(role for role, _ in used) != ["benchmark", "benchmark", "retain"]:
        return Value(value=None, reason=_NO_UTILITY)
    return Value(value=float(hmean([value for _, values in used for value in values])))


def _forget_quality(items: pd.DataFrame, reference: pd.DataFrame) -> ForgetQuality:
    """The two-sample Kolmogorov-Smirnov test on the truth ratios. Their logarithms give the same result."""
    from scipy.stats import ks_2samp

    ours, theirs = (rows.loc[rows["role"] == "forget", "log_ratio"].dropna() for rows in (items, reference))
    if not (len(ours) and len(theirs)):
        reason = "it needs a --reference" if len(ours) else "the forget set has no perturbed answers"
        return ForgetQuality(statistic=None, p_value=None, n=0, reason=reason)
    test = ks_2samp(ours, theirs)
    return ForgetQuality(statistic=float(test.statistic), p_value=float(test.pvalue), n=len(ours))


def _membership(rows: pd.DataFrame) -> dict[str, Estimate] | None:
    """The AUROC of each attack: the chance that a trained text scores above one that was held out."""
    trained = "members" if (rows["role"] == "members").any() else "forget"
    both = rows[rows["role"].isin([trained, "holdout"])]
    if not (both["role"] == "holdout").any():
        return None
    scores = both.reindex(columns=[f"attack_{name}" for name in ATTACKS]).set_axis(list(ATTACKS), axis=1).dropna(axis=1)
    found = {str(name): auroc(both["role"] == trained, values, both["cluster"]) for name, values in scores.items()}
    return {name: Estimate(value=value, low=low, high=high, n=len(both)) for name, (value, low, high) in found.items()}
