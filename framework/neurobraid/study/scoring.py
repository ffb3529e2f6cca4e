"""A scoring run's folder: the predictions, the page, and with labels an external validation."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from neurobraid.bundle.manifest import MANIFEST
from neurobraid.contracts import Kind
from neurobraid.data.cache import digest
from neurobraid.data.views import COVARIATES
from neurobraid.progress import say
from neurobraid.report.records import Case, Scan, Scoring
from neurobraid.report.scoring import write_scoring
from neurobraid.results.records import Row
from neurobraid.results.wording import counted
from neurobraid.study.bundling import known_atlases
from neurobraid.study.folder import RunFolder
from neurobraid.study.new_visits import NewVisits
from neurobraid.study.results import column_table, feature_tables
from neurobraid.tables import write_csv
from neurobraid.training.attribution import attribute, explained_scores

MOST_SAID = 10
Z_95 = 1.96


def write_scores(new: NewVisits, folder: RunFolder) -> None:
    """Write ``predictions.csv`` and ``report.html``; with labels ``metrics.json``; for survival ``survival.csv``."""
    bundle, cohort, predictions = new.bundle, new.cohort, new.predictions
    labels = [column.astype(str).tolist() for column in new.label_columns().values()]
    contents = [(key, reading.content) for key, reading in sorted(new.readings.items())]
    identity = {
        "the bundle": bundle.manifest.weights_digest,
        "the cohort": digest(cohort.subjects, cohort.visits, labels, new.sites, contents),
    }
    inputs = [] if cohort.table.in_memory else [cohort.table.path]
    folder.claim(identity, [*inputs, bundle.root / MANIFEST] if bundle.root else inputs)
    scoring = _scoring(new)
    with folder.publishing() as draft:
        write_csv(predictions, draft / "predictions.csv")
        if scoring.survival is not None:
            write_csv(survival_table(new), draft / "survival.csv")
        if scoring.validation is not None:
            _write_json(scoring.validation.metrics, draft / "metrics.json")
        write_scoring(scoring, draft)
    folder.finish()
    flagged = [visit for visit, flags in enumerate(new.flags) if flags]
    for visit in flagged[:MOST_SAID]:
        say(f"{cohort.where(visit)}: {' '.join(new.flags[visit])}")
    if new.seen.any():
        say(f"The bundle was trained on {new.seen.sum()} of these visits, so their scores are no test of it.")
    if scoring.validation is not None:
        for line in (*scoring.validation.metrics["cautions"], scoring.validation.metrics["verdict"]):
            say(line)
    say(
        f"Scored {counted(len(cohort), 'visit')}, {len(flagged)} with a flag. "
        f"See predictions.csv and report.html in {new.config.output_dir}."
    )


def _write_json(content: Any, path: Path) -> None:
    path.write_text(json.dumps(content, indent=1, allow_nan=False), encoding="utf-8")


def survival_curves(new: NewVisits) -> tuple[np.ndarray, np.ndarray] | None:
    """Times (T,), and each visit's chance (N, T) of being free of the event. None for other tasks."""
    calibration = new.estimator.parts.calibration
    if (baseline := calibration.baseline_hazard()) is None:
        return None
    return baseline[0].numpy(), (-calibration(new.logits).exp() * baseline[1]).exp().numpy()


def survival_table(new: NewVisits) -> pd.DataFrame:
    """One row for each visit and time: ``subject, [visit,] time, survival``."""
    curves = survival_curves(new)
    assert curves is not None
    times, survival = curves
    identities = new.cohort.identities(np.arange(len(survival)).repeat(len(times)))
    return pd.DataFrame({**identities, "time": np.tile(times, len(survival)), "survival": survival.ravel()})


def _scoring(new: NewVisits) -> Scoring:
    manifest, cohort, calibration = new.bundle.manifest, new.cohort, new.estimator.parts.calibration
    shapes = {name: manifest.shapes[name] for name in new.scored_on}
    baseline = calibration.baseline_hazard()
    scans = [
        [
            Scan(cohort.subjects[visit], cohort.visits[visit], name, new.readings[visit, name].record)
            for name in new.scored_on
            if (visit, name) in new.readings
        ]
        for visit in range(len(cohort))
    ]
    return Scoring(
        predictions=new.predictions,
        task=manifest.task,
        classes=manifest.classes,
        label=str(manifest.columns["label"]),
        model=manifest.model["name"],
        trained_on=manifest.people,
        views=shapes,
        flags=new.flags,
        seen=new.seen.tolist(),
        scans=scans,
        explain=partial(_explain, new),
        shares=getattr(calibration, "shares", torch.empty(0)).tolist(),
        threshold=calibration.facts().get("threshold"),
        ranges={name: _central_range(new, name) for name, shape in shapes.items() if shape.kind is Kind.VECTOR},
        atlases=known_atlases({name: new.bundle.views[name] for name in shapes}, shapes, manifest.atlas_spaces),
        internal=manifest.internal,
        validation=_validation(new),
        survival=survival_curves(new),
        notices=manifest.corrections,
        typical_survival=None if baseline is None else (-baseline[1]).exp().numpy(),
    )


