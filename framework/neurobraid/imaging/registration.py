"""Affine registration of a scan of any contrast to a template. A fit that cannot be trusted is refused."""

from typing import NamedTuple

import numpy as np
from monai.data import MetaTensor
from nibabel.affines import apply_affine, voxel_sizes
from scipy.spatial.transform import Rotation

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging.affine import _Fit, _Head, find_head, likeliest, polished, searched, turn_degrees
from neurobraid.imaging.template import Template, standard_template
from neurobraid.imaging.threads import one_thread
from neurobraid.imaging.volume import voxels_and_affine

SCALES = (0.6, 1.3)
MAX_TILT_DEGREES = 55
MIN_BRAIN_IN_VIEW = 0.5
FIELD_MM = (40, 800)
"""A field of view whose sides are all shorter than the first, or all longer than the second, is in the wrong unit."""
POOR = 0.15
"""A fit that leaves more than this share unexplained is tried in other ways too."""
CLEARLY = 0.12
"""How much less the cost of the right way up must be than that of the wrong ones: about 12% less left unexplained."""
TURNS = Rotation.from_rotvec([angle * axis for angle in (180, 90, -90) for axis in np.eye(3)], degrees=True).as_matrix()
"""The mistakes that a header can make, short of a mirror image."""


class _Attempt(NamedTuple):
    fit: _Fit | None
    """None if nothing like the template was found, in any position."""
    fault: str = ""
    """Why the fit must not be used, if it must not."""
    head: _Head | None = None
    """The scan as it was fitted."""


def register(volume: MetaTensor, template: Template | None = None, *, advice: str = "") -> np.ndarray:
    """Find the affine map from a scan to a template. The same scan always gives the same map.

    Args:
        volume: (1, X, Y, Z), with an RAS affine.
        template: By default, tissue maps in MNI152NLin6Asym that suit any tracer.
        advice: A sentence that ends the message of a failure.

    Returns:
        The 4 x 4 matrix from the scan's RAS mm to the template's.

    Raises:
        InputError: The scan is unlike the template, or would need an impossible size or position.
    """
    return np.linalg.inv(accepted(attempt(volume, template), advice).to_scan)


@one_thread()
def attempt(volume: MetaTensor, template: Template | None = None) -> _Attempt:
    """Fit a scan and judge the fit, without raising or recording anything."""
    if fault := size_fault(volume):
        return _Attempt(None, fault)
    head = find_head(*voxels_and_affine(volume))
    if head is None:
        return _Attempt(None, "the image is blank, uniform or has too few slices")
    rough: _Fit | None
    if template is None:
        template = standard_template()
        rough = searched(head, template)
        if rough.unexplained > POOR or rough.correlation < 0.8:
            head, rough = _flattened_if_better(head, template, rough)
            rough = _best_way_up(head, template, rough)
    else:
        rough = searched(head, template)
    if rough is None:
        return _Attempt(None, "the image fits a brain no better one way up than another")
    fit = polished(head, template, rough)
    if fit.in_view < MIN_BRAIN_IN_VIEW:
        return _Attempt(None, f"only {fit.in_view:.0%} of the brain is in the field of view")
    if not fit.correlation >= template.min_correlation:
        return _Attempt(
            None, f"it correlates with the template at {fit.correlation:.2f}, below {template.min_correlation}"
        )
    smallest, largest = fit.scales.min(), fit.scales.max()
    if smallest < SCALES[0] or largest > SCALES[1]:
        return _Attempt(None, f"the head would be {smallest:.2f} to {largest:.2f} times the template's size")
    if fit.tilt_degrees > MAX_TILT_DEGREES:
        return _Attempt(fit, f"the head would be turned by {fit.tilt_degrees:.0f} degrees")
    return _Attempt(fit, head=head)


def accepted(result: _Attempt, advice: str = "") -> _Fit:
    """The fit, with its measures recorded. Raises InputError if it has a fault."""
    fit, fault, _ = result
    if fault or fit is None:
        raise failure(fault, advice)
    quality.measure("Correlation with the template", fit.correlation, low=0.5)
    quality.measure("Head tilt", fit.tilt_degrees, "degrees", high=40)
    quality.measure("Brain in the field of view", 100 * fit.in_view, "%", low=85)
    return fit


def failure(fault: str, advice: str = "") -> InputError:
    """The error for a fit with this fault."""
    return InputError(
        f"registration failed: {fault}. Check that this is a brain scan, and that its header has the right "
        f"orientation and voxel size. {advice}".rstrip()
    )


def size_fault(volume: MetaTensor) -> str:
    """Words for a field of view that is far too small or too large for a head, or else an empty string."""
    sides = voxel_sizes(np.asarray(volume.affine)) * volume.shape[1:]
    if FIELD_MM[0] <= sides.max() and sides.min() <= FIELD_MM[1]:
        return ""
    return f"the image measures {' x '.join(f'{side:.4g}' for side in sides)} mm, so its voxel size may not be in mm"


def distance_mm(fit: _Fit) -> float:
    """How far, on average, the brain lies from where the standard template has it."""
    _, points = standard_template().probes
    return float(np.linalg.norm(apply_affine(fit.to_scan, points) - points, axis=1).mean())


def _flattened_if_better(head: _Head, template: Template, fit: _Fit) -> tuple[_Head, _Fit]:
    """Uptake that follows no tissue, as of tau or a tumour, pulls a fit away. Clipping it then helps much."""
    flat = head.flattened()
    flat_fit = searched(flat, template)
    return (flat, flat_fit) if flat_fit.unexplained < 0.6 * fit.unexplained else (head, fit)


def _best_way_up(head: _Head, template: Template, upright: _Fit) -> _Fit | None:
    """A rough fit, or None if a half-turned one is about as good, as it is for anything that is not a brain."""
    fits = [upright, *(searched(head, template, turn) for turn in TURNS)]
    upright = likeliest([upright, *(fit for fit in fits if fit.tilt_degrees <= MAX_TILT_DEGREES)])
    turned = [fit for fit in fits if fit.tilt_degrees > MAX_TILT_DEGREES and fit.cost < upright.cost - CLEARLY]
    best = min([upright, *turned], key=lambda fit: fit.cost)
    rivals = [fit for fit in fits if turn_degrees(np.linalg.solve(best.to_scan, fit.to_scan)) > 135]
    return best if all(rival.cost > best.cost + CLEARLY for rival in rivals) else None
