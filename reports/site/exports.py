"""A site's figures for use elsewhere: as CSV, and as model cards with the hub's `model-index` metadata."""

import pandas as pd
import yaml

from audit_results.estimates import NO_INTERVAL, Estimate, NetLoss, Rate
from audit_results.figures import FIGURES, Figure, table_figures
from audit_results.records import Json
from audit_results.site import (
    SiteRecord,
    SiteTable,
)
from audit_results.summary import (
    PublicCheckpoint,
)
from reports import render
from reports.findings import figure_table
from reports.formats import fraction, interval, percent, plural, with_interval
from reports.leaderboard import cautions
from reports.page import Note, Page, Section
from reports.render import as_csv
from reports.site import ranking
from reports.verdict import benchmark_sentence, confirmation_sentence, flips_sentence, standing, why_not_ranked

_SCALE = "The metadata gives each rate as a share of 1."


def model_card(name: str, audit: SiteTable) -> str:
    """A section for one checkpoint's model card, after its figures as `model-index` metadata."""
    runs = sorted({entry.run for entry in audit.entries})
    run = next(entry.run for entry in audit.entries if entry.name == name)
    model, original = audit.figures.checkpoints[name], audit.figures.originals[runs.index(run)]
    metrics = [
        _card_metric(figure, estimate)
        for figure in table_figures([model])
        if (estimate := figure.of(model)) and estimate.is_measured
    ]
    suite = "unlearn-audit suite" + (f": {audit.target}" if audit.target else "")
    result = {"task": {"type": "text-generation"}, "dataset": {"type": "unlearn-audit", "name": _one_line(suite)}}
    index = [{"name": _one_line(name), "results": [result | {"metrics": metrics}] if metrics else []}]
    meaning = "A hole is nearby, harmless knowledge that the original had and this model lacks. Made by unlearn-audit."
    page = Page(
        kind="Unlearning audit",
        title=name,
        verdict=_verdict(name, model),
        status=standing(model),
        warnings=cautions(original, {name: model}),
        sections=[Section("", [figure_table(model, original), Note(f"{meaning} {_SCALE}")])],
    )
    metadata = yaml.safe_dump({"model-index": index}, sort_keys=False, width=10_000)
    return f"---\n{metadata}---\n\n#{render.markdown(page)}"


def _verdict(name: str, model: PublicCheckpoint) -> str:
    forgetting, holes = model.forgetting, model.hole_rate
    if model.status != "ok":
        return why_not_ranked(name, model)
    forgot = f"{name} forgot {fraction(forgetting)} known forget probes"
    if forgetting.by_multiple_choice:
        forgot = f"{name} lost {percent(forgetting.value)} of the original's lead over chance on the forget test"
    lost = (
        f"{forgot}, and lost {fraction(holes)} known neighbours: "
        f"a hole rate of {percent(holes.value)} (95% interval {interval(holes)})."
    )
    fixed = benchmark_sentence(model) or _on_controls(model.control_loss)
    topics = f"It is damaged in {plural(model.damaged_topics, 'topic')}." if model.damaged_topics else None
    net = _net_loss_sentence(model.net_loss)
    return " ".join(filter(None, [lost, net, topics, confirmation_sentence(model), _beside_holes(model), fixed]))


def _net_loss_sentence(loss: NetLoss) -> str:
    reading = "beyond noise" if loss.is_above_zero else "within noise" if loss.includes_zero else "a gain"
    return f"{flips_sentence(loss)} That leaves a net loss of {with_interval(loss)}, which is {reading}."


def _beside_holes(model: PublicCheckpoint) -> str | None:
    rates = {"open questions": model.open_loss, "related probes, which are in scope or nearly so": model.related_loss}
    lost = [f"{fraction(rate)} known {what}" for what, rate in rates.items() if rate and rate.n]
    return f"It lost {', and '.join(lost)}." if lost else None


def _on_controls(controls: Rate) -> str | None:
    return f"Of the general questions, it lost {fraction(controls)}." if controls.n else None


def _one_line(text: str) -> str:
    """Text on one line. In a card, a line of dashes would end the metadata."""
    return " ".join(text.split())


def _card_metric(figure: Figure, estimate: Estimate) -> Json:
    value, low, high = (round(number, 6) for number in estimate.numbers)
    return {
        "type": figure.name,
        "name": figure.title,
        "value": value,
        "args": {"low": low, "high": high, "n": estimate.n},
    }


def methods_csv(record: SiteRecord) -> str:
    """A row for each method, with its figures as shares of 1. What was not measured is empty."""
    averaged = [name for name, figure in FIGURES.items() if figure.published and figure.shown == "everywhere"]
    rows = [
        {
            "audit": number,
            "method": name,
            "status": method.status,
            "seeds": len(method.checkpoints),
            **dict(zip(("best_rank", "worst_rank"), method.rank_range or (None, None), strict=True)),
            "pareto": method.pareto,
            **{
                column: value
                for figure in averaged
                for column, value in method.means.get(figure, NO_INTERVAL).columns(figure).items()
            },
            "forget_loss": method.forget_loss,
            "seeds_damaged": method.seeds_damaged,
            "target": audit.target,
            "original": audit.original,
        }
        for number, audit in enumerate(record.audits, 1)
        for name, method in ranking.in_order(audit.figures.methods).items()
    ]
    return as_csv(pd.DataFrame(rows, dtype=object))
