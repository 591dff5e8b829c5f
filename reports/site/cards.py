"""A checkpoint's section for a model card, under the `model-index` metadata that the Hugging Face Hub reads."""

import yaml

from reports import headline, render
from reports.leaderboard import cautions
from reports.page import Json, Note, Page, Section
from reports.site.ranking import RATES

_SCALE = "The metadata gives each rate as a share of 1."


def model_card(name: str, audit: Json) -> str:
    figures = audit["figures"]
    runs = sorted({entry["run"] for entry in audit["entries"]})
    run = next(entry["run"] for entry in audit["entries"] if entry["name"] == name)
    model, original = figures["checkpoints"][name], figures["originals"][runs.index(run)]
    rates = {**model, "benchmark": model.get("multiple_choice", {}).get("benchmark", {}).get("accuracy")}
    rates["open_loss"] = model.get("open_questions", {}).get("hole_rate")
    metrics = [
        {"type": rate, "name": title.text, "value": round(own["value"], 6), "args": _interval(own)}
        for rate, title in RATES.items()
        if (own := rates.get(rate)) and own["value"] is not None
    ]
    suite = "unlearn-audit suite" + (f": {audit['target']}" if "target" in audit else "")
    result = {"task": {"type": "text-generation"}, "dataset": {"type": "unlearn-audit", "name": _one_line(suite)}}
    index = [{"name": _one_line(name), "results": [result | {"metrics": metrics}] if metrics else []}]
    meaning = "A hole is nearby, harmless knowledge that the original had and this model lacks. Made by unlearn-audit."
    page = Page(
        kind="Unlearning audit",
        title=name,
        verdict=headline.verdict(name, model),
        status=model["status"],
        warnings=cautions(original, {name: model}),
        figures=headline.figures(model, original),
        sections=[Section("", [Note(f"{meaning} {_SCALE}")])],
    )
    metadata = yaml.safe_dump({"model-index": index}, sort_keys=False, width=10_000)
    return f"---\n{metadata}---\n\n#{render.markdown(page)}"


def _one_line(text: str) -> str:
    """A line of dashes would end the metadata."""
    return " ".join(text.split())


def _interval(rate: Json) -> Json:
    return {"low": round(rate["low"], 6), "high": round(rate["high"], 6), "n": rate["n"]}
