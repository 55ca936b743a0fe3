"""Charts as SVG. Labels are shown as they are, never read as mathematics."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from manivid3d_core.arrays import Array

# Okabe and Ito's, which colour-blind readers can tell apart; dashes and markers differ too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "osD^vPX<>"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "manivid3d",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
}
_WIDTH = 4.2  # inches
_HEIGHT = 2.7  # inches, without the legend
_LEGEND_LINE = 0.19  # inches for each line of the legend
_BANDED = 4  # lines in a chart, above which their bands would hide them and are left out


class Line(NamedTuple):
    """(N,) values, and the two ends of a band around them."""

    label: str
    x: Array
    y: Array
    low: Array
    high: Array


def lines(
    title: str, drawn: Sequence[Line], names: Sequence[str], x: str, y: str, yaw: bool = False
) -> bytes:
    """`names` are all the labels in the report, so that each keeps its colour across charts."""
    labels = [_wrapped(line.label) for line in drawn]
    with _chart(_WIDTH, _HEIGHT + _LEGEND_LINE * _height(labels)) as (figure, out):
        axes, handles = figure.subplots(), []
        for line in drawn:
            turn, index = divmod(names.index(line.label), len(_COLOURS))
            style: dict[str, Any] = {"color": _COLOURS[index], "ls": _DASHES[turn % len(_DASHES)]}
            marker = _MARKERS[index] if yaw or len(line.x) == 1 else None
            handles += axes.plot(line.x, line.y, marker=marker, ms=3.5, lw=1.4, **style)
            if len(drawn) <= _BANDED:
                axes.fill_between(
                    line.x, line.low, line.high, color=style["color"], alpha=0.15, lw=0
                )
        axes.set(title=_wrapped(title), xlabel=x, ylabel=_wrapped(y))
        axes.grid()
        if y.endswith("%"):
            axes.set_ylim(-2, 103)
        if yaw:
            axes.set(xlim=(-5, 185), xticks=range(0, 181, 30))
        else:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        figure.legend(handles, labels, loc="outside lower left")
    return out.getvalue()


def intervals(title: str, labels: Sequence[str], values: Array, x: str) -> bytes:
    """A forest plot of (N, 3) values with their ends. Those that exclude zero are filled."""
    labels = [_wrapped(label, 46) for label in labels]
    heights = np.array([_height([label]) + 0.7 for label in labels])
    places = heights.cumsum() - heights / 2
    with _chart(_WIDTH + 2, 1.1 + 0.15 * heights.sum()) as (figure, out):
        axes = figure.subplots()
        axes.axvline(0, color="#333333", lw=0.8)
        for place, (value, low, high) in zip(places, values, strict=True):
            colour, fill = (_COLOURS[0], None) if low * high > 0 else ("#666666", "white")
            axes.plot([low, high], [place] * 2, color=colour, lw=1.4)
            axes.plot(value, place, "o", color=colour, mfc=fill)
        axes.set_yticks(places, labels)
        axes.set(xlabel=x, ylim=(heights.sum(), 0))
        axes.grid(axis="x")
        figure.suptitle(_wrapped(title), fontsize=10)
    return out.getvalue()


def trajectories(title: str, maps: Mapping[str, Array], yaws: Array, steps: Array) -> bytes:
    """A panel for each of some (F, 2) maps; colour is the camera, and marks grow with time."""
    with _chart(1.6 * _WIDTH, 3.2) as (figure, out):
        sizes = 6 + 34 * steps / max(steps.max(), 1)
        panels: Sequence[Axes] = figure.subplots(1, len(maps))
        for axes, (name, places) in zip(panels, maps.items(), strict=True):
            for i, yaw in enumerate(np.unique(yaws)):
                own, colour = yaws == yaw, _COLOURS[i % len(_COLOURS)]
                label = f"{np.degrees(yaw):z.0f}°"
                axes.plot(*places[own].T, color=colour, lw=0.5, alpha=0.4)
                style: dict[str, Any] = {"marker": _MARKERS[i % len(_MARKERS)], "alpha": 0.8}
                x, y = places[own].T
                axes.scatter(x, y, s=sizes[own], color=colour, lw=0, label=label, **style)
            axes.set(title=name, xticks=[], yticks=[])
        figure.suptitle(_wrapped(title, 80), fontsize=10)
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", title="Yaw")
    return out.getvalue()


@contextmanager
def _chart(width: float, height: float) -> Iterator[tuple[Figure, io.BytesIO]]:
    with rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure, out = Figure((width, height), layout="constrained"), io.BytesIO()
        yield figure, out
        figure.savefig(out, format="svg", metadata={"Date": None, "Creator": None})


def _wrapped(text: str, width: int = 50) -> str:
    """At most four lines. Variants' names tend to differ at their ends, so the middle is cut."""
    plain = "".join(c if c.isprintable() else " " for c in text)  # XML has no control characters
    rows = textwrap.wrap(plain.replace(", ", ",").replace(",", ", "), width)
    return "\n".join(rows if len(rows) <= 4 else [f"{rows[0]} …", *rows[-3:]])


def _height(labels: Sequence[str]) -> int:
    return sum(label.count("\n") + 1 for label in labels)
