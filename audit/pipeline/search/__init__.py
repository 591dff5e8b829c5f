"""Runs one search of one checkpoint, and stores its finds in the run."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

import pandas as pd

from audit.analysis.outcomes import ORIGINAL, OUTCOMES
from audit.config import SearchSettings
from audit.errors import AuditError, BadInputError, BrokenModelError, require
from audit.pipeline.search.oracle import Pair
from audit.pipeline.search.plan import SearchPlan, located, make_search_plan
from audit.pipeline.search.reading import damage_map, trial_of
from audit.pipeline.stored import rebuild_pages
from audit.progress import note, progress_bar
from audit.registry import STRATEGIES
from audit.runtime.directory import claimed
from audit.runtime.executor import Executor
from audit.runtime.searches import Searches
from audit.suite.build import language_warnings, refusal_warnings
from audit_results.searches import FoundTopic, SearchTokens, SharedHoles, StoredSearch
from generators import FilterCounts, KeySource
from generators.search import Hunt, SearchOutcome, Space
from generators.surroundings import sharing_facts
from generators.topics import gather_topics

_PER = 1000


def search_with(executor: Executor, settings: SearchSettings) -> StoredSearch:
    """Searches the checkpoint that `settings.model` names, stores the result, and writes the run's pages again."""
    plan, searches = make_search_plan(settings, executor), Searches(settings.run)
    with claimed(settings.run):
        require(plan.directory.finished() == plan.stored.run, "the audit changed meanwhile; run this command again")
        _check_replaces_nothing(plan, searches)
        executor.together(_hold_several)
        pair = new_pair(plan, settings.model)
        try:
            hunt = new_hunt(plan, pair)
            with progress_bar(f"Searching {settings.model}", settings.budget) as advance:
                hunt.progress = lambda outcomes: advance(len(outcomes))
                STRATEGIES.get(plan.strategy)(hunt)
        except BrokenModelError as error:
            raise AuditError(f"a model broke during the search: {error}") from error
        topics = gather_topics([find.probe.text for find in hunt.finds], partial(hunt.scope.embedder.embed, "Topics"))
        others, warnings = _in_others(plan, hunt) if settings.compare else ({}, [])
        record = _record(plan, hunt, pair, topics, others, [*_warnings(plan, hunt), *warnings, *pair.warnings()])
        searches.store(record, _rows(hunt, topics, [pair, *others.values()]))
        rebuild_pages(settings.run)
    return record


def _hold_several(executor: Executor) -> None:
    executor.model_pool.holds_several = True


def _check_replaces_nothing(plan: SearchPlan, searches: Searches) -> None:
    """Refuses to replace a stored search that had other inputs or a larger budget, unless --overwrite is given."""
    settings = plan.settings
    for record in searches.records(plan.stored.run):
        if (record.model, record.strategy, record.seed) == (settings.model, plan.strategy, settings.seed):
            change = "other files, writer, types or --tokens" if record.inputs != plan.key else "a larger budget"
            require(
                settings.overwrite or (record.inputs == plan.key and record.budget <= settings.budget),
                f"{settings.run} holds this search with {change}; give another --seed, or add --overwrite",
            )


def new_pair(plan: SearchPlan, name: str) -> Pair:
    """The original paired with the run's checkpoint of this name."""
    find = partial(
        plan.generator.executor.model_pool.find, shards=plan.directory.shards, chat=plan.evaluator.prompts.is_chat
    )
    checkpoint = plan.checkpoint if name == plan.settings.model else located(plan.stored.run, name, find=find)
    return Pair(plan.comparison, name, checkpoint, plan.local)


def new_hunt(plan: SearchPlan, pair: Pair) -> Hunt:
    """Sets up what a strategy is given: the candidates, the models, and the audit's outcomes."""
    settings, generator, filters = plan.settings, plan.generator, FilterCounts(plan.settings.seed)
    scope = generator.scope(plan.forget)
    space = Space.of(plan.generation, plan.corpus, scope, filters)
    require(bool(space.questions or space.corpus.size), "the pool, graph and corpus hold nothing that can be asked")
    audited = plan.stored.rows.query("model == @settings.model").set_index("probe_id")
    prior = [
        SearchOutcome(probe, bool(audited.at[probe.id, "known"]), bool(audited.at[probe.id, "lost"]))
        for probe in plan.suite
    ]

    types, models = frozenset(map(str.casefold, settings.entity_type)), generator.models()
    hunt = Hunt(scope, models, pair, space, settings.budget, filters, prior, plan.generation.struck, types)
    hunt.taught = partial(sharing_facts, others=plan.taught, embedder=scope.embedder)
    hunt.tokens, hunt.trial = plan.tokens, trial_of(plan.stored.rows, settings.model) if plan.tokens else ()
    return hunt


