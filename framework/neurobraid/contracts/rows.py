"""One view's values for many visits, which may be too large for memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from typing import Protocol

import torch
from torch import Tensor

CHUNK_VALUES = 2**22


class Rows(Protocol):
    """(N, ...) values. A tensor is one; a large cohort's stay on disk, so read them in ``chunks``."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Tensor, /) -> Tensor: ...


@dataclass(frozen=True)
class _Selection:
    source: Rows
    rows: Tensor

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.rows), *self.source.shape[1:])

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.source[self.rows[rows]]


def select(values: Rows, rows: Tensor) -> Rows:
    """Some rows, by number, with no copy."""
    return _Selection(values, rows)


def chunk_rows(values: Rows, rows: Tensor | None = None) -> tuple[Tensor, ...]:
    """The given row numbers, or all, in parts that take about 16 MB."""
    rows = torch.arange(values.shape[0]) if rows is None else rows
    return rows.split(max(1, CHUNK_VALUES // prod(values.shape[1:]))) if len(rows) else ()


def chunks(values: Rows, rows: Tensor | None = None) -> Iterator[Tensor]:
    """The values of the given rows, or all, in order and a part at a time."""
    return (values[part] for part in chunk_rows(values, rows))


def mean_of(values: Rows, rows: Tensor | None = None) -> Tensor:
    """The mean over the given rows, or all.

    >>> mean_of(torch.tensor([[1.0], [2.0], [6.0]]), torch.tensor([0, 2]))
    tensor([3.5000])
    """
    total = sum((chunk.sum(0) for chunk in chunks(values, rows)), torch.zeros(values.shape[1:], dtype=torch.float64))
    return (total / (values.shape[0] if rows is None else len(rows))).float()
