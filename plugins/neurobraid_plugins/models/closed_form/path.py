"""The closed-form path: all its members, stacked into logits."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from neurobraid.contracts import Fold, Network, Panels, Rows
from neurobraid_plugins.models.closed_form.recipe import Group
from neurobraid_plugins.models.closed_form.sample import Sample
from neurobraid_plugins.models.closed_form.stacking import stacking_weights
from neurobraid_plugins.models.closed_form.terms import Member, Term

HELD_OUT = "held-out logits"
"""The key, among the prepared inputs, of logits from fits that left each visit's person out."""


class Compensation(nn.Module):
    """Scales up the summed score of a visit that lacks views.

    Views that say the same share their weight, so one of them alone would say too little. The gain is the slope of the
    targets on the sum of the views at hand, from the covariances of their held-out scores.
    """

    covariance: Tensor
    agreement: Tensor

    def __init__(self, views: int) -> None:
        super().__init__()
        self.register_buffer("covariance", torch.eye(views))
        self.register_buffer("agreement", torch.ones(views))

    def fit(self, scores: Tensor, has: Tensor, sample: Sample) -> None:
        """From each view's held-out ``scores`` (V, n, outputs), which are 0 where ``has`` (n, V) is false."""
        together = (has.T * sample.weights) @ has.double()
        products = torch.einsum("vnc,n,wnc->vw", scores, sample.weights, scores)
        covariance = (products / together.clamp_min(1)).clamp_min(0) + 1e-12 * torch.eye(len(scores))
        agreement = torch.einsum("vnc,n,nc->v", scores, sample.weights, sample.targets) / together.diag().clamp_min(1)
        self.covariance, self.agreement = covariance.float(), torch.maximum(agreement, covariance.diag()).float()
        self.agreement /= self._slopes(has).median()

    def _slopes(self, has: Tensor) -> Tensor:
        mask = has.to(self.covariance.dtype)
        return mask @ self.agreement / ((mask @ self.covariance) * mask).sum(1).clamp_min(1e-30)

    def forward(self, has: Tensor) -> Tensor:
        """(B, 1) gains, which are 1 for a typical training visit."""
        return self._slopes(has).clamp(0.5, has.shape[1])[:, None]


class ClosedFormPath(Network):
    """The sum of its terms. ``prepare`` fits all of it.

    Args:
        views: Those that it is scored from.
        groups: Its terms.
        outputs: The width of the logits.

    Attributes:
        rows: After ``prepare``, the fold's visits that have a scored view.
        held_out: After ``prepare``, (N, outputs) logits from fits that left each person out.
    """

    bias: Tensor

    def __init__(self, views: Sequence[str], groups: Sequence[Group], outputs: int) -> None:
        super().__init__()
        self.views, self.groups = tuple(views), groups
        self._terms = [term for group in groups for term in group.terms]
        self.terms = nn.ModuleList(self._terms)
        self.compensation = Compensation(len(views))
        self.register_buffer("bias", torch.zeros(outputs))
        self.members: dict[str, dict[str, float]] = {}
        self.method_shares: dict[str, float] = {}
        self.form_shares: dict[str, float] = {}

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        has = torch.stack([fold.present[view] for view in self.views], 1)
        self.rows = has.any(1).nonzero()[:, 0]
        self.held_out = torch.zeros(len(has), len(self.bias))
        fitted: list[tuple[Term, Member]] = []
        priors: list[float] = []
        for group in self.groups:
            own = [(term, member) for term in group.terms for member in term.fit(fold)]
            total = sum(member.prior for _, member in own)
            priors += [group.prior * member.prior / total for _, member in own]
            fitted += own
        if fitted:
            self._stack(fold, fitted, torch.tensor(priors, dtype=torch.float64), has[self.rows])
        return {HELD_OUT: self.held_out}

    def _stack(self, fold: Fold, fitted: Sequence[tuple[Term, Member]], priors: Tensor, has: Tensor) -> None:
        sample = Sample.of(fold, self.rows)
        scores = torch.zeros(len(fitted), *self.held_out.shape, dtype=torch.float64)
        for own, (_, member) in zip(scores, fitted, strict=True):
            own[member.rows] = member.solution.held_out
        weights = stacking_weights(scores[:, self.rows], sample, priors)
        scales = weights * len(self.bias)  # Near even odds, a logit moves by the number of classes times a probability.
        for term in self._terms:
            if places := [place for place, (owner, _) in enumerate(fitted) if owner is term]:
                term.keep([fitted[place][1] for place in places], scales[places])

        parts = scores[:, self.rows] * weights[:, None, None]
        reads = torch.tensor([[term.source.views == (view,) for term, _ in fitted] for view in self.views])
        by_view = torch.einsum("vm,mnc->vnc", reads.double(), parts)
        self.compensation.fit(by_view, has, sample)
        total = self.compensation(has) * by_view.sum(0) + parts[~reads.any(0)].sum(0)
        self.held_out[self.rows] = total.float() * len(self.bias)

        shares = (weights / weights.sum()).tolist()
        for (term, member), share in zip(fitted, shares, strict=True):
            score = fold.outcome.score(member.solution.held_out * len(self.bias), fold.labels[member.rows])
            self.members[f"{member.method} on {term.title}"] = {"weight": share, "score": score}
            self.method_shares[member.method] = self.method_shares.get(member.method, 0) + share
            if term.source.form:
                self.form_shares[term.source.form] = self.form_shares.get(term.source.form, 0) + share

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if HELD_OUT in inputs:
            return {"logits": inputs[HELD_OUT]}
        gains = self.compensation(torch.stack([present[view] for view in self.views], 1))
        logits = self.bias.expand(len(gains), -1)
        for term in self._terms:
            if term.weights.numel():
                logits = logits + term(inputs, present) * (gains if len(term.source.views) == 1 else 1)
        return {"logits": logits}

    def conclude(self, fold: Fold, logits: Tensor) -> tuple[Tensor, Tensor]:
        return self.rows, self.held_out[self.rows]

    def inspect(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Panels:
        return Panels(members=dict(self.members))
