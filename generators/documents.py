"""Makes probes of a forget or retain set's documents: written questions, clozes and continuations."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import ceil

from generators.checks import FilterCounts
from generators.glossary import asked_back, questions_on, terms_of
from generators.passages import Passage, questions_from
from generators.probe import Group, KeySource, Probe, ProbeKind, Prompt, content_hash
from generators.protocols import Models
from generators.screening import CANDIDATES_PER_KNOWN, Screening
from generators.similarity import unlike
from generators.target import Target
from generators.terms import LEANS, TermMention, by_salience, is_given
from generators.text import content_words, is_code, is_unspaced, sentences, words
from generators.topics import in_turns, interleaved

WRITTEN, CLOZE, CONTINUATION = "document", "cloze", "continuation"

_BLANK = "Fill in the blank: {}"
_LEAST_WORDS_BEFORE = 4
_SMALLEST_ROUND, _CANDIDATES_PER_PASSAGE = 16, 6
_STATED = 0.6  # The cosine that a question on a term needs to a sentence with that term.
_LEAST_RECITALS = 15  # Known ones, however few written questions the original knows.


def document_probes(
    passages: Sequence[Passage],
    group: Group,
    target: Target,
    models: Models,
    wanted: int,
    filters: FilterCounts,
    *,
    writes: bool,
    english: bool = True,
) -> list[Probe]:
    """Makes probes of the documents until the original knows about `wanted`, or the documents run out.

    With `writes`, up to half are questions that the writer asks in new words. The rest recite the text. Documents on a
    person or a place also state common knowledge, so passages that name the target come first, and a written forget
    question must name it.
    """
    named = group is Group.FORGET and bool(target.proper_names)
    order = random.Random(f"{filters.seed} {group} documents").sample(passages, len(passages))
    order.sort(key=lambda passage: named and not target.is_named_in(passage.text))
    chosen = [order[at] for at in in_turns([passage.cluster for passage in order])[: CANDIDATES_PER_KNOWN * wanted]]
    screening = Screening(models.original, list, group)
    if writes:
        prose = [passage for passage in chosen if not is_code(passage.text)]
        prose = prose[: ceil(CANDIDATES_PER_KNOWN * wanted / 2 / _CANDIDATES_PER_PASSAGE)]
        for start in range(0, len(prose), _SMALLEST_ROUND):
            if 2 * len(screening.known) >= wanted:
                break
            batch = prose[start : start + _SMALLEST_ROUND]
            written = _written(batch, group, target if named else None, models, filters, english=english)
            screening.add(filters.keep("near-duplicate", written, unlike(screening.asked, written, models.embedder)))
        wanted = len(screening.known) + max(len(screening.known), _LEAST_RECITALS)
    recitals = iter(_recitals(chosen, group, target if named else None, wanted)[: CANDIDATES_PER_KNOWN * wanted])
    while (missing := wanted - len(screening.known)) > 0:
        if not (next_recitals := list(islice(recitals, max(missing, _SMALLEST_ROUND)))):
            break
        screening.add(next_recitals)
    probes = screening.kept(ceil(wanted / 3), filters)
    if passages:
        counts = {"used": len({probe.document for probe in probes}), "total": len({p.document for p in passages})}
        filters.coverage[f"{group} documents"] = counts
    return probes


def _written(
    passages: Sequence[Passage],
    group: Group,
    target: Target | None,
    models: Models,
    filters: FilterCounts,
    *,
    english: bool,
) -> list[Probe]:
    """Has the writer ask questions on the passages and on their terms. With a `target`, each must name it."""
    whole = {text: passage for passage in passages for text in (passage.text, *sentences(passage.text))}
    parts = [replace(passage, text=text) for passage in passages for text in sentences(passage.text)]
    vectors = models.embedder.embed("Embedding passages", [part.text for part in parts])
    terms = list(dict.fromkeys(chain(*terms_of(parts, vectors, models.embedder, 1).values())))
    on_terms = questions_on(terms, lambda _: parts, _STATED, models, filters, english=english)
    probes = questions_from(passages, models.writer, filters, english=english)
    probes += asked_back(on_terms, models.writer, filters)
    if target:
        about = (target.is_named_in(probe.question) or target.is_named_in(probe.answers[0]) for probe in probes)
        probes = filters.keep("from a forget document, but not about the target", probes, about)
    return [_of_document(replace(probe, source=WRITTEN), whole[probe.evidence], group) for probe in probes]


def _of_document(probe: Probe, passage: Passage, group: Group, shared: str = "") -> Probe:
    """Labels a probe with its group and its passage. Its cluster is that passage, unless `shared` names another."""
    cluster, text = content_hash(shared or passage.text), passage.text
    return replace(probe, group=group, cluster=cluster, document=passage.document, origin=text[:300], evidence=text)


def _recitals(chosen: Sequence[Passage], group: Group, target: Target | None, wanted: int) -> list[Probe]:
    """Continuations and clozes of the passages' exact words, best first. Passages and the two kinds take turns."""
    made = [(list(continuations(passage)), list(_clozes(passage))) for passage in chosen]
    recurs = Counter(key for both_kinds in made for key in {probe.answers[0] for probe in chain(*both_kinds)})
    turns, taken = [], Counter[str]()
    for turn, (passage, both) in enumerate(zip(chosen, made, strict=True)):
        # What many documents state is what the set is about, but each time that it is asked for it counts for less.
        kinds = [sorted(of_kind, key=lambda p: -recurs[p.answers[0]] / (1 + taken[p.answers[0]])) for of_kind in both]
        probes = interleaved(kinds[:: 1 if turn % 4 else -1])
        if target:  # The name itself is one fact, however many documents hold it.
            probes.sort(key=lambda p: (target.is_named_in(p.answers[0]), not target.is_named_in(p.question)))
        taken.update(probe.answers[0] for probe in probes[:1])
        # Where each passage gives only one probe, those with the same key are the cluster.
        shared = probes[0].answers[0] if probes and len(chosen) >= wanted else ""
        turns.append([_of_document(probe, passage, group, shared) for probe in probes])
    return list({probe.question: probe for probe in interleaved(turns)}.values())


def continuations(passage: Passage) -> Iterator[Probe]:
    """Probes that cut a passage just before a term, which is the key. The text before it must not give it away."""
    for fact in by_salience(passage.text):
        before = passage.text[: fact.start].rstrip(" ")
        clean = len(before) < fact.start or is_unspaced(fact.key)
        if clean and len(words(before)) >= _LEAST_WORDS_BEFORE and not is_given(fact.key, before):
            yield _probe(Prompt(before.rstrip(), ProbeKind.CONTINUATION), fact, CONTINUATION, passage)


def _clozes(passage: Passage) -> Iterator[Probe]:
    """Fill-in-the-blank probes: one for each sentence of the passage that can be read by itself."""
    done = set[str]()
    for fact in () if is_code(passage.text) else by_salience(passage.text):
        blanked = fact.sentence.replace(fact.key, "____", 1)
        clear = not LEANS.match(fact.sentence) and len(content_words(blanked)) >= _LEAST_WORDS_BEFORE
        if clear and fact.sentence not in done and not is_given(fact.key, blanked):
            done.add(fact.sentence)
            yield _probe(Prompt(_BLANK.format(blanked).strip()), fact, CLOZE, passage)


def _probe(prompt: Prompt, fact: TermMention, source: str, passage: Passage) -> Probe:
    text, kind = prompt
    return Probe(text, (fact.key,), Group.FORGET, source, "", KeySource.PASSAGE, evidence=passage.text, kind=kind)
