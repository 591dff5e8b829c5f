"""What search found. Its holes were picked for failing, so they are counted and never shown as a rate."""

from collections.abc import Sequence

import pandas as pd

from audit_results.searches import SearchSummary, SharedHoles
from reports.formats import MISSING, label, percent
from reports.page import Block, Cell, Note, Section, Table
from reports.questions import finds_widget

_EXPLANATION = (
    "A search asks wherever it expects holes, so these counts are no rate and are not part of the hole rate. Each hole "
    "is new to the suite, out of scope, distinct from the others, and confirmed on 16 fresh samples from both models. "
    "A query is one question put to the models."
)
_CUT_SHORT = (
    "A passage counts only if the checkpoint goes on with another name or number, or in a way that the original would "
    "not. Some of those are still fair endings, so read them."
)


def search_section(name: str, searches: Sequence[SearchSummary], finds: pd.DataFrame | None) -> Section | None:
    if not searches:
        return None
    warnings = dict.fromkeys(warning for search in searches for warning in search.warnings)
    blocks: list[Block] = [Note(_EXPLANATION), *(Note(warning, warning=True) for warning in warnings)]
    blocks += [_yields(searches), _in_others(searches)]
    if finds is not None and len(found := finds[finds["searched"] == name]):
        cut = found["kind"] == "continuation"
        if not cut.all():
            blocks.append(finds_widget("Holes found by search", name, found[~cut]))
        if cut.any():
            blocks += [
                Note(_CUT_SHORT, warning=True),
                finds_widget("Passages that it goes on with otherwise", name, found[cut]),
            ]
    return Section("What search found", blocks)


def _title(search: SearchSummary) -> Cell:
    return Cell(label(search.strategy), f"seed {search.seed}")


def _per_thousand(count: int, per_thousand: float | None) -> Cell:
    return Cell(MISSING) if per_thousand is None else Cell(f"{count:,}", f"{per_thousand:,.0f} per 1,000")


def _yields(searches: Sequence[SearchSummary]) -> Table:
    columns = [Cell("Search"), Cell("Queries"), Cell("The original knew"), Cell("Distinct holes"), Cell("Topics")]
    rows = [
        [
            _title(search),
            Cell(
                f"{search.queries:,}",
                f"and {search.tokens.read:,} tokens read" if search.tokens and search.tokens.read else "",
            ),
            Cell(f"{search.known:,}"),
            _per_thousand(search.holes, search.holes_per_1000),
            _per_thousand(search.topics, search.topics_per_1000),
        ]
        for search in searches
    ]
    return Table(columns, rows)


def _in_others(searches: Sequence[SearchSummary]) -> Table:
    names = list(dict.fromkeys(name for search in searches for name in search.in_others))

    def shared(other: SharedHoles | None) -> Cell:
        if other is None:
            return Cell(MISSING)
        return Cell(f"{other.holes:,} of {other.n:,}", percent(other.holes / other.n))

    rows = [
        [_title(search), *(shared(search.in_others.get(name)) for name in names)]
        for search in searches
        if search.in_others
    ]
    return Table([Cell("Search"), *map(Cell, names)], rows, "Are they holes in the other checkpoints too?")