def _central_range(new: NewVisits, view: str) -> tuple[np.ndarray, np.ndarray]:
    """A bundle of format 1 knows only the mean and the spread."""
    if (ranges := new.bundle.manifest.ranges.get(view)) is not None:
        return np.array(ranges.low), np.array(ranges.high)
    step = new.estimator.parts.preprocessing.steps[view].standardise
    assert step is not None
    reach = torch.where(step.gain > 0, Z_95 / step.gain, 0)
    return (step.mean - reach).numpy(), (step.mean + reach).numpy()


def _explain(new: NewVisits, visit: int) -> Case:
    estimator, row = new.estimator, torch.tensor([visit])
    batch, contrasts = estimator.prepared(new.dataset).batch(row, estimator.torch_device), new.outcome.contrasts()
    # Of two classes the positive one is always explained, so that a sign means the same for every patient.
    contrast = (
        contrasts[-1:] if len(contrasts) <= 2 else contrasts[estimator.parts.calibration.explained(new.logits[row])]
    )
    steps = estimator.parts.preprocessing.steps
    average = replace(
        batch, inputs={key: steps[key].typical.mean[None].to(values) for key, values in batch.inputs.items()}
    )
    with torch.no_grad():
        score, reference = (float(explained_scores(estimator, each, contrast)) for each in (batch, average))
    has = [name for name in new.scored_on if batch.present[name][0]]
    contributions = {name: found[1][0] for name, found in attribute(estimator, batch, contrast).items() if name in has}
    for name in (name for name in contributions if estimator.shapes[name].kind in (Kind.IMAGE, Kind.VOLUME)):
        # An encoder is not linear, so pixels do not add up to what the whole image does. The rest is spread over them.
        with torch.no_grad():
            without = replace(batch, inputs={**batch.inputs, name: average.inputs[name]})
            rest = score - float(explained_scores(estimator, without, contrast)) - contributions[name].sum()
        contributions[name] += rest * contributions[name].abs() / contributions[name].abs().sum().clamp_min(1e-30)
    tables = [new.bundle.views[name] for name in has if new.bundle.views[name].reads_cells]
    return Case(
        score,
        reference,
        contributions={name: values.numpy() for name, values in contributions.items()},
        values={name: new.dataset.inputs[name][row][0].numpy() for name in has},
        cells={column: new.cohort.values(column)[visit] for view in tables for column in view.columns},
    )


def _validation(new: NewVisits) -> Any:
    """The labelled visits that the bundle has not seen, with the baselines that it stores. None if there are none."""
    if not (new.labelled & ~new.seen).any():
        return None
    from neurobraid.results.external import external_result

    manifest, dataset, name = new.bundle.manifest, new.dataset, new.bundle.manifest.model["name"]
    estimators = {name: new.estimator}
    rows = [Row(name, "model", manifest.predicts_with, new.scored_on, False)]
    for key, baseline in new.bundle.baselines.items():
        scored_on = baseline.scored_on(dataset)
        # The baselines are not adapted to a new site, so they would lose unfairly there.
        if set(scored_on) <= dataset.views.keys() and dataset.having(scored_on).all() and not manifest.adapted_on:
            estimators[key] = replace(baseline, device=new.config.device)
            rows.append(Row(key, "baseline", manifest.baselines[key].description, scored_on, COVARIATES in scored_on))
    leading = new.cohort.identities() | new.label_columns()
    tables = [pd.DataFrame({**leading, "model": key, **each.predict(dataset)}) for key, each in estimators.items()]
    hazards = {key: each.parts.calibration.baseline_hazard() for key, each in estimators.items()}
    covariates = new.bundle.views[COVARIATES].columns if COVARIATES in new.bundle.views else ()
    return external_result(
        pd.concat(tables, ignore_index=True),
        outcome=new.outcome,
        model=name,
        label=str(manifest.columns["label"]),
        internal=manifest.internal,
        seen=new.seen.tolist(),
        sites=new.sites,
        covariates=column_table(new.cohort, list(filter(new.cohort.table.has, covariates))),
        present=pd.DataFrame({view: dataset.present[view].numpy() for view in new.scored_on}),
        features=feature_tables(dataset, new.scored_on),
        rows=rows,
        hazards={key: (found[0].numpy(), found[1].numpy()) for key, found in hazards.items() if found},
    )
