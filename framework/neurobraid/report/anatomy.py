"""Where a view's values lie in the brain. Every picture has the patient's left on the left."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy.ndimage import gaussian_filter

from neurobraid.contracts import Kind, Shape

if TYPE_CHECKING:
    from neurobraid.imaging.labels import Labels

BRAIN_CENTRE_MM, BRAIN_REACH_MM = (0, -18, 5), (80, 95, 85)
"""An atlas with a region beyond this box is not in MNI space."""
VIEWS = {"l": "Left side", "r": "Right side", "z": "From above"}
"""Of a glass brain, by nilearn's letters."""
MARK_MM = 17
"""The width of a numbered mark on a glass brain."""
SLICE_GAP_MM = 12
"""The least distance between two slices that are shown."""


def names_of(shape: Shape) -> list[str]:
    """Of a matrix's regions or a vector's features."""
    noun = "region" if shape.kind is Kind.MATRIX else "feature"
    return list(shape.names) or [f"{noun} {number + 1}" for number in range(shape.size[0])]


def by_region(edges: np.ndarray) -> np.ndarray:
    """From (..., R, R), where both cells of an edge hold its value. Half of that goes to each of its regions."""
    return (edges.sum(axis=-1) + edges.diagonal(axis1=-2, axis2=-1)) / 2


def atlas_rows(shape: Shape, atlas: Labels) -> np.ndarray:
    """For each of the view's regions or features, its place in the atlas, or -1."""
    if shape.kind is Kind.VOLUME or (shape.size[0] == len(atlas.ids) and not set(shape.names) & set(atlas.names)):
        return np.arange(len(atlas.ids))
    places = {name: place for place, name in enumerate(atlas.names)}
    if tuple(shape.names[: len(atlas.names)]) == tuple(atlas.names):  # By position, as a name may be repeated.
        return np.r_[np.arange(len(atlas.names)), np.full(shape.size[0] - len(atlas.names), -1)]
    return np.array([places.get(name, -1) for name in names_of(shape)])


def coordinates(shape: Shape, atlas: Labels | None) -> np.ndarray | None:
    """(R, 3): each region's centre in MNI millimetres, and NaN where it is unknown. None if none is known."""
    if atlas is None or (np.abs(atlas.centroids - BRAIN_CENTRE_MM) > BRAIN_REACH_MM).any():
        return None
    rows = atlas_rows(shape, atlas)
    known = (rows >= 0) & atlas.centroids[rows].any(axis=1)
    return np.where(known[:, None], atlas.centroids[rows], np.nan) if known.any() else None


def named_regions(shape: Shape, atlas: Labels | None) -> tuple[Sequence[str], np.ndarray] | None:
    """For an image or a volume: the regions' names, and each pixel's region, counted from 1."""
    if shape.kind is Kind.IMAGE:
        return (shape.regions["names"], np.array(shape.regions["labels"], int)) if shape.regions else None
    return None if atlas is None else (atlas.names, atlas.on_grid(shape.size[1:], np.array(shape.affine)))


def region_sums(values: np.ndarray, regions: np.ndarray, count: int) -> np.ndarray:
    """(count,): the sum of a map (C, ...) over its channels and over each region."""
    return np.bincount(regions.ravel(), values.sum(axis=0).ravel(), count + 1)[1:]


def left_on_left(picture: Any, shape: Shape) -> np.ndarray:
    """An image view's picture (..., H, W), mirrored if it has the patient's right on the left."""
    return np.asarray(picture)[..., ::-1] if tuple(shape.sides or ()) == ("R", "L") else np.asarray(picture)


def side_marks(shape: Shape) -> tuple[str, ...]:
    """The letters for the left and right edge of what ``left_on_left`` returns; none where the sides are unknown."""
    sides = tuple(shape.sides or ())
    return ("L", "R") if sides == ("R", "L") else sides


def smoothed(values: np.ndarray) -> np.ndarray:
    """A map (C, ...) summed over its channels, without the stripes that a strided convolution leaves."""
    return gaussian_filter(np.asarray(values, float).sum(axis=0), 1 if values.ndim == 3 else 0.7)


def peak_slices(volume: np.ndarray, shape: Shape, count: int) -> list[tuple[float, np.ndarray, np.ndarray]]:
    """Axial slices through the largest values of a map (X, Y, Z), from the lowest up, with the front at the top.

    Each is its height in mm, the template's anatomy and the map. The template is a brain alone, so it has no face.
    """
    from neurobraid.imaging import template_background

    affine = np.array(shape.affine)
    voxel_mm = float(voxel_sizes(affine)[2])
    anatomy = np.asarray(template_background(round(voxel_mm, 6)))
    chosen: list[int] = []
    areas = np.count_nonzero(anatomy > 0.1, axis=(0, 1))
    for layer in np.argsort(-np.abs(volume).max(axis=(0, 1)), kind="stable"):
        apart = all(abs(layer - other) * voxel_mm >= SLICE_GAP_MM for other in chosen)
        if len(chosen) < count and apart and areas[layer] > 0.15 * areas.max():
            chosen.append(layer)
    return [
        (apply_affine(affine, (0, 0, layer))[2], np.rot90(anatomy[..., layer]), np.rot90(volume[..., layer]))
        for layer in sorted(chosen)
    ]


def projected(places: np.ndarray, view: str) -> np.ndarray:
    """(..., 2): where MNI positions (..., 3) lie in a view of ``VIEWS``. NaN in the other hemisphere's side view."""
    x, y, z = np.moveaxis(places, -1, 0)
    across, up, hidden = {"l": (-y, z, x > 0), "r": (y, z, x < 0), "z": (x, y, np.isnan(x))}[view]
    return np.where(hidden[..., None], np.nan, np.stack([across, up], axis=-1))


def spread_out(points: np.ndarray) -> np.ndarray:
    """Places (N, 2) for numbered marks, as near to the points as they can be without covering one another."""
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    offsets = np.concatenate([[[0, 0]], *(ring * MARK_MM * radius for radius in (0.5, 1, 1.5, 2, 2.5))])
    marks = np.array(points, float)
    for number in range(1, len(marks)):
        distances = np.linalg.norm((points[number] + offsets)[:, None] - marks[:number], axis=2)
        marks[number] += offsets[np.argmin((distances < MARK_MM).any(axis=1))]
    return marks


@cache
def outline(view: str) -> list[np.ndarray]:
    """Nilearn's drawing of a glass brain, as lines (N, 2) in the frame of ``projected``."""
    if view == "l":
        return [line * (-1, 1) for line in outline("r")]
    from matplotlib.figure import Figure
    from nilearn.plotting.glass_brain import plot_brain_schematics

    axes = Figure().add_subplot()
    plot_brain_schematics(axes, view)
    paths = [(patch.get_transform() - axes.transData).transform_path(patch.get_path()) for patch in axes.patches]
    segments: list[Any] = [segment for path in paths for segment in path.iter_bezier()]
    return [curve(np.linspace(0, 1, 6)) for curve, _ in segments if curve.degree]
