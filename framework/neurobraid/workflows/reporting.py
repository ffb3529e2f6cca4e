"""Hands a cross-validated study to the statistics and the report."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from neurobraid.contracts import Kind
from neurobraid.files import write_text
from neurobraid.progress import say
from neurobraid.report.study import write_report
from neurobraid.results.metrics import summarise
from neurobraid.results.records import Findings
from neurobraid.tables import write_csv
from neurobraid.workflows.folds import Scores
from neurobraid.workflows.predictions import identities, prediction_table
from neurobraid.workflows.study import Study, scans_of


def _values(study: Study, view: str) -> pd.DataFrame:
    values = study.visits.inputs[view][torch.arange(len(study.visits))].where(
        study.visits.present[view][:, None], torch.nan
    )
    return pd.DataFrame(values.numpy(), columns=study.extraction.shapes[view].names or None)


def report_study(study: Study, scores: Sequence[Sequence[Scores]], unscored: list[str], folder: Path) -> str:
    """Writes the predictions, the metrics and the report. Returns the verdict."""
    plan, cohort, splits = study.plan, study.plan.cohort, study.splits[:-1]
    tables = []
    for number, row in enumerate(study.rows):
        for split, result in ((split, found[number]) for split, found in zip(splits, scores, strict=True) if found):
            rows = result.rows.numpy()
            leading = identities(cohort, rows) | {"model": row.name, "repeat": split.repeat, "fold": split.name}
            leading["label"] = np.array(plan.labels, dtype=object)[rows]
            tables.append(prediction_table(leading, plan.classes, result.probabilities, result.predicted))
    predictions = pd.concat(tables, ignore_index=True)
    write_csv(predictions, folder / "predictions.csv")
    spaces, own = study.atlas_spaces, study.recipes[0].task.views
    present = pd.DataFrame({view: study.visits.present[view].numpy() for view in own})
    findings = Findings(
        predictions=predictions,
        visits=pd.DataFrame(
            {"subject": cohort.subjects, "visit": cohort.visits, "label": plan.labels, "site": plan.sites}
        ),
        covariates=pd.DataFrame(
            {column: cohort.values(column) for column in plan.config.covariates}, index=present.index
        ),
        present=present,
        features={view: _values(study, view) for view, shape in own.items() if shape.kind is Kind.VECTOR},
        classes=plan.classes,
        rows=study.rows,
        views=own,
        insights=[found[0].as_insight(split) for split, found in zip(splits, scores, strict=True) if found],
        scans=scans_of(cohort, study.extraction),
        excluded=plan.config.exclude,
        unscored=unscored,
        settings=study.settings,
        train_share=float(
            np.mean([len(set(cohort.people[split.fitted])) for split in splits]) / len(set(cohort.subjects))
        ),
        atlas=plan.atlas if spaces or plan.atlas.parcels is None else None,
        atlas_space=min(spaces, default="") or None,
    )
    metrics = summarise(findings)
    write_text(folder / "metrics.json", json.dumps(metrics, indent=1, allow_nan=False))
    write_report(findings, metrics, folder)
    for caution in metrics["cautions"]:
        say(caution)
    return str(metrics["verdict"])
