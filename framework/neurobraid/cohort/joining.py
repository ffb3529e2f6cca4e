"""Joins scans to the rows of a sheet, one row for each visit, and keeps account of whatever is left over."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from neurobraid.cohort.discovery import Scan, as_day
from neurobraid.cohort.identifiers import bare, match
from neurobraid.cohort.sheet import Sheet, relative
from neurobraid.errors import InputError
from neurobraid.tables import SEPARATOR, casefold

SHOWN = 5


@dataclass
class Visit:
    row: int
    """Of the sheet."""
    label: str = ""
    day: date | None = None
    scans: dict[str, list[Scan]] = field(default_factory=dict)
    """The candidates for each column."""

    @property
    def named(self) -> bool:
        return _is_session(self.label)

    def days_from(self, day: date | None) -> int | None:
        return abs((day - self.day).days) if day and self.day else None


@dataclass
class Join:
    sheet: Sheet
    within_days: int = 90
    """The longest time between two scans of one visit."""
    one_visit: bool = False
    """All of a subject's scans are of one visit, whatever their sessions and dates."""
    visits: list[Visit] = field(default_factory=list)
    strays: list[tuple[Scan, str]] = field(default_factory=list)
    """Scans with no row, and why."""
    notes: list[str] = field(default_factory=list)
    _rules: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def add(self, scans: Sequence[Scan]) -> None:
        rows = defaultdict(list)
        for row, subject in enumerate(self.sheet.subjects):
            rows[subject].append(row)
        if self.one_visit and len(rows) < len(self.sheet.subjects):
            raise InputError("--one-visit needs a sheet with one row for each subject. Leave it out.")
        matches = match(_ids(scans), rows)
        self._rules["Ids that are spelt differently were matched"] += [
            f"{name} to {own}" for name, own in matches.pairs.items() if bare(name) != bare(own)
        ]
        owned = defaultdict(list)
        for scan in scans:
            if scan.subject in matches.pairs:
                owned[matches.pairs[scan.subject]].append(scan)
            elif rivals := matches.rivals.get(scan.subject):
                self.strays.append((scan, f"its id is ambiguous beside {' and '.join(rivals)}"))
            else:
                self.strays.append((scan, "the sheet has no such subject"))
        for subject, own in rows.items():
            self.visits += self._place(subject, own, owned[subject])
        self.visits.sort(key=lambda visit: visit.row)
        self.notes += [f"{rule}: {some(cases)}." for rule, cases in self._rules.items() if cases]

    def _place(self, subject: str, rows: list[int], scans: list[Scan]) -> list[Visit]:
        """One subject's visits: by session where there is one, then by date, then by being the only one."""
        labels, days = self.sheet.visits, self.sheet.days
        visits = [Visit(row, labels[row], days[row] if days else as_day(labels[row])) for row in rows if labels]
        if self.one_visit or not scans:
            visits = visits or [Visit(rows[0])]
            for scan in scans:
                visits[0].scans.setdefault(scan.column, []).append(scan)
            return visits
        groups = defaultdict(list)
        for scan in scans:
            groups[scan.column, scan.visit].append(scan)
        counts = Counter(column for column, _ in groups)
        sessions = {bare(label) for _, label in groups if _is_session(label)}

        def urgency(key: tuple[str, str]) -> tuple[bool, bool, int, int, tuple[str, str]]:
            gaps = [gap for visit in visits if (gap := visit.days_from(groups[key][0].day)) is not None]
            return not _is_session(key[1]), not key[1], min(gaps, default=10**6), -counts[key[0]], key

        while groups:
            column, label = min(groups, key=urgency)
            siblings = {scan.visit for scan in scans if scan.column == column}
            group = groups.pop((column, label))
            day, case = group[0].day, f"{subject} ({column} {label}".rstrip() + ")"
            same = match([siblings], [visit.label for visit in visits]).pairs.get(label)
            visit = next((visit for visit in visits if visit.label == same), None)
            # A session joins only a visit that has no session name of its own.
            free = [one for one in visits if column not in one.scans and not (_is_session(label) and one.named)]
            if visit is None and (visit := self._nearest(free, day)):
                self._rules[f"Scans were joined to the nearest visit within {self.within_days} days"].append(case)
            alone = len(visits) == len(free) == counts[column] == 1 and len(sessions) < 2
            if visit is None and alone and free[0].days_from(day) is None:
                visit = free[0]
                if label or visit.label:
                    self._rules["Scans were joined to the subject's only visit, with no date to check"].append(case)
            if visit is None and labels:
                self.strays += [(scan, self._why(visits, label, day)) for scan in group]
                continue
            if visit is None:
                if any(other.named or column not in other.scans for other in visits) and not _is_session(label):
                    self._rules[f"Scans got a row of their own, because {self._why(visits, label, day)}"].append(case)
                visits.append(visit := Visit(rows[0], label))
            visit.day = visit.day or day
            visit.scans.setdefault(column, []).extend(group)
        if not labels and len(visits) > 1:
            if self.sheet.table:
                self._rules["The sheet's one row is repeated for each visit of"].append(subject)
            if max(counts.values()) == 1:
                self._rules["No modality is repeated, so --one-visit may be meant, for"].append(subject)
        return visits if labels else sorted(visits, key=lambda visit: visit.label)

    def _nearest(self, visits: list[Visit], day: date | None) -> Visit | None:
        gaps = {index: gap for index, visit in enumerate(visits) if (gap := visit.days_from(day)) is not None}
        best = [index for index, gap in gaps.items() if gap == min(gaps.values()) <= self.within_days]
        return visits[best[0]] if len(best) == 1 else None

    def _why(self, visits: list[Visit], label: str, day: date | None) -> str:
        if _is_session(label):
            return f"the sheet's visits are {', '.join(visit.label or '(empty)' for visit in visits)}"
        if day is None:
            return "neither a session nor a date says which visit is meant (put the scans in ses-* folders)"
        if any(visit.day is None for visit in visits):
            return "the visits have no dates (give the sheet a dated row for each, and see --visit and --date)"
        return f"no one visit is free and nearest within {self.within_days} days (see --within-days)"

    def choose(self, folder: Path, *, take_first: bool = False) -> None:
        """Leave one candidate in each cell, or raise an error that shows them."""
        ties = defaultdict(list)
        for visit in self.visits:
            for column, scans in visit.scans.items():
                best = max(scan.preferred for scan in scans)
                scans[:] = sorted((scan for scan in scans if scan.preferred == best), key=lambda scan: scan.paths)
                if len(scans) > 1:
                    who = f"{self.sheet.subjects[visit.row]} {visit.label}".rstrip()
                    ties[column].append((who, [_cell(scan, folder) for scan in scans]))
        if not take_first and ties:
            raise InputError(
                *(
                    f'"{column}" has several candidates for {some([who for who, _ in cases])}. Those of {cases[0][0]} '
                    f"are {some(cases[0][1])}. Choose by a part of the path, with --prefer {column}:TEXT or "
                    "--ignore TEXT, or use --take-first."
                    for column, cases in ties.items()
                )
            )
        for column, cases in ties.items():
            self.notes.append(f'The first of several "{column}" scans was taken for {some([who for who, _ in cases])}.')

    def columns(self, visits: Sequence[Visit], folder: Path) -> dict[str, list[str]]:
        """The cohort table: the subject and the visit, then the sheet's columns, then the scans."""
        keys = {"subject": [self.sheet.subjects[visit.row] for visit in visits]}
        if self.sheet.visits or any(visit.named for visit in visits) or len(set(keys["subject"])) < len(visits):
            keys["visit"] = [visit.label for visit in visits]
        scans = {
            column: [_cell(visit.scans[column][0], folder) if column in visit.scans else "" for visit in visits]
            for column in sorted({column for visit in visits for column in visit.scans})
        }
        kept, ours = {}, {"subject", "visit", *map(casefold, scans)}
        for name, cells in self.sheet.columns(folder).items():
            cells = [cells[visit.row] for visit in visits]
            if casefold(name) not in ours:
                kept[name] = cells
            elif cells != (keys | scans).get(casefold(name)):
                kept[f"{name} (sheet)"] = cells
                self.notes.append(f'The sheet\'s column "{name}" is now called "{name} (sheet)".')
        return keys | kept | scans


def subjects_of(scans: Sequence[Scan]) -> list[str]:
    """The people among some scans, for when there is no sheet."""
    subjects: dict[str, str] = {}
    for group in _ids(scans):
        for name in sorted(group.difference(match([group], subjects.values()).pairs)):
            subjects.setdefault(bare(name), name)
    return sorted(subjects.values())


def some(cases: Sequence[str]) -> str:
    return ", ".join(cases[:SHOWN]) + (f" and {len(cases) - SHOWN:,} more" if len(cases) > SHOWN else "")


def _ids(scans: Iterable[Scan]) -> list[set[str]]:
    groups = defaultdict(set)
    for scan in scans:
        groups[scan.column].add(scan.subject)
    return list(groups.values())


def _is_session(label: str) -> bool:
    return bool(label) and as_day(label) is None


def _cell(scan: Scan, folder: Path) -> str:
    return SEPARATOR.join(relative(path, folder) for path in scan.paths)
