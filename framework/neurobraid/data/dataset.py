"""Every visit's views, presence, outcome, person and site."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from neurobraid.contracts import Batch, Outcome, Rows, Shape, select
from neurobraid.contracts.rows import CHUNK_VALUES
from neurobraid.data.views import View
from neurobraid.outcomes import Classes

T = TypeVar("T")
CPU = torch.device("cpu")


@dataclass(frozen=True)
class Dataset:
    """N visits. ``dataset[rows]`` is a dataset too: it copies no values, and shares no fitted work with this one."""

    inputs: Mapping[str, Rows]
    """(N, ...) for each view, and for each form of one as ``view:form``; zeros where a visit lacks it."""
    present: Mapping[str, Tensor]
    """(N,) booleans, for the same keys."""
    shapes: Mapping[str, Shape]
    """For the same keys."""
    labels: Tensor
    """As the ``outcome`` encodes them."""
    people: Tensor
    """(N,) numbers, equal for the visits of one person."""
    sites: Tensor
    """(N,) numbers; -1 for a site that is not harmonised."""
    outcome: Outcome = field(default_factory=Classes)
    views: Mapping[str, View] = field(default_factory=dict)
    """How each view was read. It gives the fitted step, the forms and the augmentation, so plain tensors have none."""
    scratch: Path | None = None
    """A folder for values that are too large for memory."""
    label_free: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    labelled: dict[Hashable, Any] = field(default_factory=dict, repr=False)
    """These two hold the work that the estimators fitted on these very rows share."""

    def __len__(self) -> int:
        return len(self.people)

    def __getitem__(self, rows: Tensor | np.ndarray | slice) -> Self:
        rows = torch.arange(len(self))[rows]
        return replace(
            self,
            inputs={name: select(values, rows) for name, values in self.inputs.items()},
            present={name: mask[rows] for name, mask in self.present.items()},
            labels=self.labels[rows],
            people=self.people[rows],
            sites=self.sites[rows],
            label_free={},
            labelled={},
        )

    def relabelled(self, labels: Tensor) -> Self:
        """The same visits with other labels. Only label-free work stays shared."""
        return replace(self, labels=labels, labelled={})

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Do label-free work on these rows once. The key must cover all else that it depends on."""
        if key not in self.label_free:
            self.label_free[key] = compute()
        return self.label_free[key]

    def having(self, views: Iterable[str]) -> Tensor:
        """(N,) booleans: the visits with at least one of these views."""
        return torch.stack([self.present[name] for name in views]).any(0)

    def batch(self, rows: Tensor, device: torch.device = CPU, weights: Tensor | None = None) -> Batch:
        """These rows in memory, on the device. ``weights`` are (N,), and 1 by default."""
        return Batch(
            {name: values[rows].to(device) for name, values in self.inputs.items()},
            {name: mask[rows].to(device) for name, mask in self.present.items()},
            self.labels[rows].to(device),
            (torch.ones(len(rows)) if weights is None else weights[rows]).to(device),
            self.people[rows].to(device),
            self.outcome,
        )

    def batches(self, device: torch.device = CPU) -> Iterator[Batch]:
        """All visits in order, a few megabytes at a time."""
        values = max(prod(view.shape[1:]) for view in self.inputs.values())
        for rows in torch.arange(len(self)).split(min(1024, max(1, CHUNK_VALUES // 8 // values))):
            yield self.batch(rows, device)

    @property
    def size_bytes(self) -> int:
        return 4 * sum(prod(view.shape) for view in self.inputs.values())

    def resident(self, device: torch.device) -> Self:
        """With the inputs kept on a GPU, where they take less than half of its free memory."""
        if device.type != "cuda" or self.size_bytes > torch.cuda.mem_get_info(device)[0] / 2:
            return self
        parts = torch.arange(len(self)).split(64)
        inputs = {name: torch.cat([view[part].to(device) for part in parts]) for name, view in self.inputs.items()}
        return replace(self, inputs=inputs)


def view_of(key: str) -> str:
    """The view that an input belongs to.

    >>> view_of("pet:levels"), view_of("pet")
    ('pet', 'pet')
    """
    return key.partition(":")[0]
