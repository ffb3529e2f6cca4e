"""A small picture of regions outlined over a scan, for the quality page. It never shows a face."""

import io
from functools import cache

import numpy as np
from PIL import Image, ImageDraw

from neurobraid.imaging.labels import Labels
from neurobraid.imaging.sampling import sample_at
from neurobraid.imaging.template import tissues
from neurobraid.imaging.warp import Warp

PIXELS = 160
"""Along each side of one panel."""
OUTLINE = np.array([255, 130, 20])
PLANES = ((0, 1, 2), (0, 2, 1), (1, 2, 0))
"""The axes that run right, up and through the axial, coronal and sagittal panels."""
TOWARDS_FACE = np.array([0, 0.6, -0.8])
FACE_MARGIN_MM = 6


def overlay(
    voxels: np.ndarray, affine: np.ndarray, labels: Labels, *, at_mm: np.ndarray | None = None, warp: Warp | None = None
) -> bytes:
    """A JPEG of three cuts through a scan, with the patient's left on the left.

    All that lies in front of and below the regions is blanked, which removes the face.

    Args:
        voxels: (X, Y, Z).
        affine: From its indices to the scan's mm.
        labels: The regions to outline. The cuts are made in their space.
        at_mm: Where the cuts meet. By default, near the middle of the regions.
        warp: From the scan's mm to the regions'. By default they are the same.
    """
    sample = labels.points[:: 1 + len(labels.points) // 5000]
    low, high = sample.min(0), sample.max(0)
    middle, width = (low + high) / 2, max(1.2 * (high - low).max(), 200.0)
    cut = middle + (high - low) * [0.17, 0, 0] if at_mm is None else np.asarray(at_mm, float)
    steps = np.linspace(-width / 2, width / 2, PIXELS)
    points: np.ndarray = np.empty((PIXELS, len(PLANES), PIXELS, 3))
    for panel, (right, up, through) in enumerate(PLANES):
        points[:, panel, :, right] = middle[right] + steps
        points[:, panel, :, up] = middle[up] - steps[:, None]
        points[:, panel, :, through] = cut[through]
    points = points.reshape(PIXELS, -1, 3)

    grey = np.nan_to_num(sample_at(voxels, affine, (warp or Warp()).to_scan(points)), posinf=0, neginf=0)
    dark, bright = np.percentile(grey, [1, 99.7])
    grey[points @ TOWARDS_FACE > (sample @ TOWARDS_FACE).max() + FACE_MARGIN_MM] = dark
    colours = np.repeat((255 * (grey - dark) / (bright - dark or 1)).clip(0, 255)[..., None], 3, axis=2)
    regions = sample_at(labels.ranks, labels.affine, points, order=0)
    edge = (regions != np.roll(regions, 1, 0)) | (regions != np.roll(regions, 1, 1))
    colours[edge] = 0.4 * colours[edge] + 0.6 * OUTLINE

    picture = Image.fromarray(colours.astype(np.uint8))
    draw = ImageDraw.Draw(picture)
    for panel, sides in enumerate(("LR", "LR", "PA")):
        for side, x in zip(sides, (4, PIXELS - 12), strict=True):
            draw.text((panel * PIXELS + x, 2), side, fill="white")
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=75)
    return jpeg.getvalue()


@cache
def template_outline() -> Labels:
    """The template's brain and white matter, to outline where there is no atlas."""
    maps = tissues()
    return Labels(maps.brain * np.where(maps.white > 0.5, 2, 1), maps.affine, (1, 2), ("brain", "white matter"))
