"""A study's model as a scikit-learn estimator."""

from collections.abc import Mapping
from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from neurobraid.contracts.plugin import one_or_more
from neurobraid.errors import InputError
from neurobraid.progress import quiet
from neurobraid.study.recipes import with_defaults
from neurobraid.study.study import Study
from neurobraid.tables import casefold
from neurobraid.tables.categories import unified

LABEL, SUBJECT = "neurobraid label", "neurobraid subject"
"""Columns that are added to the user's table."""


class _Learner(BaseEstimator):
    views: Mapping[str, Any] | None
    subject: str
    site: str | None
    confounds: Any
    positive: Any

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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        return tags

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """``X`` as a cohort table. ``reset`` is true in ``fit``, as in scikit-learn's ``validate_data``."""
        if isinstance(X, pd.DataFrame):
            if reset:
                validate_data(self, X.rename(columns=str), skip_check_array=True)
            return X.reset_index(drop=self.subject in X or self.subject not in X.index.names).rename(columns=str)
        if not _holds_scans(X):
            features = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")
            return pd.DataFrame(features, columns=getattr(self, "feature_names_in_", None)).rename(columns=str)
        if self.views is None or len(self.views) != 1:
            raise InputError('X holds one scan or matrix in each row. Say what they are with one view in "views".')
        ((name, spec),) = self.views.items()
        return pd.DataFrame({spec.get("column", name): pd.Series(list(X), dtype=object)})

    def _with_subjects(self, table: pd.DataFrame) -> pd.DataFrame:
        """Without a column of ids, each row is a person of its own."""
        return table.assign(**{SUBJECT: table.get(self.subject, range(len(table)))})

    def _views(self, table: pd.DataFrame, is_array: bool) -> Mapping[str, Any]:
        """Without views, ``X`` is a table of features, as usual in scikit-learn, unless it has the recipe's scans."""
        recipe = with_defaults(self._settings())
        views, columns = recipe["views"], set(map(casefold, table))
        has_a_column = any(casefold(str(spec.get("column", name))) in columns for name, spec in views.items())
        if self.views is None and not has_a_column:
            views = {"features": recipe["covariate_view"]}
        elif has_a_column or not is_array or len(views) != 1:
            return views
        ((name, spec),) = views.items()
        others = [self._label, self.subject, "visit", self.site, *one_or_more(self.confounds)]
        features = [column for column in table if casefold(column) not in {casefold(str(each)) for each in others}]
        return {name: {"columns": features, **spec}}

    def _fit(self, X: Any, y: Any, labels: np.ndarray, **settings: Any) -> Self:
        table = self._table(X, reset=True)
        check_consistent_length(table, labels)
        self._label = _label_column(table, y)
        settings |= {
            "views": self._views(table, not isinstance(X, pd.DataFrame)),
            "subject": SUBJECT,
            "label": self._label,
        }
        table = self._with_subjects(table).assign(**{self._label: labels})
        with quiet():
            self.predictor_ = Study(table, **self._settings() | settings).fit()
        return self

    def _predictions(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "predictor_")
        shared = ("device", "workers", "cache_dir", "dataset_dir")
        settings = {name: value for name, value in self._settings().items() if name in shared}
        table = self._with_subjects(self._table(X, reset=False)).drop(columns=self._label, errors="ignore")
        with quiet():
            return self.predictor_.predict(table, **settings)


def _holds_scans(X: Any) -> bool:
    """Whether each row is a path, an image or a matrix, as opposed to a row of features."""
    rows = X if isinstance(X, list | tuple | pd.Series | np.ndarray) else []
    return any(isinstance(row, str | PathLike | SpatialImage) or np.ndim(row) > 1 for row in rows)


def _label_column(table: pd.DataFrame, y: Any) -> str:
    """A cohort table often holds ``y`` too. The study must know that column, so that no view reads it."""
    name = getattr(y, "name", None)
    if isinstance(name, str) and name in table:
        return name
    return "label" if "label" in table else LABEL


class Classifier(ClassifierMixin, _Learner):
    """Works in ``cross_val_score``, ``GridSearchCV`` and ``clone``. Its arguments are a study's keys of the same name.

    ``X`` is a cohort table as a DataFrame, whose cells may hold paths, arrays or nibabel images. It may also be an
    array: of features (N, F), or of one view's values, such as matrices (N, R, R). Without ``views``, all columns but
    the label, the ids, the site and the confounds are features. Where people have several visits, give a
    ``subject`` column, and split with ``GroupKFold``.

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
        labels = column_or_1d(y, warn=True)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if len(self.classes_) < 2:
            raise InputError(f"y holds {len(self.classes_)} class, but at least two are needed.")
        positive = str(self.classes_[-1] if self.positive is None else self.positive)
        return self._fit(X, y, labels.astype(str), positive=positive)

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
        return self._fit(X, y, column_or_1d(y, warn=True), task="regression")

    def predict(self, X: Any) -> np.ndarray:
        """(N,) numbers, in the unit of ``y``."""
        return self._predictions(X)["predicted"].to_numpy()
