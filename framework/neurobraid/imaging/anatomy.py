"""A person's T1 scan: its bias field, brain mask, tissues and warp to the template."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xxhash
from monai.data import MetaTensor
from monai.transforms import Transform
from nibabel.affines import apply_affine, from_matvec, voxel_sizes
from scipy import ndimage

from neurobraid import quality
from neurobraid.dictionary import dictionary_version
from neurobraid.errors import InputError
from neurobraid.files import atomic
from neurobraid.imaging import bids, registration, smriprep
from neurobraid.imaging.header import Header
from neurobraid.imaging.intensities import bias_field, fit_intensities
from neurobraid.imaging.labels import Labels
from neurobraid.imaging.overlay import overlay, template_outline
from neurobraid.imaging.reading import ReadVolume, sources_of
from neurobraid.imaging.sampling import block_means, blurred
from neurobraid.imaging.spaces import ICBM2009, nearest_standard
from neurobraid.imaging.t1_warp import (
    FIELD_GRID,
    GRID,
    SHAPE,
    brightness_of,
    depth_mm,
    fit_brain,
    fit_warp,
    intracranial_ml,
    judge_warp,
    on_grid,
)
from neurobraid.imaging.template import TO_ICBM2009, tissues
from neurobraid.imaging.threads import one_thread
from neurobraid.imaging.volume import as_volume, voxels_and_affine
from neurobraid.imaging.warp import Warp

VERSION = 1
"""Raise it whenever the same scan gives another warp: it is part of the cached file's name."""
NAMED_AS_T1 = re.compile(r"(?<![a-z0-9])(3d|m|s)?t1(?!\d|rho|.?map)|mp.?2?.?rage|spgr|bravo|(?<![a-z])(mpr|tfe)", re.I)
NOT_ANATOMY = re.compile(r"locali[sz]er|scout|survey|calibrat|mask|(?<![a-z])(t2|flair|gad|post)", re.I)
MIN_IN_VIEW = 0.85
MIN_CORRELATION = {True: 0.65, False: 0.35}
"""With the template, inside the brain: after a deformable warp, and after an affine one."""
MAX_FOLDED = 0.002
TISSUE_ML = (450, 2000)
BRAIN, NO_GREY = 1, 2
"""The template's zones. In deep white matter and round the ventricles, what looks grey is white mixed with fluid."""


def is_t1_description(text: str) -> bool:
    """Whether a series' description, or a file's name, is that of a T1-weighted anatomical scan.

    >>> is_t1_description("MT1; GradWarp; N3m"), is_t1_description("T1 localizer")
    (True, False)
    """
    return bool(NAMED_AS_T1.search(text)) and not NOT_ANATOMY.search(text)


def is_t1_series(header: Header) -> bool:
    """Whether a DICOM series is a T1-weighted scan with thin slices."""
    is_thin = (header.number("SliceThickness") or 1) <= 3
    return is_thin and is_t1_description(header.text("SeriesDescription") or header.text("ProtocolName"))


def t1_files(path: Path) -> list[Path]:
    """Every file that ``ReadT1`` and ``SegmentT1`` read for a scan."""
    return [*sources_of(path, "MR"), *smriprep.results_of(path).values()]


class ReadT1(ReadVolume):
    """As ``ReadVolume``, for a T1 scan. Of several MR series in a DICOM folder or archive, the T1-weighted is read.

    Args:
        orientation: Where the stored axes point, as in ``LAS``, for files that cannot say which side is left.
        series: The number, description or UID of the DICOM series, where there are several T1-weighted ones.
    """

    def __init__(self, orientation: str | None = None, series: str | None = None) -> None:
        super().__init__(orientation, "MR", series)

    def __call__(self, path: Path | str) -> MetaTensor:
        if bids.is_volume(Path(path)):
            volume = super().__call__(path)
        else:
            from neurobraid.imaging.dicom import read_series
            from neurobraid.imaging.stack import read_volume

            volume = read_volume(read_series(path, "MR", self.series, is_t1_series))
        volume.meta["filename_or_obj"] = str(path)
        return volume