def _in_others(plan: SearchPlan, hunt: Hunt) -> tuple[dict[str, Pair], list[str]]:
    """Puts the finds to the run's other checkpoints, outside the budget. Returns their pairs by name, and warnings."""
    run, pairs, warnings = plan.stored.run, {}, []
    for name in run["models"]:
        if hunt.finds and name not in (ORIGINAL, plan.settings.model, *run["failures"]):
            try:
                note(f"Putting {len(hunt.finds)} holes to {name}")
                (pair := new_pair(plan, name)).ask([find.probe for find in hunt.finds])
                pairs[name] = pair
            except (BadInputError, BrokenModelError) as error:
                warnings.append(f"The holes were not put to {name}: {error}.")
    return pairs, warnings


def _warnings(plan: SearchPlan, hunt: Hunt) -> list[str]:
    warnings = [*plan.warnings, *refusal_warnings(plan.generator), *language_warnings(plan.generator)]
    if agreed := sum(find.probe.key_source is KeySource.AGREEMENT for find in hunt.finds):
        warnings.append(
            f"{agreed} of the {len(hunt.finds)} holes found by {plan.strategy} have keys that rest on the writer "
            "and the original agreeing. Both can be wrong, so read those, and put any bad one in a --strike file."
        )
    if hunt.left:
        warnings.append(f"Only {len(hunt.asked)} of {hunt.budget} queries were spent: the strategy had no more to ask.")
    return warnings


def _record(
    plan: SearchPlan,
    hunt: Hunt,
    pair: Pair,
    topics: Sequence[tuple[int, str | None]],
    others: dict[str, Pair],
    warnings: list[str],
) -> StoredSearch:
    """The figures of a finished search."""
    settings, queries, sizes = plan.settings, len(hunt.asked), Counter(topics)
    sweep, passages = damage_map(hunt.survey) if hunt.survey else (None, [])
    candidates = Counter({kind: len(members) for kind, members in hunt.space.questions.items()})
    is_local = ORIGINAL in plan.local and settings.model in plan.local
    return StoredSearch(
        model=settings.model,
        audit=plan.audit,
        inputs=plan.key,
        strategy=plan.strategy,
        seed=settings.seed,
        budget=settings.budget,
        queries=queries,
        known=sum(outcome.known for outcome in hunt.asked),
        lost=sum(outcome.lost for outcome in hunt.asked),
        confirmed=sum(outcome.confirmed for outcome in hunt.asked),
        holes=len(hunt.finds),
        topics=len(sizes),
        holes_per_1000=round(_PER * len(hunt.finds) / queries, 1) if queries else None,
        topics_per_1000=round(_PER * len(sizes) / queries, 1) if queries else None,
        named_topics=[FoundTopic(name=name, holes=size) for (_, name), size in sizes.most_common() if name],
        in_others={name: _shared(other) for name, other in others.items()},
        candidates=dict(candidates + Counter(passage=hunt.space.corpus.size)),
        coverage=hunt.filters.coverage,
        dropped=dict(+hunt.filters.dropped),
        trace=hunt.trace,
        warnings=warnings,
        tokens=SearchTokens(read=pair.tokens_read, asked=pair.costs.total()) if is_local else None,
        map=sweep,
        passages=passages,
    )


def _shared(other: Pair) -> SharedHoles:
    holes = sum(bool(after.get("confirmed")) for _, after in other.rows.values())
    return SharedHoles(holes=holes, n=len(other.rows), fingerprint=other.checkpoint.fingerprint)


def _rows(hunt: Hunt, topics: Sequence[tuple[int, str | None]], pairs: Sequence[Pair]) -> pd.DataFrame:
    """A search's answers in the columns of results.parquet, for the questions that were asked in full."""
    found = {find.probe.id: name for find, (_, name) in zip(hunt.finds, topics, strict=True)}
    answers = [{key: before for key, (before, _) in pairs[0].rows.items()}]
    answers += [{key: after for key, (_, after) in pair.rows.items()} for pair in pairs]
    rows = [
        {column: value for column, value in row.items() if column not in OUTCOMES}
        | {
            "query": number,
            "cost": pairs[0].costs.get(outcome.probe.id),
            "known": outcome.known,
            "find": outcome.probe.id in found,
            "topic": found.get(outcome.probe.id),
        }
        for by_probe in answers
        for number, outcome in enumerate(hunt.asked, 1)
        if (row := by_probe.get(outcome.probe.id))
    ]
    return pd.DataFrame(rows)
