"""The CerebrA atlas of 102 cortical, deep and cerebellar regions, in MNI152NLin2009cSym at 1 mm.

Manera et al. (2020), Scientific Data 7:237.
"""

import zipfile
from fnmatch import fnmatch
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from neurobraid.imaging.downloads import templateflow_image

TEMPLATE = "MNI152NLin2009cSym"
WHOLE, DEEP = "cerebra", "cerebra_deep"
DEEP_NUCLEI = ("Hippocampus", "Amygdala", "Caudate", "Putamen", "Accumbens Area", "Pallidum", "Thalamus")
SIDES = {"L": "Left", "R": "Right"}


def image_path() -> Path:
    """The label image, downloaded if it is not there yet."""
    return templateflow_image(WHOLE, TEMPLATE, f"tpl-{TEMPLATE}_res-1_atlas-CerebrA_dseg.nii.gz")


@cache
def region_names(atlas: str) -> dict[int, str]:
    """The names of ``WHOLE`` or ``DEEP`` by rising label, from the table that comes with the templateflow package.

    >>> region_names(DEEP)[99]
    'Left Hippocampus'
    """
    spec = find_spec("templateflow")
    assert spec is not None and spec.origin is not None
    with zipfile.ZipFile(Path(spec.origin).parent / "conf" / "templateflow-skel.zip") as skeleton:
        table = next(name for name in skeleton.namelist() if fnmatch(name, f"*{TEMPLATE}_atlas-Cereb*A_dseg.tsv"))
        rows = [line.split("\t")[:3] for line in skeleton.read(table).decode().splitlines()[1:]]
    names = {int(label): f"{SIDES[side]} {name}" for label, name, side in rows if atlas == WHOLE or name in DEEP_NUCLEI}
    return dict(sorted(names.items()))
