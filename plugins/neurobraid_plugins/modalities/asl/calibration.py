"""The equilibrium magnetisation M0, by which the difference signal is divided."""

from pathlib import Path, PurePosixPath

import numpy as np
from nibabel.affines import voxel_sizes

from neurobraid import quality
from neurobraid.errors import InputError, located
from neurobraid.imaging import bids
from neurobraid.imaging.streaming import Series
from neurobraid.imaging.template import blurred
from neurobraid_plugins.modalities.asl.sidecar import Sidecar

M0_TYPES = ("Separate", "Included", "Estimate", "Absent")
RELAXED_S = 5.0
SHORTEST_S = 0.1


def m0_type(path: Path, sidecar: Sidecar, types: np.ndarray) -> str:
    """One of ``M0_TYPES``, for a series whose volumes have these ``types``. One that cannot be is an InputError."""
    if "M0Type" not in sidecar:
        signs = {"Included": "m0scan" in types, "Separate": bool(m0_files(path)), "Estimate": "M0Estimate" in sidecar}
        found = next((kind for kind, present in signs.items() if present), None)
        if found:
            quality.note(f"The sidecar has no M0Type; it was taken to be {found}, from the files that are there.")
            return found
    kind = sidecar.option("M0Type", M0_TYPES)
    if kind == "Included" and "m0scan" not in types:
        raise InputError("M0Type is Included, but aslcontext.tsv lists no m0scan volume. Correct one of them.")
    if kind == "Absent":
        if "control" not in types:
            raise InputError("M0Type is Absent, and no control volume can stand in for M0. Add the M0 scan.")
        sidecar.needed("BackgroundSuppression")
        if sidecar.flag("BackgroundSuppression"):
            raise InputError(
                "M0Type is Absent and BackgroundSuppression is true, so the control volumes cannot stand in for M0. "
                "Add the M0 scan, or an M0Estimate."
            )
        quality.note("There is no M0 scan, so the mean control volume stood in for it.")
    return kind


def m0_files(path: Path) -> list[Path]:
    """The M0 scans beside a series that could be its own: those of the same person and visit."""
    own = {key: bids.entities(path).get(key) for key in ("sub", "ses")}
    start = f"sub-{own['sub']}_" if own["sub"] else f"{bids.stem(path).removesuffix('_asl')}_"
    start = "" if bids.stem(path) == "asl" else start
    return sorted(
        file
        for file in bids.volumes(path.parent.glob("*[mM]0*"))
        if file.name.startswith(start)
        and file != path
        and bids.suffix(file).lower() in ("m0scan", "m0")
        and bids.entities(file).get("ses") == own["ses"]
    )


def _own_m0(path: Path) -> Path:
    """The one that names the series in IntendedFor, or failing that whose own name fits the series."""
    parts, files = set(bids.stem(path).split("_")), m0_files(path)
    targets = {file: _intended_for(file) for file in files}
    fitting = [file for file in files if parts.issuperset(bids.stem(file).split("_")[:-1])]
    intended = [file for file in files if bids.stem(path) in targets[file]]
    found = [file for file in intended if file in fitting] or intended or fitting
    found = found or [file for file in files if not targets[file]]
    if len(found) > 1:
        direction = bids.sidecar(path).get("PhaseEncodingDirection")
        found = [file for file in found if bids.sidecar(file).get("PhaseEncodingDirection") == direction] or found
    if len(found) != 1:
        raise InputError(
            f"M0Type is Separate, but {len(found) or 'no'} *_m0scan.nii.gz files beside the series belong to it. "
            "Keep one there, and name the series in its IntendedFor."
        )
    return found[0]


def _intended_for(file: Path) -> list[str]:
    targets = bids.sidecar(file).get("IntendedFor") or []
    listed = targets if isinstance(targets, list) else [targets]
    return [bids.stem(Path(PurePosixPath(str(target).replace("\\", "/")).name)) for target in listed]


def relaxed_mean(sidecar: Sidecar, chosen: np.ndarray, tissue_t1: float, *, name: str) -> np.ndarray:
    """Weights that average the chosen volumes, each divided by 1 - exp(-TR / T1) where its TR is under 5 s."""
    weights = chosen / chosen.sum()
    if name not in sidecar:
        quality.warn("The M0 has no RepetitionTimePreparation of its own, so it was taken to be fully relaxed.")
        return weights
    repetition = sidecar.seconds(name, count=len(chosen), most=60)[chosen]
    if repetition.min() < SHORTEST_S:
        raise InputError(
            f"{name} in {sidecar.owner} is {repetition.min():g} for the M0, so its recovery cannot be corrected. "
            "Give the true repetition time in seconds."
        )
    recovered = np.where(repetition < RELAXED_S, -np.expm1(-repetition / tissue_t1), 1)
    if recovered.min() < 1:
        quality.note(
            f"M0 was raised by a factor of {1 / recovered.min():.3f} for its repetition time of "
            f"{repetition.min():g} s, with a tissue T1 of {tissue_t1:g} s."
        )
    weights[chosen] /= recovered
    return weights


def separate_m0(series: Series, tissue_t1: float, orientation: str | None) -> np.ndarray:
    """The series' own M0 scan, averaged and on the series' grid."""
    file = _own_m0(series.path)
    with located(file.name):
        scan, sidecar = Series(file, orientation), Sidecar(bids.sidecar(file), "the M0's sidecar")
        name = sidecar.spelt("RepetitionTimePreparation", "RepetitionTime")
        (m0,) = scan.combine(relaxed_mean(sidecar, np.ones(len(scan), bool), tissue_t1, name=name)[None])
    if not scan.shares_grid(series):
        quality.note("The M0 scan has another grid, and was resampled to that of the series.")
    return series.resampled(m0, scan, order=1)


def head(image: np.ndarray, share: float) -> np.ndarray:
    """Where ``image`` is above a share of its typical bright value, whatever the field of view."""
    values = np.nan_to_num(image, posinf=0, neginf=0)
    typical = np.percentile(values[values >= min(values.mean(), values.max())], 75)
    if typical <= 0:
        raise InputError("the M0 image is empty, so nothing can be calibrated. Check it and aslcontext.tsv.")
    return values > share * typical


def smoothed(image: np.ndarray, mask: np.ndarray, fwhm_mm: float, affine: np.ndarray) -> np.ndarray:
    """A Gaussian mean over the mask alone, so that the edge of the head is not darkened by the air."""
    sums, shares = (blurred(np.where(mask, values, 0.0), fwhm_mm, voxel_sizes(affine)) for values in (image, 1.0))
    return sums / np.where(mask, shares, 1)
