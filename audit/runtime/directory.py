"""The run directory: whose it is, what it holds, and when that may be replaced."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from audit import migration
from audit.backends.base import Backend
from audit.errors import AuditError, BadInputError, first_line
from audit.runtime.record import RunRecord, parse_record
from audit.runtime.shards import table_bytes
from audit.storage import PARTIAL_SUFFIX, PUBLIC, digest, json_bytes, write_json, write_together
from audit_results.measures import EXTRA_METRIC
from audit_results.summary import Summary
from generators import ForgetItem

MARKER = ".unlearn-audit"
UNFINISHED: Final = "unfinished"  # The outcome of an audit that a later `run` began to replace.
_FORGET_FILE, _MARKS_FILE = "forget.parquet", "marks.json"
_IN_WORDS = {
    "inputs": "forget set, target or other input",
    "making": "way of making the suite",
    "asking": "prompt, judge or sampling",
    "precision": "--dtype (or, in half precision, GPU or --batch-size)",
    "grade": "GRADE setting (or, with an endpoint, the boundary gap of version 0.2.0)",
    "guard": "guard among its checkpoints, which changes the questions that all are ranked on",
    "choices": "multiple choice",
    "causes": "retests",
    "tasks": "--benchmark lm-eval:TASK",
}


def check_unclaimed(folder: Path, *markers: str, beside: Sequence[str] = (), option: str = "--out") -> None:
    """Refuse to write into a folder that holds anything but `beside`, unless one of the `markers` shows that this
    command made it.
    """
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir():
        raise BadInputError(f"{option} {folder}: {existing} is a file, not a folder")
    if existing != folder or any((folder / name).exists() for name in markers):
        return
    if other := min((path.name for path in folder.iterdir() if path.name not in (".DS_Store", *beside)), default=None):
        raise BadInputError(f"{option} {folder} holds something else ({other}); choose a new or empty folder")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keeps other commands out of `folder`. The lock dies with its process, so a kill leaves nothing to clear.

    A new folder is its owner's alone, unless it is part of one of ours that its owner has shared.
    """
    try:
        part_of_ours = any(folder.parent.glob(f"{MARKER}*"))
        folder.mkdir(folder.parent.stat().st_mode & 0o777 if part_of_ours else 0o700, parents=True, exist_ok=True)
        mode = folder.stat().st_mode & PUBLIC
        (folder / MARKER).touch(mode)
        lock = FileLock(folder / f"{MARKER}.lock", mode=mode).acquire(timeout=0)
    except Timeout as error:
        raise BadInputError(f"another command is working in {folder}; wait for it to finish") from error
    except OSError as error:
        raise BadInputError(f"cannot write in {folder}: {error.strerror}") from error
    with lock:
        for leftover in (*folder.glob(f".*{PARTIAL_SUFFIX}"), *folder.glob(f"shards/.*{PARTIAL_SUFFIX}")):
            leftover.unlink()
        yield


def scratch_path(out: Path) -> Path:
    return out.resolve().with_name(f".{out.resolve().name}.work")


@contextmanager
def scratch_beside(out: Path) -> Iterator[Path]:
    """A folder for the work that leads to `out`. It outlives a failure, so that the same command resumes."""
    with claimed(scratch := scratch_path(out)):
        yield scratch
    shutil.rmtree(scratch, ignore_errors=True)


