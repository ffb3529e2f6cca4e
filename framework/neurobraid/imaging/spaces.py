"""The names of standard spaces, and which of them are close enough to share an atlas."""

import re
from pathlib import Path

DEFAULT = "MNI152NLin6Asym"
"""For scans that are registered here, and for those that declare no space."""
ICBM2009 = "MNI152NLin2009cAsym"
SCANNER = "scanner"
"""Marks a volume that comes straight from a scanner, and so always needs registering."""
OWN_SPACES = ("T1w", "T2w", "anat", "func", "boldref", "run", "orig")
"""What pipelines call the spaces that belong to one person."""


def declared_space(path: Path) -> str | None:
    """The ``space-`` or ``tpl-`` entity of a file's name, or None.

    >>> declared_space(Path("sub-01_space-T1w_pet.nii.gz"))
    'T1w'
    """
    found = re.findall(r"(?:^|_)(?:space|tpl)-([A-Za-z0-9]+)", path.name)
    return found[-1] if found else None


def nearest_standard(space: str | None) -> str | None:
    """Which of the two spaces with a Schaefer atlas is nearest, or None if ``space`` is not an adult MNI space."""
    name = (space or "").casefold()
    if name.startswith(("mni152nlin2009", "icbm2009")):
        return ICBM2009
    if name.startswith("mni152") or name in ("mni", "ixi549space"):
        return DEFAULT
    return None


def is_vague(space: str) -> bool:
    """Whether the name says MNI without saying which."""
    return space.casefold() in ("mni", "mni152")
