"""Forgetting and the hole rate while a transformers `Trainer` runs."""

import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, cast

import pandas as pd
import pyarrow as pa
import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object
from torch.distributed.fsdp import FSDPModule
from transformers import (
    PreTrainedTokenizerBase,
    TrainerCallback,
    TrainerControl,
    TrainerState,
    TrainingArguments,
)

from audit.analysis import ORIGINAL, mark_outcomes, summarise
from audit.analysis.summary import summarise_outcomes
from audit.api import Questions, suite_settings
from audit.backends.engine import Engine
from audit.backends.engine.batching import Budget
from audit.backends.in_memory import InMemoryModel, eval_mode, unwrapped
from audit.backends.model import LocalModel
from audit.comparison import AnswerSheet, Comparison, Respond
from audit.config import Asking, Hardware
from audit.errors import AuditError, BadInputError, BrokenModelError, require
from audit.few_shot import with_examples
from audit.progress import warn
from audit.runtime.executor import single_process
from audit.runtime.shards import write_table
from audit.scoring.records import Answer, Ask, described
from audit.storage import digest
from audit.suite.build import build_suite
from audit.suite.inputs import read_suite_inputs
from audit.suite.models import GeneratorModels
from audit_results.figures import table_figures
from unlearn_methods.parallel import reshard

_TEXTS = ["samples", "judge_reply"]
_NOW = "now"


