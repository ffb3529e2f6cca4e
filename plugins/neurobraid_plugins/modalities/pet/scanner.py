"""A PET DICOM series, classic or enhanced, as frames with their calibration."""

from pathlib import Path

import numpy as np
from pydicom import Dataset

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging.dicom import read_series
from neurobraid.imaging.header import Header, named
from neurobraid.imaging.spaces import SCANNER
from neurobraid.imaging.stack import stack
from neurobraid_plugins.modalities.pet import physics
from neurobraid_plugins.modalities.pet.body import SUV_TYPES, to_body_weight, weight_kg
from neurobraid_plugins.modalities.pet.physics import Uptake, Window, suv_per_bq
from neurobraid_plugins.modalities.pet.plausibility import check_ends
from neurobraid_plugins.modalities.pet.timing import INJECTION, Timing, order_in_time
from neurobraid_plugins.modalities.pet.tracers import tracer_of_series

PHILIPS = "Philips PET Private Group"
PHILIPS_SUV, PHILIPS_ACTIVITY = 0x70531000, 0x70531009
UNIT_CODES = {
    "{suvbw}g/ml": ("BW", 1.0),
    "bq/ml": ("BQML", 1.0),
    "kbq/ml": ("BQML", 1e3),
    "mbq/ml": ("BQML", 1e6),
    "{suvlbm}g/ml": ("LBM", 1.0),
    "{suvlbm(james128)}g/ml": ("LBMJAMES128", 1.0),
    "{suvlbm(janma)}g/ml": ("LBMJANMA", 1.0),
    "{suvibw}g/ml": ("IBW", 1.0),
    "{suvbsa}cm2/ml": ("BSA", 1.0),
}
"""The units of a real-world value mapping, the most direct first."""


def read_dicom(source: Path, choice: str | None, window_min: Window) -> Uptake:
    """The frames that lie in the window, of the series that ``read_series`` finds. Raises InputError for a bad one."""
    stacked = stack(read_series(source, "PT", choice, is_corrected), order_in_time)
    first = stacked.images[0]
    if not is_corrected(first):
        raise InputError(
            f"the series is not attenuation-corrected, by {named('CorrectedImage')} or its like, so it is not "
            "quantitative. Give the corrected series."
        )
    if not (first.text("CorrectedImage") or first.text("AttenuationCorrected")):
        quality.warn("The header does not say whether attenuation is corrected.")
    unit, slopes, intercepts = rescaling(stacked.images)
    timing = timing_of(stacked.images)
    durations = timing.durations.reshape(stacked.frames, -1).max(1)
    starts = timing.starts_after_injection()
    if starts is not None:
        starts = starts.reshape(stacked.frames, -1).min(1)
    weights = physics.frame_weights(durations, starts, window_min)
    try:
        decay = np.ones(1) if unit in SUV_TYPES else timing.to_one_moment()
    except InputError as error:
        raise InputError(f"the images cannot be corrected for decay: {error}. Export them corrected.") from None
    factor: float | str
    try:
        factor = suv_factor(unit, timing)
    except InputError as error:
        factor = str(error)

    used = physics.frames_to_read(weights, stacked.shape)
    frames = stacked.read(used.tolist(), slopes * decay, intercepts * decay)
    physics.check_arrival(starts, durations, frames if weights[0] else frames[:0], INJECTION)
    if quality.wanted() and not (first.number("NumberOfSlices") or first.is_enhanced):
        check_ends(frames[-1], stacked.affine)
    return Uptake(frames, weights[used], stacked.affine, SCANNER, tracer_of_series(first, source), factor)


def is_corrected(header: Header) -> bool:
    """Whether the image is emission corrected for attenuation, as far as the header says."""
    listed = header.text("CorrectedImage").upper() or "ATTN"
    return "ATTN" in listed and header.text("AttenuationCorrected") != "NO" and header.text("Units") != "1CM"


