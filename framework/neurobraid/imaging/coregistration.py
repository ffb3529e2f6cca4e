"""The rigid fit of a scan of any contrast to the same person's T1 scan."""

from dataclasses import replace

import numpy as np
from monai.data import MetaTensor
from nibabel.affines import apply_affine, from_matvec
from scipy import linalg, ndimage

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import registration
from neurobraid.imaging.affine import MIDDLE, RIGID, find_head, judged, polished, refined, searched
from neurobraid.imaging.sampling import grid_points, resampled
from neurobraid.imaging.template import VOXEL_MM, Template, tissue_template, tissues
from neurobraid.imaging.threads import one_thread
from neurobraid.imaging.volume import voxels_and_affine

DOUBTFUL, WRONG = 1.0, 1.1
"""What the person's own tissues leave unexplained, over what the average brain leaves. It should be well below 1."""


@one_thread()
def coregister(volume: MetaTensor, segmented: MetaTensor) -> np.ndarray:
    """The rigid 4 x 4 matrix from a scan's RAS mm to those of a T1 scan that ``SegmentT1`` has ``segmented``.

    Raises:
        InputError: The scan is no head, or the T1 scan does not fit it.
    """
    average = registration.attempt(volume)
    head = average.head
    if head is None and not registration.size_fault(volume):
        head = find_head(*voxels_and_affine(volume))
    if head is None or (average.fit is not None and average.fault):
        raise registration.failure(average.fault)
    template, to_template = _own_template(segmented), np.asarray(segmented.meta["to_template"], float)
    fits = [searched(head, template, moves=RIGID)]
    if average.fit is not None:
        start = _nearest_rigid(average.fit.to_scan @ to_template, template.probes[1].mean(0))
        fits.append(judged(head, template, refined(head, template, start, RIGID, MIDDLE)))
    fit = polished(head, template, min(fits, key=lambda fit: fit.cost), RIGID)
    if average.fit is None and (fit.correlation < 0.6 or fit.in_view < registration.MIN_BRAIN_IN_VIEW):
        raise registration.failure(average.fault)

    quality.measure("Correlation with the T1 scan", fit.correlation, low=0.5)
    quality.measure("Brain in the field of view", 100 * fit.in_view, "%", low=85)
    if average.fit is not None:
        misfit = fit.unexplained / average.fit.unexplained
        if misfit > WRONG:
            raise InputError(
                f"the T1 scan does not fit this scan: it leaves {misfit:.1f} times as much unexplained as an average "
                'brain does, so it may be another person\'s. Check the pair, or leave the "anatomy" cell empty.'
            )
        quality.measure("Misfit of the T1 scan, over an average brain's", misfit, high=DOUBTFUL)
    return np.linalg.inv(fit.to_scan)


def _own_template(segmented: MetaTensor) -> Template:
    """The person's tissues, in the T1 scan's mm."""
    maps = tissues()
    grid = np.linalg.solve(np.asarray(segmented.meta["to_template"], float), maps.affine)
    points, affine = grid_points(maps.grey.shape, grid), np.asarray(segmented.affine)
    image, grey, white = (resampled(channel, affine, points, VOXEL_MM) for channel in segmented.numpy())
    template = tissue_template(grey, white, ndimage.binary_fill_holes(image > 0.2))
    return replace(template, affine=grid @ np.linalg.solve(maps.affine, template.affine))


def _nearest_rigid(matrix: np.ndarray, centre: np.ndarray) -> np.ndarray:
    rotation, _ = linalg.polar(matrix[:3, :3])
    return from_matvec(rotation, apply_affine(matrix, centre) - rotation @ centre)
