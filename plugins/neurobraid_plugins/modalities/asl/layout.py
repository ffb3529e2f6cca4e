"""Which files of an ASL-BIDS or ASLPrep tree to read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from neurobraid.contracts import Found
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid_plugins.modalities.asl.calibration import m0_files

NOT_FLOW = ("m0scan", "m0", "att", "abat", "abv", "mask", "aslref")


def is_series(path: Path) -> bool:
    """Whether the file is a labelled series, as opposed to a map of flow."""
    if bids.suffix(path).lower() == "cbf":
        return False
    return bool(bids.inherited(path, "aslcontext.tsv")) or "ArterialSpinLabelingType" in bids.sidecar(path)


def images_in(folder: Path) -> list[Path]:
    """The series or maps that ``find`` picks below a folder."""
    return [found.paths[0] for found in find(sorted(folder.rglob("*")))]


def only_image(path: Path) -> Path:
    """The file itself, or a folder's one image. One whose name says that it holds no flow is an InputError."""
    if path.is_dir():
        images = images_in(path)
        if len(images) != 1:
            raise InputError(
                f"the folder holds {len(images)} *_asl or *_cbf images. Give one file; "
                "convert DICOM to ASL-BIDS first, for example with dcm2niix."
            )
        path = images[0]
    kind = bids.suffix(path).lower()
    if kind in NOT_FLOW and "sub" in bids.entities(path):
        raise InputError(f'its name ends in "{kind}", so it holds no blood flow. Give the *_asl or *_cbf image.')
    if kind == "asl" and bids.entities(path).get("desc") == "preproc":
        raise InputError("this is ASLPrep's resampled series. Give the *_cbf.nii.gz map beside it.")
    return path


def sources(path: Path) -> Iterator[Path]:
    """Every file that the result for one image depends on. Any M0 scan of the visit has a part in choosing its own."""
    for image in (path, *m0_files(path)):
        yield from bids.volume_files(image)
        yield from bids.sidecar_files(image)
    yield from bids.inherited(path, "aslcontext.tsv")
    yield from filter(None, [bids.brain_mask(path)])


def find(files: Sequence[Path]) -> Iterator[Found]:
    """For each visit ASLPrep's mean map in an MNI space, or else a map in any space, or else the raw series.

    Several runs of the best kind are all given, for the user to choose from.
    """
    contexts = {file.with_name(file.name.removesuffix("_aslcontext.tsv")) for file in files}
    visits = defaultdict(list)
    for file in bids.volumes(files):
        kind, desc = bids.suffix(file).lower(), bids.entities(file).get("desc")
        raw = kind == "asl" or file.with_name(bids.stem(file)) in contexts
        if (raw and desc is None) or (kind == "cbf" and desc in (None, "mean")):
            visits[bids.subject_and_visit(file)].append(((raw, *bids.space_rank(file)), file))
    for (subject, visit), ranked in visits.items():
        best = min(rank for rank, _ in ranked)
        yield from (Found(subject, (file,), visit) for rank, file in sorted(ranked) if rank == best)
