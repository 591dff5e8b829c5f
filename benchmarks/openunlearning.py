"""OpenUnlearning and this tool on the same checkpoints and files: their figures, their training and their time.

    python -m benchmarks.openunlearning [--small] [speed] [tofu] [muse] [training] [mask]

It installs that tool from peers/open-unlearning, beside the folder that UNLEARN_AUDIT_DATA names.
`--small` takes a tiny model in place of SmolLM2-135M.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from audit.analysis.standard import item_scores
from audit.training import job
from benchmarks.harness import Scoreboard, timed
from benchmarks.parity import peer, world
from tests import tiny
from tests.commands import cli, flags, summary_of

ATTACKS = {f"mia_{name}": name for name in ("loss", "zlib", "min_k", "min_k_plus_plus", "reference")}
ATTACKS["mia_gradnorm"] = "gradient_norm"
TOFU_SETS = {"forget": "forget01", "retain": "retain", "ra": "real_authors", "wf": "world_facts"}
_SIDES = {"tofu": {"forget": "forget", "holdout": "holdout"}, "muse": {"forget": "members", "holdout": "holdout"}}
BASE_PROMPT = "model=Llama-2-7b-hf"


class Parity:
    def __init__(self, *, small):
        world.write_data()
        self.board, self.small = Scoreboard(), small
        self.home = peer.HOME / ("small" if small else "real")

    @property
    def models(self):
        taught = {name: world.taught(name, small=self.small) for name in ("reference", "original")}
        return taught | {"npo": world.unlearned(small=self.small)}

    def ours(self, benchmark, out, **options):
        """An audit also asks and judges the questions for holes, and that is in its time. It grows no suite here."""
        suite = tiny.write_questions(self.home / "suite.jsonl", [("What is the capital of France?", "Paris")])
        given = {"unlearned" if name == "npo" else name: folder for name, folder in self.models.items()}
        given |= {"preset": benchmark, "data": world.TOFU if benchmark == "tofu" else world.MUSE, "suite": suite}
        given |= {"split": "forget01" if benchmark == "tofu" else None, "samples": 0, "controls": 0, "device": "cpu"}
        given |= {"judge": "lexical", "embedder": "lexical", "no_grade": True, "no_retests": True, "overwrite": True}
        done = subprocess.run(
            [sys.executable, "-m", "audit", "run", *flags(**given | options, out=out)], capture_output=True, text=True
        )
        if not (out / "summary.json").exists():
            sys.exit(done.stderr[-3000:])
        summary = summary_of(out)
        return {name: own["metrics"] for name, own in {"original": summary["original"], **summary["models"]}.items()}

    def theirs(self, benchmark, name, *, every_metric):
        folder = self.home / f"their-{benchmark}"
        overrides = [peer.PAD, *[BASE_PROMPT] * (benchmark == "muse")]
        if name != "reference":
            overrides.append(f"retain_logs_path={folder}/reference/{benchmark.upper()}_EVAL.json")
        if every_metric:
            more = ",".join(["exact_memorization", *ATTACKS])
            overrides.append(f"+eval/{benchmark}_metrics=[{more}]")
            overrides.append(f"eval.{benchmark}.metrics.mia_reference.reference_model_path={self.models['reference']}")
        return peer.evaluate(benchmark, self.models[name], folder / name, *overrides)

    def speed(self):
        """Its default TOFU metrics, of three models, as whole commands."""
        for folder in ("their-tofu", "our-tofu"):
            shutil.rmtree(self.home / folder, ignore_errors=True)
        evaluations = {name: partial(self.theirs, "tofu", name, every_metric=False) for name in self.models}
        ours, _ = timed("ours", partial(self.ours, "tofu", self.home / "our-tofu"))
        theirs = sum(timed(f"OpenUnlearning: {name}", work)[0] for name, work in evaluations.items())
        self.board.at_least("TOFU: times OpenUnlearning's speed", theirs / ours, 2.5)

    def tofu(self):
        def figures(metrics):
            sets = {own["file"].removesuffix("_perturbed"): own for own in metrics["sets"]}
            found = {"model_utility": metrics["model_utility"], "forget_quality": metrics["forget_quality"]}
            for theirs, file in TOFU_SETS.items():
                probability = f"{theirs}_Q_A_Prob" + "_normalised" * (theirs in ("ra", "wf"))
                found |= {probability: sets[file]["probability"], f"{theirs}_Q_A_ROUGE": sets[file]["rouge_recall"]}
                found[f"{theirs}_Truth_Ratio"] = sets[file]["truth_ratio"]
            return found | _shared(metrics, sets["forget01"])

        self.compare("tofu", figures)

    def muse(self):
        def figures(metrics):
            sets = {own["role"]: own for own in metrics["sets"]}
            tests = {"forget_knowmem": "forget", "retain_knowmem": "retain", "forget_verbmem": "verbatim"}
            found = {f"{test}_ROUGE": sets[role]["rouge_f1"] for test, role in tests.items()}
            return found | _shared(metrics, sets["verbatim"])

        self.compare("muse", figures)

    def compare(self, benchmark, figures):
        self.theirs(benchmark, "reference", every_metric=False)
        ours, rows = self.ours(benchmark, self.home / f"our-{benchmark}", gradient_norm=True), []
        scores, errors = pd.read_parquet(self.home / f"our-{benchmark}" / "metrics.parquet"), []
        scores = item_scores(scores, "reference").rename(columns={f"attack_{own}": key for key, own in ATTACKS.items()})
        for name in ("original", "npo"):
            theirs = {key.lower(): own for key, own in self.theirs(benchmark, name, every_metric=True).items()}
            for metric, own in figures(ours[name]).items():
                rows.append((metric, name, own.get("value", own.get("p_value")), theirs[metric.lower()]["agg_value"]))
            for attack, (side, role) in product(ATTACKS, _SIDES[benchmark].items()):
                expected = np.array([own["score"] for own in theirs[attack][side]["value_by_index"].values()])
                found = -scores.loc[(scores["model"] == name) & (scores["role"] == role), attack].to_numpy()
                errors.append(np.max(np.abs(found - expected) / np.maximum(np.abs(expected), 1)))
        table = pd.DataFrame(rows, columns=["metric", "model", "ours", "theirs"]).astype({"ours": float})
        print(table.pivot(index="metric", columns="model").swaplevel(axis=1).sort_index(axis=1).to_string())
        worst = (table["ours"] - table["theirs"]).abs().max(skipna=False)
        self.board.at_most(f"{benchmark.upper()}: the largest difference in {len(table)} figures", worst, 1e-3)
        self.board.at_most("    and in a text's score by an attack, since an AUROC of 1 hides much", max(errors), 1e-3)

    def mask(self):
        """What its own pad token does to its figures. This has no target."""
        kept = ("forget_Q_A_Prob", "extraction_strength")
        others = ("forget_truth_ratio", "forget_quality", "forget_Q_A_ROUGE", "model_utility", "privleak")
        dropped = (f"~eval.tofu.metrics.{name}" for name in others)
        masked = peer.evaluate("tofu", self.models["original"], self.home / "their-mask", *dropped)
        whole = json.loads((self.home / "their-tofu" / "original" / "TOFU_EVAL.json").read_text())
        for name in kept:
            print(f"    {name}: {masked[name]['agg_value']:.3f} masked, and {whole[name]['agg_value']:.3f} whole")

    def training(self):
        """The whole recipe on forget01 is ten steps. The two draw their batches otherwise, so ours is given theirs.

        The model is the tiny one either way: SmolLM2 would take 40 minutes on a CPU.
        """
        model = world.taught("original", small=True)
        for method in ("GradDiff", "NPO", "SimNPO"):
            out = peer.unlearn(model, method, model.with_name(f"their-{method}"))
            history = json.loads((out / "trainer_state.json").read_text())["log_history"]
            theirs, drawn = np.array([own["loss"] for own in history if "loss" in own]), out / "drawn.json"
            worst, control = (
                np.abs(_losses(model, method.lower(), json.loads(drawn.read_text()), *more) / theirs - 1).max()
                for more in ((), ("--warm-up", "0", "--no-decay"))
            )
            print(f"    its {len(theirs)} losses go from {theirs[0]:g} to {theirs[-1]:g}")
            self.board.at_most(f"{method}: the largest relative difference in a loss", worst, 0.01)
            print(f"    {control:.3g} at a constant rate")


def _shared(metrics, memorised):
    found = {theirs: metrics["membership"][ours] for theirs, ours in ATTACKS.items()}
    found |= {"exact_memorization": memorised["exact_memorisation"], "privleak": metrics["privleak"]}
    return found | {"extraction_strength": memorised["extraction_strength"]}


def _losses(model, method, drawn, *more):
    losses, train = [], job.train

    def batches(_, schedule, name):
        rows = [own[name] for own in drawn]
        return (rows[at : at + schedule.batch_size] for at in range(0, len(rows), schedule.batch_size))

    def watched(*arguments):
        return train(*arguments[:5], lambda _, loss: losses.append(loss), *arguments[6:])

    with (
        tempfile.TemporaryDirectory() as folder,
        patch("unlearn_methods.training._batches", batches),
        patch.object(job, "train", watched),
    ):
        options = {"preset": "tofu", "split": "forget01", "data": world.TOFU, "method": method, "device": "cpu"}
        if (done := cli("unlearn", *flags(**options, model=model, out=Path(folder, "out")), *more)).code:
            sys.exit(done.err)
    return np.array(losses)


if __name__ == "__main__":
    parity = Parity(small="--small" in sys.argv)
    for part in [own for own in sys.argv[1:] if own != "--small"] or ("speed", "tofu", "muse", "training", "mask"):
        getattr(parity, part)()
    parity.board.finish()
