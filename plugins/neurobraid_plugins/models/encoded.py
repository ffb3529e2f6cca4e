"""Gives a network the codes of pictures, volumes and connectomes: vectors from encoders that never see a label."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from math import ceil

import torch
from torch import Tensor, nn

from neurobraid.contracts import Fitted, Fold, Kind, Network, Panels, Rows, Schedule, Shape, Task
from neurobraid_plugins.losses.reconstruction import Reconstruction
from neurobraid_plugins.models.autoencoder import Autoencoder, ImageEncoder, ImageSettings, VolumeEncoder
from neurobraid_plugins.models.closed_form.design import blind_rotation
from neurobraid_plugins.models.closed_form.features import Flat
from neurobraid_plugins.models.closed_form.problem import MOST_VISITS, Problem, Source, code_key, texture_key

BATCH = 16
STEPS, FEW_STEPS = 200, 50
AUGMENTED_COPIES = 4
COMPONENTS = 64
ENCODER_SETTINGS = tuple(ImageSettings.model_fields)


def augmented_key(view: str) -> str:
    """The key, among a network's training inputs, of the codes (B, copies, D) of a view's augmented copies."""
    return f"{view}:augmented codes"


def _standardisation(codes: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the gain of each of (n, D) features. One that hardly varies is not blown up."""
    spread = codes.std(0).nan_to_num(0)
    return codes.mean(0), 1 / (spread + 0.1 * spread.mean() + 1e-8)


@torch.no_grad()
def _encode(encoder: nn.Module, fold: Fold, view: str, *, augmented: bool = False) -> Tensor:
    """The encoder's output for each of the fold's visits."""
    encoder, outputs = encoder.to(fold.device).eval(), []
    for rows in torch.arange(len(fold.labels)).split(BATCH):
        images = fold.augment[view](fold.inputs[view][rows]) if augmented else fold.inputs[view][rows]
        outputs.append(encoder(images.to(fold.device)).cpu())
    return torch.cat(outputs)


