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
"""The share of ordinary new visits that may pass a bound, over all of a bundle's views."""
LEAST_MARGIN = 0.15
"""A value may lie this share of the training range beyond either end, and more where tails are long."""
FEW_VALUES = 10
"""A column with no more values than this is a scale, whose next step may not have turned up in training."""
SCALE_MARGIN = 0.5
STATISTICS = ("mean", "standard deviation", "lowest value", "highest value", "mean diagonal", "lowest eigenvalue")
LOWEST, HIGHEST, EIGENVALUE = 2, 3, 5
EIGENVALUE_REGIONS = 128
MOST_NAMED = 3


def summaries(values: Tensor, kind: Kind) -> np.ndarray:
    """(B, F): a vector as it is, and anything larger as a few statistics."""
    if kind is Kind.VECTOR:
        return values.double().numpy()
    flat, of_matrix = values.flatten(1), []
    if kind is Kind.MATRIX:
        regions = values.shape[1]
        flat = flat[:, 1:].unflatten(1, (regions - 1, regions + 1))[:, :, :-1].flatten(1)  # Without the diagonal.
        of_matrix = [values.diagonal(0, 1, 2).mean(1), _lowest_eigenvalue(values)]
    return torch.stack([flat.mean(1), flat.std(1), flat.amin(1), flat.amax(1), *of_matrix], 1).double().numpy()


def _lowest_eigenvalue(matrices: Tensor) -> Tensor:
    """With 1 on the diagonal. Fisher's z lowers it, also where no value passes 1."""
    corner = matrices[:, :EIGENVALUE_REGIONS, :EIGENVALUE_REGIONS].nan_to_num().double()
    corner.diagonal(0, 1, 2).fill_(1)
    return torch.linalg.eigvalsh(corner)[:, 0].round(decimals=3).float()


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
    def of(cls, values: Rows, present: Tensor, kind: Kind, views: int = 1) -> Self:
        """From the training visits' values as they were read. The bundle's ``views`` share the false alarms."""
        table = np.concatenate([summaries(chunk, kind) for chunk in chunks(values, present.nonzero()[:, 0])])
        chance = FALSE_ALARMS / (2 * views * table.shape[1])
        floor, ceiling = np.array([_bounds(column, chance, kind) for column in table.T]).T
        if kind is Kind.MATRIX:
            _tell_r_from_z(table, floor, ceiling)
        floor, ceiling = _rounded(floor, np.floor), _rounded(ceiling, np.ceil)
        low, high = zip(*map(_central, table.T), strict=True)
        return cls(
            floor=[float(bound) if np.isfinite(bound) else None for bound in floor],
            ceiling=[float(bound) if np.isfinite(bound) else None for bound in ceiling],
            low=list(low),
            high=list(high),
            most_blank=_most_blank(np.isnan(table).mean(1)),
            presence=float(present.float().mean()),
        )

    def odd(self, table: np.ndarray) -> np.ndarray:
        """(B, F) booleans: which of a new table's ``summaries`` to flag.

        Where a third of the visits pass one bound, the whole column is likely to be in another unit. Then every value
        beyond the central range on that side is flagged.
        """
        floor, ceiling = (np.array(bounds, dtype=float) for bounds in (self.floor, self.ceiling))
        below, above, many = table < floor, table > ceiling, max(3, len(table) / 3)
        below |= (below.sum(0) >= many) & (table < self.low)
        above |= (above.sum(0) >= many) & (table > self.high)
        return below | above

    def describe(self, shape: Shape, row: np.ndarray, odd: np.ndarray) -> str:
        """One visit's ``odd`` summaries beside the training range, as a clause."""
        if shape.kind is Kind.VECTOR:
            names = [f'"{name}"' for name in shape.names] or [f"feature {at + 1}" for at in range(len(row))]
        else:
            names = [f"the {name}" for name in STATISTICS]
        places = np.flatnonzero(odd)
        found = "; ".join(
            f"{names[at]} is {row[at]:.4g} (training: {self.low[at]:.4g} to {self.high[at]:.4g})"
            for at in places[:MOST_NAMED]
        )
        return found if len(places) <= MOST_NAMED else f"{found}, and {len(places) - MOST_NAMED} more are as far out"


