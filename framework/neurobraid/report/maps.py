"""Figures of what the model relied on in one view: a glass brain, bars, edges, a scatter, or a map over anatomy."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.lines import Line2D

from neurobraid.contracts import Kind
from neurobraid.report import anatomy
from neurobraid.report.gallery import Gallery
from neurobraid.report.participants import outcome_groups
from neurobraid.report.plotting import (
    FAINT,
    GREY,
    INK,
    LOWERS,
    RAISES,
    canvas,
    colour_key,
    label,
    legend,
    panes,
    scatter,
    two_lines,
)
from neurobraid.report.rankings import SHOWN, Ranking, fold_maps

if TYPE_CHECKING:
    from neurobraid.results.result import Result

EDGES = 20
"""On a glass brain."""
SCATTERED_VISITS = 3000
SIGN_COLOURS = {1: RAISES, -1: LOWERS, 0: GREY}
HEAT = "autumn"

_Words = Mapping[str, str]


def view_figures(
    gallery: Gallery, result: Result, view: str, ranked: Sequence[Ranking], words: _Words
) -> Iterator[Markup]:
    """The figures that suit the view's kind. ``words`` are those of ``rankings.score_words``."""
    kind = result.views[view].kind
    if kind is Kind.IMAGE:
        yield _saliency(gallery, result, view, words)
    elif kind is Kind.VOLUME:
        yield _slices(gallery, result, view, words)
    elif "x" in ranked[0].table:
        yield _glass_brain(gallery, ranked, words)
    else:
        yield _bars(gallery, ranked[0], words)
        if kind is Kind.VECTOR:
            yield from _top_two(gallery, result, ranked[0])
        elif len(ranked) > 1:
            yield _arcs(gallery, anatomy.names_of(result.views[view]), ranked[1], words)


def _key(signs: Iterable[int], words: _Words) -> list[tuple[Any, str]]:
    """The legend's entry for each direction that occurs."""
    texts = {1: f"Higher {words['raises']}", -1: f"Higher {words['lowers']}", 0: "No agreed direction"}
    shown = set(signs)
    return [
        (Line2D([], [], color=SIGN_COLOURS[sign], linewidth=4), label(texts[sign], 42))
        for sign in texts
        if sign in shown
    ]


