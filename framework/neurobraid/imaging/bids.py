"""BIDS file names and sidecars. Files that are named in another way work too, with the JSON of their own name."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

from neurobraid import limits
from neurobraid.errors import InputError
from neurobraid.imaging.spaces import DEFAULT, ICBM2009, nearest_standard

DATATYPES = ("anat", "dwi", "fmap", "func", "perf", "pet")
SIDECAR_BYTES = 16 * 2**20
NO_IDENTIFIER = re.compile(r"\D*|t[12]w?|m0|[234]d|18f|f18|11c|c11|mni152", re.IGNORECASE)
LONI_TREE = re.compile(r"/([^/]+)/([^/]+)/(\d{4}-\d\d-\d\d)(?:[_ T][\d_:.]+)?/([IS]\d+)(?:/[^/]+)?$")
PAIR_ENDINGS = (".hdr", ".img", ".hdr.gz", ".img.gz")
VOLUME_ENDINGS = (".nii", ".nii.gz", ".mgh", ".mgz", ".mgh.gz", ".v", ".v.gz", *PAIR_ENDINGS)
INTERFILE_ENDINGS = (".i.hdr", ".v.hdr", ".s.hdr")


def stem(path: Path) -> str:
    """The name without its extension, which may be a double one like ``.nii.gz``."""
    name = path.name[:-3] if path.name.lower().endswith(".gz") else path.name
    return re.sub(r"(\.[pd]tseries|\.[pd]scalar|\.func)?\.\w+$", "", name)


def suffix(path: Path) -> str:
    """The last part of the name, which says what the file is: ``bold`` in ``sub-01_task-rest_bold.nii.gz``."""
    return stem(path).rpartition("_")[2]


def is_nifti(path: Path) -> bool:
    """Whether the name is that of a NIfTI image in one file."""
    return path.name.lower().endswith((".nii", ".nii.gz"))


def is_volume(path: Path) -> bool:
    """Whether the name is that of a NIfTI, MGH or ECAT image, or of either half of a ``.hdr``/``.img`` pair."""
    name = path.name.lower()
    return name.endswith(VOLUME_ENDINGS) and not name.endswith(INTERFILE_ENDINGS)


def volumes(files: Iterable[Path]) -> list[Path]:
    """The images among any files, each once: a pair is given by its ``.img``."""
    return [file for file in files if is_volume(file) and not file.name.lower().endswith((".hdr", ".hdr.gz"))]


def volume_files(path: Path) -> list[Path]:
    """The files that hold one image. For a pair they are its header, its voxels and SPM's matrix, present or not.

    >>> [file.name for file in volume_files(Path("scan.img"))]
    ['scan.hdr', 'scan.img', 'scan.mat']
    """
    found = re.fullmatch(r"(.*)(\.hdr|\.img)(\.gz)?", path.name, re.IGNORECASE)
    if found is None:
        return [path]
    base, own, packed = found.groups("")
    endings = (".HDR", ".IMG", ".MAT") if own.isupper() else (".hdr", ".img", ".mat")
    return [path.with_name(base + ending + packed) for ending in endings]


class _LoniFolders(NamedTuple):
    subject: str
    description: str
    day: date
    image_id: str


def loni_folders(path: Path) -> _LoniFolders | None:
    """The ``subject``, ``description``, ``day`` and ``image_id`` of a download from ADNI, PPMI and their like.

    ``path`` is the image's folder, or lies in it. Any other path gives None.

    >>> loni_folders(Path("ADNI/901_S_0001/Brain_FDG/2015-04-09_14_00_00.0/I7731/1.dcm")).subject
    '901_S_0001'
    """
    found = LONI_TREE.search(os.path.abspath(path).replace(os.sep, "/"))  # noqa: PTH100 (links must stay)
    if found is None:
        return None
    try:
        return _LoniFolders(found[1], found[2], date.fromisoformat(found[3]), found[4])
    except ValueError:
        return None


def entities(path: Path) -> dict[str, str]:
    """The ``key-value`` parts of the name, in order: ``{"sub": "01", "task": "rest"}``."""
    parts = (part.partition("-") for part in stem(path).split("_"))
    return {key: value for key, _, value in parts if key and value}


def subject_and_visit(path: Path) -> tuple[str, str]:
    """The labels after ``sub-`` and ``ses-``, from the name or else the folders. The visit may be empty.

    Without ``sub-``, the subject is the name up to its first number (``P017`` for ``P017_fa.nii``), or the folder's
    name where the file's has none (``P017/fa.nii``). In a tree that ``loni_folders`` knows, the visit is the day.
    """
    if download := loni_folders(path):
        return download.subject, f"{download.day:%Y%m%d}"
    folders = [folder.name for folder in _absolute(path).parents]
    named = entities(path)
    for folder in folders:
        if "sub" in named and not folder.startswith("ses-") and folder not in DATATYPES:
            break
        for key, value in re.findall(r"(?:^|_)(sub|ses)-([^_]+)", folder.removesuffix(".results")):
            named.setdefault(key, value)
    visit = named.get("ses", "")
    if "sub" in named:
        return named["sub"], visit
    parts = [part for part in stem(path).split("_") if not part.startswith("ses-")]
    for count, part in enumerate(parts, 1):
        if not NO_IDENTIFIER.fullmatch(part):
            return "_".join(parts[:count]), visit
    own = (folder for folder in folders if folder and folder.lower() not in DATATYPES and not folder.startswith("ses-"))
    return next(own, stem(path)).removesuffix(".results"), visit  # afni_proc.py writes into P017.results.


def levels(path: Path) -> list[Path]:
    """The folders whose files can describe ``path``, from the data set's root down to its own."""
    folders = []
    for folder in _absolute(path).parents:
        folders.append(folder)
        if folder.name not in DATATYPES and not folder.name.startswith(("sub-", "ses-")):
            break
    return folders[::-1]


