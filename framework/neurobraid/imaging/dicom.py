"""Finds the series of one modality in a scanner's export, which may also hold others, reports and a DICOMDIR.

An export is a folder, one of its files, or a zip archive. An archive is read in place, so nothing is written.
"""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from neurobraid import limits, quality
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.formats import unread
from neurobraid.imaging.header import File, Header, read_header

SCREEN_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
RAW_DATA = ("1.2.840.10008.5.1.4.1.1.66", "1.3.12.2.1107.5.9.1", "1.2.840.113619.4.30", "1.3.46.670589.11.0.0.12")
"""The standard and vendors' classes for sinograms, list-mode data and protocols: a modality, but no pixels."""
ARCHIVE_FILES = 100_000
ARCHIVE_BYTES = 8 * 2**30
"""When unpacked."""
DAMAGED = "damaged"
"""Starts the key of a file that has lost its pixels. Its modality follows, if that can still be read."""


@dataclass(frozen=True)
class DicomSeries:
    """The headers of one series' ``files``, in no particular order. ``neurobraid.imaging.stack`` makes it a volume."""

    files: list[Header]

    @property
    def first(self) -> Header:
        """For what all the files share."""
        return self.files[0]

    def __str__(self) -> str:
        number, description = self.first.text("SeriesNumber"), self.first.text("SeriesDescription")
        return f'{number or "?"} "{description}" ({len(self.files)} files)'


def read_series(
    source: Path | str, modality: str, choice: str | None = None, usable: Callable[[Header], bool] | None = None
) -> DicomSeries:
    """The one series at ``source``.

    Args:
        source: A folder, a zip archive, or one file, which stands for its own series in the same folder.
        modality: As DICOM spells it, such as ``PT``, ``MR`` or ``NM``.
        choice: The number, UID or description of the series, where there are several.
        usable: Says whether a series is of the wanted kind. Of several, the only one that is, is taken.

    Raises:
        InputError: There is no such series or more than one, or a file beside it is damaged.
    """
    source = Path(source)
    if not source.exists():
        raise InputError("the file or folder does not exist. Check the path.")
    with unzipping():
        files = _members(source) if is_archive(source) else files_of(source, modality)
        headers = [header for header in map(read_header, files) if header is not None]
    found, damaged = _grouped(headers, modality)
    chosen = found if choice is None else _matching(found, choice)
    folders = {str(header.path.parent) for series in chosen for header in series.files}
    nearby = [path for path in damaged if str(path.parent) in folders or not found]
    if nearby:
        more = f", as are {len(nearby) - 1} more" if len(nearby) > 1 else ""
        raise InputError(f"{nearby[0].name} is empty, truncated or damaged{more}. Copy or export the series again.")
    if not found:
        raise InputError(_what_is_there(source, files, headers, modality))
    people = len({series.first.text("PatientID") for series in found})
    if people == 1 and len(chosen) > 1 and usable is not None:
        wanted = [series for series in chosen if usable(series.first)]
        if len(wanted) == 1:
            quality.note(f"Of {len(chosen)} {modality} series, only one is of the kind that is needed. It was read.")
            chosen = wanted
    if len(chosen) != 1:
        whose = f" of {people} people" if people > 1 else ""
        matched = "" if choice is None else f', and {len(chosen)} match series "{choice}"'
        raise InputError(
            f"found {len(found)} {modality} series{whose}{matched}: {', '.join(map(str, found[:20]))}. "
            'Set "series" to the number or description of one, or give that series\' own folder or one of its files.'
        )
    if people > 1:
        quality.warn(f'The export holds scans of {people} people. Check that "series" names the right person\'s.')
    return chosen[0]


def files_of(source: Path, modality: str) -> list[Path]:
    """The files that ``read_series`` reads: all below a folder, or a slice's own series and any damaged neighbours."""
    if source.is_dir():
        return sorted(file for folder, _, names in os.walk(source) for file in _files(Path(folder), names))
    key = _key_of(source) if source.is_file() else None
    if key is None or key[0] != modality:
        return [source]
    if _is_whole_volume(read_header(source)):
        return [source]
    neighbours = _files(source.parent, os.listdir(source.parent))  # noqa: PTH208
    return sorted(file for file in neighbours if _key_of(file) in (key, *_damaged_keys(modality)))


def list_series(files: Iterable[Path], modality: str) -> dict[tuple[str, ...], list[Path]]:
    """The files of each image series of a modality, by what they share. Archives are not opened."""
    series = defaultdict(list)
    for file in files:
        key = _key_of(file)
        if key is not None and key[0] == modality:
            series[key].append(file)
    return series


def archived_series(archive: Path, modality: str) -> list[DicomSeries]:
    """The image series of a modality in a zip archive. Raises InputError for one that is damaged or too large."""
    with unzipping():
        return _grouped(filter(None, map(read_header, _members(archive))), modality)[0]


def is_archive(path: Path) -> bool:
    """Whether this is a file with the name of a zip archive."""
    return path.suffix.lower() == ".zip" and path.is_file()


def _files(folder: Path, names: list[str]) -> list[Path]:
    return [folder / name for name in names if not name.startswith("._") and (folder / name).is_file()]


def _is_whole_volume(header: Header | None) -> bool:
    """Whether a file has many frames, and is not one part of a series that is split by time or by size."""
    if header is None or (header.number("NumberOfFrames") or 1) == 1:
        return False
    return "ConcatenationUID" not in header and not (header.is_enhanced and "DYNAMIC" in header.text("ImageType"))


