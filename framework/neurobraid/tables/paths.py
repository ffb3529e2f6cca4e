"""Cells that name files."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath

from neurobraid.errors import InputError

SEPARATOR = "|"
"""Joins several files in one cell."""


def resolve(cell: str, folder: Path) -> Path:
    r"""The file that a cell names, relative to the table's folder. Windows spelling works on every system.

    Raises:
        InputError: The cell names a Windows drive that is not here, or cannot be a path.

    >>> resolve("scans\\a.nii", Path("study")).as_posix()
    'study/scans/a.nii'
    """
    text = cell.strip().strip('"')  # Windows' "Copy as path" adds the quotes.
    if "\0" in text:
        raise InputError("the path holds a null character. Type it again.")
    if os.name != "nt" and text[1:2] in (":", "\\") and PureWindowsPath(text).drive:
        if not os.path.lexists(folder / text):
            raise InputError(f"{text} is on a Windows drive, which is not here. Give it relative to the table.")
        return folder / text
    path = folder / os.path.expanduser(text.replace("\\", "/"))  # noqa: PTH111 (Path's raises for an unknown user)
    if os.path.lexists(path):
        return path
    # macOS stores accents in file names apart from their letters, and a spreadsheet does not.
    spellings = folder / text, *(Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next(filter(os.path.lexists, spellings), path)


def relative(path: Path, folder: Path) -> str:
    """The cell that names ``path`` in a table in ``folder``. It undoes ``resolve``.

    >>> relative(Path("study/scans/a.nii"), Path("study"))
    'scans/a.nii'
    """
    text, inside = os.path.abspath(path), os.path.abspath(folder) + os.sep  # noqa: PTH100 (links must stay)
    if text.startswith(inside):
        return text.removeprefix(inside).replace(os.sep, "/")
    if text + os.sep == inside:
        return "."
    try:  # The system follows a link before a "..", so the folder's links are resolved.
        return Path(os.path.relpath(path, folder.resolve())).as_posix()
    except ValueError:  # On another Windows drive.
        return Path(text).as_posix()


def absolute(path: Path) -> Path:
    """A path from the root. Links stay as they are: in a DataLad data set they lead away from the sidecars."""
    return Path(os.path.normpath(path.absolute()))
