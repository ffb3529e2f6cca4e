"""Finds the scans below some folders, by asking each installed modality which files are its own."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

from neurobraid.cohort.identifiers import bare
from neurobraid.contracts import Found, Modality
from neurobraid.errors import InputError, choices
from neurobraid.host import installed
from neurobraid.imaging.bids import subject_and_visit
from neurobraid.progress import counted
from neurobraid.tables import read_table

Finder = Callable[[Sequence[Path]], Iterable[Found]]
NOT_SCANS = ("sourcedata", "code", "stimuli")
"""Folders of a BIDS data set. The first holds the DICOM that the rest was converted from."""


@dataclass(frozen=True)
class Scan:
    """One candidate for one cell of the cohort table."""

    column: str
    subject: str
    visit: str
    paths: tuple[Path, ...]
    day: date | None = None
    preferred: tuple[bool, ...] = ()
    """For each of the user's preferences, whether it is met."""


@dataclass
class Search:
    roots: Sequence[Path]
    modalities: Sequence[str] = ()
    """The ones to ask. Empty: all, unless there are ``patterns``."""
    patterns: Mapping[str, str] = field(default_factory=dict)
    """Further columns, each with a pattern for its files' names."""
    prefer: Sequence[str] = ()
    """Each is ``text`` or ``column:text``, to look for in paths."""
    ignore: Sequence[str] = ()
    ids_from_folders: bool = False
    notes: list[str] = field(default_factory=list)

    def scans(self) -> list[Scan]:
        finders = self._finders()
        files = self._files()
        ordered, days = sorted(files), _session_days(files, self.notes)
        scans: dict[tuple[object, ...], Scan] = {}
        for column, find in counted(finders.items(), len(finders), "Looking for scans"):
            wishes = self._wishes(column, finders)
            # A modality may choose among a visit's files by itself, so it is also shown the preferred ones alone.
            subsets = [[file for file in ordered if _holds(files[file], wish)] for wish in wishes]
            subsets += [sorted(set(subsets[0]).intersection(*subsets))] if len(subsets) > 1 else []
            for found in self._asked(column, find, [ordered, *subsets]):
                inside = [self._inside(path) for path in found.paths]
                subject = _top_folder(inside[0], found.subject) if self.ids_from_folders else found.subject
                day = as_day(found.visit) or days.get((bare(found.subject), bare(found.visit)))
                preferred = tuple(all(_holds(path.as_posix().casefold(), wish) for path in inside) for wish in wishes)
                key = column, subject, found.visit, tuple(path.resolve() for path in found.paths)
                scans.setdefault(key, Scan(column, subject, found.visit, found.paths, day, preferred))
        if not scans:
            raise InputError(
                f"none of the {len(files):,} files below {' and '.join(map(str, self.roots))} is a scan of "
                f'{", ".join(finders)}. Check the folder, or name the files, as in: --column "fa=*_fa.csv"'
            )
        found_columns = {scan.column for scan in scans.values()}
        self.notes += [
            f'Nothing was found for "{name}".'
            for name in (*self.modalities, *self.patterns)
            if name not in found_columns
        ]
        return list(scans.values())

    def _finders(self) -> dict[str, Finder]:
        host = installed()
        self.notes += [f"Some scans may be missed, because {fault}" for fault in host.faults]
        finders: dict[str, Finder] = {}
        for name in self.modalities or ([] if self.patterns else sorted(host.offered(Modality))):
            plugin = host.offer(Modality, name).plugin
            assert issubclass(plugin, Modality)
            if plugin.reads != "cells":
                finders[name] = plugin.find
        return finders | {name: _matching(pattern) for name, pattern in self.patterns.items()}

    def _asked(self, column: str, find: Finder, lists: list[list[Path]]) -> list[Found]:
        """One plugin's fault does not stop the others."""
        try:
            return [found for files in lists if files for found in find(files)]
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.notes.append(f'There is no column "{column}", because its search failed: {" ".join(cause.split())}')
            return []

    def _wishes(self, column: str, columns: Mapping[str, Finder]) -> list[str]:
        wishes = []
        for wish in self.prefer:
            scope, colon, text = wish.partition(":")
            if colon and scope not in columns:
                raise InputError(f'--prefer {wish}: there is no column "{scope}". {choices(scope, columns)}')
            if not colon or scope == column:
                wishes.append(text if colon else wish)
        return wishes

    def _inside(self, path: Path) -> Path:
        """From the name of the folder that was given, so that the folders above it decide nothing."""
        roots = (root for root in map(absolute, self.roots) if path.is_relative_to(root))
        return path.relative_to(next(roots, path).parent)

    def _files(self) -> dict[Path, str]:
        """Each file, with the text that ``prefer`` and ``ignore`` look in. Links are followed, each folder once."""
        files, seen = {}, set()
        for root in self.roots:
            if not root.is_dir():
                raise InputError(f"{root} is not a folder. Give the folder that holds the scans.")
            root = absolute(root)
            for folder, folders, names in os.walk(root, followlinks=True, onerror=self._unreadable):
                if (real := os.path.realpath(folder)) in seen:
                    folders.clear()
                    continue
                seen.add(real)
                here, skipped = Path(folder), NOT_SCANS if "dataset_description.json" in names else ()
                if "sourcedata" in skipped and "sourcedata" in folders:
                    self.notes.append(f"{here / 'sourcedata'} is searched only if you give it as a folder of its own.")
                folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in skipped)
                above = here.relative_to(root.parent).as_posix()
                for name in names:
                    text = f"{above}/{name}".casefold()
                    if not name.startswith(".") and not any(_holds(text, unwanted) for unwanted in self.ignore):
                        files[here / name] = text
        return files

    def _unreadable(self, error: OSError) -> None:
        self.notes.append(f"{error.filename} was not searched: {error.strerror}.")


