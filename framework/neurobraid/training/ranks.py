"""Training under ``torchrun``. Each rank computes its share of a batch, and all see the whole batch's loss.

Losses such as alignment compare visits, so averaging each rank's own loss would give other gradients than one process.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta

import ignite.distributed as idist
import torch
from torch import Tensor, nn

from neurobraid.contracts import Batch

PATIENCE = timedelta(days=1)
"""The other ranks wait while the first reads every scan."""


@contextmanager
def joined(device: str | None) -> Iterator[None]:
    """Join the other ranks, if ``torchrun`` started this process."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    idist.initialize("nccl" if device != "cpu" and torch.cuda.is_available() else "gloo", timeout=PATIENCE)
    try:
        yield
    finally:
        idist.finalize()


def leading() -> bool:
    """Whether this is the one rank that writes files."""
    return idist.get_rank() == 0


def alone() -> bool:
    """Whether there is no other rank."""
    return idist.get_world_size() == 1


@contextmanager
def leader_first() -> Iterator[None]:
    """The other ranks run the block after the first has, so they find its work in the cache."""
    if not leading():
        idist.barrier()
    yield
    if leading():
        idist.barrier()


def can_share(network: nn.Module) -> bool:
    """Batch normalisation would see other statistics in a share, so such a network runs whole on every rank."""
    normalised = any(isinstance(module, nn.modules.batchnorm._BatchNorm) for module in network.modules())
    return not alone() and not normalised


def shared_forward(network: nn.Module, batch: Batch) -> Mapping[str, Tensor]:
    """Outputs for the whole batch. Gradients flow through this rank's share alone."""
    count, world = len(batch.labels), idist.get_world_size()
    start, stop = (count * rank // world for rank in (idist.get_rank(), idist.get_rank() + 1))
    mine = slice(start, stop) if stop > start else slice(0, 1)  # An idle rank still needs the outputs' shapes.
    outputs = network(
        *({name: values[mine] for name, values in part.items()} for part in (batch.inputs, batch.present))
    )
    whole = {}
    for key, output in outputs.items():
        share = output[: stop - start]
        others = torch.zeros(count, *share.shape[1:], device=share.device)
        others[start:stop] = share.detach()
        others = torch.as_tensor(idist.all_reduce(others)).to(share.dtype)
        whole[key] = torch.cat([others[:start], share, others[stop:]])
    return whole


def sum_gradients(network: nn.Module) -> None:
    """In one exchange. A parameter that no rank used keeps no gradient, as in one process."""
    parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
    used = torch.tensor([float(parameter.grad is not None) for parameter in parameters], device=parameters[0].device)
    own = [(torch.zeros_like(parameter) if parameter.grad is None else parameter.grad) for parameter in parameters]
    total = torch.as_tensor(idist.all_reduce(torch.cat([used, *(gradient.flatten() for gradient in own)])))
    used, *gradients = total.split([len(parameters), *(parameter.numel() for parameter in parameters)])
    for parameter, gradient, count in zip(parameters, gradients, used.tolist(), strict=True):
        parameter.grad = gradient.view_as(parameter) if count else None


def agreed(value: float) -> float:
    """The first rank's value, so that all ranks take one decision."""
    return value if alone() else float(idist.broadcast(float(value)))  # type: ignore[arg-type]
