"""Reads every visit's views, through the cache, and checks that they agree in shape."""

import errno
import json
import shlex
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import torch

from neurobraid import quality
from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, Rows, Shape
from neurobraid.data import cache
from neurobraid.data.views import Source, View
from neurobraid.data.visits import DiskRows, Visits, zeros
from neurobraid.data.workers import Workers
from neurobraid.errors import InputError
from neurobraid.progress import counted, say

DOOMED_SECONDS = 15
"""When the table has faults already, files are checked for this long before everything is reported."""


@dataclass
class Reading:
    """The outcome for one visit's view."""

    record: quality.Record
    failure: str | None = None
    content: str = ""
    """A digest of the values."""
    files: str = ""
    """A digest of the files, for a view that is read from files."""

    @property
    def marks(self) -> tuple[str, ...]:
        """By these a scan is known again, whether it was saved anew or is read with other settings."""
        return (self.files, self.content) if self.files else ()


@dataclass
class Extraction:
    inputs: dict[str, Rows] = field(default_factory=dict)
    present: dict[str, torch.Tensor] = field(default_factory=dict)
    shapes: dict[str, Shape] = field(default_factory=dict)
    readings: dict[tuple[int, str], Reading] = field(default_factory=dict)
    """By visit and view."""

    @property
    def digest(self) -> str:
        """Of every value that was read."""
        return cache.digest([(key, reading.content) for key, reading in sorted(self.readings.items())])

    def marks(self, visit: int) -> list[str]:
        readings = (self.readings.get((visit, view)) for view in self.inputs)
        return [mark for reading in readings if reading for mark in reading.marks]

    def visits(self, cohort: Cohort, labels: torch.Tensor, sites: Sequence[str], known_sites: Sequence[str]) -> Visits:
        numbers = {site: number for number, site in enumerate(known_sites)}
        coded = torch.tensor([numbers.get(site, -1) for site in sites])
        return Visits(self.inputs, self.present, labels, torch.from_numpy(cohort.people), coded)


def read_one(view: View, key: str, source: Source, store: cache.Cache) -> tuple[Reading, cache.Entry | None]:
    """Cells are quick to read and are a patient's own row, so they are not cached."""
    with quality.recording() as record:
        try:
            if isinstance(source, Mapping):
                entry = _entry(view, source, record)
                return Reading(record, content=cache.values_digest(entry.values)), entry
            files = cache.source_files(view, source if isinstance(source, tuple) else [source])
            key = cache.digest(key, files)
            found = store.load(key)
            entry = found or _entry(view, source, record)
        except InputError as error:
            return Reading(record, " ".join(error.lines)), None
        except OSError as error:
            if error.errno != errno.EACCES:
                raise
            return Reading(record, "a file cannot be read. Check its permissions."), None
        except Exception as error:
            error.add_note(f'This happened in the modality "{view.modality_name}", on {source}.')
            raise
    if found is None:
        store.store(key, entry)
    contents = cache.digest(sorted(content for _, content in files))
    return Reading(entry.record, content=cache.values_digest(entry.values), files=contents), entry


def _entry(view: View, source: Source, record: quality.Record) -> cache.Entry:
    values = view.read(source)
    return cache.Entry(values.as_tensor(), tuple(map(str, values.meta["names"])), record)


@dataclass
class _Pile:
    """The visits whose view has one shape."""

    values: torch.Tensor | DiskRows
    by_names: dict[tuple[str, ...], list[int]] = field(default_factory=lambda: defaultdict(list))

    @property
    def visits(self) -> list[int]:
        return list(chain(*self.by_names.values()))


