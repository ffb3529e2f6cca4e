"""Figures of what the model relied on in one view: a brain, a matrix, bars, a scatter or a saliency map."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter

from neurobraid.contracts import Kind
from neurobraid.errors import InputError
from neurobraid.report.explanations import SHOWN, Ranking, by_region, fold_maps, names_of
from neurobraid.report.gallery import (
    COLOURS,
    FAINT,
    GREY,
    INK,
    MARKERS,
    Gallery,
    Plate,
    canvas,
    colour_bar,
    label,
    legend,
    margin,
)
from neurobraid.results.records import Findings

EDGES = 30
AGAINST, FOR = COLOURS[:2]
SIGNED = LinearSegmentedColormap.from_list("signed", ["#00456b", AGAINST, "#f7f7f7", FOR, "#7f3800"])


def _signs(findings: Findings) -> str:
    return f"Orange: a higher value speaks for {findings.classes[-1]}. Blue: against."


def _centroids(findings: Findings, regions: int) -> np.ndarray | None:
    """Where the regions lie, if an atlas of as many regions is at hand and fits into the standard brain."""
    try:
        places = None if findings.atlas is None else findings.atlas.labels(findings.atlas_space).centroids
    except InputError:  # The scans were all cached, and the atlas can no longer be fetched.
        return None
    if places is None or len(places) != regions:
        return None
    return None if (np.abs(places - (0, -18, 5)) > (80, 95, 85)).any() else places


def _brain(figures: Gallery, findings: Findings, regions: Ranking, edges: Ranking, places: np.ndarray) -> Plate:
    from nilearn.plotting import plot_glass_brain

    axes = Figure(figsize=(8.6, 3.1)).add_axes((0, 0.02, 1, 0.96))
    brain = plot_glass_brain(None, display_mode="lzr", figure=axes.figure, axes=axes, alpha=0.25, annotate=False)
    brain.annotate(size=9)
    best, top = edges.table.head(EDGES), regions.table.index[:SHOWN]
    ends = np.column_stack(np.triu_indices(len(places), 1))[best.index]
    widths = 0.6 + 2 * best["effect"].to_numpy() / (best["effect"].max() or 1)
    x, y, z = places.T
    views = {"l": (y, z, x <= 0), "z": (x, y, np.isfinite(x)), "r": (y, z, x >= 0)}
    for side, (across, up, visible) in views.items():
        pane = brain.axes[side].ax
        for pair, width, slope in zip(ends, widths, best["slope"], strict=True):
            if visible[pair].all():
                colour = FOR if slope > 0 else AGAINST if slope < 0 else GREY
                pane.plot(across[pair], up[pair], color=colour, linewidth=width, alpha=0.8, zorder=1000)
        touched = np.unique(ends[visible[ends]])
        pane.scatter(across[touched], up[touched], s=10, color=GREY, linewidths=0, zorder=1001)
        for rank, region in reversed(list(enumerate(top, 1))):
            if visible[region]:
                at, depth = (across[region], up[region]), 1100 - 2 * rank
                pane.scatter(*at, s=150, color=INK, edgecolors="white", linewidths=0.7, zorder=depth)
                pane.text(*at, str(rank), color="white", size=7.5, ha="center", va="center_baseline", zorder=depth + 1)
    caption = (
        f"From the left, from above and from the right. Numbers are the regions' ranks; lines are the {len(best)} "
        f"edges with the largest effect. {_signs(findings)} A side view shows its own hemisphere only."
    )
    return figures.add(f"brain-{regions.view}", axes, "Top regions and edges", caption)


def _matrix(figures: Gallery, findings: Findings, view: str, edges: Ranking) -> Plate:
    names, table = [label(name, 12) for name in names_of(findings, view)], edges.table.sort_index()
    size = len(names)
    signed = np.zeros((size, size))
    signed[np.triu_indices(size, 1)] = table["effect"] * np.where(table["slope"] < 0, -1, 1)
    named = size <= 16 and bool(findings.views[view].names)
    room = margin(names) if named else 0.62
    axes = canvas(3.4, left=room, right=0.95, bottom=room if named else 0.52)
    most, extent = np.abs(signed).max() or 1, (0.5, size + 0.5, size + 0.5, 0.5)
    picture = axes.imshow(signed + signed.T, cmap=SIGNED, vmin=-most, vmax=most, extent=extent, interpolation="none")
    colour_bar(axes, picture, "Effect on the log-odds")
    if named:
        axes.set_xticks(range(1, size + 1), names, rotation=90, size=8)
        axes.set_yticks(range(1, size + 1), names, size=8)
    else:
        axes.set(xlabel="Region", ylabel="Region")
        axes.locator_params(integer=True, nbins=5)
    return figures.add(f"edges-{view}", axes, "Effect of each edge", _signs(findings))


def _bars(figures: Gallery, findings: Findings, ranking: Ranking, effects: np.ndarray) -> Plate:
    best = ranking.table.head(SHOWN)
    names, places = [label(name, 24) for name in best["name"]], np.arange(len(best))
    axes = canvas(max(2.2, 0.8 + 0.28 * len(best)), left=margin(names))
    signed = best["slope"].fillna(0).to_numpy() != 0
    axes.barh(places, best["effect"], 0.65, color=np.where(signed, np.where(best["slope"] > 0, FOR, AGAINST), FAINT))
    caption = "" if not signed.any() else _signs(findings)
    if ranking.folds > 1:
        axes.plot(effects[:, best.index].ravel(), np.tile(places, ranking.folds), ".", color=INK, markersize=3)
        caption += " Dots are the folds."
    axes.set_yticks(places, names)
    axes.set(xlabel="Effect on the log-odds", ylim=(len(best) - 0.5, -0.5))
    axes.locator_params("x", nbins=4)
    axes.tick_params("y", length=0)
    return figures.add(f"{ranking.kind}s-{ranking.view}", axes, f"Top {ranking.kind}s", caption)


def scatter(axes: Axes, points: np.ndarray, groups: np.ndarray, names: Mapping[int, str], first: int = 0) -> None:
    """Points that differ by group in colour and shape, with the legend above them."""
    entries = []
    for group, name in names.items():
        colour, marker = COLOURS[(first + group) % len(COLOURS)], MARKERS[(first + group) % len(MARKERS)]
        if (own := groups == group).any():
            size = 5 if len(points) < 200 else 3.5
            drawn = axes.plot(*points[own].T, marker, color=colour, markersize=size, markeredgewidth=0, alpha=0.75)
            entries.append((drawn[0], label(name, 16)))
    box, rows = axes.get_position(), min(4, (len(entries) + 2) // 3)
    axes.set_position((box.x0, box.y0, box.width, box.height - 0.055 * rows))
    legend(axes, entries[:12], loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderpad=0, handletextpad=0)


def _top_two(figures: Gallery, findings: Findings, ranking: Ranking) -> list[Plate]:
    """The two highest-ranked features whose own values are known and are not mere switches."""
    known = {
        str(name).casefold(): pd.to_numeric(cells, errors="coerce").astype(float)
        for table in (findings.covariates, findings.features.get(ranking.view, pd.DataFrame()))
        for name, cells in table.items()
    }
    usable = [
        name for name in ranking.table["name"] if name.casefold() in known and known[name.casefold()].nunique() > 2
    ]
    if len(names := usable[:2]) < 2:
        return []
    points = np.column_stack([known[name.casefold()] for name in names])
    axes, classes = canvas(left=0.75), pd.Index(findings.classes).get_indexer(findings.visits["label"])
    scatter(axes, points[:3000], classes[:3000], dict(enumerate(findings.classes)))
    axes.set(xlabel=label(names[0], 44), ylabel=label(names[1], 36))
    caption = f"One point for each {'of the first 3,000 visits' if len(points) > 3000 else 'visit'} with both values."
    first, second = (list(ranking.table["name"]).index(name) + 1 for name in names)
    return [figures.add(f"scatter-{ranking.view}", axes, f"The features ranked {first} and {second}", caption)]


def _saliency(figures: Gallery, view: str, effects: np.ndarray) -> Plate:
    """Channels are summed, as they may be the colours of one picture. Smoothing removes a stride's stripes."""
    axes, mean = canvas(3.3, left=0.1, right=0.95, bottom=0.12), gaussian_filter(effects.mean(axis=0).sum(axis=0), 1)
    picture = axes.imshow(mean / mean.max(), cmap="cividis", vmin=0, interpolation="none")
    axes.set_axis_off()
    colour_bar(axes, picture, "Effect, relative to the largest")
    caption = "The mean size of each pixel's contribution to the log-odds, over the test visits, lightly smoothed."
    return figures.add(f"saliency-{view}", axes, "Mean saliency", caption)


def view_figures(figures: Gallery, findings: Findings, view: str, ranked: list[Ranking]) -> list[Plate]:
    if (maps := fold_maps(findings, view)) is None:
        return []
    effects, kind = maps[0], findings.views[view].kind
    if kind == Kind.IMAGE:
        return [_saliency(figures, view, effects)]
    if kind == Kind.VECTOR:
        return [_bars(figures, findings, ranked[0], effects), *_top_two(figures, findings, ranked[0])]
    if len(ranked) < 2:
        return []
    regions, edges = ranked
    if (places := _centroids(findings, len(regions.table))) is not None:
        return [_brain(figures, findings, regions, edges, places)]
    return [_bars(figures, findings, regions, by_region(effects)), _matrix(figures, findings, view, edges)]
