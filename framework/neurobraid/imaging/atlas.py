"""An atlas: a built-in one in the space that matches the scan, a user's label image, or several joined."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import xxhash

from neurobraid import quality
from neurobraid.errors import InputError, choices, located
from neurobraid.imaging import cerebra, schaefer
from neurobraid.imaging.labels import Labels, joined, read_labels
from neurobraid.imaging.region_names import names_file
from neurobraid.imaging.spaces import DEFAULT, ICBM2009, is_vague, nearest_standard
from neurobraid.imaging.template import TO_ICBM2009

BUILT_IN = (*schaefer.PARCELS, cerebra.WHOLE, cerebra.DEEP)
BUILT_IN_VERSION = 2
"""Raise it when a built-in atlas's regions or names change: it is part of the cache's key."""


@dataclass(frozen=True, init=False)
class Atlas:
    """A set of regions. Nothing is read or downloaded until it is needed.

    Args:
        source: ``schaefer100``, ``schaefer200``, ``schaefer400``, ``cerebra``, ``cerebra_deep``, or the path of a label
            image or of a probabilistic atlas. A list joins several, and where they overlap the first wins.
        folder: Where to look first, such as a trained bundle's folder.

    Raises:
        InputError: The list is empty, or holds something that is no name or path.

    >>> atlas = Atlas(["schaefer400", "cerebra_deep"])
    >>> print(atlas, atlas.parcels, atlas.built_in)
    schaefer400 + cerebra_deep 400 True
    """

    source: str | tuple[str, ...]
    folder: Path | None

    def __init__(self, source: str | Path | Sequence[str | Path], folder: Path | None = None) -> None:
        given = source if isinstance(source, list | tuple) else [source]
        if not given or not all(isinstance(part, str | Path) for part in given) or len(set(given)) < len(given):
            raise InputError(f'"atlas" is {source!r}, but it should be a name, a path, or a list of different ones.')
        parts = tuple(map(str, given))
        object.__setattr__(self, "source", parts if len(parts) > 1 else parts[0])
        object.__setattr__(self, "folder", folder)

    @classmethod
    def of(cls, given: "Atlas | str | Path | Sequence[str | Path]") -> "Atlas":
        """An atlas as it is, or else the one that a name, a path or a list of them stands for."""
        return given if isinstance(given, Atlas) else cls(given)

    def __str__(self) -> str:
        """For messages and pages, so without any folder."""
        return " + ".join(Path(part).name for part in self._parts)

    @property
    def built_in(self) -> bool:
        """Whether no part is a user's file."""
        return all(map(_is_built_in, self._parts))

    @property
    def parcels(self) -> int | None:
        """The size of its Schaefer atlas, or None if it has none."""
        return next(filter(None, (schaefer.PARCELS.get(part.casefold()) for part in self._parts)), None)

    def check(self) -> None:
        """Raise InputError if a part is neither a built-in atlas nor a file."""
        for part in self._parts:
            if not _is_built_in(part) and not self._path(part).is_file():
                advice = "Check the path." if Path(part).suffix else choices(part, BUILT_IN)
                raise InputError(f'the atlas "{part}" is neither a built-in atlas nor a label image. {advice}')

    def fingerprint(self) -> str:
        """A text that changes whenever the regions or their names do."""
        prints = []
        for part in self._parts:
            is_file = not _is_built_in(part) and self._path(part).is_file()
            prints.append(_digest(self._own(part)) if is_file else f"{part.casefold()}.{BUILT_IN_VERSION}")
        return "+".join(prints)

    def labels(self, space: str | None = None) -> Labels:
        """The regions for a scan that declares ``space``. Their ``centroids`` are the regions' coordinates.

        Raises:
            InputError: A file cannot be read or downloaded, or the atlas is not to be had in that space.
        """
        parts = []
        for part in self._parts:
            labels = self._built_in(part.casefold(), space) if _is_built_in(part) else self._own(part)
            if part.casefold() not in (cerebra.WHOLE, cerebra.DEEP):  # Those are scaled to fit either family of spaces.
                _check_space(space, labels.space)
            parts.append(labels)
        labels = parts[0] if len(parts) == 1 else _joined(tuple(parts))
        quality.current().atlas_space = labels.space or ""
        return labels

    def save(self, folder: Path, spaces: Iterable[str | None] = ()) -> str | list[str]:
        """Write a copy for scans in ``spaces``, and return the source with which ``Atlas(source, folder)`` reads it."""
        standards = {nearest_standard(space) or DEFAULT for space in spaces}
        sources = []
        for part in self._parts:
            if _is_built_in(part):
                source = part.casefold()
                for standard in standards:
                    self._built_in(source, standard).write(folder / _saved_name(source, standard))
            else:
                labels = self._own(part)
                source = _saved_name(f"atlas-{_digest(labels)[:8]}", labels.space)
                labels.write(folder / source)
            sources.append(source)
        return sources if len(sources) > 1 else sources[0]

    @property
    def _parts(self) -> tuple[str, ...]:
        return (self.source,) if isinstance(self.source, str) else self.source

    def _path(self, part: str) -> Path:
        path = Path(part).expanduser()
        return self.folder / path if self.folder is not None and (self.folder / path).is_file() else path

    def _own(self, part: str) -> Labels:
        self.check()
        return _load(self._path(part), names_file(self._path(part)))

    def _built_in(self, name: str, space: str | None) -> Labels:
        standard = nearest_standard(space or DEFAULT)
        if standard is None:
            raise InputError(
                f"the scan is in {space} and the atlas in {DEFAULT}. Give the scan in an MNI152 space, "
                "or a label image in the scan's space."
            )
        saved = None if self.folder is None else self.folder / _saved_name(name, standard)
        if saved is not None and saved.is_file():
            return _load(saved, names_file(saved))
        if name in schaefer.PARCELS:
            parcels = schaefer.PARCELS[name]
            return _as_schaefer(_load(schaefer.image_path(parcels, standard), None), parcels, standard)
        return _as_cerebra(_load(cerebra.image_path(), None), name, standard)


