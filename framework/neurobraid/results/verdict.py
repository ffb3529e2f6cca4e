"""What the metrics come to, in plain sentences."""

from collections.abc import Iterator, Mapping
from typing import Any

from neurobraid.evaluation.performance import TOO_FEW, beats_chance, below_chance
from neurobraid.evaluation.significance import ALPHA
from neurobraid.results import correction
from neurobraid.results.records import Findings
from neurobraid.results.wording import counted, fixed, listed, p_value, with_interval

Metrics = Mapping[str, Any]


def best_baseline(models: Metrics) -> str | None:
    """The baseline with the highest AUC among those with the model's own test inputs, or else among all."""
    rivals = [name for name, row in models.items() if row["role"] == "baseline" and row["auc"]["value"] is not None]
    return max(rivals, key=lambda name: (not models[name]["needs_more"], models[name]["auc"]["value"]), default=None)


def direction(comparison: Metrics) -> int:
    """1 or -1 where the adjusted test and the interval agree that the model is ahead or behind; otherwise 0."""
    difference, p = comparison["auc_difference"], comparison["p_holm"]
    if p is None or p >= ALPHA or difference["low"] is None:
        return 0
    return 1 if difference["low"] > 0 else -1 if difference["high"] < 0 else 0


def against_chance(name: str, measures: Metrics, people: int) -> tuple[str, str]:
    """The outcome and its sentence, leaving baselines aside."""
    auc, tested = measures["auc"], counted(people, "person")
    if auc["value"] is None:
        return "undecided", f"{name} has no AUC, as the test set of {tested} holds only one class."
    if measures["chance_p"] is None:
        return "undecided", f"{name} has an AUC of {fixed(auc['value'])} in {tested}, too few to judge it by."
    if not beats_chance(measures):
        evidence = f"AUC {with_interval(auc)}; {p_value(measures['chance_p'], stated=True)}"
        relation = "worse" if below_chance(measures) else "not shown to be better"
        return "chance", f"{name} is {relation} than chance in {tested} ({evidence})."
    return "above_chance", f"{name} is better than chance in {tested} (AUC {with_interval(auc)})."


def verdict(metrics: Metrics) -> tuple[str, str]:
    """The outcome as a keyword, and as two sentences."""
    name, best = metrics["model"], metrics["best_baseline"]
    outcome, opening = against_chance(name, metrics["models"][name], metrics["tested"]["people"])
    if best is None:
        return outcome, opening if outcome == "undecided" else f"{opening} No baseline was run to compare it with."
    row, comparison = metrics["models"][best], metrics["comparisons"][best]
    rival = f"the best baseline, {best}{', which reads more at test time' if row['needs_more'] else ''}"
    if outcome != "above_chance":
        return outcome, f"{opening} For {rival}, the AUC is {with_interval(row['auc'])}."
    if comparison["auc_difference"] == {"value": 0, "low": None, "high": None}:
        return "no_better", f"{opening} It is no better than {rival}: their AUCs are the same."
    outcome, relation = {
        1: ("better", "It beats"),
        0: ("no_better", "It is not shown to be better than"),
        -1: ("worse", "It is worse than"),
    }[direction(comparison)]
    test = "" if comparison["p_holm"] is None else f"; adjusted {p_value(comparison['p_holm'], stated=True)}"
    difference = with_interval(comparison["auc_difference"], signed=True)
    return outcome, f"{opening} {relation} {rival} (AUC {fixed(row['auc']['value'])}; difference {difference}{test})."


def _on_rivals(metrics: Metrics) -> Iterator[str]:
    models, comparisons = metrics["models"], metrics["comparisons"]
    if metrics["outcome"] == "better":
        folds = comparisons[metrics["best_baseline"]]["nadeau_bengio"]
        if folds is None:
            yield "The lead holds for these fitted models. How it varies with the training set could not be tested."
        elif folds["p"] >= ALPHA:
            yield (
                "The stricter test over folds, which also allows for the choice of training set, "
                f"does not confirm the lead ({p_value(folds['p'], stated=True)})."
            )
    ahead = [name for name, one in comparisons.items() if (one["auc_difference"]["value"] or 0) < 0]
    if more := [name for name in ahead if models[name]["needs_more"] and name != metrics["best_baseline"]]:
        scores = listed(f"{name} ({fixed(models[name]['auc']['value'])})" for name in more)
        yield f"A higher AUC came from rows that read other inputs at test time: {scores}."
    parts = [name for name, row in models.items() if row["role"] == "ablation" and row["auc"]["value"] is not None]
    if equal := [name for name in parts if direction(comparisons[name]) < 1]:
        scores = listed((f"{name} ({fixed(models[name]['auc']['value'])})" for name in equal), most=4)
        yield f"The whole model is not shown to be better than its ablation{'s' if equal[1:] else ''} {scores}."


def cautions(findings: Findings, metrics: Metrics) -> Iterator[str]:
    """What a reader of the verdict should know as well."""
    if not metrics["resamples"]:
        yield TOO_FEW
    yield from correction.cautions(findings)
    if metrics["resamples"]:
        yield from _on_rivals(metrics)
    if found := [one for one in metrics["confounds"] if one["predicts_label"]]:
        found.sort(key=lambda one: -one["auc"]["value"])
        names = listed((f"{one['name']} (AUC {fixed(one['auc']['value'])})" for one in found), most=4)
        alone = "each of " * (len(found) > 1) + names
        yield f"The label can be predicted from {alone} alone. A model may owe some of its score to that."
    folds = metrics["models"][metrics["model"]]["folds"]
    lacking = sum(fold["auc"] is None for fold in folds)
    if metrics["auc_basis"] == "pooled" and len(folds) > 1:
        yield (
            "Most test folds hold too few people of a class for an AUC of their own, so the folds are pooled. "
            "That ranks the scores of different fitted models together, which tends to lower the AUC."
        )
    elif 0 < lacking < len(folds):
        yield f"The AUC leaves out {lacking} of the {len(folds)} test folds, where there is only one class."
    if concerned := sum(scan.record.concerns > 0 for scan in findings.scans):
        yield f"Quality checks raised a concern about {counted(concerned, 'scan')}: see qc.html."
