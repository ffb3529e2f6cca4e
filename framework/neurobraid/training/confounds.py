"""The effect of some columns, such as age and sex, on each value of a view."""

from functools import cache

import torch
from scipy.stats import chi2
from torch import Tensor

from neurobraid.contracts import Fitted, Rows, chunk_rows
from neurobraid.training.steps import Standardise

VISITS_FOR_A_POWER = 50
"""A column of many different numbers gets a square term from this many visits, and a cubic one from twice as many."""
CURVE_LIMIT_SD = 3
"""Beyond this those terms stay level, so that they do not run away outside the training range."""
NEIGHBOURS = 20
"""The visits with the most similar confounds, among which a residual is ranked."""
TIED_SHARE = 0.1
"""A feature is discrete, or has a floor or a ceiling, if this share of its visits have one value."""
SPREAD_ALPHA = 0.01


class Trend(Fitted):
    """Least-squares regression of each value on the columns. ``forward`` gives their effect, centred on 0."""

    powers: Tensor
    slopes: Tensor

    def __init__(self) -> None:
        super().__init__("powers", "slopes")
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
        self.powers = torch.where(distinct >= 10, 1 + len(columns) // VISITS_FOR_A_POWER, 1)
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
        limited = scaled.clamp(-CURVE_LIMIT_SD, CURVE_LIMIT_SD)
        return torch.cat([scaled, *(limited[:, self.powers >= power] ** power for power in (2, 3))], 1)

    def forward(self, columns: Tensor) -> Tensor:
        """From (B, K) to (B, ...)."""
        return torch.tensordot(self.terms(self._expanded(columns)), self.slopes, 1)


def evened(values: Tensor, residuals: Tensor, confounds: Tensor, gaps: Tensor) -> Tensor:
    """Training residuals whose whole distribution, and not only its mean, is the same at every level of the confounds.

    The residual of a yes or a no lies on one of two lines over age, so a nonlinear model reads the age off it (Hamdan
    et al. 2023). A spread that grows with age gives it away too. In such a feature, each residual is ranked among
    visits with similar confounds, and takes the residual of that rank among everyone. Ties are broken at random.
    New visits keep their plain residuals: a model that had no such cue to learn from does not look for one.

    Args:
        values: (N, F) before the confounds' effect was taken out.
        residuals: (N, F) after that.
        confounds: (N, K) numbers and indicators.
        gaps: (N, F) booleans for the imputed cells, which stay as they are.
    """
    random, result = torch.Generator().manual_seed(0), residuals.clone()
    scaled = (confounds - confounds.mean(0)) / confounds.std(0).clamp_min(1e-12)
    places = scaled + 0.01 * torch.randn(scaled.shape, generator=random)  # So that equals have different neighbours.
    neighbours: dict[bytes, Tensor] = {}
    for feature in range(values.shape[1]):
        rows = (~gaps[:, feature]).nonzero()[:, 0]
        value, residual = values[rows, feature], residuals[rows, feature]
        if len(rows) <= NEIGHBOURS or not (_has_ties(value) or _spread_varies(residual, scaled[rows])):
            continue
        if (pattern := rows.numpy().tobytes()) not in neighbours:
            neighbours[pattern] = _nearest(places[rows])
        near = neighbours[pattern]
        tied = value[near] == value[:, None]
        below = (residual[near] < residual[:, None]) & ~tied
        ranks = below.sum(1) + torch.rand(len(rows), generator=random) * tied.sum(1)
        positions = (ranks / NEIGHBOURS * len(rows)).long().clamp_max(len(rows) - 1)
        result[rows, feature] = residual.sort().values[positions]
    return result


def _has_ties(values: Tensor) -> bool:
    return int(values.unique(return_counts=True)[1].max()) >= TIED_SHARE * len(values)


def _spread_varies(residuals: Tensor, confounds: Tensor) -> bool:
    """Glejser's test: whether the confounds predict the size of the residuals."""
    sizes, centred = residuals.abs() - residuals.abs().mean(), confounds - confounds.mean(0)
    explained = centred @ torch.linalg.lstsq(centred, sizes[:, None], driver="gelsd").solution
    statistic = len(sizes) * float(explained.square().sum() / sizes.square().sum().clamp_min(1e-12))
    return statistic > _critical_value(confounds.shape[1])


@cache
def _critical_value(degrees: int) -> float:
    return float(chi2.isf(SPREAD_ALPHA, degrees))


def _nearest(places: Tensor) -> Tensor:
    """(N, NEIGHBOURS): the rows that lie closest to each, itself among them."""
    distances = (torch.cdist(part, places, compute_mode="donot_use_mm_for_euclid_dist") for part in places.split(1024))
    return torch.cat([part.topk(NEIGHBOURS, largest=False).indices for part in distances])