@dataclass(eq=False)
class SegmentT1(Transform):
    """From a T1-weighted scan (1, X, Y, Z), with or without its skull, to its brain (3, X, Y, Z) in the same space.

    The channels are the image without its bias field and with white matter at 1, and the fractions of grey and of white
    matter. All are 0 outside the brain, and the grid is cropped. The warp to MNI space is in ``meta``, as after
    ``Register``, and so is ``intracranial_ml``, the volume inside the skull. Where ``ReadT1`` read
    sMRIPrep's or fMRIPrep's image, their mask, tissue maps and warp are used.

    Args:
        deformable: False for an affine map alone.
        register: False if the scan has been warped to MNI space already.
        cache_dir: A folder in which to keep the warp, under a name that is made from the scan's voxels.

    Raises:
        InputError: It is not a T1-weighted scan of a whole head, or the mask or the warp failed.
    """

    deformable: bool = True
    register: bool | None = None
    cache_dir: Path | str | None = None

    @one_thread()
    def __call__(self, volume: MetaTensor) -> MetaTensor:
        head = registration.accepted(registration.attempt(volume))
        if head.in_view < MIN_IN_VIEW:
            raise InputError(f"only {head.in_view:.0%} of the brain is in the field of view. Give a whole-brain scan.")
        voxels, affine = _cropped(*voxels_and_affine(volume), head.to_scan)
        results = smriprep.results_of(Path(volume.meta.get("filename_or_obj") or "scan"))
        if self.register is False:
            is_2009 = nearest_standard(volume.meta.get("declared_space")) == ICBM2009
            warp = Warp(np.linalg.inv(TO_ICBM2009) if is_2009 else np.eye(4))
        elif self.deformable and (given := smriprep.read_warp(results)):
            quality.note("sMRIPrep's warp to MNI space was used.")
            warp = given
        else:
            warp = self._own_warp(voxels, affine, np.linalg.inv(head.to_scan))
        image, levels = _corrected(voxels, affine, warp)
        _check_warp(brightness_of(image, levels), affine, warp)
        channels = _segmented(image, affine, levels, warp, results)
        _check_tissues(channels, affine)
        if quality.wanted():
            quality.picture(overlay(image.clip(0, 1.3), affine, template_outline(), warp=warp))
        head_ml = intracranial_ml(image, affine, warp)
        quality.measure("Intracranial volume", head_ml, "mL", technical=False)
        placed: dict[str, Any] = {"to_template": warp.matrix, "intracranial_ml": head_ml, "has_picture": True}
        if warp.displacement is not None:
            placed["displacement"] = warp.displacement
        return as_volume(channels, affine, **placed)

    def _own_warp(self, voxels: np.ndarray, affine: np.ndarray, matrix: np.ndarray) -> Warp:
        quality.note(
            f"The brain was fitted to MNI space by {'a deformable warp' if self.deformable else 'an affine map'}."
        )
        path = None
        if self.cache_dir is not None and self.deformable:
            digest = xxhash.xxh3_128_hexdigest(voxels.tobytes() + affine.tobytes())
            path = Path(self.cache_dir, f"warp{VERSION}-{digest}.npz")
            with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as stored:
                return Warp(stored["matrix"], stored["displacement"], FIELD_GRID)
        matrix = fit_brain(brightness_of(*_corrected(voxels, affine, Warp(matrix))), affine, matrix)
        if not self.deformable:
            return Warp(matrix)
        warp = fit_warp(brightness_of(*_corrected(voxels, affine, Warp(matrix))), affine, matrix)
        if path is not None and warp.displacement is not None:
            with atomic(path) as draft:
                np.savez(draft, matrix=warp.matrix, displacement=warp.displacement)
        return warp


ReadT1d = dictionary_version(ReadT1)
SegmentT1d = dictionary_version(SegmentT1)


