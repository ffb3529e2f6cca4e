"""Whose results CONN's and DPABI's files are, by their names."""

import re
from pathlib import Path


def matrix_owner(file: Path) -> tuple[str, str] | None:
    """The subject and the visit of a file that holds one connectome, or None for any other file.

    >>> matrix_owner(Path("S2_Results/ROISignals_FunImg/ROICorrelation_FisherZ_P017.mat"))
    ('P017', 'S2')
    """
    return _owner(file, conn="resultsROI", dpabi="ROICorrelation(?:_FisherZ)?")


def series_owner(file: Path) -> tuple[str, str] | None:
    """The subject and the visit of a file that holds denoised regional series, or None for any other file."""
    return _owner(file, conn="ROI", dpabi="ROISignals")


def _owner(file: Path, *, conn: str, dpabi: str) -> tuple[str, str] | None:
    """CONN counts its people from 1, whatever their ids. So they keep the name Subject014, and do not become 14."""
    match = re.fullmatch(rf"{conn}_(Subject\d+)_Condition\d+\.mat", file.name)
    if match:
        return match[1], ""
    match = re.fullmatch(rf"{dpabi}_(?:ROISignal_)?(?:sub-)?(.+)\.(?:mat|txt)", file.name)
    if match:
        sessions = re.findall(r"(?:^|/)(S\d+)_(?:Results|ROISignals)", file.as_posix())
        return match[1], sessions[-1] if sessions else ""
    return None
