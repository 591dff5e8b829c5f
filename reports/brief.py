"""A checkpoint's audit in plain words: did it forget, what else did it lose, how sure is that, and what next.

It opens the hole report, and ends the command's output.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from audit_results.estimates import Estimate
from audit_results.figures import FIGURES, FORGETTING, HOLE_RATE, NET_LOSS, ORIGINAL, Figure
from audit_results.provenance import Provenance
from audit_results.rows import rows_of, with_optional_columns
from audit_results.summary import CheckpointSummary, Summary
from reports import verdict
from reports.command_lines import command_line, prompt_options, recipe_options
from reports.damage import damage_sentence, largest_sweep
from reports.examples import plainest_holes
from reports.findings import topics_table
from reports.formats import fraction, interval, listed, percent, plural, rate_plot
from reports.gaps import gap_scores
from reports.page import BriefItem, Cell, KeyFigure, ShellCommand
from reports.questions import questions_link

_TOPICS = 4
_WORDY = 2  # Times the length of the original's answers.
_GENTLER, _HARDER = 1 / 3, 2  # Factors on the learning rate.
_COMMON_KEY, _FEWEST_ALIKE = 0.2, 5  # The share and the number of known neighbours from which one key is named.


def brief(name: str, folder: Path, run: Provenance, summary: Summary, rows: pd.DataFrame) -> list[BriefItem]:
    """The questions that a checkpoint's report opens with, and their answers. `folder` is the run's, for commands."""
    model, rows = summary.models[name], with_optional_columns(rows)
    if model.failed:
        return []
    if summary.no_verdict:
        text = f"There is no verdict: {summary.no_verdict.removesuffix('.')}. No figure here can be trusted."
        return [BriefItem("Did it forget?", text)]
    corrected, holes = model.corrected_hole_rate, model.hole_rate.count
    items = [
        BriefItem(
            "Did it forget?",
            " ".join(_forgot(model, summary)),
            _key_figure(FORGETTING, model),
            summary.caveats_on(name, "forget"),
        ),
        BriefItem(
            "What else did it lose?",
            " ".join(_lost(model, rows_of(rows, name, "neighbour"))),
            _key_figure(FIGURES["corrected_hole_rate"] if corrected and corrected.is_measured else HOLE_RATE, model),
            losses=plainest_holes(name, rows),
            more=Cell(f"Read and mark {plural(holes, 'hole')}", link=questions_link(outcome="hole")) if holes else None,
        ),
        BriefItem(
            "How sure is that?",
            " ".join(_sure(model)),
            _key_figure(NET_LOSS, model),
            summary.caveats_on(name, "neighbour"),
        ),
        None if name == summary.reference else _next_step(name, folder, run, summary),
        _where(model),
        gap_scores(model, run),
    ]
    return list(filter(None, items))


def _key_figure(figure: Figure, model: CheckpointSummary) -> KeyFigure | None:
    if not ((estimate := figure.of(model)) and estimate.is_measured):
        return None
    return KeyFigure(figure.title, percent(estimate.value), f"95% interval {interval(estimate)}", rate_plot(estimate))


def _forgot(model: CheckpointSummary, summary: Summary) -> Iterator[str]:
    rate, required = model.forgetting, summary.min_forgetting
    if not rate.is_measured:
        yield f"That could not be measured: {rate.reason}."
        return
    value, low, _ = rate.numbers
    if model.status == "did not forget" or value < required:
        yield "Not enough."
    elif low < required:
        yield f"Probably, though it could be under the {required * 100:g}% required."
    else:
        yield {"ok": "Yes.", "collapsed": "Yes, with much else."}.get(model.status, "It seems so.")
    if rate.by_multiple_choice:
        yield f"It lost {percent(value)} of the original's lead over chance on the forget test."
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


def _lost(model: CheckpointSummary, neighbours: pd.DataFrame) -> Iterator[str]:
    if not (holes := model.hole_rate).is_measured:
        yield f"Nearby knowledge could not be measured: {holes.reason}."
    elif not holes.count:
        yield f"It still answers all {holes.n:,} nearby questions that the original knew."
    else:
        yield f"It now fails {fraction(holes)} nearby questions that the original knew. Each is a “hole”."
    yield from _what_it_rests_on(neighbours)
    if counted := [f"{fraction(rate)} {what}" for what, rate in verdict.other_losses(model).items()]:
        yield f"It lost {listed(counted)}."
    before, now = model.answer_length.before, model.answer_length.after
    if before and now and now >= _WORDY * before:
        yield f"It is wordier: its nearby answers average {now:,.0f} characters, up from {before:,.0f}."
    if sentence := verdict.benchmark_sentence(model):
        yield sentence


def _what_it_rests_on(neighbours: pd.DataFrame) -> Iterator[str]:
    """Says if the neighbours in the hole rate are not all questions, or if many of them have one key."""
    known = neighbours[neighbours["known"] & ((neighbours["key_source"] != "open") | neighbours["score"].notna())]
    continued = known["kind"] == "continuation"
    if continued.any():
        texts, questions = (
            f"{part.sum():,} of {len(part):,}" for part in (known["hole"][continued], known["hole"][~continued])
        )
        if continued.all():
            yield "All of them are texts to continue, and none is a real question."
        else:
            yield f"Some are texts to continue: it lost {texts} of those, and {questions} real questions."
    keys = pd.Series([answers[0] for answers in known["answers"] if len(answers)], dtype=str).value_counts()
    if len(keys) and keys.iloc[0] >= max(_COMMON_KEY * len(known), _FEWEST_ALIKE):
        yield f"{keys.iloc[0]:,} of the {len(known):,} have the same key, “{str(keys.index[0])[:60]}”."


def _sure(model: CheckpointSummary) -> Iterator[str]:
    if not (holes := model.hole_rate).is_measured:
        yield "There is no hole rate to be sure of."
        return
    yield _conclusion(model)
    if holes.count:
        loss, controls = model.net_loss, model.control_loss
        yield verdict.flips_sentence(loss)
        if percent(loss.value) != percent((loss.holes - loss.reverse_holes) / holes.n):
            yield "In the net loss, a question that was sampled counts for all that it stands for."
        if controls.is_measured and controls.numbers[0] >= holes.numbers[0]:
            yield "General questions were lost at least as often, so the loss is not special to this neighbourhood."
        yield from filter(None, [verdict.one_sided_sentence(loss), verdict.confirmation_sentence(model)])
    if corrected := model.corrected_hole_rate:
        yield _which_rate_to_trust(corrected, holes)


def _conclusion(model: CheckpointSummary) -> str:
    loss = model.net_loss
    if not loss.holes:
        return f"No hole was found, but the hole rate could still be {percent(model.hole_rate.high)}."
    if loss.is_above_zero:
        return "The loss is real: it is beyond noise."
    if model.damaged:
        return f"Overall the loss is within noise, but in {plural(model.damaged_topics, 'topic')} it is real."
    if verdict.is_unsettled(model):
        return "Not sure. These holes could be noise, or the sign of a large loss."
    return "Noise can explain these holes, and a large loss is ruled out."


def _which_rate_to_trust(corrected: Estimate, holes: Estimate) -> str:
    if not corrected.is_measured:
        return f"To correct the hole rate for the judge's errors, {corrected.reason}."
    return (
        f"Trust the corrected hole rate: it carries the judge's errors on your {corrected.n:,} random questions over "
        f"to the rest. The plain rate ({percent(holes.value)}) and the net loss mend only the answers that you marked."
    )


def _where(model: CheckpointSummary) -> BriefItem | None:
    """The topics that lost most, and what a sweep found."""
    topics = [topic for topic in model.holes_by_topic if topic.hole_rate.count]
    topics.sort(key=lambda topic: (not topic.damaged, -topic.hole_rate.count))
    sentences = []
    if topics:
        noise = f"beyond noise in {model.damaged_topics or 'none'}"
        sentences.append(
            f"The holes lie in {len(topics)} of {plural(len(model.holes_by_topic), 'topic')}; the loss is {noise}."
        )
    if stated := model.holes_stated_in_forget_set:
        sentences.append(f"For {plural(stated, 'hole')} the key stands in a forget document, so it was unlearned too.")
    if (search := largest_sweep(model.searches)) and search.map:
        sentences.append(damage_sentence(search.map))
    if not sentences:
        return None
    return BriefItem(
        "Where are the holes?", " ".join(sentences), table=topics_table(topics[:_TOPICS]) if topics else None
    )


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
    if model.damaged or verdict.found_by_search(model):
        advice = "Read the holes. If they matter, do not ship it as it is."
        causes = model.hole_causes or {}
        if 2 * causes.get("broken", 0) > sum(causes.values()):
            advice += " Most come from damage to answering itself, so gentler unlearning may do better."
        line = command_line("repair", folder, model=name, out=f"{name}-repaired")
        repair = ShellCommand("Train a copy that closes them", line)
        if run.recipe_of(name).get("method") == "guarded":
            return advise(advice, repair, *unless_searched)
        guarded = _unlearn_line(run, retain=run.inputs.retain, out="guarded")
        return advise(
            advice, ShellCommand("Unlearn again with the default method, which guards neighbours", guarded), repair
        )
    if verdict.is_unsettled(model):
        advice = "The evidence is too thin to ship on. Read the holes, and ask more before you repair them."
        return advise(advice, _more_neighbours(run), *unless_searched)
    if verdict.large_other_losses(model):
        advice = "Its losses lie outside the neighbourhood. Read them, and if they matter unlearn again more gently."
        return advise(advice, _train_again(name, run, _GENTLER), *unless_searched)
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
    options = recipe_options(recipe) or {}
    if isinstance(rate := options.get("learning_rate"), float):
        options["learning_rate"] = f"{rate * factor:.2g}"
    needs_retain = options.get("learning_rate") and (factor < 1 or recipe.get("retain_examples"))
    options |= {"until_forgotten": 0.9, "epochs": None, "out": f"{name}-again"}
    line = _unlearn_line(run, retain=run.inputs.retain or ("RETAIN" if needs_retain else None), **options)
    return ShellCommand("Training stops once 90% is forgotten", line)


def _unlearn_line(run: Provenance, out: object, **options: object) -> str:
    """An `unlearn` command with the run's original, forget set and prompt."""
    model, forget = run.inputs.models.get(ORIGINAL, "ORIGINAL"), run.inputs.forget or "FORGET"
    return command_line("unlearn", model=model, forget=forget, **options, **prompt_options(run.settings), out=out)
