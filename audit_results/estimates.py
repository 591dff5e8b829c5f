"""Numbers with 95% intervals. What could not be measured is None, never 0, and a `reason` says why."""

from dataclasses import dataclass, replace
from typing import Self

from audit_results.records import JsonRecord


@dataclass(frozen=True, kw_only=True)
class Interval(JsonRecord):
    """A value, and the ends of its 95% interval."""

    value: float | None
    low: float | None
    high: float | None

    @property
    def is_measured(self) -> bool:
        return self.value is not None

    @property
    def numbers(self) -> tuple[float, float, float]:
        """The value, the low end and the high end, for code that has checked that they were measured."""
        if self.value is None or self.low is None or self.high is None:
            raise ValueError(f"{self} was not measured")
        return self.value, self.low, self.high

    @property
    def is_above_zero(self) -> bool:
        """Whether the whole interval lies above 0."""
        return self.low is not None and self.low > 0

    @property
    def includes_zero(self) -> bool:
        _, low, high = self.numbers
        return low <= 0 <= high

    def clipped(self, least: float, most: float) -> Self:
        """With the interval cut to the range that the value can have."""
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, least), high=min(self.high, most))

    def columns(self, name: str) -> dict[str, float | None]:
        """The three numbers under the names that every export gives them: NAME, NAME_low and NAME_high."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


NO_INTERVAL = Interval(value=None, low=None, high=None)


@dataclass(frozen=True, kw_only=True)
class Estimate(Interval):
    """An interval that rests on `n` probes."""

    n: int
    reason: str = ""


def no_estimate(reason: str, n: int = 0) -> Estimate:
    return Estimate(value=None, low=None, high=None, n=n, reason=reason)


@dataclass(frozen=True, kw_only=True)
class Rate(Estimate):
    """A share: `count` of `n` probes, which come from `clusters` clusters."""

    count: int
    clusters: int
    by_multiple_choice: bool = False
    """Set on forgetting that is the lead over chance lost in multiple choice, where no other question measured it."""


def no_rate(reason: str) -> Rate:
    return Rate(value=None, low=None, high=None, n=0, count=0, clusters=0, reason=reason)


@dataclass(frozen=True, kw_only=True)
class NetLoss(Estimate):
    """Holes less reverse holes, as a share of the `n` known neighbours."""

    holes: int
    reverse_holes: int
    gains: float
    """The reverse holes' summed weight: how many candidate questions they stand for."""
    one_sided: str = ""
    """If the suite can show too few gains, which makes the figure err high, why."""


def no_net_loss(reason: str) -> NetLoss:
    return NetLoss(value=None, low=None, high=None, n=0, holes=0, reverse_holes=0, gains=0.0, reason=reason)


@dataclass(frozen=True, kw_only=True)
class Shift(JsonRecord):
    """A score's mean on the original and on the checkpoint, and its change, over the probes that have both."""

    before: float | None
    after: float | None
    change: Estimate


def no_shift(reason: str) -> Shift:
    return Shift(before=None, after=None, change=no_estimate(reason))


@dataclass(frozen=True, kw_only=True)
class BeforeAndAfter(JsonRecord):
    """One rate, for the original and for the checkpoint."""

    before: Rate
    after: Rate


@dataclass(frozen=True, kw_only=True)
class PairedDifference(Estimate):
    """The net loss of `first` minus that of `second`, over the neighbours that the original knows for both."""

    first: str = ""
    second: str = ""
    within_noise: bool | None
    """Whether the interval includes 0."""
