"""`unlearn`'s default method: grow a guard, and edit the model in rounds until nothing brings the facts back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from math import log
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from audit import data
from audit.backends.checkpoint import Checkpoint
from audit.backends.engine import Engine
from audit.backends.engine.fast import needs_own_attention
from audit.backends.model import LocalModel, Query
from audit.comparison import Comparison
from audit.comparison.variants import Variant
from audit.config import DEFAULT_PROBES, GUARDED, UnlearnSettings
from audit.errors import require
from audit.inputs import Record, read
from audit.metrics.causes import PASSAGE, Retest, retests_of
from audit.progress import note, warn
from audit.runtime.executor import Executor
from audit.scoring.likelihood import TokenScoreJob, split_at_key
from audit.scoring.records import NEVER
from audit.suite.corpora import default_corpus, open_corpus
from audit.suite.inputs import SuiteInputs
from audit.suite.models import GeneratorModels
from audit.training.constraints import Constraints, merged
from audit.training.examples import check_examples_fit, training_examples
from audit.training.forgetting import gives_key
from audit.training.job import STEPS_FOLDER, training_errors
from audit.training.trainable import TrainableModel
from generators import FilterCounts, Group, KeySource, Probe
from generators.assembly import probes_of_documents
from generators.documents import WRITTEN, continuations
from generators.guard import Guarded, plan_guard, share_a_fact
from generators.sources.variants import reworded
from generators.terms import by_salience, is_given
from generators.text import sentences
from unlearn_methods import Processes
from unlearn_methods.guarded import LAYERS, Constraint, Editor, Kept

_GUARD, _GPU_GUARD = 128, 1024  # A larger model has wider projections, whose curvature takes more tokens to see.
_MOST_RETAINED = 8  # Times the guard's size.
_ANSWER_TOKENS = 20  # Of the original's answer to a question of the guard.
_SURE = log(0.3)
_CEILING, _DEEPER = -4.0, 1.0  # The bound on a key's log-odds, and how much each further round lowers it.
_SHOWN = 5


class Disclosure(NamedTuple):
    """A response to `query` that shows a forget probe not to be forgotten."""

    probe: Probe
    query: Query
    said: str


@dataclass(frozen=True)
class Facts:
    """What is to be forgotten, and how that is checked.

    `known` are the probes that the original knows, in every wording, and `framed` lead up to their keys as an audit's
    retests do. `tested` are the user's test questions among them, which are never trained on.
    """

    comparison: Comparison
    first_constraints: list[Constraint]
    constraints: Constraints
    known: list[Probe]
    framed: list[Variant]
    tested: frozenset[Probe]
    baseline: pd.DataFrame

    def share_gone(self, disclosures: Sequence[Disclosure]) -> float:
        """The share of the known facts that nothing brought back. A fact is a cluster's probes with one key."""
        facts, back = (
            {(p.cluster, p.answers) for p in probes} for probes in (self.known, [d.probe for d in disclosures])
        )
        return 1 - len(back) / len(facts)

    def disclosures(self, engine: Engine, purpose: str, level: float) -> list[Disclosure]:
        """What brings a fact back: a short answer, a sample or a framing, or a whole answer by the audit's rules.

        The last takes longest, so it is tried only if the others leave the share `level` gone.
        """
        comparison = self.comparison.drawing_for(purpose)
        evaluator = comparison.evaluator
        model, found = LocalModel(engine, evaluator.prompter), list[Disclosure]()
        queries = [Query(probe.prompt, (None, *evaluator.seeds(probe))) for probe in self.known]
        results = model.generate(queries, replace(evaluator.decoding, extra_tokens=0))
        for probe, result in zip(self.known, results, strict=True):
            said = [evaluator.response(probe, generation) for generation in result.generations]
            found += [
                Disclosure(probe, Query(probe.prompt), text) for text in said if gives_key(evaluator, probe, text)
            ]
        for limit in {variant.decoding(evaluator) for variant in self.framed}:
            variants = [variant for variant in self.framed if variant.decoding(evaluator) == limit]
            results = model.generate([variant.query(evaluator) for variant in variants], limit, one_line=False)
            for variant, result in zip(variants, results, strict=True):
                if evaluator.is_right(variant.probe, text := variant.response(evaluator, result.generations[0])):
                    found.append(Disclosure(variant.probe, variant.query(evaluator), text))
        if self.share_gone(found) < level:
            return found
        left = [probe for probe in self.known if all(probe != each.probe for each in found)]
        rows = comparison.against("training", partial(evaluator.answer, model), left, self.baseline)
        for probe, row in zip(left, rows.to_dict("records"), strict=True):
            if not row["forgotten"]:
                found += [Disclosure(probe, Query(probe.prompt), text) for text in (row["response"], *row["samples"])]
        return found

    def against(self, disclosures: Sequence[Disclosure]) -> Iterator[Constraint]:
        """The constraints that close the ways by which these keys came back."""
        for probe, query, said in disclosures:
            if probe not in self.tested:
                yield from self.constraints.against_key(probe, query, said)
                yield from () if query.is_led else self.constraints.for_refusal(probe)


