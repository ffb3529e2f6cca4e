"""Modules whose state is fitted on a training fold and kept in the checkpoint as tensors."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from neurobraid.contracts.rows import Rows


class Fitted(nn.Module):
    """A module with buffers whose shapes are known only after fitting. Name them here, and assign to them later."""

    def __init__(self, *buffers: str) -> None:
        super().__init__()
        self._fitted_buffers = buffers
        for name in buffers:
            self.register_buffer(name, torch.empty(0))

    def _load_from_state_dict(self, state_dict: Mapping[str, Tensor], prefix: str, *args: Any, **kwargs: Any) -> None:
        for name in self._fitted_buffers:
            if prefix + name in state_dict:
                setattr(self, name, torch.empty_like(state_dict[prefix + name], device=getattr(self, name).device))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


class Step(Fitted):
    """A label-free change to one view that keeps its shape. ``forward`` maps a batch (B, ...) to (B, ...)."""

    def fit(self, values: Rows) -> None:
        """Learn from the training visits that have the view. Keep no visit's own values: the state is shared."""
        raise NotImplementedError
