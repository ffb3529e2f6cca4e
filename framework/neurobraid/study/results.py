"""From a study's folds to its result."""

from __future__ import annotations

import json
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, Plugin, mean_of
from neurobraid.contracts.component import made
from neurobraid.data.dataset import Dataset
from neurobraid.data.loading import Readings
from neurobraid.data.views import AUXILIARY, View
from neurobraid.imaging.methods import CITATIONS, registration_methods
from neurobraid.report.records import Scan
from neurobraid.results.records import Insight
from neurobraid.results.result import Result
from neurobraid.study.bundling import atlas_spaces, known_atlases
from neurobraid.study.folds import Scores
from neurobraid.tables import read_table
from neurobraid.training.search import INNER_FOLDS

if TYPE_CHECKING:
    from neurobraid.study.study import Study


def scans_of(cohort: Cohort, readings: Readings) -> list[Scan]:
    """Every reading, for the quality page."""
    return [
        Scan(cohort.subjects[visit], cohort.visits[visit], view, reading.record, reading.failure)
        for (visit, view), reading in sorted(readings.items())
    ]


def visit_table(study: Study) -> pd.DataFrame:
    """Each visit's subject, name, label and site."""
    cohort, labels = study.cohort, study.outcome.decode(study.labels)
    return pd.DataFrame({"subject": cohort.subjects, "visit": cohort.visits, **labels, "site": study.sites})


def split_table(study: Study) -> pd.DataFrame:
    """``splits.csv``."""

    def sites(rows: np.ndarray) -> dict[str, np.ndarray]:
        return {"site": np.array(study.sites, dtype=object)[rows]} if study.config.site else {}

    return pd.concat(
        pd.DataFrame(
            {**study.cohort.identities(rows), "repeat": split.repeat, "fold": split.name, "role": role} | sites(rows)
        )
        for split in study.splits
        for role, rows in {"train": split.training, "validation": split.validation, "test": split.test}.items()
    )


def unscored(study: Study) -> list[str]:
    """For each visit that lacks every scored view, its subject."""
    return [study.cohort.subjects[visit] for visit in (~study.dataset.having(study.rows[0].scored_on)).nonzero()]


def column_table(cohort: Cohort, columns: Sequence[str]) -> pd.DataFrame:
    """Some columns' values as text, with one row for each visit."""
    return pd.DataFrame({column: cohort.values(column) for column in columns}, index=range(len(cohort)))


def result_of(study: Study, scores: Sequence[Sequence[Scores | None]], permuted: np.ndarray | None) -> Result:
    """``scores`` holds, for each split, those of each estimator."""
    tables, hazards, insights = [], {}, []
    for number, row in enumerate(study.rows):
        for split, found in zip(study.splits, (each[number] for each in scores), strict=True):
            if found is None:
                continue
            rows, place = found["rows"], {"model": row.name, "repeat": split.repeat, "fold": split.name}
            labels = study.outcome.decode(study.labels[rows])
            tables.append(
                pd.DataFrame(study.cohort.identities(rows.numpy()) | place | labels | _arrays(found["columns"]))
            )
            if found["hazard"] is not None:
                hazards[row.name, split.repeat, split.name] = _arrays(found["hazard"])
            if "insight" in found:
                insights.append(Insight(split.repeat, split.name, **_arrays(found["insight"])))
    facts = defaultdict(list)
    for name, value in (fact for insight in insights for fact in insight.facts.items()):
        facts[name].append(value)
    model, views = study.estimators[0].model, _own_views(study)
    methods = {name: _view_methods(study, view) for name, view in views.items()}
    model_methods = list(filter(None, [model.methods(facts), _search_methods(study)]))
    plugins = [plugin for view in views.values() for plugin in (view.modality, view.connectome) if plugin]
    dataset, images = study.dataset, [name for name in views if study.dataset.shapes[name].kind is Kind.IMAGE]
    return _result(
        study,
        pd.concat(tables, ignore_index=True),
        hazards=hazards,
        insights=insights,
        permutations=None if permuted is None else (float(permuted[0]), permuted[1:], _permuted(study)),
        model_cautions=list(model.cautions(facts)),
        model_methods=model_methods,
        predicts_with=model.predicts_with(facts),
        methods=methods,
        citations=_cited([model, *plugins], " ".join([*methods.values(), *model_methods])),
        atlases=known_atlases(views, dataset.shapes, atlas_spaces(study.readings)) if study.config.output_dir else {},
        pictures={
            name: mean_of(dataset.inputs[name], dataset.present[name].nonzero()[:, 0]).numpy() for name in images
        },
    )


