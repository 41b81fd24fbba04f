"""The geometry of small line charts, which a template draws as inline SVG."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

LEFT, RIGHT, TOP, BOTTOM = 46, 308, 10, 170  # the plotting area, in a picture of 320 by 208
MOST_POINTS = 60

Line = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]  # the first and last are its ends
    label: Callable[[float], str]

    def place(self, value: float, start: float, end: float) -> float:
        return round(float(np.interp(value, (self.ticks[0], self.ticks[-1]), (start, end))), 1)


@dataclass(frozen=True)
class Chart:
    title: str
    x: Axis
    y: Axis
    lines: Mapping[str, Line]

    def at(self, x: float, y: float) -> tuple[float, float]:
        return self.x.place(x, LEFT, RIGHT), self.y.place(y, BOTTOM, TOP)


def loss_chart(title: str, curves: Mapping[str, Line]) -> Chart:
    """On a log scale, because a loss falls a hundredfold in its first steps."""
    lines = {name: [(step, math.log10(max(loss, 1e-6))) for step, loss in _smooth(c)] for name, c in curves.items()}
    levels = [level for line in lines.values() for _, level in line]
    half = math.ceil(max(1, *(curve[-1][0] for curve in curves.values())) / 2)
    x = Axis("step", [0, half, 2 * half], "{:,.0f}".format)
    y = Axis("loss", _log_ticks(min(levels), max(levels)), lambda level: f"{10**level:,.6g}")
    return Chart(title, x, y, lines)


def reliability_chart(bins: Line) -> Chart:
    """The share of decisions that were right, against their confidence."""
    lowest = min(0.5, math.floor(4 * min(min(point) for point in bins)) / 4)
    ticks = np.arange(lowest, 1.01, 0.25).tolist()
    percent = "{:.0%}".format
    lines = {"ideal": [(lowest, lowest), (1.0, 1.0)], "model": bins}
    return Chart("Right against confident", Axis("confidence", ticks, percent), Axis("right", ticks, percent), lines)


def _smooth(curve: Line) -> list[list[float]]:
    return [part.mean(axis=0).tolist() for part in np.array_split(np.array(curve), min(MOST_POINTS, len(curve)))]


def _log_ticks(low: float, high: float) -> list[float]:
    steps = (1,) if high - low > 1.5 else (1, 2, 5)
    ticks = [power + math.log10(step) for power in range(math.floor(low), math.floor(high) + 2) for step in steps]
    return ticks[int(np.searchsorted(ticks, low, "right")) - 1 : int(np.searchsorted(ticks, high, "right")) + 1]
