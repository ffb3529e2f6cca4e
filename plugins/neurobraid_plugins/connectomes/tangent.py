"""The tangent space of correlation matrices (Varoquaux et al. 2010)."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

from neurobraid.contracts import Rows, Step, mean_of
from neurobraid.errors import InputError

CITATION = {
    "varoquaux2010": "@inproceedings{varoquaux2010, title={Detection of brain functional-connectivity difference in "
    'post-stroke patients using group-level covariance modeling}, author={Varoquaux, Ga{\\"e}l and Baronnet, Flore and '
    "Kleinschmidt, Andreas and Fillard, Pierre and Thirion, Bertrand}, booktitle={Medical Image Computing and "
    "Computer-Assisted Intervention}, pages={200--208}, year={2010}}"
}


def shrunk(correlations: Tensor, shrinkage: float) -> Tensor:
    """(..., R, R) made symmetric, moved towards the identity by the share ``shrinkage``, and with a unit diagonal.

    >>> shrunk(torch.tensor([[0.0, 0.8], [0.8, 0.0]]), 0.5)
    tensor([[1.0000, 0.4000],
            [0.4000, 1.0000]])
    """
    result = (correlations + correlations.mT) * ((1 - shrinkage) / 2)
    result.diagonal(dim1=-2, dim2=-1).fill_(1)
    return result


class TangentSpace(Step):
    """log(M^-1/2 S M^-1/2), where S is the shrunk correlation and M is its mean over the training fold.

    It maps (B, R, R) to (B, R, R), and raises InputError for a matrix that is not positive definite after shrinkage.

    Args:
        shrinkage: The identity's share in S.
    """

    whitening: Tensor

    def __init__(self, shrinkage: float) -> None:
        super().__init__("whitening")
        self.shrinkage = shrinkage

    def fit(self, values: Rows) -> None:
        mean = shrunk(mean_of(values).double(), self.shrinkage)
        self.whitening = self._on_eigenvalues(torch.rsqrt, mean).float()

    def forward(self, correlations: Tensor) -> Tensor:
        whitened = self.whitening @ shrunk(correlations, self.shrinkage) @ self.whitening
        threads = min(torch.get_num_threads(), len(whitened))
        with ThreadPoolExecutor(threads) as pool:  # One decomposition this small cannot use several cores.
            logarithms = pool.map(lambda part: self._on_eigenvalues(torch.log, part), whitened.chunk(threads))
            return torch.cat(list(logarithms))

    def _on_eigenvalues(self, function: Callable[[Tensor], Tensor], matrices: Tensor) -> Tensor:
        values, vectors = torch.linalg.eigh(matrices)
        return (vectors * function(self._positive(values))[..., None, :]) @ vectors.mT

    def _positive(self, eigenvalues: Tensor) -> Tensor:
        if eigenvalues.min() <= 0:
            raise InputError(
                'the connectome "tangent" needs correlation matrices, and one here is far from positive definite. '
                "Take the connectome out of this view, or raise its shrinkage."
            )
        return eigenvalues
