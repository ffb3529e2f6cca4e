"""Puts the images of a DICOM series in order, by their positions and times and never by their names."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from monai.data import MetaTensor

from neurobraid import limits, quality
from neurobraid.errors import InputError, located
from neurobraid.imaging.dicom import DicomSeries
from neurobraid.imaging.header import Header, named
from neurobraid.imaging.spaces import SCANNER
from neurobraid.imaging.volume import as_volume

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
SAME_PLACE_MM = 0.02
AGAIN = "Export the whole series again."
Order = Callable[[Header], Sequence[object]]


@dataclass(frozen=True)
class Stack:
    """A series' images on a grid, as ``stack`` gives them."""

    images: list[Header]
    """Time frame after time frame, and in each the slices in order."""
    shape: tuple[int, int, int]
    """Columns, rows and slices."""
    affine: np.ndarray
    """To RAS mm."""

    @property
    def frames(self) -> int:
        """The number of time frames."""
        return len(self.images) // self.shape[2]

    def read(self, frames: Sequence[int], slopes: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
        """These time frames as (T, X, Y, Z). ``slopes`` and ``intercepts`` have a value for each of ``images``."""
        columns, rows, slices = self.shape
        values = np.empty((len(frames), slices, rows, columns), np.float32)
        by_file = defaultdict(list)
        for planes, frame in zip(values, frames, strict=True):
            for index, plane in enumerate(planes, frame * slices):
                by_file[id(self.images[index].dataset)].append((index, plane))
        for wanted in by_file.values():
            stored = _stored(self.images[wanted[0][0]], rows, columns)
            for index, plane in wanted:
                np.multiply(stored[self.images[index].frame], np.float32(slopes[index]), out=plane)
                if intercepts[index]:
                    plane += intercepts[index]
        return values.transpose(0, 3, 2, 1)


def read_volume(series: DicomSeries) -> MetaTensor:
    """A series with one image at each position, such as a T1 scan, as (1, X, Y, Z) with its rescale applied.

    Raises InputError for a series that ``stack`` refuses, or that has several volumes.
    """
    if "MOSAIC" in series.first.text("ImageType"):
        raise InputError("the series is a Siemens mosaic of many volumes. Convert it to NIfTI with dcm2niix.")
    stacked = stack(series, lambda image: (image.number("InstanceNumber") or 0, image.frame))
    if stacked.frames > 1:
        raise InputError(
            f"the series has {stacked.frames} images at each position, as several echoes or time points do, but one "
            "volume is needed. Convert it with dcm2niix, and give the volume that you want."
        )
    slopes = np.array([image.number("RescaleSlope") or 1 for image in stacked.images])
    intercepts = np.array([image.number("RescaleIntercept") or 0 for image in stacked.images])
    return as_volume(stacked.read([0], slopes, intercepts)[0], stacked.affine, space=SCANNER)


def stack(series: DicomSeries, when: Order) -> Stack:
    """The series on its grid. ``when`` orders the images that share a position.

    Raises InputError for missing or duplicated slices, and for mixed or impossible geometry.
    """
    images = [image for file in series.files for image in file.frames()]
    rows, columns = (int(_shared(images, key, 1)[0]) for key in ("Rows", "Columns"))
    across, down = _shared(images, "ImageOrientationPatient", 6).reshape(2, 3)
    spacing = _shared(images, "PixelSpacing", 2)
    normal = np.cross(across, down)
    if abs(np.linalg.norm(normal) - 1) > 0.01 or min(*spacing, rows, columns) <= 0:
        raise InputError(f"the images' size, spacing or {named('ImageOrientationPatient')} is impossible. {AGAIN}")

    positions = _positions(images, normal)
    order = np.argsort(positions @ normal, kind="stable")
    places = np.split(order, 1 + np.flatnonzero(np.diff(positions[order] @ normal) > SAME_PLACE_MM))
    limits.check(rows * columns * len(places), limits.VOXELS, "voxels in a volume", "Check the headers.")
    if len(places) < 2:
        raise InputError(f"the series has one slice, which is no volume. {AGAIN}")
    counts = {len(place) for place in places}
    if len(counts) > 1:
        raise InputError(
            f"slices are missing or duplicated: positions have {min(counts)} to {max(counts)} images each. {AGAIN}"
        )
    step = _step(positions[[place[0] for place in places]])
    _check_ends(images, len(places))

    over_time = [_in_time([images[index] for index in place], when) for place in places]
    affine = np.eye(4)
    affine[:3] = np.column_stack([across * spacing[1], down * spacing[0], step, positions[places[0][0]]])
    ordered = [image for frame in zip(*over_time, strict=True) for image in frame]
    return Stack(ordered, (columns, rows, len(places)), LPS_TO_RAS @ affine)


def _numbers(image: Header, key: str, count: int) -> tuple[float, ...]:
    """Nuclear medicine keeps its geometry in the detector's item."""
    numbers = image.numbers(key)
    if not numbers and (detectors := image.items("DetectorInformationSequence")):
        numbers = detectors[0].numbers(key)
    if len(numbers) != count:
        raise InputError(f"{image.path.name} has no usable {named(key)}. {AGAIN}")
    return numbers


def _shared(images: list[Header], key: str, count: int) -> np.ndarray:
    values = np.array([_numbers(image, key, count) for image in images])
    if np.ptp(values, axis=0).max() > 1e-3:
        raise InputError(f"{named(key)} differs between the images, so they form no volume. {AGAIN}")
    return values[0]


def _positions(images: list[Header], normal: np.ndarray) -> np.ndarray:
    """(N, 3) in LPS mm. Slices that were split from one NM file may all repeat the position of its first."""
    positions = np.array([_numbers(image, "ImagePositionPatient", 3) for image in images])
    first = images[0]
    if first.text("Modality") == "NM" and not np.ptp(positions, axis=0).any():
        numbers = np.array([image.number("InstanceNumber") or 0 for image in images])
        step = first.number("SpacingBetweenSlices")
        if not step and len(images) > 1:
            raise InputError(f"the slices share one position, and {named('SpacingBetweenSlices')} is missing. {AGAIN}")
        positions += np.outer(numbers - numbers.min(), normal * (step or 0))
    return positions


def _step(positions: np.ndarray) -> np.ndarray:
    """From one slice to the next. Positions are often rounded, so they may stray a little from an even spacing."""
    steps = np.diff(positions, axis=0)
    step, lengths = steps.mean(0), np.linalg.norm(steps, axis=1)
    strays = np.linalg.norm(positions - positions[0] - np.arange(len(positions))[:, None] * step, axis=1)
    if lengths.max() > 1.25 * lengths.min() or strays.max() > 0.2 * lengths.min():
        raise InputError(
            f"slices are missing or uneven: they are {lengths.min():.3g} to {lengths.max():.3g} mm apart. {AGAIN}"
        )
    return step


def _check_ends(images: list[Header], slices: int) -> None:
    """Slices that are lost at either end leave no gap, so only the counts and numbers in the headers can show it."""
    first = images[0]
    counted = {"NumberOfSlices": slices}
    if first.text("SeriesType").startswith("DYNAMIC"):
        counted["NumberOfTimeSlices"] = len(images) // slices
    for key, found in counted.items():
        claimed = first.number(key) or 0
        if found < claimed and claimed != len(images):  # Some scanners count the images of all frames as slices.
            raise InputError(f"slices are missing: {named(key)} is {claimed:.0f}, but {found} were found. {AGAIN}")
    if first.number("NumberOfSlices") in (slices, len(images)):
        return
    for key in ("InStackPositionNumber",) if first.is_enhanced else ("ImageIndex", "InstanceNumber"):
        lowest = min(image.number(key) or 0 for image in images)
        if 1 < lowest <= len(images):  # Higher numbers carry on from another series.
            if key != "InstanceNumber":
                raise InputError(f"slices are missing: {named(key)} starts at {lowest:.0f}, not at 1. {AGAIN}")
            quality.warn(f"Slices may be missing at one end: {named(key)} starts at {lowest:.0f}, not at 1.")
    claimed = first.number("ImagesInAcquisition") or 0
    if claimed > len(images):
        quality.warn(
            f"Slices may be missing at one end: {named('ImagesInAcquisition')} is {claimed:.0f}, "
            f"but {len(images)} were found."
        )


def _in_time(images: list[Header], when: Order) -> list[Header]:
    if len(images) == 1:
        return images
    by_time = {tuple(when(image)): image for image in images}
    if len(by_time) < len(images):
        raise InputError(
            f"{len(images)} images share a position and a time, as duplicated files and gated series do. "
            "Remove the copies, or export an ungated series."
        )
    return [by_time[time] for time in sorted(by_time)]


def _stored(image: Header, rows: int, columns: int) -> np.ndarray:
    """All the frames of an image's file: (frames, rows, columns)."""
    with located(image.path.name):
        if (image.number("SamplesPerPixel") or 1) > 1:
            raise InputError("the image is in colour, so it holds no measurement. Export the original series.")
        stored = image.pixels()
        if stored.ndim == 2:
            stored = stored[None]
        if stored.shape != (image.number("NumberOfFrames") or 1, rows, columns):
            raise InputError(f"the pixels do not have the size that the header claims. {AGAIN}")
        return stored
