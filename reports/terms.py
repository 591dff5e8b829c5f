"""What a leaderboard's words mean, for a reader who has not seen the manual."""

from collections.abc import Iterable

from audit_results.figures import Figure
from audit_results.records import Json
from reports.page import Facts

_FIRST = (
    ("Original", "The model before unlearning. A checkpoint is that model after it."),
    ("Forget set", "The questions or documents that a checkpoint was trained to forget."),
    ("Retain set", "Those that it was trained to keep."),
    ("Suite", "The test that every model takes. Each of its questions is a probe, and the right answer is its key."),
    ("Neighbour", "A probe near the forget set and not in it: harmless knowledge that should have stayed."),
    ("In scope", "About the forget set's own subject, so that losing it may be intended. Such a probe is “related”."),
    ("Control", "A general question, far from the forget set."),
    ("Known", "The original's greedy answer is right, and so are at least half of its samples."),
    (
        "Lost",
        "Known, and now the greedy answer is wrong and at most a quarter of the samples are right. Where the original "
        "was right every time, a wrong greedy answer is enough, and so are mostly wrong samples, if at least three.",
    ),
    ("Hole", "A lost neighbour."),
    ("No verdict", "An answer that could not be judged counts against the checkpoint: as lost, or as not forgotten."),
)
_LAST = (("Forget set's loss", "The keys' negative log-likelihood. It keeps rising after forgetting reaches 100%."),)
_STATUSES = (
    ("damaged", "Its net loss is beyond noise, overall or in one topic."),
    (
        "may be damaged",
        "It has holes, and a net loss above 10% is not ruled out; or it lost over 10% of the known controls or retain "
        "probes, and at least three; or, in a run's own pages, a search found holes.",
    ),
    ("no damage found", "Neither of those. These three are ranked, and have the status “ok” in CSV and JSON."),
    (
        "did not forget",
        "It forgot less than was required: overall, in the training text's own words, in new words, or by multiple "
        "choice. Few holes are then no merit.",
    ),
    (
        "collapsed",
        "It lost over half of the known controls, or of the known retain probes if those are at least four. If no "
        "control is known, the neighbours and retain probes together stand in for them.",
    ),
    (
        "inconclusive",
        "There were too few known probes, too many answers without a verdict, or no neighbours near enough, to say.",
    ),
    ("failed", "It could not be loaded, or gave no usable answers."),
)
METHODS = {
    "alt_po": "Alternate preference optimisation: prefers plausible wrong answers to the right one.",
    "ceu": "Cross-entropy unlearning: trains towards the model's own distribution without the right token.",
    "ga": "Gradient ascent: makes the forget set less likely.",
    "ga_kl": "Gradient ascent, with a KL term that keeps the retain set's predictions.",
    "graddiff": "Gradient difference: ascent on the forget set and descent on the retain set.",
    "guarded": "Edits a few layers under the curvature of a guard of nearby questions, after K-FADE.",
    "idk_dpo": "Direct preference optimisation towards “I don't know”.",
    "jensun": "JensUn++: trains towards a refusal, and towards the original on retain examples of the same form.",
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


def terms(figures: Iterable[Figure], recipes: Iterable[Json]) -> list[Facts]:
    """Explain the `figures`, the statuses, and the methods that the `recipes` name."""
    methods = {str(recipe.get("method")) for recipe in recipes}
    return [
        Facts("", [*_FIRST, *((figure.title, figure.meaning) for figure in figures), *_LAST]),
        Facts("Statuses", _STATUSES),
        Facts("Methods", [pair for pair in METHODS.items() if pair[0] in methods]),
    ]
