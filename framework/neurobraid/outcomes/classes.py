"""Classification: a diagnosis among two or more classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor
from torch.nn import functional

from neurobraid import limits
from neurobraid.errors import InputError, choices, located
from neurobraid.evaluation.classification import ClassPredictions
from neurobraid.outcomes.logistic import fit_logistic
from neurobraid.outcomes.outcome import Calibration, Outcome, Where, upper_bound
from neurobraid.tables import category_key, is_number
from neurobraid.tables.categories import ordered, unified

MOST_NUMBERED_CLASSES = 10
"""A label of numbers with more values than this is a measurement."""
YAML_WORDS = {True: {category_key("yes"), "on"}, False: {category_key("no"), "off"}}
"""YAML reads these words as true and false."""
ADAPTED_SCALE_SD = 0.2
"""Of the log of the scale at a new site. A few people say little about a slope, so it stays near the trained one."""


@dataclass(frozen=True)
class Classes(Outcome):
    """Labels are class numbers, and there is one logit for each class.

    >>> Classes(("control", "patient")).decode(torch.tensor([1, 0]))["label"].tolist()
    ['patient', 'control']
    """

    name = "classification"
    evaluation = ClassPredictions
    score_name = "AUC"
    options = ("positive", "operating_point")

    classes: tuple[str, ...] = ("0", "1")
    """Of two, the positive one is last."""
    operating_point: Mapping[str, float] | None = None
    """``{"sensitivity": 0.9}`` or ``{"specificity": 0.9}``. By default the threshold balances the two."""

    @property
    def size(self) -> int:
        return len(self.classes)

    @classmethod
    def read(cls, cells: Mapping[str, Sequence[str]], where: Where, options: Mapping[str, Any]) -> Self:
        with located(where(-1, "label")):
            classes = _in_order(ordered(unified(cells["label"])), options.get("positive"))
            if options.get("operating_point") and len(classes) != 2:
                raise InputError(f'"operating_point" needs two classes, but there are {len(classes)}. Leave it out.')
        return cls(classes, options.get("operating_point"))

    def encode(self, cells: Mapping[str, Sequence[str]], where: Where) -> Tensor:
        names = unified(cells["label"], self.classes)
        lines = [
            f'{where(row, "label")}: the bundle has no class "{name}". {choices(name, self.classes)} '
            "Or leave the cell empty."
            for row, name in enumerate(names)
            if name not in self.classes
        ]
        if lines:
            raise InputError(*lines)
        return torch.tensor([self.classes.index(name) for name in names], dtype=torch.long)

    def decode(self, labels: Tensor) -> dict[str, np.ndarray]:
        return {"label": np.array(self.classes, dtype=object)[labels.numpy()]}

    def losses(self, logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        return functional.cross_entropy(logits, labels, reduction="none")

    def targets(self, labels: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Class indicators, weighted so that each class counts equally."""
        balanced = weights.double() / torch.bincount(labels, weights.double())[labels]
        balanced /= balanced.mean()
        indicators = functional.one_hot(labels, self.size).double()
        return indicators - balanced @ indicators / len(labels), balanced

    def strata(self, labels: Tensor) -> Tensor:
        return labels

    def headcount(self, labels: Tensor) -> dict[str, int]:
        counts = torch.bincount(labels, minlength=self.size).tolist()
        return {f'the class "{name}"': count for name, count in zip(self.classes, counts, strict=True)}

    def score(self, logits: Tensor, labels: Tensor) -> float:
        """The mean AUC of each class against the rest."""
        members = functional.one_hot(labels, self.size).numpy()
        cases, others = members.sum(0), len(labels) - members.sum(0)
        defined = cases * others > 0
        if not defined.any():
            return float("nan")
        rank_sums = (rankdata(logits.double().log_softmax(1).numpy(), axis=0) * members).sum(0)
        return float(np.mean((rank_sums - cases * (cases + 1) / 2)[defined] / (cases * others)[defined]))

    def calibration(self) -> Calibration:
        return _Probabilities(self)

    def contrasts(self) -> Tensor:
        """Each class's log-odds against the mean of the others."""
        return (torch.eye(self.size) * self.size - 1) / (self.size - 1)


