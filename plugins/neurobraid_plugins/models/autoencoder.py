"""The encoders of pictures and volumes, and the autoencoders that train them without labels."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

import torch
from monai.networks.nets import resnet18
from pydantic import Field
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from neurobraid.contracts import Model, Shape
from neurobraid.errors import InputError
from neurobraid_plugins.models.centring import Centring

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"
IMAGENET_REVISION = "491b427b45c94c7fb0e78b5474cc919aff584bbf"
VOLUME_SIDE = 32
"""Volumes are resampled to this many voxels a side."""
IMAGENET_MEAN, IMAGENET_SD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class ImageSettings(Model):
    """The settings of a model that may be given images."""

    encoder: Literal["resnet18", "two_layer"] = "resnet18"
    """The encoder of pictures. Volumes always get two layers."""
    pretrained: bool = True
    """Start ResNet18 from ImageNet weights, which are downloaded once."""
    encoder_weights: Path | None = None
    """Those weights as a local safetensors file, for a machine with no network."""
    encoder_pixels: int = Field(64, ge=32, le=1024)
    """The side to which images are resized."""
    encoder_stages: int = Field(3, ge=1, le=4)
    """How many of ResNet18's four stages are used. The last is the most particular to photographs."""
    tune_encoder: bool = False
    """Let the autoencoder's training change a pretrained encoder too, not only its decoder."""
    autoencoder_epochs: int | None = Field(None, ge=0)
    """Of training on the fold's images, without labels. By default, enough for 200 steps, or 50 for a decoder alone."""

    @property
    def fixed_encoder(self) -> bool:
        """Whether the encoder of pictures keeps its ImageNet weights."""
        return self.encoder == "resnet18" and self.pretrained and not self.tune_encoder