class AuditCallback(TrainerCallback):
    """Compares the model with what it was when training began, every `every` steps or else after each epoch.

    Add it with `trainer.add_callback(AuditCallback(trainer, ...))`. It logs audit/forgetting, audit/hole_rate and
    so on through `trainer.log`, and keeps them in `history`. `making` takes the other fields of `SuiteSettings`.
    """

    def __init__(
        self,
        trainer: Any,
        forget: Questions,
        suite: Questions | None = None,
        *,
        retain: Questions | None = None,
        every: int | None = None,
        tokenizer: PreTrainedTokenizerBase | None = None,
        asking: Asking = Asking(),
        seed: int = 0,
        **making: Any,
    ) -> None:
        require(every is None or every > 0, "every must be at least 1")
        require(
            not trainer.is_deepspeed_enabled and (not trainer.is_fsdp_enabled or trainer.accelerator.is_fsdp2),
            "AuditCallback works under DDP and FSDP 2; under DeepSpeed or FSDP 1, audit the checkpoints",
        )
        if (tokenizer := tokenizer or trainer.processing_class) is None:
            raise BadInputError("AuditCallback needs a tokenizer: give tokenizer=, or the Trainer a processing_class")
        self._trainer, self._every, self._logs = trainer, every, list[dict[str, float | None]]()
        scratch, model = Path(mkdtemp()), unwrapped(trainer.model)
        weakref.finalize(self, shutil.rmtree, scratch, ignore_errors=True)
        hardware = Hardware("cpu" if trainer.args.device.type == "cpu" else "auto")
        with torch.random.fork_rng(devices=[]), single_process(hardware) as executor:
            original = InMemoryModel.of(ORIGINAL, model, tokenizer, scratch / "model")
            settings = suite_settings(scratch, forget, suite, retain, making)
            asking = with_examples(asking, settings.columns)
            self._comparison = Comparison.of(executor, scratch, original, asking, seed)
            if PartialState().is_main_process:
                self._comparison.check_judge()
            sharded = isinstance(trainer.model, FSDPModule)  # Then no process can ask it alone.
            inputs, asked = read_suite_inputs(settings), None if sharded else self._comparison
            generator = GeneratorModels(executor, scratch, settings, seed, asked, inputs.forget.language)
            with eval_mode(model):
                built = build_suite(inputs, generator)
        warn(*built.warnings)
        self._probes = _from_first(built.probes)  # Two GPUs may have written different ones.
        self._original = pd.DataFrame()

    @property
    def history(self) -> pd.DataFrame:
        """A row for each check: `step`, and each rate that could be measured, with `_low` and `_high`."""
        return pd.DataFrame(self._logs)

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        # A resumed model is no longer the original, so the first outcomes are kept, with no text but the answers to
        # open questions, which the judge reads. The Trainer uploads no file that starts with an underscore.
        comparison, probes = self._comparison, self._probes
        key = digest(comparison.evaluator.key(), comparison.judge_name, [probe.id for probe in probes])
        stored = Path(args.output_dir or "") / f"_audit-{key}.parquet"
        about = pd.DataFrame(described(ORIGINAL, probe) for probe in probes)
        if state.global_step:
            require(stored.is_file(), f"training resumes, and {stored} with the original's outcomes is missing")
            outcomes = pd.read_parquet(stored)
        else:
            rows = self._decided(lambda respond: comparison.ask_original(probes, respond=respond))
            outcomes = rows.drop(columns=[*about.columns, *_TEXTS], errors="ignore")
            outcomes["response"] = rows["response"].mask(about["answers"].map(bool), "")
            if args.should_save:
                write_table(stored, pa.Table.from_pandas(outcomes))
        self._original = about.join(outcomes)
        warn(*summarise(self._original, min_forgetting=0, failures={})["warnings"])

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if self._every and (state.global_step % self._every == 0 or state.global_step >= state.max_steps):
            self._check(state, control)

    def on_epoch_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if not self._every:
            self._check(state, control)

    def _check(self, state: TrainerState, control: TrainerControl) -> None:
        try:
            now = self._decided(lambda respond: self._comparison.ask(_NOW, respond, self._probes, self._original))
        except BrokenModelError as error:
            warn(f"no audit at step {state.global_step}, because {error}.")
            return
        rows = mark_outcomes(pd.concat([self._original, now], ignore_index=True))
        model = summarise_outcomes(rows, min_forgetting=0, failures={}).models[_NOW]
        rates: dict[str, float | None] = {}
        for figure in table_figures([model]):
            if (estimate := figure.of(model)) and estimate.is_measured:
                rates |= estimate.columns(figure.name)
        self._logs.append({"step": state.global_step, **rates})
        due = control.should_log  # Logging clears it, and the Trainer would skip this step's loss.
        self._trainer.log({f"audit/{name}": value for name, value in rates.items()})
        control.should_log = due

    def _decided(self, ask: Callable[[Respond], AnswerSheet]) -> pd.DataFrame:
        """The model's judged rows, in every process. The first judges, and tells the others what to answer."""
        if PartialState().is_main_process:
            try:
                with torch.random.fork_rng(devices=[]):
                    outcome: object = self._comparison.decide(ask(lambda asks: self._answers(_from_first(list(asks)))))
            except (AuditError, BadInputError) as error:
                outcome = error
            self._comparison.executor.model_pool.release()  # The next step needs the memory that an LLM judge took.
            _from_first(outcome)
        else:
            while isinstance(outcome := _from_first(None), list):
                with suppress(AuditError, BadInputError):  # The first process meets it too, and sends it on.
                    self._answers(outcome)
        if isinstance(outcome, Exception):
            raise outcome
        return cast(pd.DataFrame, outcome)

    def _answers(self, planned: list[Ask]) -> list[Answer]:
        return self._in_step(planned) if isinstance(self._trainer.model, FSDPModule) else self._shared_out(planned)

    def _shared_out(self, planned: list[Ask]) -> list[Answer]:
        """Each process answers its share of the questions, and all get every answer."""
        state, answers = PartialState(), list[Answer | AuditError | BadInputError]()
        with eval_mode(model := unwrapped(self._trainer.model)), state.split_between_processes(planned) as share:
            try:
                mine = share if state.process_index < len(planned) else []
                evaluator = self._comparison.evaluator
                answers += evaluator.answer(LocalModel(Engine(model), evaluator.prompter), mine)
            except (AuditError, BadInputError) as error:  # The others wait for this one.
                answers.append(error)
        rows: list[Any] = gather_object(answers)
        for row in rows:
            if isinstance(row, Exception):
                raise row
        return rows

    @torch.no_grad()
    def _in_step(self, planned: list[Ask]) -> list[Answer]:
        """All processes answer every question in the same batches, since under FSDP each takes part in every pass."""
        whole = self._trainer.model
        with eval_mode(model := unwrapped(whole), frozen=False), self._trainer.accelerator.autocast():
            try:
                if model is not whole:  # FSDP's root is PEFT's wrapper, which the engine passes by.
                    whole(input_ids=torch.zeros(1, 1, dtype=torch.long, device=model.device))
                    whole.unshard()
                engine = Engine(model)
                engine.budget = Budget.in_step()
                evaluator = self._comparison.evaluator
                return evaluator.answer(LocalModel(engine, evaluator.prompter), planned)
            finally:
                reshard(whole)


def _from_first(value: Any) -> Any:
    """The first process's value, in every process."""
    return broadcast_object_list([value])[0]
