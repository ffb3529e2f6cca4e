"""What each input value contributes to a prediction: its slope times its distance from the training mean."""

import torch
from torch import Tensor

from neurobraid.contracts import Batch, Kind
from neurobraid.data.dataset import view_of
from neurobraid.training.estimator import Estimator


def explained_scores(estimator: Estimator, batch: Batch, contrast: Tensor) -> Tensor:
    """(B,): the calibrated log-odds, number or log hazard. ``contrast`` is (B, size), of ``Outcome.contrasts``."""
    calibration, logits = (
        estimator.parts.calibration,
        estimator.parts.network.eval()(batch.inputs, batch.present)["logits"],
    )
    return ((logits.cpu() * calibration.scale + calibration.bias) * contrast).sum(1)


def attribute(estimator: Estimator, batch: Batch, contrast: Tensor) -> dict[str, tuple[Tensor, Tensor]]:
    """For each view: (B, ...) slopes and contributions to ``explained_scores``, of a preprocessed batch.

    This is exact for a linear model. An edge holds the sum of its two entries. A view's forms are added to it, and a
    form of regional values goes on the diagonal. A network without gradients gives {}.
    """
    inputs = {key: values.detach().requires_grad_() for key, values in batch.inputs.items()}
    with torch.enable_grad():
        scores = explained_scores(estimator, Batch(**{**vars(batch), "inputs": inputs}), contrast)
        if not scores.requires_grad:
            return {}
        gradients = torch.autograd.grad(scores.sum(), list(inputs.values()), materialize_grads=True)
    steps = estimator.parts.preprocessing.steps
    found: dict[str, Tensor] = {}
    for (key, values), gradient in zip(batch.inputs.items(), gradients, strict=True):
        view, typical = view_of(key), steps[key].typical
        slope = (gradient * batch.present[key].view(-1, *[1] * (values.ndim - 1))).cpu()
        contribution = slope * (values.cpu() - typical.mean)
        if key != view:  # In the view's own units, so that the forms' slopes can be added.
            slope = slope * (typical.variance.mean() / steps[view].typical.variance.mean().clamp_min(1e-30)).sqrt()
        parts = torch.stack([slope, contribution])
        if estimator.shapes[key].kind is Kind.MATRIX:
            parts = parts + parts.mT - parts.diagonal(0, 2, 3).diag_embed()
        elif estimator.shapes[view].kind is Kind.MATRIX:
            parts = parts.diag_embed()
        found[view] = found.get(view, 0) + parts
    return {view: (parts[0], parts[1]) for view, parts in found.items()}
