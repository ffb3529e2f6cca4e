"""What a model shows of itself: a stack's members, embeddings, tables of weights, and distributions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from markupsafe import Markup

from neurobraid.report import cells, pages
from neurobraid.report.cells import Cell
from neurobraid.report.gallery import Gallery
from neurobraid.report.plotting import INK, canvas, colour, colour_key, label, scatter
from neurobraid.results.wording import brief

if TYPE_CHECKING:
    from neurobraid.results.records import Insight
    from neurobraid.results.result import Result

POINTS = 600
FEWEST_POINTS = 8


def inside_the_model(gallery: Gallery, result: Result) -> list[Markup]:
    """The blocks of the subsection, if the model showed anything."""
    draws = (_members, _embeddings, _weights, _distributions, _facts) if result.insights else ()
    blocks = [block for draw in draws for block in draw(gallery, result)]
    return [pages.heading("Inside the model"), *blocks] if blocks else []


def _fold(result: Result, insight: Insight) -> str:
    return "the test set" if len(result.insights) == 1 else f"test fold {insight.fold}"


def _heading(title: str) -> str:
    """A slash groups titles in TensorBoard."""
    return title.replace("/", ": ", 1)


def _over_folds(values: pd.Series, places: int) -> Cell:
    """The mean, above the range."""
    exact = {"": values.mean(), "lowest": values.min(), "highest": values.max()}
    spread = cells.span(values.min(), values.max(), places) if values.max() > values.min() else ""
    return Cell(cells.rounded(values.mean(), places), spread, exact)


def _members(gallery: Gallery, result: Result) -> Iterator[Markup]:
    folds = [pd.DataFrame(insight.members).T for insight in result.insights if insight.members]
    if not folds:
        return
    table = pd.concat(folds).reindex(columns=["score", "weight"]).astype(float)
    rows = []
    for name in table["weight"].groupby(level=0, sort=False).sum().sort_values(ascending=False, kind="stable").index:
        own = table.loc[[name]]
        weights = pd.Series(np.r_[own["weight"], np.zeros(len(folds) - len(own))])
        weight = _over_folds(weights, 2)._replace(bar=float(np.clip(weights.mean(), 0, 1)))
        rows.append([name, _over_folds(own["score"], 3), weight, Cell(f"{(weights > 0).sum()} of {len(folds)}")])
    header = ["Member", f"Held-out {result.outcome.score_name}", "Weight", "Used in folds"]
    about = (
        "The mean over folds, above the range. Each score comes from people held out inside the training fold, who "
        "also set the weights; the test people had no part in either."
    )
    yield gallery.table("members", "The members of the stack", header, rows, about)


def _embeddings(gallery: Gallery, result: Result) -> Iterator[Markup]:
    """One projection for the views that share a space, in the largest fold: two folds' models share none."""
    insight = max(result.insights, key=lambda one: sum(len(labels) for _, labels in one.embeddings.values()))
    spaces = defaultdict(list)
    for view, (values, _) in insight.embeddings.items():
        spaces[values.shape[1]].append(view)
    for views in spaces.values():
        values, labels = (np.concatenate([insight.embeddings[view][part] for view in views]) for part in (0, 1))
        sources = np.repeat(np.arange(len(views)), [len(insight.embeddings[view][1]) for view in views])
        kept = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(values).all(axis=1)))[:POINTS]
        if len(kept) < FEWEST_POINTS or values.shape[1] < 2 or not np.ptp(values[kept], axis=0).any():
            continue
        directions, sizes, _ = np.linalg.svd(values[kept] - values[kept].mean(axis=0), full_matrices=False)
        shares = sizes**2 / np.sum(sizes**2)
        caption = (
            f"Principal components in {_fold(result, insight)}, with a point for each visit in {', '.join(views)}."
        )
        colourings = {"class" if result.classes else "outcome": (*_outcomes(result, labels), 0)}
        if len(views) > 1:
            colourings["view"] = (sources, tuple(views), 2)
        for by, (groups, names, first_colour) in colourings.items():
            axes = canvas(3.8)
            scatter(axes, directions[:, :2] * sizes[:2], groups[kept], dict(enumerate(names)), first_colour)
            x, y = (f"Component {number + 1} ({shares[number]:.0%} of the variance)" for number in range(2))
            axes.set(xticks=[], yticks=[], xlabel=x, ylabel=y)
            yield gallery.figure(f"embeddings-by-{by}", axes, f"The network's embeddings by {by}", caption)


