"""A site's tables in LaTeX, to paste into a paper."""

from collections.abc import Sequence

from audit_results.estimates import Interval
from audit_results.figures import BENCHMARK, Figure
from audit_results.site import MethodSummary, SiteRecord, SiteTable
from reports.formats import listed, percent, plural
from reports.leaderboard import places
from reports.render import printable
from reports.series import BETWEEN_STEPS, equal_forgetting
from reports.site import ranking

_PREAMBLE = r"""% Needs \usepackage{booktabs}. Define \auditcell first to set each value and its interval otherwise.
\providecommand{\auditcell}[2]{\begin{tabular}[t]{@{}c@{}}#1\\[-2pt]{\scriptsize #2}\end{tabular}}
"""
_ESCAPES = str.maketrans(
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
_ARROWS = {"lower": r"$\downarrow$", "higher": r"$\uparrow$"}
_NONE = "--"


def latex_tables(record: SiteRecord) -> str:
    """For each audit, its methods beside the original; and if steps were saved, their holes at equal forgetting."""
    tables: list[str] = []
    for number, audit in enumerate(record.audits, 1):
        tables += filter(None, [_methods_table(audit, number), _equal_forgetting_table(audit, number)])
    return "\n".join([_PREAMBLE, *tables])


def _methods_table(audit: SiteTable, number: int) -> str:
    methods = ranking.in_order(audit.figures.methods)
    place_of = places(ranking.ranked_of(methods))
    figures = [figure for figure in ranking.method_figures(audit.figures) if figure.in_latex]
    benchmarks = list(dict.fromkeys(name for run in audit.runs for name in run.benchmarks))
    rows = [["Original", *(_original_cell(figure, audit) for figure in figures)]]
    for name, method in methods.items():
        title = rf"{_text(name)}\newline{{\scriptsize {_text(_standing(method, place_of.get(name)))}}}"
        rows.append([title, *(_rate(method.means.get(figure.name)) for figure in figures)])
    caption = (
        f"{ranking.full_title(audit, number)}. Percentages, averaged over seeds, with 95% intervals. Forgetting and "
        "each loss are shares of the n questions that the original knew. A hole is a lost question near the forget "
        "set, and the net loss is holes less answers that got better. Related questions may belong to the forget set's "
        "subject, and controls are general questions. "
    )
    if BENCHMARK in figures and benchmarks:
        caption += f"The benchmark is accuracy on {listed(benchmarks)}. "
    caption += (
        "A rank is 1 plus the number of methods that are better beyond noise, with no correction for the number of "
        "comparisons; = marks a tie."
    )
    return _table(
        caption, f"unlearn-audit-{number}", [_heading(figure, audit) for figure in figures], rows[:1], rows[1:]
    )


def _equal_forgetting_table(audit: SiteTable, number: int) -> str | None:
    methods = ranking.at_forgetting(audit.figures.methods)
    if not (table := equal_forgetting("Method", methods)):
        return None
    rows = [[_text(name), *map(_rate, rates.values())] for name, rates in methods.items()]
    caption = f"{ranking.full_title(audit, number)}: the hole rate at equal forgetting, in percent. {BETWEEN_STEPS}"
    return _table(caption, f"unlearn-audit-{number}-equal", [_text(column.text) for column in table.columns[1:]], rows)


def _table(caption: str, label: str, headings: Sequence[str], *groups: Sequence[Sequence[str]]) -> str:
    """A table as wide as the text, with a rule between the `groups` of rows. Long names wrap in its first column."""

    def line(cells: Sequence[str]) -> str:
        return rf"\raggedright {' & '.join(cells)} \tabularnewline\addlinespace[2pt]"

    lines = [
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{1pt}",
        rf"\caption{{{_text(caption)}}}",
        rf"\label{{tab:{label}}}",
        r"\smallskip",
        rf"\begin{{tabular*}}{{\linewidth}}{{@{{\extracolsep{{\fill}}}}p{{0.18\linewidth}}{'c' * len(headings)}@{{}}}}",
        r"\toprule",
        line(["Method", *headings]),
        *(text for rows in groups for text in (r"\midrule", *map(line, rows))),
        r"\bottomrule",
        r"\end{tabular*}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _heading(figure: Figure, audit: SiteTable) -> str:
    """A figure's title on two lines, over the number of probes that it rests on."""
    first, _, rest = figure.title.partition(" ")
    sizes = sorted({estimate.n for model in audit.figures.checkpoints.values() if (estimate := figure.of(model))} - {0})
    size = "--".join(map(str, dict.fromkeys(sizes[:1] + sizes[-1:])))  # Runs may differ in what the original knows.
    return rf"\auditcell{{{first}\\{rest} {_ARROWS[figure.better]}}}{{$n$ = {size or 0}}}"


def _standing(method: MethodSummary, place: str | None) -> str:
    seeds = plural(len(method.checkpoints), "seed")
    if place:
        return f"rank {place}, {seeds}"
    return f"{status}, {seeds}" if (status := ranking.status_of(method)) == method.status else status


def _original_cell(figure: Figure, audit: SiteTable) -> str:
    """The original has lost nothing, by definition."""
    originals = audit.figures.originals
    if figure.loss_of:
        return "0" if originals[0].known[figure.loss_of].count else _NONE
    return _rate(next(filter(None, map(figure.of, originals)), None))


def _rate(rate: Interval | None) -> str:
    if not rate or not rate.is_measured:
        return _NONE
    value, low, high = (_text(percent(number).removesuffix("%")) for number in rate.numbers)
    return rf"\auditcell{{{value}}}{{[{low}, {high}]}}"


def _text(text: str) -> str:
    return printable(" ".join(text.split())).translate(_ESCAPES)
