"""The tables of how well the models did, for a cross-validation and an external validation alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from neurobraid.report import cells, curves, pages
from neurobraid.report.cells import Cell
from neurobraid.report.gallery import Gallery
from neurobraid.report.participants import makeup, people_by_site
from neurobraid.results.wording import counted

if TYPE_CHECKING:
    from neurobraid.results.result import Result

CALIBRATION = ("brier", "calibration_slope", "calibration_intercept", "bias", "interval_width")
"""The measures that get a table of their own."""
LISTED_FOLDS = 50

_Metrics = Mapping[str, Any]


def tiles(metrics: _Metrics) -> list[tuple[str, Cell]]:
    """The model's headline measures, each with its title."""
    own = metrics["models"][metrics["model"]]
    return [(_title(metrics, key), _estimate(metrics, own, key)) for key in _headline(metrics)]


def performance(gallery: Gallery, result: Result) -> Iterator[Markup]:
    """The blocks of the section on performance."""
    metrics = result.metrics
    further = [key for key in metrics["measures"] if key not in _headline(metrics)]
    if not _averages_folds(metrics):  # The headline is then the pooled figure.
        further = [key for key in further if not key.startswith("pooled")]
    calibration = [key for key in further if key in CALIBRATION]
    yield _measures(gallery, metrics, "Performance on people who were held out", _headline(metrics), _reading(metrics))
    yield from _beside_internal(gallery, metrics)
    yield from _operating_point(metrics)
    yield from curves.performance_figures(gallery, result)
    yield from _comparisons(gallery, metrics)
    yield _measures(gallery, metrics, "Calibration", calibration, _calibration_reading(metrics))
    others = [key for key in further if key not in CALIBRATION]
    yield _measures(gallery, metrics, "Further measures", others, "A dash marks what these data leave undefined.")
    yield from _by_class(gallery, metrics)
    yield from _risk_groups(gallery, metrics)
    yield from _by_fold(gallery, metrics)
    yield from _added_value(gallery, metrics)
    if metrics["permutation"]:
        yield pages.heading("Permutation test")
        yield curves.permutations(gallery, metrics["permutation"])


def subgroups(gallery: Gallery, result: Result) -> Iterator[Markup]:
    """The blocks of the section on sites, covariates and confounds. There may be none."""
    metrics = result.metrics
    yield from _adjustment(gallery, metrics)
    yield from _each_alone(gallery, metrics)
    yield from people_by_site(gallery, result)
    yield from _within_sites(gallery, metrics)
    for name, groups in [("site", metrics["by_site"]), *metrics["by_covariate"].items()]:
        if groups:
            yield _by_group(gallery, metrics, name, groups)


def _headline(metrics: _Metrics) -> list[str]:
    return [key for key, about in metrics["measures"].items() if about["headline"]]


def _title(metrics: _Metrics, key: str | None = None) -> str:
    return metrics["measures"][key or metrics["measure"]]["title"]


def _digits(metrics: _Metrics, key: str | None = None) -> int:
    return metrics["measures"][key or metrics["measure"]]["digits"]


def _estimate(metrics: _Metrics, row: _Metrics, key: str) -> Cell:
    return cells.estimate(row.get(key), _digits(metrics, key))


def _model(metrics: _Metrics, name: str) -> Cell:
    row = metrics["models"][name]
    look = "text own" if name == metrics["model"] else "text"
    return Cell(
        f"{name}\N{NO-BREAK SPACE}†" if row["needs_more"] else name, row["role"], {"": name, "role": row["role"]}, look
    )


def _reading(metrics: _Metrics) -> str:
    models, classes = metrics["models"], metrics["classes"]
    sentences = [f"{counted(metrics['tested']['people'], 'person')} were tested ({makeup(metrics['tested'])})."]
    if metrics["resamples"]:
        sentences.append("Below each estimate is its 95% interval.")
    if len(classes) == 2:
        sentences.append(f"The positive class is {classes[1]}.")
    elif classes:
        sentences.append("Each class is set against the rest, and the classes are averaged.")
    if _averages_folds(metrics):
        sentences.append(f"The column {_title(metrics)} is the mean over test folds.")
    guess = models[metrics["model"]].get("guess")
    if guess:
        error = cells.rounded(guess["mae"]["value"], _digits(metrics))
        sentences.append(f"Guessing the training mean for everyone gives an MAE of {error}.")
    reference = models[metrics["model"]].get("reference_brier")
    if reference:
        score = cells.rounded(reference["value"])
        sentences.append(f"A lower Brier score is better; one Kaplan-Meier curve for everyone scores {score}.")
    if len({row["people"] for row in models.values()}) > 1:
        sentences.append("A row is scored only on the people who have what it reads.")
    if any(row["needs_more"] for row in models.values()):
        sentences.append(f"† Reads something at test time that {metrics['model']} does not.")
    return " ".join(sentences)


def _averages_folds(metrics: _Metrics) -> bool:
    folds = metrics["models"][metrics["model"]]["folds"]
    return metrics["auc_basis"] == "folds" and len({fold["fold"] for fold in folds}) > 1


