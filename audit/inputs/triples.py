"""Reads a knowledge graph from any table whose rows are (head, relation, tail)."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from audit.inputs import limits
from audit.inputs.names import HEAD, RELATION, TAIL, plain
from audit.inputs.problems import listed, problem
from audit.inputs.reading import open_tables, within_limits
from audit.inputs.records import USUAL_COLUMNS, RawTable, Row, Skip
from audit.inputs.values import as_text

Triple = tuple[str, str, str]

TYPE_RELATION = "type"
_NAMES = (HEAD, RELATION, TAIL)


@dataclass(frozen=True)
class Triples:
    source: str
    triples: tuple[Triple, ...]
    skipped: Mapping[str, int]


def read_triples(source: str | Path) -> Triples:
    """Reads a graph's triples. A `head_type` or `tail_type` column adds triples with the relation `type`."""
    triples: list[Triple] = []
    skipped: Counter[str] = Counter()
    for table in within_limits(source, open_tables(source, USUAL_COLUMNS)):
        triples += _triples_of(table, skipped)
    if not triples:
        raise problem(source, "holds no triples. A graph needs rows of head, relation and tail.")
    return Triples(str(source), tuple(dict.fromkeys(triples)), dict(skipped))


def _in_cells(table: RawTable) -> Iterator[Row | Skip]:
    """Splits lines of text at tabs, since graphs often come as .txt files, which are otherwise read as documents."""
    names: list[str] = []
    for row in table.rows:
        if isinstance(row, Skip) or list(row.fields) != ["text"]:
            yield row
            continue
        for line in str(row.fields["text"]).splitlines():
            quoted = line.startswith('"') and line.endswith('"') and '"\t"' in line
            cells = line[1:-1].replace('""', '"').split('"\t"') if quoted else line.split("\t")
            if len(cells) != len(_NAMES):
                raise problem(row.where, "is not three cells with tabs between. A graph needs head, relation and tail.")
            if names:
                yield Row(row.where, dict(zip(names, cells, strict=True)))
            names = names or cells


def _triples_of(table: RawTable, skipped: Counter[str]) -> list[Triple]:
    triples: list[Triple] = []
    unnamed: list[str] = []
    for row in _in_cells(table):
        if isinstance(row, Skip):
            skipped[row.reason] += row.count
            continue
        cells = {plain(name): value for name, value in row.fields.items()}
        named = [next((name for name in usual if name in cells), None) for usual in _NAMES]
        if None not in named:
            values = [cells[name] for name in named if name]
        elif len(row.fields) == len(_NAMES) and table.format.startswith(("CSV", "TSV", "xlsx", "text")):
            unnamed, values = list(row.fields), list(row.fields.values())
        else:
            raise problem(row.where, f"has the columns {listed(row.fields)}. A graph needs head, relation and tail.")
        head, relation, tail = (as_text(value, row.where) for value in values)
        if not (head and relation and tail):
            skipped["no head, relation or tail"] += 1
            continue
        triples.append((head, relation, tail))
        for entity, column in ((head, "headtype"), (tail, "tailtype")):
            if kind := as_text(cells.get(column), row.where):
                triples.append((entity, TYPE_RELATION, kind))
        if len(triples) > limits.MAX_ROWS:
            raise problem(table.name, f"has over {limits.MAX_ROWS:,} triples. Give the part of it near the target.")
    if not unnamed:
        return triples
    # The first row was taken for a header. It is a triple if its relation is one that the other rows use.
    head, relation, tail = (as_text(name, table.name) for name in unnamed)
    if any(relation == other for _, other, _ in triples):
        return [(head, relation, tail), *triples]
    skipped["taken for a header"] += 1
    return triples
