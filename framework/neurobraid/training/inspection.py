"""What a network shows of itself."""

import torch

from neurobraid.contracts import Network, Panels
from neurobraid.data.dataset import Dataset


@torch.no_grad()
def inspect(network: Network, dataset: Dataset, device: torch.device) -> Panels:
    """The network's panels on the first batch, with embeddings and distributions for all the visits."""
    network.eval()
    first, *rest = (network.inspect(batch.inputs, batch.present) for batch in dataset.batches(device))
    for name in ("embeddings", "distributions"):
        parts = [getattr(panels, name) for panels in (first, *rest)]
        setattr(first, name, {key: torch.cat([part[key] for part in parts if key in part]) for key in parts[0]})
    return first
