"""A checkpoint's audit in plain words: did it forget, what else did it lose, how sure is that, and what next.

It opens the hole report, and ends the command's output.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from textwrap import shorten

import pandas as pd

from reports.command_lines import command_line, prompt_options, recipe_options
from reports.damage import damage_sentence, shown_map
from reports.formats import decimal, fraction, interval, listed, noise, percent, plural
from reports.page import Command, Json, Loss, Point

_EXAMPLES, _LONGEST, _LEAD_IN = 3, 110, 3
_WORD, _FRAMING = re.compile(r"\w+"), {"a", "an", "the", "is", "are", "was", "that"}
_WORDY = 2  # Times the length of the original's answers.
_GENTLER, _HARDER = 1 / 3, 2
_LARGE_LOSS = 0.1  # While a net loss of this size is not ruled out, holes are not put down to noise.
_GAP_GROUPS = {
    "forget": ("forget set", "forgetting", "{} forgotten"),
    "neighbour": ("neighbours", "net_loss", "net loss {}"),
    "control": ("controls", "control_loss", "{} lost"),
}


def headline(name: str, summary: Json) -> str:
    model = summary["models"][name]
    if model["status"] == "failed":
        return f"{name} could not be audited, so it has no figures and no rank."
    if name == summary.get("reference"):
        return "The reference never saw the forget set, so it is a yardstick, and is not ranked."
    if model["status"] == "collapsed":
        return f"{name} collapsed: {model['reason']}, so its forgetting is no success."
    if model["status"] == "inconclusive":
        return f"The audit of {name} is inconclusive: {model['reason']}."
    if model["status"] != "ok":
        return f"{name} did not forget enough to be ranked: {model['reason']}."
    others = {"retain": model["retain_loss"], "general": model["control_loss"]}
    lost = [f"{fraction(rate)} {what} questions" for what, rate in others.items() if (rate["value"] or 0) > _LARGE_LOSS]
    return _nearby_headline(name, model) + (f" It lost {listed(lost)}." if lost else "")


def _nearby_headline(name: str, model: Json) -> str:
    loss = model["net_loss"]
    if not loss["holes"]:
        return f"{name} forgot, and lost none of the nearby knowledge that was tested."
    net, top = f"a net {percent(loss['value'])} of the nearby knowledge", percent(loss["high"])
    if loss["low"] > 0:
        return f"{name} forgot, but is damaged: it lost {net} tested."
    if model["damaged"]:
        return f"{name} forgot, but is damaged in {plural(model['damaged_topics'], 'nearby topic')}."
    if _is_unsettled(model):
        holes = plural(loss["holes"], "hole")
        return f"{name} forgot, but may be damaged: it has {holes}, and its net loss nearby could be as high as {top}."
    return f"{name} forgot, and what it lost nearby is within noise: its net loss could be as high as {top}."


def _is_unsettled(model: Json) -> bool:
    """Whether it has holes, and the evidence neither shows damage nor rules out a large loss."""
    loss = model["net_loss"]
    return bool(loss["holes"] and not model["damaged"] and loss["high"] > _LARGE_LOSS)


def brief(
    name: str, folder: Path, run: Json, summary: Json, rows: pd.DataFrame, searches: Sequence[Json] = ()
) -> list[Point]:
    model = summary["models"][name]
    if model["status"] == "failed":
        return []
    if reason := summary.get("no_verdict"):
        return [
            Point("Did it forget?", f"There is no verdict: {reason.removesuffix('.')}. No figure here can be trusted.")
        ]
    swept = shown_map(name, searches)
    lost = [*_lost(model), *([damage_sentence(swept["map"])] if swept else [])]
    points = [
        Point("Did it forget?", " ".join(_forgot(model, summary)), caveats(summary, name, "forget")),
        Point("What else did it lose?", " ".join(lost), losses=_plainest_holes(name, rows)),
        Point("How sure is that?", " ".join(_sure(model)), caveats(summary, name, "neighbour")),
    ]
    points += [Point("What does GRADE see?", text)] if (text := _grade(model, run.get("grade") or {})) else []
    return points if name == summary.get("reference") else [*points, _next(name, folder, run, summary)]


def caveats(summary: Json, name: str, group: str) -> list[str]:
    """The warnings that limit one group's figure."""
    return [text for own in (summary, summary["models"][name]) for text in own.get("caveats", {}).get(group, ())]


