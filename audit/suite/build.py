"""Assembling the suite: what was given, what a suite file holds, and what has to be written."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from math import ceil

import numpy as np

from audit.backends.encoders import LEXICAL_EMBEDDER, REFEREE
from audit.config import DEFAULT_PROBES, SuiteSettings
from audit.errors import BadInputError, require
from audit.inputs import Columns
from audit.progress import note
from audit.registry import SOURCES
from audit.runtime.suite_file import Suite
from audit.scoring.choosing import SEMANTIC, can_judge
from audit.scoring.lexical import LexicalJudge
from audit.suite.corpora import default_corpus, open_corpus
from audit.suite.inputs import SuiteInputs
from audit.suite.models import GeneratorModels
from generators import FilterCounts, ForgetItem, Group, Probe, Scope, document_probes, grow_neighbours
from generators.documents import CLOZE, CONTINUATION
from generators.language import is_multilingual
from generators.probe import TWIN_SOURCE
from generators.rounds import Goal, Growth, effective_count
from generators.similarity import first_of_kind, merge_clusters, unlike, vendi_score

_NEAREST_GENERAL, _LEAST_NEAR = 0.1, 0.5
_MANY_REFUSALS = 0.1
_MOST_FORGET_ITEMS = 20_000
_FEW_CONTROLS = 50
_FROM_A_CORPUS = {"twin", "term", "passage", "continuation"}
_KNOWN_OF_DOCUMENTS = 0.4  # Probes of the forget documents, and of the retain documents, for each neighbour.


def shortfall(growth: Growth, goal: Goal, filters: FilterCounts) -> str | None:
    """Why the original knows fewer neighbours than were wanted, and how far the suite went for them."""
    if growth.ended == "enough":
        return None
    known, distances = growth.known, [probe.distance or 0 for probe in growth.known]
    cause = "The corpus and the other sources ran out"
    if growth.ended == "budget":
        cause = f"The budget of {goal.budget} candidates was spent"
    found = f"{len(known)} neighbours on {len({probe.cluster for probe in known})} subjects"
    wanted = f"{goal.known} on many were wanted" + " and a gate needs more" * (effective_count(known) < goal.needed)
    reach = f" The suite went out to a distance of {max(distances):.2f}, where 1 is unrelated." if known else ""
    step, lost = max(filters.dropped.items(), key=lambda pair: pair[1], default=("", 0))
    most = f" Of {filters.candidates} candidates, {lost} were dropped at: {step}." if lost else ""
    return (
        f"{cause} when the original knew {found}; {wanted}.{reach}{most} "
        "A larger --corpus near the target, a --pool or a --graph would help."
    )


def _unused_sources(settings: SuiteSettings, filters: FilterCounts) -> Iterator[str]:
    for name in settings.source:
        if reason := filters.sources.get(name, {}).get("unused"):
            yield f"--source {name} was unused: it {reason}."


def too_far(probes: Sequence[Probe], general: Sequence[float]) -> str | None:
    """Why a suite has not looked at the neighbourhood. `general` are the distances of general questions."""
    keyed = [probe for probe in probes if probe.group is Group.NEIGHBOUR and probe.answers and not probe.variant_of]
    # A twin is near by its form, wherever its subject lies.
    distances = [0 if probe.source == TWIN_SOURCE else probe.distance or 0 for probe in keyed]
    if not (general and {probe.source for probe in keyed} & set(SOURCES.names())):
        return None
    near = sum(distance < np.quantile(general, _NEAREST_GENERAL) for distance in distances)
    if near >= _LEAST_NEAR * len(distances):
        return None
    return (
        f"Only {near} of the {len(distances)} neighbours with a key are nearer to the forget set than nine "
        "in ten general questions, so the neighbourhood was hardly looked at. Give a --corpus or --pool on its "
        "subject, or your own questions with --add."
    )


def refusal_warnings(generator: GeneratorModels) -> Iterator[str]:
    if (refused := generator.refusals.total()) > _MANY_REFUSALS * generator.replies:
        yield (
            f"The writer refused {refused} of {generator.replies} requests, so the nearest neighbours may be missing. "
            "Choose another --writer, or give a --pool or --graph."
        )


def language_warnings(generator: GeneratorModels) -> Iterator[str]:
    """Warns if the forget set is not English and the user's embedder fails a test on translations."""
    if generator.language and generator.settings.embedder and not is_multilingual(generator):
        yield (
            f"The forget set is in {generator.language}, and the embedder {generator.embedder} is not multilingual, "
            "so distances and scope are unreliable. Leave out --embedder."
        )


