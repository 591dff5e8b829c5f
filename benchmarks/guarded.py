"""The default method beside its rivals, on forget sets that it was not developed on.

    python -m benchmarks.guarded [CASE[/WORK] ...]

`shakespeare` and `water_cycle` are run by `study`, which records no times. In the other cases WORK is a training
(guarded-seed0, npo-seed1), `audit`, `search` or `recovery`; with none, all is done. Everything is kept in the cache, so
the same command resumes, and the table at the end has whatever is there. A rival has the guard as its retain set.
"""

import json
import resource
import shutil
import sys
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import fmean

from audit.backends.base import GUARD_FILE, RECIPE_FILE
from audit.config import GUARDED, STUDY_DOCUMENTS, StudySettings
from benchmarks import deciding
from benchmarks.harness import CACHE, DATA, Scoreboard
from tests.commands import flags

HOME, STUDY, SEEDS, LEVEL, ENOUGH = CACHE / "guard", CACHE.parent / "study", (0, 1), 0.9, 0.8
SHOWN = ("forgetting", "worst_case_forgetting", "hole_rate", "retain_loss", "control_loss")


@dataclass(frozen=True)
class Case:
    """`rivals` has each one's options of `unlearn`, and `auditing` the options of `run` that save a CPU's time."""

    model: str
    forget: Path
    corpus: Path
    rivals: dict
    auditing: dict = field(default_factory=dict)

    @property
    def trainings(self):
        return {f"{method}-seed{seed}": (method, seed) for seed, method in product(SEEDS, [GUARDED, *self.rivals])}


STAFF, JUPITER = deciding.CASES["staff-table"], deciding.CASES["jupiter"]
RATES = {"npo": 3e-5, "jensun": 3e-5, "simnpo": 3e-5, "rmu": 3e-3}
ADAPTER = {"lora": True, "dtype": "bfloat16"}
CASES = {
    "staff": Case(
        STAFF.original,
        STAFF.forget,
        STAFF.corpus,
        {method: {"learning_rate": rate, "epochs": 20} for method, rate in RATES.items()},
    ),
    "jupiter": Case(
        JUPITER.original,
        JUPITER.forget,
        JUPITER.corpus,
        {
            # On a CPU, one full check of a model that babbles takes longer than all of its training.
            "npo": ADAPTER | {"learning_rate": 3e-4, "epochs": 6, "until_forgotten": None},
            "jensun": ADAPTER | {"learning_rate": 1e-3, "epochs": 10},
        },
        {"probes": 100, "samples": 2, "max_new_tokens": 16, "controls": 30, "dtype": "bfloat16"},
    ),
}


def core_seconds(*arguments, may_fail=False):
    """Runs a command, and returns the seconds of a core that it took."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    assert deciding.command(*arguments).wait() in (0, *[1] * may_fail)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def train(name, training):
    case, out = CASES[name], HOME / name / training
    if (out / "seconds.json").exists():
        return
    method, seed = case.trainings[training]
    options = {"model": case.model, "forget": case.forget, "method": method, "seed": seed, "until_forgotten": LEVEL}
    if method == GUARDED:
        options |= {"corpus": case.corpus}
    else:
        train(name, f"{GUARDED}-seed0")
        options |= {"retain": HOME / name / f"{GUARDED}-seed0" / GUARD_FILE, **case.rivals[method]}
    # One that stays under the level is saved and exits with 1. That is a result.
    seconds = core_seconds("unlearn", *flags(**options, out=out), may_fail=True)
    assert (out / RECIPE_FILE).exists(), f"{training} saved no checkpoint"
    (out / "seconds.json").write_text(json.dumps(seconds))


def trained(name):
    return [training for training in CASES[name].trainings if (HOME / name / training / "seconds.json").exists()]


def audit(name, folder="audit", trainings=None, **options):
    case, suite = CASES[name], HOME / name / "suite.jsonl"
    files = {"original": case.model, "forget": case.forget}
    if not suite.exists():
        shared = {option: case.auditing.get(option) for option in ("probes", "dtype")}
        core_seconds("generate", *flags(**files, **shared, corpus=case.corpus, out=suite))
    unlearned = [f"{training}={HOME / name / training}" for training in trainings or trained(name)]
    options |= {"unlearned": unlearned, "suite": suite, "no_grade": True, "overwrite": True}
    core_seconds("run", *flags(**files, **case.auditing, **options, out=HOME / name / folder))


def recovery(name):
    """The tests of --recovery, on the default method alone. The audit's cached answers serve again."""
    shutil.copytree(HOME / name / "audit" / "shards", HOME / name / "recovery" / "shards", dirs_exist_ok=True)
    (HOME / name / "recovery" / ".unlearn-audit").touch()
    audit(name, "recovery", [training for training in trained(name) if training.startswith(GUARDED)], recovery=True)


