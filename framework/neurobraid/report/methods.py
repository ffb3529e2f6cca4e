"""The study's methods in prose for a paper. Modalities, models and statistics each supply their own sentences."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from neurobraid.contracts import Kind
from neurobraid.files import write_text
from neurobraid.report import citations, pages
from neurobraid.report.gallery import Gallery
from neurobraid.report.participants import makeup
from neurobraid.report.rankings import score_words
from neurobraid.results.records import EXPLAINED_VISITS
from neurobraid.results.wording import counted, listed

if TYPE_CHECKING:
    from neurobraid.results.result import Result

NAMED_FEATURES = 20
TASK_LOSSES = {
    "classification": "the cross entropy loss",
    "regression": "the squared error",
    "survival": "Cox's negative log partial likelihood",
}
"""What a model's default loss, ``cross_entropy``, is in each task."""
ATLASES = {
    **{f"schaefer{size}": f"Schaefer's atlas of {size} cortical parcels [@schaefer2018]" for size in (100, 200, 400)},
    "cerebra": "the CerebrA atlas [@manera2020]",
    "cerebra_deep": "the deep nuclei of the CerebrA atlas [@manera2020]",
}
CALIBRATIONS = {
    "classification": "Probabilities were calibrated by Platt scaling [@platt1999] of held-out scores",
    "regression": "Held-out scores gave a linear recalibration and a 90% conformal interval [@lei2018]",
    "survival": "Survival curves came from Breslow's estimate of the baseline hazard [@breslow1974]",
}


def methods(gallery: Gallery, result: Result) -> list[Markup]:
    """The section's blocks. It also writes ``methods.txt`` and ``references.bib``."""
    views = [_view(result, name) for name in result.views]
    later = (_model, _rivals, _validation, _explanations, _statistics)
    sections = _people(result), *views, *(section(result) for section in later)
    prose = [" ".join(filter(None, sentences)) for sentences in sections]
    paragraphs, cited = citations.cite(list(filter(None, prose)), result.citations)
    references = sorted(map(citations.reference, cited.values()), key=str.casefold)
    write_text(gallery.folder / "methods.txt", "\n\n".join([*paragraphs, "References", "\n".join(references)]) + "\n")
    write_text(gallery.folder / "references.bib", "\n\n".join(cited.values()) + "\n")
    return [
        *(pages.note(paragraph, "prose") for paragraph in paragraphs),
        pages.part("files", "To paste:", ["methods.txt", "references.bib"]),
        pages.heading("References"),
        pages.part("bullets", references, "references"),
    ]


def _clause(sentence: str) -> str:
    """A sentence, to stand within another."""
    return re.sub(r"^[A-Z](?=[a-z-]* )", lambda letter: letter[0].lower(), sentence).rstrip(".")


def _words(name: object) -> str:
    return str(name).replace("_", " ")


def _quoted(names: Any) -> str:
    return listed(f'"{name}"' for name in names)


def _people(result: Result) -> Iterator[str]:
    cohort, sites, task = result.metrics["cohort"], result.visits["site"].nunique(), result.task
    visits = f" with {counted(cohort['visits'], 'visit')}" if cohort["visits"] > cohort["people"] else ""
    origin = f" from {sites} sites" if sites > 1 else ""
    label = _words(result.settings.get("label", "label"))
    if task == "classification":
        yield f"We analysed {counted(cohort['people'], 'person')} ({makeup(cohort)}){visits}{origin}."
        if len(result.classes) == 2:
            yield f"The positive class was {result.classes[1]}."
    else:
        yield f"We analysed {counted(cohort['people'], 'person')}{visits}{origin}."
        kind = ", a right-censored time to an event" if task == "survival" else ""
        yield f'The outcome was "{label}"{kind} ({makeup(cohort)}).'
    if result.excluded:
        yield f"That was after excluding {counted(len(set(result.excluded)), 'person')}."
    if len(result.covariates.columns):
        covariates = listed(map(_words, result.covariates), 40)
        yield f"As covariates, for comparison with the model and to define subgroups, we used {covariates}."


def _view(result: Result, name: str) -> Iterator[str]:
    shape, present = result.views[name], result.present[name].to_numpy()
    size = " by ".join(map(str, shape.size[1:]))
    forms = {
        Kind.MATRIX: f"a connectome of {counted(shape.size[0], 'region')}",
        Kind.IMAGE: f"an image of {size} pixels",
        Kind.VOLUME: f"a volume of {size} voxels in MNI space",
        Kind.VECTOR: f"a set of {counted(shape.size[0], 'feature')}",
    }
    yield f'The input "{name}" was {forms[shape.kind]}.'
    columns = dict.fromkeys(_words(feature.partition("=")[0]) for feature in shape.names)
    if shape.kind is Kind.VECTOR and 0 < len(columns) <= NAMED_FEATURES:
        yield f"It was made from {listed(columns, NAMED_FEATURES)}."
    if shape.kind is not Kind.VOLUME:
        yield from _atlas(result, name)
    yield result.methods.get(name, "")
    lacking = int((~present).sum())
    if lacking:
        yield f"This input was missing in {counted(lacking, 'visit')}, which {'were' if lacking > 1 else 'was'} kept."
    if shape.kind is Kind.VECTOR:
        gaps = int(result.features[name][present].isna().any(axis=1).sum()) if name in result.features else 0
        filled = f", and gaps in {counted(gaps, 'visit')} were filled with the training mean" if gaps else ""
        yield f"Its features were standardised{filled}."


