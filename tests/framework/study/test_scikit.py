import pickle

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from tests.cohorts import MATRIX, connectomes, features
from tests.plugins.models.folds import visits_of

from neurobraid import Classifier, InputError, Regressor
from neurobraid.contracts import Model, Network
from neurobraid.training.estimator import Estimator


def test_a_classifier_works_in_cross_val_score():
    table = connectomes(48)
    model = Classifier(model="mx_arm", views=MATRIX, epochs=1)
    scores = cross_val_score(model, table, table.label, scoring="roc_auc", cv=GroupKFold(2), groups=table.index // 2)
    assert scores.min() > 0.9


def test_classes_clone_and_pickle_follow_scikit_learns_rules():
    table = connectomes()
    names, matrices = np.array(["well", "ill"])[table.label], np.stack(table.fc)
    model = Classifier("linear", MATRIX, positive="ill")
    with pytest.raises(NotFittedError):
        model.predict(matrices)
    assert model.fit(matrices, names) is model
    assert list(model.classes_) == ["ill", "well"]
    assert (model.predict(matrices) == names).mean() > 0.9
    probabilities = model.predict_proba(matrices)
    assert probabilities[names == "ill", 0].mean() > 0.8
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(matrices), probabilities)
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "classes_")


def test_a_grid_search_sets_nested_settings():
    table, _ = features()
    views = {"clinical": {"modality": "tabular", "columns": ["x1"]}}
    grid = {"views__clinical__columns": [["x1"], ["x0"], ["x2"]]}
    found = GridSearchCV(Classifier("linear", views), grid, scoring="roc_auc", cv=2).fit(table, table.label)
    assert found.best_estimator_.views["clinical"]["columns"] == ["x0"]
    assert views["clinical"]["columns"] == ["x1"]


def test_a_frame_without_views_is_features_and_its_label_is_none_of_them():
    table, _ = features()
    table = table.rename(columns={"label": "ill"})
    values = table.filter(like="x")
    expected = Classifier("linear").fit(values.to_numpy(), table.ill).predict_proba(values.to_numpy())
    np.testing.assert_allclose(Classifier("linear").fit(table, table.ill).predict_proba(table), expected)
    with pytest.raises(InputError, match="which is the label"):
        Classifier("linear", {"all": {"modality": "tabular", "columns": ["x0", "ill"]}}).fit(table, table.ill)
    with pytest.raises(ValueError, match="expecting 3 features"):
        Classifier("linear").fit(values.to_numpy()[:, :3], table.ill).predict(values.to_numpy())


def test_a_column_of_matrices_may_be_any_rows_and_cells_may_be_lists():
    table = connectomes()[4:]
    expected = Classifier("linear", MATRIX).fit(table, table.label).predict_proba(table)
    as_lists = table.assign(fc=[matrix.tolist() for matrix in table.fc])
    for rows in (table.fc, as_lists):
        model = Classifier("linear", MATRIX, positive=np.int64(1)).fit(rows, table.label)
        np.testing.assert_allclose(model.predict_proba(rows), expected)


def test_a_regressor_recovers_a_line_from_a_plain_array():
    values = np.random.default_rng(0).normal(size=(80, 3))
    target = 100 + values @ [10, -5, 0]
    np.testing.assert_allclose(
        Regressor("linear").fit(values[:60], target[:60]).predict(values[60:]), target[60:], atol=1
    )


class Remembering(Network):
    """Records whom the shared work saw, in the whole fold and in an inner one."""

    def prepare(self, fold):
        inner = fold.take(torch.arange(10))
        self.saw = [each.once("people", each.people.tolist) for each in (fold, inner)]
        return fold.inputs

    def forward(self, inputs, present):
        return {"logits": inputs["x"][:, :2]}


class Rememberer(Model):
    def network(self, task):
        return Remembering()

    def schedule(self):
        return None


def test_an_inner_fit_never_sees_outer_rows_through_shared_work():
    dataset = visits_of({"x": torch.randn(40, 3)}, torch.arange(40) % 2)
    estimator = Estimator("remembering", Rememberer())
    outer, again, inner = (estimator.fit(each).parts.network.saw for each in (dataset, dataset, dataset[20:]))
    assert outer == [list(range(40)), list(range(10))]
    assert again[0] is outer[0]
    assert inner == [list(range(20, 40)), list(range(20, 30))]
