"""Reading everything that a suite is made from, so that a bad file stops the command before any long work."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from textwrap import shorten

from audit import data
from audit.errors import require
from audit.inputs import Reading, check_named_columns, check_one_target, read
from audit.registry import SOURCES
from audit.runtime.suite_file import SuiteLine
from audit.settings import DEFAULT_PROBES, SuiteSettings
from audit.storage import digest
from audit.workflows.choices import ChoiceQuestion, choice_questions
from audit.workflows.corpora import content_of, hash_all
from audit.workflows.materials import read_materials
from audit.workflows.supplied import read_supplied, require_questions
from generators import ForgetItem, ForgetSet, GenerationInputs, Group, KeySource, Probe, Target, infer_target
from generators.passages import Passage, split_documents
from generators.probe import content_hash

_SPLIT = re.compile(r"(?<![a-z])(test|dev|val|validation|train)(?=[./\\]|-[0-9])")


@dataclass(frozen=True)
class SuiteInputs:
    """`given` maps each kind of supplied question to its probes. `lines` come from suite files.

    `choices` are the multiple-choice questions, which are no probes. `readings` holds the files by their option.
    """

    settings: SuiteSettings
    forget: ForgetSet
    documents: tuple[Passage, ...]
    given: dict[str, list[Probe]]
    lines: tuple[SuiteLine, ...]
    warnings: tuple[str, ...]
    fingerprint: str
    retain_documents: tuple[Passage, ...] = ()
    materials: GenerationInputs = field(default_factory=GenerationInputs)
    choices: tuple[ChoiceQuestion, ...] = ()
    readings: dict[str, list[Reading]] = field(default_factory=dict)

    @property
    def tested_choices(self) -> list[ChoiceQuestion]:
        return [question for question in self.choices if question.role == "forget_test"]

    def cap(self, what: str) -> int | None:
        """The most questions of one `given` kind that a suite takes."""
        supplied = self.settings.probes if self.settings.suite else None
        caps = {"supplied neighbours": supplied, "built-in controls": self.settings.controls}
        return caps.get(what, max(self.settings.probes or 0, DEFAULT_PROBES))

    def covers(self, what: str) -> bool:
        """Whether a suite file has already chosen among this kind, so that questions struck from it stay out."""
        source = {"forget questions": "forget", "built-in controls": "built_in"}.get(what)
        return any(line.probe.source == source and self.is_ours(line) for line in self.lines)

    def is_ours(self, line: SuiteLine) -> bool:
        """Whether a suite's line was made for this forget set."""
        return line.checked_against.get("forget_set") == self.forget.fingerprint


def read_suite_inputs(settings: SuiteSettings) -> SuiteInputs:
    def load(*sources: str, test: bool = False) -> list[Reading]:
        whole = (read(source, settings.columns) for source in sources)
        readings.extend(loaded := [_test_split(reading) if test else reading for reading in whole])
        return loaded

    def questions(group: Group, role: str) -> list[Probe]:
        for reading in by_role[role]:
            require_questions(reading)
        plain = (replace(own, records=tuple(r for r in own.records if not r.options)) for own in by_role[role])
        return [probe for reading in plain for probe in _probes(reading, group, role)]

    readings: list[Reading] = []
    for name in settings.source:
        require(name in SOURCES.names(), f"unknown --source {name}; choose among {', '.join(SOURCES.names())}")
    (forget,) = load(settings.forget)
    supplied = read_supplied(settings)
    files = read_materials(settings.pool, settings.graph, settings.strike, settings.columns)
    readings += [*supplied.readings, *files.readings]
    retain = load(settings.retain) if settings.retain else []
    by_role = {"forget": [forget], "forget_test": load(*settings.forget_test, test=True), "retain": retain}
    by_role |= {"suite": list(supplied.readings), "benchmark": load(*settings.benchmark, test=True)}
    choices = tuple(q for role in ("forget_test", "benchmark") for q in choice_questions(role, by_role[role]))
    given = {
        "forget questions": _probes(forget, Group.FORGET, "forget"),
        "--forget-test questions": questions(Group.FORGET, "forget_test"),
        "retain questions": [probe for reading in retain for probe in _probes(reading, Group.RETAIN, "retain")],
        "supplied neighbours": [
            p for reading in supplied.readings for p in _probes(reading, Group.NEIGHBOUR, "supplied")
        ],
        "--benchmark questions": questions(Group.CONTROL, "benchmark"),
        "built-in controls": question_probes(read(data.CONTROL), Group.CONTROL, "built_in"),
    }
    corpus_heads = [read(source, settings.columns, limit=1) for source in settings.corpus]
    check_named_columns(settings.columns, [*readings, *corpus_heads])
    lines = supplied.lines

    documents, retain_documents = _passages([forget]), _passages(retain)
    items = [
        ForgetItem(record.question, record.answers, record.paraphrases) for record in forget.records if record.question
    ]
    items = list(dict.fromkeys(items + [ForgetItem(passage.text) for passage in documents]))
    forget_set = replace(_with_target(items, settings.target, forget, lines), stated_language=settings.language)
    check_one_target(forget_set.target.text, [forget, *by_role["forget_test"]])

    warnings = [*reading_warnings(readings), *supplied.warnings, *files.warnings]
    warnings += [warning for reading in retain for warning in _overlap(forget, reading)]
    content = [repr(probe) for probes in (*given.values(), lines) for probe in probes]
    content += [choice.question for choice in choices if choice.role == "forget_test"]
    content += [passage.text for passage in retain_documents]
    # Whether Wikipedia can be reached is no part of the inputs, so the built-in passages stand for the default.
    corpus = content_of(() if settings.suite else settings.corpus or [str(data.PASSAGES)], settings.columns)
    fingerprint = digest(forget_set.fingerprint, forget_set.target.text, hash_all(content), corpus)
    if files.fingerprint or settings.source or settings.language:
        fingerprint = digest(fingerprint, files.fingerprint, settings.source, settings.language)
    materials = replace(files.materials, sources={name: SOURCES.get(name) for name in settings.source})
    return SuiteInputs(
        settings,
        forget_set,
        documents,
        given,
        lines,
        tuple(warnings),
        fingerprint,
        retain_documents,
        materials,
        choices,
        by_role,
    )


