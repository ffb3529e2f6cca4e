"""How a view's blood flow was quantified, in prose for a paper."""

import re
from collections.abc import Sequence

from neurobraid.quality import Record
from neurobraid_plugins.modalities.asl.realignment import REALIGNED
from neurobraid_plugins.modalities.asl.transforms import ToCbf

CITATIONS = {
    "alsop2015": """@article{alsop2015,
  author = {Alsop, David C. and Detre, John A. and Golay, Xavier and others},
  title = {Recommended implementation of arterial spin-labeled perfusion {MRI} for clinical applications},
  journal = {Magnetic Resonance in Medicine}, volume = {73}, pages = {102--116}, year = {2015},
  doi = {10.1002/mrm.25197}
}""",
    "buxton1998": """@article{buxton1998,
  author = {Buxton, Richard B. and Frank, Lawrence R. and Wong, Eric C. and others},
  title = {A general kinetic model for quantitative perfusion imaging with arterial spin labeling},
  journal = {Magnetic Resonance in Medicine}, volume = {40}, pages = {383--396}, year = {1998},
  doi = {10.1002/mrm.1910400308}
}""",
}
QUANTIFIED = re.compile(
    r"(?P<labeling>\w+) at (?P<delays>.+) s, with a labelling efficiency of (?P<efficiency>\S+), "
    r"a blood T1 of (?P<t1>\S+) s and M0Type (?P<m0>\w+)\."
)
"""The note that ``ToCbf`` leaves on each scan."""
LABELING = {"PCASL": "pseudo-continuous", "CASL": "continuous", "PASL": "pulsed", "QUIPSS": "pulsed"}
M0 = {
    "Included": "an M0 image",
    "Separate": "an M0 image",
    "Absent": "the mean control image",
    "Estimate": "a single estimate of the M0 of blood",
}


def describe(settings: ToCbf, records: Sequence[Record]) -> str:
    """The values are those that each scan's record shows, which may come from its sidecar."""
    scans = [match for record in records for match in map(QUANTIFIED.fullmatch, record.notes) if match]
    if not scans:
        return "Maps of cerebral blood flow had been quantified beforehand."

    def used(field: str, words: dict[str, str] | None = None) -> str:
        return " or ".join(sorted({words[scan[field]] if words else scan[field] for scan in scans}))

    sentences = []
    realigned = sum(REALIGNED in record.notes for record in records)
    if realigned:
        share = "" if realigned == len(scans) else f" ({realigned} of {len(scans)} scans)"
        sentences.append(f"Control, label and M0 volumes were realigned rigidly before subtraction{share}.")
    models = {
        "a kinetic model fitted over the delays, together with the transit time [@buxton1998]"
        if "," in scan["delays"]
        else "the single-compartment consensus model [@alsop2015]"
        for scan in scans
    }
    sentences.append(
        f"Cerebral blood flow was quantified from {used('labeling', LABELING)} arterial spin labelling with "
        f"{' or '.join(sorted(models))}, a labelling efficiency of {used('efficiency')} and a blood T1 of "
        f"{used('t1')} s. It was calibrated by {used('m0', M0)}."
    )
    if any(scan["m0"] != "Estimate" for scan in scans):
        smoothing = f"smoothed by {settings.m0_fwhm_mm:g} mm" if settings.m0_fwhm_mm else "not smoothed"
        sentences.append(
            f"The calibration image was {smoothing}, and the blood-brain partition coefficient was "
            f"{settings.partition_ml_per_g:g} mL/g."
        )
    if len(scans) < len(records):
        sentences.append(f"For {len(records) - len(scans)} of {len(records)} scans, a ready-made map was used.")
    return " ".join([*sentences, "There was no partial-volume correction."])
