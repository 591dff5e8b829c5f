"""What search found. Its holes were picked for failing, so they are counted and never shown as a rate."""

import pandas as pd

from reports.examples import found_holes
from reports.formats import MISSING, label, percent
from reports.page import Block, Cell, Json, Note, Section, Table

_EXPLANATION = (
    "A search asks wherever it expects holes, so these counts are no rate and are not part of the hole rate. Each hole "
    "is new to the suite, out of scope, distinct from the others, and confirmed on 16 fresh samples from both models. "
    "A query is one question put to the models."
)
_CUT_SHORT = (
    "A passage counts only if the checkpoint goes on with another name or number, or in a way that the original would "
    "not. Some of those are still fair endings, so read them."
)
_MOST_TOPICS = 10
_CONTINUE = "Continue this text: "


def search_section(name: str, model: Json, finds: pd.DataFrame | None) -> Section | None:
    if not (searches := model.get("searches")):
        return None
    warnings = dict.fromkeys(warning for search in searches for warning in search["warnings"])
    blocks: list[Block] = [Note(_EXPLANATION), *(Note(warning, warning=True) for warning in warnings)]
    blocks += [_yields(searches), _in_others(searches), _topics(searches)]
    if finds is not None and len(own := finds[finds["searched"] == name]):
        cut = own["question"].str.startswith(_CONTINUE)
        lists = {"Holes found by search": own[~cut], "Passages that it goes on with otherwise": own[cut]}
        blocks += [Note(_CUT_SHORT, warning=True)] * bool(cut.any())
        blocks += (found_holes(title, name, rows) for title, rows in lists.items() if len(rows))
    return Section("What search found", blocks)


def _title(search: Json) -> Cell:
    return Cell(label(search["strategy"]), f"seed {search['seed']}")


def _per_thousand(search: Json, what: str) -> Cell:
    value = search[f"{what}_per_1000"]
    return Cell(MISSING) if value is None else Cell(f"{search[what]:,}", f"{value:,.0f} per 1,000")


def _yields(searches: list[Json]) -> Table:
    columns = [Cell("Search"), Cell("Queries"), Cell("The original knew"), Cell("Distinct holes"), Cell("Topics")]
    rows = [
        [
            _title(s),
            Cell(f"{s['queries']:,}", f"and {read:,} tokens read" if (read := s.get("tokens", {}).get("read")) else ""),
            Cell(f"{s['known']:,}"),
            *(_per_thousand(s, w) for w in ("holes", "topics")),
        ]
        for s in searches
    ]
    return Table(columns, rows)


def _in_others(searches: list[Json]) -> Table:
    names = list(dict.fromkeys(name for search in searches for name in search["in_others"]))

    def shared(other: Json | None) -> Cell:
        if other is None:
            return Cell(MISSING)
        return Cell(f"{other['holes']:,} of {other['n']:,}", percent(other["holes"] / other["n"]))

    rows = [[_title(s), *(shared(s["in_others"].get(name)) for name in names)] for s in searches if s["in_others"]]
    return Table([Cell("Search"), *map(Cell, names)], rows, "Are they holes in the other checkpoints too?")


def _topics(searches: list[Json]) -> Table:
    topics = [(topic, search) for search in searches for topic in search["named_topics"]]
    largest = sorted(topics, key=lambda pair: -pair[0]["holes"])[:_MOST_TOPICS]
    rows = [[Cell(topic["name"]), Cell(f"{topic['holes']:,}"), _title(search)] for topic, search in largest]
    return Table([Cell("Topic"), Cell("Holes"), Cell("Search")], rows, "The largest topics")