def _key(header: Header) -> tuple[str, ...] | None:
    """What the files of one series share, with its modality first. None for a file that is no scan."""
    try:
        modality, kind = header.text("Modality"), header.text("SOPClassUID")
        if kind.startswith((SCREEN_CAPTURE, *RAW_DATA)) or "DirectoryRecordSequence" in header or "FileSetID" in header:
            return None
        if "PixelData" not in header:
            return DAMAGED, modality if len(modality) >= 2 else ""
        # Anonymisers may blank the UIDs, or give everyone the same one.
        parts: tuple[str, ...] = ("PatientID", "SeriesInstanceUID", "SeriesNumber")
        if not header.text("SeriesInstanceUID"):
            parts += ("StudyDate", "SeriesTime", "SeriesDescription")
        return modality, *map(header.text, parts)
    except InputError:
        return DAMAGED, ""


def _damaged_keys(modality: str) -> list[tuple[str, ...]]:
    """Of the damaged files that may have belonged to a series of this modality."""
    return [(DAMAGED, modality), (DAMAGED, "")]


def _key_of(path: Path) -> tuple[str, ...] | None:
    try:
        status = path.stat()
        return _remembered_key(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return DAMAGED, ""


@lru_cache(maxsize=2**17)
def _remembered_key(path: Path, *_version: int) -> tuple[str, ...] | None:
    """Where a whole cohort shares one folder, every visit looks at every file."""
    header = read_header(path)
    return None if header is None else _key(header)


def _grouped(headers: Iterable[Header], modality: str) -> tuple[list[DicomSeries], list[File]]:
    """The image series of a modality, and the files that are too damaged to tell."""
    series, damaged = defaultdict(list), []
    for header in headers:
        key = _key(header)
        if key in _damaged_keys(modality):
            damaged.append(header.path)
        elif key is not None and key[0] == modality:
            series[key].append(header)
    return [DicomSeries(files) for files in series.values()], damaged


def _matching(found: list[DicomSeries], choice: str) -> list[DicomSeries]:
    wanted, keys = choice.strip().casefold(), ("SeriesNumber", "SeriesInstanceUID", "SeriesDescription")
    exact = [series for series in found if wanted in (series.first.text(key).casefold() for key in keys)]
    if exact or wanted.isdigit():
        return exact
    return [series for series in found if wanted in series.first.text("SeriesDescription").casefold()]


@contextmanager
def unzipping() -> Iterator[None]:
    """Turn what ``zipfile`` raises for a damaged archive into an InputError."""
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError):
        raise InputError("the zip archive is damaged or truncated. Copy or download it again.") from None
    except NotImplementedError:
        raise InputError("the zip archive is packed by a method that cannot be read. Unpack it first.") from None


def open_archive(path: Path) -> zipfile.ZipFile:
    """An archive that is within the limits. No file in it yields more bytes than it declares, so they hold."""
    archive = zipfile.ZipFile(path)
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
    remedy = "Unpack it yourself, and give the folder."
    limits.check(len(entries), ARCHIVE_FILES, "files in the archive", remedy)
    limits.check(sum(entry.file_size for entry in entries), ARCHIVE_BYTES, "bytes in the unpacked archive", remedy)
    if any(entry.flag_bits & 1 for entry in entries):
        raise InputError("the zip archive has a password. Unpack it, and give the folder.")
    if any(entry.header_offset < 0 for entry in entries):
        raise zipfile.BadZipFile
    return archive


def _members(path: Path) -> list[zipfile.Path]:
    archive = open_archive(path)
    members = (zipfile.Path(archive, name) for name in archive.namelist() if not name.endswith("/"))
    return [member for member in members if not member.name.startswith("._")]


def _what_is_there(source: Path, files: list[Path] | list[zipfile.Path], headers: list[Header], modality: str) -> str:
    """Why nothing was found, by naming what the source is instead."""
    place = "the folder" if source.is_dir() else "the archive" if is_archive(source) else None
    scans = sorted({key[0] for key in map(_key, headers) if key} - {DAMAGED})
    if scans:
        return f"the DICOM images are of modality {', '.join(scans)}, but {modality} is needed. Give that series."
    if headers:
        return f"the DICOM holds only reports, screen captures or raw data. Give the reconstructed {modality} series."
    if place is None:
        if not source.stat().st_size:
            return "the file is empty. Copy or export it again."
        unknown = "damaged, or is not DICOM, NIfTI, Analyze, MGH or ECAT 7. Copy it again, or convert it to NIfTI."
        return f"the file is {unread(source) or unknown}"
    for file in files:
        if bids.is_volume(Path(file.name)) or file.suffix.lower() == ".zip":
            advice = "Give that file." if source.is_dir() else "Unpack the archive, and give that file."
            return f"{place} holds {file.name}, which is not read as part of a DICOM series. {advice}"
    largest = sorted((file for file in files if isinstance(file, Path)), key=lambda file: -file.stat().st_size)
    if largest and unread(largest[0]):
        return f"{place} holds {largest[0].name}, which is {unread(largest[0])}"
    if not files:
        return f"{place} is empty. Give the series' folder, or a NIfTI file."
    return f"{place} holds {len(files)} files, such as {files[0].name}, and none is a scan. Give the scan as NIfTI."
