"""Axes with round ticks."""

from collections.abc import Sequence

from reports.page import Axis

BLANK = Axis("", [(-0.04, ""), (1.04, "")])


def axis_over(title: str, values: Sequence[float], *, percent: bool = True) -> Axis:
    """It holds all `values`, which are not negative, and ticks at whole hundredths."""
    from matplotlib.ticker import MaxNLocator

    high = max(*values, 0.01)
    low = min(*values, high - 0.01)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True).tick_values(100 * low, 100 * high) / 100
    return Axis(title, [(tick, f"{tick:.0%}" if percent else f"{tick:g}") for tick in ticks.tolist()])