def absolute(path: Path) -> Path:
    """Links stay as they are: in a DataLad data set they lead away from the sidecars."""
    return Path(os.path.normpath(path.absolute()))


def as_day(text: str) -> date | None:
    """A date that starts with its year, as DICOM, BIDS and workbooks give it. Other orders are ambiguous."""
    if found := re.fullmatch(r"((?:18|19|20)\d\d)[-/.]?(\d\d)[-/.]?(\d\d)(?:[T ].*)?", bare(text).upper()):
        try:
            return date(*map(int, found.groups()))
        except ValueError:
            pass
    return None


def _holds(text: str, wanted: str) -> bool:
    wanted = wanted.casefold().replace("\\", "/")
    return wanted in text or ("*" in wanted and fnmatch(text, f"*{wanted}*"))


def _top_folder(inside: Path, otherwise: str) -> str:
    return inside.parts[1] if len(inside.parts) > 1 else otherwise


def _matching(pattern: str) -> Finder:
    def find(files: Sequence[Path]) -> Iterable[Found]:
        for file in files:
            if file.match(pattern):
                subject, visit = subject_and_visit(file)
                yield Found(subject, (file,), visit)

    return find


def _session_days(files: Iterable[Path], notes: list[str]) -> dict[tuple[str, str], date]:
    """When each BIDS session took place, where a sessions or scans table says."""
    days: dict[tuple[str, str], date] = {}
    for file in files:
        if file.name.startswith("sub-") and file.name.endswith(("_sessions.tsv", "_scans.tsv")):
            subject, visit = subject_and_visit(file)
            try:
                table = read_table(file, expect=("acq_time",))
                times = table.cells("acq_time") if table.has("acq_time") else []
                visits = table.cells("session_id") if table.has("session_id") else [visit] * len(table)
            except InputError as error:
                notes.append(f"No dates were taken from {error}")
                continue
            for visit, day in zip(visits, map(as_day, times), strict=False):
                if day and day.year > 1925:  # BIDS marks a date that was shifted for privacy by a year up to 1925.
                    days.setdefault((bare(subject), bare(visit)), day)
    return days
