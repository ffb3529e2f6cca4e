"""A modality turns one visit's file, or its cells of the cohort table, into a tensor."""

from __future__ import annotations

import fnmatch
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date as Date
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import PrivateAttr

from neurobraid.contracts.form import Form
from neurobraid.contracts.plugin import Plugin

if TYPE_CHECKING:
    from neurobraid.imaging.atlas import Atlas
    from neurobraid.quality import Record


class Kind(StrEnum):
    """What a tensor holds. A ``MetaTensor`` may name its regions or features in ``meta["names"]``."""

    VOLUME = "volume"
    """A ``MetaTensor`` (1, X, Y, Z) with an RAS affine, NaN for no data. It gets registered and parcellated."""
    SERIES = "series"
    """(T, R): time by regions. A region with no data is all NaN."""
    MATRIX = "matrix"
    """(R, R), finite."""
    IMAGE = "image"
    """(C, H, W) from 0 to 1, of one size for all visits."""
    VECTOR = "vector"
    """(F,). NaN marks a gap, which is imputed from the training fold."""


@dataclass(frozen=True)
class Context:
    """What the view that uses a modality asks of it. Most modalities never look."""

    atlas: Atlas | None = None
    """For a modality that parcellates by itself, as a series must. It is loaded only when used."""
    register: bool | None = None
    """True: register. False: the image is in the atlas's space. None: decide from the file."""
    scale_free: bool = False
    """The result goes to a builder that ignores the image's overall scale."""
    voxel_mm: float | None = None
    """The view stays a volume, on the template's grid at this voxel size."""
    anatomy: Path | None = None
    """This visit's T1 scan, to guide registration."""
    cache_dir: Path | None = None
    """A folder for work that several views share, such as a T1 scan's warp."""


@dataclass(frozen=True)
class Found:
    """One visit's scan, as ``neurobraid cohort`` found it."""

    subject: str
    paths: tuple[Path, ...]
    visit: str = ""
    date: Date | None = None
    """Of the scan, where its header or its folder gives one."""
    traits: Mapping[str, str] = field(default_factory=dict, compare=False)
    """Facts that must be equal over a view's scans, such as ``{"tracer": "FDG"}``."""


def files_behind(path: Path) -> Iterable[Path]:
    """All the files below a folder; a file with its ``.json`` sidecar, and the other half of an Analyze pair."""
    if path.is_dir():
        return (file for file in path.rglob("*") if file.is_file())
    plain = path.with_name(path.name.removesuffix(".gz"))
    halves = [".hdr", ".img", ".hdr.gz", ".img.gz", ".mat"] if plain.suffix.lower() in (".hdr", ".img") else []
    return path, *(plain.with_name(plain.stem + suffix) for suffix in (".json", *halves))


class Modality(Plugin):
    """Subclass this, set ``kind`` and write ``transform``. Raise InputError for a bad file."""

    kind: ClassVar[Kind]
    reads: ClassVar[Literal["path", "paths", "cells"]] = "path"
    """What the transform is given: a ``Path``; a tuple of them, from a cell like ``a|b``; or ``{column: text}``."""
    default_connectome: ClassVar[str | None] = None
    """The builder to use when a model needs matrices and the view names none."""
    patterns: ClassVar[tuple[str, ...]] = ()
    """The files that are this modality's own, such as ``("sub-*_FA.nii.gz",)``."""

    is_anatomy: ClassVar[bool] = False
    """Whether its scans can fill another view's ``anatomy`` column."""
    takes_anatomy: ClassVar[bool] = False
    """Whether ``neurobraid cohort`` should pair its scans with such a scan."""

    _context: Context = PrivateAttr(default_factory=Context)

    @abstractmethod
    def transform(self) -> Callable[[Any], Any]:
        """A MONAI transform, or any callable that pickles, from one visit's source to a tensor of this ``kind``."""

    def output_kind(self) -> Kind:
        """Override this where the kind depends on a setting."""
        return self.kind

    def forms(self) -> Mapping[str, Form]:
        """Other forms of a view that has no connectome builder, by name, for models that try several."""
        return {}

    def methods(self, records: Sequence[Record] = ()) -> str:
        """What was done to the scans with these quality records, in prose for a paper.

        Cite with [@key], for a key of ``citations``.
        """
        return ""

    def locate(self, path: Path, subject: str, visit: str) -> Path:
        """For a file that holds many people: the path with this visit's place after a ``#``, as in ``all.mat#3``."""
        return path

    def sources(self, path: Path) -> Iterable[Path]:
        """Every file that the result for ``path`` depends on. Their content keys the cache; absent ones are fine."""
        return files_behind(path)

    def bind(self, columns: Mapping[str, Sequence[str]]) -> Self:
        """For ``reads = "cells"``: a copy whose settings fix each column's type, given its cells and no labels."""
        return self

    @classmethod
    def find(cls, files: Sequence[Path]) -> Iterable[Found]:
        """Pick this modality's scans from all the files below a folder. By default, those that match ``patterns``."""
        from neurobraid.imaging.bids import subject_and_visit

        # Path.match is slow, so names are sifted first.
        names = "|".join(fnmatch.translate(Path(pattern).name) for pattern in cls.patterns)
        likely = re.compile(names, re.IGNORECASE)
        for file in files if cls.patterns else ():
            if likely.match(file.name) and any(file.match(pattern) for pattern in cls.patterns):
                subject, visit = subject_and_visit(file)
                yield Found(subject, (file,), visit)

    @property
    def context(self) -> Context:
        return self._context

    def within(self, context: Context) -> Self:
        """A copy that works in the given context."""
        copy = self.model_copy()
        copy._context = context
        return copy
