"""Puts connectomes and volumes of any scale on one footing for a network."""

import torch
from torch import Tensor

from neurobraid.contracts import Fitted, Rows, chunks, mean_of


class Centring(Fitted):
    """Subtracts each value's training mean, and divides all values by one standard deviation. It keeps the shape."""

    mean: Tensor
    gain: Tensor

    def __init__(self) -> None:
        super().__init__("mean", "gain")

    def fit(self, values: Rows, present: Tensor) -> None:
        """From the (N, ...) values of the visits that are ``present``."""
        rows = present.nonzero()[:, 0]
        self.mean = mean_of(values, rows)
        squares = sum(float((chunk - self.mean).square_().sum()) for chunk in chunks(values, rows))
        self.gain = torch.tensor((len(rows) * self.mean.numel() / squares) ** 0.5 if squares else 1.0)

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) * self.gain