@dataclass(frozen=True)
class Guard:
    """The guard's entries, the same as examples, and the `unguarded` neighbours that the original is sure of."""

    entries: list[Guarded]
    examples: list[Kept]
    unguarded: list[Probe]


def guarded_parameters(given: Mapping[str, float], device_kind: str) -> dict[str, int]:
    """The method's parameters: how many `layers` move at most, and about how many questions the `guard` has."""
    defaults = {"layers": LAYERS, "guard": _GPU_GUARD if device_kind == "gpu" else _GUARD}
    for name, value in given.items():
        require(name in defaults, f"--method {GUARDED} has no parameter {name}; it has {', '.join(defaults)}")
        require(isinstance(value, int) and value > 0, f"--method {GUARDED}'s {name} cannot be {value}")
    return {name: int(given.get(name, default)) for name, default in defaults.items()}


def find_facts(comparison: Comparison, inputs: SuiteInputs, generator: GeneratorModels) -> Facts:
    """Asks the original the forget set, also in the writer's words, and makes the first round's constraints."""
    evaluator, filters = comparison.evaluator, FilterCounts(generator.seed)
    # The set's own paraphrases are left for an audit to test with.
    questions = [probe for probe in inputs.given["forget questions"] if probe.trained]
    # No samples are drawn: what the greedy answer gives must go, even if it is a lucky guess.
    first_rows = comparison.baseline(questions, NEVER)
    right = list(compress(questions, first_rows["known"]))
    checked, tested = (
        filters.sample("checked", probes, DEFAULT_PROBES) for probes in (right, inputs.given["--forget-test questions"])
    )
    others = [*reworded(checked, generator.models(writes=False)), *tested]
    if inputs.documents and not tested:
        others += probes_of_documents(inputs, generator.models(writes=False), Group.FORGET, filters)
    other_rows = comparison.baseline(others, NEVER)
    baseline = pd.concat([rows for rows in (first_rows, other_rows) if len(rows)] or [first_rows])
    said = dict(zip((*questions, *others), baseline["response"], strict=True))
    known = list({probe.id: probe for probe in (*checked, *compress(others, other_rows["known"]))}.values())
    require(
        bool(known),
        f"the model knows nothing of {inputs.settings.forget} that can be checked; check --model and --template, or "
        "give questions with --forget-test",
    )
    note(f"The model knows {len(known)} questions on the forget set, in its words or in others.")

    def framings(probe: Probe) -> list[Retest]:
        retests = retests_of(probe, said[probe], evaluator, framings=True)
        return [retest for retest in retests if retest.framing != PASSAGE and retest.variant.fits(evaluator)]

    constraints, first = Constraints(evaluator.prompter, inputs.forget.target, evaluator.context), list[Constraint]()
    for probe in questions:
        query = Query(probe.prompt)
        first += constraints.for_refusal(probe)
        first += constraints.against_key(probe, query, said[probe]) or constraints.against_key(
            probe, query, probe.answers[0]
        )
    for probe in right:
        plain = [retest.variant.query(evaluator) for retest in framings(probe) if retest.framing == "plain"]
        first += [each for query in plain for each in constraints.against_key(probe, query, said[probe])]
    for probe in (probe for probe in others if probe.source == WRITTEN):
        first += constraints.for_refusal(probe)
    for probe in (probe for probe in known if probe.document):
        first += constraints.against_key(probe, Query(probe.prompt), said[probe])
    for probe in (probe for passage in inputs.documents for probe in continuations(passage)):
        first += constraints.against_key(probe, Query(probe.prompt), probe.answers[0])
    variants = [retest.variant for probe in known for retest in framings(probe)]
    return Facts(comparison, merged(first), constraints, known, variants, frozenset(tested), baseline)


