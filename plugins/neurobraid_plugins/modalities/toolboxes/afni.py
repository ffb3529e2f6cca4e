"""What AFNI's 3dNetCorr, 3dTrackID and 3dROIstats write."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from neurobraid import limits, quality
from neurobraid.errors import InputError, choices
from neurobraid.tables import Numbers, read_array
from neurobraid.tables.text import read_text

MATRIX_SUFFIXES = (".netcc", ".grid")
STATISTIC = re.compile(r"(NZ)?(Mean|Med|Min|Max|Sigma|Sum|Mode?|count|Vol(?:ume)?)_(.+)")


def read_matrix(path: Path, variable: str | None = None) -> Numbers:
    """One matrix (R, R) of a ``.netcc`` or ``.grid`` file, with its regions' names or numbers.

    Args:
        path: The file.
        variable: The matrix's heading, such as FZ or PC. By default CC, the correlations, or else the only one.

    Raises:
        InputError: The file is damaged, or has no such matrix.
    """
    blocks: dict[str, list[str]] = {}
    lines: list[str] = []
    for line in read_text(path)[0].split("\n"):
        if line.startswith("#"):
            lines = blocks.setdefault(line.strip("# \t"), [])
        elif line.strip():
            lines.append(line)
    filled = [heading for heading, lines in blocks.items() if lines]
    claimed = re.match(r"(\d{1,9})\s+# Number of network ROI", next(iter(blocks), ""))
    if claimed is None or len(filled) < 2:
        raise InputError("the file does not start as 3dNetCorr's do, or is cut short. Copy it again.")
    regions, (labels, *headings) = int(claimed[1]), filled
    limits.check(regions, limits.REGIONS, "regions", "Use a coarser atlas.")
    heading = variable or ("CC" if len(headings) > 1 else headings[0])
    if heading not in headings:
        raise InputError(f'the file has no matrix "{heading}". Set "variable". {choices(heading, headings)}')
    names = tuple(blocks[labels][0].split())
    try:
        values = np.loadtxt(blocks[heading], ndmin=2, comments=None)
    except ValueError:
        raise InputError(f'the matrix "{heading}" has a short row, or text among its numbers. Copy it again.') from None
    if values.shape != (regions, regions) or len(names) != regions:
        raise InputError(
            f'the matrix "{heading}" or its names do not have the {regions} regions stated. Copy it again.'
        )
    quality.note(f'The matrix "{heading}" was read.')
    return Numbers(values, names)


def read_netts(path: Path) -> Numbers:
    """A ``.netts`` file as (T, R). It has a row for each region, which with ``-ts_label`` starts with its number."""
    numbers = read_array(path)
    values, names = numbers.values, numbers.rows
    first, others = values[:, 0], values[:, 1:]
    labelled = (first == first.round()).all() and (np.diff(first) > 0).all() and (others != others.round()).any()
    if labelled and not names:
        values, names = others, tuple(f"{label:.0f}" for label in first)
    quality.note("The file has a row for each region, as 3dNetCorr writes it.")
    return Numbers(values.T.copy(), names)


def only_means(numbers: Numbers) -> Numbers:
    """3dROIstats' means, without its other statistics or the empty column that some of its layouts have.

    Other tables are not changed.
    """
    matches = [STATISTIC.fullmatch(name) for name in numbers.columns]
    kinds = [(match[1] or "") + match[2] if match else None for match in matches]
    wanted = next((kind for kind in ("NZMean", "Mean") if kind in kinds), None)
    others = [column for column, kind in enumerate(kinds) if kind is None]
    if wanted is None or set(kinds) == {wanted} or not np.isnan(numbers.values[:, others]).all():
        return numbers
    kept = [column for column, kind in enumerate(kinds) if kind == wanted]
    quality.note(f"Of 3dROIstats' columns, those of the {wanted} were read.")
    return replace(numbers, values=numbers.values[:, kept], columns=tuple(numbers.columns[column] for column in kept))