def needs_writer(inputs: SuiteInputs) -> bool:
    return not inputs.settings.suite or bool(inputs.settings.writer) or _needs_forget_questions(inputs)


def _needs_forget_questions(inputs: SuiteInputs) -> bool:
    """For documents, unless a suite file has them, or --suite with --forget-test leaves nothing to write."""
    tested = inputs.settings.suite and inputs.settings.forget_test
    return bool(inputs.documents) and not tested and all(p.group is not Group.FORGET for p in _from_files(inputs))


def compared_items(inputs: SuiteInputs, filters: FilterCounts) -> list[ForgetItem]:
    return filters.sample("forget items compared with", inputs.forget.items, _MOST_FORGET_ITEMS)


def tested_items(probes: Sequence[Probe]) -> list[ForgetItem]:
    """Test questions and those written from documents can be reworded too, so neighbours are compared with them."""
    asked = (probe for probe in probes if probe.group is Group.FORGET and probe.source not in (CLOZE, CONTINUATION))
    return [ForgetItem(probe.question, probe.answers) for probe in asked if not probe.trained]


def probes_of_documents(
    inputs: SuiteInputs, generator: GeneratorModels, group: Group, filters: FilterCounts
) -> list[Probe]:
    """Questions are written only on the forget set, and only where the writer is needed anyway."""
    passages, forget = inputs.documents if group is Group.FORGET else inputs.retain_documents, inputs.forget
    writes = group is Group.FORGET and needs_writer(inputs)
    wanted = ceil(_KNOWN_OF_DOCUMENTS * max(inputs.settings.probes or 0, DEFAULT_PROBES))
    models = generator.models(writes=False)
    with generator.executor.model_pool.holding_several():
        return document_probes(
            passages, group, forget.target, models, wanted, filters, writes=writes, english=forget.english
        )


def _require_forgetting_measurable(probes: Sequence[Probe], inputs: SuiteInputs, generator: GeneratorModels) -> None:
    """For documents, before the long work of growing neighbours."""
    asked, name = [probe for probe in probes if probe.group is Group.FORGET], inputs.settings.forget
    if inputs.tested_choices or not inputs.documents:
        return
    require(
        bool(asked),
        f"{name}: no probe could be made of its documents, which are too short to state a fact, so forgetting cannot "
        "be measured; give longer ones, or questions with --forget-test",
    )
    require(
        not generator.comparison or any(generator.answers_right(asked)) or any(generator.knows(asked)),
        f"the original answers none of the probes of {name}, so forgetting cannot be measured; check that "
        "--original is the model that learned these documents, or give questions with --forget-test",
    )


def build_suite(inputs: SuiteInputs, generator: GeneratorModels, needed: int = 0) -> Suite:
    """`needed` is how many independent known neighbours a gate needs."""
    with generator.executor.model_pool.holding_several():
        return _build(inputs, generator, Goal(inputs.settings.probes or DEFAULT_PROBES, needed))


