"""Figures in one style, each saved as SVG and embedded in the page."""

import base64
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from neurobraid.files import atomic

INK, GREY, FAINT = "#1d2733", "#6b7683", "#c9d0d8"
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
"""Okabe and Ito's palette. Lines and points also differ in shape, for print in grey."""
MARKERS = "o^sDvPX*<>"
DASHES = ("-", "--", "-.", ":")
WIDTH = 4.2
"""Inches. At this width the text is legible on a phone, and two figures fit across a page."""

STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "neurobraid",
    "font.size": 9.5,
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
}


@dataclass(frozen=True)
class Plate:
    """A figure as the page shows it."""

    file: str
    title: str
    caption: str
    url: str
    wide: bool


def label(text: object, most: int = 28) -> str:
    """A user's text as one short line. SVG cannot hold control characters."""
    line = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return line if len(line) <= most else f"{line[: most // 2]}…{line[-(most // 2 - 1) :]}"


def canvas(height: float = 3.6, *, left: float = 0.62, right: float = 0.15, bottom: float = 0.52) -> Axes:
    """New axes, with margins in inches. Fixed margins halve the time that a layout engine would take."""
    figure = Figure(figsize=(WIDTH, height))
    return figure.add_axes((left / WIDTH, bottom / height, 1 - (left + right) / WIDTH, 1 - (bottom + 0.12) / height))


def margin(labels: Iterable[str]) -> float:
    """Inches to leave for these tick labels."""
    return 0.25 + 0.075 * max(map(len, labels))


def legend(axes: Axes, entries: Iterable[tuple[Any, str]], **options: Any) -> None:
    """A legend that also shows names that begin with an underscore, which Matplotlib would hide."""
    handles, names = zip(*entries, strict=True)
    box = axes.legend(handles, [""] * len(names), **options)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set_text(name)


def line(axes: Axes, x: Any, y: Any, number: int, **options: Any) -> Line2D:
    """The line of the series with this number. Broken lines lie over the solid one, so that equal curves both show."""
    look: dict[str, Any] = {"color": COLOURS[number % len(COLOURS)], "linestyle": DASHES[number % len(DASHES)]}
    look.update({"zorder": 3 + number / 100, "clip_on": False}, **options)
    return axes.plot(x, y, **look)[0]


def colour_bar(axes: Axes, picture: Any, title: str) -> None:
    """In the right margin, which needs 0.95 inches."""
    bar = axes.figure.colorbar(picture, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label=title, ticks=MaxNLocator(4))
    bar.ax.set_frame_on(False)


class Gallery:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def add(self, name: str, axes: Axes, title: str, caption: str) -> Plate:
        """Save the figure of these axes, under a file name made safely from ``name``."""
        stem = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-")
        path, copies = self.folder / f"{stem}.svg", 1
        while path.exists():
            path = self.folder / f"{stem}-{(copies := copies + 1)}.svg"
        figure, svg = axes.get_figure(root=True), io.BytesIO()
        assert figure is not None
        figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None, "Creator": None, "Type": None})
        path.write_bytes(svg.getvalue())
        url = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
        return Plate(path.name, title, caption, url, wide=figure.get_figwidth() > WIDTH)


@contextmanager
def gallery(folder: Path) -> Iterator[Gallery]:
    """Draw in the pages' style. The figures replace ``folder`` when the block ends."""
    with atomic(folder) as draft, style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # The viewer's fonts draw the text.
        draft.mkdir()
        yield Gallery(draft)
