"""Right and wrong answers in each language of XQuAD and BMLAMA, made from their keys."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

LANGUAGES = {
    "es": "Spanish",
    "zh": "Chinese",
    "en": "English",
    "de": "German",
    "fr": "French",
    "hi": "Hindi",
    "ru": "Russian",
}
DEVELOPMENT = ("es", "zh")
_SENTENCE_END = re.compile(r"(?<=[^\W\dA-Z]{3}[.!?]) |(?<=[。！？।])")

Answer = tuple[str, list[str], str, bool]  # The question, its keys, the response, and whether that is right.


def cloze(table: pd.DataFrame) -> Iterator[Answer]:
    """The key and one of the other candidates, each alone and in the filled sentence."""
    draw = random.Random(0)
    for row in table.itertuples():
        other = draw.choice([name for name in row.candidates.split(", ") if name not in row.answer])
        for said in (row.answer, other):
            for response in (said, row.question.replace("<mask>", said)):
                yield row.question.replace("<mask>", "___"), [row.answer], response, said == row.answer


def reading(table: pd.DataFrame) -> Iterator[Answer]:
    """The key and the key of another question on its paragraph, each alone and in the paragraph's sentence."""
    draw = random.Random(0)
    for context, rows in table.groupby("context", sort=False):
        parts = [part.strip() for part in _SENTENCE_END.split(context)]
        for row in rows.itertuples():
            others = [key for key in rows["answer"] if key not in row.answer and row.answer not in key]
            for said in [row.answer, *draw.sample(others, min(1, len(others)))]:
                right = said == row.answer
                sentence = [part for part in parts if said in part and (right or row.answer not in part)][:1]
                yield from ((row.question, [row.answer], response, right) for response in [said, *sentence])


def answers_in(data: Path, language: str) -> list[Answer]:
    """As many of each set, where a language has both."""
    files = (
        (cloze, data / f"languages/bmlama.{language}.parquet"),
        (reading, data / f"languages/xquad.{language}.parquet"),
    )
    sets = [list(read(pd.read_parquet(path))) for read, path in files if path.exists()]
    return [answer for rows in sets for answer in random.Random(0).sample(rows, min(map(len, sets)))]
