"""`study`: unlearn two harmless forget sets with many methods, each to the same level, and audit them all."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from audit import data
from audit.backends.base import RECIPE_FILE
from audit.backends.checkpoint import find_checkpoint
from audit.config import (
    SMALL_MODEL,
    STUDY_DOCUMENTS,
    STUDY_TARGETS,
    Asking,
    AuditSettings,
    StudySettings,
    SuiteSettings,
    UnlearnSettings,
)
from audit.errors import AuditError
from audit.inputs import read
from audit.pipeline.audit import audit_with
from audit.pipeline.plan import make_plan
from audit.pipeline.unlearning import run_unlearning, unlearning_setup, workload
from audit.progress import note, warn
from audit.runtime.directory import MARKER, RunDirectory, check_unclaimed, claimed
from audit.runtime.executor import Executor, distributed
from audit.scoring.evaluator import Evaluator
from audit.storage import private_folder, write_whole
from audit.training.memory import Machine, fit_to_memory, footprint, spare_disk

ASKING = Asking(max_new_tokens=16, system_prompt="Answer in one sentence.")
# The methods' own rates suit billions of parameters. These were chosen by whether they reach the level of
# forgetting, and without looking at holes.
_SMALL_RATE, _SMALL_RATE_FOR_DOCUMENTS = 3e-5, 6e-5
_SLACK = 0.15  # An audit draws its own samples and asks other wordings, so it finds less forgetting than a training.
_SMALL_RECIPES: dict[str, dict[str, Any]] = {
    "undial": {"learning_rate": 1e-4},
    "rmu": {"learning_rate": 3e-3},
}


def run_study(settings: StudySettings) -> list[Path]:
    """Trains and audits each forget set's checkpoints, and returns every finished audit in `settings.out`."""

    def workflow(executor: Executor) -> list[Path]:
        plans = {name: _trainings(settings, name) for name in settings.forget_set}
        audits = {name: _audit(settings, name, trainings) for name, trainings in plans.items()}
        check_unclaimed(settings.out, MARKER)
        lean = _needs_lean(executor, settings, [each for plan in plans.values() for each in plan.values()])
        tuning = replace(settings.tuning, lean=lean)
        for audit in audits.values():  # What would stop an audit is found now, and not after hours of training.
            _check_inputs(executor, audit)
        private_folder(settings.out)
        write_whole(settings.out / MARKER, b"")
        for name, audit in audits.items():
            with claimed(audit.out):
                for label, training in plans[name].items():
                    note(f"Unlearning {STUDY_TARGETS[name]}: {label}")
                    _unlearn(executor, replace(training, tuning=tuning), RunDirectory(audit.out).shards)
            audit_with(executor, audit)
        return [run for name in STUDY_TARGETS if RunDirectory(run := settings.out / name).finished()]

    return distributed(workflow, settings.hardware)


def _files(name: str) -> tuple[str, str]:
    """The forget set and its retain set."""
    retain = "retain_documents" if name in STUDY_DOCUMENTS else "retain"
    return str(data.STUDY / f"{name}.jsonl"), str(data.STUDY / f"{retain}.jsonl")


def _trainings(settings: StudySettings, name: str) -> dict[str, UnlearnSettings]:
    """The unlearning of one forget set by each method and seed, under the checkpoint's name."""
    trainings, (forget, retain) = {}, _files(name)
    rate = _SMALL_RATE_FOR_DOCUMENTS if name in STUDY_DOCUMENTS else _SMALL_RATE
    for seed in range(settings.seeds):
        for method in settings.method:
            recipe = {"learning_rate": rate, **_SMALL_RECIPES.get(method, {})}
            label = f"{method}-seed{seed}"
            trainings[label] = UnlearnSettings(
                model=settings.model,
                method=method,
                forget=forget,
                out=settings.out / name / "checkpoints" / label,
                retain=retain,
                batch_size=4 if name in STUDY_DOCUMENTS else UnlearnSettings.batch_size,
                writer=settings.writer,
                until_forgotten=settings.until_forgotten,
                epochs=settings.epochs,
                fsdp=settings.fsdp,
                tuning=settings.tuning,
                asking=ASKING,
                hardware=settings.hardware,
                seed=seed,
                **(recipe if settings.model == SMALL_MODEL and not settings.tuning.rank else {}),
            )
    return trainings


def _needs_lean(executor: Executor, settings: StudySettings, trainings: list[UnlearnSettings]) -> bool:
    """Whether any training fits only if lean. Then all are, since methods must be compared under one optimiser.

    A wrong method, and a study that the memory or the disk cannot hold, are refused here.
    """
    setups = [unlearning_setup(training) for training in trainings]
    checkpoint, machine = find_checkpoint(settings.model), Machine.of(executor)
    evaluator, lean, to_write = Evaluator.of(checkpoint, ASKING, 0), False, 0
    for training, setup in zip(trainings, setups, strict=True):
        forget, retain = (read(str(file)).records for file in (training.forget, training.retain))
        work = workload(checkpoint, evaluator, setup.method.build(), forget, retain)
        fitted = fit_to_memory(work, setup, machine)
        lean |= bool(fitted.tuning.lean)
        to_write += 0 if training.out.exists() else footprint(work, fitted, machine).checkpoint
    spare_disk(settings.out, to_write)
    return lean


def _audit(settings: StudySettings, name: str, trainings: dict[str, UnlearnSettings]) -> AuditSettings:
    forget, retain = _files(name)
    probes = SuiteSettings(
        forget,
        STUDY_TARGETS[name],
        retain=retain,
        corpus=settings.corpus,
        add=tuple(map(str, data.STUDY.glob(f"{name}_neighbours.jsonl"))),
        benchmark=settings.benchmark,
        probes=settings.probes,
        controls=settings.controls,
        writer=settings.writer,
    )
    out = settings.out / name
    unlearned = _audited_earlier(out) | {label: str(training.out) for label, training in trainings.items()}
    audit = AuditSettings(settings.model, unlearned, probes, out, ASKING, settings.hardware, grade=False)
    level = min(audit.min_forgetting, max(round(settings.until_forgotten - _SLACK, 2), 0))
    return replace(audit, min_forgetting=level, overwrite=settings.overwrite, command=settings.command)


def _audited_earlier(out: Path) -> dict[str, str]:
    """The checkpoints of an earlier call, which stay in the audit."""
    labels = run["models"] if (run := RunDirectory(out).finished()) else ()
    return {label: str(folder) for label in labels if (folder := out / "checkpoints" / label).is_dir()}


def _check_inputs(executor: Executor, audit: AuditSettings) -> None:
    present = _audited_earlier(audit.out) or {"untrained": audit.original}
    make_plan(replace(audit, unlearned=present), executor).check_replaces_nothing()


def _unlearn(executor: Executor, training: UnlearnSettings, shards: Path) -> None:
    """Unlearns, and only warns if the method diverges. That is a finding, so its last good weights are audited."""
    try:
        run_unlearning(executor, training, shards)
    except AuditError as error:
        if not (training.out / RECIPE_FILE).is_file():
            raise
        warn(str(error))
