"""``qc.html``: what was found and done while the scans were read, worst first by technical quality."""

import json
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from markupsafe import Markup
from scipy import stats

from neurobraid.evaluation.significance import ALPHA, holm
from neurobraid.quality import Measure
from neurobraid.report import cells, pages
from neurobraid.report.cells import Cell
from neurobraid.report.participants import outcome_groups
from neurobraid.report.records import Scan
from neurobraid.results.wording import counted, listed

CARDS = 1500
"""Scans that are shown in full. Further scans with a concern get one line each, and failures always do."""
PICTURE_BYTES = 30_000_000
NOTES = 40
NOTABLE_SDS = 2
"""A measure that is nearer than this to the cohort's median is not given as a reason."""
SD_PER_IQR = 1 / 1.35


def write_qc(
    scans: Sequence[Scan],
    path: Path,
    *,
    visits: pd.DataFrame | None = None,
    task: str = "classification",
    excluded: Sequence[str] = (),
) -> None:
    """Write the quality page.

    Args:
        scans: Every scan that was read, or that failed.
        path: The HTML file.
        visits: ``subject, visit, label`` (and ``event``) of every visit. With it, the page also lists the people who
            have no scan, and tests whether quality goes with the label.
        task: ``classification``, ``regression`` or ``survival``.
        excluded: The people whom the study leaves out already. The words that exclude one more keep them.
    """
    views = list(dict.fromkeys(scan.view for scan in scans))
    read = [scan for scan in scans if scan.failure is None]
    failed = [scan for scan in scans if scan.failure is not None]
    if visits is None:
        visits = pd.DataFrame([(scan.subject, scan.visit) for scan in scans], columns=["subject", "visit"])
        visits = visits.drop_duplicates()
    measures = _measures(read)
    links = _links_to_label(scans, measures, visits, task) if "label" in visits else []
    biased = {one["key"] for one in links if one["linked"]}
    outliers = _outliers(measures, biased)

    def badness(number: int) -> tuple[int, int, float]:
        record = read[number].record
        return record.concerns, record.empty_regions, outliers.get(number, (0.0, ""))[0]

    ranked = sorted(_worth_showing(read), key=badness, reverse=True)
    cards: list[dict[str, Any]] = [
        {"scan": read[number], "reason": _reason(read[number], outliers.get(number, (0.0, ""))), "pictured": pictured}
        for number, pictured in zip(ranked[:CARDS], _pictured(read[number] for number in ranked), strict=False)
    ]
    concerned = [scan for scan in read if scan.record.concerns]
    pages.write_page(
        path,
        "qc.html",
        views=views,
        scans=scans,
        failed=failed,
        concerned=concerned,
        tested=bool(links),
        linked=[one["title"] for one in links if one["linked"]],
        overview=[_overview(scans, views, len(visits)), *_spreads(measures), *_links_table(links), *_rules(read)],
        cards=cards,
        lines=[read[number] for number in ranked[CARDS:] if read[number].record.concerns],
        unpictured=sum(bool(scan.record.picture) for scan in read) - sum(card["pictured"] for card in cards),
        index=_index(scans, views, visits, [card["scan"] for card in cards]),
        excluded=list(dict.fromkeys(excluded)),
        words=lambda subjects: _exclusion([*excluded, *subjects]),
    )


def _exclusion(subjects: Iterable[str]) -> dict[str, str]:
    """The words that leave these people out, for the command line and for a study file."""
    names = json.dumps(list(dict.fromkeys(subjects)), ensure_ascii=False)
    return {"command": f"--exclude {shlex.quote(names)}", "file": f"exclude: {names}"}


def _measures(read: Sequence[Scan]) -> pd.DataFrame:
    """A row for each measure of each scan."""
    rows = [
        (number, scan.subject, scan.view, one.name, one.unit, one.value, one)
        for number, scan in enumerate(read)
        for one in scan.record.measures
    ]
    return pd.DataFrame(rows, columns=["scan", "subject", "view", "name", "unit", "value", "measure"])


