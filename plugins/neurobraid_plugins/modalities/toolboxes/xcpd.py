"""How XCP-D and QSIRecon name their results."""

import re
from collections.abc import Sequence
from pathlib import Path

from neurobraid.imaging import bids

USUAL_ATLASES = ("4S456", "Schaefer417", "400")
"""Schaefer's 400 parcels: with deep nuclei, under XCP-D's older name, and under any other."""
RUN_ENTITIES = ("run", "dir", "acq")


def atlas_of(path: Path) -> str:
    """The atlas in a file's name, which is its ``atlas`` entity, or in some releases ``seg``. Empty if it has none."""
    named = bids.entities(path)
    return named.get("atlas", named.get("seg", ""))


def atlas_rank(path: Path) -> int:
    """Lower for the atlases that are taken when a visit has several.

    >>> atlas_rank(Path("atlas-Schaefer417_conmat.tsv")) < atlas_rank(Path("atlas-Glasser_conmat.tsv"))
    True
    """
    atlas = atlas_of(path).casefold()
    return next((rank for rank, name in enumerate(USUAL_ATLASES) if name.casefold() in atlas), len(USUAL_ATLASES))


def is_subsampled(path: Path) -> bool:
    """Whether a matrix comes from a fixed number of randomly chosen volumes, as in ``desc-300volumes``."""
    return re.fullmatch(r"\d+volumes", bids.entities(path).get("desc", "")) is not None


def concatenations(files: Sequence[Path]) -> list[Path]:
    """Those of XCP-D's files that join others in the list. Their names are the same, but for ``run`` or ``dir``."""
    parts = {file: set(file.name.split("_")) for file in files}
    found = []
    for file in files:
        if not atlas_of(file) and "denoised" not in bids.entities(file).get("desc", ""):
            continue
        extras = [
            {part.partition("-")[0] for part in parts[other] - parts[file]}
            for other in files
            if parts[other] > parts[file]
        ]
        singles = [extra for extra in extras if extra.issubset(RUN_ENTITIES)]
        if len(singles) > 1 or any(extra != {"acq"} for extra in singles):
            found.append(file)
    return found
