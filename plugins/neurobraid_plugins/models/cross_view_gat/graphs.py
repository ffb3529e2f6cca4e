"""Patient graphs. Distances are taken a block at a time, so nothing of size N x N is stored."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch_geometric.utils import coalesce, scatter

from neurobraid.limits import FEWEST_AVERAGED

BLOCK_DISTANCES = 2**22


def nearest(queries: Tensor, points: Tensor, count: int, people: Tensor | None = None) -> Tensor:
    """(2, E) edges from each query's nearest points to it.

    With ``people``, the queries are the points, and no edge joins two visits of one person.
    """
    edges = [torch.empty(2, 0, dtype=torch.long, device=queries.device)]
    lengths = points.square().sum(1)
    block = max(1, BLOCK_DISTANCES // max(1, len(points)))
    for rows in torch.arange(len(queries), device=queries.device).split(block):
        distances = torch.addmm(lengths, queries[rows], points.T, alpha=-2)
        if people is not None:
            distances.masked_fill_(people[rows, None] == people, torch.inf)
        found = distances.topk(min(count, len(points)), largest=False)
        edges.append(torch.stack([found.indices, rows[:, None].expand_as(found.indices)])[:, found.values.isfinite()])
    return torch.cat(edges, 1)


def training_graph(features: Tensor, present: Tensor, people: Tensor, count: int) -> Tensor:
    """Symmetric k-nearest-neighbour edges among the visits that have the view, and every visit's self loop."""
    rows = present.nonzero()[:, 0]
    edges = rows[nearest(features[rows], features[rows], count, people[rows])]
    loops = torch.arange(len(features), device=features.device).expand(2, -1)
    return coalesce(torch.cat([edges, edges.flip(0), loops], 1), num_nodes=len(features), sort_by_row=False)


def prototypes(features: Tensor, people: Tensor) -> Tensor:
    """Averages of five to nine similar people. They stand in for the training patients when a new one is scored."""
    if len(people.unique()) < FEWEST_AVERAGED:
        return features[:0]
    means = scatter(features, people.unique(return_inverse=True)[1], reduce="mean")
    return torch.stack([group.mean(0) for group in _groups(means)])


def _groups(points: Tensor) -> Iterator[Tensor]:
    """Halve along the direction of most variance, until another halving would leave too few."""
    if len(points) < 2 * FEWEST_AVERAGED:
        yield points
        return
    centred = points - points.mean(0)
    along = centred @ centred[centred.square().sum(1).argmax()]
    for _ in range(3):  # Power iteration.
        along = centred @ torch.nn.functional.normalize(along @ centred, dim=0)
    middle = len(points) // (2 * FEWEST_AVERAGED) * FEWEST_AVERAGED
    for half in along.argsort(stable=True).tensor_split([middle]):
        yield from _groups(points[half])