def _outliers(measures: pd.DataFrame, biased: set[tuple[str, str]]) -> dict[int, tuple[float, str]]:
    """For each scan, its measure that lies the most robust SDs from the cohort's median on the bad side.

    A biological measure, or one that differs with the label, takes no part: it would put the patients first.
    """
    found: dict[int, tuple[float, str]] = {}
    for (view, name, _), rows in measures.groupby(["view", "name", "unit"], sort=False):
        example, values = rows["measure"].iloc[0], rows["value"].to_numpy()
        scale = stats.iqr(values) * SD_PER_IQR or values.std()
        if not example.technical or (view, name) in biased or np.ptp(values) == 0:
            continue
        for number, distance in zip(rows["scan"], (values - np.median(values)) / scale, strict=True):
            if not _on_the_good_side(example, distance) and abs(distance) > found.get(number, (0.0, ""))[0]:
                side = "above" if distance > 0 else "below"
                found[number] = abs(distance), f"{name} is {abs(distance):.1f} SD {side} the cohort's median."
    return found


def _on_the_good_side(measure: Measure, distance: float) -> bool:
    """More coverage than the others have is no fault, and nor is less motion."""
    if measure.high is None and measure.low is not None:
        return distance > 0
    return measure.low is None and measure.high is not None and distance < 0


def _worth_showing(read: Sequence[Scan]) -> Iterator[int]:
    """The numbers of the scans that have a picture, or anything that their view's other scans do not."""
    totals = Counter(scan.view for scan in read)
    notes = Counter((scan.view, note) for scan in read for note in scan.record.notes)
    for number, scan in enumerate(read):
        record = scan.record
        own_notes = any(notes[scan.view, note] < totals[scan.view] for note in record.notes)
        if record.concerns or record.picture or record.empty_regions or own_notes:
            yield number


def _reason(scan: Scan, outlier: tuple[float, str]) -> str:
    if scan.record.concerns:
        return f"It raised {counted(scan.record.concerns, 'concern')}."
    if scan.record.empty_regions:
        return f"It raised no concern, but has {counted(scan.record.empty_regions, 'empty region')}."
    distance, sentence = outlier
    if distance >= NOTABLE_SDS:
        return f"It raised no concern. {sentence}"
    return f"It raised no concern, and no technical measure is {NOTABLE_SDS} SD worse than the cohort's median."


def _pictured(scans: Iterable[Scan]) -> Iterator[bool]:
    """For each scan, whether its picture fits into the page."""
    used = 0
    for scan in scans:
        used += len(scan.record.picture or "")
        yield bool(scan.record.picture) and used <= PICTURE_BYTES


def _links_to_label(
    scans: Sequence[Scan], measures: pd.DataFrame, visits: pd.DataFrame, task: str
) -> list[dict[str, Any]]:
    """Tests, by person, of whether concerns, missing scans and technical measures differ between outcome groups."""
    first = visits.drop_duplicates("subject")
    groups = pd.Series(outcome_groups(first, task), index=first["subject"].to_numpy()).dropna()
    visits_of = visits["subject"].value_counts()
    variables = {}
    for view in dict.fromkeys(scan.view for scan in scans):
        own = [scan for scan in scans if scan.view == view]
        poor = pd.Series([bool(scan.failure or scan.record.concerns) for scan in own])
        by_person = poor.groupby([scan.subject for scan in own])
        variables[view, "a concern or a failure"] = by_person.any()
        variables[view, "a missing scan"] = by_person.size().reindex(visits_of.index, fill_value=0) < visits_of
    for (view, name), rows in measures.groupby(["view", "name"], sort=False):
        if rows["measure"].iloc[0].technical:
            variables[view, name] = rows.groupby("subject")["value"].mean()

    found: list[dict[str, Any]] = []
    for key, values in variables.items():
        samples = {str(name): values[values.index.isin(groups.index[groups == name])] for name in groups.cat.categories}
        filled = [sample for sample in samples.values() if len(sample)]
        if len(filled) > 1 and pd.concat(filled).nunique() > 1:
            found.append({"key": key, "title": ": ".join(key), "samples": samples, "p": _difference_p(filled)})
    adjusted = holm({one["title"]: one["p"] for one in found})
    return [one | {"p": adjusted[one["title"]], "linked": adjusted[one["title"]] < ALPHA} for one in found]