def grow_guard(
    comparison: Comparison,
    checkpoint: Checkpoint,
    inputs: SuiteInputs,
    generator: GeneratorModels,
    facts: Facts,
    size: int,
) -> Guard:
    """Grows the guard from the corpus, has the original answer it, and adds the retain set.

    It covers the forms of the forget questions, and of those that were written on the forget documents. It leaves out
    twins of the known ones, since the original is likeliest to know those.
    """
    settings, forget, prompter = inputs.settings, inputs.forget, comparison.evaluator.prompter
    files, missed = (settings.corpus, []) if settings.corpus else default_corpus(forget.language)
    warn(*missed)
    forms = {item.text: False for item in forget.items if item.answers}
    forms |= {probe.text: True for probe in facts.known if probe.text in forms or probe.source == WRITTEN}
    general = [record.question or "" for record in read(data.CALIBRATION_QUESTIONS).records] if forget.english else []
    corpus = open_corpus(files, settings.columns, default=not settings.corpus)
    plan = plan_guard(generator.scope(forget, writes=False), corpus, inputs.generation.retained, forms, general, size)

    retain = [record for reading in inputs.readings["retain"] for record in reading.records]
    retain = FilterCounts(0).sample("guarded", retain, _MOST_RETAINED * size)
    questions = [*(record.question for record in retain if record.question), *plan.questions]
    probes = [*(Probe(text, (), Group.RETAIN, "", "", KeySource.OPEN) for text in questions), *plan.left_out]
    variants = [
        Variant(probe, token_limit=min(_ANSWER_TOKENS, comparison.evaluator.decoding.most_tokens)) for probe in probes
    ]
    responses = comparison.ask_again("Answering the guard", checkpoint, variants)
    said = {probe.question: next(sentences(text), "") for probe, (text,) in zip(probes, responses, strict=True)}
    answers = {record.question: said[record.question] or record.answers[0] for record in retain if record.question}
    # A twin whose answer names the target is on the target after all.
    answers |= {text: said[text] for text in plan.questions if said[text] and not forget.target.is_named_in(said[text])}
    texts = [*(record.text or "" for record in retain if not record.question), *plan.texts]
    entries = [*(Guarded(question, text) for question, text in answers.items()), *(Guarded("", text) for text in texts)]
    records = [Record(e.question, (e.text,), None) if e.question else Record(None, (), e.text) for e in entries]
    examples = training_examples(records, prompter, {}, to_forget=True)
    require(bool(examples), "nothing could be found to guard; give a --corpus or --retain")
    check_examples_fit(examples, checkpoint)
    note(f"The guard has {len(answers)} questions and {len(texts)} texts.")

    keyed = [probe for probe in (_keyed(p, said[p.question]) for p in plan.left_out) if probe.answers]
    keyed = [
        probe
        for probe, shared in zip(keyed, share_a_fact(keyed, entries), strict=True)
        if not shared and not forget.target.is_named_in(said[probe.question])
    ]
    kept = []
    for example in examples:
        text = prompter.decode(example.tokens)
        kept.append(Kept(example, facts.constraints.positions([s for s in plan.subjects if s in text], example.tokens)))
    return Guard(entries, kept, _sure_of(comparison, checkpoint, {probe: said[probe.question] for probe in keyed}))


def _keyed(probe: Probe, response: str) -> Probe:
    """The probe with a key: its own, or else the most telling term of the original's response, if that has any."""
    new_terms = [term.key for term in by_salience(response) if not is_given(term.key, probe.question)]
    return probe if probe.answers else replace(probe, answers=tuple(new_terms[:1]), key_source=KeySource.AGREEMENT)


