"""Baselines from scikit-learn and XGBoost, with settings chosen by cross-validation inside the training fold.

For classes, each has one classifier for each class against the rest. For other tasks it regresses on the outcome's
targets, which for survival are the deviance residuals of a model with no predictor.
"""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from importlib.util import find_spec
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from neurobraid.contracts import Fold, Kind, Model, Network, Rows, Task
from neurobraid.errors import InputError
from neurobraid_plugins.models.baselines.linear import Linear, VectorBaseline, main_choice
from neurobraid_plugins.models.closed_form.features import Flat
from neurobraid_plugins.models.closed_form.path import HELD_OUT
from neurobraid_plugins.models.closed_form.problem import Problem
from neurobraid_plugins.models.closed_form.recipe import leading_source
from neurobraid_plugins.models.closed_form.sample import Sample

INNER_FOLDS = 4
MOST_KERNEL_VISITS = 4000
"""The cost of a kernel grows with the square of the cohort, so it is fitted on at most this many visits."""


class _KernelMachine:
    """An SVM on a kernel from one matrix product, which is far quicker than libsvm's own on long vectors."""

    def __init__(self, machine: Any, gamma: float | None) -> None:
        self.machine, self.gamma = machine, gamma

    def _kernel(self, points: np.ndarray) -> np.ndarray:
        from sklearn.metrics.pairwise import rbf_kernel

        return points @ self.points.T if self.gamma is None else rbf_kernel(points, self.points, self.gamma)

    def fit(self, points: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray) -> Self:
        self.points = points
        self.machine.fit(self._kernel(points), labels, sample_weight)
        return self

    def decision_function(self, points: np.ndarray) -> np.ndarray:
        return getattr(self.machine, "decision_function", self.machine.predict)(self._kernel(points))


def _margin(estimator: Any, points: np.ndarray) -> np.ndarray:
    if hasattr(estimator, "decision_function"):
        return estimator.decision_function(points)
    return estimator.predict(points, output_margin=True)


class _Estimated(Network):
    """The best of some estimators, on the views side by side, each scaled to unit variance.

    It holds objects that are not tensors, so it cannot go into a bundle.

    Args:
        task: With the scored views alone.
        candidates: Unfitted estimators.
        linear: They are linear. They are then fitted on principal coordinates and turned into weights, so that a
            connectome's edges are never all in memory.
        most_visits: A larger fold is sampled down to this.
    """

    def __init__(self, task: Task, candidates: Sequence[Any], *, linear: bool, most_visits: int | None = None) -> None:
        super().__init__()
        self.outcome, self.candidates, self.linear, self.most_visits = task.outcome, candidates, linear, most_visits
        self.classifies = task.outcome.name == "classification"
        self.sources = [leading_source(task, view, forms=False) for view in task.views]

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        held_out = torch.zeros(len(fold.labels), self.outcome.size)
        self.rows = torch.stack([source.has(fold.present) for source in self.sources]).any(0).nonzero()[:, 0]
        if self.most_visits and len(self.rows) > self.most_visits:
            shuffled = torch.randperm(len(self.rows), generator=torch.Generator().manual_seed(fold.seed))
            self.rows = self.rows[shuffled[: self.most_visits]].sort().values
        fold = fold if len(self.rows) == len(fold.labels) else fold.take(self.rows)
        problems = [Problem(fold, source, Flat()) for source in self.sources if source.has(fold.present).any()]
        points, sample = self._points(fold, problems), Sample.of(fold, torch.arange(len(self.rows)), balanced=True)

        def predict(known: Tensor, new: Tensor) -> Tensor:
            fits = (self._fit(candidate, points[known], sample.take(known)) for candidate in self.candidates)
            return torch.stack([self._scores(estimators, points[new]) for estimators in fits])

        scores = sample.cross_validate(predict, INNER_FOLDS)
        best = int(sample.judge(scores)[0].argmax())
        self.estimators = self._fit(self.candidates[best], points, sample)
        if self.linear:
            self._turn_into_weights(problems, points.shape[1])
        self.held_out = scores[best].float()
        return {HELD_OUT: held_out.index_copy(0, self.rows, self.held_out)}

    def _points(self, fold: Fold, problems: Sequence[Problem]) -> Tensor:
        """(N, K): the views' features or principal coordinates side by side, and 0 where a visit lacks one."""
        self.parts, blocks = [], []
        for problem in problems:
            own = problem.basis().points if self.linear else problem.table()
            gain = float(own.square().sum(1).mean().mul(len(problems)).clamp_min(1e-30).rsqrt())
            self.parts.append((problem.source, problem.design.features, gain))
            blocks.append(own.new_zeros(len(fold.labels), own.shape[1]).index_copy(0, problem.sample.rows, own * gain))
        return torch.cat(blocks, 1)

    def _turn_into_weights(self, problems: Sequence[Problem], width: int) -> None:
        self.bias = self._scores(self.estimators, torch.zeros(1, width, dtype=torch.float64))
        slopes = self._scores(self.estimators, torch.eye(width, dtype=torch.float64)) - self.bias
        bases = [problem.basis() for problem in problems]
        parts = slopes.split([basis.points.shape[1] for basis in bases])
        self.weights = torch.cat([basis.weights(part) for basis, part in zip(bases, parts, strict=True)])

    def _fit(self, candidate: Any, points: Tensor, sample: Sample) -> dict[int, Any]:
        """An estimator for each output that can be fitted."""
        if self.classifies:
            classes = [1] if self.outcome.size == 2 else range(self.outcome.size)
            targets = {number: sample.labels == number for number in classes}
        else:
            targets = {0: sample.targets[:, 0]}
        return {
            output: deepcopy(candidate).fit(points.numpy(), values.numpy(), sample_weight=sample.weights.numpy())
            for output, values in targets.items()
            if len(values.unique()) > 1 and points.shape[1]
        }

    def _scores(self, estimators: Mapping[int, Any], points: Tensor) -> Tensor:
        scores = np.zeros((len(points), self.outcome.size))
        for output, estimator in estimators.items():
            scores[:, output] = _margin(estimator, points.numpy())
        return torch.from_numpy(scores - scores.mean(1, keepdims=True) if self.classifies else scores)

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if HELD_OUT in inputs:
            return {"logits": inputs[HELD_OUT]}
        blocks = [
            features(source.read(inputs, present).cpu()) * gain * source.has(present).cpu()[:, None]
            for source, features, gain in self.parts
        ]
        points = torch.cat(blocks, 1).detach().double()
        logits = points @ self.weights + self.bias if self.linear else self._scores(self.estimators, points)
        return {"logits": logits.float()}

    def conclude(self, fold: Fold, logits: Tensor) -> tuple[Tensor, Tensor]:
        return self.rows, self.held_out


