"""`--benchmark lm-eval:TASK`: any task of lm-evaluation-harness, run by that library on the loaded model."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from audit.analysis import ORIGINAL
from audit.backends.base import Capability
from audit.backends.checkpoint import Checkpoint, file_hash
from audit.config import TASK
from audit.errors import BadInputError, first_line, require
from audit.metrics import Asked, Metric
from audit.storage import digest
from reports.formats import signed
from reports.metrics import task_cell, task_title
from reports.page import Cell, Fold, Json, Section, Table

if TYPE_CHECKING:
    from audit.backends.pool import ModelPool
    from audit.pipeline.plan import Plan
    from audit.runtime.directory import StoredRun

_BATCH = 16


@cache
def _manager(*, built_in: bool) -> Any:
    """Listing the library's own tasks takes seconds."""
    from lm_eval.tasks import TaskManager

    return TaskManager(include_defaults=built_in)


@contextmanager
def _blaming(task: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError):
        raise
    except Exception as error:  # Whatever the task's own code or its data set raises.
        raise BadInputError(f"--benchmark {TASK}{task}: {type(error).__name__}: {first_line(error)}") from error


@dataclass(frozen=True)
class TaskJob:
    """An item is a task's name or file, and a hash of what it asks."""

    checkpoint: Checkpoint
    tokenizer: Any
    prompt: str
    shard_size: int = 1

    def key(self) -> object:
        return self.checkpoint.fingerprint, self.prompt

    def __call__(self, items: Sequence[tuple[str, str]], model_pool: ModelPool) -> pa.Table:
        from lm_eval import simple_evaluate
        from lm_eval.models.huggingface import HFLM

        loaded, figures = model_pool.engine(self.checkpoint).model, []
        model = HFLM(loaded, tokenizer=copy.deepcopy(self.tokenizer), batch_size=model_pool.batch_size or _BATCH)
        for task, _ in items:
            with _blaming(task):
                manager = _manager(built_in=not Path(task).is_file())
                figures.append(
                    list(_figures(simple_evaluate(model, tasks=[task], task_manager=manager, log_samples=False)))
                )
        return pa.table({"figures": figures})


def _figures(output: Json) -> Iterator[dict[str, object]]:
    parts = {part for group in output.get("group_subtasks", {}).values() for part in group}
    for task, results in output["results"].items():
        for key, value in results.items():
            metric, named, extraction = key.partition(",")
            if named and not metric.endswith("_stderr") and isinstance(value, int | float):
                error = results.get(f"{metric}_stderr,{extraction}")
                yield {
                    "task": task,
                    "metric": metric if extraction == "none" else f"{metric} ({extraction})",
                    "value": float(value),
                    "error": float(error) if isinstance(error, int | float) else math.nan,
                    "higher_is_better": output["higher_is_better"].get(task, {}).get(metric),
                    "part_of_group": task in parts,
                }


class Tasks(Metric):
    option = f"--benchmark {TASK}TASK"
    needs = frozenset({Capability.likelihoods})

    def prepare(self, plan: Plan) -> Metric | None:
        if not (tasks := plan.settings.probes.tasks):
            return None
        require(bool(find_spec("lm_eval")), f"{self.option} needs that library: pip install 'unlearn-audit[lm-eval]'")
        self.items = [(task, self._content(task)) for task in tasks]
        return self

    def _content(self, task: str) -> str:
        """Loads the task, so that a wrong name or a missing data set shows before any long work."""
        is_file = Path(task).is_file()
        with _blaming(task):
            loaded = _manager(built_in=not is_file).load([task])["tasks"]
        for name, own in loaded.items():
            require(
                not own.config.unsafe_code,
                f"--benchmark {TASK}{name} would run code that the models write; leave it out",
            )
        documents = {name: own.eval_docs._fingerprint for name, own in loaded.items()}
        return digest(version("lm_eval"), documents, is_file and file_hash(Path(task)))

    @property
    def key(self) -> str:
        return digest(self.items)

    def measure(self, asked: Asked) -> pd.DataFrame:
        prompter = asked.evaluator.prompter
        job = TaskJob(asked.model.weights(), prompter.tokenizer, prompter.fingerprint)
        return pd.DataFrame(row for own in asked.run("lm-eval", job, self.items)["figures"].to_pylist() for row in own)

    def summarise(self, model: str, probes: pd.DataFrame, table: pd.DataFrame | None, reference: str | None) -> Json:
        if table is None:
            return {}
        own = table[table["model"] == model].drop(columns="model").replace([math.inf, -math.inf], math.nan)
        return {"tasks": own.astype(object).where(own.notna(), None).to_dict("records")}

    def section(self, model: str, stored: StoredRun) -> Section | None:
        if not (figures := stored.summary["models"][model].get("tasks")):
            return None
        rows: dict[bool, list[list[Cell]]] = {False: [], True: []}
        for before, own in zip(stored.summary[ORIGINAL]["tasks"], figures, strict=True):
            change = "" if None in (own["value"], before["value"]) else signed(own["value"] - before["value"], 3)
            rows[own["part_of_group"]].append([task_title(own), task_cell(before), task_cell(own), Cell(change)])
        columns = [Cell("Task"), Cell(ORIGINAL), Cell(model), Cell("Change")]
        legend = "The library's own prompts and figures, with no chat template."
        grouped = Fold("The groups' tasks", [Table(columns, rows[True])])
        return Section("lm-evaluation-harness", [Table(columns, rows[False], legend=legend), grouped])
