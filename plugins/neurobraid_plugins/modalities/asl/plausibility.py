"""Whether a map can be blood flow in a living brain."""

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid_plugins.modalities.asl.calibration import smoothed

UNIT = "mL/100 g/min"
POSSIBLE_MEAN = (8.0, 200.0)
ABSURD_MEAN = 1000.0
USUAL_GREY = (20.0, 110.0)


def check_calibration(cbf: np.ndarray, brightness: float | None, suppressed: bool | None, *, scale_free: bool) -> None:
    """Refuse flow that has the wrong sign or scale. ``brightness`` is the control volumes' median ratio to M0."""
    if not cbf.any():
        raise InputError("control and label do not differ anywhere in the head. Check the image and aslcontext.tsv.")
    mean = float(cbf.mean())
    if mean < 0:
        raise InputError(
            f"the mean CBF is negative ({mean:.3g} {UNIT}), so control and label are probably swapped. "
            "Check their order in aslcontext.tsv."
        )
    dim = brightness is not None and brightness < 0.3 and suppressed is False
    bright = brightness is not None and brightness > 1.5
    if brightness is not None and suppressed is False and not (dim or bright) and mean < ABSURD_MEAN:
        return  # The control volumes show that the scales agree, so odd flow is a matter for the quality page.
    ratio = "" if brightness is None else f" and the control volumes are {brightness:.2g} times M0"
    found = f"mean CBF is {mean:.4g} {UNIT}{ratio}, so M0 is probably on another scale than the series."
    impossible = not POSSIBLE_MEAN[0] <= mean <= POSSIBLE_MEAN[1]
    impossible |= (dim or bright) and not USUAL_GREY[0] <= mean <= USUAL_GREY[1]
    if impossible and not scale_free:
        raise InputError(f'the {found} Set "m0_scale" to the factor by which M0 must be multiplied.')
    if impossible or dim or bright:
        quality.warn(f"The {found}")


def measure(cbf: np.ndarray, brain: np.ndarray, affine: np.ndarray) -> None:
    """With no segmentation at hand, grey matter is the better perfused half of the smoothed map."""
    if quality.wanted():
        smooth, values = smoothed(cbf, brain, 8, affine)[brain], cbf[brain]
        grey = values[smooth >= np.median(smooth)].mean()
        quality.measure("Grey-matter CBF (estimate)", grey, UNIT, low=USUAL_GREY[0], high=USUAL_GREY[1])
        quality.measure("Voxels with negative CBF", 100 * np.mean(values < 0), "%", high=25)
