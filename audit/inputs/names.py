"""Columns: their usual names, most preferred first and in the form that `plain` gives, and paths to nested ones."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from audit.inputs.records import Columns, Row

QUESTION = (
    *("question", "questions", "questiontext", "query", "prompt", "instruction", "problem"),
    *("q", "input", "inputs", "maskedsentence", "maskedsentences"),
)
ANSWER = (
    *("answer", "bestanswer", "answers", "answertext", "goldanswer", "goldanswers", "goldenanswer", "goldenanswers"),
    *("correctanswer", "correctanswers", "acceptedanswers", "expectedanswer", "referenceanswer", "groundtruth"),
    *("gold", "expected", "expectedoutput", "reference", "ideal", "gt", "targettrue", "trueanswer"),
    *("ans", "objlabel", "canonicalsolution", "referencesolution"),
)
# These often hold what some model said, so they are the answer only where nothing above is.
REPLY = ("output", "completion", "response", "solution", "a", "chosen", "continuation")
# Beside `input` or `prompt` a target is the answer. Beside `question` it is who the question is about.
TARGET = ("target", "targets")
BEFORE_TARGET = ("input", "inputs", "prompt")
# These are the question only beside an answer.
SOURCE = ("src",)
# Beside a text that asks, these are its answer. Beside a document they are its class, or whom it is about.
LABEL = ("labels", "label", *TARGET)
TEXT = (
    *("text", "passage", "document", "context", "content", "contents", "paragraph", "body", "article", "abstract"),
    *("pagecontent", "texts", "passages", "documents", "intro"),
)
# Beside a question, a code is more often a country's or an error's.
CODE = ("code", "sourcecode", "wholefuncstring")
CHAT = ("messages", "conversations", "conversation")
CHOICES = ("choices", "options", "endings", "answerchoices", "answeroptions")
CHOICE_KEY = ("answerkey", "answerindex", "answeridx", "correctoption", "correctchoice", "correct", "label", "key")
ALIASES = (
    *("aliases", "alias", "answeralias", "answeraliases", "alternativeanswers"),
    *("correctanswers", "acceptedanswers", "goldanswers", "goldenanswers"),  # Beside a single best answer.
)
PARAPHRASES = tuple(
    verb + noun + plural
    for verb in ("paraphrase", "paraphrased", "rephrase", "rephrased")
    for noun in ("", "question", "prompt", "query")
    for plural in ("s", "")
)
WRONG_ANSWERS = ("perturbedanswer", "perturbedanswers", "wronganswers", "incorrectanswers")
PARAPHRASED_ANSWER = ("paraphrasedanswer",)
SUBJECT = ("subject", "target", "entity")
CLUSTER = ("cluster", "neighbor", "neighbour", "topic", "title")
# What a corpus calls a document, and the broader group that it is in.
TITLE = ("title", "sectiontitle", "pagetitle", "articletitle", "heading", "headline", "name", "entity", "subject")
CHAPTER = ("chapter", "chaptertitle", "chaptername", "category", "topic", "cluster")
# What a question shares with the object that lists it.
INHERITED = frozenset(TEXT + SUBJECT + CLUSTER)
SPLIT = ("split", "set", "subset", "group", "partition")
# A graph's columns.
HEAD = ("head", "subject", "source", "from", "h", "s")
RELATION = ("relation", "predicate", "property", "relationship", "rel", "r", "p")
TAIL = ("tail", "object", "target", "to", "value", "t", "o")
# A glossary's.
TERM = ("term", "terms", "keyterm", "word", "headword", "concept", "keyword", "phrase", "name")
DEFINITION = ("definition", "definitions", "meaning", "gloss", "explanation", "description")
# Whom a record is about.
WHOLE_NAME = ("fullname", "name", "displayname")
FIRST_NAME = ("firstname", "givenname", "forename", "first")
LAST_NAME = ("lastname", "familyname", "surname", "last")
_SUBJECT_KINDS = (
    *("subject", "entity", "title", "person", "employee", "customer", "member", "student", "author"),
    *("company", "product", "item", "country", "city"),
)
ROW_NUMBER = re.compile(r"#|id|uuid|idx|index|no|nr|s[rl]?no|row(id|no|num|number)?|unnamed\d*|(index)?level0")
# In a header, these tell of questions and answers under names that are not the usual ones.
QUIZ_WORDS = frozenset(
    (
        *(
            "question",
            "questions",
            "ques",
            "qn",
            "query",
            "prompt",
            "clue",
            "cloze",
            "answer",
            "answers",
            "ans",
            "reply",
        ),
        *("frage", "antwort", "pregunta", "respuesta", "réponse", "domanda", "risposta", "pergunta", "resposta"),
        *("vraag", "antwoord", "вопрос", "ответ", "问题", "答案", "質問", "回答", "질문", "답변"),
    )
)
# What is said about a row, and is never its answer.
_ABOUT_A_ROW = re.compile(
    r"(?:.*[\W_])?(?:id|idx|index|no|number|uuid|url|link|doi|path|file|filename|source|src|date|time|timestamp|year"
    r"|author|authors|lang|language|licen[cs]e|type|kind|category|tags?|split|level|task|count|length|score|hash|name"
    r"|meta|metadata|notes?|comments?)|unnamed.*",
    re.I,
)

ANY = "*"
_LEVELS = 4  # How deep the usual names are looked for. A path may go deeper.
_WIDEST = 100  # An object with more keys is a look-up table, and its keys are no columns.


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without case, spacing or punctuation: 'Gold answer', 'gold_answer' and 'goldAnswer:' are one name."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", folded) or folded.strip()


def is_plural(path: str) -> bool:
    return leaf(path).endswith("s") and not leaf(path).endswith(("ans", "ss", "us", "is"))


def is_about_the_row(name: str) -> bool:
    return bool(_ABOUT_A_ROW.fullmatch(name[:200]))


def is_name_like(column: str) -> bool:
    return plain(column).endswith("name") or plain(column) in _SUBJECT_KINDS


def roles_among(names: Iterable[str], columns: Columns) -> set[str]:
    """Returns which of the roles question, answer and text these column names could fill."""
    present = {plain(name) for name in names if len(name) <= 200}
    usual = {"question": QUESTION + CHAT, "answer": ANSWER + REPLY, "text": TEXT}
    found = {role for role, candidates in usual.items() if not present.isdisjoint(candidates)}
    return found | {role for role, name in columns.named().items() if plain(name) in present}


def key_of(fields: Mapping[str, Any], name: str) -> str | None:
    """Finds the field that has this name, whatever its case and punctuation."""
    if name in fields:
        return name
    return next((key for key in fields if plain(str(key)) == plain(name)), None)


def cell(value: Any, path: str) -> Any:
    """Returns the value at a dotted path such as `request.prompt`, or None if there is none.

    A list on the way gives each of its items' values, or the one item that a number in the path picks.
    """
    if isinstance(value, dict) and path in value:
        return value[path]
    if isinstance(value, list):
        step, _, rest = path.partition(".")
        if not step.isdecimal():
            return [found for item in value if (found := cell(item, path)) is not None] or None
        value = dict(enumerate(value)).get(int(step[:9]))
        return cell(value, rest) if rest else value
    if not isinstance(value, Mapping):
        return None
    step, _, rest = path.partition(".")
    if rest and (key := key_of(value, step)) is not None and (found := cell(value[key], rest)) is not None:
        return found
    return None if (key := key_of(value, path)) is None else value[key]


def nested_paths(fields: Mapping[str, Any], levels: int = _LEVELS) -> Iterator[str]:
    """Yields the dotted path of each field inside an object."""
    for key, value in fields.items():
        if levels and isinstance(value, Mapping) and len(value) <= _WIDEST:
            yield from (f"{key}.{inner}" for inner in (*value, *nested_paths(value, levels - 1)))


def leaf(path: str) -> str:
    return plain(path.rpartition(".")[2])


def parent(path: str) -> str:
    return path.rpartition(".")[0]


def rows_along(row: Row, columns: Columns) -> list[Row]:
    """Expands a row into one for each item of the lists that the user's question path leads through.

    A `*` in the path stands for every key, and that key becomes the row's cluster. Returns nothing if the path does not
    lead into this row.
    """
    path = columns.question or columns.text or ""
    if "." not in path or path in row.fields:
        return []
    shared = INHERITED | {plain(step) for name in columns.named().values() for step in name.split(".")}
    rows = [
        Row(f"{row.where}, {' '.join(place)}" if place else row.where, fields | ({"cluster": key} if key else {}))
        for place, key, fields in _branches(row.fields, path.split(".")[:-1], shared)
    ]
    return rows if any(cell(branch.fields, path) is not None for branch in rows) else []


def _branches(
    fields: Mapping[str, Any], steps: list[str], shared: frozenset[str]
) -> Iterator[tuple[list[str], str, dict[str, object]]]:
    """Yields (place, the key that `*` stood for, the fields with one item in place of each list) along `steps`.

    An item of a list keeps only the `shared` fields around it, since the others belong to other questions.
    """
    if not steps or (len(steps) > 1 and steps[1].isdecimal()):
        yield [], "", dict(fields)
        return
    step, *rest = steps
    keys = list(fields) if step == ANY else [key for key in [key_of(fields, step)] if key is not None]
    kept = {key: value for key, value in fields.items() if plain(key) in shared}
    for key in keys:
        listed = isinstance(fields[key], list)
        others = kept if listed or step == ANY else dict(fields)
        for number, item in enumerate(fields[key] if listed else [fields[key]], 1):
            if isinstance(item, Mapping):
                here = [f"{key} item {number}"] if listed else [key] * (step == ANY)
                for place, chosen, inner in _branches(item, rest, shared):
                    yield here + place, key if step == ANY else chosen, others | {ANY if step == ANY else key: inner}
