from dataclasses import replace

import pytest
import torch
from tests.plugins.models import literal
from tests.plugins.models.folds import CPU, estimator_of, fold_of, visits_of
from torch_geometric.nn import GATConv

from neurobraid.training.engine import loss_terms
from neurobraid_plugins.models.cross_view_gat.attention import FusedGATConv
from neurobraid_plugins.models.cross_view_gat.graphs import training_graph

PRINTED = {"linear_path": False, "centre": False, "dropout": 0, "latent_size": 8, "expert_width": 5, "experts": 3}


def assert_same_losses_and_gradients(network, estimator, outputs, batch, expected):
    found = loss_terms(estimator.losses, outputs, batch)
    parameters = list(network.parameters())
    for name, value in expected.items():
        torch.testing.assert_close(found[name], value)
        ours, theirs = (
            torch.autograd.grad(term, parameters, retain_graph=True, materialize_grads=True)
            for term in (found[name], value)
        )
        assert max(gradient.abs().max() for gradient in theirs) > 1e-4
        torch.testing.assert_close(ours, theirs)


@pytest.fixture(autouse=True)
def double_precision():
    torch.set_default_dtype(torch.float64)
    torch.manual_seed(0)
    yield
    torch.set_default_dtype(torch.float32)


def in_double(visits):
    return replace(visits, inputs={name: values.double() for name, values in visits.inputs.items()})


def own_network(estimator, visits):
    return estimator.new_network(estimator.task(visits.shapes, visits.outcome)).behind.network


@pytest.mark.parametrize(
    "settings",
    [
        {"adapter_layers": 3, "encoder_layers": 2, "residual": False, "region_readout": False},
        {"adapter_layers": 2, "encoder_layers": 1, "residual": True, "region_readout": True},
        {"adapter_layers": 1, "attention_size": None, "readout_width": 4},
        {"adapter_layers": 0, "encoder_layers": 1},
    ],
)
@pytest.mark.parametrize("gaps", [False, True])
def test_the_fast_mx_arm_equals_the_printed_equations(settings, gaps):
    present = {view: (torch.arange(7) % 4 != n) | (not gaps) for n, view in enumerate("abc")}
    visits = in_double(visits_of({view: torch.randn(7, 9, 9) for view in "abc"}, torch.arange(7) % 3, present))
    estimator = estimator_of("mx_arm", visits, **PRINTED, **settings)
    network, batch = own_network(estimator, visits), visits.batch(torch.arange(7), CPU)
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)

    logits, losses = literal.mx_arm(network, batch.inputs, batch.present, batch.labels)

    assert_same_losses_and_gradients(network, estimator, network(batch.inputs, batch.present), batch, losses)
    torch.testing.assert_close(network.eval()({"a": batch.inputs["a"]}, {"a": present["a"]})["logits"], logits)


@pytest.mark.parametrize("convolution", ["gat", "gcn"])
def test_the_sparse_cross_view_network_equals_the_dense_equations(convolution, monkeypatch):
    monkeypatch.setattr("neurobraid_plugins.losses.similarity.BLOCK", 7)
    monkeypatch.setattr("neurobraid_plugins.models.cross_view_gat.graphs.BLOCK_DISTANCES", 300)
    visits = in_double(visits_of({"a": torch.randn(45, 6), "b": torch.randn(45, 3)}, torch.arange(45) % 3))
    estimator = estimator_of(
        "cross_view_gat", visits, linear_path=False, dropout=0, input_noise=0, neighbours=8, convolution=convolution
    )
    network, batch = own_network(estimator, visits), visits.batch(torch.arange(45), CPU)
    network.prepare(fold_of(visits))
    graphs = {view: literal.adjacency(values, 8) for view, values in batch.inputs.items()}

    logits, losses = literal.cross_view(network, batch.inputs, graphs, batch.labels)

    outputs = network(batch.inputs, batch.present)
    torch.testing.assert_close(outputs["logits"], logits)
    assert_same_losses_and_gradients(network, estimator, outputs, batch, losses)


def test_the_fused_layer_equals_pyg_s_gatconv():
    nodes = torch.randn(30, 5, requires_grad=True)
    edges = training_graph(nodes.detach(), torch.ones(30, dtype=torch.bool), torch.arange(30), 4)
    fused, peer = FusedGATConv(5, 7, 3), GATConv(5, 7, 3, concat=False)
    peer.load_state_dict(fused.state_dict())

    ours, theirs = fused(nodes, edges), peer(nodes, edges)

    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours.sin().sum(), [nodes, *fused.parameters()]),
        torch.autograd.grad(theirs.sin().sum(), [nodes, *peer.parameters()]),
    )
