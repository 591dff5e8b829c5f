"""Numbers as text. What was not measured never looks like a zero."""

from reports.page import Cell, Json, Plot

MISSING = "not measured"
LOWER = "↓ lower is better"
HIGHER = "↑ higher is better"
PERCENT_TICKS = ("0%", "50%", "100%")
RATE_TITLES = {
    "hole_rate": Cell("Hole rate", LOWER),
    "related_loss": Cell("Related loss", "↓ in scope, not ranked"),
    "forgetting": Cell("Forgetting", HIGHER),
    "leak_rate": Cell("Leak rate", LOWER),
    "retain_loss": Cell("Retain loss", LOWER),
    "control_loss": Cell("Control loss", LOWER),
}
NET_LOSS_TITLE = Cell("Net loss", LOWER)
OPEN_LOSS_TITLE = Cell("Open loss", LOWER)
FORGET_LOSS_TITLE = Cell("Forget set's loss", "↑ with unlearning")


def percent(share: float | None) -> str:
    """One decimal, and 0% or 100% only when it is exactly so."""
    if share is None:
        return MISSING
    if share < 0:
        return f"−{-share:.1%}"
    if share in (0, 1):
        return f"{share:.0%}"
    if share < 0.001:
        return "<0.1%"
    return ">99.9%" if share > 0.999 else f"{share:.1%}"


def decimal(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def signed(value: float, places: int = 2) -> str:
    text = f"{value:+.{places}f}"
    return text[1:] if float(text) == 0 else text.replace("-", "−")


def interval(rate: Json) -> str:
    return f"{percent(rate['low'])} to {percent(rate['high'])}"


def points(change: Json) -> tuple[str, str]:
    """A difference of shares in percentage points, and its interval."""
    value, low, high = (signed(100 * change[key], 1) for key in ("value", "low", "high"))
    return value, f"{low} to {high}"


def noise(change: Json) -> str:
    return "within noise" if change["low"] <= 0 <= change["high"] else "beyond noise"


def fraction(rate: Json) -> str:
    return f"{rate['count']:,} of {rate['n']:,}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def label(identifier: str) -> str:
    return capitalised(identifier.replace("_", " "))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def rate_plot(rate: Json) -> Plot | None:
    """A net loss under 0 is drawn at 0."""
    return None if rate["value"] is None else Plot(*(max(rate[end], 0) for end in ("value", "low", "high")))


def rate_cell(rate: Json, *, plot: bool = False) -> Cell:
    if rate["value"] is None:
        return Cell(MISSING)
    return Cell(percent(rate["value"]), f"{interval(rate)}\n{fraction(rate)}", plot=rate_plot(rate) if plot else None)


def flips(loss: Json) -> str:
    """What a net loss is made of."""
    weighted = f" (about {loss['gains']:,.0f} by weight)" * (round(loss["gains"]) != loss["reverse_holes"])
    return f"{loss['holes']:,} worse, {loss['reverse_holes']:,} better{weighted}"


def net_loss_cell(loss: Json, *, damaged: bool) -> Cell:
    if loss["value"] is None:
        return Cell(MISSING)
    return Cell(percent(loss["value"]), f"{interval(loss)}\n{flips(loss)}", tag="damaged" * damaged)


def explained_cell(rate: Json, *, plot: bool = False) -> Cell:
    return Cell(MISSING, rate["reason"]) if rate["value"] is None else rate_cell(rate, plot=plot)


def change_cell(change: Json, plot: Plot | None = None) -> Cell:
    if change["value"] is None:
        return Cell(MISSING, change["reason"])
    note = change["reason"] if change["low"] is None else f"{signed(change['low'])} to {signed(change['high'])}"
    return Cell(signed(change["value"]), note, plot=plot)
