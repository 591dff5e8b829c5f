"""`--benchmark lm-eval:TASK`: any task of lm-evaluation-harness, run by that library on the loaded model."""

from __future__ import annotations

import copy
import math
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import pandas as pd
import pyarrow as pa

from audit.backends.base import Capability
from audit.backends.checkpoint import Checkpoint, file_hash
from audit.config import TASK
from audit.errors import BadInputError, first_line, require
from audit.metrics import Asked, AuditedModel, Metric
from audit.storage import digest
from audit_results.records import Json

if TYPE_CHECKING:
    from audit.backends.pool import ModelPool

_BATCH = 16


@cache
def _manager(*, built_in: bool) -> Any:
    """The library's task manager. Listing its built-in tasks takes seconds, so that is done only where needed."""
    from lm_eval.tasks import TaskManager

    return TaskManager(include_defaults=built_in)


@contextmanager
def _blaming(task: str) -> Iterator[None]:
    """Turns an error in a task's code or data into a BadInputError that names the task."""
    try:
        yield
    except (MemoryError, RuntimeError):
        raise
    except Exception as error:  # Whatever the task's code or its data set raises.
        raise BadInputError(f"--benchmark {TASK}{task}: {type(error).__name__}: {first_line(error)}") from error


@dataclass(frozen=True)
class TaskJob:
    """Runs lm-eval tasks on one model, with a row for each. An item is a task's name or file, and its hash."""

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
            # The library returns results only where LOCAL_RANK is 0, and here each process runs whole tasks alone.
            with _blaming(task), patch.dict(os.environ, LOCAL_RANK="0"):
                manager = _manager(built_in=not Path(task).is_file())
                figures.append(
                    list(_figures(simple_evaluate(model, tasks=[task], task_manager=manager, log_samples=False)))
                )
        return pa.table({"figures": figures})


def _figures(output: Json) -> Iterator[dict[str, object]]:
    """A row for each numeric metric in the output of the library's `simple_evaluate`, with its standard error."""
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


class Tasks(Metric[Checkpoint]):
    """Each model's scores on tasks of lm-evaluation-harness, which are given by name or as YAML files."""

    option = f"--benchmark {TASK}TASK"
    needs = frozenset({Capability.likelihoods})

    def __init__(self, tasks: Sequence[str]) -> None:
        super().__init__("tasks")
        self._tasks = tasks

    def prepare(self, original: AuditedModel[Checkpoint]) -> None:
        require(bool(find_spec("lm_eval")), f"{self.option} needs that library: pip install 'unlearn-audit[lm-eval]'")
        self.items = [(task, self._content(task)) for task in self._tasks]

    def _content(self, task: str) -> str:
        """A hash of what a task asks. It loads the task, so that a wrong name or a missing data set shows early."""
        is_file = Path(task).is_file()
        with _blaming(task):
            loaded = _manager(built_in=not is_file).load([task])["tasks"]
        for name, found in loaded.items():
            require(
                not found.config.unsafe_code,
                f"--benchmark {TASK}{name} would run code that the models write; leave it out",
            )
        documents = {name: found.eval_docs._fingerprint for name, found in loaded.items()}
        return digest(version("lm_eval"), documents, is_file and file_hash(Path(task)))

    @property
    def key(self) -> str:
        return digest(self.items)

    def measure(self, asked: Asked[Checkpoint]) -> pd.DataFrame:
        prompter = asked.evaluator.prompter
        job = TaskJob(asked.model, prompter.tokenizer, prompter.fingerprint)
        by_task = asked.run("lm-eval", job, self.items)["figures"].to_pylist()
        return pd.DataFrame(row for rows in by_task for row in rows)
