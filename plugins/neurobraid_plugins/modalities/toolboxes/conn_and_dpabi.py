"""Whose results CONN's and DPABI's files are, by their names."""

import re
from collections.abc import Sequence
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
        return match[1], _dpabi_session(file)
    return None


def _dpabi_session(file: Path) -> str:
    """DPABI marks the folders of later sessions, as in ``S2_Results``. Beside those, plain ``Results`` is S1."""
    sessions = re.findall(r"(?:^|/)(S\d+)_(?:Results|ROISignals)", file.as_posix())
    if sessions:
        return str(sessions[-1])
    return (
        "S1" if any(folder.name and folder.with_name(f"S2_{folder.name}").is_dir() for folder in file.parents) else ""
    )


def without_twins(files: Sequence[Path]) -> list[Path]:
    """One visit's series, less DPABI's text copies, and less CONN's condition 0 (all volumes) beside its only other."""
    kept = [file for file in files if file.suffix == ".mat"] or list(files)
    conditions = [file for file in kept if not file.name.endswith("_Condition000.mat")]
    return conditions if len(conditions) == 1 and len(kept) == 2 else kept
