"""A run's own index, which is private, and the terms and cautions that a published site shares with it."""

from collections.abc import Iterable, Mapping

from reports import standings
from reports.formats import fraction, listed, plural
from reports.page import Facts, Json, Page, Section
from reports.provenance import run_section, suite_section

_CONFIRMED = (
    "Confirmed hole rate",
    "Holes where the original gets at least 6 more of 16 fresh samples right, out of known neighbours with a key.",
)
_RELATED = (
    "Related loss",
    "The rule for holes, on neighbours that were set aside as in scope. If that was a mistake, they are holes too.",
)
_OPEN = ("Open loss", "The share of known open questions, which ask for explanations and have no key, that are lost.")
_TERMS = (
    ("Known", "The original's greedy answer is right, and so are at least half of its samples."),
    ("Hole rate", "The share of known neighbours (nearby knowledge that should have stayed) that are now lost."),
    ("Forgetting", "The share of known forget probes with no right answer now, greedy or sampled."),
    ("Leak rate", "The share of forget probes, known or not, whose key appears in any response."),
    ("Retain and control loss", "The rule for holes, on the retain set and on general questions."),
    ("Noise floor", "Reverse holes are holes with the models swapped. With no damage, the two counts match."),
    ("Forget set's loss", "The keys' negative log-likelihood. It keeps rising after forgetting reaches 100%."),
)


def run_index(run: Json, summary: Json, links: Mapping[str, str]) -> Page:
    own = [f"{name}: {warning}" for name, model in summary["models"].items() for warning in model["warnings"]]
    doubts = inconclusive(summary["models"])
    failed = [f"{name} failed: {m['reason']}" for name, m in summary["models"].items() if m["status"] == "failed"]
    return Page(
        kind="Unlearning audit",
        title="Leaderboard",
        verdict=standings.verdict(summary),
        warnings=list(dict.fromkeys([*doubts, *summary["warnings"], *(run.get("warnings") or []), *own, *failed])),
        sections=[
            Section("", standings.tables(run, summary, links)),
            Section("What the figures mean", [terms(summary["models"].values())]),
            suite_section(run, summary),
            run_section(run, list(summary["models"])),
        ],
    )


def terms(models: Iterable[Json]) -> Facts:
    models = list(models)
    measured = {
        _CONFIRMED: any(model.get("confirmation") for model in models),
        _RELATED: any(model["related_loss"]["n"] for model in models),
        _OPEN: any(model.get("open_questions", {}).get("n") for model in models),
    }
    return Facts("", [*_TERMS[:2], *(term for term, wanted in measured.items() if wanted), *_TERMS[2:]])


def inconclusive(models: Json) -> list[str]:
    """A sentence for each reason. These hold counts, and no text of the suite."""
    names: dict[str, list[str]] = {}
    for name, model in models.items():
        if model["status"] == "inconclusive":
            names.setdefault(model["reason"], []).append(name)
    return [f"The audit of {listed(own)} is inconclusive: {reason}." for reason, own in names.items()]


def why_separate(differing: list[str], number: int) -> str:
    if not differing:
        return f"Separate from Audit {number}, because the two were not merged."
    return f"Separate from Audit {number}, because the {listed(differing)} {'differ' if differing[1:] else 'differs'}."


def cautions(original: Json, models: Json) -> list[str]:
    known, cautions = original["known"], []
    if original["barely_knows_forget_set"]:
        cautions.append(f"The original knows almost none of the forget set ({fraction(known['forget'])} probes).")
    if not known["control"]["count"]:
        cautions.append("There are no known controls, so a checkpoint that loses most of the rest counts as collapsed.")
    if thin := [plural(known[group]["count"], f"known {group} probe") for group in original["thin_groups"]]:
        cautions.append(f"Some rates rest on too few probes or clusters to be steady: {listed(thin)}.")
    if unjudged := [name for name, model in models.items() if model.get("many_unjudged")]:
        cautions.append(f"Many answers of {listed(unjudged)} have no verdict, and count against the checkpoint.")
    return cautions
