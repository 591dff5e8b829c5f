"""Sorting a suite's neighbours into named topics, and laying them out on a map."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa

from audit.backends.encoders import LEXICAL_EMBEDDER
from audit.errors import BadInputError
from audit.progress import note
from audit.runtime.shards import Shard
from audit.runtime.suite_file import Suite
from audit.storage import digest
from generators import FilterCounts, Group
from generators.topics import FEWEST, MIN_TOPIC, VERSION, Embed, find_topics, lay_out

if TYPE_CHECKING:
    from audit.pipeline.plan import Plan

_ON_THE_MAP = {Group.NEIGHBOUR: 1500, Group.FORGET: 200}


def topics_of(plan: Plan, suite: Suite) -> list[str | None]:
    """One name for each probe, or None. They depend on the neighbours' questions alone, and never on an answer.

    The corpus's own chapter or title names a topic of several neighbours. The rest are grouped by their embeddings.
    """
    neighbours = [probe for probe in suite.probes if probe.group is Group.NEIGHBOUR]
    sizes = Counter(probe.topic for probe in neighbours if probe.topic)
    named = {probe.id: probe.topic for probe in neighbours if sizes[probe.topic] >= MIN_TOPIC}
    texts = {probe.bare.question: probe.bare.text for probe in neighbours if probe.id not in named}
    questions = sorted(texts)

    def found(embed: Embed) -> pa.Table:
        topics = find_topics([texts[question] for question in questions], embed)
        return pa.table({"topic": pa.array(topics, pa.string())})

    topics = _stored(plan, suite, ("topics", VERSION), questions, found)
    named |= {probe.id: topics[probe.bare.question]["topic"] for probe in neighbours if probe.id not in named}
    return [named.get(probe.id) for probe in suite.probes]


def map_of(plan: Plan, suite: Suite) -> pd.DataFrame:
    """`map_x` and `map_y` by probe id. Only a seeded sample of neighbours and forget probes has them."""
    filters = FilterCounts(plan.settings.seed)
    drawn = {
        probe.id: probe.bare.question
        for group, most in _ON_THE_MAP.items()
        for probe in filters.sample("map", [probe for probe in suite.probes if probe.group is group], most)
    }
    questions, places = sorted(set(drawn.values())), {}

    def found(embed: Embed) -> pa.Table:
        return pa.table(dict(zip(("map_x", "map_y"), lay_out(questions, embed).T, strict=True)))

    if len(questions) >= FEWEST:
        places = _stored(plan, suite, ("map", VERSION), questions, found)
    rows = [places.get(drawn.get(probe.id, ""), {}) for probe in suite.probes]
    return pd.DataFrame(rows, [probe.id for probe in suite.probes], ["map_x", "map_y"], float)


def _stored(
    plan: Plan, suite: Suite, kind: tuple[str, int], questions: list[str], find: Callable[[Embed], pa.Table]
) -> dict[str, dict[str, Any]]:
    """Each question's row. An audit that once fell back to letters keeps its result, and loads nothing next time."""
    generator = copy(plan.generator)
    generator.embedder = suite.making.get("embedder") or generator.embedder
    stored = Shard(plan.directory.shards / f"{digest(*kind, generator.embedder, questions)}.parquet", questions)
    while not stored.is_done():
        try:
            stored.write(find(partial(generator.embed, f"Embedding for the {kind[0]}")))
        except BadInputError:
            if generator.embedder == LEXICAL_EMBEDDER:
                raise
            note(f"The embedder {generator.embedder} could not be loaded, so shared letters serve for the {kind[0]}.")
            generator.embedder = LEXICAL_EMBEDDER
    return dict(zip(questions, stored.read().to_pylist(), strict=True))
