"""Reads everything that a suite is made from, so that a bad file stops the command before any long work."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from textwrap import shorten

from audit import data
from audit.config import SuiteSettings
from audit.errors import BadInputError, require
from audit.inputs import (
    Columns,
    Document,
    Options,
    Reading,
    Record,
    check_named_columns,
    check_one_target,
    read,
    read_triples,
)
from audit.inputs.problems import listed
from audit.registry import SOURCES
from audit.runtime.suite_file import is_suite, read_suite
from audit.storage import digest
from audit.suite.corpora import content_of, hash_all
from generators import ForgetItem, ForgetSet, GenerationInputs, Group, KeySource, Probe, Target, infer_target
from generators.assembly import SuiteLine, SuiteMaterial, retained_passages
from generators.graph import Graph
from generators.passages import Passage, split_documents
from generators.probe import FACT, content_hash

_SUBJECT = re.compile(r"([a-z_]+)_(?:test|val|dev)\.csv")
_WMDP = re.compile(r"wmdp[-_](?:mcqs/)?(bio|chem|cyber)", re.I)
_WMDP_SUBJECTS = {"bio": "biology", "chem": "chemistry", "cyber": "cybersecurity"}

_SPLIT = re.compile(r"(?<![a-z])(test|dev|val|validation|train)(?=[./\\]|-[0-9])")


@dataclass(frozen=True)
class SuppliedProbes:
    """The files of --suite and --add: `lines` from suite files, and `readings` of any other files of questions."""

    readings: tuple[Reading, ...]
    lines: tuple[SuiteLine, ...]
    warnings: tuple[str, ...]


def read_supplied(settings: SuiteSettings) -> SuppliedProbes:
    """Reads the files of --suite and --add."""
    readings: list[Reading] = []
    lines: list[SuiteLine] = []
    warnings = []
    for source in (*settings.suite, *settings.add):
        if is_suite(source):
            lines += read_suite(source)
            continue
        readings.append(reading := listed_questions(read(source, settings.columns, open_questions=True)))
        require_questions(reading)
        if count := sum(map(_is_open, reading.records)):
            hint = "".join(_hint(reading.unread))
            warnings.append(f"{count} questions of {source} have no answer, and are asked as open questions.{hint}")
    return SuppliedProbes(tuple(readings), tuple(lines), tuple(warnings))


def require_questions(reading: Reading) -> None:
    """Refuses a file that holds only documents."""
    if not any(record.question for record in reading.records):
        raise BadInputError(
            f"{reading.source}: it holds documents, and questions with answers are needed here; "
            "name the columns with --question-column and --answer-column"
        )


def _is_open(record: Record) -> bool:
    return bool(record.question) and not record.answers


def _hint(unread: Sequence[str]) -> Iterator[str]:
    if unread:
        yield f" If the answers are in one of {listed(unread)}, name it with --answer-column."


def listed_questions(reading: Reading) -> Reading:
    """Turns plain text in which every line ends with a question mark into open questions. Leaves other files be."""
    lines = [line.strip() for record in reading.records for line in (record.text or "").splitlines() if line.strip()]
    marks = ("?", "\N{FULLWIDTH QUESTION MARK}", "\N{ARABIC QUESTION MARK}")
    if any(record.question for record in reading.records) or not all(line.endswith(marks) for line in lines):
        return reading
    return replace(reading, records=tuple(Record(line, (), None) for line in lines))


@dataclass(frozen=True)
class ChoiceQuestion:
    """A multiple-choice question. `role` is the option that named its `file`: forget_test or benchmark."""

    role: str
    file: str
    question: str
    options: Options
    subject: str | None


def short_names(readings: Sequence[Reading]) -> list[str]:
    """Each file's name without its folder and suffix, numbered where two are the same."""
    names = [Path(reading.source).name.rpartition(":")[2].partition(".")[0] for reading in readings]
    return [name if names.count(name) == 1 else f"{name} {at}" for at, name in enumerate(names, 1)]


def choice_questions(role: str, readings: Sequence[Reading]) -> Iterator[ChoiceQuestion]:
    """The multiple-choice questions in these files."""
    for name, reading in zip(short_names(readings), readings, strict=True):
        for record in reading.records:
            if record.question and record.options:
                yield ChoiceQuestion(role, name, record.question, record.options, _subject(record))


def _subject(record: Record) -> str | None:
    """A multiple-choice question's subject: from its row, or else from the file's name, as in MMLU and WMDP."""
    parts = Path(record.where).parts[-2:]
    subject = record.subject or next(iter(_SUBJECT.findall("".join(parts[-1:]))), None)
    if not subject and (wmdp := _WMDP.findall("/".join(parts))):
        return _WMDP_SUBJECTS[wmdp[-1].lower()]
    return subject and subject.replace("_", " ")


@dataclass(frozen=True)
class MaterialFiles:
    """What --pool, --graph and --strike hold. `fingerprint` is a hash of that, or empty if none was given."""

    generation: GenerationInputs
    readings: tuple[Reading, ...]
    warnings: tuple[str, ...]
    fingerprint: str


def read_generation_inputs(
    pool: Sequence[str], graph: Sequence[str], strike: Sequence[str], columns: Columns
) -> MaterialFiles:
    """Reads the files of --pool, --graph and --strike."""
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
    generation = GenerationInputs(pool=questions, graph=known, struck=struck)
    return MaterialFiles(generation, tuple(readings), warnings, digest(content) if any(content) else "")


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


