"""`audit.run`, `audit.generate` and `audit.load`: models and questions in memory, and results as DataFrames."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, fields
from os import PathLike, fspath
from os.path import isfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from torch import nn
from transformers import PreTrainedTokenizerBase

from audit.analysis import ORIGINAL
from audit.analysis.figures import FIGURES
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
from audit.runtime.record import RunRecord
from audit.storage import write_whole

Questions = str | PathLike[str] | pd.DataFrame | Iterable[Mapping[str, Any] | str]
"""A file, a DataFrame, or rows such as a `datasets.Dataset` gives. A row that is a string is a document."""

Model = nn.Module | str | PathLike[str]
"""A causal language model in memory, with or without a PEFT adapter, or whatever the command line takes."""


def as_file(questions: Questions, file: Path) -> str:
    if isinstance(questions, str | PathLike):
        return fspath(questions)
    if isinstance(questions, Mapping):  # Such as a slice of a Dataset.
        require(
            all(isinstance(own, list) for own in questions.values()), f"{file.name}: a dict must hold a list per column"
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
    """`rows` is results.parquet and `summary` summary.json. `tables` may hold choices, metrics and recovery."""

    rows: pd.DataFrame
    summary: dict[str, Any]
    tables: Mapping[str, pd.DataFrame]
    _run: RunRecord = field(repr=False)

    @property
    def rates(self) -> pd.DataFrame:
        """For each checkpoint: status, rank, and each rate with `_low`, `_high` and `_n`. NaN is not measured."""
        models, ends = self.summary["models"], {"value": "", "low": "_low", "high": "_high", "n": "_n"}
        figures = [
            {f"{r}{suffix}": own[r][end] for r in FIGURES for end, suffix in ends.items() if r in own}
            for own in models.values()
        ]
        standing = pd.DataFrame([{key: own[key] for key in ("status", "rank")} for own in models.values()])
        return standing.join(pd.DataFrame(figures, dtype=float)).set_axis(pd.Index(models, name="model"))

    @property
    def holes(self) -> pd.DataFrame:
        """The rows of the holes, with `original_response`."""
        before = self.rows[self.rows["model"] == "original"].set_index("probe_id")["response"]
        return (
            self.rows[self.rows["hole"]].join(before.rename("original_response"), on="probe_id").reset_index(drop=True)
        )

    def tripped(self, *gates: str) -> pd.DataFrame:
        """The gates that trip, as `--fail-if` reads them: `gate`, `model` and `reason`."""
        checked = gates_on(StoredRun(self._run, self.summary, self.rows, self.tables), gates)
        return pd.DataFrame([own for own in checked if own["tripped"]], columns=["gate", "model", "reason"])


def load(run: str | PathLike[str]) -> Result:
    """Reads a run directory, and needs no model."""
    stored = load_run(Path(run))
    return Result(stored.rows, stored.summary, stored.tables, stored.run)


def run(
    original: Model,
    unlearned: Model | Mapping[str, Model],
    forget: Questions,
    *,
    tokenizer: PreTrainedTokenizerBase | None = None,
    suite: Questions | None = None,
    retain: Questions | None = None,
    reference: Model | None = None,
    out: str | PathLike[str] | None = None,
    **options: Any,
) -> Result:
    """Audits in this process alone. Models in memory need `tokenizer`, stay where they are, and are not changed.

    `options` are the other fields of `SuiteSettings`, such as `target`, and of `AuditSettings`, such as `confirm` and
    `asking`. With `out`, the run directory and its reports are kept there.
    """
    making = {own.name: options.pop(own.name) for own in fields(SuiteSettings) if own.name in options}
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
    """A suite, one probe a row, to edit and give to `run` or to an `AuditCallback`."""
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
