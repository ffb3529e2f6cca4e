"""Weighs held-out scores into logits. Calibration uses it, and so may a model that combines several scores."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax
from torch import Tensor

BIAS_PRIOR_SD = 3.0


def fit_logistic(scores: Tensor, labels: Tensor, weights: Tensor, prior_sd: float = 1.0) -> tuple[Tensor, Tensor]:
    """For (K, N, C) scores: positive scales (K,) and a bias (C,), in float64, so that their sum fits the labels.

    Each scale has a log-normal prior round 1. It keeps a few separable people from making the model certain, and a
    score from being turned round by chance.
    """
    values, weight = scores.double().numpy(), weights.double().numpy()
    terms, _, classes = values.shape
    truth = np.eye(classes)[labels.numpy()]

    def cost(point: np.ndarray) -> tuple[float, np.ndarray]:
        scales, bias = np.exp(point[:terms]), point[terms:]
        log_p = log_softmax(np.einsum("k,knc->nc", scales, values) + bias, axis=1)
        slope = (np.exp(log_p) - truth) * weight[:, None]
        pull = np.concatenate([point[:terms] / prior_sd**2, bias / BIAS_PRIOR_SD**2])
        gradient = np.concatenate([np.einsum("knc,nc->k", values, slope) * scales, slope.sum(0)])
        return -(weight[:, None] * truth * log_p).sum() + point @ pull / 2, gradient + pull

    bounds = [(-12, 12)] * terms + [(None, None)] * classes
    best = minimize(cost, np.zeros(terms + classes), jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12).x
    return torch.from_numpy(np.exp(best[:terms])), torch.from_numpy(best[terms:].copy())