def _outcomes(result: Result, strata: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each point's group, and the groups' names, from the outcome's ``strata``."""
    if result.classes:
        return strata, result.classes
    if result.task == "survival":
        return (strata > 0).astype(int), ("Censored", "Event seen")
    upper = strata > strata.max() / 2
    return upper.astype(int), ("Lower values", "Higher values") if upper.any() else ("A visit",)


def _weights(gallery: Gallery, result: Result) -> Iterator[Markup]:
    """From one fold: the columns of a table, such as experts, come in another order in each."""
    insight = result.insights[0]
    for title, rows in insight.weights.items():
        if not any(row.size for row in rows.values()):
            continue
        shares = np.nan_to_num(np.stack(list(rows.values()))).reshape(len(rows), -1)
        axes, columns = canvas(min(9, max(2, 0.9 + 0.26 * len(rows)))), shares.shape[1]
        picture = axes.pcolormesh(np.arange(columns + 1) + 0.5, np.arange(len(rows) + 1) - 0.5, shares, cmap="Blues")
        top = max(shares.max(), min(1, 2 / columns))  # Equal shares are then a middle shade.
        picture.set(clim=(0, top), edgecolor="white", linewidth=0.5)
        if columns <= 4:
            for (row, column), share in np.ndenumerate(shares):
                ink = "white" if share > 0.6 * top else INK
                axes.text(column + 1, row, f"{share:.2f}", ha="center", va="center", color=ink)
        colour_key([axes], "Blues", top, "Share")
        axes.set_yticks(range(len(rows)), [label(name, 20) for name in rows])
        axes.set(xticks=range(1, columns + 1, 1 + columns // 9), ylim=(len(rows) - 0.5, -0.5), frame_on=False)
        axes.set_xlabel(f"{label(title.partition('/')[0], 24)}, by number")
        axes.tick_params(length=0)
        yield gallery.figure(f"weights-{title}", axes, _heading(title), f"In the model for {_fold(result, insight)}.")


def _distributions(gallery: Gallery, result: Result) -> Iterator[Markup]:
    for title in dict.fromkeys(title for one in result.insights for title in one.distributions):
        values = np.concatenate([one.distributions.get(title, np.empty(0)).ravel() for one in result.insights])
        values = values[np.isfinite(values)].astype(float)
        if len(values) and np.allclose(values, values[0], rtol=1e-4):  # A histogram would show only rounding errors.
            yield pages.note(f"{_heading(title)}. Every value was {brief(values[0])}.")
        elif len(values):
            counts, edges = np.histogram(values, bins=min(30, 5 + len(values) // 10))
            axes = canvas(2.6)
            axes.stairs(100 * counts / len(values), edges, fill=True, color=colour(0))
            axes.set(xlabel=label(_heading(title), 44), ylabel="Share (%)")
            axes.locator_params(nbins=5)
            caption = f"{len(values):,} values from all test folds."
            yield gallery.figure(f"distribution-{title}", axes, _heading(title), caption)


def _facts(gallery: Gallery, result: Result) -> Iterator[Markup]:
    table = pd.DataFrame([one.facts for one in result.insights], dtype=float).replace([np.inf, -np.inf], np.nan)
    rows = []
    for title, values in table.dropna(axis=1, how="all").items():
        figures = values.quantile([0.5, 0, 1])
        places = 0 if (figures % 1 == 0).all() else cells.decimals(figures)
        rows.append([str(title), *(cells.number(figure, places) for figure in figures)])
    if rows:
        header = ["Quantity", "Median", "Lowest", "Highest"]
        yield gallery.table("facts", "Chosen or measured inside the folds", header, rows)
