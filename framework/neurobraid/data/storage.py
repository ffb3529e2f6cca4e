"""Room for one view's values. A view too large for memory stays on disk, and is read by rows."""

import tempfile
import weakref
from math import prod
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

IN_MEMORY_VALUES = 2**26


class _DiskRows:
    """Float32 rows in a scratch file. Reading copies, where a memory map would keep every page resident."""

    def __init__(self, shape: tuple[int, ...], folder: Path) -> None:
        self.shape, self.row_bytes = shape, 4 * prod(shape[1:])
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            file.truncate(shape[0] * self.row_bytes)
        self.path = Path(file.name).absolute()
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    def __getitem__(self, rows: Tensor) -> Tensor:
        values = np.empty((len(rows), *self.shape[1:]), dtype=np.float32)
        with self.path.open("rb") as file:
            for row, target in zip(rows.tolist(), values, strict=True):
                file.seek(row * self.row_bytes)
                file.readinto(target.data)
        return torch.from_numpy(values)

    def __setitem__(self, rows: Tensor, values: Tensor) -> None:
        with self.path.open("r+b") as file:
            for row, source in zip(rows.tolist(), values.float().contiguous().numpy(), strict=True):
                file.seek(row * self.row_bytes)
                file.write(source.data)


Storage = Tensor | _DiskRows


def zeros(shape: tuple[int, ...], scratch: Path | None) -> Storage:
    """Float32 zeros that can be read and written by row numbers. With no ``scratch`` folder they stay in memory."""
    if scratch is not None and prod(shape) > IN_MEMORY_VALUES:
        return _DiskRows(shape, scratch)
    return torch.from_numpy(np.zeros(shape, dtype=np.float32))
