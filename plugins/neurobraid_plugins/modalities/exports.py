"""The DICOM series below a folder, and whose they are, for the modalities that read both DICOM and image files."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from neurobraid.contracts import Found
from neurobraid.errors import InputError
from neurobraid.imaging import bids
from neurobraid.imaging.dicom import archived_series, list_series
from neurobraid.imaging.header import Header, read_header

NOT_DICOM = (
    *(".gz", ".json", ".tsv", ".csv", ".txt", ".xml", ".html", ".svg", ".png", ".jpg", ".pdf", ".xlsx", ".npy"),
    *(".gii", ".h5", ".mat", ".nii", ".mgz", ".v", ".hdr", ".bval", ".bvec", ".1d", ".stats", ".zip"),
)
log = logging.getLogger(__name__)


def find_dicom(
    files: Sequence[Path],
    modality: str,
    usable: Callable[[Header], bool] = lambda header: True,
    traits: Callable[[Header, Path], Mapping[str, str]] = lambda header, path: {},
) -> Iterator[Found]:
    """Each series of a DICOM modality among any files, in folders and in zip archives.

    Its path is its folder or archive, or one of its files where the folder holds other series of the modality. It
    belongs to the subject in its path (``sub-``, or a download's tree), or else to its PatientID.

    Args:
        files: All the files below a folder.
        modality: Such as ``PT``.
        usable: From a series' first header, whether it is wanted.
        traits: From that header and the path, the series' ``Found.traits``.
    """
    for path, header in (*_in_folders(files, modality), *_in_archives(files, modality, usable)):
        try:
            if usable(header):
                yield _whose(path, header.text("PatientID"), header.text("StudyDate"), traits(header, path))
        except InputError as error:
            log.warning("%s was passed over: %s", path, error)


def with_dicom(converted: Iterable[Found], exported: Iterable[Found]) -> list[Found]:
    """The image files, and the DICOM series that were not converted to them.

    A series counts as converted where a file has its subject and visit, and no other traits. A file with no visit
    stands for a subject's series only if those are all of one visit.
    """
    scans, by_subject = list(converted), defaultdict(list)
    for series in exported:
        by_subject[series.subject].append(series)
    for scan in scans:
        alike = [
            series
            for series in by_subject.get(scan.subject, ())
            if all(series.traits.get(name, value) == value for name, value in scan.traits.items())
        ]
        if scan.visit or len({series.visit for series in alike}) > 1:
            alike = [series for series in alike if series.visit == scan.visit]
        for series in alike:
            by_subject[scan.subject].remove(series)
    return [*scans, *(series for found in by_subject.values() for series in found)]


def _in_folders(files: Sequence[Path], modality: str) -> Iterator[tuple[Path, Header]]:
    folders = defaultdict(list)
    for file in files:
        if not file.name.lower().endswith(NOT_DICOM):
            folders[file.parent].append(file)
    listed = {}
    for folder, candidates in folders.items():
        # In a download's tree each folder is one series, so a few of its files tell all.
        found = list_series(candidates[:3] if bids.loni_folders(folder) else candidates, modality)
        if found:
            listed[folder] = found
    above_others = {parent for folder in listed for parent in folder.parents}
    pieces: dict[tuple[str, ...], list[tuple[Path, Header]]] = defaultdict(list)
    for folder, found in listed.items():
        for key, (first, *_) in found.items():
            header = read_header(first)
            assert header is not None
            is_alone = len(found) == 1 and folder not in above_others
            pieces[key].append((folder if is_alone else first, header))
    for parts in pieces.values():
        paths, headers = zip(*parts, strict=True)
        shared = Path(os.path.commonpath(paths))
        below = sum(len(found) for folder, found in listed.items() if folder.is_relative_to(shared)) if paths[1:] else 0
        if below == len(parts) and _is_split(headers):
            yield shared, headers[0]
        else:
            yield from parts


def _is_split(headers: Sequence[Header]) -> bool:
    """Whether folders that share a series' key hold parts of it, and not copies or anonymised strangers."""
    return len({header.text("InstanceNumber") + header.text("AcquisitionTime") for header in headers}) == len(headers)


def _in_archives(
    files: Sequence[Path], modality: str, usable: Callable[[Header], bool]
) -> Iterator[tuple[Path, Header]]:
    for archive in (file for file in files if file.name.endswith((".zip", ".ZIP"))):
        try:
            headers = [series.first for series in archived_series(archive, modality) if usable(series.first)]
            visits = {(header.text("PatientID"), header.text("StudyDate")) for header in headers}
        except (InputError, OSError) as error:
            log.warning("%s was not searched: %s", archive, error)
            continue
        if len(visits) > 1:
            advice = "To use them, give the archive itself to neurobraid cohort, in place of a folder."
            log.warning("%s holds %s scans of %d visits. %s", archive, modality, len(visits), advice)
        elif headers:
            yield archive, headers[0]


def _whose(path: Path, patient: str, study_date: str, traits: Mapping[str, str]) -> Found:
    subject, visit = bids.subject_and_visit(path)
    download = bids.loni_folders(path)
    if download is not None:
        return Found(subject, (path,), visit, download.day, traits)
    if patient and not any(part.startswith("sub-") for part in path.parts):
        subject = patient
    day = None
    with suppress(ValueError):
        day = date.fromisoformat(study_date.replace(".", ""))
    return Found(subject, (path,), visit or study_date, day, traits)
