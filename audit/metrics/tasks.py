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

from audit.backends.base import Capability
from audit.backends.checkpoint import Checkpoint, file_hash
from audit.config import TASK
from audit.errors import BadInputError, first_line, require
from audit.metrics import Asked, Metric
from audit.storage import digest
from audit_results.records import Json

if TYPE_CHECKING:
    from audit.backends.pool import ModelPool
    from audit.pipeline.plan import Plan

_BATCH = 16


@cache
def _manager(*, built_in: bool) -> Any:
    """The library's task manager. Listing its built-in tasks takes seconds, so that is done only where needed."""
    from lm_eval.tasks import TaskManager

    return TaskManager(include_defaults=built_in)


@contextmanager
def _blaming(task: str) -> Iterator[None]:
    """Turn an error in a task's own code or data into bad input that names the task."""
    try:
        yield
    except (MemoryError, RuntimeError):
        raise
    except Exception as error:  # Whatever the task's own code or its data set raises.
        raise BadInputError(f"--benchmark {TASK}{task}: {type(error).__name__}: {first_line(error)}") from error


@dataclass(frozen=True)
class TaskJob:
    """Runs tasks on one model. An item is a task's name or file, and a hash of what it asks."""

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

    def measure(self, asked: Asked) -> pd.DataFrame:
        prompter = asked.evaluator.prompter
        job = TaskJob(asked.plan.local[asked.name], prompter.tokenizer, prompter.fingerprint)
        by_task = asked.run("lm-eval", job, self.items)["figures"].to_pylist()
        return pd.DataFrame(row for rows in by_task for row in rows)
