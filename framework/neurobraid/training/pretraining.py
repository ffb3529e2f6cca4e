"""Starting a network from a trained bundle's weights: the key ``init_from``."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

import torch
from torch import Tensor

from neurobraid.contracts import Network
from neurobraid.errors import InputError


@torch.no_grad()
def adopt(network: Network, state: Mapping[str, Tensor]) -> None:
    """Copy trained parameters. Buffers are left alone, because they are fitted again.

    Raises:
        InputError: If a parameter is absent or has another shape, and is not among the ``task_parameters``.
    """
    free = [
        f"{prefix}.{pattern}".lstrip(".")
        for prefix, part in network.named_modules()
        if isinstance(part, Network)
        for pattern in part.task_parameters
    ]
    for name, parameter in network.named_parameters():
        if name in state and state[name].shape == parameter.shape:
            parameter.copy_(state[name])
        elif not any(fnmatchcase(name, pattern) for pattern in free):
            found = f"has shape {tuple(state[name].shape)}" if name in state else "is absent"
            raise InputError(
                f'"init_from": the weight "{name}" {found} there, but this study needs {tuple(parameter.shape)}. '
                "Use the same model settings and number of regions or features as that bundle."
            )
