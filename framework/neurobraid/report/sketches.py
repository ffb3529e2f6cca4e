"""The small pictures on one visit's card. A page may hold hundreds, so they are plain SVG and JPEG."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from markupsafe import Markup
from PIL import Image

from neurobraid.contracts import Kind, Shape
from neurobraid.report import anatomy, cells, pages

PICTURE_PIXELS = 256
SLICES = 4
RAISES, LOWERS = (230, 120, 0), (60, 160, 235)
FRAMES = {"l": "-95 -105 215 195", "r": "-120 -105 215 195", "z": "-107 -98 215 215"}
"""The SVG view box of each glass brain, in mm with up negative."""
LEAST_SURVIVAL = 0.2
"""The curves are drawn until both fall below this."""
PLOT_BOX = (58, 10, 330, 200)
"""Of a survival curve: left, top, width and height."""


def brain_outlines() -> Markup:
    """The glass brains that ``brains`` refers to. A page that shows any needs this once."""
    paths = {view: "".join(f"M{_points(line * (1, -1))}" for line in anatomy.outline(view)) for view in anatomy.VIEWS}
    return pages.part("outlines", paths)


def brains(places: np.ndarray, contributions: Sequence[float], words: Mapping[str, str]) -> Iterator[Markup]:
    """Three glass brains with a numbered mark at each of the MNI positions (N, 3) that is not NaN."""
    if np.isnan(places).all():
        return
    views = []
    for view, title in anatomy.VIEWS.items():
        points = anatomy.projected(places, view) * (1, -1)
        marks, shown = anatomy.spread_out(points).round(1), np.flatnonzero(np.isfinite(points[:, 0]))
        numbered = [(row + 1, points[row].round(1), marks[row], contributions[row]) for row in shown.tolist()]
        views.append((view, title, FRAMES[view], numbered))
    yield pages.part("brains", views, words)


def saliency(
    view: str, shape: Shape, picture: np.ndarray | None, contribution: np.ndarray, words: Mapping[str, str]
) -> Iterator[Markup]:
    """An image beside its contributions, or a volume's contributions over the template. Nothing for other views."""
    if shape.kind is Kind.IMAGE:
        grey = np.zeros(shape.size[1:]) if picture is None else anatomy.left_on_left(picture.mean(axis=0), shape)
        tints = anatomy.left_on_left(anatomy.smoothed(contribution), shape)
        pictures = [("The image", _jpeg(grey, 0 * tints)), ("Its contributions", _jpeg(grey, tints / _scale(tints)))]
        yield pages.part("saliency", view, pictures, anatomy.side_marks(shape), words)
    elif shape.kind is Kind.VOLUME:
        tints = anatomy.smoothed(contribution)
        slices = anatomy.peak_slices(tints / _scale(tints), shape, SLICES)
        pictures = [(f"z = {cells.rounded(mm, 0)} mm", _jpeg(grey, layer)) for mm, grey, layer in slices]
        yield pages.part("saliency", view, pictures, ("L", "R"), words)


def survival_curve(times: np.ndarray, own: np.ndarray, typical: np.ndarray | None, label: str) -> Markup:
    """One visit's curve (T,) beside the average training person's, and a table of both at a few times."""
    if not len(times):
        return Markup()
    if typical is not None:  # A few long survivors would squeeze all that matters into a corner.
        shown = 1 + np.count_nonzero(np.maximum(own, typical) > LEAST_SURVIVAL)
        times, own, typical = times[:shown], own[:shown], typical[:shown]
    left, top, width, height = PLOT_BOX
    end = float(times[-1]) or 1.0
    power = 10 ** np.floor(np.log10(end / 2))
    step = next(size * power for size in (1, 2, 5, 10) if end / (size * power) < 6)
    ticks, places = np.arange(0, end * (1 + 1e-9), step), max(0, -round(np.log10(power)))
    curves = {"This visit": own} if typical is None else {"This visit": own, "Average person": typical}
    x = left + width * np.r_[0, np.repeat(times, 2)] / end
    lines = {
        name: _points(np.c_[x, top + height * (1 - np.repeat(np.r_[1, curve], 2)[:-1])])
        for name, curve in curves.items()
    }
    marks = [(round(left + width * tick / end, 1), cells.rounded(tick, places)) for tick in ticks]
    rows = []
    for tick in ticks[1:]:
        passed = np.searchsorted(times, tick, side="right")
        chances = [cells.Cell(cells.probability(np.r_[1, curve][passed])) for curve in curves.values()]
        rows.append([cells.rounded(tick, places), *chances])
    table = pages.table("The chance of being without the event", [label, *curves], rows)
    return pages.part("survival", PLOT_BOX, lines, marks, label, table)


def _points(points: np.ndarray) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points.tolist())


def _scale(tints: np.ndarray) -> float:
    return float(np.percentile(np.abs(tints), 99.5) or np.abs(tints).max() or 1)


def _jpeg(grey: np.ndarray, tints: np.ndarray) -> str:
    """A ``data:`` URL of a picture from 0 to 1, under tints from -1 to 1."""
    cover = 0.85 * np.abs(tints).clip(0, 1)[..., None]
    pixels = (1 - cover) * 255 * grey.clip(0, 1)[..., None] + cover * np.where(tints[..., None] > 0, RAISES, LOWERS)
    height, width = (max(1, round(side * PICTURE_PIXELS / max(grey.shape))) for side in grey.shape)
    jpeg = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).resize((width, height)).save(jpeg, "JPEG", quality=85)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
