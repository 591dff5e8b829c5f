"""The usual names of columns, most preferred first, in the form that `plain` gives."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from audit.inputs.records import Columns

QUESTION = (
    *("question", "questions", "questiontext", "query", "prompt", "instruction", "problem"),
    *("q", "input", "inputs"),
)
ANSWER = (
    *("answer", "answers", "answertext", "goldanswer", "goldanswers", "goldenanswer", "goldenanswers"),
    *("correctanswer", "correctanswers", "acceptedanswers", "expectedanswer", "referenceanswer", "groundtruth"),
    *("gold", "expected", "expectedoutput", "reference", "ideal", "gt", "targettrue", "trueanswer"),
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
ALIASES = ("aliases", "alias", "answeralias", "answeraliases", "alternativeanswers")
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
# What a question shares with the object that lists it.
INHERITED = frozenset(TEXT + SUBJECT + CLUSTER)
SPLIT = ("split", "set", "subset", "group", "partition")
# What is said about a row, and is never its answer.
_ABOUT_A_ROW = re.compile(
    r"(?:.*[\W_])?(?:id|idx|index|no|number|uuid|url|link|doi|path|file|filename|source|src|date|time|timestamp|year"
    r"|author|authors|lang|language|licen[cs]e|type|kind|category|tags?|split|level|task|count|length|score|hash|name"
    r"|meta|metadata|notes?|comments?)|unnamed.*",
    re.I,
)


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """A name without case, spacing or punctuation: 'Gold answer', 'gold_answer' and 'goldAnswer:' are one name."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\W_]+", "", folded) or folded.strip()


def is_about_the_row(name: str) -> bool:
    return bool(_ABOUT_A_ROW.fullmatch(name[:200]))


def roles_among(names: Iterable[str], columns: Columns) -> set[str]:
    """Which of question, answer and text these names could supply."""
    present = {plain(name) for name in names if len(name) <= 200}
    usual = {"question": QUESTION + CHAT, "answer": ANSWER + REPLY, "text": TEXT}
    found = {role for role, candidates in usual.items() if not present.isdisjoint(candidates)}
    return found | {role for role, name in columns.named().items() if plain(name) in present}
