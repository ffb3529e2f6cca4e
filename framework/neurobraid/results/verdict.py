"""What the metrics come to, in plain sentences. Each claim allows for the overlap of training sets."""

from collections.abc import Mapping
from typing import Any

from neurobraid.evaluation.comparison import shown_sign
from neurobraid.evaluation.significance import ALPHA
from neurobraid.results.wording import counted, fixed, in_sentence, listed, p_value, with_interval

Metrics = Mapping[str, Any]
NOTABLE_GAIN = 0.1
"""An unproven gain above this share of the other model's measure is called unsettled, and not nothing."""


def title(metrics: Metrics, key: str | None = None) -> str:
    """A measure's name within a sentence; by default the main one's."""
    return in_sentence(metrics["measures"][key or metrics["measure"]]["title"])


def the_measure(metrics: Metrics) -> str:
    """The main measure as a noun, such as ``the AUC``, but ``Harrell's C``."""
    return title(metrics) if "'" in title(metrics) else f"the {title(metrics)}"


def stated(metrics: Metrics, value: float | Metrics | None, key: str | None = None, *, signed: bool = False) -> str:
    """A value of a measure, or an estimate with its interval, rounded as that measure is everywhere."""
    digits = metrics["measures"][key or metrics["measure"]]["digits"]
    return with_interval(value, signed, digits) if isinstance(value, Mapping) else fixed(value, signed, digits)


def advantage(metrics: Metrics, comparison: Metrics) -> float:
    """A comparison's difference, positive where it favours the first model."""
    difference = comparison["difference"]["value"] or 0
    return difference if metrics["measures"][metrics["measure"]]["higher_is_better"] else -difference


def evidence(metrics: Metrics, comparison: Metrics) -> str:
    """Such as ``difference +0.031, 95% CI -0.004 to +0.066; adjusted p = 0.16``."""
    difference = f"difference {stated(metrics, comparison['difference'], signed=True)}"
    if comparison["p_holm"] is None:
        return difference
    adjusted = "" if comparison["p_holm"] == comparison["p"] else "adjusted "
    return f"{difference}; {adjusted}{p_value(comparison['p_holm'], stated=True)}"


def side_of_chance(metrics: Metrics, estimate: Metrics, p: float | None) -> int:
    """1 or -1 where both the test and the interval put an association above or below chance; otherwise 0."""
    chance = metrics["association"]["chance"]
    if p is None or p >= ALPHA or estimate["value"] is None:
        return 0
    low, high = (estimate["value"] if estimate[end] is None else estimate[end] for end in ("low", "high"))
    if low > chance:
        return 1
    return -1 if high < chance else 0


def best_baseline(metrics: Metrics) -> str | None:
    """The baseline that does best against the model, on the people whom both scored.

    One that needs no more at test time is preferred, then one that is shown to be better, then one with enough people
    to test.
    """
    models, comparisons = metrics["models"], metrics["comparisons"]

    def rank(name: str) -> tuple[bool, bool, bool, float]:
        one = comparisons[name]
        testable = one["p"] is not None or one["people"] == metrics["tested"]["people"]
        return not models[name]["needs_more"], one["direction"] < 0, testable, -advantage(metrics, one)

    rivals = [name for name in comparisons if models[name]["role"] == "baseline"]
    return max((name for name in rivals if comparisons[name]["other"] is not None), key=rank, default=None)


def verdict(metrics: Metrics) -> tuple[str, str]:
    """The outcome as a keyword, and in a few sentences."""
    outcome, opening = _against_chance(metrics)
    sentences = [opening]
    if metrics["best_baseline"] is not None:
        outcome, sentence = _against_baseline(metrics, outcome)
        sentences.append(sentence)
    elif outcome != "undecided" and metrics["validation"] == "internal":
        sentences.append("No baseline was run to compare it with.")
    if metrics["added_value"]:
        sentences.append(metrics["added_value"]["sentence"])
    if metrics["permutation"]:
        count, p = metrics["permutation"]["count"], metrics["permutation"]["p"]
        sentences.append(f"A test with {counted(count, 'permutation')} gives {p_value(p, stated=True)}.")
    return outcome, " ".join(sentences)


