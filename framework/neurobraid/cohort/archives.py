"""Zip archives of many people's scans, such as downloads. They are unpacked, so that a table can name each scan."""

import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from neurobraid.errors import InputError, located
from neurobraid.files import atomic
from neurobraid.imaging.bids import LONI_TREE
from neurobraid.imaging.dicom import open_archive, unzipping


def downloaded_images(paths: Iterable[str]) -> set[tuple[str, ...]]:
    """The subject, description, day and id of each image among the files of a download from LONI.

    >>> downloaded_images(["ADNI/901_S_0001/FDG/2015-04-09_14_00_00.0/I7731/1.dcm", "notes.txt"])
    {('901_s_0001', 'fdg', '2015-04-09', 'i7731')}
    """
    found = (LONI_TREE.search(f"/{path}") for path in paths if not path.endswith((".xml", "/")))
    return {tuple(part.casefold() for part in match.groups()) for match in found if match}


def images_in(archive: Path) -> set[tuple[str, ...]]:
    """The ``downloaded_images`` that an archive lists. Raises InputError if it is damaged or too large."""
    with unzipping(), open_archive(archive) as packed:
        return downloaded_images(packed.namelist())


def unpack(archive: Path, parent: Path) -> Path:
    """Unpack an archive into a folder below ``parent``, unless that was done before, and return the folder.

    Raises:
        InputError: The archive is damaged, past the size limits, or names a place outside its own folder.
    """
    with located(str(archive)), unzipping(), open_archive(archive) as packed:
        for name in packed.namelist():
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise InputError(f'it would write "{name[:80]}" outside its own folder. Pack the scans again.')
        contents = repr([(entry.filename, entry.CRC) for entry in packed.infolist()])
        folder = parent / f"{archive.stem}-{zlib.crc32(contents.encode()):08x}"
        if not folder.is_dir():
            with atomic(folder) as draft:
                draft.mkdir()
                packed.extractall(draft)
    return folder