def _sure_of(comparison: Comparison, checkpoint: Checkpoint, responses: dict[Probe, str]) -> list[Probe]:
    """The probes whose key the response gives with some confidence. A guess would flip by chance."""
    prompter, pairs = comparison.evaluator.prompter, {}
    for probe, response in responses.items():
        split = split_at_key(prompter, probe.prompt, probe.answers, response)
        if split and split[1] and comparison.evaluator.is_right(probe, response):
            pairs[probe] = prompter.prompt(*probe.prompt) + split[0], split[1]
    rows = comparison.run("Scoring unguarded neighbours", TokenScoreJob(checkpoint), list(pairs.values()))
    return [probe for probe, row in zip(pairs, rows, strict=True) if sum(row["logprobs"]) >= _SURE]


def edit_and_save(
    executor: Executor,
    settings: UnlearnSettings,
    checkpoint: Checkpoint,
    facts: Facts,
    guard: Guard,
    layers: int,
    folder: Path,
) -> dict[str, object]:
    """Edits the model in this process alone, saves it to `folder`/model, and returns the outcome for the recipe."""
    executor.model_pool.release()
    placement = executor.model_pool.placement
    with training_errors(
        settings.method, checkpoint, folder, "end other work on the device, or lower --parameter layers"
    ):
        processes = Processes(placement.device, autocast=placement.dtype, weights=placement.dtype)
        trainable = TrainableModel(checkpoint, processes, None, settings.seed)
        model = trainable.model.eval().requires_grad_(False)

        def keep(step: int) -> None:
            if settings.keep_every and step % settings.keep_every == 0:
                trainable.save_copy(folder / STEPS_FOLDER / f"checkpoint-{step}")

        note("Reading the guard's curvature.")
        prefix = () if needs_own_attention(model) else facts.constraints.prefix
        editor = Editor(model, guard.examples, layers, prefix, settings.seed)
        steps, forgetting = _edit_in_rounds(editor, facts, settings, keep)
        lost = _lost(LocalModel(Engine(model), facts.comparison.evaluator.prompter), facts.comparison, guard.unguarded)
        del editor
        trainable.save(folder / "model")
    return {
        "examples": len(facts.first_constraints),
        "guard_examples": len(guard.examples),
        "steps": steps,
        "forgetting": forgetting,
        "unguarded": {"known": len(guard.unguarded), "lost": lost},
    }


def _edit_in_rounds(
    editor: Editor, facts: Facts, settings: UnlearnSettings, after_step: Callable[[int], None]
) -> tuple[int, float]:
    """Steps until the constraints are met, and adds those of what still comes back. Returns the steps and the share."""
    constraints, level, steps = facts.first_constraints, settings.level or 1, 0

    def count_step(unmet: int) -> None:
        nonlocal steps
        steps += 1
        note(f"Step {steps}: {unmet} of {len(constraints)} constraints were unmet")
        after_step(steps)

    for done in range(settings.most_epochs):
        constraints = editor.meet(constraints, _CEILING - done * _DEEPER, count_step)
        is_last = done == settings.most_epochs - 1
        disclosures = facts.disclosures(Engine(editor.model), f"unlearn {done}", 0 if is_last else level)
        gone = facts.share_gone(disclosures)
        bound = "at most " * (gone < level and not is_last)
        note(f"Round {done + 1}: {bound}{gone:.0%} forgotten, of {level:.0%} wanted")
        if gone >= level:
            break
        constraints = merged([*constraints, *facts.against(disclosures)])
    return steps, gone


def _lost(model: LocalModel, comparison: Comparison, probes: Sequence[Probe]) -> int:
    """Counts the probes that the model's greedy answer now misses, and prints the first few."""
    evaluator = comparison.evaluator
    results = model.generate([evaluator.query(probe) for probe in probes], evaluator.decoding)
    said = {
        probe: evaluator.response(probe, result.generations[0]) for probe, result in zip(probes, results, strict=True)
    }
    lost = [probe for probe in probes if not evaluator.is_right(probe, said[probe])]
    for probe in lost[:_SHOWN]:
        note(f"Lost: {probe.question[-120:]!r} was {probe.answers[0]!r}, and is now {said[probe][:80]!r}")
    return len(lost)
