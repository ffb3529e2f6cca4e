"""Joins scans to the rows of a sheet, one row for each visit, and keeps account of whatever is left over."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from neurobraid.cohort.dates import as_day
from neurobraid.cohort.discovery import Candidate
from neurobraid.cohort.identifiers import bare, match, same_session
from neurobraid.cohort.sheet import Sheet
from neurobraid.errors import InputError
from neurobraid.tables import SEPARATOR
from neurobraid.tables.paths import relative

SHOWN = 5
NEVER = 10**6
"""More days than lie between any two dates."""


@dataclass
class Visit:
    """One row of the cohort table."""

    row: int
    """Of the sheet."""
    label: str = ""
    day: date | None = None
    scans: dict[str, list[Candidate]] = field(default_factory=dict)
    """The candidates for each column. After ``Join.choose`` there is one."""

    def days_from(self, day: date | None) -> int | None:
        """How far a date is from the visit's, or None if either is unknown."""
        return abs((day - self.day).days) if day and self.day else None

    def add(self, scans: Sequence[Candidate]) -> None:
        """Take some scans, and their date if the visit has none."""
        for scan in scans:
            self.scans.setdefault(scan.column, []).append(scan)
            self.day = self.day or scan.day


@dataclass
class Join:
    """Scans and a sheet, as visits. Call ``add``, then ``choose``, then ``pair``."""

    sheet: Sheet
    within_days: int = 90
    """The longest time between a visit and its scans."""
    one_visit: bool = False
    """All of a subject's scans are of one visit, whatever their sessions."""
    auxiliary: Collection[str] = ()
    """Columns that only accompany the others, as T1 scans do. They are placed last, and their ties stop nothing."""
    visits: list[Visit] = field(default_factory=list)
    strays: list[tuple[Candidate, str]] = field(default_factory=list)
    """Scans with no row, and why."""
    owners: dict[str, str] = field(default_factory=dict)
    """The sheet's id for each id of the scans that has one."""
    _rules: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    @property
    def notes(self) -> list[str]:
        """Each rule that was applied, with its first cases."""
        return [f"{rule}: {some(cases)}." for rule, cases in self._rules.items() if cases]

    def subject(self, visit: Visit) -> str:
        """The sheet's id for a visit's person."""
        return self.sheet.subjects[visit.row]

    def add(self, scans: Sequence[Candidate], passed_over: Sequence[tuple[Candidate, str]] = ()) -> None:
        """Give each scan to a visit, or to ``strays``, where those that the search passed over go too.

        Raises:
            InputError: A scanned subject has two rows for one visit, or the sheet's dates are needed and unclear.
        """
        rows = self.sheet.rows
        if self.one_visit and len(rows) < len(self.sheet.subjects):
            raise InputError("--one-visit needs a sheet with one row for each subject. Leave it out.")
        self.strays += passed_over
        self.owners, rivals = match(
            _ids([*scans, *(scan for scan, _ in passed_over)]), rows, roster=self.sheet.has_roster_ids
        )
        self._rules["Ids that are spelt differently were matched"] += [
            f"{name} to {own}" for name, own in self.owners.items() if bare(name) != bare(own)
        ]
        owned = defaultdict(list)
        for scan in scans:
            if scan.subject in self.owners:
                owned[self.owners[scan.subject]].append(scan)
            elif scan.subject in rivals:
                self.strays.append((scan, f"the id is ambiguous beside {' and '.join(rivals[scan.subject])}"))
            else:
                self.strays.append((scan, "the sheet has no such subject"))
        self.sheet.refuse_repeats(owned)
        for subject in rows:
            self.visits += self._visits_of(subject, owned.get(subject, []))
        self.visits.sort(key=lambda visit: visit.row)

    def _visits_of(self, subject: str, scans: list[Candidate]) -> list[Visit]:
        """One subject's visits, with their scans."""
        by_label: dict[str, Visit] = {}
        for row in self.sheet.rows[subject]:
            by_label.setdefault(self.sheet.label(row), Visit(row, self.sheet.label(row), self.sheet.day(row)))
        visits = list(by_label.values())
        if not scans:
            return visits
        named_rows = self._image_rows(subject)
        groups = defaultdict(list)
        for scan in scans:
            if scan.image in named_rows:
                by_label[self.sheet.label(named_rows[scan.image])].add([scan])
                self._rules["Scans were joined by their image id"].append(f"{subject} (I{scan.image})")
            elif scan.day and self.sheet.date_problem:
                raise self.sheet.date_problem
            elif all(self._too_far(visit, scan.day) for visit in visits):
                self.strays.append((scan, f"the sheet has no date within {self.within_days} days (see --within-days)"))
            elif self.one_visit:
                visits[0].add([scan])
            else:
                groups[scan.column, scan.visit].append(scan)
        self._place(subject, visits, {key: group for key, group in groups.items() if key[0] not in self.auxiliary})
        main_visits = [list(visit.scans) for visit in visits if visit.scans]
        self._place(subject, visits, {key: group for key, group in groups.items() if key[0] in self.auxiliary})
        if self.sheet.visits:
            return visits
        if len(main_visits) > 1 and self.sheet.table:
            self._rules["The sheet's one row is repeated for each visit of"].append(subject)
        columns = [column for own in main_visits for column in own]
        if len(main_visits) > 1 and len(set(columns)) == len(columns):
            self._rules["No modality is repeated, so --one-visit may be meant, for"].append(subject)
        return sorted((visit for visit in visits if visit.scans), key=lambda visit: visit.label) or visits

    def _place(self, subject: str, visits: list[Visit], groups: dict[tuple[str, str], list[Candidate]]) -> None:
        """Place each column's scans of one session or day: by session, then by date, then by being the only one."""
        labels = defaultdict(set)
        for column, label in groups:
            labels[column].add(label)
        sessions = {bare(label) for _, label in groups if _is_session(label)}

        def precedence(key: tuple[str, str]) -> tuple[object, ...]:
            """Sessions first, since they date the visits. Then a preferred scan goes before a nearer one."""
            column, label = key
            unmet = min([not met for met in scan.preferred] for scan in groups[key])
            day = groups[key][0].day
            gap = min(_or_never(visit.days_from(day)) for visit in visits) if day else NEVER
            return not _is_session(label), not label, unmet if any(unmet) else [], gap, -len(labels[column]), key

        while groups:
            column, label = min(groups, key=precedence)
            group = groups.pop((column, label))
            case = f"{subject} ({column} {label}".rstrip() + ")"
            session = same_session(label, labels[column], [visit.label for visit in visits])
            visit = next((visit for visit in visits if visit.label == session), None)
            if visit is None:
                has_no_rival = len(labels[column]) == 1 and len(sessions) < 2
                visit = self._free_visit(visits, group[0], case, has_no_rival) or self._new_visit(
                    visits, group[0], case
                )
            if visit is None:
                self.strays += [(scan, self._why(visits, scan)) for scan in group]
            elif self._too_far(visit, group[0].day):
                self.strays += [
                    (scan, "the session's date is far from the sheet's (see --within-days)") for scan in group
                ]
            else:
                if not self.sheet.visits and not visit.scans:
                    visit.label = label
                visit.add(group)

    def _free_visit(self, visits: list[Visit], scan: Candidate, case: str, has_no_rival: bool) -> Visit | None:
        """The nearest visit that lacks the scan's column or, with no dates to compare, the subject's only visit."""
        free = [visit for visit in visits if scan.column not in visit.scans]
        if _is_session(scan.visit):  # It cannot join a visit with another session's name.
            free = [visit for visit in free if not _is_session(visit.label)]
        gaps = [_or_never(visit.days_from(scan.day)) for visit in free]
        if gaps and min(gaps) <= self.within_days + self.sheet.slack_days and gaps.count(min(gaps)) == 1:
            self._rules[f"Scans were joined to the nearest visit within {self.within_days} days"].append(case)
            return free[gaps.index(min(gaps))]
        if has_no_rival and len(visits) == 1 and gaps == [NEVER]:
            only = visits[0]
            if only.label or self.sheet.days or (scan.visit and only.scans):
                self._rules["Scans were joined to the subject's only visit, with no date to check"].append(case)
            return only
        return None

    def _new_visit(self, visits: list[Visit], scan: Candidate, case: str) -> Visit | None:
        """Add a visit for a scan, unless the sheet says which visits there were, by their names or by a date."""
        is_session = _is_session(scan.visit)
        if self.sheet.visits or (scan.day and self.sheet.day(visits[0].row) and not is_session):
            return None
        others = [visit for visit in visits if visit.scans]
        if not is_session and any(_is_session(visit.label) or scan.column not in visit.scans for visit in others):
            self._rules[f"Scans got a row of their own, because {self._why(others, scan)}"].append(case)
        visits[:] = [*others, Visit(visits[0].row)]
        return visits[-1]

    def _image_rows(self, subject: str) -> dict[str, int]:
        images = self.sheet.images
        return {images[row]: row for row in self.sheet.rows[subject] if images[row]} if images else {}

    def _too_far(self, visit: Visit, day: date | None) -> bool:
        """Whether the sheet's own date for a visit rules a scan out."""
        known = self.sheet.day(visit.row)
        return bool(known and day and abs((day - known).days) > self.within_days + self.sheet.slack_days)

    def _why(self, visits: list[Visit], scan: Candidate) -> str:
        """Why a scan fits none of a subject's visits."""
        if _is_session(scan.visit):
            return f"the sheet's visits are {', '.join(visit.label or '(empty)' for visit in visits)}"
        if scan.day is None:
            return "neither a session nor a date says which visit is meant (put the scans in ses-* folders)"
        if any(visit.day is None for visit in visits):
            return "the visits have no dates (give the sheet a dated row for each, and see --visit and --date)"
        return f"no one visit is free and nearest within {self.within_days} days (see --within-days)"

    def choose(self, folder: Path, *, take_first: bool = False) -> None:
        """Leave one candidate in each cell: the preferred one, or with ``take_first`` the first by path.

        Raises:
            InputError: A cell has several candidates. They are shown relative to ``folder``.
        """
        ties = defaultdict(list)
        for visit in self.visits:
            for column, scans in visit.scans.items():
                best = max(scan.preferred for scan in scans)
                tied = sorted((scan for scan in scans if scan.preferred == best), key=lambda scan: scan.paths)
                visit.scans[column] = tied[:1]
                if len(tied) > 1:
                    ties[column].append((f"{self.subject(visit)} {visit.label}".rstrip(), tied))
        problems = []
        for column, cases in ties.items():
            people, (first, tied) = [who for who, _ in cases], cases[0]
            self._rules[f'The first of several "{column}" scans was taken for'] += people
            if column in self.auxiliary:
                continue
            problems.append(
                f'"{column}" has several candidates for {some(people)}. Those of {first} are '
                f"{some([cell(scan, folder) for scan in tied])}. Choose by a part of the path, with "
                f"--prefer {column}:TEXT or --ignore TEXT, or use --take-first."
            )
        if problems and not take_first:
            raise InputError(*problems)

    def pair(self, anatomy: str, guided: Collection[str]) -> None:
        """Give each visit that has a scan in a ``guided`` column the person's nearest scan of the column ``anatomy``.

        A scan that is alone in its visit moves over, if it is within ``within_days``, or if there are no dates and no
        third visit. Any other is from another time, so it is fit only to guide registration: it goes in the column
        ``{anatomy}_nearest``, which then holds every visit's.
        """
        visits_of = defaultdict(list)
        scans_of: dict[str, list[Candidate]] = defaultdict(list)
        for visit in self.visits:
            visits_of[self.subject(visit)].append(visit)
            scans_of[self.subject(visit)] += visit.scans.get(anatomy, [])
        for scan, _ in self.strays:
            if scan.column == anatomy and scan.subject in self.owners:
                scans_of[self.owners[scan.subject]].append(scan)
        needy = [visit for visit in self.visits if not visit.scans.keys().isdisjoint(guided)]
        borrowed = []
        for visit in needy:
            subject = self.subject(visit)
            if anatomy in visit.scans or not scans_of[subject]:
                continue
            day = next((scans[0].day for name, scans in visit.scans.items() if name in guided), None) or visit.day
            gaps = [abs((scan.day - day).days) if scan.day and day else NEVER for scan in scans_of[subject]]
            nearest = scans_of[subject][gaps.index(min(gaps))]
            case = f"{subject} {visit.label}".rstrip() + (f" ({min(gaps):,} days)" if min(gaps) < NEVER else "")
            donor = next((one for one in visits_of[subject] if one.scans == {anatomy: [nearest]}), None)
            is_only_visit = min(gaps) == NEVER and len(visits_of[subject]) == 2 and not self.sheet.visits
            if donor and (min(gaps) <= self.within_days or is_only_visit):
                visit.scans[anatomy] = donor.scans.pop(anatomy)
                if self.sheet.images or not self.sheet.visits:  # The scan was all that there was of that visit.
                    self.visits = [one for one in self.visits if one is not donor]
                self._rules[f'A lone "{anatomy}" scan was moved to the visit that it guides'].append(case)
            else:
                borrowed.append((visit, nearest))
                self._rules[f'"{anatomy}_nearest" holds the scan of another visit for'].append(case)
        if borrowed:
            own = [(visit, visit.scans[anatomy][0]) for visit in needy if anatomy in visit.scans]
            for visit, scan in own + borrowed:
                visit.scans[f"{anatomy}_nearest"] = [scan]
            used = {scan.paths for _, scan in borrowed}
            self.strays = [(scan, why) for scan, why in self.strays if scan.paths not in used]

    def drop_unaccompanied(self) -> None:
        """Leave out the visits that have only ``auxiliary`` scans. Those that no visit borrows become strays."""
        alone = [visit for visit in self.visits if visit.scans and all(name in self.auxiliary for name in visit.scans)]
        unused = [scans[0] for visit in alone for scans in visit.scans.values()]
        dropped = set(map(id, alone))
        self.visits = [visit for visit in self.visits if id(visit) not in dropped]
        used = {scans[0].paths for visit in self.visits for scans in visit.scans.values()}
        for scan in unused:
            if scan.paths not in used:
                remedy = f"to keep it, give --modality {scan.modality}"
                self.strays.append((scan, f"the visit has only {scan.column} ({remedy})"))

    def row(self, visit: Visit) -> int:
        """The sheet's row for a visit. Where each scan has a row, it is that of the visit's first scan."""
        rows = self._image_rows(self.subject(visit))
        named = (rows[scans[0].image] for _, scans in sorted(visit.scans.items()) if scans[0].image in rows)
        return next((row for row in named if self.sheet.label(row) == visit.label), visit.row)


def subjects_of(scans: Sequence[Candidate]) -> list[str]:
    """The people among some scans, for when there is no sheet."""
    subjects: dict[str, str] = {}
    for group in _ids(scans):
        known, _ = match([group], subjects.values())
        for name in sorted(group.difference(known)):
            subjects.setdefault(bare(name), name)
    return sorted(subjects.values())


def some(cases: Sequence[str]) -> str:
    """The first few cases, and a count of the rest."""
    rest = f" and {len(cases) - SHOWN:,} more" if len(cases) > SHOWN else ""
    return ", ".join(cases[:SHOWN]) + rest


def cell(scan: Candidate, folder: Path) -> str:
    """How a table in ``folder`` names a scan."""
    return SEPARATOR.join(relative(path, folder) for path in scan.paths)


def _is_session(label: str) -> bool:
    return bool(label) and as_day(label) is None


def _or_never(days: int | None) -> int:
    return NEVER if days is None else days


def _ids(scans: Iterable[Candidate]) -> list[set[str]]:
    groups = defaultdict(set)
    for scan in scans:
        groups[scan.column].add(scan.subject)
    return list(groups.values())
