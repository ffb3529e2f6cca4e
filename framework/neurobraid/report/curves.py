"""Figures of performance, for each task. The statistics compute the curves; this file only draws them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from neurobraid.report import cells, pages
from neurobraid.report.gallery import Gallery
from neurobraid.report.plotting import (
    FAINT,
    GREY,
    INK,
    MARKERS,
    band,
    canvas,
    colour,
    colour_key,
    label,
    legend,
    line,
    panes,
    two_lines,
)
from neurobraid.results.wording import p_value

if TYPE_CHECKING:
    from neurobraid.results.result import Result

NAMED_CLASSES = 8
"""Classes that get a line each."""
POINTS = 2000
"""A scatter plot of more predictions shows an even sample of them."""
DRAWN_INTERVALS = 60
LEAST_AT_RISK = 0.05
"""Kaplan-Meier curves end where less than this share of the people is still followed."""
ROLES = {"model": "The model", "baseline": "Baseline", "ablation": "Ablation", "addition": "With covariates"}

_Metrics = Mapping[str, Any]


def performance_figures(gallery: Gallery, result: Result) -> Iterator[Markup]:
    """The figures that the task calls for and the data can support."""
    draws = {
        "classification": (_roc, _calibration, _confusion, _decision),
        "regression": (_predicted_against_true, _residuals, _intervals),
        "survival": (_kaplan_meier, _time_auc, _brier),
    }
    for draw in (*draws[result.task], _forest):
        yield from draw(gallery, result)


def _scored(result: Result, name: str | None = None) -> Any:
    """A model's predictions, with the curves that only its task has."""
    return result.scored(name)


def _compared(result: Result) -> list[str]:
    """The model, and the best baseline if there is one."""
    return [name for name in (result.metrics["model"], result.metrics["best_baseline"]) if name is not None]


def _series(result: Result) -> list[tuple[str, Any, int]]:
    """Each line's name, predictions and class: a line for each model with two classes, and else for each class."""
    if len(result.classes) == 2:
        return [(name, result.scored(name), 1) for name in _compared(result)]
    own = _scored(result)
    return [(result.classes[target], own, target) for target in np.unique(own.label)[:NAMED_CLASSES]]


def _square(x: str, y: str) -> Axes:
    axes = canvas(4.3)
    axes.plot([0, 1], [0, 1], color=FAINT, linewidth=1, zorder=1)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel=x, ylabel=y)
    return axes


def _roc(gallery: Gallery, result: Result) -> Iterator[Markup]:
    axes, entries, own = _square("1 \N{MINUS SIGN} specificity", "Sensitivity"), [], result.scored()
    for number, (name, scored, target) in enumerate(_series(result)):
        curve = scored.roc(target)
        if curve is None:
            continue
        alarms, hits, low, high = curve
        band(axes, alarms, low, high, number)
        text = label(name)
        if len(result.classes) == 2:
            text += f" (AUC {cells.rounded(result.metrics['models'][name]['auc']['value'])})"
        entries.append((line(axes, np.r_[0, alarms], np.r_[0, hits], number, clip_on=False), text))
    if entries:
        legend(axes, entries)
        sentences = {
            "Mean over test folds.": own.by_fold and len(own.folds) > 1,
            "Each class is set against the rest.": len(result.classes) > 2,
            "Shading is the 95% band.": own.enough,
            "The diagonal is chance.": True,
        }
        yield gallery.figure("roc", axes, "ROC curves", " ".join(text for text, holds in sentences.items() if holds))


def _calibration(gallery: Gallery, result: Result) -> Iterator[Markup]:
    axes, entries = _square("Predicted probability", "Observed share"), []
    for number, (name, scored, target) in enumerate(_series(result)):
        curve = scored.calibration_curve(target)
        if curve is not None:
            predicted, observed, low, high = curve
            band(axes, predicted, low, high, number)
            drawn = line(axes, predicted, observed, number, marker=MARKERS[number], linewidth=1.2, clip_on=False)
            entries.append((drawn, label(name)))
    if entries:
        legend(axes, entries)
        caption = "Groups of equal size, with 95% bands. On the diagonal, a probability can be taken at face value."
        yield gallery.figure("calibration", axes, "Calibration", caption)