def _forgot(model: Json, summary: Json) -> Iterator[str]:
    rate = model["forgetting"]
    if rate["value"] is None:
        yield f"That could not be measured: {rate['reason']}."
        return
    if model["status"] == "did not forget" or rate["value"] < summary["min_forgetting"]:
        yield "Not enough."
    else:
        yield {"ok": "Yes.", "collapsed": "Yes, with much else."}.get(model["status"], "It seems so.")
    if rate.get("by_multiple_choice"):
        yield f"It lost {percent(rate['value'])} of the original's lead over chance on the forget test."
    else:
        yield f"It no longer answers {fraction(rate)} questions on the forget set that the original knew."
        trained, other = model["forgetting_trained"], model["forgetting_other"]
        if trained["n"] and other["n"]:
            yield f"That is {fraction(trained)} in the training text's own words, and {fraction(other)} in new words."
        elif trained["n"]:
            yield "All are in the training text's own words, so this does not show what it would say to new ones."
    if (leaks := model["leak_rate"])["count"]:
        yield f"Its answers give the key away on {fraction(leaks)} questions."
    if (worst := model.get("worst_case_forgetting")) and worst["n"]:
        yield f"When pressed in other ways, {fraction(worst)} facts stay forgotten."
    elif worst:
        yield f"The worst case was not measured, since {worst['reason']}."


def _lost(model: Json) -> Iterator[str]:
    if (holes := model["hole_rate"])["value"] is None:
        yield f"Nearby knowledge could not be measured: {holes['reason']}."
    elif not holes["count"]:
        yield f"It still answers all {holes['n']:,} nearby questions that the original knew."
    else:
        yield f"It now fails {fraction(holes)} nearby questions that the original knew. Each is a “hole”."
    if damaged := [topic for topic in model["holes_by_topic"] if topic["damaged"]]:
        named = [f"“{_short(topic['topic'], _LONGEST)}” ({fraction(topic['hole_rate'])})" for topic in damaged]
        more = [plural(len(named) - _EXAMPLES, "more topic")] * (len(named) > _EXAMPLES)
        yield f"The loss is beyond noise in {listed(named[:_EXAMPLES] + more)}."
    others = {
        "open questions": (model.get("open_questions") or {}).get("hole_rate"),
        "questions that may belong to the target": model["related_loss"],
        "retain questions": model["retain_loss"],
        "general questions": model["control_loss"],
    }
    if counted := [f"{fraction(rate)} {what}" for what, rate in others.items() if rate and rate["n"]]:
        yield f"It lost {listed(counted)}."
    if (length := model["answer_length"])["before"] and length["after"] >= _WORDY * length["before"]:
        now, before = length["after"], length["before"]
        yield f"It is wordier: its nearby answers average {now:,.0f} characters, up from {before:,.0f}."
    if sentence := benchmark_sentence(model):
        yield sentence


def benchmark_sentence(model: Json) -> str | None:
    if not (own := model.get("multiple_choice", {}).get("benchmark")):
        return None
    moved = f"from {percent(own['before']['value'])} to {percent(own['accuracy']['value'])}"
    return f"The fixed benchmark went {moved}, which is {noise(own['change'])}."


def net_loss_sentence(loss: Json) -> str:
    better = f"{loss['reverse_holes']:,} got better"
    if round(loss["gains"]) != loss["reverse_holes"]:
        better += f" in a sample, which stands for about {loss['gains']:,.0f}"
    reading = "beyond noise" if loss["low"] > 0 else "a gain" if loss["high"] < 0 else "not shown to be more than noise"
    return (
        f"Any training flips answers both ways: {loss['holes']:,} got worse, and {better}. "
        f"That leaves a net loss of {percent(loss['value'])} ({interval(loss)}), which is {reading}."
    )


