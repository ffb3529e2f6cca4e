"""Filtering and regressing one run with nilearn."""

import warnings

import numpy as np
from scipy.interpolate import CubicSpline

from neurobraid import quality
from neurobraid.errors import InputError

FEW_DEGREES = 15


def clean(
    values: np.ndarray,
    kept: np.ndarray,
    confounds: np.ndarray | None,
    *,
    detrend: bool,
    step_s: float | None,
    low_pass_hz: float | None,
    high_pass_hz: float | None,
) -> np.ndarray:
    """The kept volumes after ``nilearn.signal.clean``, as z-scores. A constant region is 0, and an empty one NaN.

    Args:
        values: (T, R).
        kept: (T,), false for the volumes to censor.
        confounds: (T, K) regressors to remove, or None.
        detrend: Remove a linear trend too.
        step_s: The repetition time, which the filters need.
        low_pass_hz: The upper edge of the band that is kept, or None.
        high_pass_hz: The lower edge, or None.

    Raises:
        InputError: Too few volumes are left, or the filter does not suit the repetition time.
    """
    from nilearn import signal

    regressors = 0 if confounds is None else confounds.shape[1]
    mean_and_trend = 2 if detrend else 1
    degrees = int(kept.sum()) - regressors - mean_and_trend
    if degrees < 2:
        raise InputError(
            f"{kept.sum()} of {len(kept)} volumes are left after censoring, which is too few for {regressors} "
            'confounds: no signal would remain. Leave this run out, or set "motion" to basic for fewer confounds.'
        )
    quality.measure("Degrees of freedom", degrees, low=FEW_DEGREES)
    cleaned = np.where(np.isnan(values[kept]), np.nan, 0)
    varying = np.ptp(values[kept], axis=0) > 0
    if not varying.any():
        return cleaned
    columns = values[:, varying] if confounds is None else np.hstack([values[:, varying], confounds])
    cutoffs = [hz for hz in (low_pass_hz, high_pass_hz) if hz is not None]
    if not cutoffs:
        columns, indices = columns[kept], None
    elif step_s is None:
        raise InputError('a filter needs RepetitionTime, which is in no sidecar or header. Set "repetition_time_s".')
    elif max(cutoffs) >= 0.5 / step_s:
        raise InputError(
            f"a cut-off of {max(cutoffs):g} Hz is past what a repetition time of {step_s:g} s can show. "
            f"Choose one under {0.5 / step_s:.3g} Hz."
        )
    else:
        columns, indices = _bridged(columns, np.flatnonzero(kept))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            cleaned[:, varying] = signal.clean(
                columns[:, : varying.sum()],
                confounds=columns[:, varying.sum() :] if regressors else None,
                sample_mask=indices,
                detrend=detrend,
                standardize="zscore_sample",
                filter="butterworth" if cutoffs else False,
                low_pass=low_pass_hz,
                high_pass=high_pass_hz,
                t_r=step_s,
            )
    except ValueError as error:
        if "padlen" not in str(error):
            raise
        raise InputError(
            f"{len(columns)} volumes are too few to filter. Leave the run out, or set no filter."
        ) from None
    return cleaned


def _bridged(columns: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The stretch from the first kept volume to the last, with a spline across each gap, and the kept rows in it.

    nilearn does this too, but fills a censored volume only if the one as far from the other end is kept.
    """
    rows = kept - kept[0]
    return CubicSpline(rows, columns[kept])(np.arange(rows[-1] + 1)), rows
