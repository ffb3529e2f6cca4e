"""Random MONAI transforms of training batches."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import torch
from monai.data import get_track_meta, set_track_meta
from monai.transforms import Compose
from torch import Tensor

from neurobraid.contracts import Model, Shape
from neurobraid.contracts.component import made
from neurobraid.data.dataset import view_of
from neurobraid.data.views import View
from neurobraid.errors import InputError, root_cause


class _EachVisit:
    """Applies an array transform to each visit of a batch (B, ...)."""

    def __init__(self, view: str, transforms: Sequence[Any], seed: int) -> None:
        self.view, self.transform = view, Compose(list(transforms)).set_random_state(seed % 2**32)

    def __call__(self, batch: Tensor) -> Tensor:
        tracked = get_track_meta()
        set_track_meta(False)  # Nothing is inverted, so the record of each operation would only take time.
        try:
            changed = [torch.as_tensor(self.transform(values)) for values in batch.clone()]
        except RuntimeError as error:
            raise InputError(
                f'view "{self.view}": "augment" failed on values of shape {tuple(batch.shape[1:])}: '
                f"{root_cause(error)}. Correct it."
            ) from None
        finally:
            set_track_meta(tracked)
        if any(values.shape != batch.shape[1:] for values in changed):
            raise InputError(f'view "{self.view}": "augment" changes the shape. Crop or resize under "transform".')
        return torch.stack(changed).as_subclass(Tensor).to(batch)


def augmentations(
    model: Model, shapes: Mapping[str, Shape], views: Mapping[str, View], seed: int
) -> dict[str, Callable[[Tensor], Tensor]]:
    """For each input that has one: its view's own ``augment``, or else the model's default.

    A view's own also serves each of its forms that has the view's shape.
    """
    found: dict[str, Callable[[Tensor], Tensor]] = {}
    for number, (key, shape) in enumerate(shapes.items()):
        view = views.get(view_of(key))
        if view is not None and view.augment:
            own = [made(deepcopy(transform)) for transform in view.augment] if shape == shapes[view.name] else []
        else:
            own = [model.augmentation(shape)]
        transforms = [transform for transform in own if transform is not None]
        if transforms:
            found[key] = _EachVisit(view_of(key), transforms, seed + number)
    return found
