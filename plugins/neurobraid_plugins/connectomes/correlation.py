"""Connectomes from regional time series: Pearson, partial and tangent."""

from collections.abc import Mapping

import torch
from pydantic import Field
from torch import Tensor

from neurobraid.contracts import Connectome, Form, Kind, Step
from neurobraid.errors import InputError
from neurobraid_plugins.connectomes import tangent
from neurobraid_plugins.connectomes.forms import correlation_forms
from neurobraid_plugins.connectomes.tangent import TangentSpace

FEWEST_TIME_POINTS = 3
SHORTEST_FRAME = 0.3
"""Of the mean length. Frames that were censored to zero must not be blown up."""


def unit_columns(series: Tensor) -> Tensor:
    """(T, R) in float64, each column centred and of length 1; zeros for a region that is constant or has no data.

    Raises InputError for fewer than three time points.
    """
    if len(series) < FEWEST_TIME_POINTS:
        raise InputError(
            f"it has {len(series)} time points, but a correlation needs a time series. "
            "Give the whole run with regions as columns, or leave the cell empty to mark it missing."
        )
    series = series.double()
    varies = (series != series[0]).any(0) & series.isfinite().all(0)
    centred = series - series.mean(0)
    return torch.where(varies, centred / centred.norm(dim=0), 0)


def pearson(series: Tensor) -> Tensor:
    """From (T, R) to the correlations (R, R).

    >>> pearson(torch.tensor([[1.0, 6.0], [2.0, 4.0], [3.0, 2.0]])).round().tolist()
    [[1.0, -1.0], [-1.0, 1.0]]
    """
    unit = unit_columns(series)
    return (unit.T @ unit).clamp_(-1, 1).fill_diagonal_(1)


def pearson_of_even_frames(series: Tensor) -> Tensor:
    """As ``pearson``, after scaling each time point to one length, so that a few frames with motion cannot dominate."""
    unit = unit_columns(series)
    lengths = unit.norm(dim=1, keepdim=True)
    return pearson(unit / lengths.clamp_min(SHORTEST_FRAME * lengths.mean()))


class Pearson(Connectome):
    """Pearson's correlation between regions, with no shrinkage. Models that try forms also get its tangent form."""

    accepts = Kind.SERIES
    scale_free = True

    def build(self, values: Tensor) -> Tensor:
        return pearson(values)

    def forms(self) -> Mapping[str, Form]:
        return correlation_forms(pearson_of_even_frames)

    def methods(self) -> str:
        return "Connectivity was Pearson's correlation between regional time series."


class Partial(Connectome):
    """Partial correlation, from the inverse of the Ledoit-Wolf shrunk correlation matrix."""

    accepts = Kind.SERIES
    scale_free = True
    citations = {
        "ledoit2004": "@article{ledoit2004, title={A well-conditioned estimator for large-dimensional covariance "
        "matrices}, author={Ledoit, Olivier and Wolf, Michael}, journal={Journal of Multivariate Analysis}, "
        "volume={88}, pages={365--411}, year={2004}}"
    }

    def build(self, values: Tensor) -> Tensor:
        from sklearn.covariance import ledoit_wolf

        unit = unit_columns(values)
        varies = unit.any(0).nonzero()[:, 0]
        matrix = torch.zeros(unit.shape[1], unit.shape[1], dtype=torch.float64)
        if len(varies) > 1:
            shrunk = torch.from_numpy(ledoit_wolf(unit[:, varies].numpy())[0])
            precision = torch.linalg.pinv(shrunk, hermitian=True)
            scale = precision.diagonal().rsqrt()
            matrix[varies[:, None], varies] = -precision * scale * scale[:, None]
        return matrix.fill_diagonal_(1)

    def methods(self) -> str:
        return (
            "Connectivity was the partial correlation between regional time series, from the inverse of the "
            "correlation matrix after Ledoit-Wolf shrinkage [@ledoit2004]."
        )


class Tangent(Connectome):
    """Correlations in the tangent space at the training fold's arithmetic mean."""

    accepts = Kind.SERIES
    scale_free = True
    citations = tangent.CITATION

    even_frames: bool = True
    """Scale each time point to one length first, so that a few frames with motion cannot dominate."""
    shrinkage: float = Field(0.5, gt=0, lt=1)
    """The identity's share in the matrix that is projected."""

    def build(self, values: Tensor) -> Tensor:
        return pearson_of_even_frames(values) if self.even_frames else pearson(values)

    def step(self) -> Step:
        return TangentSpace(self.shrinkage)

    def methods(self) -> str:
        return (
            f"Correlation matrices were shrunk towards the identity with a weight of {self.shrinkage:g}, and projected "
            "into the tangent space at their arithmetic mean over the training fold [@varoquaux2010]."
        )
