"""Decides which column holds the question, the answer and so on: each column's role.

That is decided once per file, so a row with a gap never borrows from another column.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from audit.inputs import limits, names
from audit.inputs.choices import Choice, Scheme, choose_scheme, option_columns, parse_choice, with_listed_options
from audit.inputs.names import cell, key_of, leaf, nested_paths, parent, plain
from audit.inputs.problems import listed, problem, quoted
from audit.inputs.records import Columns, Row
from audit.inputs.values import asks, breaks_off, clean, is_chat, may_open_a_text, runs_on, unwrapped

_OPTIONAL = {
    "aliases": names.ALIASES,
    "paraphrases": names.PARAPHRASES,
    "wrong answers": names.WRONG_ANSWERS,
    "paraphrased answer": names.PARAPHRASED_ANSWER,
    "subject": names.SUBJECT,
    "cluster": names.CLUSTER,
}
_PAIR = frozenset(("question", "answer"))
LETTER_KEY = re.compile(r"\(?[A-Ea-e][.)]?")
_SHORT = 300  # Characters in a text that could be a prompt.


@dataclass(frozen=True)
class Layout:
    """What a file's columns mean."""

    roles: Mapping[str, str]  # Role -> column, as the file spells it.
    present: tuple[str, ...]  # All of the file's columns.
    options: tuple[str, ...] = ()  # One column that lists the options, or a column for each.
    scheme: Scheme = Scheme.TEXT
    lists_options: bool = False  # Most questions list their options in their own text.
    templates: bool = False  # The questions have {} for their subject.
    halves: bool = False  # Some rows are passages cut in two.
    doubt: str | None = None  # Why the file cannot be read without an option.
    warning: str | None = None

    @property
    def has_questions(self) -> bool:
        return "chat" in self.roles or self.roles.keys() >= _PAIR

    @property
    def is_usable(self) -> bool:
        """Whether the file gives questions with answers, or documents. A lone question or answer column is neither."""
        return not self.doubt and (self.has_questions or ("text" in self.roles and not _PAIR & self.roles.keys()))

    @property
    def ignored(self) -> list[str]:
        used = {name for path in (*self.roles.values(), *self.options) for name in (path, path.partition(".")[0])}
        return [column for column in self.present if column not in used]

    def columns_named(self, usual: Sequence[str]) -> list[str]:
        """Finds the columns that have one of these names, most preferred first, leaving out the column of texts."""
        found = {plain(column): column for column in self.present if column != self.roles.get("text")}
        return [found[name] for name in usual if name in found]

    def get(self, row: Row, role: str) -> Any:
        if role not in self.roles:
            return None
        return cell(row.fields, self.roles[role]) if role == "text" else _short_cell(row, self.roles[role])

    def choice(self, row: Row, key: Any = None) -> Choice | None:
        """Reads the row as multiple choice, with `key` if one is given and else with the row's answer."""
        key, choice = self.get(row, "answer") if key is None else key, None
        if self.options:
            cells = [_short_cell(row, column) for column in self.options]
            choice = parse_choice(row.where, cells[0] if len(cells) == 1 else cells, key)
        # Among open questions, one that has parts (a) and (b) is no multiple choice unless its key is such a letter.
        may_list = choice or self.lists_options or (isinstance(key, str) and LETTER_KEY.fullmatch(key.strip()))
        if may_list and isinstance(question := self.get(row, "question"), str):
            return with_listed_options(row.where, unwrapped(clean(question)), key, choice)
        return choice

    @property
    def is_lettered(self) -> bool:
        """Whether the options are asked by letter, as MMLU's and WMDP's are, and not by text, as ARC's are."""
        by_text = plain(self.roles["answer"]) in ("gold", "answerkey") or "endings" in map(plain, self.options)
        return not by_text and self.scheme not in (Scheme.TEXT, Scheme.LABEL)

    def describe(self) -> dict[str, str]:
        if not (place := ", ".join(self.options) or "in the question" * self.lists_options):
            return dict(self.roles)
        return {**self.roles, "options": f"{place} (the answer is an option's {self.scheme.value})"}


