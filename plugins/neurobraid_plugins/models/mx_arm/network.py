"""MX-ARM's network (arXiv 2403.20058): adapter, encoder, decoder and classifier, shared by all views."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

from neurobraid.contracts import Fold, Kind, Panels, Rows, Task
from neurobraid_plugins.models.centring import Centring
from neurobraid_plugins.models.closed_form.recipe import leading_source
from neurobraid_plugins.models.multi_view import MultiViewNetwork, vector_input
from neurobraid_plugins.models.mx_arm.layers import QUIET_START, AdapterLayer, BertLayer, Decoder, Encoder, Experts

if TYPE_CHECKING:
    from neurobraid_plugins.models.mx_arm import MxArm

CPU_VALUES = 2**20
CONNECTOMES_READ = "connectomes read by the transformer"
READOUT_GAIN, MOST_READOUT_GAIN = 16_000, 100
"""A readout's sum is multiplied by the first over its number of values, so that it learns as fast at any size."""


def transformer_views(task: Task, scored: Sequence[str]) -> list[str]:
    """The connectomes that share the transformer: the first scored one, or else the first, and all of its size."""
    matrices = [view for view in dict.fromkeys([*scored, *task.views]) if task.views[view].kind is Kind.MATRIX]
    return [view for view in matrices if task.views[view].size == task.views[matrices[0]].size]


class _Readout(nn.Module):
    """A weight for every value, starting from zero. It takes (B, ...) to logits."""

    def __init__(self, size: Sequence[int], outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, prod(size)))
        self.gain = min(READOUT_GAIN / prod(size), MOST_READOUT_GAIN)

    def forward(self, values: Tensor) -> Tensor:
        return self.gain * functional.linear(values.flatten(1), self.weight)