def _against_chance(metrics: Metrics) -> tuple[str, str]:
    name, people = metrics["model"], counted(metrics["tested"]["people"], "person")
    own = metrics["models"][name]
    main, association = own[metrics["measure"]], metrics["association"]["key"]
    figure = f"{title(metrics)} {stated(metrics, main)}"
    if main["value"] is None:
        lack = "holds only one class" if metrics["classes"] else "holds no pair that can be ranked"
        return "undecided", f"{name} has no {title(metrics)}, as the test set of {people} {lack}."
    if not metrics["resamples"]:
        return "undecided", f"{name} was tested in {people} ({figure}), too few to judge it by."

    reference, side = "chance", side_of_chance(metrics, own[association], own["chance_p"])
    if "guess" in own:
        reference, gain = "guessing the mean", own["guess"]["mae_gain"]
        figure += f"; guessing gives {stated(metrics, own['guess']['mae']['value'])}"
        if gain["high"] is not None and gain["high"] < 0:
            side = -1
        elif side < 0 or (gain["value"] if gain["low"] is None else gain["low"]) <= 0:
            side = 0
    elif side < 1 and own["chance_p"] is not None:
        figure += f"; {p_value(own['chance_p'], stated=True)}"
    if side < 1:
        relation = "worse" if side < 0 else "not shown to be better"
        return "chance", f"{name} is {relation} than {reference} in {people} ({figure})."

    within = own["within_sites"]
    if within is None:
        return "above_chance", f"{name} is better than {reference} in {people} ({figure})."
    doubt = f"Its result over all {people} ({figure}) may come from telling the sites apart."
    if within["value"] is None:
        return (
            "undecided",
            f"{name} cannot be judged within sites, as no site has people who differ in the label. {doubt}",
        )
    inside = f"{title(metrics, association)} {stated(metrics, within, association)}"
    if side_of_chance(metrics, within, within["p"]) < 1:
        return "chance", f"Within sites, {name} is not shown to beat chance ({inside}). {doubt}"
    return "above_chance", f"{name} is better than {reference} in {people} ({figure}), and within sites ({inside})."


def _against_baseline(metrics: Metrics, outcome: str) -> tuple[str, str]:
    best = metrics["best_baseline"]
    row, comparison = metrics["models"][best], metrics["comparisons"][best]
    rival, figures = f"the best baseline, {best}", f"{title(metrics)} {stated(metrics, comparison['other'])}"
    if row["needs_more"]:
        rival += ", which reads more at test time"
    if comparison["people"] < metrics["tested"]["people"]:
        rival += f", in the {counted(comparison['people'], 'person')} with {listed(row['scored_on'])}"
        figures += f", where {metrics['model']} has {stated(metrics, comparison['own'])}"
    if outcome != "above_chance":
        return outcome, f"For {rival}, the result is {title(metrics)} {stated(metrics, row[metrics['measure']])}."
    if comparison["difference"] == {"value": 0, "low": None, "high": None}:
        return "no_better", f"It is no better than {rival}: their results are the same."
    outcome, relation = {
        1: ("better", "It beats"),
        0: ("no_better", "It is not shown to be better than"),
        -1: ("worse", "It is worse than"),
    }[comparison["direction"]]
    return outcome, f"{relation} {rival} ({figures}; {evidence(metrics, comparison)}){unconfirmed(comparison)}."


def unconfirmed(comparison: Metrics) -> str:
    """A clause for a difference that is shown over all people but not within sites, and otherwise nothing."""
    if shown_sign(comparison) and not comparison["direction"]:
        return ", as the difference is not confirmed within sites"
    return ""


def added_value_sentence(metrics: Metrics) -> str:
    """What the views add to the covariates. A gain is credited to them by name, as not every view need be a scan."""
    test = metrics["added_value"]
    views = metrics["models"][metrics["model"]]["scored_on"]
    claim = {
        1: f"Reading {listed(views)} adds to the covariates",
        0: "Imaging adds nothing to the covariates that these data can show",
        -1: "Imaging adds nothing to the covariates, and makes the result worse",
    }[test["direction"]]
    if test["direction"] == 0 and advantage(metrics, test) > NOTABLE_GAIN * abs(test["other"] or 0):
        claim = "These data do not settle whether imaging adds to the covariates"
    if not metrics["resamples"]:
        claim = "There are too few people to tell whether imaging adds to the covariates"
    figures = f"{title(metrics)} {stated(metrics, test['own'])} with it and {stated(metrics, test['other'])} without"
    return f"{claim} ({figures}; {evidence(metrics, test)}){unconfirmed(test)}."


def adjustment_sentence(metrics: Metrics) -> str:
    """The result with the confounds' effect removed, and without."""
    removed, unadjusted = listed(metrics["adjustment"]["confounds"]), metrics["adjustment"]["unadjusted"]
    if unadjusted is None:
        return f"The effect of {removed} was removed from every view."
    test = metrics["comparisons"][unadjusted]
    return (
        f"{metrics['measures'][metrics['measure']]['title']} is {stated(metrics, test['own'])} with the effect of "
        f"{removed} removed, and {stated(metrics, test['other'])} with it left in ({evidence(metrics, test)})."
    )
