"""Figures of what a network shows of itself: embeddings, tables of weights, and distributions."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from sklearn.manifold import TSNE

from neurobraid.report.gallery import COLOURS, INK, Gallery, Plate, canvas, colour_bar, label, margin
from neurobraid.report.maps import scatter
from neurobraid.results.records import Findings, Insight

POINTS = 600
FEWEST_POINTS = 8


def _fold(findings: Findings, insight: Insight) -> str:
    return "the test set" if len(findings.insights) == 1 else f"test fold {insight.fold}"


def _heading(title: str) -> str:
    """A slash groups titles in TensorBoard."""
    return title.replace("/", ": ", 1)


def _embeddings(figures: Gallery, findings: Findings) -> Iterator[Plate]:
    """One t-SNE for the views that share a space, in the largest fold: two folds' models share none."""
    insight = max(findings.insights, key=lambda one: sum(len(labels) for _, labels in one.embeddings.values()))
    spaces = defaultdict(list)
    for view, (values, _) in insight.embeddings.items():
        spaces[values.shape[1]].append(view)
    for views in spaces.values():
        values, classes = (np.concatenate([insight.embeddings[view][part] for view in views]) for part in (0, 1))
        sources = np.repeat(np.arange(len(views)), [len(insight.embeddings[view][1]) for view in views])
        kept = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(values).all(axis=1)))[:POINTS]
        if len(kept) < FEWEST_POINTS or values.shape[1] < 2 or not np.ptp(values[kept], axis=0).any():
            continue
        method = "exact" if len(kept) < 200 else "barnes_hut"
        tsne = TSNE(perplexity=min(30, len(kept) / 4), max_iter=500, method=method, random_state=0)
        points = tsne.fit_transform(values[kept] / np.abs(values[kept]).max())
        caption = f"t-SNE in {_fold(findings, insight)}, with a point for each visit and view ({', '.join(views)})."
        colourings = [("class", classes, findings.classes, 0, "Only nearness has meaning.")]
        if len(views) > 1:
            colourings.append(("view", sources, tuple(views), 2, "Views that mix are aligned."))
        for by, groups, names, first, hint in colourings:
            axes = canvas(left=0.35, bottom=0.35)
            scatter(axes, points, groups[kept], dict(enumerate(names)), first)
            axes.set(xticks=[], yticks=[], xlabel="t-SNE 1", ylabel="t-SNE 2")
            yield figures.add(f"embeddings-by-{by}", axes, f"Embeddings by {by}", f"{caption} {hint}")


def _weights(figures: Gallery, findings: Findings) -> Iterator[Plate]:
    """From one fold: the columns of a table, such as experts, come in another order in each."""
    insight = findings.insights[0]
    for title, rows in insight.weights.items():
        if not rows or not (shares := np.nan_to_num(np.stack(list(rows.values()))).reshape(len(rows), -1)).size:
            continue
        names, columns = [label(name, 20) for name in rows], shares.shape[1]
        axes = canvas(min(9, max(1.9, 0.7 + 0.26 * len(rows))), left=margin(names), right=0.95, bottom=0.35)
        picture = axes.pcolormesh(np.arange(columns + 1) + 0.5, np.arange(len(rows) + 1) - 0.5, shares, cmap="Blues")
        picture.set(clim=(0, shares.max() or 1), edgecolor="white", linewidth=0.5)
        for (row, column), share in np.ndenumerate(shares if columns <= 4 else np.empty((0, 0))):
            colour = "white" if share > 0.6 * shares.max() else INK
            axes.text(column + 1, row, f"{share:.2f}", ha="center", va="center", color=colour)
        colour_bar(axes, picture, "Share")
        axes.set_yticks(range(len(rows)), names)
        axes.set(xticks=range(1, columns + 1, 1 + columns // 13), ylim=(len(rows) - 0.5, -0.5), frame_on=False)
        axes.tick_params(length=0)
        yield figures.add(f"weights-{title}", axes, _heading(title), f"In the model for {_fold(findings, insight)}.")


def _distributions(figures: Gallery, findings: Findings) -> Iterator[Plate]:
    for title in dict.fromkeys(title for one in findings.insights for title in one.distributions):
        values = np.concatenate([one.distributions.get(title, np.empty(0)).ravel() for one in findings.insights])
        if len(values := values[np.isfinite(values)].astype(float).round(9)):
            counts, edges = np.histogram(values, bins=min(30, 5 + len(values) // 10))
            axes = canvas(2.6)
            axes.stairs(100 * counts / len(values), edges, fill=True, color=COLOURS[0])
            axes.set(xlabel=label(_heading(title), 50), ylabel="Share (%)")
            axes.locator_params(nbins=5)
            caption = f"{len(values):,} values from all test folds."
            yield figures.add(f"distribution-{title}", axes, _heading(title), caption)


def panel_figures(figures: Gallery, findings: Findings) -> list[Plate]:
    draws = (_embeddings, _weights, _distributions) if findings.insights else ()
    return [plate for draw in draws for plate in draw(figures, findings)]
