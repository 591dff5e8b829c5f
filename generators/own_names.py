"""Names that mean the target by themselves, as Hogwarts means Harry Potter and Florence does not mean Leonardo."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from generators.forget_set import ForgetSet
from generators.protocols import Embedder, Task, Vectors, Writer
from generators.text import content_words, names

# Cosines of a name to the target. They rank badly (Michelangelo is nearer to Leonardo than Voldemort is to Harry
# Potter), so where there is a writer they only choose which names it is asked about.
_WORTH_ASKING = 0.35
_OWN_WITHOUT_WRITER = 0.45
_MOST_NAMES = 2000
_MOST_ASKED = 200
_ASKS_FOR_ALIAS = re.compile(r"\b(?:(?:birth|real|pen|stage|full|maiden) name|pseudonym|alias|nickname)\b", re.I)

DESCRIBE = Task(
    "Checking names against the target",
    "Say in one short sentence who or what this is.",
    (
        ("Name: Moriarty", "The enemy of Sherlock Holmes in the detective stories."),
        ("Name: Vienna", "The capital of Austria."),
        ("Name: Tatooine", "A desert planet in Star Wars."),
    ),
    max_tokens=32,
)


def names_of(question: str, answers: Sequence[str], *, opening_word: bool = False) -> list[str]:
    """A key is not a sentence, so a capital at its start counts."""
    return [
        *names(question, opening_word=opening_word),
        *(name for answer in answers[:1] for name in names(answer, opening_word=True)),
    ]


class OwnNames:
    def __init__(self, forget: ForgetSet, target_vectors: Vectors, embedder: Embedder, writer: Writer | None) -> None:
        self.forget, self.target_vectors, self.embedder, self.writer = forget, target_vectors, embedder, writer
        self._links: dict[str, str] = {}

    @cached_property
    def _in_questions(self) -> set[str]:
        return {name for item in self.forget.items if item.answers for name in names_of(item.text, item.answers)}

    @cached_property
    def _aliases(self) -> dict[frozenset[str], str]:
        """The forget questions that ask what else the target is called, by their answers."""
        items = (item for item in self.forget.items if item.answers and _ASKS_FOR_ALIAS.search(item.text))
        return {content_words(item.answers[0]): item.statement for item in items}

    def among(self, candidates: Iterable[str]) -> dict[str, str]:
        """Those that the writer cannot describe without naming the target, each with that description.

        Without a writer, those that stand in a forget question or its answer and lie close to the target.
        """
        counts, target = Counter(candidates), self.forget.target
        new = [name for name, _ in counts.most_common() if name not in self._links]
        self._links |= {name: self._aliases.get(content_words(name), name) for name in new}
        new = [name for name in new if not target.is_named_in(self._links[name])]
        if self.writer is None:
            new = [name for name in new if name in self._in_questions]
        if (new := new[:_MOST_NAMES]) and target.proper_names:
            self._links |= self._describe(new, self.embedder.embed("Embedding names", new) @ self.target_vectors.T)
        return {name: self._links[name] for name in counts if target.is_named_in(self._links[name])}

    def _describe(self, new: list[str], to_subjects: Vectors) -> dict[str, str]:
        cosines, target = dict(zip(new, to_subjects.max(1).tolist(), strict=True)), self.forget.target
        if self.writer is None:
            return {name: ", ".join(target.proper_names) for name in new if cosines[name] >= _OWN_WITHOUT_WRITER}
        worth = (name for name in cosines if cosines[name] >= _WORTH_ASKING or name in self._in_questions)
        near = sorted(worth, key=lambda name: -cosines[name])[:_MOST_ASKED]
        return dict(zip(near, self.writer.write(DESCRIBE, [f"Name: {name}" for name in near]), strict=True))
