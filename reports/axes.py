"""Axes with round ticks."""

from collections.abc import Sequence

from reports.page import Axis

BLANK = Axis("", [(-0.04, ""), (1.04, "")])


def axis_over(title: str, values: Sequence[float], *, percent: bool = True) -> Axis:
    """It holds all `values`, which are not negative, and ticks at whole hundredths."""
    from matplotlib.ticker import MaxNLocator

    high = max(*values, 0.01)
    low = min(*values, high - 0.01)
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10], integer=True).tick_values(100 * low, 100 * high)
    return Axis(title, [(float(tick) / 100, f"{tick:.0f}%" if percent else f"{tick / 100:g}") for tick in ticks])
