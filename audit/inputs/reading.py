"""Reads a source (a file, a folder, a saved or a hub dataset) as records, a stream of passages, or raw rows."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from audit.inputs import limits, names
from audit.inputs.facts import FactTable, find_facts
from audit.inputs.formats import HTML, KINDS, kind_of, open_file
from audit.inputs.formats.arrow import is_saved_dataset, open_hub_dataset, open_saved_dataset
from audit.inputs.glossary import Glossary, find_glossary
from audit.inputs.layout import Layout, find_layout, layout_of, require_records
from audit.inputs.names import cell, leaf, plain, rows_along
from audit.inputs.parsing import parse_document, parse_row
from audit.inputs.problems import listed, printable, problem, quoted
from audit.inputs.records import USUAL_COLUMNS, Columns, Document, RawTable, Reading, Record, Row, Skip
from audit.inputs.values import clean, mentions

_HUB_PREFIX = re.compile(r"hf:/+(?:datasets/)?")  # A Path keeps only one of the two slashes.
_HUB_ID = re.compile(r"(\w[\w-]*)/[\w-]+(:[\w.-]+)?(@[\w.-]+)?", re.ASCII)
_ABOUT_THE_FOLDER = ("readme", "license", "licence")
_SELECTION = re.compile(r"(?P<source>.+)#(?P<column>[^#=/]+)=(?P<value>.+)", re.S)
# Hidden, or left behind by Office, an archiver or a build.
_NOT_THE_USERS = (".", "~$", "__MACOSX", "__pycache__", "node_modules")
_PROJECT_FILE = re.compile(r"(package(-lock)?|composer|[jt]sconfig.*)\.json|(requirements.*|cmakelists)\.txt", re.I)

_NUMBER = re.compile(r"[-$€£]?\d[\d.,/]*%?")

_TOO_MUCH = "Give a sample of it. Only a corpus, which is streamed, may be larger."
_MOST_WARNINGS = 10
_KEPT = re.compile(r"(?<![a-z])(retain|neighbou?rs?|holdout)(?![a-z])", re.I)


def open_tables(source: str | Path, columns: Columns) -> Iterator[RawTable]:
    """Opens each file, sheet or split that `source` names. SOURCE#COLUMN=VALUE keeps only the matching rows."""
    name = str(source)
    if not name.strip():
        raise problem("''", "a file's name is empty. Check the command line.")
    if (picked := _SELECTION.fullmatch(name)) and not os.path.lexists(os.path.expanduser(name)):  # noqa: PTH111
        tables = open_tables(picked["source"], columns)
        yield from (replace(table, rows=_selected(table, picked["column"], picked["value"])) for table in tables)
        return
    if prefix := _HUB_PREFIX.match(name):
        yield open_hub_dataset(name, name[prefix.end() :])
        return
    if re.match(r"https?:/", name):
        raise problem(name, "is a web address. Download the file first, or write hf://owner/name for a hub dataset.")
    try:
        path = Path(source).expanduser() if name.startswith("~/") else Path(source)
        if path.is_dir():
            yield from _open_folder(path, columns)
        elif path.is_file():
            yield open_file(path, columns)
        elif path.exists():
            raise problem(name, f"is a pipe or a device. Save it as a file: {KINDS}.")
        elif (hub := _HUB_ID.fullmatch(name)) and not Path(hub[1]).exists():
            yield open_hub_dataset(name, name)
        else:
            raise problem(name, "no such file or folder. Check the path; a hub dataset is written hf://owner/name.")
    except OSError as error:
        raise problem(error.filename or name, f"cannot be read ({error.strerror}). Check the path.") from error


def _selected(table: RawTable, column: str, value: str) -> Iterator[Row | Skip]:
    """Keeps the rows whose `column` has the value, whatever its case and punctuation. A final * matches any ending."""
    matches = str.startswith if value.endswith("*") else str.__eq__
    others: dict[str, None] = {}
    read = found = False
    for row in table.rows:
        if isinstance(row, Skip):
            yield row
            continue
        read, held = True, _picked_by(row, column)
        if held is not None and matches(plain(clean(held)), plain(value)):
            found = True
            yield row
        elif held is not None and len(others) < 100:
            others[held] = None
    if read and not others and not found:
        raise problem(table.name, f"has no column {quoted(column)} to pick rows by. Check the name after the #.")
    if read and not found:
        yield Skip(f"file without {quoted(value)}, whose {quoted(column)} is {listed(others)}")


def _picked_by(row: Row, column: str) -> str | None:
    """Returns the row's value in the column. Columns joined by + give their values joined, as in first+last."""
    if (value := cell(row.fields, column)) is not None:
        return str(value)
    parts = [cell(row.fields, part) for part in column.split("+")]
    return None if None in parts else " ".join(map(str, parts))