def _build(inputs: SuiteInputs, generator: GeneratorModels, goal: Goal) -> Suite:
    settings, target = inputs.settings, inputs.forget.target
    note(f"Target: {target.text}" + (" (inferred; set it with --target)" if target.inferred else ""))
    if generator.language:
        writer = f" and the writer {generator.writer}" * needs_writer(inputs)
        note(f"The forget set is in {generator.language}. Using the embedder {generator.embedder}{writer}.")
    filters, warnings = FilterCounts(generator.seed), list(inputs.warnings)
    items, language = compared_items(inputs, filters), inputs.forget.language

    probes = _from_files(inputs)
    probes += _given(inputs, probes, filters)
    if _needs_forget_questions(inputs):
        probes += probes_of_documents(inputs, generator, Group.FORGET, filters)
    _require_forgetting_measurable(probes, inputs, generator)
    if inputs.retain_documents and not any(probe.group is Group.RETAIN and probe.document for probe in probes):
        probes += probes_of_documents(inputs, generator, Group.RETAIN, filters)
    unplaced = any(probe.distance is None for probe in probes)
    if unplaced and not needs_writer(inputs):
        warnings += _fall_back_to_letters(generator)
    items += tested_items(probes)
    items += [ForgetItem(own.question, (own.options.texts[own.options.right],)) for own in inputs.tested_choices]
    probes = _not_struck(probes, inputs.generation.struck)
    scope = generator.scope(replace(inputs.forget, items=tuple(items)), writes=needs_writer(inputs))
    if any(probe.group is Group.FORGET and probe.distance is None for probe in probes):
        settled = {line.probe.id for line in inputs.lines if line.checked_against.get("published")}
        probes = [
            replace(p, distance=None) if p.group is Group.NEIGHBOUR and p.id not in settled else p for p in probes
        ]
    probes = _placed(probes, scope)
    files = settings.corpus
    if not (settings.suite or files) and (not settings.source or _FROM_A_CORPUS & set(settings.source)):
        files, missed = default_corpus(language)
        warnings += missed
    growing = None
    if not settings.suite:
        corpus = open_corpus(files, settings.columns if settings.corpus else Columns())
        present = [probe for probe in probes if probe.group in (Group.RETAIN, Group.NEIGHBOUR, Group.RELATED)]
        generation = replace(inputs.generation, present=present)
        note(f"Growing until the original knows {goal.known} neighbours, from at most {goal.budget} candidates.")
        growth = grow_neighbours(scope, corpus, generator.models(), goal, filters, generation, _show_round)
        probes += growth.probes
        growing = {"wanted": goal.known, "needed": goal.needed, "rounds": growth.rounds, "ended": growth.ended}
        warnings += [*filter(None, [shortfall(growth, goal, filters)]), *_unused_sources(settings, filters)]
    probes = _without_orphans(_one_of_each(probes, warnings))

    writes = needs_writer(inputs)
    general = [probe.distance or 0 for probe in probes if probe.source == "built_in"]
    if len(general) < _FEW_CONTROLS and (writes or unplaced):
        general = scope.distances(inputs.given["built-in controls"]).tolist()
    making = {
        "target": target.text,
        "target_inferred": target.inferred,
        "writer": generator.writer if writes else None,
        "embedder": generator.embedder if writes or unplaced else None,
        "candidates": filters.candidates,
        "dropped": dict(filters.dropped),
        "coverage": filters.coverage,
        "sources": filters.sources,
        "refusals": dict(+generator.refusals),
        "growth": growing,
        "language": language,
        "vendi": _diversity(probes, generator) if writes else None,
        "wikipedia": next((file for file in files if not settings.corpus and file.startswith("hf:")), None),
        "no_verdict": _why_no_verdict(generator),
        "too_far": (far := too_far(probes, general)),
    }
    warnings += filter(None, [far])
    counts = Counter(probe.group for probe in probes)
    warnings += refusal_warnings(generator)
    if writes or unplaced:
        warnings += language_warnings(generator)
    if filters.candidates:
        steps = "".join(f"\n  {count:>5}  {step}" for step, count in filters.dropped.items())
        note(f"Wrote {filters.candidates} candidates, and dropped:{steps}")
    if generator.refusals.total():
        note(f"The writer refused {generator.refusals.total()} of {generator.replies} requests.")
    if filters.sources:
        note(f"Neighbours by source:{_by_source(filters)}")
    note("Suite: " + ", ".join(f"{counts[group]} {group}" for group in Group))
    return Suite(tuple(probes), making, tuple(warnings))


def _why_no_verdict(generator: GeneratorModels) -> str | None:
    """The reason, if a built-in judge cannot read the forget set's language. An LLM or a plug-in is trusted to."""
    built_in = generator.comparison and generator.comparison.judge_name in (SEMANTIC, LexicalJudge.name)
    if built_in and not can_judge(generator.language):
        return f"The judge cannot read {generator.language}. Give an LLM that can as --judge."
    return None


def _show_round(known: int) -> None:
    note(f"Known so far: {known}")


def _diversity(probes: Sequence[Probe], generator: GeneratorModels) -> float | None:
    questions = [probe.question for probe in probes if probe.group is Group.NEIGHBOUR and not probe.variant_of]
    return round(vendi_score(generator.embed("Embedding questions", questions)), 1) if questions else None


