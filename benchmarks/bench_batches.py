"""An epoch of augmented 3-D batches, beside MONAI's CacheDataset and DataLoader with the same transforms and cores."""

import os

import torch
from monai.data import CacheDataset, DataLoader
from monai.transforms import Compose, RandAffine, RandGaussianNoise, RandScaleIntensity

from benchmarks.measuring import compare
from neurobraid.contracts import Kind, Model, Shape
from neurobraid.data.views import View
from neurobraid.host import installed
from neurobraid.training.augmentation import augmentations


def transforms() -> tuple:
    return (
        RandAffine(1, rotate_range=[0.1] * 3, translate_range=[2] * 3, scale_range=[0.05] * 3, padding_mode="zeros"),
        RandScaleIntensity(0.1, prob=1),
        RandGaussianNoise(0.5, std=0.02),
    )


def agree(mine: torch.Tensor, theirs: torch.Tensor) -> None:
    """The draws differ, so the two can agree only on average."""
    torch.testing.assert_close(mine.mean(), theirs.mean(), rtol=0.05, atol=0)


def epoch(people: int, size: tuple[int, ...]) -> None:
    volumes = torch.rand(people, 1, *size)
    view = View("t1", ("t1",), "", None, augment=transforms())
    model, shapes = installed().create(Model, "linear", {}), {"t1": Shape(Kind.VOLUME, (1, *size))}
    augment = augmentations(model, shapes, {"t1": view}, 0)["t1"]
    cached = CacheDataset(list(volumes), Compose(transforms()), progress=False)
    loader = DataLoader(cached, batch_size=8, shuffle=True, num_workers=os.cpu_count(), persistent_workers=True)
    compare(
        f"Augmented batches, {people} volumes of {' x '.join(map(str, size))}",
        lambda: torch.cat([augment(volumes[rows]) for rows in torch.randperm(people).split(8)]),
        lambda: torch.cat([batch.as_subclass(torch.Tensor) for batch in loader]),
        agree,
        repeats=3,
    )


epoch(128, (40, 48, 40))
epoch(32, (80, 96, 80))
