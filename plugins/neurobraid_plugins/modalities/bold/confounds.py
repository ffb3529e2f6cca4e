"""fMRIPrep's confounds, chosen by nilearn's strategies, and XCP-D's record of what it censored."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError, located
from neurobraid.tables import Table, is_gap, read_table
from neurobraid_plugins.modalities.bold import layout

DISPLACEMENT = "framewise_displacement"
BY_XCPD = "The volumes that XCP-D marks as outliers were left out."
HIGH_MEAN_DISPLACEMENT_MM = 0.5


def load(
    file: Path, volumes: int, strategy: str, options: dict[str, Any], censoring: dict[str, float] | None
) -> tuple[Any, np.ndarray]:
    """The regressors as a data frame or None, and which volumes to keep. Those before the steady state are never kept.

    Args:
        file: fMRIPrep's table of confounds.
        volumes: The run's length.
        strategy: One of nilearn's, or "none".
        options: For nilearn's ``load_confounds_strategy``.
        censoring: The limits for nilearn's scrubbing, or None to censor nothing.

    Raises:
        InputError: The table has another length, lacks a column or has a gap after its first row.
    """
    from nilearn.interfaces.fmriprep import load_confounds, load_confounds_strategy

    with located(file.name):
        table = read_table(file, expect=("trans_x",))
        if len(table) != volumes:
            raise InputError(f"it has {len(table)} rows, but the run has {volumes} volumes. Give the run's own table.")
        if strategy == "compcor" and not file.with_suffix(".json").is_file():
            raise InputError("CompCor needs the JSON file of the same name. Copy it from fMRIPrep's output.")
        _measure_motion(table)
        masks, frame = [], None
        with _as_nilearn_expects(table, file) as run:
            if censoring is not None:
                for name in (DISPLACEMENT, "std_dvars"):
                    _column(table, name)
                masks.append(load_confounds(run, strategy=("scrub",), demean=False, **censoring)[1])
            if strategy == "none":
                masks.append(load_confounds(run, strategy=("high_pass",), demean=False)[1])
            else:
                image = run.replace("desc-preproc", f"desc-{layout.AROMA}") if strategy == "ica_aroma" else run
                frame, mask = load_confounds_strategy(image, strategy, demean=False, **options)
                masks.append(mask)
        if frame is not None:
            for name, values in frame.items():
                if values.dtype.kind not in "fi" or not np.isfinite(values).all():
                    _column(table, name)  # It names the row at fault.
    kept = np.ones(volumes, bool)
    for mask in masks:
        if mask is not None:
            kept &= np.isin(np.arange(volumes), mask)
    return frame, kept


@contextmanager
def _as_nilearn_expects(table: Table, file: Path) -> Iterator[str]:
    """nilearn finds the table from an image's name, and knows few names. So it is shown a copy under one of them."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        copy = Path(folder, "sub-0_desc-confounds_timeseries.tsv")
        rows = [table.columns, *zip(*map(table.values, table.columns), strict=True)]
        copy.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
        if file.with_suffix(".json").is_file():
            shutil.copyfile(file.with_suffix(".json"), copy.with_suffix(".json"))
        try:
            yield f"{folder}/sub-0_desc-preproc_bold.nii.gz"
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, IndexError) as error:
            for name in table.columns:
                _column(table, name, gaps=True)
            cause = " ".join(str(error).replace(folder, "").split(" You may")[0].split())[:300].rstrip(" .")
            raise InputError(
                f"nilearn cannot take the confounds from it ({cause}). "
                'Change "denoise" or "motion", or use a newer fMRIPrep.'
            ) from None


def _column(table: Table, name: str, *, gaps: bool = False) -> np.ndarray:
    """A column's numbers. Only the first row may be n/a, as it has no volume before it, unless ``gaps`` are allowed."""
    values = np.full(len(table), np.nan)
    for row, cell in enumerate(table.values(name)):
        if is_gap(cell, among_numbers=True) and (gaps or row == 0):
            continue
        with suppress(ValueError):
            values[row] = float(cell)
        if not np.isfinite(values[row]):
            raise InputError(
                f'column "{name}", row {row + 1} (line {table.lines[row]}) is {cell[:40] or "n/a"}, but only the '
                "first row may lack a number. Copy the table again from fMRIPrep's output."
            )
    return values


def _measure_motion(table: Table) -> None:
    if not table.has(DISPLACEMENT):
        return
    moved = _column(table, DISPLACEMENT, gaps=True)[1:]
    if np.isfinite(moved).any():
        quality.measure("Mean framewise displacement", np.nanmean(moved), "mm", high=HIGH_MEAN_DISPLACEMENT_MM)
        quality.measure("Largest framewise displacement", np.nanmax(moved), "mm")


def kept_by_xcpd(path: Path, volumes: int) -> np.ndarray:
    """Which volumes to keep. Depending on its mode, XCP-D has removed its outliers or has filled them in."""
    motion, file = layout.xcpd_file(path, "motion"), layout.xcpd_file(path, "outliers")
    if motion:
        with located(motion.name):
            _measure_motion(read_table(motion, expect=(DISPLACEMENT,)))
    if file is None:
        return np.ones(volumes, bool)
    quality.note(BY_XCPD)
    with located(file.name):
        table = read_table(file, expect=(DISPLACEMENT,))
        kept = _column(table, DISPLACEMENT if table.has(DISPLACEMENT) else table.columns[0]) != 1
        if volumes == len(kept):
            return kept
        if volumes != kept.sum():
            raise InputError(
                f"it keeps {kept.sum()} of {len(kept)} volumes, but the series has {volumes}. Give the run's own table."
            )
    quality.note(f"XCP-D had censored {len(kept) - volumes} of {len(kept)} volumes.")
    return np.ones(volumes, bool)
