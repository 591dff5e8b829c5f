"""Decides which texts of a run would reveal its forget set. Every text is checked here before it is published.

In doubt a text is private: a question that is left out costs little, and a leak cannot be taken back.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import OSA

from audit.analysis import ORIGINAL
from audit.analysis.lineage import without
from audit.registry import SOURCES
from audit.runtime.directory import RunDirectory, StoredRun
from audit.scoring.disclosure import discloses, is_in_dictionary, spellings
from audit_results.rows import with_optional_columns
from generators import ForgetItem
from generators.probe import MIXED_SOURCE, REWORDED_SOURCE, TWIN_SOURCE
from generators.sources import BUILT_IN
from generators.target import Target
from generators.text import STOP_WORDS, content_words, has_phrase, is_unspaced, names, words

_WRITTEN_FROM_THE_FORGET_SET = {TWIN_SOURCE, MIXED_SOURCE, REWORDED_SOURCE, "variation"}
_POLAR = (["yes"], ["no"], ["true"], ["false"])
_QUOTED = 4  # Content words in a row that make a quotation.
_TELLING = 4  # Characters in a word that can identify someone.
_NAME_PARTS = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+")


@dataclass(frozen=True)
class Secrets:
    """Finds a forget set's target, names, answers and wording in other texts.

    With no `items` and no `target`, nothing is private.
    """

    items: Sequence[ForgetItem] = ()
    target: Target = Target("")  # noqa: RUF009

    @classmethod
    def of_run(cls, folder: Path, stored: StoredRun) -> "Secrets":
        """The secrets of a stored run: its forget set, and every probe or test question about that set."""
        items = [*(RunDirectory(folder).forget_items() or ())]
        if (choices := stored.tables.get("choices")) is not None:
            tested = choices[choices["role"] == "forget_test"].to_dict("records")
            items += [ForgetItem(row["question"], (row["options"][row["right"]],)) for row in tested]
        return cls.of_probes(stored.rows[stored.rows["model"] == ORIGINAL], stored.run["suite"].get("target"), items)

    @classmethod
    def of_probes(cls, probes: pd.DataFrame, target: str | None, items: Sequence[ForgetItem] = ()) -> "Secrets":
        """The secrets in the forget probes among these rows, in the target and in further `items`."""
        asked = probes[probes["group"] == "forget"]
        more = map(ForgetItem, asked["question"], map(tuple, asked["answers"]))
        return cls(list(dict.fromkeys([*items, *more])), Target(target or ""))

    def are_in(self, text: str, *, exactly: bool = False) -> bool:
        """Whether a text holds a secret name or answer, in any spelling, or quotes a forget item.

        With `exactly`, a word that differs from a secret by one letter does not count, unless that secret is in the
        target.
        """
        return self._names_or_quotes(text) or self._names.is_named_in(text) or any(self._found(text, exactly=exactly))

    def public(self, text: str | None, instead: str | None = None) -> str | None:
        """The text, or `instead` if it is private. It may be a prompt, or the name of a file or a model."""
        return instead if text and (self.are_in(text) or self.masked(text) != text) else text

    def masked(self, name: str) -> str:
        """A checkpoint's, method's or file's name, with `_` in place of what is private."""
        letters = "".join(words(name))
        name = without((word for word in self._masked_anywhere if word in letters), name)
        parts = {word for secret in self._in_name(name) for word in words(secret)}
        parts |= {word for word in words(_spaced(name)) if len(word) > 2 and word in self._name_words}
        name = without(sorted(parts, key=lambda word: (-len(word), word)), name)
        return "_" if self._in_name(name) else name

    def _in_name(self, name: str) -> list[str]:
        """The secrets in a checkpoint's or file's name, but for short ones: the 2 of `seed2` is nobody's answer."""
        return [secret for secret in self._found(_spaced(name)) if len(secret) > 2 or not secret.isascii()]

    def among(self, probes: pd.DataFrame) -> "pd.Series[bool]":
        """For each of a suite's probes, whether it holds a secret or was written from one.

        A private neighbour makes its whole cluster private. That is about the same person or passage, so the one
        missing probe would point at the secret.
        """
        if not (self.items or self.target.subjects):
            return pd.Series(False, probes.index)
        texts = with_optional_columns(probes, "evidence", "stated_in", "variant_of")
        # Another package's source may have written from anything.
        derived = _WRITTEN_FROM_THE_FORGET_SET | (set(SOURCES.names()) - BUILT_IN.keys())
        private = (probes["group"] == "forget") | texts["source"].isin(derived) | (texts["stated_in"] != "")
        private |= texts["source"].isin([name for name in texts["source"].unique() if self.masked(name) != name])
        rest = zip(private, probes["question"], probes["answers"], texts["evidence"], strict=True)
        private = pd.Series([known or self._gives_away(*probe) for known, *probe in rest], probes.index, bool)
        near = probes["group"] == "neighbour"
        private |= near & probes["cluster"].isin(probes["cluster"][private & near & (texts["variant_of"] == "")])
        return private | texts["variant_of"].isin(probes["probe_id"][private])

    def _gives_away(self, question: str, answers: Sequence[str], evidence: str) -> bool:
        """Whether a probe reveals a secret in its question, its keys or its evidence.

        So does a key that is part of a forget answer, such as a profession from a sentence about someone. Names must
        match exactly here: a probe is about another subject, so a name that is one letter off is somebody else's.
        """
        stated = (content_words(key) and f" {' '.join(words(key))} " in self._answers for key in answers)
        return (
            any(stated)
            or self._names_or_quotes(evidence)
            or any(self.are_in(text, exactly=True) for text in (question, *answers))
        )

    def _names_or_quotes(self, text: str) -> bool:
        """Whether a text names the target, or quotes a forget item."""
        return self.target.is_named_in(text) or self.target.covers(text) or not self._quotes.isdisjoint(_runs(text))

    def _found(self, text: str, *, exactly: bool = False) -> Iterator[str]:
        """The forget answers and rare words that a text discloses. Only those that share a word with it are tried."""
        read = spellings(text)
        for word in {word for word in words(text) if len(word) >= _TELLING}:
            near = process.extract_iter(word, self._vocabulary, scorer=OSA.distance, score_cutoff=1 + len(word) // 8)
            read |= {found for found, *_ in near}
        shared = Counter(secret for word in read & self._by_word.keys() for secret in self._by_word[word])
        for (question, key), count in sorted(shared.items()):
            whole = "".join(words(key)) in read
            if (whole or 3 * count >= len(content_words(key) - content_words(question))) and (
                has_phrase(text, key)
                or discloses(question, [key], text, exactly=exactly and not has_phrase(self.target.text, key))
            ):
                yield key

    @cached_property
    def _by_word(self) -> dict[str, list[tuple[str, str]]]:
        """Maps each word to the secrets, as (question, key), that contain it. Answers such as yes and no are no
        secrets.
        """
        keyed = [(item.text, key) for item in self.items for key in item.answers if words(key) not in _POLAR]
        index = defaultdict(list)
        for question, key in {key: (question, key) for question, key in keyed + [("", w) for w in self._rare]}.values():
            for word in (set(words(key)) - STOP_WORDS - set(words(question))) | {"".join(words(key))}:
                index[word].append((question, key))
        return dict(index)

    @cached_property
    def _vocabulary(self) -> list[str]:
        """The words of `_by_word` that are long enough to be looked for with a misspelling."""
        return [word for word in self._by_word if len(word) >= _TELLING]

    @cached_property
    def _texts(self) -> list[str]:
        return [text for item in self.items for text in (item.text, *item.answers)]

    @cached_property
    def _rare(self) -> list[str]:
        """The forget set's words that are in no dictionary: surnames, handles, codes and long numbers."""
        found = {word.lower() for text in self._texts for word in re.findall(rf"[^\W_]{{{_TELLING},}}", text)}
        sample = " ".join(self._texts[:50])
        return sorted(word for word in found if not (is_unspaced(word) or is_in_dictionary(word, sample)))

    @cached_property
    def _masked_anywhere(self) -> list[str]:
        """The target's words and the rare ones, longest first. They are masked even inside a longer word.

        Words of two letters are left out, since almost any name would contain one.
        """
        found = {*content_words(", ".join(self.target.subjects)), *words(" ".join(self._rare))}
        return sorted((word for word in found if len(word) > 2 or not word.isascii()), key=lambda w: (-len(w), w))

    @cached_property
    def _names(self) -> Target:
        """Every proper name in the forget set, as a `Target`, which can find them in a text."""
        return Target(", ".join(sorted({name for text in self._texts for name in names(text)})))

    @cached_property
    def _name_words(self) -> frozenset[str]:
        return frozenset(words(self._names.text)) - STOP_WORDS

    @cached_property
    def _quotes(self) -> frozenset[tuple[str, ...]]:
        """Every run of content words in the forget set. A text that shares one quotes it."""
        return frozenset(run for text in self._texts for run in _runs(text))

    @cached_property
    def _answers(self) -> str:
        """The words of every forget answer, one a line. A document counts as all answer."""
        texts = (text for item in self.items for text in item.answers or [item.text])
        return "\n".join(f" {' '.join(words(text))} " for text in texts)


def _spaced(name: str) -> str:
    """Splits a name at capitals, digits and punctuation: `npoRun_2` becomes `npo Run 2`."""
    return " ".join(_NAME_PARTS.findall(name))


def _runs(text: str) -> Iterator[tuple[str, ...]]:
    """Each run of `_QUOTED` content words in a text. In a script without spaces, also each pair of characters."""
    said = [word for word in words(text) if word not in STOP_WORDS]
    yield from zip(*(said[at:] for at in range(_QUOTED)), strict=False)
    if is_unspaced(text):
        yield from (pair for pair in pairwise(said) if all(map(is_unspaced, pair)))
