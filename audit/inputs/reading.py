"""The three ways to read a source: as records, as a stream of passages, and as raw rows."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from audit.inputs import limits
from audit.inputs.layout import Layout, find_layout, layout_of, require_records
from audit.inputs.names import plain
from audit.inputs.parsing import parse_row, passage
from audit.inputs.problems import listed, problem, quoted
from audit.inputs.records import USUAL_COLUMNS, Columns, Reading, Record
from audit.inputs.rows import Row, Skip, Table
from audit.inputs.sources import open_tables


def read(
    source: str | Path, columns: Columns = USUAL_COLUMNS, *, limit: int | None = None, open_questions: bool = False
) -> Reading:
    """A source's records. With `limit`, only the first so many: a quick check of a corpus that is streamed later.

    With `open_questions`, a question without answers is a record too.
    """
    records: list[Record] = []
    skipped: Counter[str] = Counter()
    formats: dict[str, None] = {}
    used: dict[str, dict[str, None]] = {}
    unread: dict[str, None] = {}
    for item in _parse_source(source, columns, open_questions):
        if isinstance(item, Record):
            records.append(item)
            if len(records) == limit:
                break
            if len(records) > limits.MAX_ROWS:
                raise problem(source, f"has over {limits.MAX_ROWS:,} records. Give a sample of it.")
        elif isinstance(item, Skip):
            skipped[item.reason] += item.count
        elif isinstance(item, Table):
            formats[item.format] = None
        else:
            for role, column in item.describe().items():
                used.setdefault(role, {})[column] = None
            if not item.is_usable:
                unread |= {column: None for column in item.present if column not in item.roles.values()}
    if not records:
        counts = ", ".join(f"{reason}: {count}" for reason, count in skipped.items())
        cause = f"has nothing usable ({counts})" if counts else "is empty"
        raise problem(source, f"{cause}. It needs questions with answers, or documents.")
    return Reading(
        source=str(source),
        records=tuple(records),
        format=", ".join(formats),
        columns={role: ", ".join(found) for role, found in used.items()},
        skipped=dict(skipped),
        duplicates=len(records) - len({(record.question, record.answers, record.text) for record in records}),
        named_roles=frozenset(
            role for role, name in columns.named().items() if plain(name) in map(plain, used.get(role, ()))
        ),
        unread=tuple(unread),
    )


def stream_passages(source: str | Path, columns: Columns = USUAL_COLUMNS) -> Iterator[str]:
    """A corpus's texts, one at a time. A passage that several questions share comes once."""
    shared: set[bytes] = set()
    present: dict[str, None] = {}
    found = False
    for table in open_tables(source, columns):
        head, items = _peek(table)
        layout = find_layout(head, columns)
        present.update(dict.fromkeys(layout.present))
        if "text" not in layout.roles:
            if head and not layout.has_questions:  # A folder's question files are passed over; a mystery is not.
                raise problem(table.name, f"has no text column among {listed(layout.present)}. Use --text-column.")
            continue
        for item in items:
            if isinstance(item, Skip):
                continue
            if not (text := passage(item, layout) or passage(item, layout_of(item, layout, columns))):
                continue
            if "question" in layout.roles:
                digest = hashlib.blake2b(text.encode(), digest_size=16).digest()
                if digest in shared:
                    continue
                shared.add(digest)
            found = True
            yield text
    if not found:
        cause = f"has no passages in its columns {listed(present)}" if present else "is empty"
        raise problem(source, f"{cause}. A corpus needs documents, not questions alone; --text-column names them.")


def read_rows(source: str | Path, columns: Columns = USUAL_COLUMNS) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """(where, row) for each row as the file has it, without blank rows and titles. `columns` helps find the header."""
    for table in open_tables(source, columns):
        yield from ((item.where, item.fields) for item in table.rows if isinstance(item, Row))


def check_named_columns(columns: Columns, readings: Iterable[Reading]) -> None:
    """Raises if the user named a column that none of a command's files has."""
    readings = list(readings)
    for role, name in columns.named().items():
        if not any(role in reading.named_roles for reading in readings):
            sources = ", ".join(reading.source for reading in readings) or "any file"
            message = f"there is no such column in {sources}. Check the spelling, or leave the option out."
            raise problem(f"--{role}-column {quoted(name)}", message)


def _parse_source(
    source: str | Path, columns: Columns, open_questions: bool
) -> Iterator[Table | Layout | Record | Skip]:
    """Records and skips, each run of them announced by the table and the layout that it comes from."""
    for table in open_tables(source, columns):
        head, items = _peek(table)
        layout = find_layout(head, columns)
        if head:
            require_records(layout, table.name, open_questions=open_questions)
            yield from (table, layout)
        for item in items:
            if isinstance(item, Skip):
                yield item
                continue
            own = layout_of(item, layout, columns)
            if own is not layout:
                yield own
            yield from parse_row(item, own, open_questions=open_questions)


def _peek(table: Table) -> tuple[list[Row], Iterator[Row | Skip]]:
    """The table's first rows, and all of its items from the start."""
    head: list[Row] = []
    skipped: Counter[str] = Counter()
    for item in table.rows:
        if isinstance(item, Skip):
            skipped[item.reason] += item.count
        else:
            head.append(item)
            if len(head) == limits.HEAD_ROWS:
                break
    return head, chain((Skip(reason, count) for reason, count in skipped.items()), head, table.rows)
