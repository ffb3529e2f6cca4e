"""The default recipe of both models: closed-form members and a network, weighed by their held-out scores."""

from collections.abc import Hashable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from neurobraid.contracts import Fold, Network, Panels, Rows, Schedule
from neurobraid_plugins.models.closed_form.path import HELD_OUT, ClosedFormPath
from neurobraid_plugins.models.closed_form.sample import Sample
from neurobraid_plugins.models.closed_form.stacking import stacking_weights
from neurobraid_plugins.models.link import Link
from neurobraid_plugins.models.multi_view import MultiViewNetwork

NETWORK = "neural network"
NETWORK_PRIOR = 0.2
CLEAR_SHORTFALL = 6.0
"""A network whose held-out log-likelihood is this far below the path's has half of that prior share."""
ENOUGH_HELD_OUT = 60
"""People. Until the network has held-out scores for this many, it is trained for a further inner fold."""
MOST_INNER_FOLDS = 3
"""Of five."""
SCORED_TOGETHER = 32


@dataclass(frozen=True)
class Training:
    """How a stack's network is trained."""

    schedule: Schedule
    whole_fold: bool
    """After the inner folds that judge it, train it once more on every visit."""
    key: Hashable
    """Stacks with equal keys train equal networks, so one can take another's."""
    borrowed: bool = False
    """The engine does not train this stack: it takes the network from the stack that it is an ablation of."""


@dataclass(frozen=True)
class _Trained:
    state: Mapping[str, Tensor]
    rows: Tensor
    held_out: Tensor
    """(rows, outputs): logits from networks that were trained without those people."""


