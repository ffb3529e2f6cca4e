"""Who and what a join left out, and why."""

from collections import defaultdict
from collections.abc import Sequence

from neurobraid.cohort.joining import Join, Visit, some

REASONS_SHOWN = 6


def listing(join: Join, *, rows_kept: bool) -> list[str]:
    """Every scan with no row and every row with no scan, one line each."""
    scans = defaultdict(set)
    for scan, why in join.strays:
        scans[scan.subject, why].add(f"{scan.column} {scan.visit}".rstrip())
    lines = [f"\nScans that are left out ({len(join.strays):,}):"] if join.strays else []
    lines += [f"  {subject} ({', '.join(sorted(what))}): {why}" for (subject, why), what in sorted(scans.items())]
    unscanned = [visit for visit in join.visits if not visit.scans]
    if unscanned and join.sheet.table:
        fate = "kept" if rows_kept else "left out unless you give --keep-unscanned"
        lines.append(f"\nRows of the sheet with no scan, {fate} ({len(unscanned):,}):")
        lines += [f"  {join.sheet.table.place(one.row)}: {join.subject(one)} {one.label}".rstrip() for one in unscanned]
    return lines


def summary(join: Join, written: Sequence[Visit]) -> list[str]:
    """How many people are not among the ``written`` visits, for each reason; and how many other scans are unused."""
    present = set(map(join.subject, written))
    reasons: dict[str, str] = {}
    unused = 0
    for scan, why in join.strays:
        person = join.owners.get(scan.subject, scan.subject)
        if person in present:
            unused += 1
        else:
            reasons.setdefault(person, why)
    for person in join.sheet.rows:
        if person not in present:
            reasons.setdefault(person, "no scan was found (see --keep-unscanned)")
    people = defaultdict(list)
    for person, why in reasons.items():
        people[why].append(person)
    ranked = sorted(people.items(), key=lambda reason: -len(reason[1]))
    lines = [f"Left out: {len(reasons):,} of {len(reasons) + len(present):,} people."] if reasons else []
    lines += [f"  {len(names):,} because {why}: {some(names)}." for why, names in ranked[:REASONS_SHOWN]]
    if rest := sum(len(names) for _, names in ranked[REASONS_SHOWN:]):
        lines.append(f"  {rest:,} for other reasons, listed above.")
    lines = lines or ["Nobody was left out of the table."]
    if unused:
        lines.append(f"Of the people in the table, scans that are left out: {unused:,}. They are listed above.")
    return lines


def without_label(join: Join, label: str | None, people: Sequence[str], visits: Sequence[Visit]) -> list[str]:
    """Lines on the ``people`` who have no label at all, and on other people's ``visits`` that were left out for it."""
    lines = []
    if visits:
        names = [f"{join.subject(visit)} {visit.label}".rstrip() for visit in visits]
        lines.append(
            f'Visits left out for having no "{label}" (see --keep-unlabelled): {len(names):,} ({some(names)}).'
        )
    if people:
        lines.append(f'People with no "{label}", whom the first study excludes: {len(people):,} ({some(people)}).')
    return lines