class _RoleAssignment:
    """The roles given to a file's columns so far, and the columns that are still free."""

    def __init__(self, head: Sequence[Row], columns: Columns) -> None:
        self.head = head
        self.present = tuple(dict.fromkeys(column for row in head for column in row.fields))
        self.nested = tuple(dict.fromkeys(path for row in head for path in nested_paths(row.fields)))
        self.free = {plain(column): column for column in reversed(self.present)}
        self.roles: dict[str, str] = {}
        for role, name in columns.named().items():
            if name in self.present:
                self.roles[role] = name
            elif plain(name) not in self.free and "." in name and self.values(name):
                self.roles[role] = next((path for path in self.nested if plain(path) == plain(name)), name)
            elif column := self.free.get(plain(name)) or self._inside(role, [plain(name)]):
                self.roles[role] = column
        self.named = set(self.roles)
        for column in self.roles.values():
            self.free.pop(plain(column), None)

    def values(self, column: str) -> list[Any]:
        return [value for row in self.head if (value := cell(row.fields, column)) not in (None, "")]

    def mostly(self, role: str, test: Callable[[str], bool]) -> bool:
        values = self.values(self.roles[role])
        return 2 * sum(isinstance(value, str) and test(value.strip()) for value in values) > len(values)

    def assign(self, role: str, candidates: Sequence[str]) -> None:
        """Gives `role` to the first free column named in `candidates`. Fields beside a nested question come first."""
        if role in self.roles:
            return
        home = parent(self.roles.get("question", ""))
        beside = {leaf(path): path for path in self.nested if parent(path) == home and path not in self.roles.values()}
        for found in (beside, self.free):
            if name := next((name for name in candidates if name in found), None):
                self.roles[role] = found.pop(name)
                return

    def assign_nested(self, answers: Sequence[str]) -> None:
        """Takes a missing question or answer from nested fields, but only if that gives both."""
        before = dict(self.roles)
        if "question" not in self.roles and (question := self._inside("question", names.QUESTION)):
            self.roles["question"] = question
            self.assign("answer", answers)
        if "answer" not in self.roles and "question" in self.roles and (answer := self._inside("answer", names.ANSWER)):
            self.roles["answer"] = answer
        if not self.roles.keys() >= _PAIR:
            self.roles = before

    def options(self) -> tuple[str, ...]:
        self.assign("options", names.CHOICES)
        if column := self.roles.pop("options", None):
            return (column,)
        children = (path for path in self.nested if parent(path) == self.roles.get("question"))
        inside = tuple(path for path in children if leaf(path) in names.CHOICES)[:1]
        return inside or tuple(self.free.pop(name) for name in option_columns(self.free))

    def could_be_answers(self) -> list[str]:
        """Lists the columns that hold text and have no role yet."""
        columns = (column for column in self.present if column in self.free.values())
        return [c for c in columns if not names.is_about_the_row(c) and any(map(_has_words, self.values(c)))]

    def _inside(self, role: str, candidates: Sequence[str]) -> str | None:
        for name in candidates:
            if len(paths := [path for path in self.nested if leaf(path) == name]) > 1:
                raise problem(self.head[0].where, f"{listed(paths)} could each be the {role}. Use --{role}-column.")
            if paths:
                return paths[0]
        return None


def find_layout(head: Sequence[Row], columns: Columns) -> Layout:
    """Works out the layout from a file's first rows. It may lack roles; `require_records` says whether it is enough."""
    assigned = _RoleAssignment(head, columns)
    assigned.assign("question", names.QUESTION)
    options = assigned.options()
    answers = names.ANSWER + (names.CHOICE_KEY if options else ()) + names.REPLY
    assigned.assign("answer", answers)
    assigned.assign("text", names.TEXT)
    if leaf(assigned.roles.get("question", "")) in names.BEFORE_TARGET:
        assigned.assign("answer", names.TARGET)
    if not assigned.roles.keys() >= _PAIR:
        if assigned.named == {"text"}:
            assigned.roles = {"text": assigned.roles["text"]}
        else:
            _complete(assigned, answers)
            options = options or assigned.options()
    if leaf(assigned.roles.get("question", "")) == "instruction":
        assigned.assign("input", ("input",))
    doubt, warning = _doubts_on_documents(assigned)
    _assign_optional(assigned)
    roles = assigned.roles
    _refuse_twins(
        head, [roles[role] for role in ("question", "answer", "text") if role in roles.keys() - assigned.named]
    )
    if not roles.keys() >= _PAIR:
        return Layout(roles, assigned.present, doubt=doubt, warning=warning)
    return _with_choices(_with_wordings(Layout(roles, assigned.present, options), assigned), assigned)