class Stack(Network):
    """``link(path_weight * path + weight * network)``. Any of the three may be absent.

    The engine trains the network alone, against the fold's validation people. ``conclude`` then adds inner folds where
    those people are few, trains it on the whole fold, and weighs the two parts.
    """

    weight: Tensor
    path_weight: Tensor

    def __init__(
        self, path: ClosedFormPath | None, network: MultiViewNetwork | None, training: Training, link: Link | None
    ) -> None:
        super().__init__()
        self.path, self.network, self.plan, self.link = path, network, training, link
        self.register_buffer("weight", torch.tensor(float(network is not None)))
        self.register_buffer("path_weight", torch.tensor(float(path is not None)))
        self._fold: Fold | None = None
        self._start: list[MultiViewNetwork] = []
        """While the network is being trained: a copy from before, in a list so that it is no part of the state."""
        self._member: dict[str, float] = {}

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        prepared = {} if self.path is None else self.path.prepare(fold)
        if self.network is None:
            return prepared
        self._fold, self._start = fold, [deepcopy(self.network)]
        if self.plan.borrowed:
            return {HELD_OUT: torch.zeros(len(fold.labels), fold.outcome.size)}
        return self.network.prepare(fold)

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if HELD_OUT in inputs:
            return {"logits": inputs[HELD_OUT]}
        if self.path is None or self._start:
            assert self.network is not None
            return self.network(inputs, present)
        logits = self.path_weight * self.path(inputs, present)["logits"]
        if self.network is not None and self.weight:
            logits = logits + self.weight * self.network(inputs, present)["logits"]
        return {"logits": logits if self.link is None else self.link(logits)}

    def conclude(self, fold: Fold, logits: Tensor) -> tuple[Tensor, Tensor]:
        rows, held_out = self._held_out(fold, logits)
        return rows, held_out if self.link is None else self.link.fit(held_out, Sample.of(fold, rows))

    def _held_out(self, fold: Fold, logits: Tensor) -> tuple[Tensor, Tensor]:
        if self.network is None:
            assert self.path is not None
            return self.path.conclude(fold, logits)
        assert self._fold is not None
        fold = self._fold  # The one with the pictures' codes among its inputs.
        if self.plan.borrowed:
            trained = fold.once(self.plan.key, lambda: self._finish(fold, *self._train(fold, fold.validation)))
        else:
            trained = self._finish(fold, self.network, logits.cpu())
            fold.once(self.plan.key, lambda: trained)
        self.network.load_state_dict(trained.state)
        self._fold, self._start = None, []
        score = fold.outcome.score(trained.held_out, fold.labels[trained.rows])
        self._member = {"weight": 1.0, "score": score}
        if self.path is None:
            return trained.rows, trained.held_out
        return self._weigh(fold, self.path, trained)

    def _train(self, fold: Fold, tested: Tensor, name: str = "") -> tuple[MultiViewNetwork, Tensor]:
        """A new network that is trained on all but the ``tested`` people, and its logits for those rows."""
        known = (~torch.isin(fold.people, fold.people[tested])).nonzero()[:, 0]
        network, fold = deepcopy(self._start[0]), replace(fold, training=known, validation=tested)
        fold = replace(fold, inputs=network.prepare(fold))
        fold.fit(network, self.plan.schedule, name)
        network.eval()
        logits = [torch.empty(0, fold.outcome.size)]
        with torch.no_grad():
            for rows in tested.split(SCORED_TOGETHER) if len(tested) else ():
                inputs = {key: values[rows].to(fold.device) for key, values in fold.inputs.items()}
                present = {view: has[rows].to(fold.device) for view, has in fold.present.items()}
                logits.append(network(inputs, present)["logits"].float().cpu())
        return network, torch.cat(logits)

    def _finish(self, fold: Fold, network: MultiViewNetwork, validation_logits: Tensor) -> _Trained:
        """Given the network of the first inner fold, whose held-out people are the fold's validation people."""
        rows, held_out = [fold.validation], [validation_logits]
        if self.plan.whole_fold:
            can_score = torch.stack([fold.present[view] for view in network.scored_views]).any(0)
            others = fold.training[can_score[fold.training]]
            tests = Sample.of(fold, others).inner_folds(4)[: MOST_INNER_FOLDS - 1] if len(others) else []
            for number, test in enumerate(tests, 2):
                if len(fold.people[torch.cat(rows)].unique()) < ENOUGH_HELD_OUT:
                    rows.append(others[test])
                    held_out.append(self._train(fold, others[test], f"inner fold {number}")[1])
            network = self._train(fold, fold.validation[:0], "whole fold")[0]
        state = {name: tensor.detach().cpu().clone() for name, tensor in network.state_dict().items()}
        return _Trained(state, torch.cat(rows), torch.cat(held_out))

    def _weigh(self, fold: Fold, path: ClosedFormPath, trained: _Trained) -> tuple[Tensor, Tensor]:
        """The network's logits are brought to the path's spread, and the two are stacked where both are held out."""
        sample, outputs = Sample.of(fold, trained.rows), fold.outcome.size
        parts = torch.stack([path.held_out[trained.rows], trained.held_out]).double()
        centred = parts - sample.mean(parts)[:, None]
        if outputs > 1:
            centred -= centred.mean(2, keepdim=True)  # A shift of all logits changes no probability.
        spreads = centred.flatten(1).norm(dim=1)
        gain = float(spreads[0] / spreads[1]) if spreads[1] > 1e-9 else 0.0
        centred[1] *= gain
        path_evidence, network_evidence = sample.judge(centred)[0]
        trust = ((network_evidence - path_evidence + CLEAR_SHORTFALL) / 2).sigmoid().clamp_min(1e-3)
        prior = torch.stack([1 - NETWORK_PRIOR * trust, NETWORK_PRIOR * trust])
        weights = stacking_weights(centred / outputs, sample, prior)
        share = self._member["weight"] = float(weights[1] / weights.sum()) if gain else 0.0
        self.path_weight.fill_(1 - share)
        self.weight.fill_(share * gain)
        offset = share * gain * sample.mean(parts[1]).float()
        path.bias -= (offset / (1 - share)).to(path.bias.device)
        held_out = path.held_out.clone()
        held_out[trained.rows] = (1 - share) * held_out[trained.rows] + share * gain * trained.held_out - offset
        return path.rows, held_out[path.rows]

    def inspect(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Panels:
        panels = Panels() if self.network is None else self.network.inspect(inputs, present)
        if self.path is None or self._start:
            return panels
        rest = 1 - self._member.get("weight", 0)
        for name, member in self.path.members.items():
            panels.members[name] = {**member, "weight": rest * member["weight"]}
        panels.facts |= {f"weight of {method}": rest * share for method, share in self.path.method_shares.items()}
        panels.facts |= {f"weight on the {form} form": rest * share for form, share in self.path.form_shares.items()}
        if self.link is not None:
            panels.facts["learned link function"] = float(self.link.weights.numel() > 0)
        if self._member:
            panels.members[NETWORK] = self._member
            panels.facts[f"weight of {NETWORK}"] = self._member["weight"]
        return panels
