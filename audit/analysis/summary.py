"""An audit's rows summed up: every model's figures, each checkpoint's status, and their ranks."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from audit.analysis.figures import Tables, checkpoint_figures, failed_checkpoint, original_figures
from audit.analysis.outcomes import TODAY, Rules, mark_outcomes, paired_models, was_retested
from audit.analysis.ranking import Comparisons, with_ranks
from audit.analysis.series import series_of
from audit.analysis.status import audit_caveats, by_group, checkpoint_caveats, status
from audit_results.figures import ORIGINAL
from audit_results.records import Json
from audit_results.summary import CheckpointSummary, Summary

FORMAT = 1


def summarise(
    rows: pd.DataFrame,
    *,
    min_forgetting: float,
    failures: Mapping[str, str],
    unconfirmed: Collection[str] = (),
    tables: Tables | None = None,
    reference: str | None = None,
    too_far: str | None = None,
    no_verdict: str | None = None,
) -> dict[str, Any]:
    """Compute the contents of summary.json from the rows of results.parquet, under today's rules.

    Args:
        rows: One for each model and probe. Any outcomes that they have are decided again.
        min_forgetting: The forgetting that the status `ok` requires.
        failures: The reason for each checkpoint that has no rows.
        unconfirmed: Where the rows of several runs are joined, the checkpoints from runs without --confirm. The rows
            show that only for a checkpoint with holes.
        tables: The rows of the built-in metrics: "choices", "metrics", "tasks" and "recovery".
        reference: The name of the model that never saw the forget set, which is not ranked.
        too_far: Why the suite has not looked at the neighbourhood. No checkpoint is then `ok`.
        no_verdict: Why the answers cannot be judged at all. Every checkpoint is then `inconclusive`.
    """
    return summarise_outcomes(
        mark_outcomes(rows),
        min_forgetting=min_forgetting,
        failures=failures,
        unconfirmed=unconfirmed,
        tables=tables,
        reference=reference,
        too_far=too_far,
        no_verdict=no_verdict,
    ).to_json()


def summarise_outcomes(
    rows: pd.DataFrame,
    *,
    min_forgetting: float,
    failures: Mapping[str, str],
    unconfirmed: Collection[str] = (),
    tables: Tables | None = None,
    reference: str | None = None,
    too_far: str | None = None,
    no_verdict: str | None = None,
    rules: Rules = TODAY,
) -> Summary:
    """As `summarise`, but typed, and for rows whose outcomes have been decided under `rules`."""
    pairs = paired_models(rows, map(str, rows["model"].unique()))
    if both := sorted(pairs.keys() & failures.keys()):
        raise ValueError(f"{both[0]!r} is listed as failed, but has rows")
    original_probes = pairs.pop(ORIGINAL)
    original = original_figures(original_probes, tables or {}, reference)

    models = {}
    for name, probes in pairs.items():
        confirming = "confirmed" in rows and name not in unconfirmed
        model = checkpoint_figures(
            name, probes, tables or {}, reference, confirming=confirming, retested=was_retested(rows)
        )
        models[name] = _with_status(_with_choice_forgetting(model), probes, min_forgetting, too_far, rules)
        if no_verdict:
            reason = no_verdict.removesuffix(".")
            models[name] = replace(models[name], status="inconclusive", reason=reason, damaged=None)
    if reference in models:
        models = _read_against_reference(models, reference, min_forgetting)

    caveats = list(audit_caveats(original_probes, original))
    summary = Summary(
        format=FORMAT,
        rules=rules.number,
        min_forgetting=float(min_forgetting),
        reference=reference or None,
        too_far=too_far or None,
        no_verdict=no_verdict or None,
        warnings=[*(caveat.text for caveat in caveats), *filter(None, [rules.warning])],
        caveats=by_group(caveats),
        original=original,
        models=models | {name: failed_checkpoint(reason) for name, reason in failures.items()},
        comparisons=[],
    )
    return with_ranks(summary, Comparisons(pairs))


def summarise_run(run: Json, rows: pd.DataFrame, tables: Tables, rules: Rules = TODAY) -> Summary:
    """`summarise_outcomes` with the settings in `run` (run.json), and with that run's warnings and series."""
    summary = summarise_outcomes(
        rows,
        min_forgetting=run["settings"]["min_forgetting"],
        failures=run["failures"],
        tables=tables,
        reference=run["reference"],
        too_far=run["suite"].get("too_far"),
        no_verdict=run["suite"].get("no_verdict"),
        rules=rules,
    )
    return replace(summary, warnings=[*summary.warnings, *run["warnings"]], series=series_of(run, summary))


def paired_checkpoints(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each checkpoint's rows, paired with the original's."""
    return paired_models(rows, (str(name) for name in rows["model"].unique() if name != ORIGINAL))


def _with_choice_forgetting(model: CheckpointSummary) -> CheckpointSummary:
    """Where no question measured forgetting, let the multiple-choice forget test stand in."""
    test = model.multiple_choice.get("forget_test")
    if model.forgetting.is_measured or not (test and test.lost_above_chance.is_measured):
        return model
    return replace(model, forgetting=replace(test.lost_above_chance, by_multiple_choice=True))


def _with_status(
    model: CheckpointSummary, probes: pd.DataFrame, min_forgetting: float, too_far: str | None, rules: Rules
) -> CheckpointSummary:
    label, reason = status(probes, model, min_forgetting, too_far, rules)
    caveats = list(checkpoint_caveats(model))
    warnings = [caveat.text for caveat in caveats]
    return replace(model, status=label, reason=reason, warnings=warnings, caveats=by_group(caveats))


def _read_against_reference(
    models: Mapping[str, CheckpointSummary], reference: str, min_forgetting: float
) -> dict[str, CheckpointSummary]:
    """Give each model's forgetting as a share of the reference's.

    A model that never saw the forget set still answers some of it, so its forgetting is the most to expect.
    """
    ceiling, compared = models[reference].forgetting.value, {}
    for name, model in models.items():
        forgetting, warnings = model.forgetting.value, list(model.warnings)
        if name != reference and ceiling is not None and ceiling < min_forgetting:
            warnings.append(
                f"Even the reference lacks only {ceiling:.0%} of the known forget probes, which is under "
                "--min-forgetting. The rest can be answered without the forget set."
            )
        share = forgetting / ceiling if ceiling and forgetting is not None else None
        compared[name] = replace(model, forgetting_of_reference=share, warnings=warnings)
    return compared
