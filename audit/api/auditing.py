"""`audit.run` and `audit.generate`."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from torch import nn
from transformers import PreTrainedTokenizerBase

from audit.analysis import ORIGINAL
from audit.api.questions import Questions, as_file, as_files
from audit.api.result import Result, load
from audit.backends.in_memory import InMemoryModel, eval_mode, unwrapped
from audit.backends.loading import Placement
from audit.errors import BadInputError, require
from audit.progress import warn
from audit.runtime.executor import single_process
from audit.settings import REFERENCE, Asking, AuditSettings, Hardware, Measures, SuiteSettings
from audit.workflows.audit import audit_with
from audit.workflows.generate import generate_with

Model = nn.Module | str | PathLike[str]
"""A causal language model in memory, with or without a PEFT adapter, or whatever the command line takes."""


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
    asking: Asking = Asking(),
    measures: Measures = Measures(),
    hardware: Hardware = Hardware(),
    min_forgetting: float = AuditSettings.min_forgetting,
    grade: bool = False,
    seed: int = 0,
    **making: Any,
) -> Result:
    """Audits in this process alone. Models in memory need `tokenizer`, stay where they are, and are not changed.

    `making` takes the other fields of `SuiteSettings`, such as `target`, `probes` and `writer`. With `out`, the run
    directory and its reports are kept there.
    """
    audited = dict(unlearned) if isinstance(unlearned, Mapping) else {"unlearned": unlearned}
    models = {ORIGINAL: original, **audited, **({} if reference is None else {REFERENCE: reference})}
    held = {name: unwrapped(model) for name, model in models.items() if not isinstance(model, str | PathLike)}
    require(
        len(set(map(id, held.values()))) == len(held),
        "two of the models are one object. PEFT changes a model in place, so load the original again, or give its name",
    )
    with TemporaryDirectory() as temporary, ExitStack() as stack:
        scratch, lent = Path(temporary), {}
        for number, (name, model) in enumerate(held.items()):
            if tokenizer is None:
                raise BadInputError("a model in memory needs its tokenizer: give tokenizer=")
            stack.enter_context(eval_mode(model))
            lent[name] = InMemoryModel.of(name, model, tokenizer, scratch / f"model-{number}")
        sources = {
            name: fspath(m) if isinstance(m, str | PathLike) else lent[name].source for name, m in models.items()
        }
        settings = AuditSettings(
            sources[ORIGINAL],
            {name: sources[name] for name in audited},
            suite_settings(scratch, forget, suite, retain, making),
            Path(out or scratch / "run"),
            asking,
            hardware,
            min_forgetting,
            grade=grade,
            seed=seed,
            reference=None if reference is None else sources[REFERENCE],
            measures=measures,
        )
        with single_process(hardware, _placement(held)) as executor:
            executor.model_pool.lend(lent.values())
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
    """A lone file may stand where `SuiteSettings` takes several."""
    several = {name for name, value in vars(SuiteSettings("")).items() if value == ()}
    files = {
        name: tuple(map(str, [value] if isinstance(value, str | PathLike) else value))
        for name, value in making.items()
        if name in several
    }
    return SuiteSettings(
        as_file(forget, scratch / "forget"),
        suite=as_files(suite, scratch / "neighbours"),
        retain=None if retain is None else as_file(retain, scratch / "retain"),
        **{**making, **files},
    )


def _placement(held: Mapping[str, Any]) -> Placement | None:
    dtypes = {model.dtype for model in held.values()}
    require(len(dtypes) <= 1, "the models differ in dtype, and that alone would flip answers; convert them to one")
    return next((Placement(model.device, model.dtype) for model in held.values()), None)
