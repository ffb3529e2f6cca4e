"""Figures of performance: ROC, calibration, confusion, net benefit, and all models side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.metrics import roc_curve

from neurobraid.evaluation.scores import Scores
from neurobraid.report.gallery import (
    COLOURS,
    FAINT,
    GREY,
    INK,
    MARKERS,
    Gallery,
    Plate,
    canvas,
    label,
    legend,
    line,
    margin,
)
from neurobraid.results.wording import fixed

GRID = np.linspace(0, 1, 401)
NAMED = 8
"""Classes that get a line each."""

Series = list[tuple[str, Scores, int]]


def _series(models: Mapping[str, Scores]) -> Series:
    """With two classes, a line for each model; with more, a line for each class of the first model."""
    own = next(iter(models.values()))
    if len(own.classes) == 2:
        return [(label(name), scores, 1) for name, scores in models.items()]
    return [(label(own.classes[target]), own, target) for target in np.unique(own.label)[:NAMED]]


def _square(x: str, y: str) -> Axes:
    axes = canvas(3.9)
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1, zorder=1)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=x, ylabel=y)
    return axes


def _sensitivity(scores: Scores, rows: np.ndarray, target: int) -> np.ndarray:
    """The ROC curve's height along the grid."""
    alarms, hits, _ = roc_curve(scores.label[rows] == target, scores.p[rows, target], sample_weight=scores.weight[rows])
    return np.interp(GRID, alarms, hits)


def _roc_line(axes: Axes, heights: Any, number: int, **options: Any) -> Line2D:
    return line(axes, np.r_[0, GRID], np.r_[0, np.mean(heights, axis=0)], number, **options)


def _ranked(scores: Scores, target: int) -> list[np.ndarray]:
    """The sets of rows behind the main AUC in which this class can be ranked."""
    blocks = scores.folds.values() if scores.by_fold else scores.repeats
    return [rows for rows in blocks if 0 < np.sum(scores.label[rows] == target) < len(rows)]


def _roc(figures: Gallery, series: Series) -> list[Plate]:
    axes, entries = _square("1 \N{MINUS SIGN} specificity", "Sensitivity"), []
    for number, (name, scores, target) in enumerate(series):
        if heights := [_sensitivity(scores, rows, target) for rows in _ranked(scores, target)]:
            area = f" ({fixed(scores.main_auc[0])})" if len(scores.classes) == 2 else ""
            entries.append((_roc_line(axes, heights, number), name + area))
    if not entries:
        return []
    legend(axes, entries, loc="lower right")
    own = series[0][1]
    caption = "The AUC is in brackets." if len(own.classes) == 2 else "Each class is set against the rest."
    if own.by_fold and len(own.folds) > 1:
        caption = f"Mean over test folds. {caption}"
    return [figures.add("roc", axes, "ROC curves", f"{caption} The diagonal is chance.")]


def _fold_roc(figures: Gallery, name: str, scores: Scores) -> list[Plate]:
    folds = [
        np.mean([_sensitivity(scores, rows, target) for target, _, _ in contrasts], axis=0)
        for rows in scores.folds.values()
        if (contrasts := list(scores.contrasts(rows)))
    ]
    if len(folds) < 2 or not scores.by_fold:
        return []
    axes = _square("1 \N{MINUS SIGN} specificity", "Sensitivity")
    thin = [_roc_line(axes, [fold], 0, color=GREY, linewidth=0.8, alpha=0.6) for fold in folds]
    legend(axes, [(_roc_line(axes, folds, 0), "Mean"), (thin[0], f"Each of {len(folds)} folds")], loc="lower right")
    aucs = [auc[0] for auc in scores.fold_aucs.values()]
    caption = f"The AUC of {name} runs from {fixed(np.nanmin(aucs))} to {fixed(np.nanmax(aucs))}."
    return [figures.add("roc-by-fold", axes, "ROC curves by fold", caption)]