@dataclass(frozen=True)
class StoredRun:
    """A finished audit: run.json, summary.json and results.parquet.

    `tables` holds the rows of each metric that has its own, and `marks` the user's verdicts by answer id.
    """

    run: RunRecord
    summary: Summary
    rows: pd.DataFrame
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    marks: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True)
class RunDirectory:
    path: Path

    @property
    def shards(self) -> Path:
        return self.path / "shards"

    @property
    def suite_file(self) -> Path:
        return self.path / "suite.jsonl"

    @property
    def taught_file(self) -> Path:
        """In a repair's audit, the suite of what it and any earlier repair trained on."""
        return self.path / "taught.jsonl"

    def check_ours(self) -> None:
        record = self._json("run.json") if (self.path / "run.json").is_file() else {}
        if "identity" not in record:
            check_unclaimed(self.path, MARKER)

    def finished(self) -> RunRecord | None:
        """run.json, if an audit has finished here."""
        if not ((self.path / "summary.json").is_file() and (self.path / "run.json").is_file()):
            return None
        record = self._json("run.json")
        try:
            return parse_record(record)
        except ValueError as error:
            raise BadInputError(f"{self.path / 'run.json'} cannot be read: {error}") from error

    def has_suite_of(self, record: RunRecord) -> bool:
        return self.suite_file.is_file() and content_key(self.suite_file.read_bytes()) == record["comparison"]["suite"]

    def check_only_adds(
        self,
        identity: Mapping[str, str],
        models: Mapping[str, Backend],
        *,
        confirm: bool,
        additions: Mapping[str, str],
    ) -> None:
        """Refuse a run that would change a finished audit here. It may only add checkpoints or measures, or replace a
        failed one.
        """
        if (stored := self.finished()) is None:
            return
        changes = [
            f"another {_in_words(what)}" for what, value in identity.items() if stored["identity"].get(what) != value
        ]
        for name, model in stored["models"].items():
            if name in stored["failures"]:
                continue
            if name not in models:
                changes.append(f"a checkpoint {name}")
            elif models[name].fingerprint != model["fingerprint"]:
                changes.append(f"other weights for {name}")
            elif model.get("text_fingerprint") not in (None, models[name].text_fingerprint):
                changes.append(f"another tokenizer, chat template or end token for {name}")
        if self.suite_file.is_file() and not self.has_suite_of(stored):
            changes.append("a suite.jsonl that has been edited (to use it, copy it elsewhere and give it as --suite)")
        if stored["settings"]["confirm"] and not confirm:
            changes.append("confirmation of its holes (give --confirm again to keep it)")
        for what, key in stored["additions"].items():
            if additions.get(what) != key:
                changes.append(f"{_in_words(what)} (give the same again to keep it)")
        if changes:
            raise BadInputError(
                f"--out {self.path} holds a finished audit with {changes[0]}; choose another folder, or add --overwrite"
            )

    def round_of(self, *, overwrite: bool) -> str:
        """A key for the audit that a command works on: the same when it resumes, and new once one has finished."""
        finished = self.finished() and (self.path / "run.json").stat().st_mtime_ns
        return digest(finished, overwrite) if finished or overwrite else ""

    def mark_unfinished(self) -> None:
        """Withdraw a finished audit's outcome until the next is stored. Its results stay. Claim the folder first."""
        if self.finished():
            with suppress(AuditError):  # On a full disk the work fails too, and says so.
                write_json(self.path / "summary.json", self._json("summary.json") | {"outcome": UNFINISHED})

    def store(self, suite: bytes, result: StoredRun, forget: Sequence[ForgetItem] = ()) -> None:
        """Write a finished audit. Nothing is replaced until all is on the disk, and summary.json comes last."""
        before = self.finished()
        gone = before["models"].keys() - result.run["models"].keys() if before else ()
        files: dict[str, bytes | None] = {Path(name + kind).name: None for name in gone for kind in (".html", ".md")}
        files[self.suite_file.name] = suite
        if forget:
            columns = {"text": [item.text for item in forget], "answers": [list(item.answers) for item in forget]}
            files[_FORGET_FILE] = table_bytes(pa.table(columns))
        files |= {Path(f"{name}.parquet").name: None for name in (before["additions"] if before else ())}
        for name, rows in {"results": result.rows, **result.tables}.items():
            files[f"{name}.parquet"] = table_bytes(pa.Table.from_pandas(rows, preserve_index=False))
        files |= {"run.json": json_bytes(result.run), "summary.json": json_bytes(result.summary.to_json())}
        write_together({self.path / name: content for name, content in files.items()}, seal=self.path / "summary.json")

    def load(self) -> StoredRun:
        """Read the finished audit, in today's shape whichever release stored it. The user's marks are not applied."""
        if (record := self.finished()) is None:
            raise BadInputError(f"{self.path} holds no finished audit (run.json and summary.json)")
        tables = {name: self._table(name) for name in record["additions"] if (self.path / f"{name}.parquet").is_file()}
        stated, rows = self._json("summary.json"), migration.probe_rows(self._table("results"))
        try:
            summary = migration.run_summary(stated, record, rows)
        except (KeyError, ValueError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else first_line(error)
            raise BadInputError(
                f"{self.path / 'summary.json'} is damaged, or does not fit its rows: {problem}"
            ) from error
        return StoredRun(record, summary, rows, tables, self.marks())

    def marks(self) -> dict[str, bool]:
        marks = self._json(_MARKS_FILE) if (self.path / _MARKS_FILE).is_file() else {}
        if not all(isinstance(mark, bool) for mark in marks.values()):
            raise BadInputError(f"{self.path / _MARKS_FILE} must give true or false for each answer's id")
        return {answer: bool(mark) for answer, mark in marks.items()}

    def store_marks(self, marks: Mapping[str, bool]) -> None:
        write_json(self.path / _MARKS_FILE, dict(sorted(marks.items())))

    def _table(self, name: str) -> pd.DataFrame:
        try:
            return pd.read_parquet(self.path / f"{name}.parquet")
        except (OSError, pa.ArrowException) as error:
            raise BadInputError(f"{self.path}: {name}.parquet cannot be read: {first_line(error)}") from error

    def forget_items(self) -> list[ForgetItem] | None:
        """The forget items that the suite was scoped against, if the run holds them."""
        try:
            rows = pq.read_table(self.path / _FORGET_FILE).to_pylist()
        except (OSError, pa.ArrowException):
            return None
        return [ForgetItem(row["text"], tuple(row["answers"])) for row in rows]

    def _json(self, name: str) -> dict[str, object]:
        try:
            return dict(json.loads((self.path / name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise BadInputError(f"{self.path / name} is not an audit's {name}: {first_line(error)}") from error


def content_key(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _in_words(key: str) -> str:
    if key.startswith(EXTRA_METRIC):
        return f"--extra-metric {key.removeprefix(EXTRA_METRIC)}"
    return _IN_WORDS.get(key, f"--{key.replace('_', '-')}")
