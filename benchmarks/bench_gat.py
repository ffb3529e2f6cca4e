"""One cross-view GAT epoch, against the paper's dense N x N form. Graphs are built beforehand for both."""

from copy import deepcopy

import torch
from tests.plugins.models import literal
from tests.plugins.models.folds import CPU, estimator_of, fold_of, visits_of

from benchmarks.measuring import compare, measure, resident_mb
from neurobraid.training.engine import FoldTrainer, loss_terms

WEIGHTS = {"classification": 0.6, "contrastive": 0.4, "diagonal": 1}


def run(patients: int, *, dense: bool = True) -> None:
    torch.manual_seed(0)
    rows = torch.arange(patients)
    hidden = torch.randn(patients, 6) + rows[:, None] % 2
    sizes = {"image": 512, "table": 12}
    visits = visits_of({v: hidden @ torch.randn(6, n) + torch.randn(patients, n) for v, n in sizes.items()}, rows % 2)
    estimator = estimator_of("cross_view_gat", visits, losses=WEIGHTS, linear_path=False, dropout=0, input_noise=0)
    network, batch = estimator.new_network(estimator.task(visits.shapes, visits.outcome)), visits.batch(rows, CPU)
    network.prepare(fold_of(visits))
    trainer = FoldTrainer(network, estimator.losses, estimator.model.schedule(), visits, fold_of(visits))
    title = f"Cross-view GAT epoch, {patients:,} patients"
    if not dense:
        before = resident_mb("VmHWM")
        timing = measure(lambda: trainer.step(batch), 3)
        print(f"| {title} | {timing}; whole process {max(before, resident_mb('VmHWM')):.0f} MB | does not fit | |")
        return
    twin = deepcopy(network.behind.network)
    graphs = {view: literal.adjacency(values, 10) for view, values in batch.inputs.items()}
    optimiser = torch.optim.Adam(twin.parameters())

    def literal_loss() -> torch.Tensor:
        return sum(
            WEIGHTS[name] * x for name, x in literal.cross_view(twin, batch.inputs, graphs, batch.labels)[1].items()
        )

    def peer() -> None:
        optimiser.zero_grad()
        literal_loss().backward()
        optimiser.step()

    @torch.no_grad()
    def agree(*_: object) -> None:
        twin.load_state_dict(network.behind.network.state_dict())
        found = loss_terms(estimator.losses, network(batch.inputs, batch.present), batch)["total"]
        torch.testing.assert_close(found, literal_loss(), rtol=1e-3, atol=0)

    compare(title, lambda: trainer.step(batch), peer, agree, repeats=30 if patients < 1000 else 3)


if __name__ == "__main__":
    run(412)
    run(50_000, dense=False)
    run(5_000)