def _calibration_reading(metrics: _Metrics) -> str:
    slope = "A slope of 1 is ideal; below 1, the predictions are too extreme."
    if len(metrics["classes"]) > 2:
        return f"A lower Brier score is better; it is summed over the classes. {slope}"
    if metrics["classes"]:
        return f"A lower Brier score is better. {slope} An intercept of 0 is ideal; below 0, they are too high."
    return f"{slope} An error is the prediction less the true value."


def _measures(gallery: Gallery, metrics: _Metrics, title: str, keys: list[str], about: str) -> Markup:
    keys = [key for key in keys if any(row[key]["value"] is not None for row in metrics["models"].values())]
    if not keys:
        return Markup()
    rows = [
        [_model(metrics, name), cells.count(row["people"]), *(_estimate(metrics, row, key) for key in keys)]
        for name, row in metrics["models"].items()
    ]
    header = ["Model", "People", *(_title(metrics, key) for key in keys)]
    return gallery.table(title.partition(" on ")[0], title, header, rows, about)


def _beside_internal(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    internal, own = metrics.get("internal"), metrics["models"][metrics["model"]]
    if not internal:
        if metrics["validation"] == "external":
            yield pages.note("The bundle holds no figures from a cross-validation to set beside these.")
        return
    drops = metrics["drops"]
    rows = [
        [
            _title(metrics, key),
            _estimate(metrics, own, key)._replace(look="bad" if key in drops else ""),
            _estimate(metrics, internal["measures"], key),
        ]
        for key in metrics["measures"]
        if key in internal["measures"] and not key.startswith("pooled")
        if own[key]["value"] is not None or internal["measures"][key]["value"] is not None
    ]
    about = f"The internal figures come from the cross-validation in {counted(internal['people'], 'person')}."
    if drops:
        about += " A figure in bold is clearly worse here."
    yield gallery.table("internal", "Beside the internal validation", ["Measure", "External", "Internal"], rows, about)


def _operating_point(metrics: _Metrics) -> Iterator[Markup]:
    point = metrics["operating_point"]
    if point:
        sensitivity, specificity = (cells.stated(point[key]) for key in ("sensitivity", "specificity"))
        yield pages.note(
            f"The threshold was chosen on training people, for a {point['measure']} of {point['target']:g}. In the "
            f"people held out, it gave a sensitivity of {sensitivity} and a specificity of {specificity}.",
            look="",
        )


def _difference(metrics: _Metrics, comparison: _Metrics) -> list[Cell]:
    difference = cells.estimate(comparison["difference"], _digits(metrics), signed=True)
    return [cells.count(comparison["people"]), difference, cells.p_value(comparison["p"])]


def _comparisons(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    if not metrics["comparisons"]:
        return
    verdicts = {1: "the model is better", 0: "no difference shown", -1: "the model is worse"}
    rows = [
        [_model(metrics, name), *_difference(metrics, one), cells.p_value(one["p_holm"]), verdicts[one["direction"]]]
        for name, one in metrics["comparisons"].items()
    ]
    header = ["Compared with", "People", f"Difference in {_title(metrics)}", "p", "Adjusted p", "Finding"]
    sign = "positive" if metrics["measures"][metrics["measure"]]["higher_is_better"] else "negative"
    about = (
        f"On the people whom both scored. A {sign} difference favours {metrics['model']}. Holm's method adjusts p "
        "among the rows of one role. A dash marks a test with too few people, or with no variation to test."
    )
    yield gallery.table("comparisons", f"Paired comparisons with {metrics['model']}", header, rows, about)


def _by_class(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    if len(metrics["classes"]) > 2:
        keys = ("pooled_auc", "sensitivity", "specificity", "precision", "f1")
        by_class = metrics["models"][metrics["model"]]["by_class"]
        rows = [[name, *(_estimate(metrics, row, key) for key in keys)] for name, row in by_class.items()]
        header = ["Class", *(_title(metrics, key) for key in keys)]
        yield gallery.table("classes", "Each class against the rest", header, rows, f"For {metrics['model']}.")


def _risk_groups(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    groups = (metrics.get("risk_groups") or {}).get("groups")
    if groups:
        places = cells.decimals(one["median_time"] for one in groups)
        rows = [
            [one["name"], *map(cells.count, (one["people"], one["events"])), cells.number(one["median_time"], places)]
            for one in groups
        ]
        about = "A dash marks a group whose curve does not fall to one half."
        yield gallery.table("risk-groups", "Groups by risk", ["Group", "People", "Events", "Median time"], rows, about)


def _by_fold(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    folds, key = metrics["models"][metrics["model"]]["folds"], metrics["measure"]
    if len(folds) > LISTED_FOLDS:
        yield pages.note(f"The result in each of the {len(folds)} test folds is in metrics.json.")
    if not 1 < len(folds) <= LISTED_FOLDS:
        return
    names = [name for name in (metrics["model"], metrics["best_baseline"]) if name is not None]
    scores = [{(one["repeat"], one["fold"]): one[key] for one in metrics["models"][name]["folds"]} for name in names]
    repeated = len({fold["repeat"] for fold in folds}) > 1
    rows = [
        [
            f"{fold['fold']}, repeat {fold['repeat']}" if repeated else fold["fold"],
            cells.count(fold["people"]),
            *(cells.number(own.get((fold["repeat"], fold["fold"])), _digits(metrics)) for own in scores),
        ]
        for fold in folds
    ]
    yield gallery.table("folds", f"{_title(metrics)} in each test fold", ["Fold", "People", *names], rows)


def _added_value(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    added = metrics["added_value"]
    if added:
        yield pages.heading("Added value")
        yield pages.note(added["sentence"], look="")
        both = [cells.number(added[side], _digits(metrics)) for side in ("own", "other")]
        header = ["Measure", "With the views", "Covariates alone", "People", "Difference", "p"]
        rows = [[_title(metrics), *both, *_difference(metrics, added)]]
        about = f"The rows {added['with']} and {added['without']}, on the people whom both scored."
        yield gallery.table("added-value", "What the views add to the covariates", header, rows, about)


def _adjustment(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    adjustment = metrics["adjustment"]
    if not adjustment:
        return
    yield pages.note(adjustment["sentence"], look="")
    sides = {"adjusted": ("Confounds removed", metrics["model"]), "unadjusted": ("Left in", adjustment["unadjusted"])}
    sides = {side: (title, name) for side, (title, name) in sides.items() if name is not None}
    keys = _headline(metrics)
    rows = [
        [title, *(_estimate(metrics, metrics["models"][name], key) for key in keys)] for title, name in sides.values()
    ]
    header = ["Views", *(_title(metrics, key) for key in keys)]
    yield gallery.table("adjustment", "With and without the removal of confounds", header, rows)
    tests = []
    for test in adjustment["tests"]:
        for side, (title, _) in sides.items():
            found = test[side] or {}
            figures = cells.number(found.get("partial_r2")), cells.p_value(found.get("p_holm"))
            tests.append([test["name"], title, *figures, _finding(found.get("carries"), found.get("p_holm"))])
    header = ["Confound", "Views", "Partial R²", "Adjusted p", "Carried"]
    about = "The share of the predictions' variance that the confound explains, among people with the same label."
    yield gallery.table("confound-tests", "Do the predictions still carry the confound?", header, tests, about)


def _finding(found: bool | None, p: float | None) -> Cell | str:
    if found:
        return Cell("yes", look="text bad")
    return "too few to tell" if p is None else "no evidence"


def _each_alone(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    if not metrics["confounds"]:
        return
    association, rows = metrics["association"], []
    for one in metrics["confounds"]:
        figures = cells.count(one["people"]), cells.number(one["alone"]["value"]), cells.p_value(one["p_holm"])
        rows.append([one["name"], *figures, _finding(one["predicts_label"], one["p_holm"])])
    about = (
        "On each person's first visit. The figure is cross-validated, so a variable that is unrelated to the label "
        f"tends to score below chance ({association['chance']:g}). The p-values test for an association with the label."
    )
    header = ["Variable", "People", association["title"], "Adjusted p", "Predicts the label"]
    yield gallery.table("variables", "Each variable alone as a predictor of the label", header, rows, about)


def _within_sites(gallery: Gallery, metrics: _Metrics) -> Iterator[Markup]:
    rows = [
        [_model(metrics, name), cells.estimate(within), cells.p_value(within["p"])]
        for name, row in metrics["models"].items()
        if (within := row["within_sites"])
    ]
    if rows:
        header = ["Model", metrics["association"]["title"], "p against chance"]
        about = "People are compared only with others from their own site, so a site's signature earns nothing."
        yield gallery.table("within-sites", "Performance within sites", header, rows, about)


def _by_group(gallery: Gallery, metrics: _Metrics, name: str, groups: _Metrics) -> Markup:
    """Where the headline is a mean over folds, that and the pooled figure stand side by side."""
    own, main = metrics["models"][metrics["model"]], metrics["measure"]
    titles = {key: _title(metrics, key) for key in _headline(metrics)}
    everyone = dict(own)
    about = "A dash marks what a group is too small for."
    if _averages_folds(metrics):
        titles = {"fold_mean": f"{titles[main]}, mean over folds", **titles, main: f"{titles[main]}, pooled"}
        everyone |= {"fold_mean": own[main], main: own[f"pooled_{main}"]}
        about += " The mean over folds is the headline's definition; pooling ranks all folds' scores together."
    if any(row["worse"] for row in groups.values()):
        about += " A figure in bold is clearly worse than in the other groups."

    def figures(row: _Metrics) -> Iterator[Cell]:
        yield cells.count(row["people"])
        for key in titles:
            cell = cells.estimate(row[key], _digits(metrics, main if key == "fold_mean" else key))
            yield cell._replace(look="bad" if key in row.get("worse", ()) else "")

    rows = [[value or "not recorded", *figures(row)] for value, row in groups.items()]
    rows.append([Cell("All", look="text own"), *figures(everyone)])
    return gallery.table(f"by-{name}", f"Results by {name}", [name, "People", *titles.values()], rows, about)