class MxArmNetwork(MultiViewNetwork):
    """Inputs are (B, R, R) for the transformer's views, and vectors for others. Evaluation reads the scored ones only.

    Training outputs, with the scored views first: ``view_logits`` (B, V, outputs), ``view_embeddings`` (B, V, D),
    ``view_present`` (B, V) and, if a loss needs it, ``reconstruction_error`` (B, V, V).
    """

    task_parameters = ("*fingerprints.*", "head.*", "readouts.*", "perceptrons.*")

    def __init__(self, model: "MxArm", task: Task) -> None:
        super().__init__(model.scored_on(task))
        self.views = list(dict.fromkeys([*self.scored_views, *task.views]))
        self.connectomes = transformer_views(task, self.scored_views)
        self.reconstructs = "reconstruction_error" in task.outputs
        self.input_keys: dict[str, str] = {}
        self.perceptrons, self.readouts = nn.ModuleDict(), nn.ModuleDict()
        size, reads_every_value = model.latent_size, model.region_readout and model.readout_width is None
        for view in self.views:
            if view in self.connectomes:
                self.input_keys[view] = leading_source(task, view, forms=model.forms and model.centre).keys[0]
                shape = task.views[view].size
            else:
                self.input_keys[view], width = vector_input(task, view)
                shape = (width,)
                self.perceptrons[f"view_{view}"] = nn.Sequential(
                    nn.Linear(width, size), nn.GELU(), nn.Dropout(model.dropout), nn.Linear(size, size)
                )
            if reads_every_value:
                self.readouts[f"view_{view}"] = _Readout(shape, task.classes)
        if self.connectomes:
            self._add_transformer(model, task.views[self.connectomes[0]].size[0])
        self.head = nn.Linear(size, task.classes)
        if reads_every_value:
            self.head.weight.data *= QUIET_START

    def _add_transformer(self, model: "MxArm", regions: int) -> None:
        views, size = self.connectomes, model.latent_size
        self.centrings = nn.ModuleList(Centring() if model.centre else nn.Identity() for _ in views)
        attention_size = model.attention_size if model.residual else None
        mixtures = (Experts(regions, model.experts, model.expert_width, views) for _ in range(model.adapter_layers))
        self.adapter = nn.ModuleList(
            AdapterLayer(regions, experts, model.dropout, model.residual, attention_size) for experts in mixtures
        )
        self.project = nn.Linear(regions, size)
        self.encoder = Encoder(regions, size, model.encoder_layers, model.heads, model.dropout)
        self.readout = None
        if model.region_readout and model.readout_width:
            width = model.readout_width
            self.readout = nn.Sequential(
                nn.Linear(size, width), nn.GELU(), nn.Flatten(), nn.Linear(regions * width, size)
            )
        experts = Experts(size, model.decoder_experts, model.expert_width, views)
        self.decoder = Decoder(regions, BertLayer(size, model.heads, model.dropout), experts)

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        for number, view in enumerate(self.connectomes):
            centring = self.centrings[number]
            if isinstance(centring, Centring):
                centring.fit(fold.inputs[self.input_keys[view]], fold.present[view])
        return {key: fold.inputs[key] for key in self.input_keys.values()}

    def _scaled(self, view: str, values: Tensor) -> Tensor:
        return self.centrings[self.connectomes.index(view)](values) if view in self.connectomes else values

    def _read(self, view: str, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """One view's logits (B, outputs), its embedding A (B, D), and its latent tokens P (B, R, D) if it has any."""
        if view in self.connectomes:
            # A CPU takes a few visits at a time, so that what it works on stays in its caches.
            together = len(values) if values.is_cuda else max(1, CPU_VALUES // values.shape[1] ** 2)
            latents, read_out = zip(*(self._adapt(view, part) for part in values.split(together)), strict=True)
            latent = torch.cat(latents)
            embedding = self.encoder(latent) if self.readout is None else self.encoder(latent) + self.readout(latent)
            return self.head(embedding) + torch.cat(read_out), embedding, latent
        embedding = self.perceptrons[f"view_{view}"](values)
        return self.head(embedding) + self._read_out(view, values), embedding, embedding[:, :0]

    def _read_out(self, view: str, values: Tensor) -> Tensor:
        return self.readouts[f"view_{view}"](values) if self.readouts else values.new_zeros(len(values), 1)

    def _adapt(self, view: str, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The latent tokens, and the readout's logits."""
        if self.readouts or not self.adapter:
            adapted = tokens
            for layer in self.adapter:
                adapted = layer(adapted, view)
            # The readout sees the input too, as the adapter's normalisation takes away each region's mean strength.
            return self.project(adapted), self._read_out(view, adapted.lerp(tokens.to(adapted.dtype), 0.5))
        for layer in self.adapter:  # Nothing reads the last layer's tokens, so the projection is folded into it.
            tokens = layer(tokens, view, self.project if layer is self.adapter[-1] else None)
        return tokens, self._read_out(view, tokens)

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        if not self.training:
            scaled = {view: self._scaled(view, inputs[self.input_keys[view]]) for view in self.scored_views}
            each = {view: self._read(view, values)[0] for view, values in scaled.items()}
            return {"logits": self.mean_of_present(each, present)}
        mask = torch.stack([present[view] for view in self.views], 1)
        embeddings = self.head.weight.new_zeros(*mask.shape, self.head.in_features)
        logits = self.head.weight.new_zeros(*mask.shape, self.head.out_features)
        matrices, hidden = {}, {}
        for number, view in enumerate(self.views):
            has, values = mask[:, number], inputs[self.input_keys[view]]
            if not has.any():
                continue
            values = self._scaled(view, values if has.all() else values[has])
            own_logits, embedding, latent = self._read(view, values)
            logits[has, number], embeddings[has, number] = own_logits.to(logits.dtype), embedding.to(logits.dtype)
            if self.reconstructs and view in self.connectomes:
                matrices[number], hidden[number] = values, self.decoder.hidden(latent)
        outputs = {
            "logits": self.mean_of_present(dict(zip(self.views, logits.unbind(1), strict=True)), present),
            "view_logits": logits,
            "view_embeddings": embeddings,
            "view_present": mask.to(logits.dtype),
        }
        if self.reconstructs:
            outputs["reconstruction_error"] = self._errors(matrices, hidden, mask)
        return outputs

    def _errors(self, matrices: Mapping[int, Tensor], hidden: Mapping[int, Tensor], mask: Tensor) -> Tensor:
        """(B, source, target). Each view's matrices and hidden layers are those of the visits that have it."""
        errors = self.head.weight.new_zeros(*mask.shape, mask.shape[1])
        for target, matrix in matrices.items():
            codes: list[tuple[Tensor, Tensor | slice]] = []
            for source, values in hidden.items():
                has_target, has_source = mask[mask[:, source], target], mask[mask[:, target], source]
                values = self.decoder.codes(values if has_target.all() else values[has_target], self.views[target])
                codes.append((values, slice(None) if has_source.all() else has_source))
            for source, error in zip(hidden, self.decoder.errors(codes, matrix), strict=True):
                errors[mask[:, source] & mask[:, target], source, target] = error
        return errors

    def inspect(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Panels:
        scaled = {view: self._scaled(view, inputs[key]) for view, key in self.input_keys.items() if key in inputs}
        read = {view: self._read(view, values) for view, values in scaled.items()}
        panels = Panels(embeddings={view: embedding for view, (_, embedding, _) in read.items()})
        panels.facts[CONNECTOMES_READ] = len(self.connectomes)
        if not self.connectomes:
            return panels
        adapters = (part for part in self.adapter.modules() if isinstance(part, Experts))
        mixtures = {f"adapter layer {number}": experts for number, experts in enumerate(adapters, 1)}
        if self.reconstructs:
            mixtures["decoder"] = self.decoder.experts
        for name, experts in mixtures.items():
            panels.weights[f"Expert weights/{name}"] = {view: experts.shares(view) for view in self.connectomes}
        source = self.connectomes[0]
        targets = [view for view in self.connectomes if view in scaled and source in scaled and self.reconstructs]
        for view in targets:
            for row in (present[source] & present[view]).nonzero()[:1, 0]:
                pair = self._beside_reconstruction(view, scaled[view][row], read[source][2][row])
                panels.pictures[f"Input beside reconstruction/{view} from {source}"] = pair
        return panels

    def _beside_reconstruction(self, view: str, scaled: Tensor, latent: Tensor) -> Tensor:
        """(2, R, R) in the view's own units."""
        codes = self.decoder.codes(self.decoder.hidden(latent[None]), view)
        pair = torch.stack([scaled, self.decoder.linear(codes)[0]])
        centring = self.centrings[self.connectomes.index(view)]
        return pair / centring.gain + centring.mean if isinstance(centring, Centring) else pair
