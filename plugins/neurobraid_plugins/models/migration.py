"""Today's settings and state for the models that version 1 stored. Their predictions stay the same."""

from typing import Any

import torch
from torch import Tensor

AS_IN_VERSION_1 = {"forms": False, "nonlinear": False, "refitting": False, "whole_fold": False}


def from_version_1(settings: dict[str, Any], state: dict[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Version 1 added a weighted network to one linear score for each view, with an optional product of two factors.

    ``state`` is that of the whole network, with the stack's keys under ``behind.``.
    """
    state = state | {"behind.path_weight": torch.tensor(float(settings["linear_path"]))}
    if settings["linear_path"]:
        state = path_from_version_1(state, "behind.path.", interaction=settings["interaction"])
    return settings | AS_IN_VERSION_1, state


def path_from_version_1(state: dict[str, Tensor], path: str, *, interaction: bool) -> dict[str, Tensor]:
    """The state with the linear path whose keys start with ``path`` turned into terms."""
    state = {key: tensor for key, tensor in state.items() if key != f"{path}facts"}
    views = sum(key.startswith(f"{path}scores.") and key.endswith(".factors") for key in state)
    state[f"{path}compensation.covariance"] = torch.eye(views)
    state[f"{path}compensation.agreement"] = torch.ones(views)
    terms = []
    for view in range(views):
        prefix = f"{path}scores.{view}."
        score = {key.removeprefix(prefix): state.pop(key) for key in list(state) if key.startswith(prefix)}
        factors = score.pop("factors")
        terms += [score, _interaction(score, factors)] if interaction else [score]
    for number, term in enumerate(terms):
        state |= {f"{path}terms.{number}.{key}": tensor for key, tensor in term.items()}
    return state


def _interaction(score: dict[str, Tensor], factors: Tensor) -> dict[str, Tensor]:
    """From two directions for each class, (D, 2, classes), to weights on the products of all pairs of them."""
    term = {key.replace("features.", "features.flat."): tensor for key, tensor in score.items() if "." in key}
    if not factors.numel():
        return term | dict.fromkeys(("weights", "bias", "features.axes", "features.origin"), torch.empty(0))
    classes = factors.shape[2]
    later, earlier = torch.tril_indices(2 * classes, 2 * classes)
    own_pair = (earlier[:, None] == torch.arange(classes)) & (later - earlier == classes)[:, None]
    return term | {
        "weights": own_pair.float(),
        "bias": torch.zeros(classes),
        "features.axes": factors.flatten(1),
        "features.origin": torch.zeros(2 * classes),
    }
