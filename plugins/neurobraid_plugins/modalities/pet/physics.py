"""Decay, dose and frame arithmetic, whichever format the numbers came from."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from neurobraid import limits, quality
from neurobraid.errors import InputError

Window = tuple[float, float] | None
"""From and to, in minutes after injection."""
MAX_HALF_LIVES = 10
EARLY_START_S = 3600
"""A dynamic scan may start this long before the injection."""
DOSES_BQ = (1e6, 1e11)
LONGEST_FRAME_S = 6 * 3600
ARRIVAL_S = 300
"""The tracer's concentration in the brain rises for at least this long."""
AVERAGED = "Averaged"
FRAME_VOXELS = 2**31
"""In all the frames that are averaged."""


@dataclass(frozen=True)
class Uptake:
    """The frames to average, in proportion to the tracer's concentration at one moment."""

    frames: np.ndarray
    """(T, X, Y, Z)."""
    shares: np.ndarray
    """(T,): each frame's weight in the static image."""
    affine: np.ndarray
    space: str | None
    tracer: str | None
    suv_factor: float | str
    """What turns the values into SUVbw, or a clause that says why nothing does."""
    scale: Literal["suv", "ratio", "other", "unknown"] = "suv"
    """What the factor leads to. A pipeline may have made a ratio, or a map in other units. A bare file does not say."""


def mean_activity_delay(duration_s: np.ndarray, half_life_s: float) -> np.ndarray:
    """How long after a frame's start the decaying activity equals its mean over the frame."""
    rate = math.log(2) / half_life_s
    decayed = rate * np.maximum(duration_s, 1e-6)
    return np.log(decayed / -np.expm1(-decayed)) / rate


def decay_factors(moments_s: np.ndarray, half_life_s: float) -> np.ndarray:
    """What brings activities at these moments to the earliest. Raises InputError if they are too far apart."""
    delays = moments_s - moments_s.min()
    check_delay(float(delays.max()), half_life_s, "the time from the first frame to the last")
    return 2 ** (delays / half_life_s)


def kilograms(weight: float | None, field: str) -> float:
    """A body weight as someone typed it, in kg. Raises InputError, naming ``field``, if there is none."""
    if not weight or weight < 0:
        raise InputError(f"{field} is missing or 0")
    if weight > 1000:
        quality.note(f"{field} is over 1000, and was read as grams.")
        weight /= 1000
    quality.measure("Body weight", weight, "kg", low=10, high=250)
    return weight


def check_dose(dose_bq: float, field: str) -> None:
    """Refuse a dose that nobody is given, as when its unit is wrong."""
    if not DOSES_BQ[0] <= dose_bq <= DOSES_BQ[1]:
        raise InputError(f"{field} gives a dose of {dose_bq / 1e6:g} MBq, which is implausible")


def suv_per_bq(weight_kg: float, dose_bq: float, decayed_for_s: float = 0.0, half_life_s: float = math.inf) -> float:
    """What turns Bq/mL into SUVbw, for an image that is corrected to ``decayed_for_s`` after the injection.

    >>> round(5000 * suv_per_bq(70, 370e6, 3600, 6586.2), 4)
    1.3817
    """
    quality.measure("Injected dose", dose_bq / 1e6, "MBq", low=30, high=1500)
    return 1000 * weight_kg / (dose_bq * 2 ** (-decayed_for_s / half_life_s))


def check_delay(delay_s: float, half_life_s: float, what: str, *, earliest_s: float = 0.0) -> None:
    """Refuse a time after injection that no scan has, as when an anonymiser has shifted only some of the dates."""
    if not max(earliest_s, -MAX_HALF_LIVES * half_life_s) <= delay_s <= MAX_HALF_LIVES * half_life_s:
        raise InputError(f"{what} is {delay_s / 60:,.0f} min, which is implausible")


def earliest_correction_s(last_frame_end_s: float | None) -> float:
    """How soon after the injection an image's decay can be corrected to, given when its scan ended after it."""
    if last_frame_end_s is None:
        return -600.0
    return -EARLY_START_S if last_frame_end_s > 0 else 0.0


def frame_weights(durations_s: np.ndarray, starts_s: np.ndarray | None, window_min: Window) -> np.ndarray:
    """Each frame's share of the static image: its duration, if its middle is in the window.

    ``starts_s`` count from the injection. They are None if that is unknown.

    >>> frame_weights(np.array([300, 300, 900]), np.array([1500, 1800, 2100]), (30, 50)).tolist()
    [0.0, 0.25, 0.75]
    """
    used = np.ones(len(durations_s), bool)
    if window_min is not None:
        if starts_s is None:
            raise InputError(
                '"window_min" needs the times of the injection and the frames, which are missing. Unset it.'
            )
        middles = (starts_s + durations_s / 2) / 60
        used = (middles >= window_min[0]) & (middles <= window_min[1])
        if not used.any():
            raise InputError(
                f"no frame lies {window_min[0]:g} to {window_min[1]:g} min after injection: the scan runs from "
                f'{starts_s.min() / 60:.0f} to {(starts_s + durations_s).max() / 60:.0f} min. Change "window_min", '
                "or correct the time of the injection (InjectionStart in a sidecar)."
            )
    if starts_s is not None:
        earliest_min = 10 if len(used) == 1 else -10  # A dynamic scan may well start with the injection.
        quality.measure("Uptake time", starts_s[used].min() / 60, "min", low=earliest_min, high=150)
    if len(used) == 1:
        return np.ones(1)
    if (durations_s[used] <= 0).any():
        raise InputError("a frame's duration is missing or 0, so the frames cannot be averaged. Give a static image.")
    quality.note(f"{AVERAGED} {used.sum()} of {len(used)} frames, weighted by their durations.")
    return used * durations_s / durations_s[used].sum()


def frames_to_read(weights: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The indices of the frames that have a weight. Raises InputError if they would not fit in memory."""
    used = np.flatnonzero(weights)
    remedy = 'Set "window_min" to fewer frames, or give a static image.'
    limits.check(len(used) * math.prod(shape), FRAME_VOXELS, "voxels in the frames to average", remedy)
    return used


def check_arrival(starts_s: np.ndarray | None, durations_s: np.ndarray, early_frames: np.ndarray, field: str) -> None:
    """Warn of a scan that is said to start with the injection, but does not show the tracer arriving.

    Converters and scanners put the scan's start where the injection's time was never typed in. ``early_frames`` are
    (T, X, Y, Z) from the scan's first frame on, and are empty if that was not read.
    """
    if starts_s is None or abs(starts_s[0]) >= ARRIVAL_S:
        return
    levels = np.nansum(early_frames[:, ::2, ::2], axis=(1, 2, 3))
    is_flat = len(levels) > 1 and levels[0] > 0.8 * levels.max()
    if len(durations_s) == 1 or durations_s[0] >= ARRIVAL_S or is_flat:
        quality.warn(
            f"By {field} the scan began {starts_s[0] / 60:.0f} min after the injection, but its frames are those of "
            "a late scan. If the injection was earlier, correct that field: the SUV is then too low."
        )