def extract(
    cohort: Cohort,
    views: Sequence[View],
    store: cache.Cache,
    workers: Workers,
    scratch: Path,
    expected: Mapping[str, Shape] | None = None,
) -> Extraction:
    """Each failure goes to the cohort's problems. Without ``expected`` shapes, the most common one is right."""
    sources = {view.name: cohort.sources(view) for view in views}
    keys = {view.name: cache.view_key(view) for view in views}
    wanted = [(visit, view) for visit in range(len(cohort)) for view in views if sources[view.name][visit] is not None]
    wanted.sort(key=lambda job: job[1].modality.reads != "cells")
    jobs = [(view, keys[view.name], sources[view.name][visit], store) for visit, view in wanted]
    light = sum(view.modality.reads == "cells" for _, view in wanted)
    doomed, start = bool(cohort.problems.lines), time.monotonic()
    results = chain(
        Workers(1).map(read_one, jobs[:light]), (Workers(1) if doomed else workers).map(read_one, jobs[light:])
    )

    extraction = Extraction()
    piles: dict[str, dict[tuple[int, ...], _Pile]] = {view.name: {} for view in views}
    for (visit, view), (reading, entry) in zip(wanted, counted(results, len(jobs), "Reading"), strict=True):
        extraction.readings[visit, view.name] = reading
        if entry is not None:
            if (size := tuple(entry.values.shape)) not in piles[view.name]:
                piles[view.name][size] = _Pile(zeros((len(cohort), *size), scratch))
            piles[view.name][size].values[torch.tensor([visit])] = entry.values[None]
            piles[view.name][size].by_names[entry.names].append(visit)
        if doomed and time.monotonic() - start > DOOMED_SECONDS:
            say(f"The table has faults, so {len(jobs) - len(extraction.readings)} files are not checked yet.")
            break
    for view in views:
        _settle(extraction, view, piles[view.name], len(cohort), (expected or {}).get(view.name))
    _report_failures(extraction, cohort, views)
    return extraction


def _settle(
    extraction: Extraction, view: View, piles: dict[tuple[int, ...], _Pile], count: int, shape: Shape | None
) -> None:
    """Keep the right shape's pile, and fail the visits that differ from it."""
    others = "the bundle was trained on" if shape else "the others have"
    if shape is None:
        if not piles:
            return
        size = max(piles, key=lambda size: len(piles[size].visits))
        by_names = piles[size].by_names
        shape = Shape(view.kind, size, max(by_names, key=lambda names: len(by_names[names]) * bool(names)))
    present = torch.zeros(count, dtype=torch.bool)
    for size, pile in piles.items():
        for names, visits in pile.by_names.items():
            failure = None
            if size != shape.size:
                found, right = (" x ".join(map(str, numbers)) for numbers in (size, shape.size))
                failure = f"its shape is {found}, but {others} {right}. Use one atlas and layout for everyone."
            elif odd := [pair for pair in zip(names, shape.names, strict=False) if pair[0] != pair[1]]:
                what = "region" if shape.kind is Kind.MATRIX else "feature"
                failure = f'it has the {what} "{odd[0][0]}" where {others} "{odd[0][1]}". Use one order for everyone.'
            present[visits] = failure is None
            for visit in visits:
                extraction.readings[visit, view.name].failure = failure
    absent = torch.zeros(()).expand(count, *shape.size)
    extraction.inputs[view.name] = piles[shape.size].values if shape.size in piles else absent
    extraction.present[view.name], extraction.shapes[view.name] = present, shape


def _report_failures(extraction: Extraction, cohort: Cohort, views: Sequence[View]) -> None:
    failed: dict[str, None] = {}
    for view in views:
        cells = cohort.cells(view.columns[0])
        for visit in range(len(cohort)):
            if (reading := extraction.readings.get((visit, view.name))) and reading.failure:
                file = "" if view.modality.reads == "cells" else f"{cells[visit]}: "
                cohort.problems.add(f"{cohort.where(visit, view.columns)}: {file}{reading.failure}")
                failed[cohort.subjects[visit]] = None
    if failed:
        names = shlex.quote(json.dumps([*cohort.exclude, *failed], ensure_ascii=False))
        cohort.problems.advice = f"What was read is cached. To go on without these subjects, add: --exclude {names}"
