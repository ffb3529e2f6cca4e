"""One run's regional time series from a table, whichever way round it is and whatever other columns it has."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.tables import Numbers, read_array
from neurobraid_plugins.modalities.toolboxes import afni, cifti, matlab

TimeAxis = Literal["rows", "columns"]

TIME = re.compile(
    r"(time(point|stamp|step)?|t|tr|tp|sec(ond)?|ms|vol(ume)?|frame|scan|sample|dynamic|sub ?brick|brick|onset)s?"
    r"( (s|secs?|seconds|ms|min|tr|trs|in (s|seconds)|no|nr|num|number|index|idx|id|points?|stamp))?"
)
BOOKKEEPING = re.compile(r"(unnamed|index|idx|row|level|file|subj(ect)?|sub|participant|id|ses(sion)?|run)( id)?")
REGION = re.compile(r"(roi|region|parcel|node|label|area|network|mean|nzmean|ic|comp(onent)?)s?( (name|id|index))?")
SHORTEST_JUDGED = 20
"""Fewer values along an axis show nothing of whether it is time."""
SMOOTH = 1.85
"""The variance of second differences over that of first ones: 3 for noise, 2 for a random walk, less if filtered."""
SET_AXIS = 'Set "time_axis" to rows or columns.'


def read_table_of_series(path: Path, variable: str | None, time_axis: TimeAxis | None) -> tuple[Numbers, float | None]:
    """A run as (T, R) with its regions' names, and the repetition time in seconds if the file has it.

    Args:
        path: Text, a workbook, npy, npz, MATLAB, CIFTI's ptseries or AFNI's netts.
        variable: Which array to read from a file that holds several.
        time_axis: Which way time runs in the file. By default its format, names and values decide.

    Raises:
        InputError: The file is damaged, is no time series, or has a gap within a region.
    """
    if bids.suffix(path) in ("relmat", "conmat") or path.suffix.lower() in afni.MATRIX_SUFFIXES:
        raise InputError("this is a connectivity matrix, not a time series. Read it with {modality: matrix}.")
    if bids.entities(path).get("desc") == "confounds":
        raise InputError("this is fMRIPrep's table of confounds. Give the *_desc-preproc_bold.nii.gz beside it.")
    step_s = None
    if cifti.is_cifti(path):
        numbers, step_s = cifti.read_series(path)
    elif path.suffix.lower() == ".netts" and time_axis != "rows":
        numbers = afni.read_netts(path)
    else:
        numbers = matlab.read_series(path, variable) if path.suffix.lower() in matlab.SUFFIXES else read_array(path)
        values = numbers.values
        if len(values) == values.shape[1] > 1 and np.allclose(values, values.T, equal_nan=True):
            raise InputError("this is a symmetric matrix, not a time series. Read it with {modality: matrix}.")
        numbers = afni.only_means(_with_time_as_rows(numbers, time_axis))
    _refuse_gaps(numbers)
    return numbers, step_s


def _with_time_as_rows(numbers: Numbers, time_axis: TimeAxis | None) -> Numbers:
    time_axis = time_axis or _time_axis_by_names(numbers)
    if time_axis is None:
        time_axis = _time_axis_by_values(numbers.values)
    if time_axis == "columns":
        quality.note("The file has a row for each region and a column for each time point, so it was transposed.")
        numbers = _without_counters(numbers, by_name_alone=True)
        numbers = Numbers(numbers.values.T.copy(), numbers.rows)
    return _without_counters(numbers)


def _words(name: str) -> str:
    """The letters of a name, as in "time sec" for ``Time_(sec)`` and "roi" for ``ROI12``."""
    return " ".join(re.findall(r"[^\W\d_]+", name.casefold()))


def _what_names_count(names: Sequence[str]) -> Literal["time", "regions"] | None:
    """Names that differ in their letters are regions'. Of ``t1, t2`` or ``roi1, roi2``, the letters tell."""
    stems = [_words(name) for name in names]
    commonest = max(set(stems), key=stems.count, default="")
    if 2 * stems.count(commonest) <= len(stems):
        return "regions" if stems else None
    if TIME.fullmatch(commonest):
        return "time"
    return "regions" if REGION.fullmatch(commonest) else None


def _time_axis_by_names(numbers: Numbers) -> TimeAxis | None:
    across, down, corner = _what_names_count(numbers.columns), _what_names_count(numbers.rows), _words(numbers.corner)
    if across is not None:
        return "rows" if across == "regions" else "columns"
    if down == "time" or TIME.fullmatch(corner):
        return "rows"
    if REGION.fullmatch(corner) or (down == "regions" and len(set(numbers.rows)) > len(numbers.rows) / 2):
        return "columns"
    return None


