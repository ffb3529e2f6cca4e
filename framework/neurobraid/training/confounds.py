"""The effect of some columns, such as age and sex, on each value of a view."""

import torch
from torch import Tensor

from neurobraid.contracts import Fitted, Rows, chunk_rows
from neurobraid.training.steps import Standardise

FEWEST_FOR_A_CURVE = 50
"""Visits. From here on, a column of many different numbers gets a square term too."""
CURVE_LIMIT_SD = 3
"""Beyond this the square term stays level, so that it does not run away outside the training range."""


class Trend(Fitted):
    """Least-squares regression of each value on the columns. ``forward`` gives their effect, centred on 0."""

    curved: Tensor
    slopes: Tensor

    def __init__(self) -> None:
        super().__init__("curved", "slopes")
        self.columns, self.terms = Standardise(), Standardise()

    def fit(self, values: Rows, columns: Tensor, groups: Tensor | None = None, gaps: Tensor | None = None) -> None:
        """Fit the slopes.

        Args:
            values: (N, ...).
            columns: (N, K) numbers and indicators.
            groups: (N,) numbers, such as sites. Each group gets an intercept, so that slopes are those within groups.
            gaps: (N, F) booleans, for a vector whose values were imputed. Those cells do not count.
        """
        self.columns.fit(columns)
        distinct = torch.tensor([len(column.unique()) for column in columns.T])
        self.curved = (distinct >= 10) & (len(columns) >= FEWEST_FOR_A_CURVE)
        self.terms.fit(self._expanded(columns))
        terms = self.terms(self._expanded(columns)).double()
        groups = torch.zeros(len(terms)) if groups is None else groups
        design = torch.cat([terms, (groups[:, None] == groups.unique()).double()], 1)
        if gaps is not None and gaps.any():
            observed = (~gaps).double()
            products = torch.einsum("nf,nkl->fkl", observed, design[:, :, None] * design[:, None])
            totals = (values[torch.arange(len(design))] * observed).T @ design
            slopes = (torch.linalg.pinv(products, rtol=1e-9) @ totals[:, :, None])[:, :, 0].T
        else:
            solver = torch.linalg.pinv(design, rtol=1e-6).float()
            slopes = torch.stack([solver[:, part] @ values[part].flatten(1) for part in chunk_rows(values)]).sum(0)
        self.slopes = slopes[: terms.shape[1]].float().unflatten(1, tuple(values.shape[1:]))

    def _expanded(self, columns: Tensor) -> Tensor:
        scaled = self.columns(columns)
        return torch.cat([scaled, scaled[:, self.curved].clamp(-CURVE_LIMIT_SD, CURVE_LIMIT_SD).square()], 1)

    def forward(self, columns: Tensor) -> Tensor:
        """From (B, K) to (B, ...)."""
        return torch.tensordot(self.terms(self._expanded(columns)), self.slopes, 1)
