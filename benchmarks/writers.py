"""Sound, known questions per second, for each writer that could be a CPU's default.

    python -m benchmarks.writers [WRITER ...]

Each asks for the same terms of the textbook, and SmolLM2-135M-Instruct is the original. writer_labels.csv says which
known questions are sound; those labels are model-labelled. One without a label is printed, and counts as unsound.
The time is the processor's, for writing and asking, with the models loaded.
"""

import csv
import random
import sys
import tempfile
import time
from itertools import compress
from pathlib import Path

from audit.backends.loading import quiet_libraries
from audit.comparison import Comparison
from audit.config import DEFAULT_WRITERS, SMALL_MODEL, Asking, SuiteSettings
from audit.inputs import stream_documents
from audit.runtime.executor import single_process
from audit.suite.models import GeneratorModels
from benchmarks.checkpoints import CPU
from benchmarks.harness import DATA, Scoreboard
from generators import FilterCounts
from generators.glossary import asked_back, questions_on, terms_of
from generators.passages import split_documents

WRITERS = (
    "HuggingFaceTB/SmolLM2-360M-Instruct",
    "allenai/OLMo-2-0425-1B-Instruct",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "HuggingFaceTB/SmolLM3-3B",
)
LABELS = Path(__file__).with_name("writer_labels.csv")
TERMS = 60


def trial(writer, passages, labels):
    """Sound, known questions per second, and the share of the known ones that are sound."""
    with tempfile.TemporaryDirectory() as folder, single_process(CPU) as executor:
        pool, shards, filters = executor.model_pool, Path(folder), FilterCounts()
        pool.holds_several = True
        comparison = Comparison.of(executor, shards, pool.find(SMALL_MODEL, shards), Asking(judge="lexical"), 0)
        models = GeneratorModels(executor, shards, SuiteSettings("", writer=writer), 0, comparison)
        vectors = models.embed("Embedding", [passage.text for passage in passages], lasting=True)
        terms = sorted({term for found in terms_of(passages, vectors, models, 2).values() for term in found})
        terms, start = random.Random(0).sample(terms, TERMS), time.process_time()
        pool.engine(models.local_writer)
        loading = time.process_time() - start
        pool.engine(comparison.original)
        start = time.process_time()
        probes = questions_on(terms, lambda _: passages, 0.35, models.models(), filters)
        right = asked_back(list(compress(probes, models.answers_right(probes))), models, filters)
        known = list(compress(right, models.knows(right)))
        seconds = time.process_time() - start
    for probe in (probe for probe in known if probe.id not in labels):
        print(f"  unlabelled: {probe.id} {probe.question} {probe.answers[0]}")
    sound = sum(labels.get(probe.id) == "1" for probe in known)
    counts = f"{filters.candidates} written, {len(probes)} pass the checks, {len(known)} known, {sound} sound"
    print(
        f"{writer}: {counts}, in {seconds:.0f} s after {loading:.0f} s of loading; {dict(filters.dropped)}", flush=True
    )
    return sound / seconds, sound / max(len(known), 1)


if __name__ == "__main__":
    quiet_libraries()
    board, book = Scoreboard(), stream_documents(DATA / "textbook")
    shown = list(
        split_documents(section for section in book if section.chapter.startswith(("Diversity of An", "Ecosys")))
    )
    given = {row["id"]: row["sound"] for row in csv.DictReader(LABELS.read_text().splitlines())}
    results = {writer: trial(writer, shown, given) for writer in sys.argv[1:] or WRITERS}
    if (default := results.get(DEFAULT_WRITERS["cpu"])) and (best := max(rate for rate, _ in results.values())):
        board.at_least("The default's sound, known questions per second, over the best writer's", default[0] / best, 1)
        board.at_least("The share of its known questions that are sound", default[1], 0.9)
    board.finish()
