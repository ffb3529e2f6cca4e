from dataclasses import replace

import pytest
import torch
from tests.plugins.models import scenarios
from tests.plugins.models.folds import CPU, fitter_of, recipe_of, visits_of
from torch import nn

from neurobraid.contracts import Network, Schedule
from neurobraid.errors import InputError
from neurobraid.training.engine import Trainer, logits_of
from neurobraid.workflows.recipes import read_losses


class Plain(Network):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(30, 2)

    def forward(self, inputs, present):
        return {"logits": self.linear(inputs["x"])}


def trainer(schedule, losses=None, scale=1.0, **more):
    """Noise, which the network can only overfit."""
    torch.manual_seed(0)
    visits, rows = visits_of({"x": scale * torch.randn(40, 30)}, torch.arange(40) % 2), torch.arange(40)
    weighted = read_losses(losses or {"cross_entropy": 1})
    return Trainer(Plain(), weighted, schedule, visits, torch.ones(40), rows[:30], rows[30:], CPU, 0, **more)


def test_training_stops_early_and_keeps_the_best_epoch():
    epochs = []
    run = trainer(Schedule(100, 0.05, 8, patience=3), report=epochs.append)
    kept, best = run.run(), min(epochs[1:], key=lambda epoch: epoch.validation_loss)
    assert kept == best.number
    assert epochs[-1].number == kept + 3
    torch.testing.assert_close(logits_of(run.network, run.visits.take(run.validation), CPU), best.logits)


def test_the_total_is_the_weighted_sum():
    epochs = []
    trainer(Schedule(1), {"cross_entropy": 0.25}, report=epochs.append).run()
    assert epochs[1].terms["total"] == pytest.approx(epochs[1].terms["cross_entropy"] / 4)


def test_a_loss_that_the_model_cannot_feed_is_named():
    with pytest.raises(InputError, match='the loss "diagonal" needs the output "embedding"'):
        trainer(Schedule(1), {"diagonal": 1}).run()


def test_divergence_is_an_error_and_not_a_result():
    with pytest.raises(InputError, match="diverged in epoch 0"):
        trainer(Schedule(3), scale=torch.inf).run()


def test_running_out_of_memory_names_the_setting_to_lower(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Trainer, "step", exhausted)
    visits = scenarios.faint_main_view(0).take(torch.arange(30))
    with pytest.raises(InputError, match="batch_size"):
        fitter_of(visits).fit(recipe_of("mx_arm", visits, linear_path=False))


@pytest.mark.parametrize("plugin", ["mx_arm", "cross_view_gat"])
def test_both_networks_learn_under_bfloat16_autocast(plugin):
    labels = torch.arange(60) % 2
    size = (60, 6, 6) if plugin == "mx_arm" else (60, 6)
    visits = visits_of({view: torch.randn(size) + 2 * labels.view(-1, *[1] * (len(size) - 1)) for view in "ab"}, labels)
    fit = replace(fitter_of(visits), bfloat16=True).fit(recipe_of(plugin, visits, epochs=15, linear_path=False))
    assert (fit.probabilities(visits, CPU).argmax(1) == labels).float().mean() > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("plugin", ["mx_arm", "cross_view_gat"])
def test_a_network_trained_on_a_gpu_scores_the_same_on_a_cpu(plugin):
    gpu, settings = torch.device("cuda"), {} if plugin == "mx_arm" else {"encoder": "two_layer"}
    visits = scenarios.interaction(0) if plugin == "mx_arm" else scenarios.half_in_each(0)
    fit = fitter_of(visits, device=gpu).fit(recipe_of(plugin, visits, epochs=5, linear_path=False, **settings))
    torch.testing.assert_close(fit.probabilities(visits, gpu), fit.probabilities(visits, CPU), atol=5e-3, rtol=0)
