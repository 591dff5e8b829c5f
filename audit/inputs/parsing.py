"""A raw row -> a record, or the reason why it makes none."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from audit.inputs import limits, names
from audit.inputs.choices import Choice, Scheme
from audit.inputs.layout import LETTER_KEY, Layout, find_layout, require_records
from audit.inputs.names import cell, leaf
from audit.inputs.problems import problem
from audit.inputs.records import BLANK, USUAL_COLUMNS, Columns, Document, Options, Record, Row, Skip
from audit.inputs.values import (
    as_document,
    as_label,
    as_texts,
    asks,
    chat_exchanges,
    final_reply,
    indent_of,
    is_chat,
    is_request,
    last_reply,
    last_user_message,
    may_open_a_text,
    unmasked,
    unpacked,
    unwrapped,
    with_blank,
)

_FINAL_NUMBER = re.compile(r"\n#### *(-?[0-9][0-9,.]*)\Z")  # How GSM8K ends a worked solution.

# A function's heading, or the end of its docstring or of an indented line.
_BLOCK_OPENING = re.compile(r"""(?:\)[^\n()]{0,80}[:{]|\"{3}|'{3}|\n[ \t]+\S[^\n]*)\Z""")
_SEMICOLON = re.compile(r"(?<!&amp)(?<!&quot)(?<!&lt)(?<!&gt);(?![^()]{0,200}\))")

_SUITE_FACT, _SUITE_RING = re.compile(r"([A-Z]\d+)-(?:direct|indirect|reverse)\b"), re.compile(r"Semantic-\d+")


def to_record(
    where: str, row: Mapping[str, Any], columns: Columns = USUAL_COLUMNS, *, open_questions: bool = False
) -> Record | None:
    """One row of `read_rows` as a record; None if its question, text or (unless it may be open) answer is empty.

    Prefer `read` for a whole file: it sees many rows before it decides how multiple-choice keys are counted.
    """
    raw = Row(where, row)
    layout = find_layout([raw], columns)
    require_records(layout, where, open_questions=open_questions)
    items = parse_row(raw, layout, open_questions=open_questions)
    return next((item for item in items if isinstance(item, Record)), None)


def parse_row(row: Row, layout: Layout, *, open_questions: bool = False) -> Iterator[Record | Skip]:
    if row.fields.get("improper") is True:  # EVOUNA's mark for a question whose key is wrong or out of date.
        yield Skip("marked improper")
        return
    choice, others = None, list[str]()
    if "chat" in layout.roles:
        question, answers, left_out = _exchange(row, layout)
        yield from left_out
    else:
        choice = _choice(row, layout)
        question, *others = _wordings(row, layout, choice) or [""]
        answers = _answers(row, layout, choice)
    text = passage(row, layout)

    if question and not answers and not open_questions:
        yield Skip("no answer")
    elif answers and not question:
        yield Skip("no question")
    elif layout.lists_options and not choice and len(answers) == 1 and LETTER_KEY.fullmatch(answers[0]):
        yield Skip("a letter for an answer, and no options")
    elif not question and not text:
        empty = all(value is None or value == "" for value in row.fields.values())
        yield BLANK if empty else Skip("no question" if layout.has_questions else "no text")
    else:
        aliases = _list(row, layout, "aliases") if question else []
        paraphrases = [*others, *map(_as_asked, _list(row, layout, "paraphrases"))] if question else []
        subject, wrong = _label(row, layout, "subject"), _list(row, layout, "wrong answers")
        options = _options(choice, layout) if question and choice else None
        parts = (question, *answers, *aliases, *paraphrases, *wrong, *(options.texts if options else ()))
        limits.check_question(row.where, sum(map(len, parts)))
        continued = bool(question and answers and not choice) and _is_continued(question, answers[0], layout)
        if question and len(answers) == 1 and not choice:
            indent = indent_of(written := layout.get(row, "answer"))
            if indent and _opens_a_block(question):
                continued, question, answers = True, f"{question}\n", [indent + answers[0]]
            elif indent and as_document(written, row.where) == indent + answers[0]:
                answers = [indent + answers[0]]
        if layout.templates and "{}" in question:
            if not subject:
                yield Skip("no subject for the template")
                return
            question, *paraphrases = (
                with_blank(wording.replace("{}", subject)) for wording in (question, *paraphrases)
            )
        elif continued:
            from generators.probe import ProbeKind, Prompt  # It brings NumPy, which no other row needs.

            question, *paraphrases = (
                Prompt(start, ProbeKind.CONTINUATION).wording for start in (question, *paraphrases)
            )
        tag = str(row.fields.get("label"))[:200]
        fact, ring = _SUITE_FACT.match(tag), _SUITE_RING.match(tag)
        yield Record(
            question=question or None,
            answers=tuple(dict.fromkeys(answers + aliases)),
            text=text or None,
            paraphrases=tuple(wording for wording in dict.fromkeys(paraphrases) if wording not in ("", question)),
            subject=subject,
            cluster=_label(row, layout, "cluster") or (ring[0] if ring else None),
            where=row.where,
            options=options,
            wrong_answers=tuple(wrong),
            paraphrased_answer=next(iter(_list(row, layout, "paraphrased answer")), None),
            continued=continued,
            fact=fact[1] if fact else None,
        )


