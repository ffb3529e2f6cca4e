"""Averages of a series' volumes, with the head's motion between them undone."""

from itertools import chain, compress

import numpy as np

from neurobraid import quality
from neurobraid.imaging.motion import estimate_motion, record_motion, undo_motion
from neurobraid.imaging.streaming import Series

WITH_ANATOMY = ("control", "label", "m0scan")
"""A volume that the scanner subtracted shows too little of the head to be fitted."""
HIGH_MM = 6.0
FEWEST_STEPS = 3
REALIGNED = "Control, label and M0 volumes were realigned rigidly before subtraction."


def realigned_sums(
    series: Series, types: np.ndarray, weights: np.ndarray, m0: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """As ``series.combine(weights)``, with every volume first moved to where the head was in the middle of the scan.

    Args:
        series: It is read twice, one volume at a time.
        types: (T,), from ``aslcontext.tsv``.
        weights: (K, T).
        m0: A separate M0 image on the series' grid, or None.

    Returns:
        The sums (K, X, Y, Z), and ``m0`` in the same position.
    """
    if "control" not in types or "deltam" in types:
        quality.note("The scanner had subtracted the volumes, so motion between them could not be corrected.")
        return series.combine(weights), m0
    fitted = np.isin(types, WITH_ANATOMY)
    moves = estimate_motion(chain(compress(series, fitted), [] if m0 is None else [m0]), series.affine)
    pairs = np.flatnonzero(types[fitted] != "m0scan")
    paired = moves[pairs] = _without_zigzag(moves[pairs], types[fitted][pairs] == "label")
    record_motion(paired @ np.linalg.inv(paired[0]), series.affine, series.shape, high_mm=HIGH_MM)
    moves = moves @ np.linalg.inv(paired[len(paired) // 2])
    sums = np.zeros((len(weights), *series.shape))
    with np.errstate(invalid="ignore"):
        for volume, move, column in zip(compress(series, fitted), moves, weights.T[fitted], strict=False):
            still = undo_motion(volume, series.affine, move)
            for row in np.flatnonzero(column):
                sums[row] += column[row] * still
    quality.note(REALIGNED)
    return sums, None if m0 is None else undo_motion(m0, series.affine, moves[-1])


def _without_zigzag(moves: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """The label's own signal is fitted as a tiny move to and fro. Undoing that would take away part of the flow.

    So the typical step from a control to a label volume is taken out of the matrices (T, 4, 4). Steps in both
    directions count alike, which leaves a steady drift in.
    """
    steps, changes = np.diff(moves, axis=0), np.diff(labelled.astype(int))
    into_label, out_of_label = steps[changes == 1], steps[changes == -1]
    if min(len(into_label), len(out_of_label)) < FEWEST_STEPS:
        return moves
    zigzag = (np.median(into_label, axis=0) - np.median(out_of_label, axis=0)) / 2
    return moves - labelled[:, None, None] * zigzag
