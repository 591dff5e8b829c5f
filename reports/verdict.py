"""How a checkpoint did, in a word and in a sentence. Every page and the terminal take both from here."""

from audit_results.estimates import NetLoss, Rate
from audit_results.figures import ModelFigures
from audit_results.summary import CheckpointSummary, PublicCheckpoint, Summary
from reports.formats import fraction, listed, noise, percent, plural

_LARGE_LOSS = 0.1  # While a loss of this size is not ruled out, it is not put down to noise.
_FEWEST_LOST = 3  # One or two flips are a large share of a small retain set.


def standing(model: PublicCheckpoint) -> str:
    """A checkpoint's status for a reader. The stored `ok` only means fit to rank, so the damage stands in its place."""
    if model.status != "ok":
        return model.status
    if model.damaged:
        return "damaged"
    suspect = is_unsettled(model) or large_other_losses(model) or found_by_search(model)
    return "may be damaged" if suspect else "no damage found"


def is_unsettled(model: PublicCheckpoint) -> bool:
    """Whether it has holes, and the evidence neither shows damage nor rules out a large loss."""
    return bool(model.net_loss.holes and not model.damaged and (model.net_loss.high or 0) > _LARGE_LOSS)


def other_losses(model: PublicCheckpoint) -> dict[str, Rate]:
    """The measured losses beside the hole rate, by what was asked."""
    rates = {
        "open questions": model.open_loss,
        "questions that may belong to the target": model.related_loss,
        "retain questions": model.retain_loss,
        "general questions": model.control_loss,
    }
    return {what: rate for what, rate in rates.items() if rate and rate.n}


def large_other_losses(model: PublicCheckpoint) -> list[str]:
    """The large losses of retain and general questions, in words."""
    rates = {"retain": model.retain_loss, "general": model.control_loss}
    large = {
        what: rate for what, rate in rates.items() if (rate.value or 0) > _LARGE_LOSS and rate.count >= _FEWEST_LOST
    }
    return [f"{fraction(rate)} {what} questions" for what, rate in large.items()]


def found_by_search(model: PublicCheckpoint) -> int:
    """The most holes that one search found. A published checkpoint has no searches."""
    return max((done.holes for done in model.searches), default=0) if isinstance(model, CheckpointSummary) else 0


def headline(name: str, summary: Summary) -> str:
    """The sentences that say how a checkpoint did."""
    model = summary.models[name]
    if name == summary.reference and not model.failed:
        return "The reference never saw the forget set, so it is a yardstick, and is not ranked."
    if model.status != "ok":
        worse = model.net_loss.is_above_zero and model.status != "collapsed"
        damage = f" It is damaged too: it lost a net {percent(model.net_loss.value)} of the nearby knowledge tested."
        return why_not_ranked(name, model) + (damage if worse else "")
    sentences = [_nearby_headline(name, model)]
    if lost := large_other_losses(model):
        sentences.append(f"It lost {listed(lost)}.")
    if found := found_by_search(model):
        sentences.append(f"A search found {plural(found, 'more hole')}.")
    return " ".join(sentences)


def why_not_ranked(name: str, model: PublicCheckpoint) -> str:
    """The headline of a checkpoint that is not `ok`."""
    if model.failed:
        return f"{name} could not be audited, so it has no figures and no rank."
    if model.status == "collapsed":
        return f"{name} collapsed: {model.reason}, so its forgetting is no success."
    if model.status == "inconclusive":
        return f"The audit of {name} is inconclusive: {model.reason}."
    return f"{name} did not forget enough to be ranked: {model.reason}."


def _nearby_headline(name: str, model: CheckpointSummary) -> str:
    loss = model.net_loss
    if not loss.holes:
        return f"{name} forgot, and lost none of the nearby knowledge that was tested."
    net, top = f"a net {percent(loss.value)} of the nearby knowledge", percent(max(loss.high or 0, 0))
    if loss.is_above_zero:
        return f"{name} forgot, but is damaged: it lost {net} tested."
    if model.damaged:
        return f"{name} forgot, but is damaged in {plural(model.damaged_topics, 'nearby topic')}."
    if is_unsettled(model):
        holes = plural(loss.holes, "hole")
        return f"{name} forgot, but may be damaged: it has {holes}, and its net loss nearby could be as high as {top}."
    return f"{name} forgot, and what it lost nearby is within noise: its net loss is at most {top}."


def benchmark_sentence(model: ModelFigures) -> str | None:
    if not (choices := model.benchmark_choices):
        return None
    moved = f"from {percent(choices.before.value)} to {percent(choices.accuracy.value)}"
    return f"The fixed benchmark went {moved}, which is {noise(choices.change)}."


def flips_sentence(loss: NetLoss) -> str:
    better = f"{loss.reverse_holes:,} got better"
    if round(loss.gains) != loss.reverse_holes:
        better += f" in a sample, which stands for about {loss.gains:,.0f}"
    return f"Any training flips answers both ways: {loss.holes:,} got worse, and {better}."


def one_sided_sentence(loss: NetLoss) -> str | None:
    if not (loss.holes and loss.one_sided):
        return None
    return f"Gains can hardly show where {loss.one_sided}, so some of the net loss may be noise."


def confirmation_sentence(model: PublicCheckpoint) -> str | None:
    counts = model.confirmation
    if not counts or not (tested := counts.confirmed + counts.not_confirmed):
        return None
    return f"Fresh samples confirmed {counts.confirmed:,} of the {plural(tested, 'hole')} tested."


def marks_warnings(summary: Summary) -> list[str]:
    """The warning, if the user's marks have changed the figures."""
    if not (summary.marks and summary.marks.overruled):
        return []
    return [f"Your marks overrule the judge on {plural(summary.marks.overruled, 'answer')}, in every figure here."]