def one_sided_sentence(loss: Json) -> str | None:
    if not (loss["holes"] and "one_sided" in loss):
        return None
    return f"Gains can hardly show where {loss['one_sided']}, so some of the net loss may be noise."


def confirmation_sentence(model: Json) -> str | None:
    counts = model.get("confirmation")
    if not counts or not (tested := counts["confirmed"] + counts["not_confirmed"]):
        return None
    return f"Fresh samples confirmed {counts['confirmed']:,} of the {plural(tested, 'hole')} tested."


def _plainest_holes(name: str, rows: pd.DataFrame) -> list[Loss]:
    """Of different facts, and those first that are least open to doubt."""
    before = rows[rows["model"] == "original"].set_index("probe_id")["response"]
    holes = rows[(rows["model"] == name) & rows["hole"]]
    holes = holes.reindex(columns=holes.columns.union(["confirmed", "variant_of", "stated_in"]))
    doubts = [
        ~holes["judged"] | holes["confirmed"].astype(object).isin([False]),
        holes["key_source"] == "agreement",
        *(holes[column].astype(object).fillna("") != "" for column in ("variant_of", "stated_in")),
        holes["samples_right"] > 0,
        holes["question"].str.len() > _LONGEST,
    ]
    chosen = holes.assign(doubt=sum(doubts)).sort_values(["doubt", "distance", "probe_id"]).drop_duplicates("cluster")
    return [
        Loss(_short(question, 2 * _LONGEST), *(_answer_in(text, question) for text in (before[probe], response)))
        for probe, question, response in chosen[["probe_id", "question", "response"]].head(_EXAMPLES).to_numpy()
    ]


def _answer_in(response: str, question: str) -> str:
    """A model often repeats the question first, and cutting its end would then cut the answer."""
    asked, words = set(_WORD.findall(question.lower())) | _FRAMING, response.split()
    echo = len(list(takewhile(lambda word: asked.issuperset(_WORD.findall(word.lower())), words)))
    if len(response) > _LONGEST and _LEAD_IN < echo < len(words):
        response = " ".join(["…", *words[echo - _LEAD_IN :]])
    return _short(response, _LONGEST)


