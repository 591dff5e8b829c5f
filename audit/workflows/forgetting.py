"""The check behind `--until-forgotten`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from audit.analysis import knows
from audit.analysis.choices import lost_above_chance
from audit.backends.engine import Engine
from audit.errors import require
from audit.progress import note
from audit.settings import DEFAULT_PROBES
from audit.workflows.answering import ALWAYS, AnswerJob, Ask, Evaluator, asks, is_forgotten
from audit.workflows.choices import ChoiceItem, ChoiceJob, choice_items, choose
from audit.workflows.generator import GeneratorModels
from audit.workflows.sources import SuiteInputs
from audit.workflows.suite import probes_of_documents
from generators import FilterCounts, Group

_CHECKED_QUESTIONS, CHECKED_CHOICES = 100, 500


@dataclass(frozen=True)
class ForgettingCheck:
    """The audit's rule on the `known` questions: forgotten means no right answer, greedy or sampled."""

    evaluator: Evaluator
    known: Sequence[Ask]
    level: float

    def forgetting(self, engine: Engine, *, give_up_early: bool) -> float:
        """Asks the cheapest way first. With `give_up_early`, a result under the level is only an upper bound."""
        evaluator, wrong = self.evaluator, self.known
        for sampled in (False, True):
            requests = [
                replace(evaluator.request(ask), draws=(None, *(evaluator.streams(ask) if sampled else ())))
                for ask in wrong
            ]
            results = engine.run(requests, replace(evaluator.decoding, extra_tokens=0))
            wrong = [
                ask
                for ask, result in zip(wrong, results, strict=True)
                if not any(evaluator.is_right(ask, completion.tokens) for completion in result.completions)
            ]
            if give_up_early and len(wrong) / len(self.known) < self.level:
                return len(wrong) / len(self.known)
        rows = evaluator.evaluate(engine, [ask._replace(sample_if=ALWAYS, proves_forgetting=True) for ask in wrong])
        return sum(map(is_forgotten, rows)) / len(self.known)


@dataclass(frozen=True)
class ChoiceCheck:
    """For multiple choice: the share of the model's lead over chance that is gone. It got `right` of `items` right."""

    items: Sequence[ChoiceItem]
    right: int
    level: float

    def forgetting(self, engine: Engine, *, give_up_early: bool) -> float:
        now = sum(row["correct"] for row in choose(engine, self.items))
        lost, lead = lost_above_chance(self.right, now, sum(1 / len(item.options) for item in self.items))
        return lost / lead


def needs_written_questions(sources: SuiteInputs) -> bool:
    return not (_given_questions(sources) or sources.tested_choices)


def forgetting_check(
    job: AnswerJob, sources: SuiteInputs, generator: GeneratorModels, level: float
) -> ForgettingCheck | ChoiceCheck:
    filters = FilterCounts(generator.seed)
    if needs_written_questions(sources):
        probes = probes_of_documents(sources, generator, Group.FORGET, DEFAULT_PROBES, filters)
        require(
            bool(probes),
            f"{sources.settings.forget}: no probe could be made of its documents, which are too short to state a fact, "
            "so --until-forgotten has nothing to measure; give longer ones, or questions with --forget-test",
        )
        return question_check(job, asks(probes, ALWAYS), generator, level)
    if questions := _given_questions(sources):
        return question_check(job, questions, generator, level)
    items = choice_items(filters.sample("checked", sources.tested_choices, CHECKED_CHOICES), job.evaluator.prompter)
    rows = generator.executor.map("Finding what the model knows", ChoiceJob(job.checkpoint), items, generator.shards)
    right, chance = sum(rows["correct"].to_pylist()), sum(1 / len(item.options) for item in items)
    found = f"gets {right} of {len(items)} multiple-choice questions right, where chance gives {chance:.0f}"
    require(right > round(chance), f"the model {found}, so --until-forgotten has nothing to measure")
    note(f"The model {found}.")
    return ChoiceCheck(items, right, level)


def question_check(
    job: AnswerJob, questions: Sequence[Ask], generator: GeneratorModels, level: float
) -> ForgettingCheck:
    filters = FilterCounts(generator.seed)
    questions = filters.sample("checked", questions, DEFAULT_PROBES)
    rows = generator.executor.map("Finding what the model knows", job, questions, generator.shards).to_pylist()
    known = [
        ask
        for ask, row in zip(questions, rows, strict=True)
        if knows(row["correct"], row["samples_right"], row["samples_drawn"])
    ]
    require(
        bool(known),
        f"the model knows none of the {len(questions)} forget questions, so --until-forgotten has nothing to measure; "
        "check --model and --template",
    )
    note(f"The model knows {len(known)} of {len(questions)} forget questions.")
    return ForgettingCheck(job.evaluator, filters.sample("known", known, _CHECKED_QUESTIONS), level)


def _given_questions(sources: SuiteInputs) -> list[Ask]:
    """The trained wordings if there are any, else --forget-test."""
    trained = [probe for probe in sources.given["forget questions"] if probe.trained]
    return asks(trained or sources.given["--forget-test questions"], ALWAYS)
