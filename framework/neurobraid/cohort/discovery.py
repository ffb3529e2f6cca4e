"""Finds the scans below some folders, by asking each installed modality which files are its own."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from fnmatch import fnmatch
from pathlib import Path

from neurobraid.cohort import archives
from neurobraid.cohort.dates import as_day
from neurobraid.cohort.identifiers import bare, image_id
from neurobraid.contracts import Found, Modality
from neurobraid.errors import InputError, choices, is_out_of_memory
from neurobraid.host import installed
from neurobraid.imaging.bids import loni_folders, subject_and_visit
from neurobraid.imaging.dicom import is_archive
from neurobraid.imaging.formats import TO_CONVERT, unread
from neurobraid.progress import counted
from neurobraid.tables import read_table
from neurobraid.tables.paths import absolute

_Finder = Callable[[Sequence[Path]], Iterable[Found]]
NOT_SCANS = ("sourcedata", "code", "stimuli")
"""Folders of a BIDS data set. The first holds the DICOM that the rest was converted from."""
HIDDEN = (".", "__MACOSX")


@dataclass(frozen=True)
class Candidate:
    """A scan that could fill one cell of the cohort table."""

    column: str
    subject: str
    visit: str
    paths: tuple[Path, ...]
    day: date | None = None
    preferred: tuple[bool, ...] = ()
    """For each of the user's preferences, whether it is met."""
    modality: str = ""
    """The name of the one that found it. Empty for a scan that a pattern found."""
    traits: Mapping[str, str] = field(default_factory=dict)
    image: str = ""
    """Its id in LONI's archive."""