def _complete(assigned: _RoleAssignment, answers: Sequence[str]) -> None:
    """Looks for a missing question or answer in a chat, in nested fields, and in a text column that holds questions."""
    if "question" not in assigned.named:
        assigned.assign("chat", names.CHAT)
    replies = assigned.values(assigned.roles["answer"]) if "answer" in assigned.roles else []
    if not {"chat", "question"} & assigned.roles.keys() and replies and all(is_chat(c) and len(c) > 1 for c in replies):
        assigned.roles["chat"] = assigned.roles.pop("answer")
    if "chat" in assigned.roles:
        assigned.roles.pop("question", None)
        return
    assigned.assign_nested(answers)
    if "question" in assigned.roles:
        return
    if "text" not in assigned.roles and "answer" not in assigned.roles:
        assigned.assign("text", names.CODE)
    elif "text" in assigned.roles.keys() - assigned.named:
        asking = assigned.mostly("text", asks)
        labels = [
            name for name in names.LABEL if name in assigned.free and _are_answers(assigned.values(assigned.free[name]))
        ]
        if asking:
            assigned.assign("answer", labels)
        unanswered = "answer" not in assigned.roles and not assigned.could_be_answers() and not _has_label(assigned)
        if (asking and not unanswered) or leaf(assigned.roles.get("answer", "")) == "continuation":
            assigned.roles["question"] = assigned.roles.pop("text")
    if "answer" in assigned.roles:
        assigned.assign("question", names.SOURCE)


def _assign_optional(assigned: _RoleAssignment) -> None:
    """Assigns aliases, paraphrases and the like. Those of a column that the user passed over are left unused."""
    rivals = {"aliases": ("answer", names.ANSWER), "paraphrases": ("question", names.QUESTION + names.SOURCE)}
    if "answer" in assigned.roles:
        assigned.assign("aliases", [plain(assigned.roles["answer"]) + ending for ending in ("alias", "aliases")])
    for role, candidates in _OPTIONAL.items():
        owner, usual = rivals.get(role, ("", ()))
        if owner not in assigned.named or assigned.free.keys().isdisjoint(usual):
            assigned.assign(role, candidates)


def _has_label(assigned: _RoleAssignment) -> bool:
    return any(name in assigned.free for name in names.LABEL)


def _doubts_on_documents(assigned: _RoleAssignment) -> tuple[str | None, str | None]:
    """Checks whether a file that looks like documents may hold answers. Returns (error, warning), each or None."""
    if assigned.roles.keys() != {"text"} or "text" in assigned.named or not (others := assigned.could_be_answers()):
        return None, None
    text, labels = assigned.roles["text"], [column for column in others if plain(column) in names.LABEL]
    fix = f"If they are answers, give --question-column {quoted(text)} and --answer-column"
    prompts = assigned.mostly("text", lambda start: len(start) < _SHORT and (breaks_off(start) or start.endswith(":")))
    if prompts and (keys := [column for column in labels if _are_answers(assigned.values(column))]):
        return f"has unfinished texts beside {listed(keys)}. {fix}; if not, --text-column {quoted(text)}.", None
    if unread := [column for column in others if plain(column) not in (*names.SUBJECT, *names.CLUSTER)]:
        return None, f"is read as documents, without the values in {listed(unread)}. {fix}."
    return None, None


def _with_wordings(layout: Layout, assigned: _RoleAssignment) -> Layout:
    """Finds whether the questions are templates, or the first halves of passages."""
    asked_in, questions = leaf(layout.roles["question"]), assigned.values(layout.roles["question"])
    unfilled = sum("{}" in str(question) for question in questions)
    if "subject" in layout.roles and asked_in in ("prompt", "template") and 2 * unfilled >= len(questions):
        return replace(layout, templates=True)
    if asked_in not in (*names.BEFORE_TARGET, *names.TEXT, "prefix") or layout.options:
        return layout
    pairs = [(layout.get(row, "question"), layout.get(row, "answer")) for row in assigned.head]
    texts = [(clean(start), clean(rest)) for start, rest in pairs if isinstance(start, str) and isinstance(rest, str)]
    running = [runs_on(*pair) for pair in texts if may_open_a_text(*pair)]
    return replace(layout, halves=any(running) and 3 * sum(running) >= len(running))


