"""Scores new visits with a trained bundle."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from neurobraid.bundle.loading import load_bundle
from neurobraid.cohort.table import Cohort
from neurobraid.data.cache import digest
from neurobraid.data.extraction import extract
from neurobraid.data.views import View
from neurobraid.errors import Problems, choices
from neurobraid.progress import say
from neurobraid.report.scoring import write_scoring
from neurobraid.results.records import Scoring
from neurobraid.tables import categories as labels
from neurobraid.tables import is_gap, read_table, write_csv
from neurobraid.training.engine import logits_of
from neurobraid.workflows.cases import explained
from neurobraid.workflows.config import InferenceConfig
from neurobraid.workflows.folder import RunFolder
from neurobraid.workflows.predictions import identities, prediction_table


def run_inference(config: InferenceConfig, root: Path) -> None:
    bundle, problems = load_bundle(root), Problems()
    manifest, predictor, device = bundle.manifest, bundle.predictor, config.torch_device
    subject = config.subject or manifest.columns["subject"] or ""
    cohort = Cohort(read_table(config.cohort, expect=[subject]), subject, config.exclude, problems)
    views = _views(cohort, bundle.views)
    diagnoses = _optional(cohort, config.label, manifest.columns["label"], manifest.classes)
    sites = _optional(cohort, config.site, manifest.columns["site"], manifest.sites) or [""] * len(cohort)
    for visit, label in enumerate(diagnoses or []):
        if label and label not in manifest.classes:
            hint = choices(label, manifest.classes)
            problems.add(f'{cohort.where(visit)}: the bundle has no class "{label}". {hint} Or leave the cell empty.')
    folder = RunFolder(config.output_dir.absolute(), config.overwrite)
    with config.pool.connected(), folder.locked():
        extraction = extract(cohort, views, config.store, config.pool, folder.scratch, manifest.shapes)
        problems.raise_if_any()
        identity = {
            "the bundle": manifest.weights_digest,
            "the cohort": digest(cohort.subjects, cohort.visits, diagnoses, sites, extraction.digest),
        }
        visits = extraction.visits(cohort, torch.zeros(len(cohort), dtype=torch.long), sites, manifest.sites)
        visits = predictor.preprocessing.transform(visits, folder.scratch)
        probabilities = predictor.calibration(logits_of(predictor.network.to(device), visits, device))
        for visit in (~probabilities.isfinite().all(1)).nonzero():
            problems.add(f"{cohort.where(int(visit))}: its values are too extreme to score. Check their units.")
        problems.raise_if_any()
        folder.claim(identity, [config.cohort, root])
        predicted = predictor.calibration.decide(probabilities)
        leading = identities(cohort, np.arange(len(cohort))) | ({"label": diagnoses} if diagnoses else {})
        predictions = prediction_table(leading, manifest.classes, probabilities, predicted)
        write_csv(predictions, folder.path / "predictions.csv")
        cases = list(explained(bundle, cohort, extraction, visits, predicted, device))
        shares = predictor.calibration.shares.tolist()
        scoring = Scoring(predictions, cases, sites, manifest.classes, manifest.model["name"], shares, manifest.people)
        write_scoring(scoring, folder.path)
        folder.finish()
    flagged = [
        (visit, case) for visit, case in enumerate(cases) if case.unusual or any(s.record.warnings for s in case.scans)
    ]
    for visit, case in flagged[:10]:
        warnings = [warning for scan in case.scans for warning in scan.record.warnings]
        say(f"{cohort.where(visit)}: {' '.join([*case.unusual, *warnings])}")
    say(f"Scored {len(cohort)} visits. See predictions.csv and report.html in {config.output_dir}.")


def _views(cohort: Cohort, trained: Mapping[str, View]) -> list[View]:
    """Every trained column must be there. A view is marked missing by empty cells, never by a forgotten column."""
    views = [view for view in trained.values() if cohort.has_columns(view)]
    if len(views) == len(trained):
        cohort.require_any(views)
    elif len(trained) > 1:
        cohort.problems.advice = "To score without a view, keep its columns and leave their cells empty."
    return views


def _optional(cohort: Cohort, given: str | None, trained: str | None, known: Sequence[str]) -> list[str] | None:
    column = given or (trained if trained and cohort.table.has(trained) else None)
    cells = labels.unified(cohort.cells(column), known) if column else []
    cells = ["" if is_gap(cell) and cell not in known else cell for cell in cells]
    return cells if any(cells) else None