class Svm(VectorBaseline):
    """A support vector machine whose settings were chosen on held-out people.

    It is linear on connectomes and volumes, and linear or Gaussian on tables and pictures.
    """

    shareable = False

    def on_vectors(self, task: Task) -> Network:
        from sklearn.svm import SVC, SVR

        machine = SVC if task.outcome.name == "classification" else SVR
        linear = any(shape.kind in (Kind.MATRIX, Kind.VOLUME) for shape in task.views.values())
        candidates = [
            _KernelMachine(machine(C=cost, kernel="precomputed"), gamma)
            for gamma in ([None] if linear else [None, 0.1, 0.5])
            for cost in (0.1, 0.3, 1, 3, 10)
        ]
        return _Estimated(task, candidates, linear=linear, most_visits=MOST_KERNEL_VISITS)

    def rows(self, task: Task) -> Mapping[str, Model]:
        return self.rows_with(task, main_choice(task))


class Logistic(VectorBaseline):
    """A generalised linear model with a ridge penalty.

    It is class-balanced logistic regression for classes, and the same as ``linear`` for other tasks.
    """

    shareable = False

    def on_vectors(self, task: Task) -> Network:
        if task.outcome.name != "classification":
            return Linear.configure({}).on_vectors(task)
        from sklearn.linear_model import LogisticRegression

        candidates = [LogisticRegression(C=cost, max_iter=2000) for cost in np.logspace(-1.5, 2, 8)]
        return _Estimated(task, candidates, linear=True)


class Xgboost(VectorBaseline):
    """Gradient-boosted trees from XGBoost."""

    shareable = False

    def on_vectors(self, task: Task) -> Network:
        if find_spec("xgboost") is None:
            raise InputError("it needs XGBoost. Install that with: pip install xgboost")
        from xgboost import XGBClassifier, XGBRegressor

        boosting = XGBClassifier if task.outcome.name == "classification" else XGBRegressor
        candidates = [
            boosting(max_depth=depth, n_estimators=trees, learning_rate=0.1, subsample=0.8, n_jobs=1)
            for depth in (1, 2, 4)
            for trees in (50, 200)
        ]
        return _Estimated(task, candidates, linear=False)