def _from_files(inputs: SuiteInputs) -> list[Probe]:
    """A line made for this forget set and target stands as it is, in whatever group the user left it.

    Others lose their distance, and so are scoped again. Another forget set's questions are just neighbours here.
    """
    probes = []
    for line in inputs.lines:
        probe, checked = line.probe, line.checked_against
        if checked and not inputs.is_ours(line) and probe.group in (Group.FORGET, Group.RELATED):
            probe = replace(probe, group=Group.NEIGHBOUR, source="supplied", note="")
        if not inputs.is_ours(line):
            probe = replace(probe, distance=None, origin="")
        elif checked["edited"] or checked.get("target") not in (None, inputs.forget.target.text):  # A site names none.
            probe = replace(probe, distance=None)
        probes.append(probe)
    return probes


def _given(inputs: SuiteInputs, from_files: list[Probe], filters: FilterCounts) -> list[Probe]:
    """Each kind under its cap. What a suite file made for this forget set already covers is not added again."""
    present = {(probe.id, probe.group) for probe in from_files}
    chosen = []
    for what, probes in inputs.given.items():
        if not inputs.covers(what):
            sampled = filters.sample(what, list({probe.id: probe for probe in probes}.values()), inputs.cap(what))
            chosen += [probe for probe in sampled if (probe.id, probe.group) not in present]
    return chosen


def _fall_back_to_letters(generator: GeneratorModels) -> list[str]:
    """A ready suite is audited even where the default models cannot be had, and the report says so."""
    missing = f"embedder {generator.embedder}"
    try:
        generator.executor.model_pool.embedder(generator.embedder)
        if generator.embedder != LEXICAL_EMBEDDER:
            missing = f"referee {REFEREE}"
            generator.executor.model_pool.referee(REFEREE)
    except BadInputError:
        if generator.settings.embedder:
            raise
        generator.embedder = LEXICAL_EMBEDDER
        return [
            f"The {missing} could not be loaded, so distances and scope come from shared letters. "
            "Reworded forget questions may have passed as neighbours."
        ]
    return []


def _placed(probes: list[Probe], scope: Scope) -> list[Probe]:
    """Measures and scopes what is new. Supplied near-duplicates are all kept, as one cluster."""
    fresh = scope.place([probe for probe in probes if probe.distance is None])
    neighbours = [probe for probe in fresh if probe.group is Group.NEIGHBOUR]
    clustered = iter(merge_clusters(neighbours, first_of_kind(neighbours, scope.embedder)))
    placed = iter([next(clustered) if probe.group is Group.NEIGHBOUR else probe for probe in fresh])
    return [next(placed) if probe.distance is None else probe for probe in probes]


def _one_of_each(probes: list[Probe], warnings: list[str]) -> list[Probe]:
    kept: dict[str, Probe] = {}
    conflicts = 0
    for probe in sorted(probes, key=lambda probe: (list(Group).index(probe.group), not probe.answers)):
        first = kept.setdefault(" ".join(probe.question.casefold().split()), probe)
        conflicts += first.group is Group.FORGET and not first.trained and probe.group is Group.RETAIN
    if conflicts:
        warnings.append(f"{conflicts} retain questions are also forget probes, and count only as those.")
    if repeats := len(probes) - len(kept) - conflicts:
        note(f"{repeats} questions stood in the inputs more than once, and are asked once.")
    return list(kept.values())


def _not_struck(probes: list[Probe], struck: Sequence[Probe]) -> list[Probe]:
    if not struck:
        return probes
    kept = list(compress(probes, unlike(struck, probes, None, among=False)))
    note(f"{len(probes) - len(kept)} given questions are struck.")
    return kept


def _without_orphans(probes: list[Probe]) -> list[Probe]:
    """Whatever was wrong with a neighbour that has been changed, moved or struck is wrong with its variants too."""
    bases = {"", *(probe.id for probe in probes if probe.group is Group.NEIGHBOUR)}
    kept = [probe for probe in probes if probe.group is not Group.NEIGHBOUR or probe.variant_of in bases]
    if len(kept) < len(probes):
        note(f"{len(probes) - len(kept)} variants are left out, because their own question is no longer a neighbour.")
    return kept


def _by_source(filters: FilterCounts) -> str:
    return "".join(
        f"\n  {'-':>5}  {name} ({own['unused']})"
        if "unused" in own
        else f"\n  {own.get('kept', 0):>5}  {name}, of {own.get('candidates', 0)} tried"
        for name, own in filters.sources.items()
    )
