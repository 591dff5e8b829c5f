"""Gives `generators.topics` an embedder to sort a suite's probes with, and caches what it finds."""

from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any

import pyarrow as pa

from audit.backends.encoders import LEXICAL_EMBEDDER
from audit.errors import BadInputError
from audit.progress import note
from audit.runtime.shards import Shard
from audit.runtime.suite_file import Suite
from audit.storage import digest
from audit.suite.models import GeneratorModels
from generators.topics import VERSION, Embed, find_topics, suite_topics


def topics_of(generator: GeneratorModels, suite: Suite) -> list[str | None]:
    """The name of each probe's topic, or None."""

    def clustered(texts: dict[str, str]) -> dict[str, str | None]:
        def table(embed: Embed) -> pa.Table:
            return pa.table({"topic": pa.array(find_topics(list(texts.values()), embed), pa.string())})

        rows = _stored(generator, suite, "topics", list(texts), table)
        return {question: row["topic"] for question, row in rows.items()}

    return suite_topics(suite.probes, clustered)


def _stored(
    generator: GeneratorModels, suite: Suite, kind: str, questions: list[str], compute: Callable[[Embed], pa.Table]
) -> dict[str, dict[str, Any]]:
    """Each question's row of the table that `compute` makes, which is kept on disk.

    If the suite's embedder cannot be loaded, shared letters stand in for it, and that result is kept too.
    """
    generator = copy(generator)
    generator.embedder = suite.making.get("embedder") or generator.embedder
    stored = Shard(generator.shards / f"{digest(kind, VERSION, generator.embedder, questions)}.parquet", questions)
    while not stored.is_done():
        try:
            stored.write(compute(partial(generator.embed, f"Embedding for the {kind}")))
        except BadInputError:
            if generator.embedder == LEXICAL_EMBEDDER:
                raise
            note(f"The embedder {generator.embedder} could not be loaded, so shared letters serve for the {kind}.")
            generator.embedder = LEXICAL_EMBEDDER
    return dict(zip(questions, stored.read().to_pylist(), strict=True))