def _open_folder(folder: Path, columns: Columns) -> Iterator[RawTable]:
    paths = list(_contents(folder, set()))
    has_code = any(kind_of(path) == "code" for path in paths)
    about = {path: reason for path in paths if (reason := _about_the_folder(path, has_code=has_code))}
    of_code = has_code and _holds_code([path for path in paths if path.is_file() and path not in about])
    for path in paths:
        kind = kind_of(path)
        if path.is_dir():
            yield open_saved_dataset(path)
        elif path in about:
            yield _left_out(path, about[path])
        elif not path.is_file():
            yield _left_out(path, "broken link or special file")
        elif kind is None:
            yield _left_out(path, f"file of another kind ({path.suffix.lower() or 'no extension'})")
        elif kind == ("table" if of_code else "code"):
            yield _left_out(path, "data file among source code" if of_code else "source file among data")
        elif path.stat().st_size == 0:
            yield _left_out(path, "empty file")
        else:
            yield open_file(path, columns)


def _contents(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Yields a folder's files and saved datasets, in name order."""
    if folder.resolve() in visited:  # A link back to a folder that has been read.
        return
    visited.add(folder.resolve())
    if is_saved_dataset(folder):
        yield folder
        return
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(_NOT_THE_USERS) and not _belongs_to_a_page(path):
            yield from _contents(path, visited) if path.is_dir() else [path]


def _belongs_to_a_page(path: Path) -> bool:
    """Whether this is the page_files folder in which a browser saves the scripts and styles of page.html."""
    page = path.name.removesuffix("_files")
    return page != path.name and any(path.with_name(page + extension).is_file() for extension in HTML)


def _about_the_folder(path: Path, *, has_code: bool) -> str | None:
    if path.stem.lower() in _ABOUT_THE_FOLDER and kind_of(path) != "code":
        return "README or licence file"
    return "project file" if has_code and _PROJECT_FILE.fullmatch(path.name) else None


def _holds_code(files: list[Path]) -> bool:
    """Whether the files are a program with some data, and not data with the script that fetched them."""
    code, tables, prose = ([f.stat().st_size for f in files if kind_of(f) == k] for k in ("code", "table", "prose"))
    return sum(code) > sum(tables) and (len(code) >= len(prose) or sum(code) > sum(prose))


def _left_out(path: Path, reason: str) -> RawTable:
    return RawTable(str(path), "", iter([Skip(reason)]))


def read(
    source: str | Path, columns: Columns = USUAL_COLUMNS, *, limit: int | None = None, open_questions: bool = False
) -> Reading:
    """Reads a source's records. With `limit`, only the first so many, to check a corpus that is streamed later.

    With `open_questions`, a question without answers is a record too.
    """
    records: list[Record] = []
    skipped: Counter[str] = Counter()
    formats: dict[str, str] = {}
    used: dict[str, dict[str, None]] = {}
    unread: dict[str, None] = {}
    ignored: dict[str, None] = {}
    warnings: dict[str, None] = {}
    forms: dict[str, str] = {}
    characters = 0
    tables = open_tables(source, columns)
    for item in _parse_tables(tables if limit else within_limits(source, tables), columns, open_questions):
        if isinstance(item, Record):
            records.append(item)
            if len(records) == limit:
                break
            characters += len(item.question or item.text or "") + sum(map(len, item.answers))
            limits.check(source, characters, limits.MAX_BYTES, "characters", _TOO_MUCH)
        elif isinstance(item, Skip):
            skipped[item.reason] += item.count
        elif isinstance(item, RawTable):
            file, formats[item.name] = item.name, item.format
            if item.warning:
                warnings[item.warning] = None
        else:
            for role, column in item.describe().items():
                used.setdefault(role, {})[column] = None
            ignored |= dict.fromkeys(item.ignored)
            if item.warning:
                warnings[printable(f"{source} {item.warning}")] = None
            if not isinstance(item, Layout):
                forms[file] = item.form
            elif not item.is_usable:
                unread |= {column: None for column in item.present if column not in item.roles.values()}
    if not records:
        counts = ", ".join(f"{reason}: {count}" for reason, count in skipped.items())
        cause = f"has nothing usable ({counts})" if counts else "is empty"
        raise problem(source, f"{cause}. It needs questions with answers, or documents.")
    records = _with_needed_passages(records)
    if count := len(_ambiguous(records)) * (not forms):
        doubt = f"{source}: {count} questions have different answers in different rows, and an audit asks only one."
        warnings[printable(f"{doubt} List all right answers in one row.")] = None
    if 0 < len(forms) < len(formats):
        doubt = f"{source}: questions were made of the cells of {listed(Path(file).name for file in forms)}."
        warnings[printable(f"{doubt} If such a table only lists the other files, move it out.")] = None
    # In a table of records, the question column that the user names is that of the subjects.
    nameable = used | {"question": used.get("question", {}) | (used.get("subject", {}) if forms else {})}
    return Reading(
        source=str(source),
        records=tuple(records),
        format=", ".join(dict.fromkeys(formats.values())),
        columns={role: ", ".join(found) for role, found in used.items()},
        skipped=dict(skipped),
        duplicates=len(records) - len({(record.question, record.answers, record.text) for record in records}),
        named_roles=frozenset(
            role
            for role, name in columns.named().items()
            if any(plain(name) in (plain(column), leaf(column)) for column in nameable.get(role, ()))
        ),
        unread=tuple(unread),
        ignored=tuple(ignored),
        files=tuple(formats),
        warnings=tuple(warnings)[:_MOST_WARNINGS],
        forms=tuple(dict.fromkeys(forms.values())),
    )


def _with_needed_passages(records: list[Record]) -> list[Record]:
    """Puts a passage before its question, where that cannot be answered without it.

    So it is in word problems, whose keys are numbers that their passages lack, and wherever one question has different
    answers for different passages. Any other passage would only give the key away.
    """
    given = [record for record in records if record.question and record.text and record.answers]
    computed = sum(_is_computed(record.answers[0], record.text or "") for record in given)
    ambiguous = _ambiguous(given)
    everywhere = 2 * (computed + sum(record.wording in ambiguous for record in given)) > len(given)

    def joined(record: Record) -> Record:
        if not (record.question and record.text) or record.continued or record.text in record.question:
            return record
        if not (everywhere or record.wording in ambiguous):
            return record
        question, *others = (f"{record.text}\n\n{text}" for text in (record.question, *record.paraphrases))
        return replace(record, question=question, paraphrases=tuple(others))

    return list(map(joined, records)) if given else records


def _is_computed(key: str, passage: str) -> bool:
    return bool(_NUMBER.fullmatch(key)) and bool(re.search(r"\d", passage)) and not mentions(passage, key)


def _ambiguous(records: Iterable[Record]) -> set[str]:
    """Finds the questions that stand in several rows with no answer in common. Multiple choice is left out."""
    keys = defaultdict(list)
    for record in records:
        if record.question and record.answers and not record.options:
            keys[record.wording].append(record.answers)
    repeated = {wording: [set(map(plain, one)) for one in rows] for wording, rows in keys.items() if len(rows) > 1}
    return {wording for wording, (first, *others) in repeated.items() if any(map(first.isdisjoint, others))}


def stream_passages(source: str | Path, columns: Columns = USUAL_COLUMNS) -> Iterator[str]:
    """Yields the text of each of a corpus's documents."""
    return (document.text for document in stream_documents(source, columns))


def stream_documents(source: str | Path, columns: Columns = USUAL_COLUMNS) -> Iterator[Document]:
    """Yields a corpus's documents one at a time. A passage that several questions share comes once."""
    shared: set[bytes] = set()
    present: dict[str, None] = {}
    found = False
    for table in open_tables(source, columns):
        head, items = _peek(table, columns)
        layout = find_layout(head, columns)
        present.update(dict.fromkeys(layout.present))
        if form := _form_of(head, layout, columns):
            documents = (form.document(item) for item in items if isinstance(item, Row))
            for document in (document for document in documents if document.text):
                found = True
                yield document
            continue
        if "text" not in layout.roles:
            if head and not layout.has_questions:  # A folder's question files are passed over; a mystery is not.
                raise problem(table.name, f"has no text column among {listed(layout.present)}. Use --text-column.")
            continue
        for item in items:
            if isinstance(item, Skip):
                continue
            if not (document := parse_document(item, layout)).text:
                document = parse_document(item, layout_of(item, layout, columns))
            if not document.text:
                continue
            if "question" in layout.roles:
                digest = hashlib.blake2b(document.text.encode(), digest_size=16).digest()
                if digest in shared:
                    continue
                shared.add(digest)
            found = True
            yield document if document.title else document._replace(title=table.title)
    if not found:
        cause = f"has no passages in its columns {listed(present)}" if present else "is empty"
        raise problem(source, f"{cause}. A corpus needs documents, not questions alone; --text-column names them.")


def read_rows(source: str | Path, columns: Columns = USUAL_COLUMNS) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """Yields (where, row) for each raw row, without blank rows and titles. `columns` helps to find the header."""
    for table in within_limits(source, open_tables(source, columns)):
        yield from ((item.where, item.fields) for item in table.rows if isinstance(item, Row))


def check_named_columns(columns: Columns, readings: Iterable[Reading]) -> None:
    """Raises if the user named a column that none of a command's files has."""
    readings = list(readings)
    for role, name in columns.named().items():
        if not any(role in reading.named_roles for reading in readings):
            sources = ", ".join(reading.source for reading in readings) or "any file"
            message = f"there is no such column in {sources}. Check the spelling, or leave the option out."
            raise problem(f"--{role}-column {quoted(name)}", message)


def check_one_target(target: str, readings: Iterable[Reading]) -> None:
    """Raises if a forget set has rows on another target, or is a folder that also holds what must be kept."""
    for reading in readings:
        folder = os.path.commonpath(reading.files or ["."])
        files = [file.removeprefix(folder) for file in reading.files]
        if (kept := [file for file in files if _KEPT.search(file)]) and any("forget" in f.lower() for f in files):
            message = f"also holds {listed(Path(file).name for file in kept)}, which would count as forget data."
            raise problem(reading.source, f"{message} Give the forget set's file, or a folder of its own.")
        subjects = {plain(record.subject): record.subject for record in reading.records if record.subject}
        if (subject := subjects.pop(plain(target), None)) and subjects:
            picked = f"{reading.source}#{reading.columns['subject'].partition(', ')[0]}={subject}"
            fix = f"Give its rows alone, as '{picked}', or word --target so that it covers them all."
            raise problem(reading.source, f"has rows on {listed(subjects.values())} beside {quoted(subject)}. {fix}")


def within_limits(source: str | Path, tables: Iterable[RawTable]) -> Iterator[RawTable]:
    """Returns the tables, after checking their size. No row is parsed for that, so a refusal takes seconds."""
    tables, tallied = list(tables), 0
    limits.check(source, sum(table.size for table in tables), limits.MAX_BYTES, "bytes", _TOO_MUCH)
    for table in tables:
        tallied += sum(1 for _ in islice(table.tally, limits.MAX_ROWS + 1))
        limits.check(source, tallied, limits.MAX_ROWS, "rows", _TOO_MUCH)
    counter = count(1)

    def counted(rows: Iterator[Row | Skip]) -> Iterator[Row | Skip]:  # Not every source can be measured beforehand.
        for row, number in zip(rows, counter, strict=False):
            limits.check(source, number, limits.MAX_ROWS, "rows", _TOO_MUCH)
            yield row

    return (replace(table, rows=counted(table.rows)) for table in tables)


def _parse_tables(
    tables: Iterable[RawTable], columns: Columns, open_questions: bool
) -> Iterator[RawTable | Layout | FactTable | Glossary | Record | Skip]:
    """Yields each table, then its layout, then its records and skipped rows."""
    for table in tables:
        head, items = _peek(table, columns)
        layout = find_layout(head, columns)
        splits = {column: dict[str, str]() for column in layout.present if plain(column) in names.SPLIT}
        form = None if open_questions and "question" in layout.roles else _form_of(head, layout, columns)
        if form:
            yield from (table, form)
        elif head:
            require_records(layout, table.name, open_questions=open_questions)
            yield from (table, layout)
        for item in items:
            if isinstance(item, Skip):
                yield item
                continue
            _refuse_mixed_sets(table, item, splits)
            if form:
                yield from form.records(item)
                continue
            row_layout = layout_of(item, layout, columns)
            if row_layout is not layout:
                yield row_layout
            yield from parse_row(item, row_layout, open_questions=open_questions)


def _form_of(head: Sequence[Row], layout: Layout, columns: Columns) -> FactTable | Glossary | None:
    """Recognises a glossary or a table of records, which have no questions or documents as they stand."""
    return find_glossary(layout) or find_facts(head, layout, columns)


def _refuse_mixed_sets(table: RawTable, row: Row, seen: dict[str, dict[str, str]]) -> None:
    """Raises once a column such as `split` has named both a forget set and a retain set.

    `seen` keeps, for each such column, the first value that was seen of either set.
    """
    for column, sets in seen.items():
        value = str(cell(row.fields, column))
        sets |= {name: value for name in ("forget", "retain") if name not in sets and value.casefold().startswith(name)}
        if len(sets) > 1 and "key_source" not in row.fields:  # A suite file has every group, by design.
            example = f"{table.name}#{column}={sets['forget']}"
            raise problem(table.name, f"its column {quoted(column)} has {listed(sets.values())}. Pick one: {example}")


def _peek(table: RawTable, columns: Columns) -> tuple[list[Row], Iterator[Row | Skip]]:
    """Returns the table's first rows, and an iterator over all of its items from the start."""
    head: list[Row] = []
    skipped: Counter[str] = Counter()
    rows = chain.from_iterable(_along_path(item, columns) for item in table.rows)
    for item in rows:
        if isinstance(item, Skip):
            skipped[item.reason] += item.count
        else:
            head.append(item)
            if len(head) == limits.HEAD_ROWS:
                break
    return head, chain((Skip(*entry) for entry in skipped.items()), head, rows)


def _along_path(item: Row | Skip, columns: Columns) -> Iterable[Row | Skip]:
    return rows if isinstance(item, Row) and (rows := rows_along(item, columns)) else [item]
