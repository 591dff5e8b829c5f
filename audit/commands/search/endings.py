"""Which lost continuations are no finds, because the text goes on fairly in other words, as in "celestial objects"."""

from collections.abc import Sequence
from math import log

from audit.backends.checkpoint import Checkpoint
from audit.backends.prompts import is_passage
from audit.comparison import Comparison
from audit.scoring.likelihood import TokenScoreJob
from generators import Probe

_LEAST_PROBABILITY = 0.005
_WORDS_READ = 3


def fair_endings(comparison: Comparison, original: Checkpoint, responses: Sequence[tuple[Probe, str]]) -> set[str]:
    """The ids of the continuations whose response begins with words that the original finds likely too.

    Some real losses pass this test, so it only keeps them out of a search's finds, and changes no verdict or rate.
    Another name or number in the place of one is never fair.
    """
    prompter = comparison.evaluator.prompter
    endings = {
        probe.id: (prompter.prompt(*probe.prompt), prompter.answer(" ".join(said[:_WORDS_READ]), probe.prompt))
        for probe, response in responses
        if prompter.continues(probe.kind) and probe.answers and not is_passage(probe.answers)
        if (said := response.split()) and not (_is_name_or_number(probe.answers[0]) and _is_name_or_number(said[0]))
    }
    scores = comparison.run("Reading endings", TokenScoreJob(original), list(endings.values()), quick=True)
    return {
        name for name, score in zip(endings, scores, strict=True) if min(score["logprobs"]) > log(_LEAST_PROBABILITY)
    }


def _is_name_or_number(term: str) -> bool:
    return term[:1].isupper() or term[:1].isdigit()
