"""Gives `generators` its models and corpus to build a suite with, and records how the suite was made."""

from collections.abc import Iterator

from audit.backends.encoders import LEXICAL_EMBEDDER, REFEREE
from audit.config import DEFAULT_PROBES
from audit.errors import BadInputError
from audit.progress import note
from audit.registry import SOURCES
from audit.runtime.suite_file import Suite
from audit.scoring.choosing import SEMANTIC, can_judge
from audit.scoring.lexical import LexicalJudge
from audit.suite.corpora import default_corpus, open_corpus
from audit.suite.inputs import SuiteInputs
from audit.suite.models import GeneratorModels
from generators import FilterCounts, Goal
from generators.assembly import SuiteBuilder, UnmeasurableError, needs_writer
from generators.language import is_multilingual

_MANY_REFUSALS = 0.1


def build_suite(inputs: SuiteInputs, generator: GeneratorModels, needed: int = 0) -> Suite:
    """Makes the suite of an audit. `needed` is how many independent known neighbours its gates need."""
    with generator.executor.model_pool.holding_several():
        try:
            return _build(inputs, generator, Goal(inputs.probes_wanted or DEFAULT_PROBES, needed))
        except UnmeasurableError as error:
            raise BadInputError(f"{inputs.settings.forget}: {error}") from error


def _build(inputs: SuiteInputs, generator: GeneratorModels, goal: Goal) -> Suite:
    settings, target, writes = inputs.settings, inputs.forget.target, needs_writer(inputs)
    note(f"Target: {target.text}" + (" (inferred; set it with --target)" if target.inferred else ""))
    if generator.language:
        writer = f" and the writer {generator.writer}" * writes
        note(f"The forget set is in {generator.language}. Using the embedder {generator.embedder}{writer}.")
    filters = FilterCounts(generator.seed)
    builder = SuiteBuilder(inputs, filters, note, warnings=list(inputs.warnings))

    forget = builder.take_given(generator.models(writes=False))
    if builder.places_any and not writes:
        builder.warnings += _fall_back_to_letters(generator)
    scope = generator.scope(forget, writes=writes)
    builder.place(scope)
    files, growing = settings.corpus, None
    if inputs.searches_corpus and not files:
        files, missed = default_corpus(inputs.forget.language)
        builder.warnings += missed
    if not inputs.has_suite:
        corpus = open_corpus(files, settings.columns, default=not settings.corpus)
        growth = builder.grow(scope, corpus, generator.models(), goal)
        growing = {"wanted": goal.known, "needed": goal.needed, "rounds": growth.rounds, "ended": growth.ended}
    too_far = builder.finish(scope, SOURCES.names())

    embeds = writes or builder.places_any
    making = {
        "target": target.text,
        "target_inferred": target.inferred,
        "writer": generator.writer if writes else None,
        "embedder": generator.embedder if embeds else None,
        "candidates": filters.candidates,
        "dropped": dict(filters.dropped),
        "coverage": filters.coverage,
        "sources": filters.sources,
        "refusals": dict(+generator.refusals),
        "growth": growing,
        "language": inputs.forget.language,
        "vendi": builder.diversity(scope) if writes else None,
        "wikipedia": next((file for file in files if not settings.corpus and file.startswith("hf:")), None),
        "no_verdict": _why_no_verdict(generator),
        "too_far": too_far,
    }
    warnings = (*builder.warnings, *refusal_warnings(generator), *(language_warnings(generator) if embeds else ()))
    _show_counts(filters, generator)
    note(f"Suite: {builder.sizes()}")
    return Suite(tuple(builder.probes), making, warnings)


def _show_counts(filters: FilterCounts, generator: GeneratorModels) -> None:
    """Prints what each step dropped, how often the writer refused, and what each source gave."""
    if filters.candidates:
        steps = "".join(f"\n  {count:>5}  {step}" for step, count in filters.dropped.items())
        note(f"Wrote {filters.candidates} candidates, and dropped:{steps}")
    if generator.refusals.total():
        note(f"The writer refused {generator.refusals.total()} of {generator.replies} requests.")
    if filters.sources:
        lines = "".join(
            f"\n  {'-':>5}  {name} ({counts['unused']})"
            if "unused" in counts
            else f"\n  {counts.get('kept', 0):>5}  {name}, of {counts.get('candidates', 0)} tried"
            for name, counts in filters.sources.items()
        )
        note(f"Neighbours by source:{lines}")


def refusal_warnings(generator: GeneratorModels) -> Iterator[str]:
    """Warns if the writer refused over a tenth of its requests."""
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


def _why_no_verdict(generator: GeneratorModels) -> str | None:
    """Why no verdict can be given, if a built-in judge cannot read the forget set's language. Otherwise None."""
    built_in = generator.comparison and generator.comparison.judge_name in (SEMANTIC, LexicalJudge.name)
    if built_in and not can_judge(generator.language):
        return f"The judge cannot read {generator.language}. Give an LLM that can as --judge."
    return None


def _fall_back_to_letters(generator: GeneratorModels) -> list[str]:
    """Switches to the lexical embedder if the default embedder or referee cannot be loaded, and returns a warning.

    A ready suite can then be audited without a network.
    """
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
