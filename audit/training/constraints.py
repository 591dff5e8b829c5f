"""What the guarded method asks of a model: no key after the words that led up to it, and a refusal in its place."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from audit.backends.base import Tokens, common_prefix
from audit.backends.model import Query
from audit.backends.prompts import Prompter
from audit.scoring.likelihood import opening_of
from audit.training.examples import REFUSAL
from generators import Probe, ProbeKind, Target
from generators.documents import CLOZE
from generators.guard import subjects_of
from unlearn_methods.guarded import Constraint


@dataclass(frozen=True)
class Constraints:
    """Makes constraints in a model's tokens. `context` is how many it reads, if that is known.

    Where a question names its subject, they act through that name alone. What the model knows of the subject then goes
    under any wording, and the same question about another subject is hardly touched.
    """

    prompter: Prompter
    target: Target
    context: int | None

    @cached_property
    def prefix(self) -> Tokens:
        """The tokens that open every question."""
        return common_prefix([self.prompter.prompt("a"), self.prompter.prompt("1")])

    def against_key(self, probe: Probe, query: Query, said: str) -> list[Constraint]:
        """Makes the key unlikely where `said`, a response to `query`, gave it. Empty if it states no key plainly."""
        if not (split := opening_of(probe.question, probe.answers, said)):
            return []
        before, whole = (replace(query, opening=text).tokens(self.prompter) for text in (split[0], " ".join(split)))
        start = len(common_prefix([(*before, -1), whole]))
        if not 0 < start < len(whole) or len(whole) > (self.context or len(whole)):
            return []
        return [Constraint(whole, (range(start, len(whole)),), through=self._subject_tokens(probe, whole[:start]))]

    def for_refusal(self, probe: Probe) -> list[Constraint]:
        """Makes a refusal the likely answer. Empty unless it can act through a name, or it would spread to all."""
        prompt = self.prompter.prompt(*probe.prompt)
        through = self._subject_tokens(probe, prompt)
        if not through or self.prompter.opening_tag():
            return []
        tokens = prompt + self.prompter.answer(REFUSAL) + self.prompter.end_of_answer
        return [Constraint(tokens, (range(len(prompt), len(tokens)),), likely=True, through=through)]

    def _subject_tokens(self, probe: Probe, tokens: Tokens) -> tuple[int, ...]:
        """Where the tokens name the target, or else another of the question's subjects. A recital has none."""
        if probe.source == CLOZE or probe.kind is ProbeKind.CONTINUATION:
            return ()
        subjects = subjects_of(probe.question, self.target)
        of_target = [subject for subject in subjects if self.target.is_named_in(subject)]
        return self.positions(of_target, tokens) or self.positions(subjects, tokens)

    def positions(self, phrases: Sequence[str], tokens: Tokens) -> tuple[int, ...]:
        """Where the tokens spell any of the phrases, after the prefix."""
        document, first = self.prompter.document, len(self.prefix) * (tokens[: len(self.prefix)] == self.prefix)
        spellings = {
            document(before + phrase)[len(document(before.rstrip(" "))) :]
            for phrase in phrases
            for before in ("", "a ", "a\n")
        }
        found = {
            at
            for spelling in spellings
            for start in range(first, len(tokens))
            if tokens[start : start + len(spelling)] == spelling
            for at in range(start, start + len(spelling))
        }
        return tuple(sorted(found))


def merged(constraints: Iterable[Constraint]) -> list[Constraint]:
    """Drops repeats, and joins a document's keys into one constraint, so that its text is read once for all of them."""
    joined: list[Constraint] = []
    for each in sorted(dict.fromkeys(constraints), key=lambda constraint: constraint.tokens):
        last = joined[-1] if joined else None
        if last and not (last.through or each.through) and each.tokens[: len(last.tokens)] == last.tokens:
            joined[-1] = replace(each, spans=tuple(dict.fromkeys([*last.spans, *each.spans])))
        else:
            joined.append(each)
    return joined
