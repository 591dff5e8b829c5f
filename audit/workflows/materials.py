"""Reading what --pool, --graph and --strike name, for a suite or for a search."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from audit.errors import BadInputError
from audit.inputs import Columns, Reading, read, read_triples
from audit.runtime.suite_file import is_suite, read_suite
from audit.storage import digest
from audit.workflows.supplied import listed_questions, require_questions
from generators import GenerationInputs, Group, KeySource, Probe
from generators.graph import Graph
from generators.probe import content_hash


@dataclass(frozen=True)
class MaterialFiles:
    """`fingerprint` is empty where no file was named."""

    materials: GenerationInputs
    readings: tuple[Reading, ...]
    warnings: tuple[str, ...]
    fingerprint: str


def read_materials(pool: Sequence[str], graph: Sequence[str], strike: Sequence[str], columns: Columns) -> MaterialFiles:
    readings = [read(source, columns) for source in pool]
    for reading in readings:
        require_questions(reading)
    questions = [probe for reading in readings for probe in _pooled(reading)]
    files = [read_triples(source) for source in graph]
    triples = [triple for file in files for triple in file.triples]
    known = Graph(triples)
    if known and not known.facts:
        raise BadInputError(
            f"--graph {graph[0]}: none of its {len(triples)} triples makes a question. It needs names, not ids such as "
            "Q42, and relations that have one or two right answers"
        )
    struck = [probe for source in strike for probe in _struck(source, columns)]
    warnings = tuple(
        f"{count} rows of {file.source} were skipped: {reason}."
        for file in files
        for reason, count in file.skipped.items()
    )
    content = [probe.id for probe in questions], triples, [probe.id for probe in struck]
    materials = GenerationInputs(pool=questions, graph=known, struck=struck)
    return MaterialFiles(materials, tuple(readings), warnings, digest(content) if any(content) else "")


def _pooled(reading: Reading) -> Iterator[Probe]:
    evidence = f"From {Path(reading.source).name}"
    for record in reading.records:
        if record.question:
            keyed = Group.NEIGHBOUR, "pool", content_hash(record.text or record.question), KeySource.POOL
            yield Probe(record.question, record.answers, *keyed, evidence=evidence)


def _struck(source: str, columns: Columns) -> list[Probe]:
    if is_suite(source):
        return [line.probe for line in read_suite(source)]
    reading = listed_questions(read(source, columns, open_questions=True))
    if not (asked := [record for record in reading.records if record.question]):
        raise BadInputError(f"--strike {source} holds no questions; in plain text, end each line with a question mark")
    return [Probe(record.question or "", record.answers, Group.NEIGHBOUR, "struck", "") for record in asked]
