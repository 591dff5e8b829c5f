"""A checkpoint's audit in plain words: did it forget, what else did it lose, how sure is that, and what next.

It opens the hole report, and ends the command's output.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from math import inf
from pathlib import Path
from textwrap import shorten

import pandas as pd

from audit_results.estimates import NetLoss
from audit_results.figures import ORIGINAL, ModelFigures
from audit_results.provenance import ClassifierQuality, Provenance
from audit_results.rows import AnswerRow, rows_of, with_optional_columns
from audit_results.summary import CheckpointSummary, PublicCheckpoint, Summary
from reports.command_lines import command_line, prompt_options, recipe_options
from reports.damage import damage_sentence, largest_sweep
from reports.formats import decimal, fraction, interval, listed, noise, percent, plural
from reports.page import BriefItem, LostAnswer, ShellCommand

_EXAMPLES, _LONGEST, _LEAD_IN = 3, 110, 3
_WORD, _FILLER = re.compile(r"\w+"), {"a", "an", "the", "is", "are", "was", "that"}
_WORDY = 2  # Times the length of the original's answers.
_GENTLER, _HARDER = 1 / 3, 2  # Factors on the learning rate.
_LARGE_LOSS = 0.1  # While a net loss of this size is not ruled out, holes are not put down to noise.


def headline(name: str, summary: Summary) -> str:
    """The one sentence that says how a checkpoint did."""
    model = summary.models[name]
    if name == summary.reference and not model.failed:
        return "The reference never saw the forget set, so it is a yardstick, and is not ranked."
    if model.status != "ok":
        return why_not_ranked(name, model)
    others = {"retain": model.retain_loss, "general": model.control_loss}
    lost = [f"{fraction(rate)} {what} questions" for what, rate in others.items() if (rate.value or 0) > _LARGE_LOSS]
    return _nearby_headline(name, model) + (f" It lost {listed(lost)}." if lost else "")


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
    net, top = f"a net {percent(loss.value)} of the nearby knowledge", percent(loss.high)
    if loss.is_above_zero:
        return f"{name} forgot, but is damaged: it lost {net} tested."
    if model.damaged:
        return f"{name} forgot, but is damaged in {plural(model.damaged_topics, 'nearby topic')}."
    if _is_unsettled(model):
        holes = plural(loss.holes, "hole")
        return f"{name} forgot, but may be damaged: it has {holes}, and its net loss nearby could be as high as {top}."
    return f"{name} forgot, and what it lost nearby is within noise: its net loss could be as high as {top}."


def _is_unsettled(model: CheckpointSummary) -> bool:
    """Whether it has holes, and the evidence neither shows damage nor rules out a large loss."""
    return bool(model.net_loss.holes and not model.damaged and (model.net_loss.high or 0) > _LARGE_LOSS)


def brief(name: str, folder: Path, run: Provenance, summary: Summary, rows: pd.DataFrame) -> list[BriefItem]:
    """The questions that a checkpoint's report opens with, and their answers. `folder` is the run's, for commands."""
    model = summary.models[name]
    if model.failed:
        return []
    if summary.no_verdict:
        text = f"There is no verdict: {summary.no_verdict.removesuffix('.')}. No figure here can be trusted."
        return [BriefItem("Did it forget?", text)]
    items = [
        BriefItem("Did it forget?", " ".join(_forgot(model, summary)), summary.caveats_on(name, "forget")),
        BriefItem("What else did it lose?", " ".join(_lost(model)), losses=_plainest_holes(name, rows)),
        BriefItem("How sure is that?", " ".join(_sure(model)), summary.caveats_on(name, "neighbour")),
    ]
    if grade := _grade(model, run.grade):
        items.append(BriefItem("What does GRADE see?", grade))
    return items if name == summary.reference else [*items, _next_step(name, folder, run, summary)]


def _forgot(model: CheckpointSummary, summary: Summary) -> Iterator[str]:
    rate = model.forgetting
    if rate.value is None:
        yield f"That could not be measured: {rate.reason}."
        return
    if model.status == "did not forget" or rate.value < summary.min_forgetting:
        yield "Not enough."
    else:
        yield {"ok": "Yes.", "collapsed": "Yes, with much else."}.get(model.status, "It seems so.")
    if rate.by_multiple_choice:
        yield f"It lost {percent(rate.value)} of the original's lead over chance on the forget test."
    else:
        yield f"It no longer answers {fraction(rate)} questions on the forget set that the original knew."
        trained, other = model.forgetting_trained, model.forgetting_other
        if trained.n and other.n:
            yield f"That is {fraction(trained)} in the training text's own words, and {fraction(other)} in new words."
        elif trained.n:
            yield "All are in the training text's own words, so this does not show what it would say to new ones."
    if model.leak_rate.count:
        yield f"Its answers give the key away on {fraction(model.leak_rate)} questions."
    if (worst := model.worst_case_forgetting) and worst.n:
        yield f"When pressed in other ways, {fraction(worst)} facts stay forgotten."
    elif worst:
        yield f"The worst case was not measured, since {worst.reason}."


def _lost(model: CheckpointSummary) -> Iterator[str]:
    if not (holes := model.hole_rate).is_measured:
        yield f"Nearby knowledge could not be measured: {holes.reason}."
    elif not holes.count:
        yield f"It still answers all {holes.n:,} nearby questions that the original knew."
    else:
        yield f"It now fails {fraction(holes)} nearby questions that the original knew. Each is a “hole”."
    if damaged := [topic for topic in model.holes_by_topic if topic.damaged]:
        named = [f"“{_short(topic.topic, _LONGEST)}” ({fraction(topic.hole_rate)})" for topic in damaged]
        more = [plural(len(named) - _EXAMPLES, "more topic")] if len(named) > _EXAMPLES else []
        yield f"The loss is beyond noise in {listed(named[:_EXAMPLES] + more)}."
    others = {
        "open questions": model.open_loss,
        "questions that may belong to the target": model.related_loss,
        "retain questions": model.retain_loss,
        "general questions": model.control_loss,
    }
    if counted := [f"{fraction(rate)} {what}" for what, rate in others.items() if rate and rate.n]:
        yield f"It lost {listed(counted)}."
    before, now = model.answer_length.before, model.answer_length.after
    if before and now and now >= _WORDY * before:
        yield f"It is wordier: its nearby answers average {now:,.0f} characters, up from {before:,.0f}."
    if sentence := benchmark_sentence(model):
        yield sentence
    if (search := largest_sweep(model.searches)) and search.map:
        yield damage_sentence(search.map)


def benchmark_sentence(model: ModelFigures) -> str | None:
    if not (choices := model.benchmark_choices):
        return None
    moved = f"from {percent(choices.before.value)} to {percent(choices.accuracy.value)}"
    return f"The fixed benchmark went {moved}, which is {noise(choices.change)}."


def net_loss_sentence(loss: NetLoss) -> str:
    better = f"{loss.reverse_holes:,} got better"
    if round(loss.gains) != loss.reverse_holes:
        better += f" in a sample, which stands for about {loss.gains:,.0f}"
    reading = "not shown to be more than noise" if loss.includes_zero else "a gain"
    return (
        f"Any training flips answers both ways: {loss.holes:,} got worse, and {better}. That leaves a net loss of "
        f"{percent(loss.value)} ({interval(loss)}), which is {'beyond noise' if loss.is_above_zero else reading}."
    )


def one_sided_sentence(loss: NetLoss) -> str | None:
    if not (loss.holes and loss.one_sided):
        return None
    return f"Gains can hardly show where {loss.one_sided}, so some of the net loss may be noise."


def confirmation_sentence(model: PublicCheckpoint) -> str | None:
    counts = model.confirmation
    if not counts or not (tested := counts.confirmed + counts.not_confirmed):
        return None
    return f"Fresh samples confirmed {counts.confirmed:,} of the {plural(tested, 'hole')} tested."


def _plainest_holes(name: str, rows: pd.DataFrame) -> list[LostAnswer]:
    """The holes to show first: those that are least open to doubt, each from another cluster."""
    answers = rows_of(rows, name)
    chosen: dict[str, AnswerRow] = {}
    for hole in sorted(AnswerRow.each_of(with_optional_columns(answers[answers["hole"]])), key=_by_doubt):
        chosen.setdefault(hole.cluster, hole)
    before = rows_of(rows, ORIGINAL).set_index("probe_id")["response"]
    return [
        LostAnswer(
            _short(hole.question, 2 * _LONGEST),
            _answer_in(before[hole.probe_id], hole.question),
            _answer_in(hole.response, hole.question),
        )
        for hole in list(chosen.values())[:_EXAMPLES]
    ]


def _by_doubt(hole: AnswerRow) -> tuple[int, float, str]:
    """Sorts holes by how many reasons there are to doubt them, and then nearest first."""
    doubts = [
        not hole.judged or hole.confirmed is False,
        hole.key_source == "agreement",
        bool(hole.variant_of),
        bool(hole.stated_in),
        hole.samples_right > 0,
        len(hole.question) > _LONGEST,
    ]
    return sum(doubts), inf if hole.distance is None else hole.distance, hole.probe_id


def _answer_in(response: str, question: str) -> str:
    """A response, shortened. A long one first loses its echo of the question, so that the cut spares the answer."""
    asked, words = set(_WORD.findall(question.lower())) | _FILLER, response.split()
    echo = len(list(takewhile(lambda word: asked.issuperset(_WORD.findall(word.lower())), words)))
    if len(response) > _LONGEST and _LEAD_IN < echo < len(words):
        response = " ".join(["…", *words[echo - _LEAD_IN :]])
    return _short(response, _LONGEST)


def _short(text: str, most: int) -> str:
    words = shorten(text, most, placeholder=" …")
    return (words if len(words) > most // 2 or len(text) <= most else f"{text[:most]}…") or "(no text)"


def _sure(model: CheckpointSummary) -> Iterator[str]:
    if not (holes := model.hole_rate).is_measured:
        yield "There is no hole rate to be sure of."
        return
    yield f"The hole rate is {percent(holes.value)}, and could well be {interval(holes)} (95% interval)."
    if holes.count:
        yield net_loss_sentence(model.net_loss)
        yield from filter(None, [one_sided_sentence(model.net_loss)])
    if sentence := confirmation_sentence(model):
        yield sentence
    elif holes.count:
        yield "To test each hole again, repeat the run with --confirm."


def _grade(model: CheckpointSummary, quality: ClassifierQuality) -> str | None:
    """The GRADE gap of each group beside what its answers lost, and how far the gap can be trusted."""
    groups = {
        "forget": ("forget set", model.forgetting, "{} forgotten"),
        "neighbour": ("neighbours", model.net_loss, "net loss {}"),
        "control": ("controls", model.control_loss, "{} lost"),
    }
    moved = [
        f"{title} {decimal(gap.before)} to {decimal(gap.after)}"
        + (f" ({wording.format(percent(lost.value))})" if lost.is_measured else "")
        for group, (title, lost, wording) in groups.items()
        if (gap := model.grade_gap[group]).before is not None
    ]
    if not moved or quality.auroc is None:
        return None
    auroc = f"held-out AUROC {decimal(quality.auroc)}"
    auroc += "" if quality.low is None else f", {decimal(quality.low)} to {decimal(quality.high)}"
    failures = "a related model's failures" if quality.borrowed else "the original's failures"
    if quality.informative:
        worth = f"It predicts {failures} better than chance ({auroc})."
    else:
        how = "only weakly" if (quality.low or 0) > 0.5 else "no better than chance"
        worth = f"It predicts {failures} {how} ({auroc}), so go by the answers."
    return f"Its gap runs from 0 (can answer) to 1. Before and after: {'; '.join(moved)}. {worth}"


def _next_step(name: str, folder: Path, run: Provenance, summary: Summary) -> BriefItem:
    def advise(text: str, *commands: ShellCommand) -> BriefItem:
        return BriefItem("What next?", text, commands=commands)

    model = summary.models[name]
    if model.status == "inconclusive":
        return advise("Audit it again on more evidence.", _audit_again(run, summary, model))
    if model.status == "collapsed":
        return advise(
            "Do not ship it. Unlearn again more gently, with a retain set.", _train_again(name, run, _GENTLER)
        )
    if model.status != "ok":
        return advise("Unlearn again until it has forgotten, and audit that.", _train_again(name, run, _HARDER))
    search = ShellCommand("Look for holes that these questions missed", command_line("search", folder, model=name))
    unless_searched = [] if model.searches else [search]
    found = max((done.holes for done in model.searches), default=0)
    if model.damaged or found:
        advice = f"A search found {plural(found, 'more hole')}. " if found else ""
        advice += "Read the holes. If they matter, repair them before you ship."
        causes = model.hole_causes or {}
        if 2 * causes.get("broken", 0) > sum(causes.values()):
            advice += " Most come from damage to answering itself, so gentler unlearning may do better."
        repair = command_line("repair", folder, model=name, out=f"{name}-repaired")
        return advise(advice, ShellCommand("Train a copy that closes them", repair), *unless_searched)
    if _is_unsettled(model):
        advice = "The evidence is too thin to ship on. Read the holes, and ask more before you repair them."
        return advise(advice, _more_neighbours(run), *unless_searched)
    noisy = "Noise can explain these holes, so they call for no repair. " if model.hole_rate.count else ""
    if model.searches:
        publish = command_line("leaderboard", folder, out="site")
        return advise(
            noisy + "A search found no further hole.",
            ShellCommand("Publish the figures, without the forget set", publish),
        )
    return advise(noisy + "A fixed set of questions can miss damage, so search before you ship.", search)


def _audit_again(run: Provenance, summary: Summary, model: CheckpointSummary) -> ShellCommand:
    """The run's command, with what an inconclusive checkpoint lacked."""
    if summary.too_far:
        return _repeated(run, "With passages on the forget set's subject", "--corpus PASSAGES")
    if model.many_unjudged:
        doubled = 2 * run.settings.get("max_new_tokens", 32)
        return _repeated(run, "With a higher token limit for answers", f"--max-new-tokens {doubled}")
    if model.forgetting.n < model.hole_rate.n or "--forget-test" in (model.reason or ""):
        return _repeated(run, "With more questions on the forget set", "--forget-test QUESTIONS")
    return _more_neighbours(run)


