"""Connectomes from one volume: how alike the regions' distributions of voxel values are."""

from abc import abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from neurobraid import quality
from neurobraid.contracts import Connectome, Form, Kind
from neurobraid_plugins.connectomes.density import densities

FEW_VOXELS = 30
CITATIONS = {
    "scott1992": """@book{scott1992,
  author = {Scott, David W.},
  title = {Multivariate Density Estimation: Theory, Practice, and Visualization},
  publisher = {Wiley},
  year = {1992}
}""",
    "kong2015": """@article{kong2015,
  author = {Kong, Xiang-zhen and Liu, Zhaoguo and Huang, Lijie and Wang, Xu and Yang, Zetian and Zhou, Guangfu and
    Zhen, Zonglei and Liu, Jia},
  title = {Mapping individual brain networks using statistical similarity in regional morphology from {MRI}},
  journal = {PLOS ONE},
  volume = {10},
  pages = {e0141840},
  year = {2015},
  doi = {10.1371/journal.pone.0141840}
}""",
    "lin1991": """@article{lin1991,
  author = {Lin, Jianhua},
  title = {Divergence measures based on the {Shannon} entropy},
  journal = {IEEE Transactions on Information Theory},
  volume = {37},
  pages = {145--151},
  year = {1991}
}""",
}


def relative_levels(values: Tensor) -> Tensor:
    """From (samples, R) with NaN for padding to (R,): each region's mean, over the mean size of all regions' means.

    A region with no data gets NaN.

    >>> relative_levels(torch.tensor([[1.0, 2.0], [1.0, 4.0]]))
    tensor([0.5000, 1.5000])
    """
    means = torch.as_tensor(values).double().nanmean(0)
    return (means / means.abs().nanmean().clamp(min=1e-300)).float()


class _Divergence(Connectome):
    accepts = Kind.VOLUME
    scale_free = True
    version = 2
    citations = CITATIONS

    points: int = Field(256, ge=8, le=4096)
    """The size of the grid of values that all regions share."""

    @abstractmethod
    def similarity(self, probabilities: np.ndarray) -> np.ndarray:
        """From (R, points), with rows that sum to 1, to (R, R)."""

    def forms(self) -> Mapping[str, Form]:
        """The matrix says how alike two regions are, but not which is the lower. ``levels`` says that."""
        return {"levels": Form(build=relative_levels)}

    def methods(self) -> str:
        return (
            "Each image was sampled at the atlas's voxels by cubic interpolation. The distribution of values in each "
            "region was estimated with a Gaussian kernel and Scott's bandwidth [@scott1992], on a grid of "
            f"{self.points} values that all regions shared."
        )

    def build(self, values: Tensor) -> Tensor:
        samples = torch.as_tensor(values).detach().cpu().numpy()
        varying, probabilities = densities(samples, self.points)
        few = int((np.isfinite(samples).sum(0)[varying] < FEW_VOXELS).sum())
        if few:
            quality.note(f"{few} regions have under {FEW_VOXELS} voxels, which makes them look less like the others.")
        matrix = self.similarity(probabilities).astype(np.float32, copy=False)
        if not varying.all():
            matrix, among_varying = np.zeros((len(varying), len(varying)), np.float32), matrix
            matrix[np.ix_(varying, varying)] = among_varying
        np.fill_diagonal(matrix, 1)
        return torch.from_numpy(matrix)


class KullbackLeibler(_Divergence):
    """exp(-D), where D is the sum of both Kullback-Leibler divergences between two regions' voxel values."""

    floor: float = Field(1e-10, ge=1e-12, le=1e-3)
    """The least probability of a grid point. It sets how far apart two regions that do not overlap are."""

    def methods(self) -> str:
        return (
            f"{super().methods()} The similarity of two regions was exp(-D), where D is the symmetric Kullback-Leibler "
            "divergence between their distributions [@kong2015]."
        )

    def similarity(self, probabilities: np.ndarray) -> np.ndarray:
        floored = np.maximum(probabilities, self.floor)
        cross = floored @ np.log(floored).T
        one_way = cross.diagonal()[:, None] - cross
        return np.exp(-(one_way + one_way.T).clip(0))


class JensenShannon(_Divergence):
    """1 - sqrt(D), where D is the Jensen-Shannon divergence in bits between two regions' voxel values."""

    def methods(self) -> str:
        return (
            f"{super().methods()} The similarity of two regions was one minus the square root of the Jensen-Shannon "
            "divergence between their distributions, in bits [@lin1991]."
        )

    def similarity(self, probabilities: np.ndarray) -> np.ndarray:
        rows = probabilities.astype(float) + 1e-300  # The root magnifies rounding near 0, so this needs doubles.
        own = np.einsum("ij,ij->i", rows, np.log2(rows))
        divergence = np.zeros((len(rows), len(rows)))
        for index, row in enumerate(rows):
            mixed = (rows[:index] + row) / 2
            divergence[index, :index] = (own[:index] + own[index]) / 2 - np.einsum("ij,ij->i", mixed, np.log2(mixed))
        return 1 - np.sqrt((divergence + divergence.T).clip(0, 1))
