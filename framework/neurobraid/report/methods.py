"""The study's methods in prose, written from its settings, and what a reader needs to repeat it."""

import platform
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from importlib.metadata import PackageNotFoundError, version
from inspect import getdoc
from pathlib import PurePath, PureWindowsPath
from statistics import median
from typing import Any

from neurobraid.contracts import Connectome, Kind
from neurobraid.evaluation.splits import VALIDATION_SHARE
from neurobraid.host import installed
from neurobraid.results import correction
from neurobraid.results.records import Findings
from neurobraid.results.wording import counted, listed

LIBRARIES = (
    *("neurobraid", "monai", "torch", "pytorch-ignite", "torch-geometric", "scikit-learn", "numpy", "scipy"),
    *("pandas", "nibabel", "nilearn", "pydicom", "simpleitk", "matplotlib"),
)
LOCAL = ("title", "cohort", "output_dir", "cache_dir", "exclude")
"""Settings that say where things are, or who was left out, and not what was done."""


def spelt(value: Any) -> str:
    """A setting as text. Of a path, only the last name is kept."""
    if isinstance(value, Mapping):
        pairs = ", ".join(f"{key}: {spelt(one)}" for key, one in value.items() if one not in (None, [], {}))
        return f"{{{pairs}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(spelt, value))}]"
    if isinstance(value, str | PurePath):
        path = PureWindowsPath(value)  # It reads both kinds of slash.
        return path.name if path.root or isinstance(value, PurePath) or str(value).startswith("~") else str(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def settings(findings: Findings) -> Iterator[tuple[str, str]]:
    """Each setting that has a value, with a row for each view."""
    for key, value in findings.settings.items():
        if key == "views":
            yield from ((f"views: {view}", spelt(one)) for view, one in value.items())
        elif key not in LOCAL and value not in (None, [], (), {}) and (key != "atlas" or _used_atlas(findings)):
            yield key, spelt(value)


def versions() -> Iterator[tuple[str, str]]:
    yield "Python", platform.python_version()
    for library in LIBRARIES:
        try:
            yield library, version(library)
        except PackageNotFoundError:
            continue


def _used_atlas(findings: Findings) -> bool:
    return findings.atlas is not None or any(scan.record.atlas_space is not None for scan in findings.scans)


def _clause(sentence: str) -> str:
    """A sentence, to follow a colon or stand in brackets."""
    return re.sub(r"^[A-Z](?=[a-z-]* )", lambda letter: letter[0].lower(), sentence).rstrip(".")


def _view(findings: Findings, name: str) -> Iterator[str]:
    """What the view is, and the rules that were applied to every one of its scans."""
    shape, given = findings.views[name], findings.settings.get("views", {}).get(name, {})
    form = {
        Kind.MATRIX: f"a connectome of {counted(shape.size[0], 'region')}",
        Kind.IMAGE: f"an image of {' by '.join(map(str, shape.size[1:]))} pixels",
    }.get(shape.kind, f"a set of {counted(shape.size[0], 'feature')}")
    if shape.kind == Kind.VECTOR and shape.names:
        form += f" ({listed(shape.names, 20)})"
    if given.get("connectome"):
        offer = installed().offered(Connectome).get(builder := _name(given["connectome"]))
        summary = " ".join(((offer and getdoc(offer.plugin)) or "").split("\n\n")[0].split())
        form += f": {_clause(summary) or builder}"
    modality = _name(given.get("modality", name))
    source = f" (modality {modality})" if modality != name else ""
    lacking = (~findings.present[name]).sum()
    yield f'The view "{name}"{source} was {form}.'
    scans = [scan for scan in findings.scans if scan.view == name]
    notes = Counter(note for scan in scans for note in dict.fromkeys(scan.record.notes))
    yield from (note for note, count in notes.items() if count == len(scans))
    if lacking:
        yield f"This view was missing in {counted(lacking, 'visit')}, which {'were' if lacking > 1 else 'was'} kept."
    if shape.kind == Kind.VECTOR:
        table = findings.features.get(name)
        gaps = 0 if table is None else table[findings.present[name].to_numpy()].isna().any(axis=1).sum()
        filled = f", and gaps in {counted(gaps, 'visit')} were filled with the training mean" if gaps else ""
        yield f"Features were standardised{filled}."


def _name(plugin: Any) -> str:
    return spelt(plugin.get("name", plugin) if isinstance(plugin, Mapping) else plugin)


def _data(findings: Findings, metrics: Mapping[str, Any]) -> Iterator[str]:
    cohort, sites = metrics["cohort"], findings.visits["site"].nunique()
    classes = listed(f"{count:,} {name}" for name, count in cohort["classes"].items())
    visits = f" with {counted(cohort['visits'], 'visit')}" if cohort["visits"] > cohort["people"] else ""
    origin = f" from {sites} sites" if sites > 1 else ""
    yield f"We analysed {counted(cohort['people'], 'person')} ({classes}){visits}{origin}."
    if findings.excluded:
        yield f"That was after excluding {counted(len(set(findings.excluded)), 'person')}."
    for name in findings.views:
        yield from _view(findings, name)
    if _used_atlas(findings) and (atlas := findings.settings.get("atlas")):
        space = f" in {findings.atlas_space} space" if findings.atlas_space else ""
        yield f"Regions came from the atlas {spelt(atlas)}{space}."


def _training(findings: Findings) -> Iterator[str]:
    if not (epochs := correction.fact(findings, correction.EPOCHS)):
        return
    given = findings.settings
    weights = {
        name: one.get("weight", 1) if isinstance(one, Mapping) else one for name, one in given.get("losses", {}).items()
    }
    losses = [f"{name} loss (weight {weight:g})" for name, weight in weights.items() if weight]
    start = ", starting from the weights of an earlier bundle" * bool(given.get("init_from"))
    yield f"The network was trained with AdamW{f' on the {listed(losses)}' * bool(losses)}{start}."
    if losses[1:] and len(findings.views) == 1:
        yield "With one view, a loss that compares two views is 0."
    if given.get("model", {}).get("patience", True) is None:
        yield f"Training ran for {counted(round(median(epochs)), 'epoch')}."
    else:
        yield f"We kept the epoch with the lowest cross-entropy in validation people (median {median(epochs):g})."


def _models(findings: Findings) -> Iterator[str]:
    own = findings.rows[0]
    yield f"We fitted {own.name} ({_clause(own.description)})."
    if others := [view for view in findings.views if view not in own.scored_on]:
        yield f"At test time it read only {listed(own.scored_on)}; {listed(others)} served in training alone."
    encoder = findings.settings.get("model", {}).get("encoder")
    if encoder and any(shape.kind == Kind.IMAGE for shape in findings.views.values()):
        yield f"Images were turned into features by the encoder {spelt(encoder)}."
    yield from correction.described(findings)
    yield from _training(findings)
    kinds: dict[str, list[str]] = {}
    for row in findings.rows:
        if row.role == "baseline":
            kinds.setdefault(row.description, []).append(row.name)
    if rivals := [f"{listed(names, 40)} ({_clause(description)})" for description, names in kinds.items()]:
        yield f"On the same folds, we compared it with {'; '.join(rivals)}."
    if parts := [row.name for row in findings.rows if row.role == "ablation"]:
        yield f"Its ablation{'s were' if parts[1:] else ' was'} {listed(parts, 40)}."


def _validation(findings: Findings, metrics: Mapping[str, Any]) -> Iterator[str]:
    given, folds = findings.settings, metrics["models"][metrics["model"]]["folds"]
    repeats = len({fold["repeat"] for fold in folds})
    if (count := len({fold["fold"] for fold in folds})) == 1:
        parts = f" {':'.join(map(str, given['split']))}" if given.get("split") else ""
        design = f"one{parts} split into training, validation and test sets"
    elif isinstance(given.get("folds"), str):
        design = f'cross-validation over the {count} values of the column "{given["folds"]}"'
    else:
        design = f"stratified {count}-fold cross-validation"
    again = f", repeated {repeats} times" if repeats > 1 else ""
    seed = f" (seed {given['seed']})" if "seed" in given else ""
    yield f"Performance was estimated by {design}{again}{seed}, with all of a person's visits in one part."
    if given.get("harmonise"):
        yield "Sites were harmonised by ComBat without covariates; a site that was new or too small was left as it was."
    if correction.fact(findings, correction.EPOCHS) and not given.get("split"):
        yield f"Of each training fold's people, {VALIDATION_SHARE:.0%} served as the network's validation set."
    yield "Probabilities were calibrated by logistic regression on held-out logits."
    if len(findings.classes) == 2:
        yield f"The threshold for {findings.classes[1]} was its share of the training people."
    else:
        yield "The predicted class was the one most probable relative to its share of the training people."
    yield "No fitted step, from scaling to the threshold, saw the test people."


def _statistics(findings: Findings, metrics: Mapping[str, Any]) -> Iterator[str]:
    folds = metrics["models"][metrics["model"]]["folds"]
    several = ", for each class against the rest" * (len(findings.classes) > 2)
    basis = ", and all measures were pooled over test folds"
    if metrics["auc_basis"] == "folds":
        basis = ", and averaged over test folds; other measures were pooled"
    yield f"The AUC was computed from probabilities{several}{basis * (len({fold['fold'] for fold in folds}) > 1)}."
    if metrics["tested"]["visits"] > metrics["tested"]["people"]:
        yield "Each person had equal weight, shared among their visits."
    if len({fold["repeat"] for fold in folds}) > 1:
        yield "Repeats were scored apart, and averaged."
    if metrics["resamples"]:
        yield (
            f"Intervals are 95% percentile intervals from {metrics['resamples']:,} bootstrap resamples of people "
            "within classes, with the fitted models held fixed."
        )
    if any(one["delong"] for one in metrics["comparisons"].values()):
        yield "AUCs were compared by DeLong's paired test, clustered by person, with Holm's adjustment."
    if any(one["nadeau_bengio"] for one in metrics["comparisons"].values()):
        yield "Nadeau and Bengio's corrected t-test over folds served as a check."
    yield f"The software was neurobraid {version('neurobraid')}, on MONAI {version('monai')}."


def paragraphs(findings: Findings, metrics: Mapping[str, Any]) -> list[str]:
    """The data, the models, and the validation."""
    return [
        " ".join(_data(findings, metrics)),
        " ".join(_models(findings)),
        " ".join([*_validation(findings, metrics), *_statistics(findings, metrics)]),
    ]
