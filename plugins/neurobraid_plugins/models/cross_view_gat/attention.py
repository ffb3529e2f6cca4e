"""PyG's graph attention layer, with the sum over neighbours done in one pass and no message stored for each edge."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GATConv
from torch_geometric.utils import softmax


def _summed(values: Tensor, rows: Tensor, starts: Tensor, weights: Tensor) -> Tensor:
    return functional.embedding_bag(rows, values, starts, mode="sum", per_sample_weights=weights)


def _starts(nodes: Tensor, count: int) -> Tensor:
    """Where each node's run begins in a sorted list."""
    return torch.searchsorted(nodes, torch.arange(count, device=nodes.device))


class _SendersGradient(torch.autograd.Function):
    """Gives the senders of a sum their gradient, by the same kind of sum over reversed edges.

    ``embedding_bag`` would sort a list of every edge and head for this, which costs more than the rest of the layer.
    """

    @staticmethod
    def forward(context: Any, total: Tensor, senders: Tensor, edges: Tensor, weights: Tensor) -> Tensor:
        context.save_for_backward(edges, weights)
        return total.view_as(total)

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor, None, None]:
        edges, weights = context.saved_tensors
        sources, order = edges[0].sort(stable=True)
        targets, starts, outer = edges[1, order], _starts(sources, len(outer)), outer.contiguous()
        return outer, torch.stack([_summed(outer, targets, starts, head) for head in weights[order].T], 1), None, None


class FusedGATConv(GATConv):
    """Equal to ``GATConv`` with averaged heads. Edges must be sorted by target, and hold their self loops already.

    Args:
        features: Of each node, going in.
        size: Of each node, coming out.
        heads: How many attention heads.
    """

    def __init__(self, features: int, size: int, heads: int) -> None:
        super().__init__(features, size, heads, concat=False, add_self_loops=False)

    def attend(self, nodes: Tensor, edges: Tensor) -> tuple[Tensor, Tensor]:
        """What each node sends, (N, heads, size), and eq. 1's attention, (E, heads)."""
        senders = self.lin(nodes).unflatten(1, (self.heads, -1))
        sending, hearing = torch.einsum("nhc,khc->knh", senders, torch.cat([self.att_src, self.att_dst])).contiguous()
        scores = sending.index_select(0, edges[0]) + hearing.index_select(0, edges[1])
        return senders, softmax(functional.leaky_relu(scores, self.negative_slope), edges[1], num_nodes=len(nodes))

    def forward(self, nodes: Tensor, edges: Tensor) -> Tensor:
        senders, attention = self.attend(nodes, edges)
        weights = attention.to(senders.dtype) / self.heads
        rows = edges[0, :, None] * self.heads + torch.arange(self.heads, device=nodes.device)
        starts = _starts(edges[1], len(nodes)) * self.heads
        total = _summed(senders.detach().flatten(0, 1), rows.flatten(), starts, weights.flatten())
        return _SendersGradient.apply(total, senders, edges, weights) + self.bias
