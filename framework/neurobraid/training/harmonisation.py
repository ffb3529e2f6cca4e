"""ComBat: parametric empirical-Bayes harmonisation of each value's mean and variance (Johnson et al. 2007)."""

import torch
from torch import Tensor

from neurobraid.contracts import Fitted, Rows
from neurobraid.limits import FEWEST_AVERAGED
from neurobraid.training.steps import moments


class ComBat(Fitted):
    """A gain and a shift for each of ``sites`` and each value. It never sees a label.

    A site that is new, or has fewer than five training people, is left as it is.
    """

    gain: Tensor
    shift: Tensor

    def __init__(self, sites: int) -> None:
        super().__init__("gain", "shift")
        self.sites = sites

    def fit(self, values: Rows, sites: Tensor, people: Tensor) -> None:
        """Bring the sites to their common mean and pooled variance. ``sites`` and ``people`` are (N,) numbers."""
        self._reset(values)
        members = {site: (sites == site).nonzero()[:, 0] for site in range(self.sites)}
        members = {site: rows for site, rows in members.items() if len(people[rows].unique()) >= FEWEST_AVERAGED}
        if len(members) < 2:
            return
        total = sum(map(len, members.values()))
        by_site = {site: (len(rows), *moments(values, rows)) for site, rows in members.items()}
        grand = torch.stack([count * mean for count, mean, _ in by_site.values()]).sum(0) / total
        pooled = torch.stack([(count - 1) * variance for count, _, variance in by_site.values()]).sum(0) / total
        for site, (count, mean, variance) in by_site.items():
            self._fit_site(site, count, mean, variance, grand, pooled)

    def fit_to_reference(self, values: Rows, mean: Tensor, variance: Tensor) -> None:
        """Bring one site, number 0, to a reference's mean and variance, which stay as they are (Zhang et al. 2018).

        An empty ``variance`` stands for the site's own, so that only the mean moves.
        """
        self._reset(values)
        own_mean, own_variance = moments(values)
        variance = variance.double() if variance.numel() else own_variance
        self._fit_site(0, values.shape[0], own_mean, own_variance, mean.double(), variance, noise_known=True)

    def _reset(self, values: Rows) -> None:
        self.gain, self.shift = (torch.full((self.sites + 1, *values.shape[1:]), start) for start in (1.0, 0.0))

    def _fit_site(
        self,
        site: int,
        count: int,
        mean: Tensor,
        variance: Tensor,
        grand: Tensor,
        pooled: Tensor,
        noise_known: bool = False,
    ) -> None:
        varies = pooled > 0
        centre, spread = grand[varies], pooled[varies].sqrt()
        offsets, ratios = (mean[varies] - centre) / spread, variance[varies] / spread.square()
        location, scale = _shrunk(count, offsets, ratios, noise_known)
        gain = scale.clamp_min(1e-6).rsqrt()
        self.gain[site][varies] = gain.float()
        self.shift[site][varies] = (centre - gain * (centre + spread * location)).float()

    def forward(self, values: Tensor, sites: Tensor) -> Tensor:
        """``sites`` is -1 for a new one, which picks the last row: no change."""
        return values * self.gain[sites] + self.shift[sites]


def _shrunk(count: int, mean: Tensor, variance: Tensor, noise_known: bool) -> tuple[Tensor, Tensor]:
    """One site's posterior location and variance, under normal and inverse-gamma priors fitted across values.

    ComBat takes the whole spread of the estimates as the priors' spread. With ``noise_known``, the part that sampling
    a few people causes is taken off first, so that a site with no effect is left nearly alone.
    """
    if len(mean) < 2 or variance.var() == 0:
        return mean, variance
    prior_mean, prior_variance, spread_of_variances = mean.mean(), mean.var(), variance.var()
    if noise_known:
        prior_variance = (prior_variance - variance.mean() / count).clamp_min(1e-6)
        spread_of_variances = (spread_of_variances - 2 * variance.square().mean() / (count + 1)).clamp_min(1e-6)
    shape = 2 + variance.mean().square() / spread_of_variances
    rate = variance.mean() * (shape - 1)
    location, scale = mean, variance
    for _ in range(50):
        location = (count * prior_variance * mean + scale * prior_mean) / (count * prior_variance + scale)
        squares = (count - 1) * variance + count * (mean - location).square()
        scale = (rate + squares / 2) / (count / 2 + shape - 1)
    return location, scale