def _time_axis_by_values(values: np.ndarray) -> TimeAxis:
    """Time runs down the rows, unless the values show that it runs across. Where they leave a doubt, that is said."""
    finite = np.isfinite(values)
    if not finite.all():
        values = values[finite.any(1)][:, finite.any(0)]
    if min(values.shape) < 2 or not np.isfinite(values).all():
        return "rows"
    clock_down, clock_across = _rises_evenly(values).any(), _rises_evenly(values.T).any()
    if clock_down or clock_across:
        return "rows" if clock_down else "columns"
    labels = values[:, 0]
    if (labels == labels.round()).all() and (np.diff(labels) > 0).all():
        values = values[:, 1:]
    values = values / (np.abs(values).max() or 1)
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
    if values.shape[1] < SHORTEST_JUDGED or not residuals.any():
        return "rows"
    wide = values.shape[1] > len(values)
    smooth_down, smooth_across = _is_smooth(residuals), _is_smooth(residuals.T)
    if smooth_down or smooth_across:
        return "rows" if smooth_down else "columns"
    if _has_levels_of_regions(values, residuals):
        return "rows"
    if _has_levels_of_regions(values.T, residuals):
        if wide or len(values) >= SHORTEST_JUDGED:
            return "columns"
    elif not wide or _autocorrelation(residuals) > max(0.1, _autocorrelation(residuals.T) - 0.2):
        return "rows"
    quality.warn(
        f"The file has no names, and its values do not show that its {len(values)} rows are time points and not "
        f"regions, as they were taken to be. {SET_AXIS}"
    )
    return "rows"


def _is_smooth(residuals: np.ndarray) -> bool:
    """Whether the columns are smoother than any order of regions could be, each with noise of its own."""
    steps = np.diff(residuals, axis=0)
    return len(residuals) >= SHORTEST_JUDGED and bool(np.diff(steps, axis=0).var() < SMOOTH * steps.var())


def _has_levels_of_regions(values: np.ndarray, residuals: np.ndarray) -> bool:
    """Whether the columns' means are those of regions: all equal after centring, or far apart as raw signals are."""
    if len(values) < SHORTEST_JUDGED:
        return False
    between_columns, between_rows, noise = values.mean(0).var(), values.mean(1).var(), residuals.var()
    centred = between_columns < 0.02 * noise / len(values) and values.shape[1] > 7
    return bool(centred or between_columns > 20 * (between_rows + noise))


def _autocorrelation(residuals: np.ndarray) -> float:
    """Between each row and the next."""
    return float((residuals[1:] * residuals[:-1]).sum() / (residuals**2).sum())


def _rises_evenly(values: np.ndarray) -> np.ndarray:
    """For each column, whether it is a clock or a counter. Its steps may be rounded."""
    rising = np.asarray((values[1:] > values[:-1]).all(0)) & (len(values) >= 8)
    if rising.any():
        steps = np.diff(values[:, rising], axis=0)
        rising[rising] = np.ptp(steps, axis=0) <= 0.15 * steps.mean(0)
    return rising & (rising.sum() <= values.shape[1] / 2)


def _without_counters(numbers: Numbers, *, by_name_alone: bool = False) -> Numbers:
    """Drop the columns that give the time, or number the volume, the run or the person."""
    values = numbers.values
    stems = [_words(name) for name in numbers.columns]
    with np.errstate(invalid="ignore", over="ignore"):
        counters = _rises_evenly(values)
    for column, stem in enumerate(stems):
        if (TIME.fullmatch(stem) or BOOKKEEPING.fullmatch(stem)) and stems.count(stem) <= 2:
            # A region could be called T or TR, but it would not keep rising. A clock restarts with each run.
            counters[column] |= by_name_alone or np.mean(values[1:, column] >= values[:-1, column]) >= 0.9
    if not counters.any() or counters.all():
        return numbers
    dropped = [f'"{numbers.columns[column]}"' if stems else f"number {column + 1}" for column in counters.nonzero()[0]]
    quality.note(f"These columns give the time or count something, and are no regions: {', '.join(dropped[:8])}.")
    names = tuple(name for name, counter in zip(numbers.columns, counters, strict=False) if not counter)
    return replace(numbers, values=values[:, ~counters], columns=names)


def _refuse_gaps(numbers: Numbers) -> None:
    """A whole region may be empty, and so may a whole volume, which was then censored."""
    finite = np.isfinite(numbers.values)
    if finite.all():
        return
    gaps = np.isinf(numbers.values) | (~finite & finite.any(0) & finite.any(1, keepdims=True))
    if gaps.any():
        row, column = np.argwhere(gaps)[0]
        place = numbers.place(row, column) if numbers.lines else f"time point {row + 1} of region {column + 1}"
        raise InputError(
            f"{place} is empty or not finite, but the rest of its region has values. "
            "Repair it, or empty that time point in every region to censor it."
        )