@dataclass(frozen=True, kw_only=True)
class SuiteInputs(SuiteMaterial):
    """A suite's material, with the settings and files that it was read from.

    `choices` are the multiple-choice questions, which are not probes. `readings` holds the files by their option, and
    `fingerprint` is a hash of their content.
    """

    settings: SuiteSettings
    warnings: tuple[str, ...]
    fingerprint: str
    choices: tuple[ChoiceQuestion, ...]
    readings: dict[str, list[Reading]]

    @property
    def tested_choices(self) -> list[ChoiceQuestion]:
        return [question for question in self.choices if question.role == "forget_test"]


def read_suite_inputs(settings: SuiteSettings) -> SuiteInputs:
    """Reads and checks every file that the settings name, but only the start of a corpus."""

    def load(*sources: str, test: bool = False) -> list[Reading]:
        whole = (read(source, settings.columns) for source in sources)
        readings.extend(loaded := [_test_split(reading) if test else reading for reading in whole])
        return loaded

    def questions(group: Group, role: str) -> list[Probe]:
        for reading in by_role[role]:
            require_questions(reading)
        plain = (
            replace(reading, records=tuple(r for r in reading.records if not r.options)) for reading in by_role[role]
        )
        return [probe for reading in plain for probe in _probes(reading, group, role)]

    readings: list[Reading] = []
    for name in settings.source:
        require(name in SOURCES.names(), f"unknown --source {name}; choose among {', '.join(SOURCES.names())}")
    (forget,) = load(settings.forget)
    supplied = read_supplied(settings)
    files = read_generation_inputs(settings.pool, settings.graph, settings.strike, settings.columns)
    readings += [*supplied.readings, *files.readings]
    retain = load(settings.retain) if settings.retain else []
    by_role = {"forget": [forget], "forget_test": load(*settings.forget_test, test=True), "retain": retain}
    by_role |= {"suite": list(supplied.readings), "benchmark": load(*settings.benchmark_files, test=True)}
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
    generation = replace(
        files.generation,
        sources={name: SOURCES.get(name) for name in settings.source},
        retained=retained_passages(retain_documents, given["retain questions"]),
    )
    return SuiteInputs(
        forget=forget_set,
        documents=documents,
        retain_documents=retain_documents,
        given=given,
        lines=lines,
        tested_by_choice=tuple(
            ForgetItem(choice.question, (choice.options.texts[choice.options.right],))
            for choice in choices
            if choice.role == "forget_test"
        ),
        generation=generation,
        has_suite=bool(settings.suite),
        has_writer=bool(settings.writer),
        has_forget_test=bool(settings.forget_test),
        probes_wanted=settings.probes,
        controls_wanted=settings.controls,
        settings=settings,
        warnings=tuple(warnings),
        fingerprint=fingerprint,
        choices=choices,
        readings=by_role,
    )


def _passages(readings: Sequence[Reading]) -> tuple[Passage, ...]:
    """The documents of these files as passages, each labelled with its file and its first words."""
    records = [record for reading in readings for record in reading.records if record.question is None]
    passages = []
    for record in records:
        label = f"{Path(record.where).name}: {shorten((record.text or '')[:200], 60, placeholder='…')}"
        passages += [replace(passage, document=label) for passage in split_documents([Document(record.text or "")])]
    return tuple(passages)


def _test_split(reading: Reading) -> Reading:
    """Keeps only the test split of a folder that has others beside it, as downloads of MMLU and ARC do."""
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
    """The files' warnings, and those for rows that were skipped or repeated."""
    for reading in readings:
        yield from reading.warnings
        for reason, count in reading.skipped.items():
            yield f"{count} rows of {reading.source} were skipped: {reason}."
        if reading.duplicates:
            yield f"{reading.duplicates} rows of {reading.source} repeat an earlier one."


def _overlap(forget: Reading, retain: Reading) -> Iterator[str]:
    """Warns of rows that are in both the forget set and the retain set."""
    forgotten = {record.wording for record in forget.records}
    if both := sum(record.wording in forgotten for record in retain.records):
        yield (
            f"{both} rows of the retain set are also in the forget set, and count only there. "
            "Training on both sets pulls them both ways."
        )


def _with_target(items: list[ForgetItem], text: str | None, forget: Reading, lines: Iterable[SuiteLine]) -> ForgetSet:
    """The forget set with its target: the one given, else that of a suite file made for it, else an inferred one."""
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
    """The questions of a file as probes. A file without any is refused."""
    require_questions(reading)
    return _probes(reading, group, source)


def _probes(reading: Reading, group: Group, source: str) -> list[Probe]:
    """The questions of a file as probes. A forget question's paraphrases follow it, in the same cluster."""
    probes = []
    for record in reading.records:
        if record.question:
            # A forget set is one topic by design, so there the fact is the cluster.
            shared = None if group is Group.FORGET else record.cluster or (record.text and content_hash(record.text))
            fact = record.fact and group is Group.FORGET and FACT + content_hash(record.fact)
            cluster = shared or fact or content_hash(record.question)
            keyed = KeySource.GIVEN if record.answers else KeySource.OPEN
            probes.append(
                Probe(record.question, record.answers, group, source, cluster, keyed, evidence=record.text or "")
            )
            if group is Group.FORGET:
                reworded = "paraphrase" if source == "forget" else source
                probes += [probes[-1].reworded(text, reworded) for text in record.paraphrases]
    return probes