def _confusion(gallery: Gallery, result: Result) -> Iterator[Markup]:
    people = _scored(result).confusion_table()
    shares = people / people.sum(axis=1, keepdims=True).clip(1e-9)
    names, size, axes = [label(name, 16) for name in result.classes], len(people), canvas(3.6)
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1, edgecolor="white")
    colour_key([axes], "Blues", 1, "Share of the true class")
    whole = np.allclose(people, people.round())
    if size <= NAMED_CLASSES:
        for (true, called), count in np.ndenumerate(people):
            ink = "white" if shares[true, called] > 0.6 else INK
            text = cells.rounded(count, 0 if whole else 1)
            axes.text(called + 0.5, true + 0.5, text, ha="center", va="center", color=ink)
    axes.set_xticks(np.arange(size) + 0.5, names, rotation=90 if size * max(map(len, names)) > 26 else 0)
    axes.set_yticks(np.arange(size) + 0.5, names)
    axes.set(xlabel="Predicted", ylabel="True", ylim=(size, 0), frame_on=False)
    axes.tick_params(length=0)
    caption = f"People as classed by {result.metrics['model']}."
    if not whole:
        caption += " Fractions come from averaging over a person's visits and repeats."
    yield gallery.figure("confusion", axes, "Confusion matrix", caption)


def _decision(gallery: Gallery, result: Result) -> Iterator[Markup]:
    own, thresholds = _scored(result), np.linspace(0.01, 0.95, 48)
    if len(result.classes) > 2 or not own.enough or len(np.unique(own.label)) < 2:
        return
    axes, entries, everyone = canvas(4.3), [], own.net_benefit(thresholds, everyone=True)[0]
    for number, name in enumerate(_compared(result)):
        benefit, low, high = _scored(result, name).net_benefit(thresholds)
        band(axes, thresholds, low, high, number)
        entries.append((line(axes, thresholds, benefit, number), label(name)))
    entries.append((axes.plot(thresholds, everyone, color=GREY, linewidth=1)[0], "Act on everyone"))
    entries.append((axes.axhline(0, color=GREY, linewidth=1, linestyle=":"), "Act on nobody"))
    top = max(everyone[0], 0.02)
    axes.set(xlim=(0, 1), ylim=(-0.2 * top, 1.2 * top), xlabel="Threshold probability", ylabel="Net benefit")
    legend(axes, entries)
    caption = (
        "With 95% bands. A model is of use where it lies above both grey lines. This holds only at this cohort's "
        "prevalence."
    )
    yield gallery.figure("decision-curve", axes, "Decision curve", caption)


def _points(result: Result, most: int = POINTS) -> tuple[Any, str]:
    """The first repeat's predictions in the order of their labels, and a sentence on which they are."""
    own = result.scored()
    frame = own.frame.iloc[own.repeats[0]].sort_values("label", kind="stable")
    which = "each held-out visit"
    if len(frame) > most:
        which = f"{most:,} of the {len(frame):,} held-out visits, evenly spread"
        frame = frame.iloc[np.linspace(0, len(frame) - 1, most).astype(int)]
    return frame, f"{which}, in the first repeat" if len(own.repeats) > 1 else which


def _label_name(result: Result) -> str:
    return label(result.settings.get("label", "label"))


def _dots(axes: Axes, x: Any, y: Any) -> Any:
    size = 5 if len(x) < 200 else 3
    return axes.plot(x, y, "o", color=colour(0), markersize=size, markeredgewidth=0, alpha=0.6)[0]


def _predicted_against_true(gallery: Gallery, result: Result) -> Iterator[Markup]:
    (frame, which), axes = _points(result), canvas(4.3)
    ends = [frame[["label", "predicted"]].min(axis=None), frame[["label", "predicted"]].max(axis=None)]
    ideal = axes.plot(ends, ends, color=GREY, linewidth=1)[0]
    legend(axes, [(_dots(axes, frame["label"], frame["predicted"]), "A visit"), (ideal, "No error")])
    axes.set(xlabel=f"True {_label_name(result)}", ylabel=f"Predicted {_label_name(result)}")
    yield gallery.figure("predicted-against-true", axes, "Predicted against true", f"A point for {which}.")


