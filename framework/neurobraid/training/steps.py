"""Label-free steps that the framework fits on each training fold."""

import torch
from torch import Tensor

from neurobraid.contracts import Fitted, Rows, Step, chunks
from neurobraid.limits import FEWEST_AVERAGED


def moments(values: Rows, rows: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Each value's mean and variance over visits in float64, leaving NaN out. Both are 0 where there is none."""
    count, total, squares = (torch.zeros(values.shape[1:], dtype=torch.float64) for _ in range(3))
    for chunk in chunks(values, rows):
        wide = chunk.double()
        count += (~chunk.isnan()).sum(0) if wide.sum().isnan() else len(chunk)
        total += wide.nansum(0)
        squares += wide.square().nansum(0)
    mean = total / count.clamp_min(1)
    variance = (squares - total * mean) / (count - 1).clamp_min(1)
    return mean, torch.where(variance > 1e-12 * mean.square(), variance, 0)


class Standardise(Step):
    """Fills gaps with the mean and scales to unit variance. A feature that was constant becomes 0.

    So does one that fewer than five visits have, since its mean and spread would give their values away.
    """

    mean: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__("mean", "gain")

    def fit(self, values: Rows) -> None:
        mean, variance = moments(values)
        observed = torch.stack([(~chunk.isnan()).sum(0) for chunk in chunks(values)]).sum(0)
        variance = variance * (observed >= FEWEST_AVERAGED)
        self.mean = torch.where(variance > 0, mean, 0).float()
        self.gain = torch.where(variance > 0, variance.rsqrt(), 0).float()

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) * self.gain).nan_to_num(0)


class Typical(Fitted):
    """The training fold's mean, from which contributions are measured, and how far its visits lie from it."""

    mean: Tensor
    variance: Tensor
    farthest: Tensor
    MARGIN = 1.25
    """A visit is unlike the training data where it lies this many times as far out as any of them."""

    def __init__(self) -> None:
        super().__init__("mean", "variance", "farthest")

    def fit(self, values: Rows) -> None:
        count = values.shape[0]
        self.mean, self.variance = (moment.float() for moment in moments(values))
        farthest = torch.cat([self._distance(chunk) for chunk in chunks(values)]).max()
        self.farthest = farthest * count / max(1, count - 1)  # As if that visit had no part in the mean.

    def _distance(self, values: Tensor) -> Tensor:
        return (values - self.mean).flatten(1).norm(dim=1)

    def forward(self, values: Tensor) -> Tensor:
        """(B,): the distance from the mean, as a multiple of the farthest training visit's."""
        return self._distance(values) / self.farthest.clamp_min(1e-12)
