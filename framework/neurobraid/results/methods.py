"""The statistics of one run, in prose for a paper. It cites as ``[@key]``."""

from collections.abc import Iterator

from neurobraid.results.verdict import Metrics, the_measure
from neurobraid.results.wording import counted, listed


def statistical_methods(metrics: Metrics) -> Iterator[str]:
    """Sentences that are true of these metrics."""
    yield from _harmonisation(metrics)
    yield from _measures(metrics)
    if metrics["resamples"]:
        yield from _inference(metrics)
    if metrics["adjustment"] and any(test["adjusted"] for test in metrics["adjustment"]["tests"]):
        yield (
            f"To test whether the predictions still depended on {listed(metrics['adjustment']['confounds'])} given "
            "the label [@spisak2022], we used a partial F test on their ranks."
        )
    if metrics["permutation"]:
        statistic, count = metrics["permutation"]["description"].rstrip("."), metrics["permutation"]["count"]
        yield f"A permutation test of {statistic} used {counted(count, 'permutation')} [@ojala2010]."


def _harmonisation(metrics: Metrics) -> Iterator[str]:
    counts = metrics["harmonisation"]
    if counts is None:
        return
    fitted = "ComBat [@johnson2007] was fitted to the sites of each training fold"
    if counts["harmonised"] == counts["tested"]:
        yield f"{fitted}, and applied unchanged to its test scans."
    elif counts["harmonised"]:
        yield (
            f"{fitted}, and applied to {counts['harmonised']:,} of the {counted(counts['tested'], 'test visit')}; "
            "the others' sites had too few people in training."
        )
    else:
        yield f"{fitted}. No test scan was harmonised, as no tested site had enough people in training."


def _measures(metrics: Metrics) -> Iterator[str]:
    own = metrics["models"][metrics["model"]]
    if len(metrics["classes"]) > 2:
        yield "Each class was set against the rest, and the classes were averaged."
    if "auc" in own:
        yield "The AUC was computed from probabilities, and calibration by logistic regression on their log-odds."
    if "guess" in own:
        yield "Errors were set against those of giving everyone the mean of the training people."
    if own.get("horizon"):
        start, end = own["horizon"]
        yield (
            "We computed Harrell's C [@harrell1982], and with inverse probability of censoring weights, Uno's C "
            f"[@uno2011] up to time {end:g}, and the time-dependent AUC and the integrated Brier score [@graf1999] "
            f"from time {start:g} to {end:g}."
        )
    if len({fold["fold"] for fold in own["folds"]}) > 1:
        if metrics["auc_basis"] == "folds":
            yield f"We averaged {the_measure(metrics)} over test folds, and pooled the folds for the other measures."
        else:
            yield "All measures were pooled over test folds."
    if metrics["tested"]["visits"] > metrics["tested"]["people"]:
        yield "Each person had equal weight, shared among their visits."
    if len({fold["repeat"] for fold in own["folds"]}) > 1:
        yield "Repeats were scored apart, and averaged."


def _inference(metrics: Metrics) -> Iterator[str]:
    formula = "DeLong's formula [@delong1988]" if metrics["classes"] else "the infinitesimal jackknife"
    strata = " within classes" if metrics["classes"] else ""
    yield (
        f"For 95% intervals, the standard error of {the_measure(metrics)} came from {formula}, clustered by person, "
        f"and those of other measures from {metrics['resamples']:,} bootstrap resamples of people{strata}."
    )
    if "correlation" in metrics["measures"]:
        yield "Intervals of errors were taken on the log scale, and those of correlations on Fisher's."
    else:
        yield (
            f"Intervals of {the_measure(metrics)} and of other shares were Wilson's, at the sample size that those "
            "errors imply."
        )
    tested = [one for one in metrics["comparisons"].values() if one["p"] is not None]
    if tested:
        yield "Models were compared by paired t-tests on each person's influence, with Holm's adjustment [@holm1979]."
    if any(one["people"] < metrics["tested"]["people"] for one in tested):
        yield "Where people lacked a baseline's input, the comparison was made among those who had it."
    if metrics["validation"] == "internal":
        yield (
            f"To allow for the overlap of training sets, variances were multiplied by {metrics['overlap']:.2f}, and "
            "degrees of freedom divided by it. That is one plus the ratio of all people tested to the people in a "
            "training fold, after Nadeau and Bengio [@nadeau2003]."
        )
    if metrics["models"][metrics["model"]]["within_sites"]:
        yield "A result was claimed only if it also held when people were compared within their own site."