def _residuals(gallery: Gallery, result: Result) -> Iterator[Markup]:
    (frame, which), axes = _points(result), canvas(4.3)
    errors = frame["predicted"] - frame["label"]
    axes.axhline(0, color=GREY, linewidth=1)
    entries = [(_dots(axes, frame["label"], errors), "Error")]
    caption = f"A point for {which}. "
    caption += "Any model pulls towards the mean: it overshoots low values, and undershoots high ones."
    if "gap" in frame:
        corrected = axes.plot(frame["label"], frame["gap"], "^", color=colour(1), markersize=3.5, mew=0, alpha=0.6)
        entries.append((corrected[0], "Corrected gap"))
        caption += " The corrected gap has that trend removed, as fitted on training people."
        gap = result.metrics["models"][result.metrics["model"]]["gap"]
        if gap:
            before, after = (cells.rounded(gap[when]["value"], 2) for when in ("before", "after"))
            caption += f" Its correlation with the true value is {after}, where the errors' is {before}."
        legend(axes, entries)
    axes.set(xlabel=f"True {_label_name(result)}", ylabel="Predicted less true")
    yield gallery.figure("residuals", axes, "Residuals", caption)


def _intervals(gallery: Gallery, result: Result) -> Iterator[Markup]:
    frame, which = _points(result, DRAWN_INTERVALS)
    frame = frame[np.isfinite(frame["low"]) & np.isfinite(frame["high"])]
    if frame.empty:
        return
    axes, places = canvas(4.0), np.arange(len(frame)) + 1
    inside = frame["label"].between(frame["low"], frame["high"]).to_numpy()
    bars = axes.vlines(places, frame["low"], frame["high"], color=FAINT, linewidth=2.5)
    hits = axes.plot(places[inside], frame["label"][inside], "o", color=colour(0), markersize=3)[0]
    misses = axes.plot(places[~inside], frame["label"][~inside], "x", color=colour(1))[0]
    legend(axes, [(bars, "90% interval"), (hits, "True value, inside"), (misses, "True value, outside")])
    axes.set(xlabel="Visits, in the order of their true value", ylabel=_label_name(result), xticks=[])
    coverage = cells.stated(result.metrics["models"][result.metrics["model"]]["coverage"])
    caption = f"For {which}. Over all people, the share inside is {coverage}."
    yield gallery.figure("intervals", axes, "Prediction intervals", caption)


