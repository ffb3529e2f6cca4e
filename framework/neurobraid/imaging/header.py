"""DICOM headers as pydicom reads them, with plain values, and one line of explanation for a damaged element."""

import math
import warnings
import zipfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.datadict import keyword_for_tag
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

from neurobraid.errors import InputError
from neurobraid.imaging.frames import stored_values

File = Path | zipfile.Path
"""On disk, or inside an archive."""
LARGE_BYTES = 2**12
"""Pixels and private elements that are longer stay in the file until they are needed."""
PREAMBLE_BYTES = 132


@cache
def _tag(key: str | int) -> BaseTag:
    return Tag(key)


def named(key: str | int) -> str:
    """An element's keyword and tag, for a message.

    >>> named("PatientWeight")
    'PatientWeight (0010,1030)'
    """
    return f"{keyword_for_tag(_tag(key))} {_tag(key)}".lstrip()


@dataclass(frozen=True, eq=False)
class Header:
    """The elements of one image, or of one item of a sequence. Keys are DICOM keywords or tags.

    Every method raises InputError, naming the element, where that is damaged.

    >>> dataset = Dataset()
    >>> dataset.PixelSpacing = [2, 2.5]
    >>> Header(dataset).numbers("PixelSpacing"), Header(dataset).number("PatientWeight")
    ((2.0, 2.5), None)
    """

    dataset: Dataset
    path: File = Path()
    frame: int = 0
    """Which of its file's images this is."""
    groups: tuple[Dataset, ...] = ()
    """The functional groups of a frame of an enhanced file. They take precedence over ``dataset``."""

    def __contains__(self, key: str | int) -> bool:
        return any(_tag(key) in dataset for dataset in (*self.groups, self.dataset))

    def _value(self, key: str | int) -> Any:
        tag = _tag(key)
        for dataset in (*self.groups, self.dataset):
            if tag in dataset:
                try:
                    with warnings.catch_warnings(action="ignore"):
                        return dataset[tag].value
                except Exception:  # A damaged element makes pydicom raise nearly anything.
                    raise InputError(f"{named(key)} is damaged. Export the series again.") from None
        return None

    def text(self, key: str | int) -> str:
        """In the file's character set, and empty if absent. Several values are joined by a backslash."""
        value = self._value(key)
        if value is None:
            return ""
        if isinstance(value, bytes):  # A private element whose type the file does not state.
            return value.decode("latin-1").strip(" \0")
        if isinstance(value, list | MultiValue):
            return "\\".join(map(str, value))
        return str(value).strip()

    def numbers(self, key: str | int) -> tuple[float, ...]:
        """All of an element's values, which are finite. Empty if absent."""
        text = self.text(key)
        try:
            numbers = tuple(map(float, text.split("\\"))) if text else ()
        except ValueError:
            numbers = (math.nan,)
        if not math.isfinite(sum(numbers)):
            raise InputError(f"{named(key)} is not a number. Repair the header, or export the series again.")
        return numbers

    def number(self, key: str | int) -> float | None:
        """An element's first value, or None if absent."""
        return next(iter(self.numbers(key)), None)

    def items(self, key: str | int) -> list["Header"]:
        """The items of a sequence. Empty if absent."""
        value = self._value(key)
        return [Header(item, self.path) for item in value] if isinstance(value, pydicom.Sequence) else []

    def private(self, tag: int, creator: str) -> int | None:
        """Where a vendor's element is: in its creator's block, or at its usual tag if no other creator claims that."""
        group, usual_block, offset = tag & 0xFFFF0000, (tag >> 8) & 0xFF, tag & 0xFF
        for block in range(0x10, 0x18):
            if self.text(group + block).casefold() == creator.casefold():
                return group + (block << 8) + offset
        return None if self.text(group + usual_block) else tag

    @property
    def is_enhanced(self) -> bool:
        """Whether the file describes each of its frames in functional groups."""
        return "PerFrameFunctionalGroupsSequence" in self

    def frames(self) -> list["Header"]:
        """One header for each image in the file."""
        per_frame = self.items("PerFrameFunctionalGroupsSequence")
        claimed = int(self.number("NumberOfFrames") or 1)
        if claimed != max(len(per_frame), 1):
            raise InputError(
                f"{self.path.name} has {claimed} frames, but positions for {len(per_frame)}. Export it again."
            )
        if not per_frame:
            return [self]
        shared = [group for item in self.items("SharedFunctionalGroupsSequence") for group in item._groups()]
        return [replace(self, frame=frame, groups=(*item._groups(), *shared)) for frame, item in enumerate(per_frame)]

    def _groups(self) -> list[Dataset]:
        public = [tag for tag in self.dataset.keys() if not tag.is_private]  # noqa: SIM118 (a Dataset yields elements)
        return [*(item.dataset for tag in public for item in self.items(tag)[:1]), self.dataset]

    def pixels(self) -> np.ndarray:
        """The whole file's stored values, ([frames,] rows, columns), before any rescale."""
        if isinstance(self.path, Path):
            return stored_values(self.dataset)
        with self.path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            return stored_values(pydicom.dcmread(file, force=True, defer_size=LARGE_BYTES))


def read_header(path: File) -> Header | None:
    """A file's header, or None if the file is not DICOM. One that is damaged or cut short has no ``PixelData``."""
    with path.open("rb") as file:
        start = file.read(PREAMBLE_BYTES)
        is_marked = start[128:] == b"DICM"
        starts_with_element = start[:2] in (b"\x02\x00", b"\x08\x00")
        if not (is_marked or starts_with_element):
            is_cut_short = len(start) < PREAMBLE_BYTES and path.suffix.lower() in (".dcm", ".ima")
            return Header(Dataset(), path) if is_cut_short else None
        file.seek(0)
        try:
            with warnings.catch_warnings(action="ignore"):
                dataset = pydicom.dcmread(file, force=True, defer_size=LARGE_BYTES)
                _load_public(dataset)
                has_modality = bool(dataset.get("Modality"))
        except Exception:  # A damaged file makes pydicom raise nearly anything.
            return Header(Dataset(), path) if is_marked else None
    return Header(dataset, path) if is_marked or has_modality else None


def _load_public(dataset: Dataset) -> None:
    """Read the long public elements, such as an enhanced file's groups, while the file is still open."""
    for tag, element in list(dataset.items()):
        if element.value is None and not tag.is_private and tag.group != 0x7FE0:
            dataset[tag]