def _top_edges(edges: Ranking, regions: int, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Their regions (N, 2), their signs, and line widths that show their effects."""
    best = edges.table.head(count)
    widths = 0.3 + 2 * best["effect"].to_numpy() / (best["effect"].max() or 1)
    return np.column_stack(np.triu_indices(regions, 1))[best.index], edges.signs[:count], widths


def _glass_brain(gallery: Gallery, ranked: Sequence[Ranking], words: _Words) -> Markup:
    regions = ranked[0]
    places = regions.table.sort_index()[["x", "y", "z"]].to_numpy()
    top, signs = places[regions.table.index[:SHOWN]], regions.signs[:SHOWN]
    colours = [INK if len(ranked) > 1 else SIGN_COLOURS[sign] for sign in signs]
    caption = "Numbers are the regions' ranks. A side view shows its own hemisphere only."
    if len(ranked) > 1:
        ends, signs, widths = _top_edges(ranked[1], len(places), EDGES)
        caption += f" Lines are the {len(ends)} edges with the largest effect, which their width shows."
    *views, spare = panes(2, 2, 4.3, height_ratios=(165, 195))
    for axes, (view, title) in zip(views, anatomy.VIEWS.items(), strict=True):
        axes.add_collection(LineCollection(anatomy.outline(view), colors=FAINT, linewidths=0.7))
        if len(ranked) > 1:
            lines = anatomy.projected(places[ends], view)
            axes.add_collection(LineCollection(list(lines), colors=[SIGN_COLOURS[one] for one in signs], lw=widths))
            axes.plot(*lines.reshape(-1, 2).T, ".", color=GREY, markersize=4)
        _number(axes, anatomy.projected(top, view), colours)
        axes.set(title=title, aspect="equal")
        axes.margins(0.02)
        axes.set_axis_off()
    _mark_sides(views[-1], "LR", INK)
    handles, texts = zip(*_key(signs, words), strict=True)
    key = spare.legend(handles, [textwrap.fill(text, 20) for text in texts], loc="center", handlelength=1)
    key.set_in_layout(False)
    spare.set_axis_off()
    title = "Top regions and edges" if len(ranked) > 1 else "Top regions"
    return gallery.figure(f"brain-{regions.view}", views[0], f"{title} on a glass brain", caption)


def _number(axes: Axes, points: np.ndarray, colours: Sequence[str]) -> None:
    for rank, (point, mark, colour) in enumerate(zip(points, anatomy.spread_out(points), colours, strict=True), 1):
        if np.isfinite(point).all():
            axes.plot(*np.column_stack([point, mark]), ".-", color=colour, linewidth=0.8, markersize=3, zorder=3)
            axes.plot(*mark, "o", color=colour, markersize=13, markeredgecolor="white", markeredgewidth=0.5, zorder=4)
            axes.text(mark[0], mark[1], str(rank), color="white", size=9, ha="center", va="center_baseline", zorder=5)


def _mark_sides(axes: Axes, letters: Sequence[str], colour: str) -> None:
    for letter, x, align in zip(letters, (0.02, 0.98), ("left", "right"), strict=False):
        axes.text(x, 0.97, letter, color=colour, size=11, ha=align, va="top", transform=axes.transAxes)


def _arcs(gallery: Gallery, names: Sequence[str], edges: Ranking, words: _Words) -> Markup:
    """Without coordinates, the regions stand in a column, where their names can be read."""
    ends, signs, widths = _top_edges(edges, len(names), SHOWN)
    regions, rows = np.unique(ends, return_inverse=True)
    axes, angles = canvas(1.2 + 0.19 * len(regions)), np.linspace(0, np.pi, 40)
    for (first, second), sign, width in zip(rows.reshape(-1, 2), signs, widths, strict=True):
        radius = (second - first) / 2
        axes.plot(radius * np.sin(angles), first + radius * (1 - np.cos(angles)), color=SIGN_COLOURS[sign], lw=width)
    axes.plot(np.zeros(len(regions)), range(len(regions)), "o", color=INK, markersize=4)
    axes.set_yticks(range(len(regions)), [label(names[region], 38) for region in regions])
    axes.set(xticks=[], ylim=(len(regions) - 0.5, -0.5), frame_on=False)
    axes.tick_params(length=0)
    legend(axes, _key(signs, words))
    caption = f"The {len(ends)} edges with the largest effect, which their width shows."
    return gallery.figure(f"edges-{edges.view}", axes, "Top edges", caption)


def _bars(gallery: Gallery, ranking: Ranking, words: _Words) -> Markup:
    best, signs = ranking.table.head(SHOWN), ranking.signs[:SHOWN]
    axes, rows = canvas(1.5 + 0.32 * len(best)), np.arange(len(best))
    axes.barh(rows, best["effect"], 0.65, color=[SIGN_COLOURS[sign] for sign in signs])
    entries = _key(signs, words) if best["slope"].notna().any() else []
    if ranking.folds > 1:
        effects = ranking.by_fold[:, best.index].ravel()
        entries.append((axes.plot(effects, np.tile(rows, ranking.folds), ".", color=INK, markersize=3)[0], "One fold"))
    if entries:
        legend(axes, entries)
    axes.set_yticks(rows, [two_lines(name) for name in best["name"]])
    axes.set(xlabel="Effect", ylim=(len(best) - 0.5, -0.5))
    axes.locator_params("x", nbins=3)
    axes.tick_params("y", length=0)
    caption = f"Bars are the mean effect on the {words['score']}."
    return gallery.figure(f"{ranking.kind}s-{ranking.view}", axes, f"Top {ranking.noun}s", caption)


def _top_two(gallery: Gallery, result: Result, ranking: Ranking) -> Iterator[Markup]:
    """The two highest-ranked features whose own values are known and are not mere switches."""
    table = result.features.get(ranking.view, pd.DataFrame())
    varied = table.nunique().to_numpy() > 2
    usable = [
        (rank, place) for rank, place in enumerate(ranking.table.index, 1) if place < len(varied) and varied[place]
    ]
    if len(usable) < 2:
        return
    (first, second), columns = zip(*usable[:2], strict=True)
    axes, groups = canvas(4.0), outcome_groups(result.visits, result.task, result.classes)
    points = table.iloc[:SCATTERED_VISITS, list(columns)].to_numpy(float)
    scatter(axes, points, groups.codes[:SCATTERED_VISITS], dict(enumerate(groups.categories)))
    axes.set(xlabel=label(ranking.table["name"][columns[0]], 44), ylabel=label(ranking.table["name"][columns[1]], 40))
    which = f"of the first {SCATTERED_VISITS:,} visits" if len(table) > SCATTERED_VISITS else "visit"
    caption = f"One point for each {which} with both values."
    yield gallery.figure(f"scatter-{ranking.view}", axes, f"The features ranked {first} and {second}", caption)


def _over_anatomy(axes: Axes, grey: np.ndarray, effects: np.ndarray, largest: float) -> None:
    """Small effects fade out, so that the anatomy shows."""
    relative = effects / (largest or 1)
    cover, dimmed = (3 * relative - 0.8).clip(0, 0.9)[..., None], 0.8 * grey[..., None].clip(0) / (grey.max() or 1)
    axes.imshow((1 - cover) * dimmed + cover * colormaps[HEAT](relative)[..., :3], interpolation="none")


def _mean_effects(result: Result, view: str) -> np.ndarray:
    maps = fold_maps(result, view)
    assert maps is not None
    return anatomy.smoothed(maps[0].mean(axis=0))


def _saliency(gallery: Gallery, result: Result, view: str, words: _Words) -> Markup:
    shape, axes = result.views[view], canvas(3.5)
    effects = anatomy.left_on_left(_mean_effects(result, view), shape)
    caption = f"The mean size of each pixel's contribution to the {words['score']}, lightly smoothed"
    grey = np.zeros(effects.shape)
    if shape.background is not None:
        grey, caption = np.array(shape.background), f"{caption}, over the template's anatomy"
    elif view in result.pictures:
        grey, caption = result.pictures[view].mean(axis=0), f"{caption}, over the cohort's mean image"
    _over_anatomy(axes, anatomy.left_on_left(grey, shape), effects, effects.max())
    if shape.regions:
        regions = anatomy.left_on_left(shape.regions["labels"], shape)
        for region in np.unique(regions[regions > 0]):
            axes.contour(regions == region, [0.5], colors=LOWERS, linewidths=0.8)
        caption += ". Blue lines outline the named regions"
    axes.set_axis_off()
    _mark_sides(axes, anatomy.side_marks(shape), "white")
    colour_key([axes], HEAT, 1, "Effect, relative to the largest", shrink=0.8)
    return gallery.figure(f"saliency-{view}", axes, "Mean saliency", f"{caption}. Small effects are not drawn.")


def _slices(gallery: Gallery, result: Result, view: str, words: _Words) -> Markup:
    effects, grid = _mean_effects(result, view), panes(2, 3, 4.6)
    for axes, (height_mm, grey, layer) in zip(grid, anatomy.peak_slices(effects, result.views[view], 6), strict=False):
        _over_anatomy(axes, grey, layer, effects.max())
        axes.set_title(f"z = {height_mm:z.0f} mm".replace("-", "\N{MINUS SIGN}"))
        _mark_sides(axes, "LR", "white")
    for axes in grid:
        axes.set_axis_off()
    colour_key(list(grid), HEAT, 1, "Effect, relative to the largest", location="bottom", shrink=0.7)
    caption = (
        f"The mean size of each voxel's contribution to the {words['score']}, lightly smoothed, over the template's "
        "anatomy. The slices pass through the largest effects, and small ones are not drawn."
    )
    return gallery.figure(f"slices-{view}", grid[0], "Effects over anatomy", caption)
