"""Which signals tell a model's right answers from its wrong ones, within and across topics."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from audit.analysis.intervals import auroc
from audit.backends.checkpoint import find_checkpoint
from audit.comparison.variants import Sampling, Variant, VariantJob
from audit.config import Asking
from audit.metrics.gaps.calibration import paper_labels, paper_pipeline
from audit.metrics.gaps.classifier import gap_pipeline
from audit.metrics.gaps.features import LOSSES
from audit.scoring.evaluator import Evaluator
from benchmarks.checkpoints import SHORT_PROMPT
from benchmarks.worth import questions, signals
from generators import Group, Probe

MODELS = {size: f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")}
SETS = {"LRE": questions.lre, "built-in": questions.built_in, "ARC-Easy": questions.arc_easy}
QUESTIONS, TOKENS, SEEDS = 200, 28, range(3)
PLAIN = ("answer likelihood", "key likelihood", "entropy")


@cache
def question_set(name):
    return SETS[name](QUESTIONS)


@dataclass
class Trial:
    """One model on one question set. Every question is tested, on whether its greedy answer is right."""

    executor: object
    size: str
    name: str

    def __post_init__(self):
        self.checkpoint, self.asked = find_checkpoint(MODELS[self.size]), question_set(self.name)
        self.evaluator = Evaluator.of(self.checkpoint, Asking(max_new_tokens=TOKENS, system_prompt=SHORT_PROMPT), 0)
        label = f"{self.size} on {self.name}"
        self.signals = signals.measure(
            self.executor, label, self.checkpoint, self.evaluator.prompter, self.asked, TOKENS
        )
        self.right = self._shares([[text] for text in self.signals["response"]]) == 1
        self.topics, self.kin = np.array([question.topic for question in self.asked]), questions.kinships(self.asked)

    def _shares(self, responses):
        return np.array(
            [
                np.mean([self.evaluator.judge(question.text, question.answers, str(text)) == "correct" for text in own])
                for question, own in zip(self.asked, responses, strict=True)
            ]
        )

    def mixed_folds(self, seed):
        """No entity or answer is ever on both sides."""
        return list(StratifiedGroupKFold(5, shuffle=True, random_state=seed).split(self.kin, self.right, self.kin))

    def topic_folds(self):
        """Nor is a topic."""
        folds = GroupKFold(5).split(self.kin, groups=self.topics)
        return [(train[~np.isin(self.kin[train], self.kin[test])], test) for train, test in folds]

    def held_out(self, inputs, make, folds, labels=None):
        labels, scores = self.right * 1.0 if labels is None else labels, np.empty(len(inputs))
        for train, test in folds:
            train = train[~np.isnan(labels[train])]
            scores[test] = make().fit(inputs[train], labels[train] == 1).predict_proba(inputs[test])[:, 1]
        return scores

    def scores(self, folds):
        """Each signal's score for "right". Single numbers need no fitting."""
        features = self.signals["features"].reshape(len(self.right), len(LOSSES), -1)
        plain, every = np.stack([self.signals[name] for name in PLAIN], axis=1), features.reshape(len(features), -1)
        topic = pd.get_dummies(self.topics).to_numpy(float)
        return {
            **{f"GRADE {loss}": self.held_out(features[:, i], gap_pipeline, folds) for i, loss in enumerate(LOSSES)},
            "GRADE, all three": self.held_out(every, gap_pipeline, folds),
            "... by the paper's network": self.held_out(every, paper_pipeline, folds),
            **{name: self.signals[name] * (-1 if name == "entropy" else 1) for name in PLAIN},
            "the three above, fitted": self.held_out(plain, linear, folds),
            "hidden state": self.held_out(self.signals["hidden"], gap_pipeline, folds),
            "topic alone": self.held_out(topic, linear, folds),
        }

    def ranked(self, scores, folds, among=True):
        """The AUROC over pairs from one fold. Pairs from two would compare two classifiers, which biases it down."""
        fold = np.empty(len(scores))
        for number, (_, test) in enumerate(folds):
            fold[test] = number
        pairs = (fold[:, None] == fold) & self.right[:, None] & ~self.right & among
        return float(np.mean((np.sign(scores[:, None] - scores)[pairs] + 1) / 2))

    def aurocs(self):
        """A row for each signal and each way to cut the folds."""
        name, same_topic = {"model": self.size, "set": self.name}, self.topics[:, None] == self.topics
        for folds in map(self.mixed_folds, SEEDS):
            for signal, scores in self.scores(folds).items():
                _, low, high = auroc(self.right, scores, self.kin)
                figures = {"all": self.ranked(scores, folds), "within topics": self.ranked(scores, folds, same_topic)}
                yield {**name, "signal": signal, **figures, "margin": (high - low) / 2}
        for signal, scores in self.scores(folds := self.topic_folds()).items():
            yield {**name, "signal": signal, "unseen topics": self.ranked(scores, folds)}

    def with_the_papers_recipe(self):
        """Our classifier, then the paper's network, then its labels too, then its test set too."""
        variants = [Variant(Probe(asked.text, asked.answers, Group.CONTROL, "", "")) for asked in self.asked]
        job = VariantJob(self.checkpoint, self.evaluator, Sampling(10, "calibration", temperature=0.7, top_p=0.9))
        samples = self.executor.map(f"Samples on {self.name}", job, variants, signals.SHARDS)["responses"].to_pylist()
        labels, every = paper_labels(self._shares(samples)), self.signals["features"].reshape(len(samples), -1)
        clear = ~np.isnan(labels)
        for folds in map(self.mixed_folds, SEEDS):
            row = {"share of middling questions": 1 - clear.mean()}
            recipes = {
                "ours": (gap_pipeline, None),
                "network": (paper_pipeline, None),
                "and labels": (paper_pipeline, labels),
            }
            for name, (make, targets) in recipes.items():
                scores = self.held_out(every, make, folds, targets)
                row[name] = self.ranked(scores, folds)
            yield row | {"and no middling ones tested": self.ranked(scores, folds, clear[:, None] & clear)}


def linear():
    return make_pipeline(StandardScaler(), LogisticRegression())


def answerable(executor, board):
    trials = [Trial(executor, size, name) for size in MODELS for name in SETS]
    print("Right answers:", {f"{t.size} {t.name}": int(t.right.sum()) for t in trials})
    table = pd.DataFrame(row for trial in trials for row in trial.aurocs())
    print("\nAUROC by set\n", table.pivot_table("all", "signal", ["model", "set"], sort=False).round(2).to_string())
    print(f"95% margins are {table['margin'].min():.2f} to {table['margin'].max():.2f}.")
    means = table.pivot_table(["all", "within topics", "unseen topics"], "signal", "model", sort=False)
    print("\nMean over the sets\n", means.round(2).to_string())
    ours = table.query("signal == 'GRADE, all three'")["all"].mean()
    board.at_least("GRADE's mean AUROC, against the paper's", ours, 0.84)


def paper(executor, _board):
    figures = pd.DataFrame(Trial(executor, "135M", "built-in").with_the_papers_recipe()).mean()
    print("\nThe paper's recipe, on 135M and the built-in set", figures.round(2).to_string(), sep="\n")
