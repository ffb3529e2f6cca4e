"""What was done to a view's runs, in prose for a paper."""

from collections.abc import Sequence

from neurobraid.quality import Record
from neurobraid_plugins.modalities.bold.confounds import BY_XCPD
from neurobraid_plugins.modalities.bold.transforms import AVERAGED, CENSORED, JOINED, REGRESSED, CleanRuns

CITATIONS = {
    "esteban2019": """@article{esteban2019,
  author = {Esteban, Oscar and Markiewicz, Christopher J. and Blair, Ross W. and others},
  title = {{fMRIPrep}: a robust preprocessing pipeline for functional {MRI}},
  journal = {Nature Methods}, volume = {16}, pages = {111--116}, year = {2019}, doi = {10.1038/s41592-018-0235-4}
}""",
    "abraham2014": """@article{abraham2014,
  author = {Abraham, Alexandre and Pedregosa, Fabian and Eickenberg, Michael and others},
  title = {Machine learning for neuroimaging with scikit-learn},
  journal = {Frontiers in Neuroinformatics}, volume = {8}, pages = {14}, year = {2014}, doi = {10.3389/fninf.2014.00014}
}""",
}
MOTION = {
    "basic": "the six head-motion parameters",
    "power2": "the six head-motion parameters and their squares",
    "derivatives": "the six head-motion parameters and their derivatives",
    "full": "24 head-motion terms",
}
TISSUES = {
    "simple": "the mean white-matter and cerebrospinal-fluid signals",
    "scrubbing": "eight white-matter and cerebrospinal-fluid terms",
    "compcor": "anatomical CompCor components",
    "ica_aroma": "the mean white-matter and cerebrospinal-fluid signals",
}


def describe(cleaning: CleanRuns, records: Sequence[Record]) -> str:
    """Each step is named only if a record shows that it was applied, and with its count if not all do."""

    def count(note: str) -> int:
        return sum(any(note in own for own in record.notes) for record in records)

    def sentence(note: str, text: str) -> list[str]:
        if not count(note):
            return []
        return [f"{text}."] if count(note) == len(records) else [f"{text} ({count(note)} of {len(records)} visits)."]

    sentences = sentence(AVERAGED, "The BOLD signal was averaged over the voxels of each region")
    if count(AVERAGED) < len(records) or not records:
        others = "For the other visits, regional" if count(AVERAGED) else "Regional"
        sentences.append(f"{others} BOLD time series had been extracted beforehand.")
    sentences += sentence(BY_XCPD, "Volumes that XCP-D had marked as outliers were left out")
    sentences += sentence(
        CENSORED,
        f"Volumes with a framewise displacement above {cleaning.max_displacement_mm:g} mm or a standardised DVARS "
        f"above {cleaning.max_std_dvars:g} were censored",
    )
    if count(REGRESSED):
        sentences += sentence(
            REGRESSED,
            f"Confounds from fMRIPrep [@esteban2019] were regressed out with nilearn [@abraham2014]: "
            f"{_regressors(cleaning)}",
        )
    else:
        sentences.append("No confounds were regressed out in this analysis.")
    edges = {"high-pass": cleaning.high_pass_hz, "low-pass": cleaning.low_pass_hz}
    filters = [f"{name} at {hz:g} Hz" for name, hz in edges.items() if hz]
    if filters:
        detrended = "detrended and " if cleaning.detrend else ""
        sentences.append(f"The series were {detrended}passed through a Butterworth filter ({', '.join(filters)}).")
    sentences += sentence(JOINED, "Runs were standardised separately and then concatenated")
    return " ".join(sentences)


def _regressors(cleaning: CleanRuns) -> str:
    terms = [] if cleaning.denoise == "ica_aroma" else [MOTION[cleaning.motion]]
    terms.append(TISSUES[cleaning.denoise])
    if cleaning.global_signal:
        terms.append("the global signal")
    if not cleaning.high_pass_hz:
        terms.append("cosine drift terms")
    if cleaning.detrend:
        terms.append("a linear trend")
    listed = terms[0] if len(terms) == 1 else f"{', '.join(terms[:-1])}, and {terms[-1]}"
    return f"{listed}, after ICA-AROMA" if cleaning.denoise == "ica_aroma" else listed
