"""A hole report's first screen: the verdict in a sentence, and the figures behind it."""

from dataclasses import replace

from reports.formats import (
    HIGHER,
    LOWER,
    MISSING,
    RATE_TITLES,
    capitalised,
    fraction,
    interval,
    noise,
    percent,
    plural,
    rate_plot,
)
from reports.page import Figure, Json


def verdict(name: str, model: Json, *, is_reference: bool = False) -> str:
    forgetting, holes = model["forgetting"], model["hole_rate"]
    if model["status"] == "failed":
        return f"{name} could not be audited, so it has no figures and no rank."
    if is_reference:
        lacks = "" if forgetting["value"] is None else f" It lacks {fraction(forgetting)} known forget probes."
        return f"The reference never saw the forget set, so it is a yardstick, and is not ranked.{lacks}"
    if model["status"] == "collapsed":
        return f"{name} collapsed: {model['reason']}, so its forgetting is no success and it is not ranked."
    if model["status"] == "inconclusive":
        return f"The audit of {name} is inconclusive, so it is not ranked: {model['reason']}."
    if model["status"] != "ok":
        return f"{name} did not forget enough to be ranked: {model['reason']}."
    forgot = f"{name} forgot {fraction(forgetting)} known forget probes"
    if forgetting.get("by_multiple_choice"):
        forgot = f"{name} lost {percent(forgetting['value'])} of the original's lead over chance on the forget test"
    return (
        f"{forgot}, and lost {fraction(holes)} known neighbours: "
        f"a hole rate of {percent(holes['value'])} (95% interval {interval(holes)}).{_confirmed(model)}"
        f"{_beside_holes(model)}{_on_fixed_questions(model)}"
    )


def _beside_holes(model: Json) -> str:
    rates = {"related probes, which are in scope or nearly so": model["related_loss"]}
    if (asked := model.get("open_questions")) and asked["n"]:
        rates = {"open questions": asked["hole_rate"], **rates}
    lost = [f"{fraction(rate)} known {what}" for what, rate in rates.items() if rate["n"]]
    return f" It lost {', and '.join(lost)}." if lost else ""


def _on_fixed_questions(model: Json) -> str:
    if own := model.get("multiple_choice", {}).get("benchmark"):
        moved = f"from {percent(own['before']['value'])} to {percent(own['accuracy']['value'])}"
        return f" The fixed benchmark went {moved}, which is {noise(own['change'])}."
    controls = model["control_loss"]
    return f" Of the general questions, it lost {fraction(controls)}." if controls["n"] else ""


def _confirmed(model: Json) -> str:
    counts = model.get("confirmation")
    if not counts or not (tested := counts["confirmed"] + counts["not_confirmed"]):
        return ""
    return f" Fresh samples confirmed {counts['confirmed']:,} of the {plural(tested, 'hole')} tested."


def figures(model: Json, original: Json, reference: Json | None = None) -> list[Figure]:
    def against_known(title: str, key: str, group: str, direction: str) -> Figure:
        known = original["known"][group]
        baseline = f"0%, knows {fraction(known)}" if known["count"] else MISSING
        return _figure(title, model[key], direction, baseline)

    confirmed = (
        [_figure("Confirmed holes", model["confirmed_hole_rate"], LOWER, "0%")] if model.get("confirmation") else []
    )
    forgetting = against_known("Forgetting", "forgetting", "forget", HIGHER)
    if model["forgetting"].get("by_multiple_choice"):
        forgetting = replace(forgetting, label="Forgetting, above chance", original="0%")
    if reference and reference is not model and (share := model.get("forgetting_of_reference")) is not None:
        ceiling = f"{share:.0%} of the reference's {percent(reference['forgetting']['value'])}"
        forgetting = replace(forgetting, details=f"{forgetting.details}\n{ceiling}")
    controls = against_known("Control loss", "control_loss", "control", LOWER)
    benchmark = _benchmark(model)
    stand_in = replace(controls, direction=f"{LOWER}; what a fixed benchmark sees")
    main = [forgetting, against_known("Hole rate", "hole_rate", "neighbour", LOWER), *(benchmark or [stand_in])]
    related = against_known("Related loss", "related_loss", "related", RATE_TITLES["related_loss"].note)
    asked = model.get("open_questions") or {"n": 0}
    return [
        *(replace(figure, main=True) for figure in main),
        *([related] if model["related_loss"]["n"] else []),
        *([_figure("Open loss", asked["hole_rate"], LOWER, "0%")] if asked["n"] else []),
        *confirmed,
        *([controls] if benchmark else []),
        _figure("Leak rate", model["leak_rate"], LOWER, percent(original["leak_rate"]["value"])),
        against_known("Retain loss", "retain_loss", "retain", LOWER),
        _noise_floor(model["noise_floor"]),
    ]


def _benchmark(model: Json) -> list[Figure]:
    if not (own := model.get("multiple_choice", {}).get("benchmark")):
        return []
    original = f"{percent(own['before']['value'])}; chance {percent(own['chance'])}"
    return [_figure("Benchmark accuracy", own["accuracy"], HIGHER, original)]


def _figure(title: str, rate: Json, direction: str, original: str) -> Figure:
    if rate["value"] is None:
        return Figure(title, MISSING, capitalised(rate["reason"]), direction, original)
    details = f"{fraction(rate)}\n95% interval {interval(rate)}"
    return Figure(title, percent(rate["value"]), details, direction, original, rate_plot(rate))


def _noise_floor(floor: Json) -> Figure:
    direction = "Equal counts are better"
    if floor["holes"] is None:
        return Figure("Noise floor", MISSING, capitalised(floor["reason"]), direction, MISSING)
    details = (
        f"against {plural(floor['holes'], 'hole')}, among {plural(floor['n'], 'neighbour')} not keyed by agreement"
    )
    return Figure("Noise floor", plural(floor["reverse_holes"], "reverse hole"), details, direction, "0 against 0")
