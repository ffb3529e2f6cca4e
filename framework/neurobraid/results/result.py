"""A study's held-out predictions, and all that is computed from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from neurobraid.contracts import Shape
from neurobraid.evaluation.predictions import FoldKey, Predictions
from neurobraid.evaluation.resampling import Resampling
from neurobraid.imaging.labels import Labels
from neurobraid.outcomes import Outcome
from neurobraid.results.methods import statistical_methods
from neurobraid.results.metrics import summarise
from neurobraid.results.records import Insight, Row
from neurobraid.results.wording import fixed, interval

CELL_STYLE = "padding: 0.2em 0.8em; text-align: right"


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result:
    """What ``Study.run`` returns. It shows its verdict and main table in a notebook.

    ``predictions`` equals ``predictions.csv``, and ``metrics`` equals ``metrics.json``. An external validation is a
    result too, with one fold.
    """

    predictions: pd.DataFrame
    """``subject, [visit,] model, repeat, fold, label``, then the task's columns, such as ``predicted``."""
    visits: pd.DataFrame
    """A row for each visit that was used: ``subject, visit, site`` as text, ``label``, and for survival ``event``."""
    rows: Sequence[Row]
    """The models. The study's own is first."""
    outcome: Outcome
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)
    """In the rows of ``visits``: the cells, as text with a decimal point; "" for a gap."""
    confounds: pd.DataFrame = field(default_factory=pd.DataFrame)
    """Likewise, for the columns whose effect was removed."""
    present: pd.DataFrame = field(default_factory=pd.DataFrame)
    """In the rows of ``visits``: whether each has each view."""
    features: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """For each vector view, in the rows of ``visits``: its values before scaling."""
    train_share: float | None = None
    """The mean share of the people that a fold's model was trained on. None for an external validation."""
    hazards: Mapping[tuple[str, int, str], tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    """For each model, repeat and fold of a survival study: times, and the baseline's cumulative hazard at each."""
    permutations: tuple[float, np.ndarray, str] | None = None
    """A statistic that is higher for a better model, its values under permuted labels, and what it is."""
    internal: Mapping[str, Any] | None = None
    """For an external validation: what ``for_bundle`` gave when the bundle was trained."""
    left_out: Sequence[str] = ()
    """For an external validation: sentences on the visits that are no part of it."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """The whole config with defaults filled in. ``views``, ``model`` and ``losses`` hold every plugin setting."""
    views: Mapping[str, Shape] = field(default_factory=dict)
    insights: Sequence[Insight] = ()
    scans: Sequence[Any] = ()
    """The quality page's records."""
    excluded: Sequence[str] = ()
    """Subjects left out through ``exclude``."""
    unscored: Sequence[str] = ()
    """For each visit that was trained on but lacks every scored view, its subject."""
    atlases: Mapping[str, Labels] = field(default_factory=dict)
    """For each view whose regions are known: where they lie."""
    pictures: Mapping[str, np.ndarray] = field(default_factory=dict)
    """For each image view: the cohort's mean (C, H, W)."""
    methods: Mapping[str, str] = field(default_factory=dict)
    """For each view: how it was made, in prose."""
    citations: Mapping[str, str] = field(default_factory=dict)
    """The BibTeX entries that the plugins' prose cites, by key."""
    model_cautions: Sequence[str] = ()
    model_methods: Sequence[str] = ()
    predicts_with: str = ""
    """These three are the model's own words about this run."""

    @property
    def task(self) -> str:
        """``classification``, ``regression`` or ``survival``."""
        return self.outcome.name

    @property
    def classes(self) -> tuple[str, ...]:
        """Of two, the positive one is last. There are none in the other tasks."""
        return getattr(self.outcome, "classes", ())

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Every statistic, the verdict and the cautions, in JSON's types. What cannot be computed is None."""
        return summarise(self)

    @property
    def statistical_methods(self) -> list[str]:
        """Sentences for a paper's methods, true of this run. They cite as ``[@key]``."""
        return list(statistical_methods(self.metrics))

    def scored(self, name: str | None = None) -> Predictions:
        """One model's predictions with their measures and curves; by default the study's own.

        The frame's ``visit`` is a row number of ``visits``. Raises KeyError for a model that scored nobody.
        """
        return self.tested_models[name or self.rows[0].name]

    def headcount(self, visits: pd.DataFrame) -> dict[str, Any]:
        """How many people and visits some rows of ``visits`` hold, and what their labels come to."""
        return self.scored().headcount(visits)

    def for_bundle(self) -> dict[str, Any]:
        """What a trained bundle keeps, so that its pages can set new results beside these. It names nobody."""
        metrics = self.metrics
        own = metrics["models"][metrics["model"]]
        return {
            **{key: metrics[key] for key in ("task", "outcome", "verdict", "cautions", "cohort")},
            "people": own["people"],
            "measures": {key: own[key] for key in metrics["measures"]},
            "by_class": own.get("by_class"),
        }

    @cached_property
    def tested_models(self) -> dict[str, Predictions]:
        """Each model on the visits that have one of its views, among those that the study's own model scored."""
        frames = {row.name: self._matched(row) for row in self.rows}
        own = frames[self.rows[0].name]
        people = self.visits["subject"].nunique()
        trained_on = None if self.train_share is None else self.train_share * people
        resampling = self.outcome.evaluation.resampling_of(self.visits.iloc[np.unique(own["visit"])], trained_on)
        training = self._training_counts(own, resampling)
        models = {}
        for name, frame in frames.items():
            shared = frame.merge(own[["repeat", "visit"]])
            fits = {key: {**counts, "hazard": self.hazards.get((name, *key))} for key, counts in training.items()}
            if len(shared):
                models[name] = self.outcome.evaluation(shared, resampling, fits)
        return models

    def _training_counts(self, own: pd.DataFrame, resampling: Resampling) -> dict[FoldKey, Mapping[str, Any]]:
        scored = self.outcome.evaluation(own, resampling)
        if self.train_share is None:
            return dict.fromkeys(scored.folds, (self.internal or {}).get("cohort", {}))
        counts: dict[FoldKey, Mapping[str, Any]] = {}
        for key, rows in scored.folds.items():
            rest = self.visits[~self.visits["subject"].isin(own["subject"].iloc[rows])]
            counts[key] = scored.headcount(rest) if len(rest) else {}
        return counts

    def _matched(self, row: Row) -> pd.DataFrame:
        """A model's predictions with their sites, and ``visit`` as a row number. Unnamed visits match in order."""
        frame = self.predictions[self.predictions["model"] == row.name]
        keys = [key for key in ("subject", "visit") if key in frame]
        visits = self.visits[[*keys, "site"]].assign(row=np.arange(len(self.visits)))
        if row.scored_on and set(row.scored_on) <= set(self.present):
            visits = visits[self.present[list(row.scored_on)].any(axis=1).to_numpy()]
        visits = visits.assign(turn=visits.groupby(keys).cumcount())
        matched = frame.assign(turn=frame.groupby(["repeat", *keys]).cumcount()).merge(visits, on=[*keys, "turn"])
        return matched.assign(visit=matched["row"]).drop(columns=["turn", "row"])

    def __repr__(self) -> str:
        return "\n".join([self.metrics["verdict"], *(f"- {caution}" for caution in self.metrics["cautions"])])

    def _repr_html_(self) -> str:
        metrics = self.metrics
        shown = {key: measure for key, measure in metrics["measures"].items() if measure["headline"]}
        titles = ["Model", "People", *(measure["title"] for measure in shown.values())]
        lines = ["".join(f'<th style="{CELL_STYLE}">{escape(title)}</th>' for title in titles)]
        for name, row in metrics["models"].items():
            cells = [f"<b>{escape(name)}</b><br><small>{row['role']}</small>", f"{row['people']:,}"]
            for key, measure in shown.items():
                value = fixed(row[key]["value"], digits=measure["digits"])
                cells.append(f"{value}<br><small>{interval(row[key], digits=measure['digits'])}</small>")
            lines.append("".join(f'<td style="{CELL_STYLE}">{cell}</td>' for cell in cells))
        cautions = "".join(f"<li>{escape(caution)}</li>" for caution in metrics["cautions"])
        table = "".join(f"<tr>{line}</tr>" for line in lines)
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(metrics["verdict"])}</b></p><ul>{cautions}</ul>'
            f"<table>{table}</table><p><small>Below each estimate is its 95% interval. "
            "See <code>.metrics</code> and <code>.predictions</code> for the rest.</small></p></div>"
        )
