"""From a DaT scan to counts, to multiples of the occipital mean, and on to a slab or to binding ratios."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import apply_affine

from neurobraid import quality
from neurobraid.contracts import dictionary_version
from neurobraid.errors import InputError
from neurobraid.imaging import Atlas, Labels, ReadVolume, Register, bids
from neurobraid.imaging.overlay import overlay
from neurobraid.imaging.placement import shares_atlas, space_of, template_warp
from neurobraid.imaging.reading import voxels_and_affine
from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.spaces import nearest_standard
from neurobraid_plugins.modalities.spect import alignment, binding, striatum
from neurobraid_plugins.modalities.spect.nm import read_nm
from neurobraid_plugins.modalities.spect.striatum import OCCIPITAL, PARTS, STRIATAL

REGION_NAMES = (*STRIATAL, "occipital")
LOWEST_AIR = -0.1
"""As a share of the occipital mean. Filtered back-projection leaves air a little below 0."""

IN_PLACE = "Not registered: the scan is taken to be in the atlas's space, or in MNI space."
BY_TEMPLATE = "Registered with an affine map to a DaT template; the striatal regions were then shifted into place."
BY_ANATOMY = "The striatal regions follow the T1 scan's warp. The uptake had no part in placing them."


@dataclass(kw_only=True)
class ReadSpect(Transform):
    """From a reconstructed scan to its counts (1, X, Y, Z), as a ``MetaTensor`` with an RAS affine.

    It reads a volume such as NIfTI, and NM DICOM: one multi-frame file, one file for each slice, a folder or a zip.

    Args:
        orientation: Where the stored axes point, as in LAS, for a volume that cannot say.
        series: The number, description or UID of the DICOM series, where there are several reconstructions.

    Raises:
        InputError: The scan is damaged, holds no counts, or is not a reconstructed volume.
    """

    orientation: str | None = None
    series: str | None = None

    def __call__(self, data: Path | str) -> MetaTensor:
        path = Path(data)
        volume = ReadVolume(self.orientation)(path) if bids.is_volume(path) else read_nm(path, self.series)
        if not (volume.as_tensor().nan_to_num() > 0).any():
            raise InputError("the scan holds no counts. Export it again, or leave the cell empty.")
        return volume


@dataclass(kw_only=True)
class FindStriata(Transform):
    """Find where a DaT scan (1, X, Y, Z) lies in MNI space, and keep that in its ``meta``. Its voxels stay as they are.

    No warp is fitted to the uptake, as that could stretch a shrunken putamen back to normal.

    Args:
        register: True to register, False if the scan is in MNI space, or None to decide from its name.
        anatomy: The person's T1 scan. The scan is then fitted rigidly to it, and follows its warp.
        cache_dir: Where to keep that warp.
        atlas: For regional counts alone: a scan that shares this atlas's grid or space is not registered.

    Raises:
        InputError: The scan does not fit the template or the T1 scan.
    """

    register: bool | None = None
    anatomy: Path | None = None
    cache_dir: Path | None = None
    atlas: Atlas | None = None

    def __post_init__(self) -> None:
        self.atlas = None if self.atlas is None else Atlas.of(self.atlas)

    def __call__(self, data: MetaTensor) -> MetaTensor:
        volume = MetaTensor(data.as_tensor(), meta=dict(data.meta))
        if self._is_in_place(volume):
            quality.note(IN_PLACE)
            if self.atlas is None:
                volume.meta["to_template"] = template_warp(
                    volume, False, guide=alignment.without_binding(volume)
                ).matrix
        elif self.anatomy is not None:
            follow = Register(register=True, anatomy=self.anatomy, cache_dir=self.cache_dir)
            volume = follow(volume, guide=alignment.without_binding(volume))
            quality.note(BY_ANATOMY)
        else:
            volume.meta["to_template"], volume.meta["striatal_shift"] = alignment.fit_head(volume)
            quality.note(BY_TEMPLATE)
        return volume

    def _is_in_place(self, volume: MetaTensor) -> bool:
        if self.register is not None:
            return not self.register
        return nearest_standard(space_of(volume)) is not None or shares_atlas(volume, self.atlas)


class DivideByOccipital(Transform):
    """From the counts (1, X, Y, Z) of ``FindStriata`` to multiples of their occipital mean, on the same grid.

    The quality record gets each striatum's binding ratio, and a picture of the regions.

    Raises:
        InputError: A region is outside the field of view, or something was subtracted from the counts.
    """

    def __call__(self, data: MetaTensor) -> MetaTensor:
        labels, counts = _regional_counts(data)
        reference = counts[labels == OCCIPITAL]
        air = _air(data) / reference.mean()
        if air < LOWEST_AIR:
            raise InputError(
                "the air round the head is well below 0, so an offset was subtracted and the ratios would be wrong. "
                "Give the reconstructed counts, not a z-scored image."
            )
        if quality.wanted():
            quality.measure("Air, as a share of the occipital mean", 100 * air, "%", high=25)
            quality.measure("Variation in the occipital region", 100 * reference.std() / reference.mean(), "%", high=40)
            for side in binding.SIDES:
                sbr = binding.relative(labels, counts, side, PARTS) - 1
                quality.measure(f"Striatal SBR, {side}", sbr, technical=False)
            quality.picture(_picture(data))
        return MetaTensor(data.as_tensor() / float(reference.mean()), meta=dict(data.meta))


class ToBindingRatios(Transform):
    """From the volume (1, X, Y, Z) of ``FindStriata`` to twelve DaTQUANT-style ratios, named in ``meta["names"]``."""

    def __call__(self, data: MetaTensor) -> MetaTensor:
        ratios = binding.ratios(*_regional_counts(data))
        return MetaTensor(torch.tensor(list(ratios.values())), meta={"names": list(ratios)})


@dataclass(kw_only=True)
class ToSlab(Transform):
    """From the volume of ``DivideByOccipital`` to an axial slab (1, size, size) through the striata, from 0 to 1.

    The front is at the top, and the patient's left on the right. ``meta`` says so in ``sides``, and has the slab's
    ``regions`` and an anatomical ``background``.

    Args:
        size: The side in pixels. It spans 208 mm.
        thickness_mm: Of the slab.
        ceiling: The multiple of the occipital mean that is white.
    """

    size: int = 64
    thickness_mm: float = 16.0
    ceiling: float = 6.0

    def __call__(self, data: MetaTensor) -> MetaTensor:
        layers = _values_at(data, striatum.shifted(binding.slab_points(self.size, self.thickness_mm), _shift(data)))
        slab = np.nan_to_num(layers, posinf=0, neginf=0).mean(2) / self.ceiling
        if (slab > 1).mean() > 0.005:
            quality.warn(f'Part of the slab is above {self.ceiling:g} times the occipital mean. Raise "ceiling".')
        meta = dict(binding.slab_anatomy(self.size, self.thickness_mm))
        return MetaTensor(torch.from_numpy(slab.clip(0, 1)).float()[None], meta=meta)


ReadSpectd = dictionary_version(ReadSpect)
FindStriatad = dictionary_version(FindStriata)
DivideByOccipitald = dictionary_version(DivideByOccipital)
ToBindingRatiosd = dictionary_version(ToBindingRatios)
ToSlabd = dictionary_version(ToSlab)


def _shift(volume: MetaTensor) -> np.ndarray:
    """How far this head's striata lie from the template's, as for ``striatum.shifted``."""
    return np.asarray(volume.meta.get("striatal_shift", striatum.NO_SHIFT))


def _values_at(volume: MetaTensor, points: np.ndarray) -> np.ndarray:
    """At MNI points (..., 3), with NaN outside the field of view."""
    voxels, affine = voxels_and_affine(volume)
    return sample_at(voxels, affine, template_warp(volume).to_scan(points), outside=np.nan)


def _regions(volume: MetaTensor) -> Labels:
    points, affine = striatum.grid((-64, -100, -36), (64, 46, 48), 2)
    return Labels(striatum.regions(points, _shift(volume)), affine, tuple(range(1, OCCIPITAL + 1)), REGION_NAMES)


def _regional_counts(volume: MetaTensor) -> tuple[np.ndarray, np.ndarray]:
    """The label (N,) and the value (N,) of each point of the regions that is in view."""
    regions = _regions(volume)
    labels = regions.array[regions.array > 0]
    counts = _values_at(volume, apply_affine(regions.affine, np.argwhere(regions.array > 0))).astype(float)
    seen = np.isfinite(counts)
    for label, name in enumerate(REGION_NAMES, 1):
        share = seen[labels == label].mean()
        if share < (0.5 if label == OCCIPITAL else 0.9):
            raise InputError(
                f"only {share:.0%} of the region {name} is in the field of view. Give a scan that covers the "
                "striata and the occipital lobe. With register: false, it must be in MNI space."
            )
    if any(counts[seen & (labels == label)].mean() <= 0 for label in regions.ids):
        raise InputError(
            "the occipital or a striatal region has no counts above 0, so there is no binding ratio. Give the "
            "reconstructed counts, not a masked or z-scored image."
        )
    return labels[seen], counts[seen]


def _air(volume: MetaTensor) -> float:
    """The typical value well clear of the head, or 0 if none of that is in view."""
    points, _ = striatum.grid((-130, -150, 0), (130, 120, 120), 8)
    values = _values_at(volume, points[np.linalg.norm((points - [0, -17, 0]) / [105, 125, 115], axis=-1) > 1])
    return float(np.nanmedian(values)) if np.isfinite(values).sum() > 50 else 0.0


def _picture(volume: MetaTensor) -> bytes:
    points, affine = striatum.grid((-100, -132, -60), (100, 80, 100), 4)
    return overlay(
        _values_at(volume, points), affine, _regions(volume), at_mm=_shift(volume)[:3] + np.array([24, 6, 3])
    )