@cache
def _imagenet(path: Path | None) -> Mapping[str, Tensor]:
    if path is None:
        from huggingface_hub import hf_hub_download

        try:
            path = Path(hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors", revision=IMAGENET_REVISION))
        except Exception as error:  # The hub's client raises types of its own for each way in which a network fails.
            raise InputError(
                f"ResNet18's ImageNet weights could not be fetched ({type(error).__name__}). Get model.safetensors "
                f"from huggingface.co/{IMAGENET_WEIGHTS} and give --model::encoder_weights FILE, or choose "
                "--model::encoder two_layer."
            ) from None
    try:
        return load_file(path.expanduser())
    except (OSError, SafetensorError):
        raise InputError(
            f'"encoder_weights": {path} is no safetensors file. Give that of {IMAGENET_WEIGHTS}.'
        ) from None


class ImageEncoder(nn.Module):
    """From (B, channels, H, W) between 0 and 1 to a small grid of features (B, width, grid, grid).

    ``grid`` is ResNet18's; the two-layer encoder's is 8. Raises InputError if ResNet18 is given other than one or three
    channels.
    """

    def __init__(self, settings: ImageSettings, channels: int, grid: int = 2) -> None:
        super().__init__()
        self.settings, self.resnet = settings, settings.encoder == "resnet18"
        self.pretrained = self.resnet and settings.pretrained
        if self.resnet:
            if channels not in (1, 3):
                raise InputError(f"ResNet18 takes grey or colour images, not {channels} channels. Choose two_layer.")
            whole = resnet18(spatial_dims=2, n_input_channels=3, conv1_t_stride=2, bias_downsample=False)
            names = ["conv1", "bn1", "act", "maxpool", *(f"layer{n + 1}" for n in range(settings.encoder_stages))]
            self.layers = nn.Sequential()
            for name in names:
                self.layers.add_module(name, getattr(whole, name))
            self.width = 32 * 2**settings.encoder_stages
            self.grid = grid
        else:
            self.layers = nn.Sequential(
                nn.Conv2d(channels, 16, 5, 2, 2), nn.GELU(), nn.Conv2d(16, 16, 5, 2, 2), nn.GELU()
            )
            self.width, self.grid = 16, 8
        self.size = self.width * self.grid**2

    def load_imagenet(self) -> None:
        """Raises InputError if the weights cannot be had, or are another network's."""
        if self.pretrained:
            weights, own = _imagenet(self.settings.encoder_weights), self.layers.state_dict()
            if any(name not in weights or weights[name].shape != tensor.shape for name, tensor in own.items()):
                raise InputError(f'"encoder_weights" are not ResNet18\'s. Give those of {IMAGENET_WEIGHTS}.')
            self.layers.load_state_dict({name: weights[name] for name in own})

    def train(self, mode: bool = True) -> "ImageEncoder":
        """ImageNet's batch statistics are kept: a cohort's batches are too small to improve on them."""
        return super().train(mode and not self.pretrained)

    def resized(self, images: Tensor) -> Tensor:
        return functional.interpolate(images, (self.settings.encoder_pixels,) * 2, mode="bilinear", antialias=True)

    def forward(self, images: Tensor) -> Tensor:
        images = self.resized(images)
        if self.resnet:
            mean, sd = (images.new_tensor(values)[:, None, None] for values in (IMAGENET_MEAN, IMAGENET_SD))
            images = (images - mean) / sd
        return functional.adaptive_avg_pool2d(self.layers(images), self.grid)


class VolumeEncoder(nn.Module):
    """From (B, channels, X, Y, Z) in any unit to a small grid of features (B, 16, 4, 4, 4). Fit ``centring`` first."""

    pretrained, width, grid, size = False, 16, 4, 16 * 4**3

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.centring = Centring()
        self.layers = nn.Sequential(nn.Conv3d(channels, 8, 2, 2), nn.GELU(), nn.Conv3d(8, 16, 2, 2), nn.GELU())

    def resized(self, volumes: Tensor) -> Tensor:
        return functional.interpolate(self.centring(volumes), (VOLUME_SIDE,) * 3, mode="trilinear")

    def forward(self, volumes: Tensor) -> Tensor:
        return functional.avg_pool3d(self.layers(self.resized(volumes)), 2)


def encoder_for(settings: ImageSettings, shape: Shape) -> ImageEncoder | VolumeEncoder:
    """A new encoder for a picture (C, H, W) or a volume (C, X, Y, Z)."""
    channels, *sides = shape.size
    return ImageEncoder(settings, channels) if len(sides) == 2 else VolumeEncoder(channels)


class Autoencoder(nn.Module):
    """An encoder, and a small decoder that draws its input again from the code."""

    def __init__(self, settings: ImageSettings, shape: Shape) -> None:
        super().__init__()
        with torch.random.fork_rng(devices=[]):  # The same start whatever was built before, so models can share it.
            torch.default_generator.manual_seed(torch.initial_seed())
            self.encoder = encoder_for(settings, shape)
            channels, width, step = shape.size[0], self.encoder.width, 16 // self.encoder.grid
            if isinstance(self.encoder, VolumeEncoder):
                self.decoder = nn.Sequential(nn.ConvTranspose3d(width, channels, step, step))
            else:
                self.decoder = nn.Sequential(
                    nn.ConvTranspose2d(width, 16, step, step),
                    nn.GELU(),
                    nn.ConvTranspose2d(16, 16, 4, 2, 1),
                    nn.GELU(),
                    nn.Conv2d(16, channels, 3, padding=1),
                )
        self.fixed = self.encoder.pretrained and not settings.tune_encoder
        self.encoder.requires_grad_(not self.fixed)

    def forward(self, images: Tensor, codes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The images and their reconstructions, at one size. A fixed encoder's ``codes`` may be known already."""
        rebuilt = self.decoder(self.encoder(images) if codes is None else codes)
        if isinstance(self.encoder, VolumeEncoder):
            return functional.avg_pool3d(self.encoder.resized(images), 2), rebuilt
        if self.fixed:
            return functional.adaptive_avg_pool2d(images, rebuilt.shape[2:]), rebuilt
        return self.encoder.resized(images), self.encoder.resized(rebuilt)
