"""What a view's values looked like in training, so that a slip of unit or of typing is flagged at scoring."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from neurobraid.contracts import Kind, Rows, Shape, chunks
from neurobraid.limits import FEWEST_AVERAGED

FALSE_ALARMS = 0.01
"""The share of training visits that would be flagged if each were new."""
LEAST_MARGIN = 0.5
"""A value may lie this share of the training range beyond either end, and more where tails are long."""
STATISTICS = ("mean", "standard deviation", "lowest value", "highest value")
MOST_NAMED = 3


def summaries(values: Tensor, kind: Kind) -> np.ndarray:
    """(B, F): a vector as it is, and anything larger as a few statistics."""
    if kind is Kind.VECTOR:
        return values.double().numpy()
    flat, diagonal = values.flatten(1), []
    if kind is Kind.MATRIX:
        regions = values.shape[1]
        flat = flat[:, 1:].unflatten(1, (regions - 1, regions + 1))[:, :, :-1].flatten(1)  # Without the diagonal.
        diagonal = [values.diagonal(0, 1, 2).mean(1)]
    return torch.stack([flat.mean(1), flat.std(1), flat.amin(1), flat.amax(1), *diagonal], 1).double().numpy()


class Ranges(BaseModel):
    """For each of a view's ``summaries``. No figure in it is one patient's own."""

    floor: list[float | None]
    ceiling: list[float | None]
    """A value beyond these is flagged."""
    low: list[float]
    high: list[float]
    """About the central 95%, for display. Each is a mean of five people or more."""
    most_blank: float
    """The share of gaps that a visit may have."""
    presence: float
    """The share of training visits that had the view."""

    @classmethod
    def of(cls, values: Rows, present: Tensor, kind: Kind) -> Self:
        """From the training visits' values as they were read."""
        table = np.concatenate([summaries(chunk, kind) for chunk in chunks(values, present.nonzero()[:, 0])])
        floor, ceiling = _bounds(table, kind)
        if kind is Kind.MATRIX and np.abs(table[:, 2:4]).max() <= 1 + 1e-4:  # Correlations or similarities.
            floor[2], ceiling[3] = max(floor[2], -1.001), min(ceiling[3], 1.001)
        low, high = zip(*map(_central, table.T), strict=True)
        return cls(
            floor=[float(bound) if np.isfinite(bound) else None for bound in floor],
            ceiling=[float(bound) if np.isfinite(bound) else None for bound in ceiling],
            low=list(low),
            high=list(high),
            most_blank=float(np.quantile(np.isnan(table).mean(1), 1 - FALSE_ALARMS)),
            presence=float(present.float().mean()),
        )

    def flags(self, view: str, shape: Shape, row: np.ndarray) -> Iterator[str]:
        """Sentences on one visit's ``summaries`` (F,)."""
        floor, ceiling = (np.array(bounds, dtype=float) for bounds in (self.floor, self.ceiling))
        odd = np.flatnonzero((row < floor) | (row > ceiling))
        if shape.kind is Kind.VECTOR:
            names = [f'"{name}"' for name in shape.names] or [f"feature {at + 1}" for at in range(len(row))]
        else:
            names = [f"the {name}" for name in (*STATISTICS, "mean of the diagonal")]
        found = [
            f"{names[at]} is {row[at]:.4g} (training: {self.low[at]:.4g} to {self.high[at]:.4g})"
            for at in odd[:MOST_NAMED]
        ]
        if found:
            more = f", and {len(odd) - MOST_NAMED} more values are as far out" if len(odd) > MOST_NAMED else ""
            advice = "Check the unit, and for a typing slip."
            if shape.kind is Kind.MATRIX:
                advice = "Check that it is the same measure as in training, such as r and not Fisher's z."
            yield f'In the view "{view}", {"; ".join(found)}{more}. {advice}'


def blank_flag(view: str, row: np.ndarray, ranges: Ranges | None) -> Iterator[str]:
    """A visit is flagged if over half of a view is blank, or over a quarter and more than in training."""
    share = float(np.isnan(row).mean())
    if share > (0.5 if ranges is None else max(0.25, ranges.most_blank)):
        yield f'In the view "{view}", {np.isnan(row).sum()} of {len(row)} values are blank, and were imputed.'


def _central(column: np.ndarray) -> tuple[float, float]:
    values = np.sort(column[np.isfinite(column)])
    if not len(values):
        return 0.0, 0.0
    count = max(FEWEST_AVERAGED, round(0.05 * len(values)))
    return float(values[:count].mean()), float(values[-count:].mean())


def _bounds(table: np.ndarray, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
    """Each column's range, widened by a margin that few training visits would pass if they had been left out.

    Below the range, a positive column is judged by its logarithm, so that a value ten times too small is seen.
    """
    floor, ceiling, beyond = np.full(table.shape[1], -np.inf), np.full(table.shape[1], np.inf), np.zeros(len(table))
    ends = {}
    for place, column in enumerate(table.T):
        rows = np.flatnonzero(np.isfinite(column))
        rows = rows[column[rows].argsort()]
        values = column[rows]
        if len(values) < 2 * FEWEST_AVERAGED:
            continue
        ends[place] = values[0], values[-1]
        lower = np.log(values) if values[0] > 0 else values
        if values[-2] > values[0]:
            beyond[rows[-1]] = max(beyond[rows[-1]], (values[-1] - values[-2]) / (values[-2] - values[0]))
        if lower[-1] > lower[1]:
            beyond[rows[0]] = max(beyond[rows[0]], (lower[1] - lower[0]) / (lower[-1] - lower[1]))
    margin = max(LEAST_MARGIN, float(np.quantile(beyond, 1 - FALSE_ALARMS, method="higher")))
    for place, (least, most) in ends.items():
        # A column that never varied, such as a rare category, may still take a neighbouring value.
        span = most - least or (1 / LEAST_MARGIN if kind is Kind.VECTOR else 0)
        slack = 1e-3 * max(abs(least), abs(most)) + 1e-6
        ceiling[place] = most + margin * span + slack
        lowest = least * (least / most) ** margin if 0 < least < most else least - margin * span
        floor[place] = lowest - (0 if 0 < least < most else slack)
    return _rounded(floor, np.floor), _rounded(ceiling, np.ceil)


def _rounded(bounds: np.ndarray, outwards: np.ufunc) -> np.ndarray:
    """To two figures, so that nobody's own value can be worked back from them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = 10.0 ** (np.floor(np.log10(np.abs(bounds))) - 1)
        return np.where(np.isfinite(bounds) & (bounds != 0), outwards(bounds / unit) * unit, bounds)
