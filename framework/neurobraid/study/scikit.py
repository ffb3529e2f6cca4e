"""A study's model as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from neurobraid.errors import InputError
from neurobraid.progress import quiet
from neurobraid.study.recipes import with_defaults
from neurobraid.study.study import Study
from neurobraid.tables.categories import unified

LABEL, SUBJECT = "neurobraid label", "neurobraid subject"
"""Columns that are added to the user's table."""


class _Learner(BaseEstimator):
    def __init__(
        self,
        model: str | Mapping[str, Any] | None = None,
        views: Mapping[str, Any] | None = None,
        *,
        main_view: Any = None,
        atlas: Any = None,
        subject: str = "subject",
        site: str | None = None,
        harmonise: str | None = None,
        preserve: Any = None,
        confounds: Any = None,
        covariate_view: Mapping[str, Any] | None = None,
        missing: Any = None,
        losses: Mapping[str, Any] | None = None,
        search: Mapping[str, Any] | None = None,
        optimizer: Any = None,
        lr_scheduler: Any = None,
        handlers: Any = None,
        epochs: int | None = None,
        init_from: Any = None,
        positive: Any = None,
        operating_point: Mapping[str, float] | None = None,
        seed: int = 0,
        device: str | None = None,
        bfloat16: bool | None = None,
        workers: int | None = None,
        cache_dir: Any = None,
        dataset_dir: Any = None,
    ) -> None:
        arguments = dict(locals())
        for name in self._get_param_names():
            setattr(self, name, arguments[name])

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. ``model__dropout`` or ``views__fc__connectome`` changes one nested setting."""
        super().set_params(**{name: value for name, value in params.items() if "__" not in name})
        for name in (name for name in params if "__" in name):
            key = name.partition("__")[0]
            changed = with_defaults(self._settings(), {name.replace("__", "::"): params[name]})
            super().set_params(**{key: changed[key]})
        return self

    def _settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.get_params(deep=False).items() if value is not None}

    def _table(self, X: Any) -> pd.DataFrame:
        """Without a column of ids, each row is a person of its own."""
        views = self.get_params(deep=False)["views"]
        if isinstance(X, pd.DataFrame):
            table = X.reset_index(drop=True).rename(columns=str)
        elif np.ndim(X[0]) == 1:
            table = pd.DataFrame(np.asarray(X)).rename(columns=str)
        elif views is not None and len(views) == 1:
            ((name, spec),) = views.items()
            table = pd.DataFrame({spec.get("column", name): list(X)})
        else:
            raise InputError("X is no table. Give a DataFrame, or exactly one view for its rows.")
        subject = self.get_params(deep=False)["subject"]
        return table.assign(**{SUBJECT: table[subject] if subject in table else range(len(table))})

    def _fit(self, X: Any, labels: Any, **settings: Any) -> Self:
        check_consistent_length(X, labels)
        table, settings = self._table(X), self._settings() | settings
        if "views" not in settings and not isinstance(X, pd.DataFrame):
            reader = with_defaults(settings)["covariate_view"]
            settings["views"] = {"features": {**reader, "columns": list(table.columns[:-1])}}
        with quiet():
            study = Study(table.assign(**{LABEL: labels}), **settings | {"subject": SUBJECT, "label": LABEL})
            self.predictor_ = study.fit()
        self.n_features_in_ = table.shape[1] - 1
        return self

    def _predictions(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        shared = ("device", "workers", "cache_dir", "dataset_dir")
        settings = {name: value for name, value in self._settings().items() if name in shared}
        with quiet():
            return self.predictor_.predict(self._table(X), **settings)


class Classifier(ClassifierMixin, _Learner):
    """Works in ``cross_val_score``, ``GridSearchCV`` and ``clone``. Its arguments are a study's keys of the same name.

    ``X`` is a cohort table as a DataFrame, whose cells may hold paths, arrays or nibabel images. It may also be an
    array: of features (N, F), or of one view's values, such as matrices (N, R, R). Where people have several visits,
    give a ``subject`` column, and split with ``GroupKFold``.

    Attributes:
        classes_: The sorted labels, in the order of ``predict_proba``'s columns.
        predictor_: The fitted ``Predictor``. Its ``save`` writes a bundle.

    Example:
        >>> features, labels = np.arange(40)[:, None] / 3, ["a"] * 20 + ["b"] * 20
        >>> Classifier("linear").fit(features, labels).predict([[1.0], [12.0]]).tolist()
        ['a', 'b']
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on all of ``X``. Bad input raises InputError."""
        y = column_or_1d(y)
        check_classification_targets(y)
        self.classes_ = np.unique(y)
        positive = self.get_params(deep=False)["positive"]
        positive = str(self.classes_[-1] if positive is None else positive)
        return self._fit(X, y.astype(str), positive=positive)

    def _names(self) -> list[str]:
        """Each of ``classes_`` as the predictor spells it."""
        return unified(self.classes_.astype(str).tolist(), self.predictor_.bundle.manifest.classes)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(N, classes) calibrated probabilities."""
        predictions = self._predictions(X)
        return predictions[[f"p_{name}" for name in self._names()]].to_numpy()

    def predict(self, X: Any) -> np.ndarray:
        """(N,) labels. The threshold balances the classes, or meets ``operating_point``, so it need not be 0.5."""
        predicted = self._predictions(X)["predicted"]
        return self.classes_[list(map(self._names().index, predicted))]


class Regressor(RegressorMixin, _Learner):
    """As ``Classifier``, for a number.

    Attributes:
        predictor_: The fitted ``Predictor``. Its ``predict`` also gives each visit's 90% interval.
    """

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on all of ``X``. Bad input raises InputError."""
        return self._fit(X, column_or_1d(y), task="regression")

    def predict(self, X: Any) -> np.ndarray:
        """(N,) numbers, in the unit of ``y``."""
        return self._predictions(X)["predicted"].to_numpy()