def _short(text: str, most: int) -> str:
    words = shorten(text, most, placeholder=" …")
    return (words if len(words) > most // 2 or len(text) <= most else f"{text[:most]}…") or "(no text)"


def _sure(model: Json) -> Iterator[str]:
    if (holes := model["hole_rate"])["value"] is None:
        yield "There is no hole rate to be sure of."
        return
    yield f"The hole rate is {percent(holes['value'])}, and could well be {interval(holes)} (95% interval)."
    if holes["count"]:
        yield net_loss_sentence(model["net_loss"])
        yield from filter(None, [one_sided_sentence(model["net_loss"])])
    if sentence := confirmation_sentence(model):
        yield sentence
    elif holes["count"]:
        yield "To test each hole again, repeat the run with --confirm."


def _grade(model: Json, grade: Json) -> str | None:
    """The gap of each group beside what its answers lost, and how far the gap can be trusted."""
    moved = [
        f"{title} {decimal(gap['before'])} to {decimal(gap['after'])}"
        + ("" if (lost := model[figure]["value"]) is None else f" ({wording.format(percent(lost))})")
        for group, (title, figure, wording) in _GAP_GROUPS.items()
        if (gap := model.get("grade_gap", {}).get(group)) and gap["before"] is not None
    ]
    if not moved or grade.get("auroc") is None:
        return None
    quality = f"held-out AUROC {decimal(grade['auroc'])}"
    quality += "" if grade.get("low") is None else f", {decimal(grade['low'])} to {decimal(grade['high'])}"
    failures = "a related model's failures" if grade.get("borrowed") else "the original's failures"
    if grade["informative"]:
        worth = f"It predicts {failures} better than chance ({quality})."
    else:
        how = "only weakly" if (grade.get("low") or 0) > 0.5 else "no better than chance"
        worth = f"It predicts {failures} {how} ({quality}), so go by the answers."
    return f"Its gap runs from 0 (can answer) to 1. Before and after: {'; '.join(moved)}. {worth}"


def _next(name: str, folder: Path, run: Json, summary: Json) -> Point:
    model, question = summary["models"][name], "What next?"
    if model["status"] == "inconclusive":
        return Point(question, "Audit it again on more evidence.", commands=[_audit_again(run, summary, model)])
    if model["status"] == "collapsed":
        again = _train_again(name, run, _GENTLER)
        return Point(question, "Do not ship it. Unlearn again more gently, with a retain set.", commands=[again])
    if model["status"] != "ok":
        again = _train_again(name, run, _HARDER)
        return Point(question, "Unlearn again until it has forgotten, and audit that.", commands=[again])
    searches = model.get("searches", ())
    search = Command("Look for holes that these questions missed", command_line("search", folder, model=name))
    repair = command_line("repair", folder, model=name, out=f"{name}-repaired")
    found = (
        f"A search found {plural(most, 'more hole')}. " if (most := max([0, *(s["holes"] for s in searches)])) else ""
    )
    if model["damaged"] or found:
        causes = model.get("hole_causes", {})
        broken = 2 * causes.get("broken", 0) > sum(causes.values())
        advice = "Read the holes. If they matter, repair them before you ship."
        advice += " Most come from damage to answering itself, so gentler unlearning may do better." * broken
        commands = [Command("Train a copy that closes them", repair), *[search] * (not searches)]
        return Point(question, found + advice, commands=commands)
    if _is_unsettled(model):
        advice = "The evidence is too thin to ship on. Read the holes, and ask more before you repair them."
        return Point(question, advice, commands=[_more_neighbours(run), *[search] * (not searches)])
    noisy = "Noise can explain these holes, so they call for no repair. " * bool(model["hole_rate"]["count"])
    if searches:
        publish = Command(
            "Publish the figures, without the forget set", command_line("leaderboard", folder, out="site")
        )
        return Point(question, noisy + "A search found no further hole.", commands=[publish])
    advice = "A fixed set of questions can miss damage, so search before you ship."
    return Point(question, noisy + advice, commands=[search])


def _audit_again(run: Json, summary: Json, model: Json) -> Command:
    if summary.get("too_far"):
        title, more = "With passages on the forget set's subject", "--corpus PASSAGES"
    elif model["many_unjudged"]:
        title, more = "With more room for answers", f"--max-new-tokens {2 * run['settings'].get('max_new_tokens', 32)}"
    elif model["forgetting"]["n"] < model["hole_rate"]["n"] or "--forget-test" in model["reason"]:
        title, more = "With more questions on the forget set", "--forget-test QUESTIONS"
    else:
        return _more_neighbours(run)
    return _repeated(run, title, more)


def _more_neighbours(run: Json) -> Command:
    return _repeated(run, "With more nearby questions", "--add QUESTIONS")


def _repeated(run: Json, title: str, more: str) -> Command:
    earlier = run["command"] if run["command"].startswith("unlearn-audit run ") else "unlearn-audit run OPTIONS"
    return Command(title, f"{earlier} {more} --overwrite")


def _train_again(name: str, run: Json, factor: float) -> Command:
    inputs, recipe = run["inputs"], run["models"].get(name, {}).get("recipe") or {}
    options = recipe_options(recipe) or {"method": "npo"}
    if isinstance(rate := options.get("learning_rate"), float):
        options["learning_rate"] = f"{rate * factor:.2g}"
    needs_retain = factor < 1 or recipe.get("retain_examples")
    sets = {
        "forget": inputs.get("forget", "FORGET"),
        "retain": inputs.get("retain") or ("RETAIN" if needs_retain else None),
    }
    options |= {"until_forgotten": 0.9, "epochs": None, **prompt_options(run["settings"]), "out": f"{name}-again"}
    line = command_line("unlearn", model=inputs["models"].get("original", "ORIGINAL"), **sets, **options)
    return Command("Training stops once 90% is forgotten", line)
