"""`audit.run`, `audit.generate` and `audit.load`: models and questions in memory, and results as DataFrames."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from functools import cached_property
from os import PathLike, fspath
from os.path import isfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from torch import nn
from transformers import PreTrainedTokenizerBase

from audit.analysis import ORIGINAL
from audit.backends.in_memory import InMemoryModel, eval_mode, unwrapped
from audit.backends.loading import Placement
from audit.commands.generate import generate_with
from audit.config import REFERENCE, AuditSettings, Hardware, SuiteSettings
from audit.errors import BadInputError, require
from audit.pipeline.audit import audit_with
from audit.pipeline.stored import gates_on, load_run
from audit.progress import warn
from audit.runtime.directory import StoredRun
from audit.runtime.executor import single_process
from audit.storage import write_whole
from reports import figures_table

Questions = str | PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any] | str]
"""A file, a DataFrame, or rows such as a `datasets.Dataset` gives. A row that is a string is a document."""

ModelOrSource = nn.Module | str | PathLike[str]
"""A causal language model in memory, with or without a PEFT adapter, or whatever the command line takes."""


def as_file(questions: Questions, file: Path) -> str:
    """The path of a file that holds these questions. Any that are in memory are written beside `file` first."""
    if isinstance(questions, str | PathLike):
        return fspath(questions)
    if isinstance(questions, Mapping):  # Such as a slice of a Dataset.
        require(
            all(isinstance(column, list) for column in questions.values()),
            f"{file.name}: a dict must hold a list per column",
        )
        questions = pd.DataFrame(questions)
    if isinstance(questions, pd.DataFrame):
        content = questions.to_json(orient="records", lines=True, date_format="iso", double_precision=15)
    else:
        given = list(questions)
        several = any(isinstance(row, PathLike) or (isinstance(row, str) and isfile(row)) for row in given[:1])  # noqa: PTH113
        require(not several, f"{file.name}: a list holds rows or documents; for several files, give their folder")
        rows = ({"text": row} if isinstance(row, str) else dict(row) for row in given)
        content = "".join(f"{json.dumps(row, default=_plain)}\n" for row in rows)
    write_whole(file := file.with_suffix(".jsonl"), content.encode())
    return str(file)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


@dataclass(frozen=True)
class Result:
    """A finished audit, as `run` and `load` return it."""

    _stored: StoredRun = field(repr=False)

    @property
    def rows(self) -> pd.DataFrame:
        """results.parquet, with any marks applied."""
        return self._stored.rows

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The audit's figures as a dictionary in the shape of summary.json, with any marks applied."""
        return self._stored.summary.to_json()

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        """The rows of each metric that has its own, such as "choices", "metrics" and "recovery"."""
        return self._stored.tables

    @property
    def rates(self) -> pd.DataFrame:
        """For each checkpoint: status, rank, and each figure with `_low`, `_high` and `_n`. NaN is not measured."""
        return figures_table(self._stored.summary)

    @property
    def holes(self) -> pd.DataFrame:
        """The rows of the holes, with `original_response`."""
        before = self.rows[self.rows["model"] == ORIGINAL].set_index("probe_id")["response"]
        holes = self.rows[self.rows["hole"]].join(before.rename("original_response"), on="probe_id")
        return holes.reset_index(drop=True)

    def tripped(self, *gates: str) -> pd.DataFrame:
        """The gates that trip, as `--fail-if` reads them: `gate`, `model` and `reason`."""
        tripped = [result.to_json() for result in gates_on(self._stored, gates) if result.tripped]
        return pd.DataFrame(tripped, columns=["gate", "model", "reason"])


def load(run: str | PathLike[str]) -> Result:
    """Reads a run directory, and needs no model."""
    return Result(load_run(Path(run)))


def run(
    original: ModelOrSource,
    unlearned: ModelOrSource | Mapping[str, ModelOrSource],
    forget: Questions,
    *,
    tokenizer: PreTrainedTokenizerBase | None = None,
    suite: Questions | None = None,
    retain: Questions | None = None,
    reference: ModelOrSource | None = None,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Audits in this process alone. Models in memory need `tokenizer`, stay where they are, and are not changed.

    `options` are the other fields of `SuiteSettings`, such as `target`, and of `AuditSettings`, such as `confirm` and
    `asking`. With `out`, the run directory and its reports are kept there.
    """
    making = {item.name: options.pop(item.name) for item in fields(SuiteSettings) if item.name in options}
    options |= {"calibration": Path(options["calibration"])} if options.get("calibration") else {}
    audited = dict(unlearned) if isinstance(unlearned, Mapping) else {"unlearned": unlearned}
    models = {ORIGINAL: original, **audited, **({} if reference is None else {REFERENCE: reference})}
    held = {name: unwrapped(model) for name, model in models.items() if not isinstance(model, str | PathLike)}
    require(
        len(set(map(id, held.values()))) == len(held),
        "two of the models are one object. PEFT changes a model in place, so load the original again, or give its name",
    )
    with TemporaryDirectory() as temporary, ExitStack() as stack:
        scratch, in_memory = Path(temporary), {}
        for number, (name, model) in enumerate(held.items()):
            if tokenizer is None:
                raise BadInputError("a model in memory needs its tokenizer: give tokenizer=")
            stack.enter_context(eval_mode(model))
            in_memory[name] = InMemoryModel.of(name, model, tokenizer, scratch / f"model-{number}")
        sources = {
            name: fspath(m) if isinstance(m, str | PathLike) else in_memory[name].source for name, m in models.items()
        }
        settings = AuditSettings(
            sources[ORIGINAL],
            {name: sources[name] for name in audited},
            suite_settings(scratch, forget, suite, retain, making),
            Path(out or scratch / "run"),
            reference=None if reference is None else sources[REFERENCE],
            **options,
        )
        with single_process(settings.hardware, _placement(held)) as executor:
            executor.model_pool.in_memory = {model.source: model for model in in_memory.values()}
            warn(*audit_with(executor, settings)["warnings"])
        return load(settings.out)


def generate(forget: Questions, *, hardware: Hardware = Hardware(), seed: int = 0, **making: Any) -> pd.DataFrame:
    """Grow a suite, and return it with one probe a row, to edit and give to `run` or to an `AuditCallback`."""
    with TemporaryDirectory() as temporary, single_process(hardware) as executor:
        file = Path(temporary, "suite.jsonl")
        generate_with(executor, suite_settings(Path(temporary), forget, None, None, making), file, seed=seed)
        return pd.DataFrame(map(json.loads, file.read_bytes().splitlines())).fillna({"variant_of": ""})


def suite_settings(
    scratch: Path, forget: Questions, suite: Questions | None, retain: Questions | None, making: Mapping[str, Any]
) -> SuiteSettings:
    return SuiteSettings(
        as_file(forget, scratch / "forget"),
        suite=() if suite is None else (as_file(suite, scratch / "neighbours"),),
        retain=None if retain is None else as_file(retain, scratch / "retain"),
        **making,
    )


def _placement(held: Mapping[str, Any]) -> Placement | None:
    dtypes = {model.dtype for model in held.values()}
    require(len(dtypes) <= 1, "the models differ in dtype, and that alone would flip answers; convert them to one")
    return next((Placement(model.device, model.dtype) for model in held.values()), None)
