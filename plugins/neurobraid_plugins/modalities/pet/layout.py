"""Which image files below a folder are PET scans: for each visit and tracer, the most processed that there is."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from neurobraid.contracts import Found
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.header import Header
from neurobraid.imaging.reading import open_volume
from neurobraid.imaging.spaces import DEFAULT, ICBM2009, declared_space, nearest_standard
from neurobraid_plugins.modalities.pet.ecat import ecat_fields
from neurobraid_plugins.modalities.pet.sidecar import Sidecar
from neurobraid_plugins.modalities.pet.tracers import tracer_in, tracer_of_file, tracer_of_series

NAMED_AS_PET = re.compile(r"(^|_)(pet|suvr?)\.[a-z.]+$|\.v(\.gz)?$")


def find_images(files: Sequence[Path]) -> Iterator[Found]:
    """Scans that tie, such as two runs, are all given, so that the user is asked to choose."""
    visits = defaultdict(list)
    images = [file for file in bids.volumes(files) if _is_pet(file)]
    for file, fields in zip(images, bids.sidecars(images, files), strict=True):
        if Sidecar(fields, file, 1).objection() is None:
            tracer = tracer_of_file(fields or _ecat_fields(file), file)
            visits[bids.subject_and_visit(file), tracer].append(file)
    for ((subject, visit), tracer), candidates in visits.items():
        ranks = [_rank(file) for file in candidates]
        for file, rank in zip(candidates, ranks, strict=True):
            if rank == min(ranks):
                download = bids.loni_folders(file)
                yield Found(subject, (file,), visit, download.day if download else None, _as_traits(tracer))


def series_traits(header: Header, path: Path) -> dict[str, str]:
    """The ``Found.traits`` of a DICOM series."""
    return _as_traits(tracer_of_series(header, path))


def _as_traits(tracer: str | None) -> dict[str, str]:
    return {"tracer": tracer} if tracer else {}


def _ecat_fields(file: Path) -> dict[str, object]:
    if not file.name.lower().endswith(".v"):
        return {}
    try:
        return ecat_fields(open_volume(file, "LPI").extra["ecat"])
    except InputError:
        return {}


def _is_pet(file: Path) -> bool:
    """By the end of its name, or in a download's tree by the modality or tracer in its name or its description."""
    name = file.name.lower()
    if NAMED_AS_PET.search(name):
        return True
    download = None if name.startswith("sub-") else bids.loni_folders(file)
    if download is None:
        return False
    words = set(re.split(r"[\W_]+", f"{name} {download.description.lower()}"))
    if words & {"mr", "nm", "ct", "spect", "nac", "mask"}:
        return False
    return bool(words & {"pt", "pet"}) or tracer_in(download.description) is not None


def _rank(file: Path) -> tuple[bool, ...]:
    named, space = bids.entities(file), declared_space(file)
    return (
        nearest_standard(space) is None,
        "suvr" not in named,
        space not in (DEFAULT, ICBM2009),
        space != DEFAULT,
        "pvc" in named,
        "fwhm" in named,
        "mask" in named,
        named.get("desc") not in ("preproc", None),
        "desc" not in named,
    )
