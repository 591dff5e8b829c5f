"""Reads a glossary. Each question gives a definition and asks for its term, since a term is a short key."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from audit.inputs import limits, names
from audit.inputs.layout import Layout
from audit.inputs.names import cell, plain
from audit.inputs.records import Document, Record, Row, Skip
from audit.inputs.values import as_label, as_texts, mentions, with_full_stop

_BRACKETED = re.compile(r"(.+?) \(([^()]+)\)(.*)")
_OTHER_FORM = re.compile(
    r"[(;] ?(?:also,|also known as|also called|(?:plural|singular) ?[:=]) (?:the )?([^();.]+)(?:\)|(?=[;.]|\Z))", re.I
)
_OPENING_NOTES = re.compile(r"\A(?:\s*\([^()]*\)(?=\s))+")
_ARTICLE = re.compile(r"\A(?:An?|The)(?= )")


@dataclass(frozen=True)
class Glossary:
    """Makes a question, or a document, of each term."""

    term: str
    definition: str
    chapter: str | None
    ignored: tuple[str, ...]

    form = "a glossary: each definition asks for its term, or as a corpus a document for each term"
    warning = None

    def describe(self) -> dict[str, str]:
        return {"term": self.term, "definition": self.definition} | ({"cluster": self.chapter} if self.chapter else {})

    def records(self, row: Row) -> Iterator[Record | Skip]:
        term, definition, chapter = self._entry(row)
        limits.check_question(row.where, len(term) + len(definition))
        if not (term and definition):
            yield Skip("no definition" if term else "no term")
            return
        keys = tuple(dict.fromkeys([*_forms(term), *map(str.strip, _OTHER_FORM.findall(definition))]))
        if clue := _clue(definition, keys):
            yield Record(f"What is the term for {clue}?", keys, None, cluster=chapter or None, where=row.where)
        else:
            yield Skip("definition that gives its term away")

    def document(self, row: Row) -> Document:
        term, definition, chapter = self._entry(row)
        limits.check_document(row.where, len(term) + len(definition))
        return Document(with_full_stop(f"{term}: {definition}") if term and definition else "", term, chapter)

    def _entry(self, row: Row) -> tuple[str, str, str]:
        term, chapter = (as_label(cell(row.fields, column or ""), row.where) for column in (self.term, self.chapter))
        senses = as_texts(cell(row.fields, self.definition), row.where)
        return term, " ".join("; ".join(senses).split()), chapter


def find_glossary(layout: Layout) -> Glossary | None:
    """Recognises a glossary from a file's header, unless the file also has questions, answers or texts."""
    terms, definitions = layout.columns_named(names.TERM), layout.columns_named(names.DEFINITION)
    if not (terms and definitions) or layout.roles.keys() & {"question", "answer", "text", "chat"}:
        return None
    if plain(terms[0]) == "name" and plain(definitions[0]) in ("description", "explanation"):  # Any catalogue's.
        return None
    used = terms[0], definitions[0], next(iter(layout.columns_named(names.CHAPTER)), None)
    return Glossary(*used, tuple(column for column in layout.present if column not in used))


def _forms(term: str) -> list[str]:
    """Lists the accepted spellings of a term: "roll-on (RO) ferry" gives "roll-on ferry" and "RO ferry" too."""
    if not (parts := _BRACKETED.fullmatch(term)):
        return [term]
    before, inside, after = parts.groups()
    return [before + after, *[inside + after] * (sum(map(str.isupper, inside)) > 1 and " " not in inside), term]


def _clue(definition: str, keys: tuple[str, ...]) -> str:
    """Cuts a definition down to a clue that does not name its term. Empty if its first clause names the term.

    It drops notes in brackets, an opening such as "A ferry is", and later clauses with the term.
    """
    text = _OPENING_NOTES.sub("", _OTHER_FORM.sub("", definition)).strip()
    opening = rf"\A(?:(?:an?|the) )?{re.escape(keys[0])}(?:e?s)?(?::| is| are| means| refers to) "
    text = re.sub(opening, "", text, flags=re.I)
    forms = [key + ending for key in keys for ending in ("", "s", "es")]
    clauses = [" ".join(clause.split()) for clause in text.split(";")]
    safe = [clause for clause in clauses if clause and not any(mentions(clause, form) for form in forms)]
    if safe[:1] != clauses[:1]:
        return ""
    return _ARTICLE.sub(lambda article: article[0].lower(), "; ".join(safe).rstrip(".?! "))