def _is_built_in(part: str) -> bool:
    return part.casefold() in BUILT_IN


def _saved_name(name: str, space: str | None) -> str:
    return f"{name}_space-{space}.nii.gz" if space else f"{name}.nii.gz"


def _check_space(scan: str | None, atlas: str | None) -> None:
    if not scan or not atlas or scan.casefold() == atlas.casefold():
        return
    spaces = f"scan is in {scan} and the atlas in {atlas}"
    family, other = nearest_standard(scan), nearest_standard(atlas)
    if not (family and other and (family == other or is_vague(scan) or is_vague(atlas))):
        raise InputError(f"the {spaces}. Give an atlas in the scan's space, or a scan in the atlas's.")
    quality.warn(f"The {spaces}, which is close but not the same.")


def _load(image: Path, names: Path | None) -> Labels:
    stats = [path.stat() for path in (image, names) if path]
    with located(f"the atlas {image.name}"):
        return _read(image.absolute(), names and names.absolute(), tuple((s.st_mtime_ns, s.st_size) for s in stats))


@lru_cache(maxsize=8)
def _read(image: Path, names: Path | None, _stamps: object) -> Labels:
    return read_labels(image, names)


@lru_cache(maxsize=4)
def _as_schaefer(labels: Labels, parcels: int, space: str) -> Labels:
    if labels.ids[-1] > parcels:
        raise InputError(f"TemplateFlow's schaefer{parcels} in {space} has labels up to {labels.ids[-1]}. Replace it.")
    return replace(labels, ids=tuple(range(1, parcels + 1)), names=schaefer.region_names(parcels), space=space)


@lru_cache(maxsize=4)
def _as_cerebra(labels: Labels, name: str, space: str) -> Labels:
    names = cerebra.region_names(name)
    array = np.where(np.isin(labels.array, list(names)), labels.array, np.int32(0))
    return _moved(Labels(array, labels.affine, tuple(names), tuple(names.values()), ICBM2009), space)


def _moved(labels: Labels, space: str) -> Labels:
    """Regions in one family of MNI spaces, scaled to fit another. The affine is rounded as in a saved copy."""
    if nearest_standard(labels.space) in (None, space):
        return labels
    change = TO_ICBM2009 if space == ICBM2009 else np.linalg.inv(TO_ICBM2009)
    return replace(labels, affine=(change @ labels.affine).astype(np.float32).astype(float), space=space)


@lru_cache(maxsize=4)
def _joined(parts: tuple[Labels, ...]) -> Labels:
    declared = [part.space for part in parts if part.space]
    if len({"MNI" if nearest_standard(space) else space for space in declared}) > 1:
        raise InputError(f"the atlases are in different spaces ({', '.join(declared)}). List only ones that share one.")
    space = declared[0] if declared else None
    standard = nearest_standard(space)
    return joined([_moved(part, standard) if standard else part for part in parts], space)


@lru_cache(maxsize=8)
def _digest(labels: Labels) -> str:
    described = repr((labels.array.shape, labels.affine.tolist(), labels.ids, labels.names, labels.space))
    return xxhash.xxh3_128_hexdigest(labels.array.tobytes() + described.encode())