def _calibration(figures: Gallery, series: Series) -> list[Plate]:
    if (bins := min(10, series[0][1].count(np.arange(len(series[0][1].label))) // 10)) < 2:
        return []
    axes, entries = _square("Predicted probability", "Observed share"), []
    for number, (name, scores, target) in enumerate(series):
        p = scores.p[:, target]
        group = np.unique(np.searchsorted(np.quantile(p, np.arange(1, bins) / bins), p), return_inverse=True)[1]
        x, y = (np.bincount(group, scores.weight * values) for values in (p, scores.label == target))
        total = np.bincount(group, scores.weight)
        entries.append((line(axes, x / total, y / total, number, marker=MARKERS[number], linewidth=1.2), name))
    legend(axes, entries, loc="best")
    caption = f"Up to {bins} groups of equal size. On the diagonal, a probability can be taken at face value."
    return [figures.add("calibration", axes, "Calibration", caption)]


def _confusion(figures: Gallery, name: str, scores: Scores) -> list[Plate]:
    people = scores.confusion[..., 0].mean(axis=0)
    shares = people / people.sum(axis=1, keepdims=True).clip(1e-9)
    names, size = [label(one, 16) for one in scores.classes], len(people)
    upright = size * max(map(len, names)) > 34
    axes = canvas(3.9, left=0.2 + margin(names), bottom=0.2 + margin(names) if upright else 0.52)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1.1, edgecolor="white")
    for (true, called), count in np.ndenumerate(people if size <= NAMED else np.empty((0, 0))):
        text = f"{count:,.1f}".removesuffix(".0") + (f"\n{shares[true, called]:.0%}" if size < 6 else "")
        colour = "white" if shares[true, called] > 0.65 else INK
        axes.text(called + 0.5, true + 0.5, text, ha="center", va="center", color=colour)
    axes.set_xticks(np.arange(size) + 0.5, names, rotation=90 * upright)
    axes.set_yticks(np.arange(size) + 0.5, names)
    axes.set(xlabel="Predicted", ylabel="True", ylim=(size, 0), frame_on=False)
    axes.tick_params(length=0)
    caption = f"People as classed by {name}, shaded by their share of each true class."
    if not np.allclose(people, people.round()):
        caption += " Fractions come from averaging over a person's visits and repeats."
    return [figures.add("confusion", axes, "Confusion matrix", caption)]


def net_benefit(scores: Scores, thresholds: np.ndarray, p: np.ndarray) -> np.ndarray:
    """True positives per person, less false positives weighed by the odds of each threshold."""
    gains = np.where(scores.label == 1, 1, -(thresholds / (1 - thresholds))[:, None])
    return (gains * (p >= thresholds[:, None])) @ scores.weight / scores.weight.sum()


def _decision(figures: Gallery, series: Series) -> list[Plate]:
    own, thresholds = series[0][1], np.linspace(0.01, 0.95, 95)
    if len(own.classes) > 2 or not own.resampling.enough or len(np.unique(own.label)) < 2:
        return []
    axes, everyone = canvas(3.9), net_benefit(own, thresholds, np.ones(len(own.label)))
    entries = [
        (line(axes, thresholds, net_benefit(scores, thresholds, scores.p[:, 1]), number, clip_on=True), name)
        for number, (name, scores, _) in enumerate(series)
    ]
    entries.append((axes.plot(thresholds, everyone, color=GREY, linewidth=1)[0], "Act on everyone"))
    entries.append((axes.axhline(0, color=GREY, linewidth=1, linestyle=":"), "Act on nobody"))
    top = max(everyone[0], 0.02)
    axes.set(xlim=(0, 1), ylim=(-0.15 * top, 1.4 * top), xlabel="Threshold probability", ylabel="Net benefit")
    legend(axes, entries, loc="upper right")
    caption = "A model is of use where it lies above both grey lines. This holds only at this cohort's prevalence."
    return [figures.add("decision-curve", axes, "Decision curve", caption)]


def performance_figures(figures: Gallery, models: Mapping[str, Scores]) -> list[Plate]:
    """The figures that the data can support, for the first model and beside it the others."""
    series, (name, own) = _series(models), next(iter(models.items()))
    return [
        *_roc(figures, series),
        *_fold_roc(figures, name, own),
        *_calibration(figures, series),
        *_confusion(figures, name, own),
        *_decision(figures, series),
    ]


def forest(figures: Gallery, models: Mapping[str, Any]) -> list[Plate]:
    """Every row's AUC with its interval."""
    rows = {name: row for name, row in models.items() if row["auc"]["value"] is not None}
    if len(rows) < 2:
        return []
    names = [label(name, 24) + " †" * row["needs_more"] for name, row in rows.items()]
    axes = canvas(max(2.2, 0.8 + 0.3 * len(rows)), left=margin(names))
    axes.axvline(0.5, color=FAINT, linewidth=1)
    for place, row in enumerate(rows.values()):
        auc, number = row["auc"], ("model", "baseline", "ablation").index(row["role"])
        if auc["low"] is not None:
            axes.plot([auc["low"], auc["high"]], [place, place], color=COLOURS[number], linewidth=1.4)
        axes.plot(auc["value"], place, MARKERS[number], color=COLOURS[number], markersize=6, clip_on=False)
    axes.axvline(next(iter(rows.values()))["auc"]["value"], color=COLOURS[0], linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(rows)), names)
    axes.set(xlabel="AUC", ylim=(len(rows) - 0.5, -0.5), xlim=(axes.get_xlim()[0], min(1.01, axes.get_xlim()[1])))
    axes.locator_params("x", nbins=5)
    axes.tick_params("y", length=0)
    caption = "The study's model (circle), baselines (triangles) and ablations (squares)"
    caption += ", with 95% intervals." if any(row["auc"]["low"] is not None for row in rows.values()) else "."
    return [figures.add("models", axes, "AUC of each model", caption)]