def _difference_p(samples: Sequence[pd.Series]) -> float:
    if samples[0].dtype != bool:
        return float(stats.kruskal(*samples).pvalue)
    counts = [(sample.sum(), (~sample).sum()) for sample in samples]
    test = stats.fisher_exact if len(counts) == 2 else stats.chi2_contingency
    return float(test(counts).pvalue)


def _links_table(links: Sequence[dict[str, Any]]) -> list[Markup]:
    if not links:
        return []
    rows = []
    for one in links:
        samples = list(one["samples"].values())
        if samples[0].dtype == bool:
            summaries = [cells.share(int(sample.sum()), len(sample)) for sample in samples]
        else:
            medians = [sample.median() for sample in samples]
            summaries = [cells.number(median, cells.decimals(medians)) for median in medians]
        rows.append([one["title"], *summaries, cells.p_value(one["p"])._replace(look="bad" if one["linked"] else "")])
    about = (
        "People with the finding, or the median of a measure. The tests are Fisher's, the chi-squared test, or Kruskal "
        "and Wallis's, with Holm's adjustment. What is the same for everyone is left out."
    )
    return [
        pages.table("Does quality go with the label?", ["Finding", *links[0]["samples"], "Adjusted p"], rows, about)
    ]


def _overview(scans: Sequence[Scan], views: Sequence[str], visits: int) -> Markup:
    rows = []
    for view in views:
        own = [scan for scan in scans if scan.view == view]
        records = [scan.record for scan in own if scan.failure is None]
        concerned, empty = sum(one.concerns > 0 for one in records), sum(one.empty_regions > 0 for one in records)
        counts = len(records), max(0, visits - len(own)), len(own) - len(records), concerned, empty
        rows.append([view, *map(cells.count, counts)])
    return pages.table("Each view", ["View", "Read", "Missing", "Failed", "With a concern", "With empty regions"], rows)


def _spreads(measures: pd.DataFrame) -> list[Markup]:
    rows = []
    for (view, name, unit), some in measures.groupby(["view", "name", "unit"], sort=False):
        example, (least, median, most) = some["measure"].iloc[0], some["value"].quantile([0, 0.5, 1])
        places, outside = cells.decimals([least, most]), sum(not one.plausible for one in some["measure"])
        title = f"{view}: {name} ({unit})" if unit else f"{view}: {name}"
        judged = example.technical and cells.expected(example)
        rows.append(
            [
                Cell(title, "" if example.technical else "biological, so it ranks no scan", look="text"),
                cells.number(median, places),
                Cell(cells.span(least, most, places)),
                Cell(cells.expected(example) if judged else ""),
                Cell(f"{outside:,} of {len(some):,}" if judged else "", look="bad" if judged and outside else ""),
            ]
        )
    header = ["Measure", "Median", "Range", "Expected", "Outside it"]
    return [pages.table("Measures across the cohort", header, rows)] if rows else []


def _rules(read: Sequence[Scan]) -> list[Markup]:
    notes = Counter((scan.view, note) for scan in read for note in scan.record.notes)
    rows = [[view, note, cells.count(count)] for (view, note), count in notes.most_common(NOTES)]
    about = f"The most frequent. A further {len(notes) - NOTES:,} are not tallied here." if len(notes) > NOTES else ""
    return [pages.table("Rules and repairs", ["View", "What was done", "Scans"], rows, about)] if rows else []


def _index(
    scans: Sequence[Scan], views: Sequence[str], visits: pd.DataFrame, shown: Sequence[Scan]
) -> list[dict[str, Any]]:
    """Every visit in the cohort's order: a link to each of its cards, and what it lacks."""
    ranks = {id(scan): rank for rank, scan in enumerate(shown, 1)}
    own: dict[tuple[str, str], list[Scan]] = {key: [] for key in zip(visits["subject"], visits["visit"], strict=True)}
    for scan in scans:
        own.setdefault((scan.subject, scan.visit), []).append(scan)
    return [
        {
            "subject": subject,
            "visit": visit,
            "cards": [(scan, ranks[id(scan)]) for scan in some if id(scan) in ranks],
            "failed": listed(scan.view for scan in some if scan.failure),
            "missing": listed(view for view in views if all(scan.view != view for scan in some)),
        }
        for (subject, visit), some in own.items()
    ]
