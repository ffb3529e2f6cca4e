"""``qc.html``: what was found and done while the scans were read, worst first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neurobraid.quality import Measure
from neurobraid.report.pages import write_page
from neurobraid.results.records import Scan

CARDS = 1500
"""Scans that are shown in full. Further scans with a concern get one line each, and failures always do."""
PICTURE_BYTES = 30_000_000
NOTES = 40


@dataclass(frozen=True)
class Spread:
    """One measure over all scans of a view."""

    view: str
    example: Measure
    count: int
    outside: int
    least: float
    median: float
    most: float
    scale: float
    """A robust standard deviation; the plain one where most scans have the very same value."""

    def oddness(self, value: float) -> float:
        return abs(value - self.median) / self.scale if self.scale else 0.0


def _spreads(scans: Sequence[Scan]) -> dict[tuple[str, str, str], Spread]:
    grouped = defaultdict(list)
    for scan in scans:
        for measure in scan.record.measures:
            grouped[scan.view, measure.name, measure.unit].append(measure)
    spreads = {}
    for key, measures in sorted(grouped.items(), key=lambda item: item[0][0]):
        values = [one.value for one in measures]
        least, lower, median, upper, most = np.percentile(values, [0, 25, 50, 75, 100])
        outside, scale = sum(not one.plausible for one in measures), (upper - lower) / 1.35 or float(np.std(values))
        spreads[key] = Spread(key[0], measures[0], len(measures), outside, least, median, most, scale)
    return spreads


def _pictured(scans: Sequence[Scan]) -> Iterator[bool]:
    """For each scan, whether its picture fits into the page."""
    used = 0
    for scan in scans:
        used += len(scan.record.picture or "")
        yield bool(scan.record.picture) and used <= PICTURE_BYTES


def write_qc(scans: Sequence[Scan], path: Path) -> None:
    """Write the page. Among scans with as many concerns, those furthest from the cohort's medians come first."""
    spreads = _spreads(scans)

    def badness(scan: Scan) -> tuple[int, int, float]:
        record = scan.record
        odd = [spreads[scan.view, one.name, one.unit].oddness(one.value) for one in record.measures]
        return record.concerns, record.empty_regions, max(odd, default=0.0)

    read = sorted((scan for scan in scans if scan.failure is None), key=badness, reverse=True)
    totals = Counter(scan.view for scan in read)
    notes = Counter((scan.view, note) for scan in read for note in scan.record.notes)
    shared = {key for key, count in notes.items() if count == totals[key[0]]}
    shown = [
        scan
        for scan in read
        if scan.record.concerns
        or scan.record.picture
        or scan.record.empty_regions
        or any((scan.view, note) not in shared for note in scan.record.notes)
    ]
    cards = list(zip(shown, _pictured(shown[:CARDS]), strict=False))
    write_page(
        path,
        "qc.html",
        scans=scans,
        failed=[scan for scan in scans if scan.failure is not None],
        concerned=sum(scan.record.concerns > 0 for scan in read),
        views={view: [scan for scan in scans if scan.view == view] for view in dict.fromkeys(s.view for s in scans)},
        spreads=list(spreads.values()),
        notes=notes.most_common(NOTES),
        more_notes=max(0, len(notes) - NOTES),
        cards=cards,
        lines=[scan for scan in shown[CARDS:] if scan.record.concerns],
        unlisted=sum(not scan.record.concerns for scan in shown[CARDS:]),
        unpictured=sum(bool(scan.record.picture) for scan in shown) - sum(pictured for _, pictured in cards),
        plain=len(read) - len(shown),
    )
