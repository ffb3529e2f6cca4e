"""Which files of an fMRIPrep, XCP-D or raw BIDS tree to read, and what lies beside each."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from neurobraid import quality
from neurobraid.contracts import Found
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.spaces import nearest_standard
from neurobraid_plugins.modalities.toolboxes import cifti, conn_and_dpabi, xcpd

RESAMPLING = ("space", "cohort", "res", "den", "echo", "desc")
PARCELLATION = (*RESAMPLING, "atlas", "seg", "stat")
TABLES = (".npy", ".tsv", ".csv", ".1d", ".txt", ".mat")
AROMA = "smoothAROMAnonaggr"
PREPROCESSED, REGIONAL, OTHER_IMAGE, NOT_STANDARD, RAW = range(5)
"""The kinds of run, from the most wanted to the least."""


def is_image(path: Path) -> bool:
    """Whether a run is a 4-D image, as opposed to regional series."""
    return bids.is_volume(path) and not cifti.is_cifti(path)


def is_raw(path: Path, *, trusted: bool = False) -> bool:
    """Whether a file is named as raw BIDS BOLD is. ``trusted`` lets the name alone pass, outside a ``func`` folder."""
    named = bids.entities(path)
    if bids.suffix(path) != "bold" or "sub" not in named or "space" in named or "desc" in named:
        return False
    return path.absolute().parent.name == "func" or ("task" in named and not trusted)


def confounds_file(path: Path) -> Path | None:
    """The table of confounds that fMRIPrep wrote beside a run."""
    endings = ("desc-confounds_timeseries.tsv", "desc-confounds_regressors.tsv")
    return next(reversed(bids.companions(path, *endings, ignoring=RESAMPLING)), None)


def xcpd_file(path: Path, kind: str) -> Path | None:
    """The ``outliers`` or ``motion`` table that XCP-D wrote for a run."""
    if not xcpd.atlas_of(path) and bids.entities(path).get("desc") != "denoised":
        return None
    return next(iter(bids.companions(path, f"_{kind}.tsv", ignoring=PARCELLATION)), None)


def has_sidecar(path: Path) -> bool:
    """Plain tables have none, and come by the thousand in one folder, which is slow to search for each."""
    return is_image(path) or "task" in bids.entities(path) or path.with_suffix(".json").exists()


def sources(path: Path) -> Iterator[Path]:
    """Every file that is read for one run."""
    yield from bids.volume_files(path) if is_image(path) else [path]
    if has_sidecar(path):
        yield from bids.sidecar_files(path)
    yield from filter(None, [xcpd_file(path, "outliers"), xcpd_file(path, "motion")])
    if is_image(path):
        yield from filter(None, [bids.brain_mask(path)])
        confounds = confounds_file(path)
        if confounds:
            yield from (confounds, confounds.with_suffix(".json"))


def runs_in(folder: Path) -> tuple[Path, ...]:
    """One visit's runs, from its folder. No runs, or several visits', are an InputError."""
    found = list(find(sorted(folder.rglob("*"))))
    if not found:
        raise InputError(
            "the folder holds no *_desc-preproc_bold.nii.gz or regional time series. "
            "Give fMRIPrep's or XCP-D's output, or name the files."
        )
    if len(found) > 1:
        raise InputError(f"the folder holds {len(found)} people or visits. Give one visit's folder, or its files.")
    named = bids.entities(found[0].paths[0])
    chosen = [f"{key}-{named[key]}" for key in ("task", *PARCELLATION) if key in named]
    if chosen:
        quality.note(f"From the folder, the runs with {', '.join(chosen)} were read.")
    return found[0].paths


def find(files: Sequence[Path]) -> Iterator[Found]:
    """Each visit's runs, of one task and in one space and resolution, and each of them once.

    Raw runs count only where nothing is preprocessed, so that reading them tells the user what to do.
    """
    visits, from_toolboxes = defaultdict(list), defaultdict(list)
    for file in files:
        owner, kind = conn_and_dpabi.series_owner(file), _kind(file)
        if owner is not None:
            from_toolboxes[owner].append(file)
        elif kind is not None:
            visits[_owner(file)].append(((kind, *_variant(file)), file))
    for (subject, visit), own in from_toolboxes.items():
        # These are other conditions or other cleanings of one run, so the user chooses among them.
        yield from (Found(subject, (file,), visit) for file in conn_and_dpabi.without_twins(own))
    processed = bool(from_toolboxes) or any(rank[0] != RAW for ranked in visits.values() for rank, _ in ranked)
    for (subject, visit), ranked in visits.items():
        best = min(rank for rank, _ in ranked)
        runs = [file for rank, file in ranked if rank == best]
        if best[0] != RAW or not processed:
            yield Found(subject, tuple(sorted(set(runs).difference(xcpd.concatenations(runs)))), visit)


def _owner(file: Path) -> tuple[str, str]:
    """3dNetCorr ends its files' names with the number of the network, which is no id."""
    return bids.subject_and_visit(file.with_name(file.name.replace("_000.netts", ".netts")))


def _kind(file: Path) -> int | None:
    suffix, named = bids.suffix(file), bids.entities(file)
    if file.name.endswith((".ptseries.nii", "_000.netts")) or (file.suffix == ".netts" and "sub" in named):
        return REGIONAL
    if file.suffix.lower() in TABLES:
        series = suffix == "timeseries" or named.get("desc") == "timeseries"
        from_xcpd = series and bool(xcpd.atlas_of(file)) and "task" in named
        plain = suffix in ("bold", "timeseries") and not named.keys() & {"stat", "desc", "atlas", "seg"}
        spm_affines = suffix == "bold" and file.suffix == ".mat"
        from_afni = file.suffix == ".1D" and ("_rois_" in file.name or "roistats" in file.name.lower())
        return REGIONAL if from_xcpd or from_afni or (plain and not spm_affines) else None
    if not bids.is_nifti(file) or suffix != "bold" or cifti.is_cifti(file) or "stat" in named:
        return None
    if is_raw(file):
        return RAW
    preprocessed = named.get("desc") == "preproc"
    if not nearest_standard(named.get("space")) and (preprocessed or "space" in named):
        return NOT_STANDARD
    return PREPROCESSED if preprocessed else OTHER_IMAGE


def _variant(file: Path) -> tuple[object, ...]:
    """Equal for files that are runs of one series. Rest sorts first, and so does the 400-parcel Schaefer atlas."""
    named = bids.entities(file)
    task = named.get("task", "rest")
    others = sorted((key, value) for key, value in named.items() if key not in xcpd.RUN_ENTITIES)
    name = "" if "sub" in named and bids.suffix(file) in ("bold", "timeseries") else bids.suffix(file)
    place = *bids.space_rank(file), xcpd.atlas_rank(file), cifti.is_cifti(file)
    return "rest" not in task.lower(), task, *place, others, name, file.suffix, file.parent
