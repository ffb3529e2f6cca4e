"""An external validation: a trained bundle's predictions for labelled people whom it has never seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from neurobraid.outcomes import Outcome
from neurobraid.results.records import Row
from neurobraid.results.result import Result
from neurobraid.results.wording import counted

FOLD = "external"


def external_result(
    predictions: pd.DataFrame,
    *,
    outcome: Outcome,
    model: str,
    internal: Mapping[str, Any] | None,
    seen: Sequence[bool],
    label: str = "label",
    sites: Sequence[str] | None = None,
    covariates: pd.DataFrame | None = None,
    present: pd.DataFrame | None = None,
    features: Mapping[str, pd.DataFrame] | None = None,
    rows: Sequence[Row] | None = None,
    hazards: Mapping[str, tuple[np.ndarray, np.ndarray]] | None = None,
) -> Result | None:
    """The result among the visits that have a label and were not trained on, or None if there is none.

    Args:
        predictions: One row for each visit, with a label that is "" or NaN where it is unknown. With a column
            ``model``, it has such a set of rows for each model, in one order.
        outcome: The bundle's.
        model: The name of the bundle's own model.
        internal: What ``Result.for_bundle`` gave in training, if the bundle has it.
        seen: For each visit, whether the bundle was trained on it.
        label: The name of the label's column.
        sites: For each visit, its site.
        covariates: For each visit, the cells that define subgroups.
        present: For each visit, whether it has each view.
        features: For each vector view, the visits' values as they were read.
        rows: The models, with the bundle's own first. They are needed only for baselines.
        hazards: For each survival model, times and its baseline's cumulative hazard.
    """
    if not set(outcome.roles) <= set(predictions):
        return None
    if "model" not in predictions:
        predictions = predictions.assign(model=model)
    own = predictions[predictions["model"] == model].reset_index(drop=True)
    labels, trained_on = own[list(outcome.roles)], np.asarray(seen, dtype=bool)
    labelled = (labels.notna() & (labels != "")).all(axis=1).to_numpy()
    kept = labelled & ~trained_on
    if not kept.any():
        return None

    def of_kept(table: pd.DataFrame | None) -> pd.DataFrame:
        return pd.DataFrame() if table is None else table[kept].reset_index(drop=True)

    visits = own.filter(["subject", "visit", *outcome.roles])
    visits = visits.assign(visit=visits.get("visit", ""), site="" if sites is None else list(sites))
    left_out = {"that the bundle was trained on": trained_on, "without a label": ~labelled & ~trained_on}
    tested = predictions[kept[predictions.groupby("model").cumcount()]]
    return Result(
        predictions=tested.assign(repeat=0, fold=FOLD).infer_objects().reset_index(drop=True),
        visits=of_kept(visits).infer_objects(),
        rows=rows or [Row(model, "model", "", () if present is None else tuple(present), needs_more=False)],
        outcome=outcome,
        covariates=of_kept(covariates),
        present=of_kept(present),
        features={view: of_kept(table) for view, table in (features or {}).items()},
        hazards={(name, 0, FOLD): hazard for name, hazard in (hazards or {}).items()},
        internal=internal,
        settings={"label": label},
        left_out=[
            f"The validation leaves out {counted(int(visits.sum()), 'visit')} {reason}."
            for reason, visits in left_out.items()
            if visits.any()
        ],
    )
