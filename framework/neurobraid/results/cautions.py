"""What a reader of the verdict should know as well."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from neurobraid.results.verdict import Metrics, advantage, evidence, side_of_chance, stated, the_measure, title
from neurobraid.results.wording import counted, listed, percent

if TYPE_CHECKING:
    from neurobraid.results.result import Result

NAMED = 4
"""Items that a caution names, before it counts the rest."""
PROMISED_COVERAGE = 0.9
GROSS_SLOPES = (0.7, 1.5)
"""A calibration slope is worth a caution where its whole interval lies outside these."""


def cautions(result: Result, metrics: Metrics) -> Iterator[str]:
    """Whole sentences, the gravest first."""
    if not metrics["resamples"]:
        yield f"With {result.scored().too_few}, there are no intervals or tests."
    yield from _on_leaks(metrics)
    yield from _on_new_cohort(metrics)
    yield from result.left_out
    yield from result.model_cautions
    if metrics["resamples"]:
        yield from _on_rivals(metrics)
    yield from _on_confounds(metrics)
    yield from _on_subgroups(metrics)
    yield from _on_promises(metrics)
    yield from _on_folds(metrics)
    if untested := [row.name for row in result.rows if row.name not in metrics["models"]]:
        yield f"No tested person has the views of {listed(untested, NAMED)}, so there is no comparison."
    if concerned := sum(scan.record.concerns > 0 for scan in result.scans):
        yield f"Quality checks raised a concern about {counted(concerned, 'scan')}: see qc.html."


def _on_leaks(metrics: Metrics) -> Iterator[str]:
    def columns(kind: str) -> list[str]:
        return [f'"{leak["column"]}"' for leak in metrics["leaks"] if leak["kind"] == kind]

    if disguised := columns("values"):
        subject = f"Each of the columns {listed(disguised, NAMED)}" if disguised[1:] else f"The column {disguised[0]}"
        yield (
            f"{subject} gives the label almost exactly, and may be the label in disguise. "
            "If it defined the label or came from it, that is a leak: take it out, and run the study again."
        )
    if gapped := columns("gaps"):
        subject = f"each of the columns {listed(gapped, NAMED)}" if gapped[1:] else f"the column {gapped[0]}"
        yield (
            f"Whether {subject} is filled or missing gives the label away, as when a test is run only for patients. "
            "A model can learn from the gaps, which is a leak: take it out, unless new patients' gaps will be the same."
        )


def _on_new_cohort(metrics: Metrics) -> Iterator[str]:
    own, association = metrics["models"][metrics["model"]], metrics["association"]["key"]
    if metrics["validation"] == "external" and side_of_chance(metrics, own[association], own["chance_p"]) < 0:
        yield "Check that the labels mean here what they meant in training: they may be swapped."
    for key in metrics["drops"]:
        before = stated(metrics, metrics["internal"]["measures"][key]["value"], key)
        yield (
            f"{metrics['measures'][key]['title']} is worse than in the bundle's own cross-validation: "
            f"{before} there, and here {stated(metrics, own[key], key)}."
        )


def _on_rivals(metrics: Metrics) -> Iterator[str]:
    models, comparisons = metrics["models"], metrics["comparisons"]
    own = models[metrics["model"]]
    others = {name: one for name, one in comparisons.items() if one["other"] is not None}

    def with_figures(names: list[str]) -> str:
        return listed((f"{name} ({stated(metrics, others[name]['other'])})" for name in names), NAMED)

    ahead = [name for name in others if advantage(metrics, others[name]) < 0 and name != metrics["best_baseline"]]
    if informed := [name for name in ahead if models[name]["needs_more"]]:
        yield f"A better {title(metrics)} came from rows that read other inputs at test time: {with_figures(informed)}."

    unbeaten = [name for name in others if others[name]["direction"] < 1]
    unadjusted = (metrics["adjustment"] or {}).get("unadjusted")
    if parts := [name for name in unbeaten if models[name]["role"] == "ablation" and name != unadjusted]:
        noun = "ablations" if parts[1:] else "ablation"
        yield f"The whole model is not shown to be better than its {noun} {with_figures(parts)}."

    baselines = [name for name in unbeaten if models[name]["role"] == "baseline"]
    fewer = [name for name in baselines if set(models[name]["scored_on"]) < set(own["scored_on"])]
    if fewer and metrics["outcome"] not in ("chance", "undecided"):
        name = min(fewer, key=lambda name: (others[name]["people"] < own["people"], advantage(metrics, others[name])))
        views = models[name]["scored_on"]
        extra = [view for view in own["scored_on"] if view not in views]
        yield (
            f"Reading {listed(extra)} adds nothing that these data can show to {listed(views)} alone "
            f"({evidence(metrics, others[name])})."
        )


def _on_confounds(metrics: Metrics) -> Iterator[str]:
    association = metrics["association"]["key"]
    found = sorted(
        (one for one in metrics["confounds"] if one["predicts_label"]), key=lambda one: -one["alone"]["value"]
    )
    names = [
        f"{one['name']} ({title(metrics, association)} {stated(metrics, one['alone']['value'], association)})"
        for one in found
        if one["name"] not in (metrics["adjustment"] or {}).get("confounds", ())
    ]
    if names:
        alone = f"each of {listed(names, NAMED)}" if names[1:] else names[0]
        yield f"The label can be predicted from {alone} alone. A model may owe some of its score to that."

    adjustment = metrics["adjustment"]
    if adjustment:
        comparison = metrics["comparisons"].get(adjustment["unadjusted"])
        if comparison and comparison["direction"]:
            yield adjustment["sentence"]
        if carried := [one["name"] for one in adjustment["tests"] if one["adjusted"] and one["adjusted"]["carries"]]:
            yield (
                f"Among people with the same label, the predictions still depend on {listed(carried, NAMED)}, "
                "although its effect was removed from the views."
            )

    counts = metrics["harmonisation"]
    if counts and not counts["harmonised"]:
        yield "No test scan was harmonised: ComBat needs a site's people in training, and no tested site had enough."
    elif counts and counts["harmonised"] < counts["tested"]:
        yield (
            f"ComBat left {counts['tested'] - counts['harmonised']:,} of the {counted(counts['tested'], 'test visit')} "
            "as they were, as their sites had too few people in training."
        )


def _on_subgroups(metrics: Metrics) -> Iterator[str]:
    weak = []
    for column, groups in [("site", metrics["by_site"]), *metrics["by_covariate"].items()]:
        for name, group in groups.items():
            figures = ", ".join(
                f"{title(metrics, key)} {stated(metrics, group[key]['value'], key)}" for key in group["worse"]
            )
            if figures:
                weak.append(f"{column} is {name or 'not recorded'} ({figures}; {counted(group['people'], 'person')})")
    if weak:
        yield f"The model does clearly worse than for the others where {listed(weak, NAMED)}."


def _on_promises(metrics: Metrics) -> Iterator[str]:
    """Where the operating point, the patients' intervals or the probabilities do not hold."""
    own, point = metrics["models"][metrics["model"]], metrics["operating_point"]
    if point:
        reached = point[point["measure"]]
        if reached["high"] is not None and reached["high"] < point["target"]:
            yield (
                f"The threshold was chosen for a {point['measure']} of {point['target']:g}, but in the tested people "
                f"it gives {stated(metrics, reached, point['measure'])}."
            )
    coverage = own.get("coverage")
    if coverage and coverage["high"] is not None and coverage["high"] < PROMISED_COVERAGE:
        yield f"The 90% intervals hold the true value for only {percent(coverage['value'])} of the tested people."
    slope = own.get("calibration_slope")
    if not slope or slope["low"] is None or metrics["outcome"] in ("chance", "undecided"):
        return
    if slope["high"] < GROSS_SLOPES[0] or slope["low"] > GROSS_SLOPES[1]:
        manner = "extreme" if slope["value"] < 1 else "moderate"
        figure = stated(metrics, slope, "calibration_slope")
        yield f"The predictions are too {manner} to take at face value (calibration slope {figure})."


def _on_folds(metrics: Metrics) -> Iterator[str]:
    measure, folds = metrics["measure"], metrics["models"][metrics["model"]]["folds"]
    lacking = sum(fold[measure] is None for fold in folds)
    test_sets = len({fold["fold"] for fold in folds})
    if metrics["auc_basis"] == "pooled" and test_sets > 1 and measure == metrics["association"]["key"]:
        yield (
            "Most test folds hold too few people to be ranked alone, so the folds are pooled. "
            f"That ranks the scores of different fitted models together, which tends to lower {the_measure(metrics)}."
        )
    elif 0 < lacking < len(folds):
        yield f"The mean over folds leaves out {lacking} of the {len(folds)} test folds, where nobody can be ranked."
