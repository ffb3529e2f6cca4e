"""The one style of all figures, and the pieces that they share."""

import logging
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from matplotlib import colormaps, style
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

INK, GREY, FAINT = "#1d2733", "#6b7683", "#c9d0d8"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's palette. Lines and points also differ in shape, for print in grey."""
LOWERS, RAISES = COLOURS[:2]
"""The colours of an input that lowers or raises the score."""
MARKERS = "o^sDvPX*<>"
DASHES = ("-", "--", "-.", ":")
WIDTH = 4.2
"""Inches. At this width the text is legible on a phone, and two figures fit across a page."""
LEGEND_LETTERS = 46
"""That fit across a figure."""
KEY_STEPS = 40
"""Of a colour bar. Matplotlib draws one with more as a raster, which is slow."""

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "neurobraid",
    "pdf.fonttype": 42,  # TrueType, which journals ask for and drawing programs can edit.
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
}

logging.getLogger("fontTools").setLevel(logging.WARNING)  # It logs each table of each font that goes into a PDF.


@contextmanager
def drawing() -> Iterator[None]:
    """Draw in the pages' style, whatever the user's own Matplotlib settings are."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # In a page, the viewer's fonts draw the text.
        yield


def label(text: object, most: int = 28) -> str:
    """A user's text as one short line. SVG cannot hold control characters."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-(most // 2 - 1) :]}"


def two_lines(name: str, width: int = 26) -> str:
    """A long name, broken at the space or underscore that is nearest to its middle."""
    text = label(name, 2 * width)
    breaks = [found.end() for found in re.finditer(r"[\s_]", text)]
    if len(text) <= width or not breaks:
        return label(text, width)
    middle = min(breaks, key=lambda place: abs(2 * place - len(text)))
    return f"{label(text[:middle], width).rstrip()}\n{label(text[middle:], width)}"


def panes(rows: int, columns: int, height: float, **options: Any) -> np.ndarray:
    """The axes, in reading order, of a new figure that is ``height`` inches high."""
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    return figure.subplots(rows, columns, squeeze=False, **options).ravel()


def canvas(height: float = 4.0) -> Axes:
    """The only axes of a new figure."""
    return panes(1, 1, height)[0]


def legend(axes: Axes, entries: Iterable[tuple[Any, str]]) -> None:
    """A legend below the figure, where it hides no data."""
    handles, names = zip(*entries, strict=True)
    columns = max(1, min(3, LEGEND_LETTERS // (max(map(len, names)) + 4)))
    axes.figure.legend(handles, names, loc="outside lower center", ncols=columns, columnspacing=1.2, handlelength=1.8)


def colour(number: int) -> str:
    """Of the series with this number."""
    return COLOURS[number % len(COLOURS)]


def line(axes: Axes, x: Any, y: Any, number: int, **options: Any) -> Line2D:
    """The line of the series with this number. Broken lines lie over the solid one, so that equal curves both show."""
    look: dict[str, Any] = {
        "color": colour(number),
        "linestyle": DASHES[number % len(DASHES)],
        "zorder": 3 + number / 100,
    }
    return axes.plot(x, y, **(look | options))[0]


def band(axes: Axes, x: Any, low: Any, high: Any, number: int, **options: Any) -> Any:
    """The confidence band of the series with this number."""
    return axes.fill_between(x, low, high, color=colour(number), alpha=0.15, linewidth=0, **options)


def scatter(axes: Axes, points: np.ndarray, groups: np.ndarray, names: Mapping[int, str], first: int = 0) -> None:
    """Points (N, 2) whose colour and shape show their group (N,), with a legend of the groups' names."""
    entries, size = [], 5 if len(points) < 200 else 3.5
    for group, name in names.items():
        own, marker = points[groups == group], MARKERS[(first + group) % len(MARKERS)]
        if len(own):
            drawn = axes.plot(*own.T, marker, color=colour(first + group), markersize=size, mew=0, alpha=0.75)
            entries.append((drawn[0], label(name, 22)))
    if entries:
        legend(axes, entries[:12])


def colour_key(beside: list[Axes], colours: str, top: float, title: str, **options: Any) -> None:
    """A colour bar for a colour map that runs from 0 to ``top``."""
    key = ScalarMappable(Normalize(0, top), colormaps[colours].resampled(KEY_STEPS))
    bar = beside[0].figure.colorbar(key, ax=beside, label=title, ticks=MaxNLocator(4), **options)
    bar.ax.set_frame_on(False)