class _ImageCode(Fitted):
    """Q: the autoencoder's code of a picture or a volume, flattened and standardised on the training fold."""

    mean: Tensor
    gain: Tensor

    def __init__(self, settings: ImageSettings, view: str, shape: Shape) -> None:
        super().__init__("mean", "gain")
        self.settings, self.view, self.reads, self.gives = settings, view, view, code_key(view)
        self.autoencoder = Autoencoder(settings, shape)
        self.size = self.autoencoder.encoder.size

    def forward(self, images: Tensor) -> Tensor:
        return (self.autoencoder.encoder(images).flatten(1) - self.mean) * self.gain

    def origin(self) -> Hashable:
        """All that the codes depend on, besides the fold."""
        start = sum(float(parameter.detach().double().sum()) for parameter in self.parameters())
        return (self.view, start, *(getattr(self.settings, name) for name in ENCODER_SETTINGS))

    def fit(self, fold: Fold) -> dict[str, Tensor]:
        """Returns the whole fold's codes, by their key."""
        autoencoder, present = self.autoencoder, fold.present[self.view]
        if isinstance(autoencoder.encoder, VolumeEncoder):
            autoencoder.encoder.centring.fit(fold.inputs[self.view], present)
        if autoencoder.fixed:
            grids = _encode(autoencoder.encoder, fold, self.view)
            self._train(replace(fold, inputs={self.view: fold.inputs[self.view], code_key(self.view): grids}))
        else:
            self._train(replace(fold, inputs={self.view: fold.inputs[self.view]}))
            grids = _encode(autoencoder.encoder, fold, self.view)
        codes = grids.flatten(1)
        self.mean, self.gain = _standardisation(codes[present])
        found = {code_key(self.view): (codes - self.mean) * self.gain * present[:, None]}
        if self.view in fold.augment:
            copies = [
                _encode(autoencoder.encoder, fold, self.view, augmented=True).flatten(1)
                for _ in range(AUGMENTED_COPIES)
            ]
            found[augmented_key(self.view)] = (torch.stack(copies, 1) - self.mean) * self.gain * present[:, None, None]
        return found

    def _train(self, fold: Fold) -> None:
        encoder, epochs = self.autoencoder.encoder, self.settings.autoencoder_epochs
        if epochs is None:
            steps = FEW_STEPS if self.autoencoder.fixed or isinstance(encoder, VolumeEncoder) else STEPS
            epochs = ceil(steps / ceil(len(fold.training) / BATCH))
        if epochs:
            rate = 1e-4 if encoder.pretrained and self.settings.tune_encoder else 3e-3
            schedule = Schedule(epochs, rate, BATCH, patience=None)
            fold.train(f"autoencoder of {self.view}", _Reconstructing(self), {"error": Reconstruction()}, schedule)

    def picture(self, image: Tensor) -> Tensor:
        """(2, H, W): one visit beside its reconstruction. Of a volume, the middle slice."""
        pair = torch.cat(self.autoencoder(image[None])).mean(1)
        return pair if pair.ndim == 3 else pair[..., pair.shape[-1] // 2]


class _Reconstructing(Network):
    def __init__(self, code: _ImageCode) -> None:
        super().__init__()
        self.autoencoder, self.view = code.autoencoder, code.view

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        images, rebuilt = self.autoencoder(inputs[self.view], inputs.get(code_key(self.view)))
        error = (rebuilt - images).square().flatten(1).mean(1)
        return {"reconstruction_error": error[:, None, None], "view_present": present[self.view][:, None].float()}


class _Texture(Fitted):
    """A picture through ResNet18's first two stages, on a 4 x 4 grid. It keeps more of where things are."""

    mean: Tensor
    gain: Tensor

    def __init__(self, settings: ImageSettings, view: str, shape: Shape) -> None:
        super().__init__("mean", "gain")
        self.view, self.reads, self.gives = view, view, texture_key(view)
        channels, *sides = shape.size
        pixels = max(settings.encoder_pixels, min(max(sides), 2 * settings.encoder_pixels))
        self.settings = settings.model_copy(update={"encoder_pixels": pixels, "encoder_stages": 2})
        with torch.random.fork_rng(devices=[]):  # The network behind starts the same with it and without.
            self.encoder = ImageEncoder(self.settings, channels, grid=4).requires_grad_(False)
        self.size = self.encoder.size

    def forward(self, images: Tensor) -> Tensor:
        return (self.encoder(images).flatten(1) - self.mean) * self.gain

    def origin(self) -> Hashable:
        return self.gives, self.settings.encoder_pixels, self.settings.encoder_weights

    def fit(self, fold: Fold) -> dict[str, Tensor]:
        codes, present = _encode(self.encoder, fold, self.view).flatten(1), fold.present[self.view]
        self.mean, self.gain = _standardisation(codes[present])
        return {self.gives: (codes - self.mean) * self.gain * present[:, None]}


class _MatrixCode(Fitted):
    """A connectome in the space of its leading principal components, with a mean variance of 1."""

    axes: Tensor
    size = COMPONENTS

    def __init__(self, source: Source) -> None:
        super().__init__("axes")
        self.source, self.view, self.flat = source, source.views[0], Flat()
        self.reads, self.gives = source.keys[0], code_key(self.view)

    def forward(self, matrices: Tensor) -> Tensor:
        return self.flat(matrices) @ self.axes

    def origin(self) -> Hashable:
        return self.source

    def fit(self, fold: Fold) -> dict[str, Tensor]:
        present = fold.present[self.view]
        some = fold if present.sum() <= MOST_VISITS else fold.take(present.nonzero()[:MOST_VISITS, 0])
        problem = Problem(some, self.source, Flat())
        points = problem.basis().points
        spread = points[:, :COMPONENTS].square().sum(1).mean().div(COMPONENTS).sqrt()
        self.flat.load_state_dict(problem.design.features.state_dict())
        axes = problem.basis().weights(torch.eye(points.shape[1], COMPONENTS, dtype=points.dtype))
        self.axes = (axes @ blind_rotation(axes) / spread.clamp_min(1e-30)).float()
        codes = [self(fold.inputs[self.reads][rows]) for rows in torch.arange(len(present)).split(BATCH)]
        return {code_key(self.view): torch.cat(codes) * present[:, None]}


class Encoded(Network):
    """The encoders are fitted first, and stay fixed while the network behind them trains.

    Args:
        settings: Of the encoders.
        task: The study's.
        views: Those that the network is given. Each picture among them gets a code.
        behind: Makes the network, from a task in which each code is a form of its view, ``view:code``.
        also: The volumes and connectomes that get a code too, each with the input to make it from.
        textures: Also give each picture a ``view:texture``. It needs a pretrained encoder.
    """

    task_parameters = ("textures.*",)

    def __init__(
        self,
        settings: ImageSettings,
        task: Task,
        views: tuple[str, ...],
        behind: Callable[[Task], Network],
        also: Mapping[str, Source] | None = None,
        *,
        textures: bool = False,
    ) -> None:
        super().__init__()
        also = also or {}
        self._codes: list[_ImageCode | _MatrixCode | _Texture] = [
            _MatrixCode(also[view]) if shape.kind is Kind.MATRIX else _ImageCode(settings, view, shape)
            for view, shape in task.views.items()
            if view in views and (shape.kind is Kind.IMAGE or view in also)
        ]
        self.images = nn.ModuleDict({f"view_{code.view}": code for code in self._codes})
        pictures = [view for view in views if textures and task.views[view].kind is Kind.IMAGE]
        finer = [_Texture(settings, view, task.views[view]) for view in pictures]
        self.textures = nn.ModuleDict({f"view_{texture.view}": texture for texture in finer})
        self._codes += finer
        forms = {view: dict(task.forms[view]) for view in views}
        for code in self._codes:
            forms[code.view][code.gives] = Shape(Kind.VECTOR, (code.size,))
        self.behind = behind(replace(task, views={view: task.views[view] for view in views}, forms=forms))

    def initialise(self) -> None:
        for module in self.modules():
            if isinstance(module, ImageEncoder):
                module.load_imagenet()

    def prepare(self, fold: Fold) -> Mapping[str, Rows]:
        inputs, origins = dict(fold.inputs), dict(fold.origins)
        for code in self._codes:

            def fit(code: _ImageCode | _MatrixCode | _Texture = code) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
                return code.fit(fold), {name: tensor.clone() for name, tensor in code.state_dict().items()}

            origins[code.gives] = origin = code.origin()
            codes, state = fold.once(("code", origin), fit, label_free=True)
            code.load_state_dict(state)
            inputs |= codes
        return self.behind.prepare(replace(fold, inputs=inputs, origins=origins))

    def _with_codes(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """While training, the codes are among the inputs already."""
        lacking = [code for code in self._codes if code.reads in inputs and code.gives not in inputs]
        return {**inputs, **{code.gives: code(inputs[code.reads]) for code in lacking}}

    def forward(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return self.behind(self._with_codes(inputs), present)

    def conclude(self, fold: Fold, logits: Tensor) -> tuple[Tensor, Tensor]:
        return self.behind.conclude(fold, logits)

    def inspect(self, inputs: Mapping[str, Tensor], present: Mapping[str, Tensor]) -> Panels:
        panels = self.behind.inspect(self._with_codes(inputs), present)
        for code in self._codes:
            if isinstance(code, _ImageCode) and code.view in inputs and present[code.view].any():
                first = inputs[code.view][present[code.view]][0]
                panels.pictures[f"Input beside reconstruction/{code.view}"] = code.picture(first)
        return panels
