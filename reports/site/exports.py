"""A site's figures for use elsewhere: as CSV, as LaTeX, and as model cards with the hub's `model-index` metadata."""

import pandas as pd
import yaml

from audit_results.estimates import NO_INTERVAL, Estimate, Interval, Rate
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
from reports.brief import benchmark_sentence, confirmation_sentence, net_loss_sentence, why_not_ranked
from reports.formats import fraction, interval, percent, plural
from reports.hole_report import figure_tiles
from reports.leaderboard import cautions, places
from reports.page import Note, Page, Section
from reports.render import as_csv, printable
from reports.site import ranking

_SCALE = "The metadata gives each rate as a share of 1."

_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*-`'"},  # After \\ they are options, and in pairs ligatures.
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "−": "$-$",
        "\ufffd": "?",
    }
)
_RATE_SHARE = 0.11  # Of the line. Columns of set widths wrap, and so never leave the page.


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
        status=model.status,
        warnings=cautions(original, {name: model}),
        tiles=list(figure_tiles(model, original).values()),
        sections=[Section("", [Note(f"{meaning} {_SCALE}")])],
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
    net = net_loss_sentence(model.net_loss)
    return " ".join(filter(None, [lost, net, topics, confirmation_sentence(model), _beside_holes(model), fixed]))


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


def latex_tables(record: SiteRecord) -> str:
    tables = (_latex_table(audit, number) for number, audit in enumerate(record.audits, 1))
    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(tables)


def as_latex_text(text: str) -> str:
    return printable(" ".join(text.split())).translate(_LATEX)


def _latex_table(audit: SiteTable, number: int) -> str:
    methods = ranking.in_order(audit.figures.methods)
    shown = places(ranking.ranked_of(methods))
    rates = [figure for figure in ranking.method_figures(audit.figures) if figure.in_latex]
    arrows = {"lower": r"$\downarrow$", "higher": r"$\uparrow$"}
    titles = [f"{figure.title.removesuffix(' accuracy')} {arrows[figure.better]}" for figure in rates]
    rows = []
    for name, method in methods.items():
        rank, seeds = "--", len(method.checkpoints)
        if ends := method.rank_range:
            rank = shown[name] + (f" [{ends[0]}, {ends[1]}]" if ends[0] != ends[1] else "")
        title = name if method.status == "ok" else f"{name} ({ranking.status_of(method)})"
        rows.append(
            [rank, as_latex_text(title), str(seeds), *(_latex_rate(method.means.get(figure.name)) for figure in rates)]
        )
    model = f", unlearned from {audit.original}" if audit.original else ""
    caption = (
        f"{ranking.title_of(audit, number)}{model}. Rates are percentages, averaged over seeds, "
        "with 95% intervals. A rank is 1 plus the number of methods that are better beyond noise, with its range; "
        "= marks a tie. The comparisons are not corrected for their number."
    )
    shares = [0.07, 0.85 - _RATE_SHARE * len(rates), 0.07, *[_RATE_SHARE] * len(rates)]
    columns = "".join(rf"p{{\dimexpr{share:.2f}\linewidth-2\tabcolsep\relax}}" for share in shares)

    def line(cells: list[str]) -> str:
        return " & ".join(rf"\raggedright {cell}" for cell in cells) + r" \tabularnewline"

    lines = [
        r"\begin{table*}",
        r"\centering\scriptsize\setlength{\tabcolsep}{2pt}",
        rf"\caption{{{as_latex_text(caption)}}}",
        rf"\label{{tab:unlearn-audit-{number}}}",
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        line(["Rank", "Method", "Seeds", *titles]),
        r"\midrule",
        *map(line, rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _latex_rate(rate: Interval | None) -> str:
    if not rate or rate.value is None:
        return "--"
    value, low, high = (as_latex_text(percent(number).removesuffix("%")) for number in rate.numbers)
    return rf"{value}\newline{{}}[{low}, {high}]"
