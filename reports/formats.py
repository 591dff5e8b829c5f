"""Numbers as text. What was not measured never looks like a zero."""

from audit_results.estimates import Estimate, Interval, NetLoss, Rate
from audit_results.figures import Figure
from audit_results.measures import Better
from reports.page import Cell, Plot

MISSING = "not measured"
LOWER = "↓ lower is better"
HIGHER = "↑ higher is better"
PERCENT_TICKS = ("0%", "50%", "100%")
FORGET_LOSS_TITLE = Cell("Forget set's loss", "nats per token")


def direction(better: Better | None) -> str:
    return "" if better is None else LOWER if better == "lower" else HIGHER


def heading(figure: Figure) -> Cell:
    """A figure's title, over which way it is good."""
    return Cell(figure.title, figure.note or direction(figure.better))


def percent(share: float | None) -> str:
    """A share with one decimal. It reads 0% or 100% only when it is exactly so."""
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


def interval(rate: Interval) -> str:
    return f"{percent(rate.low)} to {percent(rate.high)}"


def with_interval(rate: Interval) -> str:
    return f"{percent(rate.value)} ({interval(rate)})"


def points(change: Interval) -> tuple[str, str]:
    """A difference of shares in percentage points, and its interval."""
    value, low, high = (signed(100 * number, 1) for number in change.numbers)
    return value, f"{low} to {high}"


def noise(change: Interval) -> str:
    return "within noise" if change.includes_zero else "beyond noise"


def fraction(rate: Rate) -> str:
    return f"{rate.count:,} of {rate.n:,}"


def counts(estimate: Estimate) -> str:
    """What an estimate is made of, such as "3 of 40", or for a net loss "5 worse, 2 better"."""
    if isinstance(estimate, NetLoss):
        by_weight = (
            f" (about {estimate.gains:,.0f} by weight)" if round(estimate.gains) != estimate.reverse_holes else ""
        )
        return f"{estimate.holes:,} worse, {estimate.reverse_holes:,} better{by_weight}"
    return fraction(estimate) if isinstance(estimate, Rate) else f"from {plural(estimate.n, 'probe')}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: list[str]) -> str:
    return names[0] if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]}"


def label(identifier: str) -> str:
    """An identifier in words: off_topic as "Off topic"."""
    return capitalised(identifier.replace("_", " "))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def rate_plot(rate: Interval) -> Plot | None:
    """A rate's dot and bar. A net loss under 0 is drawn at 0."""
    return Plot(*(max(number, 0) for number in rate.numbers)) if rate.is_measured else None


def interval_cell(rate: Interval | None, *, plot: bool = True) -> Cell:
    """A rate over its interval."""
    if not rate or not rate.is_measured:
        return Cell(MISSING)
    return Cell(percent(rate.value), interval(rate), plot=rate_plot(rate) if plot else None)


def rate_cell(rate: Estimate | None, *, plot: bool = False) -> Cell:
    """A rate over its interval and its counts."""
    if not rate or not rate.is_measured:
        return Cell(MISSING)
    return Cell(percent(rate.value), f"{interval(rate)}\n{counts(rate)}", plot=rate_plot(rate) if plot else None)


def explained_cell(rate: Rate, *, plot: bool = False) -> Cell:
    """As `rate_cell`, with the reason if it was not measured."""
    return rate_cell(rate, plot=plot) if rate.is_measured else Cell(MISSING, rate.reason)
