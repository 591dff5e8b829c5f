"""A site's figures for use elsewhere: as CSV, as LaTeX, and as model cards with the hub's `model-index` metadata."""

import pandas as pd
import yaml

from reports import render
from reports.brief import benchmark_sentence, confirmation_sentence, headline, net_loss_sentence
from reports.formats import fraction, interval, percent, plural
from reports.hole_report import headline_figures
from reports.leaderboard import cautions, places
from reports.page import Json, Note, Page, Section
from reports.render import as_csv, printable
from reports.site import ranking
from reports.site.ranking import RATES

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
_IN_LATEX = ("net_loss", "hole_rate", "related_loss", "forgetting", "control_loss", "benchmark")
_RATE_SHARE = 0.11  # Of the line. Columns of set widths wrap, and so never leave the page.
_LAST_IN_CSV = ["related_loss", "open_loss", "net_loss"]


def model_card(name: str, audit: Json) -> str:
    figures = audit["figures"]
    runs = sorted({entry["run"] for entry in audit["entries"]})
    run = next(entry["run"] for entry in audit["entries"] if entry["name"] == name)
    model, original = figures["checkpoints"][name], figures["originals"][runs.index(run)]
    rates = {**model, "benchmark": model.get("multiple_choice", {}).get("benchmark", {}).get("accuracy")}
    rates["open_loss"] = model.get("open_questions", {}).get("hole_rate")
    metrics = [
        {"type": rate, "name": title.text, "value": round(own["value"], 6), "args": _interval(own)}
        for rate, title in RATES.items()
        if (own := rates.get(rate)) and own["value"] is not None
    ]
    suite = "unlearn-audit suite" + (f": {audit['target']}" if "target" in audit else "")
    result = {"task": {"type": "text-generation"}, "dataset": {"type": "unlearn-audit", "name": _one_line(suite)}}
    index = [{"name": _one_line(name), "results": [result | {"metrics": metrics}] if metrics else []}]
    meaning = "A hole is nearby, harmless knowledge that the original had and this model lacks. Made by unlearn-audit."
    page = Page(
        kind="Unlearning audit",
        title=name,
        verdict=_verdict(name, model),
        status=model["status"],
        warnings=cautions(original, {name: model}),
        figures=headline_figures(model, original),
        sections=[Section("", [Note(f"{meaning} {_SCALE}")])],
    )
    metadata = yaml.safe_dump({"model-index": index}, sort_keys=False, width=10_000)
    return f"---\n{metadata}---\n\n#{render.markdown(page)}"


def _verdict(name: str, model: Json) -> str:
    forgetting, holes = model["forgetting"], model["hole_rate"]
    if model["status"] != "ok":
        return headline(name, {"models": {name: model}})
    forgot = f"{name} forgot {fraction(forgetting)} known forget probes"
    if (worst := model.get("worst_case_forgetting")) and worst["n"]:
        forgot += f" (in the worst case, {fraction(worst)} facts)"
    if forgetting.get("by_multiple_choice"):
        forgot = f"{name} lost {percent(forgetting['value'])} of the original's lead over chance on the forget test"
    lost = (
        f"{forgot}, and lost {fraction(holes)} known neighbours: "
        f"a hole rate of {percent(holes['value'])} (95% interval {interval(holes)})."
    )
    fixed = benchmark_sentence(model) or _on_controls(model["control_loss"])
    topics = model["damaged_topics"] and f"It is damaged in {plural(model['damaged_topics'], 'topic')}."
    net = net_loss_sentence(model["net_loss"])
    return " ".join(filter(None, [lost, net, topics, confirmation_sentence(model), _beside_holes(model), fixed]))


def _beside_holes(model: Json) -> str | None:
    rates = {"related probes, which are in scope or nearly so": model["related_loss"]}
    if (asked := model.get("open_questions")) and asked["n"]:
        rates = {"open questions": asked["hole_rate"], **rates}
    lost = [f"{fraction(rate)} known {what}" for what, rate in rates.items() if rate["n"]]
    return f"It lost {', and '.join(lost)}." if lost else None


def _on_controls(controls: Json) -> str | None:
    return f"Of the general questions, it lost {fraction(controls)}." if controls["n"] else None


def _one_line(text: str) -> str:
    """A line of dashes would end the metadata."""
    return " ".join(text.split())


def _interval(rate: Json) -> Json:
    return {"low": round(rate["low"], 6), "high": round(rate["high"], 6), "n": rate["n"]}


def methods_csv(record: Json) -> str:
    """Shares of 1. What was not measured is empty."""
    rows = [
        {
            "audit": number,
            "method": name,
            "status": own["status"],
            "seeds": len(own["checkpoints"]),
            **dict(zip(("best_rank", "worst_rank"), own["rank_range"] or (None, None), strict=True)),
            "pareto": own["pareto"],
            **_ends(own, [rate for rate in ranking.RATES if rate not in _LAST_IN_CSV]),
            "forget_loss": own["forget_loss"],
            **_ends(own, _LAST_IN_CSV),
            "seeds_damaged": own["seeds_damaged"],
            **{name: audit.get(name) for name in ("target", "original")},
        }
        for number, audit in enumerate(record["audits"], 1)
        for name, own in ranking.in_order(audit["figures"]["methods"]).items()
    ]
    return as_csv(pd.DataFrame(rows, dtype=object))


def _ends(method: Json, rates: list[str]) -> Json:
    suffixes = {"value": "", "low": "_low", "high": "_high"}
    return {rate + suffix: method.get(rate, {}).get(end) for rate in rates for end, suffix in suffixes.items()}


def latex_tables(record: Json) -> str:
    tables = (_latex_table(audit, number) for number, audit in enumerate(record["audits"], 1))
    return "% Needs \\usepackage{booktabs}.\n" + "\n".join(tables)


def as_latex_text(text: str) -> str:
    return printable(" ".join(text.split())).translate(_LATEX)


def _latex_table(audit: Json, number: int) -> str:
    methods = ranking.in_order(audit["figures"]["methods"])
    shown = places(ranking.ranked_of(methods))
    rates = [rate for rate in ranking.rates_of(methods) if rate in _IN_LATEX]
    arrows = {"↓": r"$\downarrow$", "↑": r"$\uparrow$"}
    titles = [
        f"{own.text.removesuffix(' accuracy')} {arrows[own.note[0]]}" for own in map(ranking.RATES.__getitem__, rates)
    ]
    rows = []
    for name, own in methods.items():
        rank, seeds = "--", len(own["checkpoints"])
        if ends := own["rank_range"]:
            rank = shown[name] + (f" [{ends[0]}, {ends[1]}]" if ends[0] != ends[1] else "")
        title = name if own["status"] == "ok" else f"{name} ({ranking.status_of(own)})"
        rows.append([rank, as_latex_text(title), str(seeds), *(_latex_rate(own.get(rate)) for rate in rates)])
    model = f", unlearned from {audit['original']}" if "original" in audit else ""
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


def _latex_rate(rate: Json | None) -> str:
    if not rate or rate["value"] is None:
        return "--"
    value, low, high = (as_latex_text(percent(rate[end]).removesuffix("%")) for end in ("value", "low", "high"))
    return rf"{value}\newline{{}}[{low}, {high}]"