def _kaplan_meier(gallery: Gallery, result: Result) -> Iterator[Markup]:
    found = result.metrics["risk_groups"]
    if not found or not found["groups"]:
        return
    groups, entries = found["groups"], []
    axes, counts = panes(2, 1, 4.6, sharex=True, height_ratios=(12, len(groups)))
    for number, group in enumerate(groups):
        times, survival, low, high = (np.array(group[key], float) for key in ("times", "survival", "low", "high"))
        band(axes, times, low, high, number, step="post")
        entries.append((line(axes, times, survival, number, drawstyle="steps-post"), label(group["name"])))
    end, last = _end_of_follow_up(groups), max(group["times"][-1] for group in groups)
    ticks = [tick for tick in axes.xaxis.get_major_locator().tick_values(0, end) if 0 <= tick <= end]
    ticks = ticks[:: 1 + len(ticks) // 7]
    for number, group in enumerate(groups):
        for tick, count in zip(ticks, _at_risk(group, ticks), strict=True):
            counts.text(tick, number, f"{count:,.0f}", ha="center", va="center", color=colour(number))
    axes.set(ylim=(0, 1.02), xticks=ticks, xlabel=_label_name(result), ylabel="Share without the event")
    axes.set_xlim(-0.05 * end, 1.05 * end)
    axes.tick_params(labelbottom=True)
    counts.set(ylim=(len(groups) - 0.5, -0.5), frame_on=False)
    counts.set_yticks(range(len(groups)), [group["name"].removesuffix(" risk") for group in groups])
    counts.tick_params(length=0, pad=6, labelbottom=False)
    counts.set_title("Number at risk", loc="left")
    legend(axes, entries)
    caption = "People are grouped by their held-out risk. Shading is the 95% band."
    if end < last:
        caption += f" The axis ends where fewer than {LEAST_AT_RISK:.0%} of the people remain at risk."
    if found["p"] is not None:
        caption += f" Log-rank {p_value(found['p'], stated=True)}, for the highest risk against the lowest."
    yield gallery.figure("kaplan-meier", axes, "Kaplan-Meier curves by risk", caption)


def _end_of_follow_up(groups: Sequence[Mapping[str, Any]]) -> float:
    """The first time at which few are at risk. A few long survivors would squeeze the curves into a corner."""
    times = np.unique(np.concatenate([group["times"] for group in groups]))
    at_risk = np.sum([_at_risk(group, times) for group in groups], axis=0)
    return float(min(times[at_risk < LEAST_AT_RISK * at_risk[0]], default=times[-1])) or 1.0


def _at_risk(group: Mapping[str, Any], times: Any) -> np.ndarray:
    return np.r_[group["at_risk"], 0][np.searchsorted(group["times"], times)]


def _time_auc(gallery: Gallery, result: Result) -> Iterator[Markup]:
    axes, entries = canvas(4.3), []
    for number, name in enumerate(_compared(result)):
        points = result.metrics["models"][name]["time_auc"]
        if points:
            times, auc, low, high = np.array(
                [[one[key] for key in ("time", "value", "low", "high")] for one in points], float
            ).T
            band(axes, times, low, high, number)
            entries.append((line(axes, times, auc, number, marker=MARKERS[number], markersize=3), label(name)))
    if entries:
        axes.axhline(0.5, color=FAINT, linewidth=1)
        axes.set(xlabel=_label_name(result), ylabel="AUC", ylim=(max(0, min(0.4, axes.get_ylim()[0])), 1.01))
        legend(axes, entries)
        caption = "How well the risk tells those with an event by each time from those without. With 95% bands."
        yield gallery.figure("time-auc", axes, "Time-dependent AUC", caption)


def _brier(gallery: Gallery, result: Result) -> Iterator[Markup]:
    times, own, reference = _scored(result).brier_curve()
    if own is None or not len(times):
        return
    axes = canvas(3.6)
    everyone = axes.plot(times, reference, color=GREY, linewidth=1)[0]
    legend(axes, [(line(axes, times, own, 0), label(result.metrics["model"])), (everyone, "One curve for all")])
    axes.set(xlabel=_label_name(result), ylabel="Brier score", ylim=(0, None))
    caption = "The error of the predicted curves at each time. Below the grey line, they beat Kaplan and Meier's."
    yield gallery.figure("brier", axes, "Brier score over time", caption)


def _forest(gallery: Gallery, result: Result) -> Iterator[Markup]:
    key = result.metrics["measure"]
    rows = {name: row for name, row in result.metrics["models"].items() if row[key]["value"] is not None}
    if len(rows) < 2:
        return
    axes, entries = canvas(max(2.4, 1.2 + 0.32 * len(rows))), {}
    for place, row in enumerate(rows.values()):
        found, number = row[key], list(ROLES).index(row["role"])
        if found["low"] is not None:
            axes.plot([found["low"], found["high"]], [place, place], color=colour(number), linewidth=1.4)
        point = axes.plot(found["value"], place, MARKERS[number], color=colour(number), markersize=6, clip_on=False)
        entries[ROLES[row["role"]]] = point[0]
    axes.axvline(next(iter(rows.values()))[key]["value"], color=colour(0), linewidth=0.8, linestyle=":")
    if result.metrics["association"]["key"] == key:
        axes.axvline(result.metrics["association"]["chance"], color=FAINT, linewidth=1)
    names = [f"{two_lines(name)} †" if row["needs_more"] else two_lines(name) for name, row in rows.items()]
    axes.set_yticks(range(len(rows)), names)
    about = result.metrics["measures"][key]
    axes.set(xlabel=about["title"], ylim=(len(rows) - 0.5, -0.5))
    axes.locator_params("x", nbins=4)
    axes.tick_params("y", length=0)
    legend(axes, [(point, role) for role, point in entries.items()])
    caption = f"{'Higher' if about['higher_is_better'] else 'Lower'} is better."
    if result.metrics["resamples"]:
        caption += " Lines are 95% intervals."
    yield gallery.figure("models", axes, f"{about['title']} of each model", caption)


def permutations(gallery: Gallery, test: _Metrics) -> Markup:
    """The scores under permuted labels, and the one that was observed."""
    permuted = np.array([value for value in test["permuted"] if value is not None], float)
    if not len(permuted) or test["observed"] is None:
        return pages.note("The permutation test gave no result, as the score is undefined in these folds.")
    axes = canvas(3.0)
    counts, edges = np.histogram(permuted, bins=min(30, 5 + len(permuted) // 10))
    bars = axes.stairs(counts / len(permuted), edges, fill=True, color=FAINT)
    legend(axes, [(bars, "Permuted labels"), (axes.axvline(test["observed"], color=colour(0)), "True labels")])
    axes.set(xlabel="Cross-validated score", ylabel="Share of permutations")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    caption = (
        f"A test of {test['description']}, with {test['count']:,} permutations: {p_value(test['p'], stated=True)}."
    )
    return gallery.figure("permutations", axes, "Permutation test", caption)