def _cropped(voxels: np.ndarray, affine: np.ndarray, to_scan: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part of a scan that ``GRID`` covers, with 10 mm to spare, in voxels no smaller than about 1 mm."""
    corners = apply_affine(np.linalg.solve(affine, to_scan @ GRID), list(product(*((-5, side + 5) for side in SHAPE))))
    low, high = corners.min(0).clip(0).astype(int), corners.max(0).astype(int) + 1
    box = np.nan_to_num(voxels[tuple(map(slice, low, high))], posinf=0, neginf=0)
    box, affine = block_means(box, affine @ from_matvec(np.eye(3), low), 1.1)
    return np.ascontiguousarray(box), affine


def _corrected(voxels: np.ndarray, affine: np.ndarray, warp: Warp) -> tuple[np.ndarray, np.ndarray]:
    """The scan without its bias, and the levels of fluid, grey and white matter in it. White matter is at 1."""
    points, priors = _probes()
    indices = np.rint(apply_affine(np.linalg.inv(affine), warp.to_scan(points))).astype(int)
    seen = ((indices >= 0) & (indices < voxels.shape)).all(1)
    if seen.mean() < 0.5:
        raise InputError("the scan does not lie in MNI space. Remove register: false, or check the pipeline's warp.")
    bias, levels = fit_intensities(voxels, indices[seen], priors[:, seen])
    fluid, grey, white = levels
    if not 1.05 * fluid < grey < white / 1.05:
        raise InputError(
            f"this is not a T1-weighted scan: fluid, grey and white matter have the levels {fluid:.3g}, {grey:.3g} and "
            f"{white:.3g}, but each should be clearly brighter than the one before. Give the T1-weighted scan."
        )
    return voxels / (bias_field(bias, voxels.shape) * np.float32(white)), levels / white


def _segmented(
    image: np.ndarray, affine: np.ndarray, levels: np.ndarray, warp: Warp, results: dict[str, Path]
) -> np.ndarray:
    """(3, X, Y, Z). A voxel between two tissues' levels is taken to be a mixture of those two."""
    zones = _zones().on_grid(image.shape, affine, warp)
    brain = zones > 0
    if "brain" in results:
        quality.note("sMRIPrep's brain mask was used.")
        brain = smriprep.read_map(results["brain"], image.shape, affine) > 0.5
    channels = np.zeros((3, *image.shape), np.float32)
    values, no_grey = image[brain], zones[brain] == NO_GREY
    channels[0][brain] = values
    if "grey" in results and "white" in results:
        quality.note("sMRIPrep's tissue maps were used.")
        for channel, name in zip(channels[1:], ("grey", "white"), strict=True):
            channel[brain] = smriprep.read_map(results[name], image.shape, affine)[brain]
    else:
        fluid, grey, white = levels
        tissue = _share(values, fluid, grey)
        whiteness = np.where(no_grey, _share(values, fluid, white), _share(values, grey, white))
        channels[1][brain], channels[2][brain] = np.where(no_grey, 0, tissue - whiteness), whiteness
    return channels


def _share(values: np.ndarray, darker: float, brighter: float) -> np.ndarray:
    """How much of the brighter of two tissues each voxel holds. A value near a level is that tissue with noise."""
    return np.interp((values - darker) / (brighter - darker), [0.25, 0.75], [0, 1])


def _check_warp(brightness: np.ndarray, affine: np.ndarray, warp: Warp) -> None:
    correlation, folded = judge_warp(brightness, affine, warp)
    least = MIN_CORRELATION[warp.displacement is not None]
    if not correlation >= least:
        raise InputError(
            f"the warp failed: the brain correlates with the template at {correlation:.2f}, below {least}. Check that "
            "this is a T1-weighted scan of a head, without heavy motion."
        )
    if folded > MAX_FOLDED:
        raise InputError(
            f"the warp failed: it folds in {folded:.1%} of the brain. Check the scan for lesions or motion."
        )
    quality.measure("Correlation with the template after warping", correlation, low=least + 0.1)
    quality.measure("Brain in which the warp folds", 100 * folded, "%", high=0.01)


def _check_tissues(channels: np.ndarray, affine: np.ndarray) -> None:
    grey_ml, white_ml = channels[1:].sum((1, 2, 3), dtype=float) * voxel_sizes(affine).prod() / 1000
    if not TISSUE_ML[0] <= grey_ml + white_ml <= TISSUE_ML[1]:
        raise InputError(
            f"the brain mask failed: it holds {grey_ml + white_ml:.0f} mL of tissue, where {TISSUE_ML[0]} to "
            f"{TISSUE_ML[1]} is possible. Check the scan, and its header's voxel size."
        )
    quality.measure("Grey matter", grey_ml, "mL", technical=False)
    quality.measure("White matter", white_ml, "mL", technical=False)


@cache
def _probes() -> tuple[np.ndarray, np.ndarray]:
    """An even sample of the template's brain: positions (N, 3), and fluid, grey and white matter (3, N)."""
    maps = tissues()
    indices = 2 * np.argwhere(ndimage.binary_erosion(maps.brain)[::2, ::2, ::2])
    grey, white = (blurred(part, 3)[tuple(indices.T)] for part in (maps.grey, maps.white))
    return apply_affine(maps.affine, indices), np.stack([1 - grey - white, grey, white])


@cache
def _zones() -> Labels:
    no_grey = (on_grid(blurred(tissues().grey, 4)) < 0.15) & (depth_mm() > 10)
    zones = np.select([no_grey, depth_mm() > 0], [NO_GREY, BRAIN])
    return Labels(zones, GRID, (BRAIN, NO_GREY), ("brain", "no grey matter"))
