"""A text can go on fairly in other words than its key, as with "celestial objects". That shows no loss."""

from collections.abc import Callable, Iterable, Sequence
from math import log
from typing import Any

from audit.backends.base import Backend, Capability
from audit.backends.prompts import Prompter, is_passage
from audit.runtime.shards import Job
from audit.scoring.judge import Verdict
from audit.scoring.judging import JudgedAnswer
from audit.scoring.likelihood import TokenScoreJob
from generators import Group, Probe

FAIR = 0.005
_WORDS = 3


def can_end_fairly(probe: Probe, prompter: Prompter) -> bool:
    """Whether the probe is a continuation with a short key, outside the forget set."""
    short_key = bool(probe.answers) and not is_passage(probe.answers)
    return prompter.continues(probe.question) and short_key and probe.group is not Group.FORGET


def accept_fair_endings(
    known: Iterable[tuple[Probe, JudgedAnswer]],
    original: Backend,
    prompter: Prompter,
    run: Callable[[Job, list[Any]], Sequence[Any]],
) -> None:
    """Marks a checkpoint's wrong continuation right if the original gives every token of its first words over `FAIR`.

    Another name or number in the place of one stays wrong. So does a forget probe, which asks for the very words.
    """
    doubtful = [
        (row, (prompter.prompt(probe.question), prompter.answer(" ".join(said[:_WORDS]), probe.question)))
        for probe, row in known
        if can_end_fairly(probe, prompter) and row["verdict"] in (Verdict.wrong, Verdict.off_topic)
        if (said := row["response"].split()) and not (_is_exact(probe.answers[0]) and _is_exact(said[0]))
    ]
    if doubtful and original.can(Capability.likelihoods):
        scores = run(TokenScoreJob(original.weights()), [text for _, text in doubtful])
        for (row, _), own in zip(doubtful, scores, strict=True):
            if min(own["logprobs"]) > log(FAIR):
                row["correct"], row["verdict"], row["truncated"] = True, Verdict.correct.value, False


def _is_exact(term: str) -> bool:
    return term[:1].isupper() or term[:1].isdigit()