def inherited(path: Path, ending: str) -> list[Path]:
    """The files ending like ``aslcontext.tsv`` that apply to ``path`` by BIDS inheritance, the most specific last."""
    own = set(stem(path).split("_"))
    return [folder / name for folder in levels(path) for name in _applying(_names(folder), own, ending)]


def _applying(names: Iterable[str], own: set[str], ending: str) -> list[str]:
    """Those that have the ending, and before it only parts of the image's ``own`` name. The most specific is last."""
    split = (name.split("_") for name in names if name.endswith(ending))
    applying = (parts for parts in split if parts[-1] == ending and own.issuperset(parts[:-1]))
    return ["_".join(parts) for parts in sorted(applying, key=lambda parts: (len(parts), parts))]


def sidecar_files(path: Path) -> list[Path]:
    """The JSON files that ``sidecar`` reads, the most specific last."""
    return inherited(path, f"{suffix(path)}.json")


def sidecar(path: Path) -> dict[str, Any]:
    """The metadata of ``path``, with what it inherits from the folders above. Empty if there is none."""
    return {key: value for file in sidecar_files(path) for key, value in read_json(file).items()}


def sidecars(paths: Sequence[Path], files: Iterable[Path]) -> Iterator[dict[str, Any]]:
    """The ``sidecar`` of each of many paths, from the JSON among ``files``, with no folder listed again.

    It is for finding scans, so a sidecar that cannot be read is passed over. Reading the scan will name it.
    """
    endings = tuple({f"{suffix(path)}.json" for path in paths})
    by_start = defaultdict(list)
    for file in files:
        if file.name.endswith(endings):
            by_start[_absolute(file.parent), file.name.partition("_")[0]].append(file.name)
    for path in paths:
        own, ending, fields = set(stem(path).split("_")), f"{suffix(path)}.json", {}
        for folder in levels(path):
            names = [name for start in (*own, ending) for name in by_start.get((folder, start), ())]
            for name in _applying(names, own, ending):
                with suppress(InputError, OSError):
                    fields.update(read_json(folder / name))
        yield fields


def companions(path: Path, *endings: str, ignoring: Collection[str] = ("desc",)) -> list[Path]:
    """The files beside ``path`` with one of the endings and the same name before it, but for the ignored entities."""

    def shared(name: str) -> list[str]:
        return [part for part in name.split("_")[:-1] if part.partition("-")[0] not in ignoring]

    own = shared(path.name)
    names = (name for name in _names(path.parent) if name.endswith(endings) and name != path.name)
    return sorted(path.with_name(name) for name in names if shared(name) == own)


def brain_mask(path: Path) -> Path | None:
    """The mask that fMRIPrep or ASLPrep wrote for an image, in the same space."""
    masks = companions(path, "desc-brain_mask.nii.gz", "desc-brain_mask.nii", ignoring=("desc", "echo"))
    return masks[-1] if masks else None


def space_rank(path: Path) -> tuple[int, bool, str, str]:
    """Sorts a pipeline's copies of one image: a space that has a Schaefer atlas first, and in it the 2 mm grid."""
    space, resolution = (entities(path).get(key, "") for key in ("space", "res"))
    known = (ICBM2009, DEFAULT)
    rank = known.index(space) if space in known else 2 if nearest_standard(space) else 3
    return rank, resolution.lstrip("0") != "2", space, resolution


def read_json(file: Path) -> dict[str, Any]:
    """One sidecar's fields. Raises InputError unless the file holds a JSON object."""
    try:
        limits.check(file.stat().st_size, SIDECAR_BYTES, f"bytes in {file.name}", "Check that it is a sidecar.")
        fields = json.loads(file.read_bytes())
    except InputError:
        raise
    except (ValueError, RecursionError, FileNotFoundError) as error:
        raise InputError(f"{file.name} cannot be read as JSON ({error}). Repair it, or convert again.") from None
    if not isinstance(fields, dict):
        raise InputError(f"{file.name} should hold a JSON object of fields. Repair it, or convert again.")
    return fields


def _absolute(path: Path) -> Path:
    """Links stay as they are, because in a DataLad data set they lead away from the sidecars."""
    return path if path.is_absolute() and ".." not in path.parts else Path(os.path.normpath(path.absolute()))


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208 (many times faster in a flat folder of thousands)
    except OSError:
        return []