def blank_flag(view: str, row: np.ndarray, ranges: Ranges | None) -> Iterator[str]:
    """A sentence if too much of a visit's view is blank. With no ``ranges``, that is over half."""
    if np.isnan(row).mean() > (0.5 if ranges is None else ranges.most_blank):
        yield f'In the view "{view}", {np.isnan(row).sum()} of {len(row)} values are blank, and were imputed.'


def _most_blank(shares: np.ndarray) -> float:
    """A quarter more than in any training visit, within 0.4 to 0.75 unless training often had more."""
    return float(max(np.clip(shares.max() + 0.25, 0.4, 0.75), np.quantile(shares, 0.95)))


def _central(column: np.ndarray) -> tuple[float, float]:
    values = np.sort(column[np.isfinite(column)])
    if len(values) < FEWEST_AVERAGED:
        return 0.0, 0.0
    count = max(FEWEST_AVERAGED, round(0.05 * len(values)))
    return float(values[:count].mean()), float(values[-count:].mean())


def _bounds(column: np.ndarray, chance: float, kind: Kind) -> tuple[float, float]:
    """A floor and a ceiling, each of which an ordinary new value passes with about this chance.

    Far from the median, values are judged by their logarithm, which tames long tails. So is the lower end of a
    positive column, so that a value ten times too small is seen.
    """
    values = np.sort(column[np.isfinite(column)])
    if len(values) < 2 * FEWEST_AVERAGED:
        return -np.inf, np.inf
    least, median, most = values[0], np.median(values), values[-1]
    if least == most:  # A column that never varied, such as a rare category, may still take a neighbouring value.
        slack = 1 if kind is Kind.VECTOR else 1e-3 * abs(most) + 1e-6
        return least - slack, most + slack
    is_scale = len(np.unique(values)) <= FEW_VALUES
    margin = SCALE_MARGIN if is_scale else LEAST_MARGIN
    spread = 2 * np.ptp(np.quantile(values, [0.25, 0.75])) or most - least
    tamed = np.arcsinh((values - median) / spread)
    ceiling = median + spread * np.sinh(_beyond(tamed, chance, margin))
    if least > 0:
        floor = np.exp(-_beyond(-np.log(values[::-1]), chance, margin))
    else:
        floor = median - spread * np.sinh(_beyond(-tamed[::-1], chance, margin))
    # Many columns make for wide bounds, but a slip by a factor of ten should show in any column that is compact.
    if kind is Kind.VECTOR and 0 < most <= 10 * least:
        return max(floor, least / 2), min(ceiling, 3 * most)
    if is_scale:
        return max(floor, least - 3 * (most - least)), min(ceiling, most + 3 * (most - least))
    return floor, ceiling


def _beyond(rising: np.ndarray, chance: float, margin: float) -> float:
    """The bound above sorted values, if their upper tail is exponential, with a scale that is itself uncertain."""
    tail = int(np.clip(len(rising) // 10, FEWEST_AVERAGED, 30))
    excess = (rising[-tail:] - rising[-tail - 1]).sum()
    rarity = 1 / (chance * (len(rising) + 1))  # A new value is the highest once in n + 1 times.
    return rising[-1] + max(excess * (rarity ** (1 / tail) - 1), margin * np.ptp(rising))


def _tell_r_from_z(table: np.ndarray, floor: np.ndarray, ceiling: np.ndarray) -> None:
    """Set the bounds of a matrix's summaries that follow from what correlations can be."""
    if np.abs(table[:, [LOWEST, HIGHEST]]).max() <= 1 + 1e-4:
        floor[LOWEST], ceiling[HIGHEST] = max(floor[LOWEST], -1.001), min(ceiling[HIGHEST], 1.001)
    elif table[:, HIGHEST].min() > 1.1:
        floor[HIGHEST] = max(floor[HIGHEST], 1.001)
    if table[:, EIGENVALUE].min() < 0.02:  # Near 0, rounding decides the sign, and the length of the run the size.
        floor[EIGENVALUE], ceiling[EIGENVALUE] = min(floor[EIGENVALUE], -0.1), max(ceiling[EIGENVALUE], 0.1)


def _rounded(bounds: np.ndarray, outwards: np.ufunc) -> np.ndarray:
    """To three figures, so that nobody's own value can be worked back from them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = 10.0 ** (np.floor(np.log10(np.abs(bounds))) - 2)
        return np.where(np.isfinite(bounds) & (bounds != 0), outwards(bounds / unit) * unit, bounds)
