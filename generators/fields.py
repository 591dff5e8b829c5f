"""The field that documents belong to. Their own words mislead a search: code with a string is not about music."""

from collections import Counter
from collections.abc import Sequence

from generators.protocols import Task, Writer
from generators.text import content_words

_TEXTS_READ, _CHARACTERS = 8, 200

NAME_SUBJECT = Task(
    "Naming the documents' field",
    "Name the text's subject, and the wider field that it belongs to.",
    (
        (
            "Text: Caesar crossed the Rubicon with one legion in 49 BC, and so began a civil war.",
            "Subject: ancient Rome\nField: ancient history",
        ),
        (
            "Text: Sherlock Holmes shares rooms in Baker Street with Doctor Watson.",
            "Subject: detective fiction\nField: literature",
        ),
        (
            "Text: A minor chord has a root, a minor third and a fifth.",
            "Subject: chords and harmony\nField: music theory",
        ),
    ),
    max_tokens=16,
)


def fields_of(texts: Sequence[str], writer: Writer) -> list[str]:
    """The subjects and fields of the first few texts, with repeats. The most typical comes first."""
    replies = writer.write(NAME_SUBJECT, [f"Text: {text[:_CHARACTERS]}" for text in texts[:_TEXTS_READ]])
    named = [line.partition(":")[2].strip() for reply in replies for line in reply.splitlines()[:2]]
    counts = Counter(word for reply in replies for word in content_words(reply))

    def typicality(name: str) -> float:
        return sum(counts[word] - 1 for word in content_words(name)) / (len(content_words(name)) + 1)

    return sorted(filter(content_words, named), key=typicality, reverse=True)
