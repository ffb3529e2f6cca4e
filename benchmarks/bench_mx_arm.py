"""One MX-ARM training step with ``paper.yaml``, against the literal equations in PyTorch."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch
import yaml
from tests.plugins.models import literal
from tests.plugins.models.folds import estimator_of, fold_of, visits_of
from tests.running import config
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.measuring import compare, measure
from neurobraid.training.engine import FoldTrainer, loss_terms

PAPER = yaml.safe_load(Path(config(name="paper")).read_text())
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def product_peak() -> float:
    """Operations a second in a large float32 matrix product."""
    square = torch.randn(2048, 2048, device=DEVICE)
    return 2 * 2048**3 / min(measure(lambda: float((square @ square)[0, 0]), 10).seconds)


def attention_operations(query: torch.Size, key: torch.Size, *_: object, **__: object) -> int:
    return 4 * query.numel() * key[2]


def run(regions: int, size: int) -> None:
    torch.manual_seed(0)
    rows = torch.arange(size)
    visits = visits_of({view: torch.rand(size, regions, regions) for view in ("pet", "bold", "asl")}, rows % 2)
    settings = {key: value for key, value in PAPER["model"].items() if key != "name"}
    estimator = estimator_of("mx_arm", visits, losses=PAPER["losses"], **settings)
    network = estimator.new_network(estimator.task(visits.shapes, visits.outcome)).to(DEVICE)
    batch, fold = visits.batch(rows, DEVICE), replace(fold_of(visits), device=DEVICE)
    twin = deepcopy(network.behind.network)
    trainer = FoldTrainer(network, estimator.losses, estimator.model.schedule(), visits, fold)
    trainer.bfloat16 = DEVICE.type == "cuda"
    optimiser = torch.optim.Adam(twin.parameters(), estimator.model.learning_rate)

    def literal_loss(weights: torch.nn.Module) -> torch.Tensor:
        return sum(literal.mx_arm(weights, batch.inputs, batch.present, batch.labels)[1].values())

    def ours() -> None:
        trainer.step(batch)
        float(next(network.parameters()).flatten()[0].detach())  # Waits for a GPU.

    def peer() -> None:
        optimiser.zero_grad()
        (loss := literal_loss(twin)).backward()
        optimiser.step()
        float(loss.detach())

    def agree(*_: object) -> None:
        """On the same weights, with dropout off."""
        steady = deepcopy(network)
        for module in steady.modules():
            if isinstance(module, torch.nn.Dropout):
                module.p = 0
        with torch.no_grad():
            found = loss_terms(estimator.losses, steady(batch.inputs, batch.present), batch)["total"]
            torch.testing.assert_close(found, literal_loss(steady.behind.network), rtol=1e-4, atol=0)

    mine, theirs = compare(f"MX-ARM step, {regions} regions, 3 views, batch {size}", ours, peer, agree, repeats=3)
    aten = torch.ops.aten
    attention = {
        aten._scaled_dot_product_flash_attention_for_cpu: attention_operations,
        aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda _, *rest, **__: (
            2.5 * attention_operations(*rest)
        ),
    }
    with FlopCounterMode(display=False, custom_mapping=attention) as counter:
        ours()
    rate, peak = counter.get_total_flops() / mine.median, product_peak()
    print(f"| Its GFLOP/s, against one large product | {rate / 1e9:.0f} | {peak / 1e9:.0f} | {rate / peak:.0%} |")
    trainer.bfloat16 = True
    half = measure(ours, 3)
    print(f"| The same step with `bfloat16: true` | {half} | | {theirs.median / half.median:.1f}x |")


if __name__ == "__main__":
    run(100, 16)
    run(400, 36)