def _in_order(names: list[str], positive: str | bool | None) -> tuple[str, ...]:
    """The classes with the positive one last."""
    if len(names) > MOST_NUMBERED_CLASSES and all(map(is_number, names)):
        raise InputError(
            f"it holds {len(names)} different numbers, which are too many for classes. To predict the number, set "
            '"task: regression". Otherwise set "label" to the column that holds the diagnosis.'
        )
    limits.check(len(names), limits.CLASSES, "classes", 'Set "label" to the column that holds the diagnosis.')
    if len(names) < 2:
        raise InputError(f'at least two classes are needed, but it holds {names}. Check the "label" key.')
    if positive is None:
        if len(names) == 2 and names != ["0", "1"]:
            raise InputError(f'say which of "{names[0]}" and "{names[1]}" means disease, with the key "positive".')
        return tuple(names)
    wanted = YAML_WORDS[positive] if isinstance(positive, bool) else {category_key(positive)}
    matches = [name for name in names if category_key(name) in wanted]
    if len(matches) != 1:
        raise InputError(f'"positive" is "{positive}", which is not one of its values. {choices(positive, names)}')
    return (*(name for name in names if name != matches[0]), matches[0])


class _Probabilities(Calibration):
    """Platt scaling: one positive scale and a bias for each class, so a two-class ranking never changes.

    The predicted class has the highest probability relative to its threshold. By default that is its share of the
    training people: for calibrated probabilities this gives the best expected balanced accuracy, and it is far steadier
    than a threshold read off a small validation set's ROC curve.
    """

    bias: Tensor
    shares: Tensor
    thresholds: Tensor

    def __init__(self, outcome: Classes) -> None:
        super().__init__()
        self.outcome = outcome
        self.register_buffer("bias", torch.zeros(outcome.size, dtype=torch.float64))
        for name in ("shares", "thresholds"):
            self.register_buffer(name, torch.full((outcome.size,), 1 / outcome.size, dtype=torch.float64))

    def fit(self, rows: Tensor, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        self.shares = (torch.bincount(labels, weights.double(), self.outcome.size) / weights.sum()).clamp_min(1e-6)
        self.scale, self.bias = fit_logistic(logits[None], labels[rows], weights[rows])
        self.thresholds = self.shares.clone()
        for measure, wanted in (self.outcome.operating_point or {}).items():
            kept_class = 1 if measure == "sensitivity" else 0
            members = (labels[rows] == kept_class) & (weights[rows] > 0)
            if members.any():
                doubt = self(logits[members])[:, 1 - kept_class]
                threshold = (upper_bound(doubt, weights[rows][members], wanted) + 1e-9).clamp_max(1 - 1e-12)
                self.thresholds[1 - kept_class], self.thresholds[kept_class] = threshold, 1 - threshold

    def adapt(self, logits: Tensor, labels: Tensor, weights: Tensor) -> None:
        """The local people are weighted to the training shares, so their own mix of classes moves no threshold."""
        totals = torch.bincount(labels, weights.double(), self.outcome.size)
        if absent := [name for name, total in zip(self.outcome.classes, totals, strict=True) if total == 0]:
            raise InputError(f'nobody has the label "{absent[0]}". Give people of every class, or no labels at all.')
        weights = weights * self.shares[labels] * totals.sum() / totals[labels]
        scale, bias = fit_logistic(self(logits).clamp_min(1e-12).log()[None], labels, weights, ADAPTED_SCALE_SD)
        self.scale, self.bias = self.scale * scale, self.bias * scale + bias

    def forward(self, logits: Tensor) -> Tensor:
        """(N, classes) probabilities."""
        return (logits.double() * self.scale + self.bias).softmax(1)

    def explained(self, logits: Tensor) -> Tensor:
        return (self(logits) / self.thresholds).argmax(1)

    def columns(self, logits: Tensor, labels: Tensor | None = None) -> dict[str, np.ndarray]:
        probabilities = zip(self.outcome.classes, self(logits).T.numpy(), strict=True)
        predicted = self.outcome.decode(self.explained(logits))["label"]
        return {"predicted": predicted, **{f"p_{name}": column for name, column in probabilities}}

    def facts(self) -> dict[str, float]:
        return {"threshold": float(self.thresholds[1])} if self.outcome.size == 2 else {}