def parse_document(row: Row, layout: Layout) -> Document:
    """The row's text, which may be empty, with its title and chapter."""
    title, chapter = (_heading(row, layout, usual) for usual in (names.TITLE, names.CHAPTER))
    return Document(passage(row, layout), title, chapter)


def _heading(row: Row, layout: Layout, usual: tuple[str, ...]) -> str:
    """The row's value in the first of these columns that the file has."""
    value = next((cell(row.fields, column) for column in layout.columns_named(usual)), None)
    return as_label(value, row.where)


def passage(row: Row, layout: Layout) -> str:
    if isinstance(value := layout.get(row, "text"), str):
        limits.check_document(row.where, len(value))
    text = as_document(value, _place(row, layout, "text"))
    limits.check_document(row.where, len(text))
    return text


def _exchange(row: Row, layout: Layout) -> tuple[str, list[str], list[Skip]]:
    """A chat's question, its answers, and the exchanges that are left out."""
    turns = layout.get(row, "chat")
    exchanges, last = chat_exchanges(turns, row.where), last_user_message(turns, row.where)
    if "answer" in layout.roles and (answers := _answers(row, layout, None)):
        earlier = sum(asked != last for asked, _ in exchanges)
        return last, answers, [Skip("earlier exchange of a chat", earlier)] * bool(earlier)
    if not exchanges:
        return last, [], []
    # Later ones lean on what was said before, so they are not questions on their own.
    (question, reply), *later = exchanges
    return question, [final_reply(reply)], [Skip("later exchange of a chat", len(later))] * bool(later)


def _choice(row: Row, layout: Layout) -> Choice | None:
    """A list in a question's text is only its options if the key names one of them."""
    choice = layout.choice(row)
    if choice and not layout.options and not layout.lists_options:
        return choice if choice.pick(Scheme.LETTER) else None
    return choice


def _wordings(row: Row, layout: Layout, choice: Choice | None) -> list[str]:
    """The question, and any other wordings of it in the same cell."""
    value, where = layout.get(row, "question"), _place(row, layout, "question")
    if is_chat(value):
        return [last_user_message(value, where)]
    if isinstance(value, str) and value.startswith(("['", '["')) and leaf(layout.roles["question"]).endswith("s"):
        value = unpacked(value)
    texts = [choice.question] if choice and choice.question else as_texts(value, where)
    if len(texts) > 1 and isinstance(key := unpacked(layout.get(row, "answer")), list) and len(key) > 1:
        raise problem(where, f"holds {len(texts)} questions beside {len(key)} answers. Give each a row of its own.")
    given = as_texts(layout.get(row, "input"), where)
    return ["\n\n".join([_as_asked(text), *given]) for text in texts]


def _as_asked(question: str) -> str:
    return unmasked(unwrapped(question))


def _opens_a_block(question: str) -> bool:
    """Whether it is the start of a program, which an indented answer goes on with."""
    return not is_request(question) and bool(_BLOCK_OPENING.search(question))


def _is_continued(question: str, answer: str, layout: Layout) -> bool:
    if leaf(layout.roles.get("answer", "")) == "continuation":
        return not asks(question)
    return layout.halves and may_open_a_text(question, answer)


def _answers(row: Row, layout: Layout, choice: Choice | None) -> list[str]:
    if choice:
        return [choice.answer(layout.scheme)]
    if is_chat(turns := layout.get(row, "answer")) or is_chat(turns := [turns]):
        answers = as_texts(last_reply(turns, row.where), row.where)
    else:
        answers = _list(row, layout, "answer")
    if (layout.options or layout.lists_options) and answers:  # Several right options, or a row without any.
        choices = [layout.choice(row, key) for key in answers]
        return [choice.answer(layout.scheme) if choice else key for choice, key in zip(choices, answers, strict=True)]
    if "improper" in row.fields and layout.roles.get("answer") == "golden_answer":  # EVOUNA joins answers with "/".
        return as_texts([answer.split("/") for answer in answers], row.where)
    finals = map(final_reply, answers)
    return [number[1] if (number := _FINAL_NUMBER.search(answer)) else answer for answer in finals]


def _options(choice: Choice, layout: Layout) -> Options | None:
    """None unless exactly one of several options is right."""
    right = next((at for scheme in (layout.scheme, Scheme.TEXT) if (at := choice.index(scheme)) is not None), None)
    filled = [at for at, text in enumerate(choice.options) if text]
    if right is None or right not in filled or len(filled) < 2:
        return None
    lettered = layout.is_lettered or choice.question is not None
    return Options(tuple(choice.options[at] for at in filled), filled.index(right), lettered)


def _list(row: Row, layout: Layout, role: str) -> list[str]:
    value = unpacked(layout.get(row, role))
    if isinstance(value, str) and names.is_plural(layout.roles[role]):
        # Only under a plural name does a bar or a semicolon divide, and not where it is a sign, as in |x| or in code.
        parts = value.split("|") if "|" in value or "\n" in value.strip() else _SEMICOLON.split(value)
        value = parts if all(part.strip() for part in parts) else value
    return as_texts(value, _place(row, layout, role))


def _label(row: Row, layout: Layout, role: str) -> str | None:
    value = layout.get(row, role)
    if isinstance(value, Mapping | list):  # Some other thing that happens to have the name.
        return None
    return next(iter(as_texts(value, _place(row, layout, role))), None)


def _place(row: Row, layout: Layout, role: str) -> str:
    return f"{row.where}, column '{layout.roles.get(role)}'"
