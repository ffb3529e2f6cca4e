"""When a DICOM series was injected and acquired, and to which moment its decay is corrected."""

import math
import re
from datetime import date
from functools import cached_property, lru_cache

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging.header import Header, named
from neurobraid_plugins.modalities.pet.physics import (
    EARLY_START_S,
    check_delay,
    decay_factors,
    earliest_correction_s,
    mean_activity_delay,
)

DAY_S = 86_400
VENDOR_TIMES = {"GE": (0x0009100D, "GEMS_PETD_01"), "Siemens": (0x00711022, "SIEMENS MED PT")}
SAME_TIME_S = 1.0
INJECTION = f"{named('RadiopharmaceuticalStartDateTime')} or {named('RadiopharmaceuticalStartTime')}"


@lru_cache(maxsize=1024)
def _day(text: str) -> float | None:
    """A DA value, in seconds."""
    digits = re.sub(r"[.-]", "", text)
    try:
        return float(date(int(digits[:4]), int(digits[4:6]), int(digits[6:8])).toordinal() * DAY_S)
    except ValueError:
        return None


@lru_cache(maxsize=1024)
def _clock(text: str) -> float | None:
    """A TM value, in seconds after midnight."""
    found = re.fullmatch(r"([01]\d|2[0-3]):?([0-5]\d)(?::?([0-6]\d(?:\.\d*)?))?", text)
    return 3600 * int(found[1]) + 60 * int(found[2]) + float(found[3] or 0) if found else None


def _offset(text: str) -> float | None:
    found = re.search(r"([+-])(\d\d)(\d\d)$", text)
    return int(f"{found[1]}1") * (3600 * int(found[2]) + 60 * int(found[3])) if found else None


def _stamp(text: str, zone: float | None = None) -> float | None:
    """A DT value in seconds. Its offset from UTC counts only where the series states its own."""
    day, clock, offset = _day(text[:8]), _clock(re.split(r"[+-]", text[8:])[0]), _offset(text)
    if day is None or clock is None:
        return None
    return day + clock + (zone - offset if zone is not None and offset is not None else 0)


def order_in_time(image: Header) -> tuple[float, ...]:
    """Sorts the images at one position. Copies of one image are equal in all of these."""
    index, offset = image.number("TemporalPositionIndex"), image.number("FrameReferenceTime")
    stamp = image.text("FrameAcquisitionDateTime") or image.text("AcquisitionDate") + image.text("AcquisitionTime")
    count = image.number("ImageIndex") if image.text("SeriesType").startswith("DYNAMIC") else 0
    return index or 0, offset or 0, _stamp(stamp) or _clock(stamp) or 0, count or 0