@dataclass
class Search:
    """One search for scans. ``run`` returns them, and fills in ``passed_over`` and ``notes``."""

    roots: Sequence[Path]
    modalities: Sequence[str] = ()
    """The ones to ask. Empty: all, unless there are ``patterns``."""
    patterns: Mapping[str, str] = field(default_factory=dict)
    """Further columns, each with a pattern for its files' names."""
    prefer: Sequence[str] = ()
    """Each is ``text`` or ``column:text``, to look for in paths and in traits such as the tracer."""
    ignore: Sequence[str] = ()
    ids_from_folders: bool = False
    unpack_into: Path = Path("unpacked")
    """Where a root that is a zip archive goes, and so does a zipped download from LONI below a root."""
    passed_over: list[tuple[Candidate, str]] = field(default_factory=list)
    """Scans of another tracer than the preferred one or in a format that is not read, and a phrase that says so."""
    notes: list[str] = field(default_factory=list)
    _root_names: dict[str, str] = field(default_factory=dict)

    def run(self) -> list[Candidate]:
        """Every scan that was found. Those of one column agree in their traits, such as the tracer.

        Raises:
            InputError: A root cannot be searched, a modality or a preferred column is unknown, or nothing is a scan.
        """
        finders, files = self._finders(), self._files()
        days = self._session_days(files)
        scans = []
        for name, find in counted(finders.items(), len(finders), "Looking for scans"):
            found = [self._candidate(name, scan, days) for scan in self._ask(name, find, files)]
            if not found and (self.modalities or self.patterns):
                self.notes.append(f'Nothing was found for "{name}".')
            scans += self._by_traits(name, found)
        if not scans:
            raise InputError(
                f"none of the {len(files):,} files below {' and '.join(map(str, self.roots))} is a scan of "
                f"{', '.join(finders)}. {self._unread(files)}Check the folder, or name the files, as in: "
                '--column "fa=*_fa.csv"'
            )
        self._note_unconverted(files)
        columns = {*finders, *(scan.column for scan in scans)}
        for scope, colon, text in (wish.partition(":") for wish in self.prefer):
            if colon and scope not in columns:
                raise InputError(f'--prefer {scope}:{text}: there is no column "{scope}". {choices(scope, columns)}')
        return [replace(scan, preferred=self._preferred(scan)) for scan in scans] if self.prefer else scans

    def _unread(self, files: Mapping[Path, str]) -> str:
        """A sentence on what the commonest kind of file is and how to convert it, if that is known."""
        for suffix, _ in Counter(file.suffix for file in files).most_common(1):
            file = next(file for file in files if file.suffix == suffix)
            needs_only_a_pattern = suffix in (".csv", ".tsv", ".npy", ".mat", ".png", ".jpg")
            what = unread(file) if file.is_file() and not needs_only_a_pattern else None
            if what:
                return f"{self._inside(file)} is {what} "
        return ""

    def _note_unconverted(self, files: Mapping[Path, str]) -> None:
        """Name each kind of scan that needs converting. In a download, whose each one is can be told too."""
        by_kind: dict[str, dict[Path, Path]] = {}
        for file, text in files.items():
            if text.endswith(TO_CONVERT) and os.access(file, os.R_OK):
                by_kind.setdefault(unread(file) or "", {}).setdefault(file.parent, file)
        for kind, by_folder in by_kind.items():
            first = self._inside(next(iter(by_folder.values())))
            self.notes.append(f"Folders with scans that are not read: {len(by_folder):,}. {first} is {kind}")
            for file in by_folder.values():
                if download := loni_folders(file):
                    scan = Candidate("unread", download.subject, download.image_id, (file,))
                    self.passed_over.append((scan, f"the scan is {kind.partition('. ')[0]}, and needs converting"))

    def _finders(self) -> dict[str, _Finder]:
        host = installed()
        self.notes += [f"Some scans may be missed, because {fault}" for fault in host.faults]
        finders: dict[str, _Finder] = {}
        for name in self.modalities or ([] if self.patterns else sorted(host.offered(Modality))):
            plugin = host.offer(Modality, name).plugin
            assert issubclass(plugin, Modality)
            if plugin.reads != "cells":
                finders[name] = plugin.find
        return finders | {name: _matching(pattern) for name, pattern in self.patterns.items()}

    def _ask(self, name: str, find: _Finder, files: Mapping[Path, str]) -> list[Found]:
        """One finder's scans, each once. Its fault does not stop the others."""
        # A modality may choose among a visit's files by itself, so it is also shown the preferred ones alone.
        wishes = [text for scope, text in self._wishes() if scope in ("", name) or scope.startswith(f"{name}_")]
        filters = [[], *([wish] for wish in wishes), *([wishes] if len(wishes) > 1 else [])]
        found: dict[tuple[object, ...], Found] = {}
        try:
            for wanted in filters:
                shown = list(files)
                for wish in wanted:
                    shown = [file for file in shown if _holds(files[file], wish)]
                for scan in find(shown) if shown else ():
                    found.setdefault((scan.subject, scan.visit, *map(_identity, scan.paths)), scan)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.notes.append(f'There is no column "{name}", because its search failed: {" ".join(cause.split())}')
            return []
        return list(found.values())

    def _candidate(self, name: str, found: Found, days: Mapping[tuple[str, str], date]) -> Candidate:
        inside = self._inside(found.paths[0])
        subject = inside.split("/")[1] if self.ids_from_folders and "/" in inside else found.subject
        day = days.get((bare(found.subject), bare(found.visit))) or found.date or as_day(found.visit)
        modality = "" if name in self.patterns else name
        return Candidate(name, subject, found.visit, found.paths, day, (), modality, found.traits, image_id(inside))

    def _by_traits(self, name: str, scans: list[Candidate]) -> list[Candidate]:
        """Keep the preferred tracer, or else give each its own column. The same holds for any other trait."""
        for trait in sorted({trait for scan in scans for trait in scan.traits}):
            counts = Counter(scan.traits.get(trait, "unknown") for scan in scans)
            known = counts.keys() - {"unknown"}
            if len(known) < 2:
                unnamed = [scan for scan in scans if trait not in scan.traits]
                if known and unnamed:
                    self.notes.append(
                        f"{len(unnamed):,} of the {name} scans name no {trait}, such as "
                        f"{self._inside(unnamed[0].paths[0])}. They share the column with {known.pop()}: check that "
                        "they are the same, or leave them out with --ignore."
                    )
                continue
            held = " and ".join(f"{value} ({count:,})" for value, count in counts.most_common())
            chosen = self._chosen(name, trait, scans)
            if chosen is None:
                self.notes.append(
                    f"The {name} scans differ in their {trait}: {held}. Each gets a column of its own. To keep one "
                    f"alone, give --prefer {name}:{counts.most_common(1)[0][0]}."
                )
                scans = [
                    replace(scan, column=_joined(scan.column, scan.traits.get(trait, "unknown"))) for scan in scans
                ]
                continue
            value, wish = chosen
            self.notes.append(f"The {name} scans differ in their {trait}: {held}. Only {value} is kept, as preferred.")
            kept = []
            for scan in scans:
                if scan.traits.get(trait) == value or (trait not in scan.traits and self._meets(scan, wish)):
                    kept.append(scan)
                else:
                    self.passed_over.append((scan, f"the {trait} is {scan.traits.get(trait, 'unknown')}, not {value}"))
            scans = kept
        return scans

    def _chosen(self, name: str, trait: str, scans: list[Candidate]) -> tuple[str, str] | None:
        """The value of a trait that the first preference to single one out names, and that preference."""
        for wish in (text for scope, text in self._wishes() if scope in ("", name)):
            values = {scan.traits[trait] for scan in scans if trait in scan.traits and self._meets(scan, wish)}
            if len(values) == 1:
                return values.pop(), wish
        return None

    def _wishes(self) -> list[tuple[str, str]]:
        """Each preference's column, or "" for all, and its text."""
        parts = (wish.partition(":") for wish in self.prefer)
        return [(scope, text) if colon else ("", scope) for scope, colon, text in parts]

    def _preferred(self, scan: Candidate) -> tuple[bool, ...]:
        scopes = "", scan.modality, scan.column
        return tuple(self._meets(scan, text) for scope, text in self._wishes() if scope in scopes)

    def _meets(self, scan: Candidate, wish: str) -> bool:
        in_traits = any(_holds(value.casefold(), wish) for value in scan.traits.values())
        return in_traits or all(_holds(self._inside(path).casefold(), wish) for path in scan.paths)

    def _inside(self, path: Path) -> str:
        """From the name of the folder that was given, so that the folders above it decide nothing."""
        text = path.as_posix()
        for root, name in self._root_names.items():
            if f"{text}/".startswith(f"{root}/"):
                return name + text[len(root) :]
        return path.name

    def _files(self) -> dict[Path, str]:
        """Each file, with the text that ``prefer`` and ``ignore`` look in. Archives of many people are unpacked."""
        seen: set[object] = set()
        files = self._walk([self._unpacked(root) if is_archive(root) else root for root in self.roots], seen)
        zipped = [file for file, text in files.items() if text.endswith(".zip")]
        present = archives.downloaded_images(file.as_posix() for file in files) if zipped else set()
        for archive in zipped:
            try:
                images = archives.images_in(archive)
            except (InputError, OSError) as error:
                self.notes.append(f"{archive} was not searched: {error}")
                del files[archive]
                continue
            if images:
                del files[archive]
            if images - present:
                files |= self._walk([self._unpacked(archive)], seen)
                present |= images
        return files

    def _unpacked(self, archive: Path) -> Path:
        folder = archives.unpack(archive, self.unpack_into)
        self.notes.append(f"{archive.name} is unpacked in {folder}. Keep that folder, since the table names its files.")
        return folder

    def _walk(self, roots: Sequence[Path], seen: set[object]) -> dict[Path, str]:
        """The files below some folders. Links are followed, and a folder that was ``seen`` is not searched again."""
        files = {}
        for root in roots:
            if not root.is_dir():
                remedy = "Unpack it, and give" if root.suffix in (".gz", ".tgz", ".tar", ".7z", ".rar") else "Give"
                raise InputError(f"{root} is not a folder. {remedy} the folder that holds the scans.")
            self._root_names[absolute(root).as_posix()] = absolute(root).name
            for folder, folders, names in os.walk(absolute(root), followlinks=True, onerror=self._unreadable):
                here = Path(folder)
                identity = _identity(here)
                if identity in seen:
                    folders.clear()
                    continue
                seen.add(identity)
                skipped = NOT_SCANS if "dataset_description.json" in names else ()
                if "sourcedata" in skipped and "sourcedata" in folders:
                    self.notes.append(f"{here / 'sourcedata'} is searched only if you give it as a folder of its own.")
                folders[:] = sorted(name for name in folders if not name.startswith(HIDDEN) and name not in skipped)
                above = self._inside(here)
                for name in sorted(names):
                    text = f"{above}/{name}".casefold()
                    is_ignored = self.ignore and any(_holds(text, unwanted) for unwanted in self.ignore)
                    if not name.startswith(".") and not is_ignored:
                        files[here / name] = text
        return files

    def _unreadable(self, error: OSError) -> None:
        self.notes.append(f"{error.filename} was not searched: {error.strerror}.")

    def _session_days(self, files: Mapping[Path, str]) -> dict[tuple[str, str], date]:
        """When each BIDS session took place, where a sessions or scans table says."""
        days: dict[tuple[str, str], date] = {}
        for file, text in files.items():
            if not text.endswith(("_sessions.tsv", "_scans.tsv")) or not file.name.startswith("sub-"):
                continue
            subject, visit = subject_and_visit(file)
            try:
                table = read_table(file, expect=("acq_time",))
                times = table.cells("acq_time") if table.has("acq_time") else []
                visits = table.cells("session_id") if table.has("session_id") else [visit] * len(table)
            except InputError as error:
                self.notes.append(f"No dates were taken from {error}")
                continue
            for visit, day in zip(visits, map(as_day, times), strict=False):
                if day and day.year > 1925:  # BIDS marks a date that was shifted for privacy by a year up to 1925.
                    days.setdefault((bare(subject), bare(visit)), day)
        return days


def _identity(path: Path) -> object:
    """What the links to one file or folder share."""
    try:
        status = path.stat()
    except OSError:
        return path
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _joined(column: str, value: str) -> str:
    return column + "_" + re.sub(r"\W", "", value.lower())


def _holds(text: str, wanted: str) -> bool:
    wanted = wanted.casefold().replace("\\", "/")
    return wanted in text or ("*" in wanted and fnmatch(text, f"*{wanted}*"))


def _matching(pattern: str) -> _Finder:
    def find(files: Sequence[Path]) -> Iterable[Found]:
        for file in files:
            if file.match(pattern):
                subject, visit = subject_and_visit(file)
                yield Found(subject, (file,), visit)

    return find