def stored_result(study: Study, folder: Path) -> Result:
    """The result of a run that has finished already: its predictions and metrics, without its explanations."""
    table = read_table(folder / "predictions.csv")
    predictions = pd.DataFrame({column: table.cells(column) for column in table.columns})
    words = ["subject", "visit", "model", "fold"]
    if study.outcome.decode(study.labels)["label"].dtype == object:
        words += ["label", "predicted"]
    numbers = {column: int if column in ("repeat", "event") else float for column in predictions if column not in words}
    result = _result(study, predictions.astype(numbers))
    vars(result)["metrics"] = json.loads((folder / "metrics.json").read_bytes())
    return result


def _result(study: Study, predictions: pd.DataFrame, **fields: Any) -> Result:
    config, cohort, dataset, views = study.config, study.cohort, study.dataset, _own_views(study)
    trained_on = [len(set(cohort.people[split.fitted])) for split in study.splits]
    science = config.science()
    described = {name: view.describe() | {"atlas": science["views"][name].get("atlas")} for name, view in views.items()}
    return Result(
        predictions=predictions,
        visits=visit_table(study),
        rows=study.rows,
        outcome=study.outcome,
        covariates=column_table(cohort, config.covariates),
        confounds=column_table(cohort, config.confounds),
        present=pd.DataFrame({name: dataset.present[name].numpy() for name in views}),
        features=feature_tables(dataset, views),
        views={name: dataset.shapes[name] for name in views},
        scans=scans_of(cohort, study.readings),
        excluded=config.exclude,
        unscored=unscored(study),
        settings={**science, "views": described, **study.estimators[0].describe()},
        train_share=float(np.mean(trained_on)) / len(set(cohort.subjects)),
        **fields,
    )


def _own_views(study: Study) -> dict[str, View]:
    return {name: view for name, view in study.views.items() if name not in AUXILIARY}


def feature_tables(dataset: Dataset, views: Iterable[str]) -> dict[str, pd.DataFrame]:
    """The values of those views that are vectors, with a row for each visit and NaN where one is missing."""
    tables = {}
    for view in views:
        if dataset.shapes[view].kind is Kind.VECTOR:
            values = dataset.inputs[view][torch.arange(len(dataset))].where(dataset.present[view][:, None], torch.nan)
            tables[view] = pd.DataFrame(values.numpy(), columns=dataset.shapes[view].names or None)
    return tables


def _view_methods(study: Study, view: View) -> str:
    records = [reading.record for (_, name), reading in study.readings.items() if name == view.name]
    texts = [
        view.modality.methods(records),
        registration_methods(records),
        view.connectome.methods() if view.connectome else "",
    ]
    if view.transform:
        names = ", ".join(component.root["_target_"].rpartition(".")[2] for component in view.transform)
        texts.insert(2, f"These MONAI transforms were then applied: {names}.")
    if view.augment:
        names = ", ".join(type(made(transform)).__name__ for transform in view.augment)
        texts.append(f"Networks' training batches were augmented with these transforms: {names}.")
    return " ".join(filter(None, texts))


def _search_methods(study: Study) -> str:
    if not study.tried:
        return ""
    grid = "; ".join(
        f"{key.replace('_', ' ')}: {', '.join(map(str, values))}" for key, values in study.config.search.items()
    )
    return f"A {INNER_FOLDS}-fold cross-validation inside each training fold chose among these settings ({grid})."


def _permuted(study: Study) -> str:
    model = study.estimators[0].model
    what = "the model" if model.for_permutations() == model else "the model's closed-form members"
    within = "sites and test folds" if study.config.site else "test folds"
    return (
        f"the mean {study.outcome.score_name} over folds of {what}, with labels shuffled among people within {within}"
    )


def _cited(plugins: Sequence[Plugin], prose: str) -> dict[str, str]:
    keys = set(re.findall(r"@([\w:-]+)", prose))
    known = ChainMap({}, dict(CITATIONS), *(dict(plugin.citations) for plugin in plugins))
    return {key: known[key] for key in sorted(keys) if key in known}


def _arrays(value: Any) -> Any:
    """With NumPy arrays in place of tensors."""
    if isinstance(value, dict):
        return {key: _arrays(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_arrays, value))
    return value.numpy() if isinstance(value, Tensor) else value
