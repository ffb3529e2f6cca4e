"""The cross-view GAT's network (arXiv 2311.14902), eqs. 1 to 5, on one vector for each view."""

from collections.abc import Mapping
from functools import partial
from math import ceil, sqrt
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GCNConv

from neurobraid.contracts import Fitted, Fold, Panels, Rows, Task
from neurobraid.limits import FEWEST_AVERAGED
from neurobraid_plugins.models.closed_form.features import Flat
from neurobraid_plugins.models.closed_form.problem import MOST_VISITS, Problem, Source
from neurobraid_plugins.models.closed_form.ridge import PENALTIES
from neurobraid_plugins.models.cross_view_gat.attention import FusedGATConv
from neurobraid_plugins.models.cross_view_gat.graphs import nearest, prototypes, training_graph
from neurobraid_plugins.models.encoded import augmented_key
from neurobraid_plugins.models.multi_view import MultiViewNetwork, vector_input

if TYPE_CHECKING:
    from neurobraid_plugins.models.cross_view_gat import CrossViewGat

USUAL_FEATURES = 12
"""A wider view is scaled down to the length of a table with this many columns."""
QUIET_START = 0.05


class _Branch(Fitted):
    """One view: a graph layer, concatenation with the input, a projection and a head.

    Noise on the input acts as a ridge penalty. A wide view is also scaled down, so that it does not learn the training
    people by heart before a narrow one has learned anything.
    """

    prototypes: Tensor
    edges: Tensor

    def __init__(self, model: "CrossViewGat", task: Task, view: str) -> None:
        super().__init__("prototypes")
        self.register_buffer("edges", torch.empty(2, 0, dtype=torch.long), persistent=False)
        self.view, self.neighbours, size = view, model.neighbours, model.hidden_size
        self.key, features = vector_input(task, view)
        self.input_noise, self.noise = model.input_noise, 0.0
        self.gain = min(1, sqrt(USUAL_FEATURES / features)) if model.input_noise else 1
        self.convolution: nn.Module = (
            FusedGATConv(features, size, model.heads)
            if model.convolution == "gat"
            else GCNConv(features, size, normalize=False)
        )
        self.project = nn.Linear(features + size, size)
        last = nn.Linear(size, task.classes)
        self.head = nn.Sequential(nn.Dropout(model.dropout), last)
        if model.input_noise:
            last.weight.data *= QUIET_START

    def choose_noise(self, fold: Fold) -> None:
        """Match the penalty that held-out scores choose for ridge regression on the training visits.

        Noise of variance v on each of n visits' features is a ridge penalty of n v (Bishop 1995).
        """
        rows = fold.training[fold.present[self.view][fold.training]]
        if not self.input_noise or len(fold.people[rows].unique()) < FEWEST_AVERAGED:
            return
        problem = Problem(fold.take(rows[:MOST_VISITS]), Source.of(self.view, self.key), Flat())
        sample, basis = problem.sample, problem.basis()
        belief = sample.judge(basis.ridge.held_out(sample.targets))[0].softmax(0)
        penalty = (belief @ PENALTIES.log()).exp() * basis.variances.sum() / len(sample.rows)
        self.noise = self.input_noise * sqrt(penalty / len(rows))

    def features(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """(B, F). In training they are those of an augmented copy where there are any, and they have noise."""
        features = inputs[self.key]
        if self.training and augmented_key(self.view) in inputs:
            copies = inputs[augmented_key(self.view)]
            features = copies[torch.arange(len(copies)), torch.randint(copies.shape[1], (len(copies),))]
        if self.training and self.noise:
            features = features + self.noise * torch.randn_like(features)
        return features * self.gain

    def graph(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Nodes, with the given visits last, and edges.

        In evaluation mode each visit listens to the nearest prototypes and to itself, and nobody listens to it.
        """
        if self.training:
            return features, self.edges
        edges = nearest(features.detach().double(), self.prototypes.double(), ceil(self.neighbours / FEWEST_AVERAGED))
        used, sources = edges[0].unique(return_inverse=True)
        nodes = torch.cat([self.prototypes[used], features])
        loops = torch.arange(len(nodes), device=nodes.device).expand(2, -1)
        edges = torch.cat([torch.stack([sources, edges[1] + len(used)]), loops], 1)
        return nodes, edges[:, edges[1].argsort(stable=True)]

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """The view's embedding, (B, hidden)."""
        features = self.features(inputs)
        nodes, edges = self.graph(features)
        if isinstance(self.convolution, GCNConv):
            degree = torch.bincount(edges[1]).to(nodes.dtype)
            weights = (degree[edges[0]] * degree[edges[1]]).rsqrt() if self.training else 1 / degree[edges[1]]
            gathered = self.convolution(nodes, edges, weights)
        else:
            gathered = self.convolution(nodes, edges)
        messages = functional.elu(gathered[-len(features) :])
        for_features, for_messages = self.project.weight.split([features.shape[1], messages.shape[1]], 1)
        return functional.elu(functional.linear(features, for_features, self.project.bias) + messages @ for_messages.T)


class CrossViewNetwork(MultiViewNetwork):
    """In training mode the batch is the fold's training visits, in order. Evaluation reads the scored views only.

    Training outputs: ``view_logits`` (N, V, outputs), ``view_present`` (N, V), the fused ``embedding`` (N, hidden),
    and ``pairs`` and ``pairs_in_all``, as the contrastive loss describes them.
    """

    task_parameters = ("*.head.*",)
    pairs: Tensor
    pairs_in_all: Tensor

    def __init__(self, model: "CrossViewGat", task: Task) -> None:
        super().__init__(model.scored_on(task))
        self.branches = [_Branch(model, task, view) for view in task.views]
        self.views = nn.ModuleDict({f"view_{branch.view}": branch for branch in self.branches})
        self.register_buffer("pairs", torch.empty(2, 0, dtype=torch.long), persistent=False)
        self.register_buffer("pairs_in_all", torch.empty(0, dtype=torch.bool), persistent=False)

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        people, count, pair_numbers = fold.people[fold.training], len(fold.training), []
        for branch in self.branches:
            features, present = fold.inputs[branch.key][fold.training], fold.present[branch.view][fold.training]
            key = ("graph", branch.key, fold.origins.get(branch.key), branch.neighbours)
            graphs = partial(_graphs, features, present, people, branch.neighbours)
            branch.edges, averages = fold.once(key, graphs, label_free=True)
            branch.prototypes = averages * branch.gain
            branch.choose_noise(fold)
            source, target = branch.edges
            pair_numbers.append((source * count + target)[source < target])
        joined, in_graphs = torch.cat(pair_numbers).unique(return_counts=True)
        self.pairs = torch.stack([joined // count, joined % count])
        self.pairs_in_all = in_graphs == len(self.branches)
        keys = [key for branch in self.branches for key in (branch.key, augmented_key(branch.view))]
        return {key: fold.inputs[key] for key in keys if key in fold.inputs}

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        branches = [branch for branch in self.branches if self.training or branch.view in self.scored_views]
        embeddings = [branch(inputs) for branch in branches]
        logits = {branch.view: branch.head(each) for branch, each in zip(branches, embeddings, strict=True)}
        mask = torch.stack([present[view] for view in logits], 1).to(embeddings[0].dtype)
        outputs = {
            "logits": self.mean_of_present(logits, present),
            "view_logits": torch.stack(list(logits.values()), 1),
            "view_present": mask,
            "embedding": (torch.stack(embeddings, 1) * mask[:, :, None]).sum(1),
        }
        if self.training:
            outputs |= {"pairs": self.pairs, "pairs_in_all": self.pairs_in_all}
        return outputs

    def inspect(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Panels:
        branches = [branch for branch in self.branches if branch.key in inputs]
        panels = Panels(embeddings={branch.view: branch(inputs) for branch in branches})
        for branch in branches:
            if isinstance(branch.convolution, FusedGATConv):
                nodes, edges = branch.graph(branch.features(inputs))
                on_itself = branch.convolution.attend(nodes, edges)[1][edges[0] == edges[1]].mean(1)
                has = present[branch.view]
                panels.distributions[f"Attention on similar patients/{branch.view}"] = 1 - on_itself[-len(has) :][has]
        return panels


def _graphs(features: Tensor, present: Tensor, people: Tensor, neighbours: int) -> tuple[Tensor, Tensor]:
    return training_graph(features, present, people, neighbours), prototypes(features[present], people[present])