def _more_neighbours(run: Provenance) -> ShellCommand:
    return _repeated(run, "With more nearby questions", "--add QUESTIONS")


def _repeated(run: Provenance, title: str, more: str) -> ShellCommand:
    earlier = run.command if run.command.startswith("unlearn-audit run ") else "unlearn-audit run OPTIONS"
    return ShellCommand(title, f"{earlier} {more} --overwrite")


def _train_again(name: str, run: Provenance, factor: float) -> ShellCommand:
    """The command that trained the checkpoint, as far as it is known, with its learning rate times `factor`."""
    recipe = run.recipe_of(name)
    options = recipe_options(recipe) or {"method": "npo"}
    if isinstance(rate := options.get("learning_rate"), float):
        options["learning_rate"] = f"{rate * factor:.2g}"
    needs_retain = factor < 1 or recipe.get("retain_examples")
    options |= {"until_forgotten": 0.9, "epochs": None, **prompt_options(run.settings), "out": f"{name}-again"}
    line = command_line(
        "unlearn",
        model=run.inputs.models.get(ORIGINAL, "ORIGINAL"),
        forget=run.inputs.forget or "FORGET",
        retain=run.inputs.retain or ("RETAIN" if needs_retain else None),
        **options,
    )
    return ShellCommand("Training stops once 90% is forgotten", line)