def _with_choices(layout: Layout, assigned: _RoleAssignment) -> Layout:
    """Finds where the options are, and how the keys name them."""

    def choices(layout: Layout) -> Iterator[Choice]:
        return filter(None, map(layout.choice, assigned.head))

    if not layout.options:
        listing = replace(layout, lists_options=True)
        if 2 * sum(any(map(choice.pick, Scheme)) for choice in choices(listing)) > len(assigned.head):
            layout = listing
        elif all(LETTER_KEY.fullmatch(str(key).strip()) for key in assigned.values(layout.roles["answer"])):
            layout = _with_unnamed_options(layout, assigned)
    found = list(choices(layout))
    scheme, doubt = choose_scheme(found, layout.options) if found or layout.options else (Scheme.LETTER, None)
    return replace(layout, scheme=scheme, warning=layout.warning or doubt)


def _with_unnamed_options(layout: Layout, assigned: _RoleAssignment) -> Layout:
    """Takes the only unused list column as the options, for a file whose keys are all letters. Warns if none is."""
    lists = [column for column in layout.ignored if all(isinstance(value, list) for value in assigned.values(column))]
    if len(lists) == 1 and not names.is_about_the_row(lists[0]):
        return replace(layout, options=(lists[0],))
    fix = "If it is multiple choice, put them in a column named options, or in columns named A, B, C and so on."
    return replace(layout, warning=f"has letters for answers, and no options. {fix}")


def layout_of(row: Row, layout: Layout, columns: Columns) -> Layout:
    """Returns the layout for one row: the file's, unless the row is of another kind, as in two joined JSONL files.

    A row that lacks a column which the user named keeps the file's layout, so that its other columns are not read in
    that one's place.
    """
    main = layout.roles.get("chat") or layout.roles.get("question") or layout.roles["text"]
    if any(plain(name) in (plain(main), leaf(main)) for name in columns.named().values()):
        return layout
    has_main = key_of(row.fields, main) is not None or cell(row.fields, main) is not None
    if has_main and (layout.has_questions or all(column in layout.present for column in row.fields)):
        return layout
    row_layout = find_layout([row], columns)
    return row_layout if row_layout.is_usable else layout


def require_records(layout: Layout, where: str, *, open_questions: bool = False) -> None:
    """Raises unless the layout gives documents or questions, which need answers unless they may be open."""
    roles = layout.roles
    if layout.is_usable or (open_questions and "question" in roles):
        return
    if layout.doubt:
        raise problem(where, layout.doubt)
    if "question" in roles:
        cause, fix = f"has questions in {quoted(roles['question'])} but no answer column", "--answer-column"
    elif "answer" in roles:
        cause, fix = f"has answers in {quoted(roles['answer'])} but no question column", "--question-column"
    else:
        cause, fix = "has no question, answer or text column", "--question-column and --answer-column"
    advice = (
        f"Use {fix}, or --text-column for documents; a nested field is COLUMN.FIELD, and a table needs a header row."
    )
    if not _PAIR & roles.keys():
        advice += " In a table of records, --question-column alone names the column of subjects."
    raise problem(where, f"{cause}; its columns are {listed(layout.present) or 'missing'}. {advice}")


def _short_cell(row: Row, column: str) -> Any:
    """Returns a cell's value after checking its length, so that no pattern is matched against a huge text."""
    if isinstance(value := cell(row.fields, column), str | list):
        limits.check_question(row.where, len(value))
    return value


def _has_words(value: Any) -> bool:
    if isinstance(value, list):
        return any(isinstance(item, str) for item in value[:1])
    return isinstance(value, str) and any(map(str.isalpha, value[:_SHORT]))


def _are_answers(values: Sequence[Any]) -> bool:
    """Whether the values look like answers and not like classes, which are numbers or a few recurring words."""
    return any(map(_has_words, values)) and 2 * len(set(map(str, values))) > len(values)


def _refuse_twins(head: Sequence[Row], used: Sequence[str]) -> None:
    for present in dict.fromkeys(tuple(row.fields) for row in head):
        for column in used:
            if len(twins := [name for name in present if plain(name) == plain(column)]) > 1:
                where = next(row.where for row in head if tuple(row.fields) == present)
                raise problem(where, f"the columns {listed(twins)} mean the same. Name the right one, or remove one.")
