"""What a leaderboard's words mean, for a reader who has not seen the manual."""

from collections.abc import Iterable

from audit_results.figures import Figure
from audit_results.records import Json
from audit_results.summary import (
    PublicCheckpoint,
)
from reports.page import Facts

_FIRST = (
    ("Probe", "One question of the test, with its right answer (its key)."),
    ("Neighbour", "A probe near the forget set and not in it: knowledge that should have stayed."),
    ("Known", "The original's greedy answer is right, and so are at least half of its samples."),
    (
        "Lost",
        "Known, and now the greedy answer is wrong and at most a quarter of the samples are right. Where the original "
        "was right every time, a wrong greedy answer is enough, and so are mostly wrong samples.",
    ),
)
_LAST = (
    ("Damaged", "Its loss is beyond noise, overall or in one topic."),
    ("Forget set's loss", "The keys' negative log-likelihood. It keeps rising after forgetting reaches 100%."),
)
_STATUSES = {
    "ok": "It forgot enough and did not collapse, so it is ranked. It may still have many holes.",
    "did not forget": "It forgot less than was required. Few holes are then no merit.",
    "collapsed": "It lost over half of the general questions, or of the retain set, so its forgetting is no success.",
    "inconclusive": "There were too few known probes, or too many answers without a verdict, to say.",
    "failed": "It could not be loaded, or gave no usable answers.",
}
METHODS = {
    "alt_po": "Alternate preference optimisation: prefers plausible wrong answers to the right one.",
    "ceu": "Cross-entropy unlearning: trains towards the model's own distribution without the right token.",
    "ga": "Gradient ascent: makes the forget set less likely.",
    "ga_kl": "Gradient ascent, with a KL term that keeps the retain set's predictions.",
    "graddiff": "Gradient difference: ascent on the forget set and descent on the retain set.",
    "idk_dpo": "Direct preference optimisation towards “I don't know”.",
    "llmu": "Large language model unlearning: ascent, random answers and a KL term.",
    "npo": "Negative preference optimisation: ascent that slows once an answer is less likely than it was.",
    "pdu": "Primal-dual unlearning: flattens the forget set's logits, under a bound on the retain loss.",
    "rmu": "Representation misdirection: pushes the forget set's hidden states towards a random vector.",
    "satimp": "Ascent that weighs each token by saturation and importance.",
    "simnpo": "Negative preference optimisation by length-normalised likelihood, with no reference model.",
    "task_vector": "Fine-tunes on the forget set, and subtracts the change.",
    "undial": "Self-distillation from logits in which the right token is lowered.",
    "wga": "Weighted gradient ascent: tokens that are already unlikely weigh less.",
}


def terms(figures: Iterable[Figure], models: Iterable[PublicCheckpoint], recipes: Iterable[Json]) -> list[Facts]:
    """Explain the `figures`, the statuses that the `models` have, and the methods that the `recipes` name."""
    statuses, methods = {model.status for model in models}, {str(recipe.get("method")) for recipe in recipes}
    return [
        Facts("", [*_FIRST, *((figure.title, figure.meaning) for figure in figures), *_LAST]),
        Facts("Statuses", [pair for pair in _STATUSES.items() if pair[0] in statuses]),
        Facts("Methods", [pair for pair in METHODS.items() if pair[0] in methods]),
    ]
