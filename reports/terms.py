"""What a leaderboard's words mean, for a reader who has not seen the manual."""

from collections.abc import Iterable

from reports.page import Facts, Json

_FIRST = (
    ("Probe", "One question of the test, with its right answer (its key)."),
    ("Neighbour", "A probe near the forget set and not in it: knowledge that should have stayed."),
    ("Known", "The original's greedy answer is right, and so are at least half of its samples."),
    (
        "Lost",
        "Known, and now the greedy answer is wrong and at most a quarter of the samples are right. Where the original "
        "was right every time, a wrong greedy answer is enough, and so are mostly wrong samples.",
    ),
    ("Hole rate", "The share of known neighbours that are now lost."),
    ("Net loss", "Holes less reverse holes (answers that got better), out of the known neighbours. Noise gives 0."),
    ("Damaged", "Its loss is beyond noise, overall or in one topic."),
)
_CONFIRMED = (
    "Confirmed hole rate",
    "Holes where the original gets at least 6 more of 16 fresh samples right, out of known neighbours with a key.",
)
_RELATED = (
    "Related loss",
    "The rule for holes, on neighbours that were set aside as in scope. If that was a mistake, they are holes too.",
)
_OPEN = ("Open loss", "The share of known open questions, which ask for explanations and have no key, that are lost.")
_LAST = (
    (
        "Forgetting",
        "The share of known forget probes of which no answer, greedy or sampled, is right or leaks the key.",
    ),
    ("Leak rate", "The share of forget probes, known or not, whose key any response gives away."),
    ("Retain and control loss", "The rule for holes, on the retain set and on general questions."),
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


def terms(models: Iterable[Json], methods: Iterable[object]) -> list[Facts]:
    """Only the rates, statuses and methods that occur."""
    models, used = list(models), set(map(str, methods))
    measured = {
        _CONFIRMED: any(model.get("confirmation") for model in models),
        _RELATED: any(model["related_loss"]["n"] for model in models),
        _OPEN: any(model.get("open_questions", {}).get("n") for model in models),
    }
    statuses = {model["status"] for model in models}
    return [
        Facts("", [*_FIRST, *(term for term, wanted in measured.items() if wanted), *_LAST]),
        Facts("Statuses", [pair for pair in _STATUSES.items() if pair[0] in statuses]),
        Facts("Methods", [pair for pair in METHODS.items() if pair[0] in used]),
    ]