def _atlas(result: Result, view: str) -> Iterator[str]:
    """Only where the run itself laid the atlas over a scan."""
    if any(scan.view == view and scan.record.atlas_space is not None for scan in result.scans):
        given = result.settings.get("views", {}).get(view, {}).get("atlas") or result.settings.get("atlas") or []
        parts = [given] if isinstance(given, str) else given
        names = [ATLASES.get(str(part).casefold(), "an atlas that we supplied") for part in parts]
        if names:
            yield f"Its regions came from {listed(dict.fromkeys(names))}."


def _model(result: Result) -> Iterator[str]:
    own = result.rows[0]
    yield from result.model_methods or [f"The model was {_clause(own.description)}."]
    if any(insight.facts.get("epochs") for insight in result.insights):
        yield from _training(result)
    teachers = [view for view in result.views if view not in own.scored_on]
    if teachers:
        yield f"For testing, the model read only {_quoted(own.scored_on)}; {_quoted(teachers)} served only to train."


def _training(result: Result) -> Iterator[str]:
    given, optimiser = result.settings.get("optimizer"), "AdamW [@loshchilov2019]"
    if given:
        target = given.get("_target_", "") if isinstance(given, Mapping) else str(given)
        optimiser = next(iter(re.findall(r"(?:^|\.)([A-Z]\w+)", target)), "one that we supplied")
    yield f"The optimiser was {optimiser}."
    losses = []
    for name, loss in result.settings.get("losses", {}).items():
        weight = loss.get("weight", 1) if isinstance(loss, Mapping) else loss
        if weight:
            words = TASK_LOSSES[result.task] if name == "cross_entropy" else f"the {_words(name)} loss"
            losses.append(f"{words} (weight {weight:g})")
    if losses:
        yield f"It minimised {'the sum of ' if len(losses) > 1 else ''}{listed(losses)}."
    if len(losses) > 1 and result.task != "classification":
        yield f"For this outcome, {TASK_LOSSES[result.task]} took the place of any cross entropy."
    if len(losses) > 1 and len(result.views) == 1:
        yield "As there was one input, any loss that compares two inputs was 0."
    if result.settings.get("init_from"):
        yield "Training started from the weights of an earlier model."


def _rivals(result: Result) -> Iterator[str]:
    tested = [row for row in result.rows if row.name in result.metrics["models"]]
    inputs: dict[str, list[tuple[str, ...]]] = {}
    for row in tested:
        if row.role == "baseline":
            inputs.setdefault(_clause(row.description), []).append(row.scored_on)
    if inputs:
        yield "Baselines were fitted and tested on the same folds."
    for number, (kind, sets) in enumerate(inputs.items()):
        yield f"{'Another' if number else 'One'} was {kind}."
        fits = [f"to {_quoted(views)} together" if len(views) > 1 else f"to {_quoted(views)}" for views in sets]
        if sets != [("covariates",)] and len(result.views) > 1:
            yield f"It was fitted {listed(fits)}."
    ablations = [_words(row.name) for row in tested if row.role == "ablation"]
    if ablations:
        yield f"We also scored {counted(len(ablations), 'ablation')} of the model: {_quoted(ablations)}."
    if result.metrics["added_value"]:
        yield "To measure added value, the inputs with the covariates were compared with the covariates alone."


def _validation(result: Result) -> Iterator[str]:
    given, metrics = result.settings, result.metrics
    folds = metrics["models"][metrics["model"]]["folds"]
    repeats, count = len({fold["repeat"] for fold in folds}), len({fold["fold"] for fold in folds})
    if count == 1:
        parts = " " + ":".join(f"{share:g}" for share in given["split"]) if given.get("split") else ""
        design = f"one{parts} split into training, validation and test sets"
    elif isinstance(given.get("folds"), str):
        design = f'cross-validation that held out each of the {count} values of "{_words(given["folds"])}" in turn'
    else:
        design = f"stratified {count}-fold cross-validation"
    if repeats > 1:
        design += f", repeated {repeats} times"
    yield f"Performance was estimated by {design}, with all of a person's visits in one part."
    if given.get("confounds"):
        confounds = listed(map(_words, given["confounds"]))
        yield f"The effect of {confounds} was regressed out of every input, with weights from the training people."
    yield f"{CALIBRATIONS[metrics['task']]}, within each training fold."
    if "gap" in result.predictions:
        yield "The trend of the gap between predicted and true values was fitted there too, and removed [@smith2019]."
    point = metrics["operating_point"]
    if point:
        yield f"The threshold was chosen on held-out training people, for a {point['measure']} of {point['target']:g}."
    elif len(result.classes) == 2:
        yield f"The threshold for {result.classes[1]} was its share of the training people."
    elif result.classes:
        yield "The predicted class was the one most probable relative to its share of the training people."
    yield "No fitted step saw the test people."


def _explanations(result: Result) -> Iterator[str]:
    if not any(insight.effects for insight in result.insights):
        return
    score = score_words(result.task, result.classes, _words(result.settings.get("label", "label")))["score"]
    yield (
        f"To explain the model, we multiplied the gradient of the {score} by each input's distance from its training "
        "mean. An input's effect was the mean absolute value of that product in the test visits."
    )
    if result.predictions.groupby(["model", "repeat", "fold"]).size().max() > EXPLAINED_VISITS:
        yield f"A random sample of at most {EXPLAINED_VISITS} visits in each fold was used."
    if len(result.classes) > 2:
        yield "Each class was set against the geometric mean of the others, and the classes' effects were averaged."
    if any(result.views[view].kind is Kind.MATRIX for view in result.rows[0].scored_on if view in result.views):
        yield "A region of a connectome was credited with half of the effect of each of its edges."
    if len(result.insights) > 1:
        yield "Effects were averaged over folds, and given a direction only where all folds agreed."


def _statistics(result: Result) -> Iterator[str]:
    yield from result.statistical_methods
    yield f"The software was neurobraid {version('neurobraid')}, on MONAI {version('monai')} [@cardoso2022]."
