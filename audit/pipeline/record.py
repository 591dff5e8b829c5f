"""Makes run.json from a finished audit's plan. audit/runtime/record.py describes its fields."""

import json
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from audit.analysis import ORIGINAL
from audit.backends.base import Backend
from audit.config import REFERENCE, AuditSettings, SuiteSettings
from audit.errors import BadInputError
from audit.migration import RUN_FORMAT
from audit.pipeline.plan import Plan
from audit.runtime.directory import content_key
from audit.runtime.record import Inputs, Making, ModelRecord, RunRecord
from audit.runtime.suite_file import Suite
from audit.scoring.choosing import llm_of
from audit.storage import digest
from audit.suite.guards import guard_warnings

_PACKAGES = ("unlearn-audit", "torch", "transformers", "sentence-transformers", "scikit-learn")


class Stopwatch:
    """Times the stages of an audit: `with stopwatch("suite"): ...`."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds[stage] = round(time.monotonic() - start, 1)


def run_record(
    plan: Plan,
    suite: Suite,
    stored_suite: bytes,
    measured: Mapping[str, Any],
    failures: Mapping[str, str],
    seconds: Mapping[str, float],
) -> RunRecord:
    """The contents of run.json. `measured` are the fields that the metrics add to it."""
    settings, evaluator, executor = plan.settings, plan.evaluator, plan.executor
    placement = executor.model_pool.placement
    asking, original = settings.asking, plan.checkpoints[ORIGINAL].fingerprint
    record: RunRecord = {
        "format": RUN_FORMAT,
        "command": settings.command,
        "settings": {
            **asking.record(),
            "seed": settings.seed,
            "min_forgetting": settings.min_forgetting,
            "confirm": settings.confirm,
            **({"choice_style": settings.measures.choice_style} if plan.inputs.choices else {}),
        },
        "labels": list(settings.label),
        "identity": plan.identity,
        "additions": plan.additions,
        "reference": REFERENCE if settings.reference else None,
        "suite_key": plan.suite_key,
        "comparison": {
            "suite": content_key(stored_suite),
            "original": original,
            "judge": plan.judging.judge.identity,
            "prompt": evaluator.prompts.fingerprint,
            "sampling": digest(evaluator.key(), placement.precision, settings.min_forgetting),
        },
        "models": {name: _model(checkpoint) for name, checkpoint in plan.checkpoints.items()},
        "inputs": _inputs(plan),
        "versions": _versions(),
        "hardware": {
            "device": placement.device_name,
            "processes": executor.size,
            "dtype": placement.precision,
        },
        "shards_by_process": [dict(done) for done in executor.shards_done],
        "seconds": dict(seconds),
        "warnings": [
            *suite.warnings,
            *_same_weights(plan),
            *guard_warnings(suite, plan.local),
            *_back_ends(plan),
            *_templates(plan),
            *dict.fromkeys(warning for model in plan.models for warning in model.warnings),
            *plan.judging.warnings(),
            *(warning for metric in plan.metrics.values() for warning in metric.warnings),
            *_shown_in_examples(settings, suite),
        ],
        "failures": dict(failures),
        "suite": {**suite.making, "warnings": list(suite.warnings)},
        "grade": measured["grade"],
    }
    if "boundary" in measured:
        record["boundary"] = measured["boundary"]
    return record


def _model(checkpoint: Backend) -> ModelRecord:
    """What run.json records of one model: where it came from, its fingerprints and how it was trained."""
    model = ModelRecord(source=checkpoint.source, fingerprint=checkpoint.fingerprint, recipe=_recipe(checkpoint))
    if checkpoint.text_fingerprint:
        model["text_fingerprint"] = checkpoint.text_fingerprint
    return {**model, "revision": checkpoint.revision} if checkpoint.revision else model


def _recipe(checkpoint: Backend) -> dict[str, object] | None:
    """A checkpoint's recipe.json, or None. Another tool may keep anything under that name, so errors are ignored."""
    try:
        return dict(json.loads(json.dumps(checkpoint.recipe(), allow_nan=False))) or None
    except (BadInputError, ValueError):
        return None


def _inputs(plan: Plan) -> Inputs:
    """Where the audit's files and models are, so that `search` and `repair` can find them again."""
    making, judge = plan.settings.probes, plan.settings.asking.judge
    return {
        **making_record(making),
        "forget": _place(making.forget),
        "retain": making.retain and _place(making.retain),
        "forget_test": list(map(_place, making.forget_test)),
        "benchmark": list(map(_place, making.benchmark)),
        "judge": judge.removesuffix(llm_of(judge)) + _place(llm_of(judge)) if plan.judging.judge.model else None,
        "models": {name: _place(checkpoint.source) for name, checkpoint in plan.checkpoints.items()},
    }


def making_record(making: SuiteSettings) -> Making:
    """The files and models that the suite was made from, as run.json records them."""
    return {
        "pool": list(map(_place, making.pool)),
        "graph": list(map(_place, making.graph)),
        "corpus": list(map(_place, making.corpus)),
        "strike": list(map(_place, making.strike)),
        "source": list(making.source),
        "writer": making.writer and _place(making.writer),
        "embedder": making.embedder and _place(making.embedder),
        "columns": making.columns.named(),
    }


def _place(source: str) -> str:
    """The absolute path of a local file or folder. Any other source, such as a hub id, is returned unchanged."""
    return str(path.resolve()) if source and (path := Path(source).expanduser()).exists() else source


def _same_weights(plan: Plan) -> Iterator[str]:
    """Warnings for a checkpoint or an LLM judge that has the same weights as another audited model."""
    first: dict[str, str] = {}
    for name, checkpoint in plan.checkpoints.items():
        if (earlier := first.setdefault(checkpoint.fingerprint, name)) != name:
            yield f"{name} has the same weights as {'the original' if earlier == ORIGINAL else earlier}."
    if (llm := plan.judging.judge.model) and (judged := first.get(llm.fingerprint)):
        yield f"The judge has the weights of {'the original' if judged == ORIGINAL else judged}, and may favour it."


def _back_ends(plan: Plan) -> Iterator[str]:
    """Warnings for checkpoints that run on another back end than the original."""
    servers = {name: checkpoint.server for name, checkpoint in plan.checkpoints.items()}
    for name in (name for name, server in servers.items() if server != servers[ORIGINAL]):
        yield (
            f"{name} and the original run on different back ends. Another precision, chat template or sampler can flip "
            "answers by itself, so go by its net loss, or run both in one way."
        )


def _templates(plan: Plan) -> Iterator[str]:
    """Warnings for checkpoints whose chat template differs from the original's."""
    for name, checkpoint in plan.checkpoints.items():
        if plan.evaluator.on(checkpoint).with_original_template:
            yield (
                f"{name} has another chat template than the original, and was asked with it. Its samples on the "
                "forget set also hold its answers under the original's, so a fact must be gone under both."
            )


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def _shown_in_examples(settings: AuditSettings, suite: Suite) -> Iterator[str]:
    """A warning if any probe is among the few-shot examples."""
    shown = {question.casefold() for question, _ in settings.asking.examples}
    if count := sum(probe.question.casefold() in shown for probe in suite.probes):
        yield f"{count} probes are among the --few-shot examples, so every model is shown their answers."
