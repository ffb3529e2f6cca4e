"""What was done to a view's scans, in prose for a paper. It is drawn from their quality records."""

from collections.abc import Sequence
from statistics import median
from typing import TYPE_CHECKING

from neurobraid.quality import Record
from neurobraid_plugins.modalities.pet.image import ALREADY_RATIO, ALREADY_SUV, QUANTIFIED
from neurobraid_plugins.modalities.pet.physics import AVERAGED
from neurobraid_plugins.modalities.pet.reference import is_mask
from neurobraid_plugins.modalities.pet.transforms import NO_SUV, REALIGNED

if TYPE_CHECKING:
    from neurobraid_plugins.modalities.pet.modality import Pet

CITATIONS = {
    "boellaard2015": (
        "@article{boellaard2015, author = {Boellaard, Ronald and Delgado-Bolton, Roberto and Oyen, Wim J. G. and "
        "others}, title = {{FDG PET/CT}: {EANM} procedure guidelines for tumour imaging: version 2.0}, journal = "
        "{European Journal of Nuclear Medicine and Molecular Imaging}, year = {2015}, volume = {42}, number = {2}, "
        "pages = {328--354}, doi = {10.1007/s00259-014-2961-x}}"
    ),
    "friston1995": (
        "@article{friston1995, author = {Friston, Karl J. and Ashburner, John and Frith, Christopher D. and Poline, "
        "Jean-Baptiste and Heather, John D. and Frackowiak, Richard S. J.}, title = {Spatial registration and "
        "normalization of images}, journal = {Human Brain Mapping}, year = {1995}, volume = {3}, number = {3}, "
        "pages = {165--189}, doi = {10.1002/hbm.460030303}}"
    ),
}
REGIONS = {"brain": "the whole brain", "cerebellum": "cerebellar grey matter", "pons": "the pons"}


def pet_methods(pet: "Pet", records: Sequence[Record]) -> str:
    """A paragraph that claims a step only for the scans that went through it."""

    def noting(*starts: str) -> int:
        return sum(any(note.startswith(starts) for note in record.notes) for record in records)

    def of(count: int) -> str:
        return "" if count == len(records) else f" in {count} of the {len(records)} scans"

    sentences = []
    tracers = sorted({record.traits["tracer"] for record in records if "tracer" in record.traits})
    if tracers:
        sentences.append(f"The PET tracer was {' or '.join(tracers)}.")
    if averaged := noting(AVERAGED):
        window = " from {:g} to {:g} min after injection".format(*pet.window_min) if pet.window_min else ""
        sentences.append(f"PET frames{window} were averaged, weighted by their durations{of(averaged)}.")
    if realigned := noting(REALIGNED):
        moved = [each.value for record in records for each in record.measures if each.name == "Largest head motion"]
        sentences.append(
            f"Before that, head motion between frames was corrected by rigid least-squares realignment{of(realigned)} "
            f"[@friston1995]; the median of each scan's largest displacement was {median(moved):.1f} mm."
        )
    ratios, as_given, unscaled = noting(ALREADY_RATIO), noting(ALREADY_SUV, QUANTIFIED), noting(NO_SUV)
    if ratios:
        sentences.append(f"Standardised uptake value ratios (SUVR) were used as supplied{of(ratios)}.")
    rest = len(records) - ratios
    if pet.units == "suvr":
        if rest or not records:
            regions = ("a supplied mask" if is_mask(part) else REGIONS.get(part, part) for part in pet.reference)
            sentences.append(
                f"PET uptake was expressed as a ratio (SUVR) to the mean over {' and '.join(regions)}{of(rest)}."
            )
        return " ".join(sentences)
    converted = rest - as_given - unscaled
    if converted or not records:
        sentences.append(
            "PET uptake was expressed as the standardised uptake value (SUV) by body weight, with the image and the "
            f"injected dose corrected for decay to the same time{of(converted)} [@boellaard2015]."
        )
    if as_given:
        sentences.append(f"PET values were used as supplied, with no further quantification{of(as_given)}.")
    if unscaled:
        sentences.append(f"No SUV could be computed{of(unscaled)}; the analysis does not depend on an image's scale.")
    return " ".join(sentences)