def timing_of(images: list[Header]) -> Timing:
    """Of the first radiopharmaceutical that the header lists."""
    tracers = images[0].items("RadiopharmaceuticalInformationSequence")
    if len(tracers) > 1:
        quality.warn(f"The header lists {len(tracers)} radiopharmaceuticals. The first was used.")
    return Timing(images, tracers[0] if tracers else Header(Dataset()))


def rescaling(images: list[Header]) -> tuple[str, np.ndarray, np.ndarray]:
    """A unit, and each image's slope and intercept into it. An SUV's unit is its SUVType."""
    units, slopes, intercepts = zip(*map(_rescale, images), strict=True)
    if len(set(units)) > 1:
        raise InputError(f"{named('Units')} differs between the images. Export the series again.")
    if any(intercepts):
        quality.warn("The rescale intercept is not 0, which is unusual for PET. It was applied.")
    unit, factors = _philips_factors(images) if units[0] == "CNTS" else (units[0], np.ones(1))
    return unit, np.array(slopes) * factors, np.array(intercepts) * factors


def _philips_factors(images: list[Header]) -> tuple[str, np.ndarray]:
    """The unit that counts can be turned into, and each image's factor for that."""
    for usual_tag, unit in ((PHILIPS_SUV, "BW"), (PHILIPS_ACTIVITY, "BQML")):
        tag = images[0].private(usual_tag, PHILIPS)
        if tag is not None:
            factors = np.array([image.number(tag) or 0 for image in images])
            if (factors > 0).all():
                quality.note(f"Counts were scaled by Philips's private factor {named(usual_tag)}.")
                return unit, factors
    return "CNTS", np.ones(1)


def _rescale(image: Header) -> tuple[str, float, float]:
    if image.is_enhanced:
        mappings = {_unit_code(item): item for item in image.items("RealWorldValueMappingSequence")}
        for code, (unit, factor) in UNIT_CODES.items():
            slope = mappings[code].number("RealWorldValueSlope") if code in mappings else None
            if slope is not None:
                return unit, factor * slope, factor * (mappings[code].number("RealWorldValueIntercept") or 0)
    slope = image.number("RescaleSlope")
    if slope is None or slope < 0:
        raise InputError(f"{image.path.name} has no usable {named('RescaleSlope')}. Export the series again.")
    unit = image.text("Units").upper() or image.text("RescaleType").upper().replace("/", "")
    if unit == "GML":
        unit = image.text("SUVType").upper() or "BW"
    return "BSA" if unit == "CM2ML" else unit, slope, image.number("RescaleIntercept") or 0


def _unit_code(mapping: Header) -> str:
    """With its annotation first, as both ``g/ml{SUVbw}`` and ``{SUVbw}g/ml`` are in use."""
    units = mapping.items("MeasurementUnitsCodeSequence")
    code = "".join(item.text("CodeValue") or item.text("LongCodeValue") for item in units[:1])
    unit, brace, annotation = code.lower().partition("{")
    return brace + annotation + unit


def suv_factor(unit: str, timing: Timing) -> float:
    """What turns ``unit`` into SUVbw. If nothing does, the error is a clause that names the tag."""
    if unit == "CNTS":
        raise InputError(
            f"{named('Units')} is CNTS, and Philips's factors {named(PHILIPS_SUV)} and {named(PHILIPS_ACTIVITY)} "
            "are missing"
        )
    if unit != "BQML":
        if unit not in SUV_TYPES:
            raise InputError(f"{named('Units')} or its SUVType is {unit[:16] or 'missing'}, which has no calibration")
        return to_body_weight(timing.first, unit)
    weight, dose = weight_kg(timing.first), timing.tracer.number("RadionuclideTotalDose") or 0
    if dose <= 0:
        raise InputError(f"{named('RadionuclideTotalDose')} is missing or 0")
    if dose < 1e4:
        if not timing.first.is_enhanced:
            quality.note(f"{named('RadionuclideTotalDose')} is under 10,000, and was read as MBq.")
        dose *= 1e6
    physics.check_dose(dose, named("RadionuclideTotalDose"))
    delay = timing.decayed_for()
    return suv_per_bq(weight, dose, delay, timing.half_life) if delay else suv_per_bq(weight, dose)
