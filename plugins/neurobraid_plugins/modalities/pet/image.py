"""The frames of a PET image file: PET-BIDS, ECAT, a pipeline's output, or a bare file that is quantified already."""

import math
import re
from pathlib import Path
from typing import Literal

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.reading import open_volume, read_frames
from neurobraid.imaging.spaces import declared_space
from neurobraid_plugins.modalities.pet import physics
from neurobraid_plugins.modalities.pet.ecat import ecat_fields
from neurobraid_plugins.modalities.pet.physics import Uptake, Window
from neurobraid_plugins.modalities.pet.plausibility import other_kind
from neurobraid_plugins.modalities.pet.sidecar import BECQUERELS, Sidecar
from neurobraid_plugins.modalities.pet.tracers import tracer_of_file

ACTIVITY = re.compile(r"(\w+?)[/.*]?(?:ml|ccm?|cm\^?3|ml\^?-1)")
SUV_BY_WEIGHT = re.compile(r"(\{?suv(bw)?\}?)?(g/?(ml|cc|cm\^?3))?(\{suvbw\})?")
NO_SUV_BY_WEIGHT = re.compile(r"cnts|cps|count|bq|lbm|bsa|ibw|cm\^?2|^sul$|^a\.?u\.?$|arbitrary")
"""Units of activity that cannot be converted, and SUVs by another measure of the body."""
ALREADY_RATIO = "The image is an SUVR already, and was not normalised again."
ALREADY_SUV = "The image is an SUV already."
QUANTIFIED = "The image was taken as quantified: its name and sidecar give no unit of activity."


def read_image(path: Path, orientation: str | None, window_min: Window) -> Uptake:
    """The frames of a NIfTI, Analyze, MGH or ECAT file that lie in the window. Raises InputError for a bad file."""
    image, fields = open_volume(path, orientation), bids.sidecar(path)
    shape, count = tuple(map(int, image.shape[:3])), math.prod(image.shape[3:])
    if "ecat" in image.extra:
        sidecar = Sidecar(ecat_fields(image.extra["ecat"]) | fields, path, count, "the ECAT header")
    else:
        sidecar = Sidecar(fields, path, count)
    tracer = tracer_of_file(sidecar.fields, path)
    if tracer != "water" and (evidence := other_kind(sidecar)):
        quality.warn(f"This seems to be no PET, but {evidence}. Check that it is the right file.")
    elif objection := sidecar.objection():
        raise InputError(f"{objection}. Give the attenuation-corrected PET image.")

    durations, starts = _timing(sidecar, window_min)
    if count == 1 and starts is None and window_min is not None:
        quality.warn('The image is static and has no frame times, so "window_min" was not applied.')
        window_min = None
    weights = physics.frame_weights(durations, starts, window_min)
    suv_factor, scale = _calibration(sidecar)
    decay = _to_one_moment(sidecar) if count > 1 else np.ones(1)

    used = physics.frames_to_read(weights, shape)
    frames = np.empty((len(used), *shape[::-1]), np.float32).transpose(0, 3, 2, 1)
    places = dict(zip(used.tolist(), frames, strict=True))
    for index, frame in enumerate(read_frames(image)):
        if index in places:
            np.multiply(frame, np.float32(decay[index]), out=places[index])
    physics.check_arrival(starts, durations, frames if weights[0] else frames[:0], sidecar.named("InjectionStart"))
    return Uptake(frames, weights[used], image.affine, declared_space(path), tracer, suv_factor, scale)


def _timing(sidecar: Sidecar, window_min: Window) -> tuple[np.ndarray, np.ndarray | None]:
    """The frames' durations, and their starts after the injection if those are known."""
    durations, starts = np.zeros(1), None
    try:
        durations = sidecar.durations
        starts = sidecar.starts - sidecar.injection
    except InputError as error:
        if len(durations) != sidecar.count or (sidecar.count > 1 and window_min is not None):
            raise InputError(
                f"the image has {sidecar.count} frames, but {error}. Put that right in a sidecar, or give a static "
                "image."
            ) from None
    return durations, starts


def _to_one_moment(sidecar: Sidecar) -> np.ndarray:
    """Each frame's factor for the decay since the first, where the scanner has not corrected it."""
    try:
        if sidecar.is_decay_corrected is False:
            return physics.decay_factors(sidecar.mean_activity_times(), sidecar.half_life)
    except InputError as error:
        raise InputError(f"the frames cannot be corrected for decay: {error}. Put that right in a sidecar.") from None
    return np.ones(sidecar.count)


def _calibration(sidecar: Sidecar) -> tuple[float | str, Literal["suv", "ratio", "other", "unknown"]]:
    """``Uptake.suv_factor`` and ``Uptake.scale``. A name outranks a sidecar, which a pipeline may have copied."""
    unit, words = sidecar.text("Units").replace(" ", ""), re.split(r"[_-]", bids.stem(sidecar.path).lower())
    if "suvr" in unit or "suvr" in words:
        quality.note(ALREADY_RATIO)
        return 1.0, "ratio"
    if sidecar.text("SUVType") not in ("", "bw") and SUV_BY_WEIGHT.fullmatch(unit):
        return f"{sidecar.named('SUVType')} is {sidecar.text('SUVType')[:20]}, and not BW", "suv"
    activity = ACTIVITY.fullmatch(unit)
    is_named_suv = "suvbw" in words or ("suv" in words and not re.search("lbm|bsa|ibw|cm2", unit))
    if is_named_suv or (unit and SUV_BY_WEIGHT.fullmatch(unit)):
        quality.note(ALREADY_SUV)
        return 1.0, "suv"
    if activity and activity[1] in BECQUERELS:
        try:
            return BECQUERELS[activity[1]] * sidecar.suv_per_bq(), "suv"
        except InputError as error:
            return str(error), "suv"
    if NO_SUV_BY_WEIGHT.search(unit) or (not unit and "InjectedRadioactivity" in sidecar.fields):
        found = unit[:20] or "missing"
        return f"{sidecar.named('Units')} is {found}, where one such as Bq/mL or g/mL is needed", "suv"
    quality.note(QUANTIFIED)
    return 1.0, "other" if unit else "unknown"
