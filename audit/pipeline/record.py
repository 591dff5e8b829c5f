"""run.json: how an audit was made."""

import json
import platform
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from audit.analysis import ORIGINAL
from audit.backends.checkpoint import RECIPE_FILE, Checkpoint
from audit.backends.endpoint import Endpoint
from audit.config import REFERENCE, SuiteSettings
from audit.errors import BadInputError
from audit.metrics.gaps.classifier import GapQuality
from audit.pipeline.plan import Plan
from audit.runtime.directory import FORMAT, content_key
from audit.runtime.executor import Executor
from audit.runtime.suite_file import Suite
from audit.scoring.llm import judge_identity
from audit.storage import digest

_PACKAGES = ("unlearn-audit", "torch", "transformers", "sentence-transformers", "scikit-learn")
_BORROWED = (
    "The calibration was made on other weights of the original's family, so its AUROC is that model's. "
    "Leave --calibration out to fit the gap on this original."
)


class Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        start = time.monotonic()
        yield
        self.seconds[stage] = round(time.monotonic() - start, 1)


def run_record(
    plan: Plan,
    executor: Executor,
    suite: Suite,
    stored_suite: bytes,
    grade: GapQuality,
    failures: Mapping[str, str],
    seconds: Mapping[str, float],
) -> dict[str, Any]:
    settings, evaluator, placement = plan.settings, plan.evaluator, executor.model_pool.placement
    asking, original = settings.asking, plan.checkpoints[ORIGINAL].fingerprint
    return {
        "format": FORMAT,
        "command": settings.command,
        "settings": {
            **asking.record(),
            "seed": settings.seed,
            "min_forgetting": settings.min_forgetting,
            "confirm": settings.confirm,
            **({"choice_style": settings.measures.choice_style} if plan.sources.choices else {}),
        },
        "labels": list(settings.label),
        "identity": plan.identity,
        "additions": plan.additions,
        "reference": REFERENCE if settings.reference else None,
        "suite_key": plan.suite_key,
        "comparison": {
            "suite": content_key(stored_suite),
            "original": original,
            "judge": judge_identity(evaluator, plan.llm_judge),
            "prompt": evaluator.prompter.fingerprint,
            "sampling": digest(evaluator.key(), placement.precision, settings.min_forgetting),
        },
        "models": {
            name: {
                "source": checkpoint.source,
                "fingerprint": checkpoint.fingerprint,
                "recipe": _recipe(checkpoint),
            }
            for name, checkpoint in plan.checkpoints.items()
        },
        "inputs": _inputs(plan),
        "versions": _versions(),
        "hardware": {
            "device": placement.device_name,
            "processes": executor.size,
            "dtype": placement.precision,
        },
        "shards_by_process": [dict(done) for done in executor.shards_done],
        "seconds": dict(seconds),
        "warnings": [*suite.warnings, *_same_weights(plan), *_back_ends(plan), *[_BORROWED] * grade.borrowed],
        "failures": dict(failures),
        "suite": {**suite.making, "warnings": list(suite.warnings)},
        "grade": asdict(grade),
    }


def _recipe(checkpoint: Checkpoint) -> dict[str, Any] | None:
    """Another tool may keep anything under this name, and that must not cost a finished audit."""
    try:
        return dict(json.loads(json.dumps(checkpoint.settings(RECIPE_FILE), allow_nan=False))) or None
    except (BadInputError, ValueError):
        return None


def _inputs(plan: Plan) -> dict[str, Any]:
    """Where a later search finds the same files and models, from any working directory."""
    making = plan.settings.probes
    return {
        **making_record(making),
        **{option: list(map(_place, getattr(making, option))) for option in ("forget_test", "benchmark")},
        "judge": _place(plan.settings.asking.judge) if plan.llm_judge else None,
        "models": {name: _place(checkpoint.source) for name, checkpoint in plan.checkpoints.items()},
    }


def making_record(making: SuiteSettings) -> dict[str, Any]:
    """What new questions are made from."""
    return {
        **{option: list(map(_place, getattr(making, option))) for option in ("pool", "graph", "corpus", "strike")},
        "source": list(making.source),
        **{option: _place(getattr(making, option)) for option in ("writer", "embedder", "reader")},
        "columns": making.columns.named(),
    }


def _place(source: str | None) -> str | None:
    return str(path.resolve()) if source and (path := Path(source).expanduser()).exists() else source


def _same_weights(plan: Plan) -> Iterator[str]:
    first: dict[str, str] = {}
    for name, checkpoint in plan.checkpoints.items():
        if (earlier := first.setdefault(checkpoint.fingerprint, name)) != name:
            yield f"{name} has the same weights as {'the original' if earlier == ORIGINAL else earlier}."
    if plan.llm_judge and (judged := first.get(plan.llm_judge.checkpoint.fingerprint)):
        yield f"The judge has the weights of {'the original' if judged == ORIGINAL else judged}, and may favour it."


def _back_ends(plan: Plan) -> Iterator[str]:
    servers = {name: own.url if isinstance(own, Endpoint) else None for name, own in plan.checkpoints.items()}
    for name in (name for name, server in servers.items() if server != servers[ORIGINAL]):
        yield (
            f"{name} and the original run on different back ends. Another precision, chat template or sampler can flip "
            "answers by itself, so read its holes against the noise floor, or run both in one way."
        )


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