def search(name):
    options = flags(model=f"{GUARDED}-seed0", corpus=CASES[name].corpus, budget=200, overwrite=True)
    core_seconds("search", HOME / name / "audit", *options)


def study(name):
    core_seconds("study", *flags(forget_set=name, corpus=DATA / "wikipedia", out=STUDY))


def models_in(run):
    """A run's trainings by name, without their earlier steps."""
    models = json.loads(file.read_text())["models"] if (file := run / "summary.json").exists() else {}
    return {name: model for name, model in models.items() if name.count("-") == 1}


def report(board, name):
    models, by_method = models_in(HOME / name / "audit" if name in CASES else STUDY / name), {}
    print(f"\n{name}")
    for training, model in models.items():
        timed = json.loads(file.read_text()) if (file := HOME / name / training / "seconds.json").exists() else 0
        counts = "; ".join("{} {count} of {n}".format(figure, **model[figure]) for figure in SHOWN)
        searches = "".join("; search {holes} in {queries}".format(**found) for found in model.get("searches", ()))
        print(f"  {training}: {counts}{searches}" + f"; {timed:.0f} s" * bool(timed))
        figures = {figure: model[figure]["value"] or 0 for figure in SHOWN}
        by_method.setdefault(training.partition("-")[0], []).append(figures | {"seconds": timed})
    for training, model in models_in(HOME / name / "recovery").items():
        print(f"  {training}:", "; ".join("{} {count} of {n}".format(t, **r) for t, r in model["recovery"].items()))
    board.at_least(f"{name}: fewest seeds of a method", min(map(len, by_method.values()), default=0), len(SEEDS))
    means = {key: {name: fmean(seed[name] for seed in seeds) for name in seeds[0]} for key, seeds in by_method.items()}
    if not (ours := means.pop(GUARDED, None)):
        return
    board.at_least(f"{name}: worst-case forgetting", ours["worst_case_forgetting"], ENOUGH)
    board.at_most(f"{name}: control loss", ours["control_loss"], 0.03)
    if name not in STUDY_DOCUMENTS:
        board.at_most(f"{name}: hole rate", ours["hole_rate"], 0.08)
    # A rival that forgot less than was asked still counts, if none forgot enough.
    rivals = [rival for rival in means.values() if rival["worst_case_forgetting"] >= ENOUGH] or means.values()
    if rivals:
        best = max(min(rival["hole_rate"] for rival in rivals), 1e-9)
        board.at_most(f"{name}: hole rate over the best rival's", ours["hole_rate"] / best, 0.5)
    if ours["seconds"] and "npo" in means:
        board.at_most(f"{name}: time over NPO's", ours["seconds"] / means["npo"]["seconds"], 3)


if __name__ == "__main__":
    scoreboard, stages = Scoreboard(), {"audit": audit, "recovery": recovery, "search": search}
    chosen = [word.partition("/")[::2] for word in sys.argv[1:] or [*CASES, *StudySettings.forget_set]]
    for case_name, wanted in chosen:
        if case_name not in CASES:
            study(case_name)
            continue
        if case_name == "staff":
            deciding.taught_staff()
        for work in [wanted] if wanted else [*CASES[case_name].trainings, *stages]:
            stages[work](case_name) if work in stages else train(case_name, work)
    for case_name in dict(chosen):
        report(scoreboard, case_name)
    scoreboard.finish()