class Timing:
    """Moments are in seconds, on one clock. Arrays have a value for each of the ``images``.

    ``tracer`` is an item of RadiopharmaceuticalInformationSequence. Where a time that is needed is missing or
    implausible, InputError gives a clause that names its tag.
    """

    def __init__(self, images: list[Header], tracer: Header) -> None:
        self.images, self.first, self.tracer = images, images[0], tracer
        self.zone = _offset(self.first.text("TimezoneOffsetFromUTC"))

    @property
    def half_life(self) -> float:
        """In seconds."""
        seconds = self.tracer.number("RadionuclideHalfLife") or 0
        if seconds <= 0:
            raise InputError(f"{named('RadionuclideHalfLife')} is missing or 0")
        return seconds

    @cached_property
    def _anchor(self) -> float:
        """A moment near the scan, which lends its date to times that have lost theirs."""
        text = self.first.text
        dated = [text(f"{what}Date") + text(f"{what}Time") for what in ("Acquisition", "Series")]
        dated += [text("FrameAcquisitionDateTime"), self.tracer.text("RadiopharmaceuticalStartDateTime")]
        clocks = [_clock(text(f"{what}Time")) for what in ("Acquisition", "Series")]
        return next((moment for moment in [*map(_stamp, dated), *clocks] if moment is not None), 0.0)

    def _moment(self, image: Header, what: str) -> float | None:
        clock = _clock(image.text(f"{what}Time"))
        if clock is None:
            return None
        day = _day(image.text(f"{what}Date"))
        return clock + (round((self._anchor - clock) / DAY_S) * DAY_S if day is None else day)

    def _stamps(self, key: str | int) -> np.ndarray | None:
        if key not in self.first:
            return None
        stamps = [_stamp(image.text(key), self.zone) for image in self.images]
        return None if None in stamps else np.array(stamps)

    @cached_property
    def acquired(self) -> np.ndarray | None:
        """When each image's acquisition began, or None if that is not stated."""
        stamps = self._stamps("FrameAcquisitionDateTime")
        if stamps is not None:
            return stamps
        moments = [self._moment(image, "Acquisition") for image in self.images]
        return self._stamps("AcquisitionDateTime") if None in moments else np.array(moments)

    @cached_property
    def durations(self) -> np.ndarray:
        """0 where it is not stated."""
        key = "FrameAcquisitionDuration" if "FrameAcquisitionDuration" in self.first else "ActualFrameDuration"
        return np.array([image.number(key) or 0 for image in self.images]) / 1000

    @cached_property
    def convention(self) -> str:
        """START, ADMIN or NONE, as classic PET names what decay is corrected to. Empty if that is not stated."""
        implied = "START" if self.first.text("DecayCorrectionDateTime") else ""
        enhanced = {"YES": "START", "NO": "NONE"}.get(self.first.text("DecayCorrected").upper(), implied)
        return self.first.text("DecayCorrection").upper() or enhanced

    def injected(self, near: float) -> float:
        """With no date of its own, the injection is on the day that puts it shortly before ``near``."""
        stamp = _stamp(self.tracer.text("RadiopharmaceuticalStartDateTime"), self.zone)
        if stamp is not None:
            return stamp
        clock = _clock(self.tracer.text("RadiopharmaceuticalStartTime"))
        if clock is None:
            raise InputError(f"the injection time, {INJECTION}, is missing")
        moment = clock + math.floor((near + EARLY_START_S - clock) / DAY_S) * DAY_S
        if moment // DAY_S < near // DAY_S:
            quality.note("The injection has a time but no date, and was taken to be on the day before the scan.")
        return moment

    def starts_after_injection(self) -> np.ndarray | None:
        """Of each image, or None if either time is missing."""
        if self.acquired is None:
            return None
        try:
            return self.acquired - self.injected(self.acquired.min())
        except InputError:
            return None

    def to_one_moment(self) -> np.ndarray:
        """Factors that bring images which are corrected to different moments to the earliest of them."""
        if self.convention == "NONE":
            keys = ("AcquisitionTime", "FrameAcquisitionDateTime", "ActualFrameDuration", "FrameAcquisitionDuration")
            moments = self._corrected_to[0] if self._differ(*keys) else np.zeros(1)
        else:
            moments = self._stated[0] if self.convention == "START" and self._stated else np.zeros(1)
        return decay_factors(moments, self.half_life) if np.ptp(moments) else np.ones(1)

    def decayed_for(self) -> float:
        """From the injection to the moment of ``to_one_moment``."""
        if self.convention == "ADMIN":
            quality.note("Decay is corrected to the injection (ADMIN), so the dose was not decayed.")
            return 0.0
        moments, rule = self._corrected_to
        injected = self.injected(moments.min())
        delay, end = float(moments.min() - injected), None
        if self.acquired is not None and self.durations.any():
            end = float((self.acquired + self.durations).max() - injected)
        check_delay(
            delay, self.half_life, f"the time from {INJECTION} to {rule}", earliest_s=earliest_correction_s(end)
        )
        if self.convention == "START" and "DECY" not in (self.first.text("CorrectedImage").upper() or "DECY"):
            quality.warn("DecayCorrection is START, but CorrectedImage does not list DECY. START was believed.")
        quality.note(f"The dose was decayed to {rule}, {delay / 60:.1f} min after injection.")
        return delay

    def _differ(self, *keys: str) -> bool:
        return any(len({image.text(key) for image in self.images}) > 1 for key in keys)

    @cached_property
    def _stated(self) -> tuple[np.ndarray, str] | None:
        """The moment of correction, where the file says it outright."""
        tags: dict[str, str | int | None] = {named("DecayCorrectionDateTime"): "DecayCorrectionDateTime"}
        for vendor, (usual_tag, creator) in VENDOR_TIMES.items():
            tags[f"{vendor}'s private time {named(usual_tag)}"] = self.first.private(usual_tag, creator)
        for rule, tag in tags.items():
            stamps = None if tag is None else self._stamps(tag)
            if stamps is not None:
                return stamps, rule
        return None

    @cached_property
    def _corrected_to(self) -> tuple[np.ndarray, str]:
        """The moments, and the rule that gave them."""
        if self.convention == "NONE":
            if self.acquired is None or not self.durations.all():
                raise InputError(f"{named('AcquisitionTime')} or {named('ActualFrameDuration')} is missing")
            delays = mean_activity_delay(self.durations, self.half_life)
            return self.acquired + delays, "each frame's time of mean activity (no decay correction)"
        if self.convention != "START":
            raise InputError(f"{named('DecayCorrection')} is missing, or is not START, ADMIN or NONE")
        if self._stated:
            return self._stated
        if "DecayCorrection" not in self.first:
            raise InputError(f"{named('DecayCorrectionDateTime')} is missing")
        series = self._moment(self.first, "Series")
        if series is not None and (self.acquired is None or series <= self.acquired.min() + SAME_TIME_S):
            return np.array([series]), "the series time"
        if self.acquired is None:
            raise InputError(f"{named('SeriesTime')} and {named('AcquisitionTime')} are missing")
        offsets = np.array([image.number("FrameReferenceTime") or 0 for image in self.images]) / 1000
        # GE counts to a frame's start, as does any series with an offset of 0. Others count to its mean activity.
        to_start = re.match(r"GE(MS)?\b", self.first.text("Manufacturer").upper()) or not offsets.all()
        if offsets.any() and (to_start or self.durations.all()):
            delays = np.zeros(1) if to_start else mean_activity_delay(self.durations, self.half_life)
            start = np.median(self.acquired + delays - offsets)
            return np.array([start]), "the start worked back from FrameReferenceTime"
        quality.warn("The series time is missing or after the scan, and FrameReferenceTime does not say when it began.")
        return self.acquired.min(keepdims=True), "the earliest acquisition time"