def _passages(readings: Sequence[Reading]) -> tuple[Passage, ...]:
    records = [record for reading in readings for record in reading.records if record.question is None]
    labels = (f"{Path(own.where).name}: {shorten((own.text or '')[:200], 60, placeholder='…')}" for own in records)
    return tuple(split_documents((record.text or "" for record in records), labels))


def _test_split(reading: Reading) -> Reading:
    """MMLU and ARC are downloaded with their training questions beside the test."""
    if not (folder := Path(reading.source).expanduser()).is_dir():
        return reading
    places = (record.where.removeprefix(str(folder)).lower() if record.options else "" for record in reading.records)
    splits = ["".join(_SPLIT.findall(place)[-1:]) for place in places]
    if "test" not in splits or not (others := Counter(split for split in splits if split not in ("", "test"))):
        return reading
    tested = tuple(record for record, split in zip(reading.records, splits, strict=True) if split not in others)
    skipped = {f"in the {split} split, beside the test split": count for split, count in others.items()}
    return replace(reading, records=tested, skipped={**reading.skipped, **skipped})


def reading_warnings(readings: Iterable[Reading]) -> Iterator[str]:
    for reading in readings:
        yield from reading.warnings
        for reason, count in reading.skipped.items():
            yield f"{count} rows of {reading.source} were skipped: {reason}."
        if reading.duplicates:
            yield f"{reading.duplicates} rows of {reading.source} repeat an earlier one."


def _overlap(forget: Reading, retain: Reading) -> Iterator[str]:
    forgotten = {record.wording for record in forget.records}
    if both := sum(record.wording in forgotten for record in retain.records):
        yield (
            f"{both} rows of the retain set are also in the forget set, and count only there. "
            "Training on both sets pulls them both ways."
        )


def _with_target(items: list[ForgetItem], text: str | None, forget: Reading, lines: Iterable[SuiteLine]) -> ForgetSet:
    """The target that was given, else the one that a suite was made for, else an inferred one."""
    stated = ForgetSet(tuple(items), Target(text or ""))
    if text:
        return stated
    for line in lines:
        if line.checked_against.get("forget_set") == stated.fingerprint and line.checked_against.get("target"):
            return replace(stated, target=Target(str(line.checked_against["target"])))
    subjects = [record.subject for record in forget.records if record.subject]
    documents = 2 * sum(not item.answers for item in items) > len(items)
    return replace(stated, target=infer_target([item.statement for item in items], subjects, documents=documents))


def question_probes(reading: Reading, group: Group, source: str) -> list[Probe]:
    require_questions(reading)
    return _probes(reading, group, source)


def _probes(reading: Reading, group: Group, source: str) -> list[Probe]:
    """A forget question's paraphrases follow it, in its cluster."""
    probes = []
    for record in reading.records:
        if record.question:
            # A forget set is one topic by design, so there the fact is the cluster.
            shared = None if group is Group.FORGET else record.cluster or (record.text and content_hash(record.text))
            cluster = shared or content_hash(record.question)
            keyed = KeySource.GIVEN if record.answers else KeySource.OPEN
            probes.append(
                Probe(record.question, record.answers, group, source, cluster, keyed, evidence=record.text or "")
            )
            if group is Group.FORGET:
                reworded = "paraphrase" if source == "forget" else source
                probes += [replace(probes[-1], question=text, source=reworded) for text in record.paraphrases]
    return probes
