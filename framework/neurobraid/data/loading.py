"""Reads every visit's views into a dataset, and checks that they agree."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from neurobraid.cohort.arrays import IN_MEMORY
from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, Rows, Shape
from neurobraid.data import cache
from neurobraid.data.dataset import Dataset
from neurobraid.data.reading import Reading, identify, read_entry
from neurobraid.data.sources import anatomy_of, sources_of
from neurobraid.data.storage import Storage, zeros
from neurobraid.data.views import Source, View
from neurobraid.data.workers import Workers
from neurobraid.progress import counted, say

Readings = dict[tuple[int, str], Reading]
"""By visit and view."""
DOOMED_SECONDS = 15
"""When the table has faults already, files are checked for this long before everything is reported."""
MOST_LINES_ALIKE = 10
"""Where more readings than this all fail in one way, such as for an atlas, one line says so."""
WORTH_PROCESSES = 64
"""Scans to read. A worker process spends several seconds on imports, so fewer are read in this process."""


@dataclass
class _Pile:
    """The visits whose view has one size."""

    values: dict[str, Storage]
    """The view's, and its built forms'."""
    visits: dict[Shape, list[int]] = field(default_factory=lambda: defaultdict(list))


_Piles = dict[tuple[int, ...], _Pile]
"""One view's, by size."""


def load_dataset(
    cohort: Cohort,
    views: Sequence[View],
    cache_dir: Path | None,
    workers: Workers,
    scratch: Path,
    expected: Mapping[str, Shape] | None = None,
) -> tuple[Dataset, Readings]:
    """A dataset with no labels or sites yet, and what became of each reading. Failures go to the cohort's problems.

    Args:
        cohort: The visits.
        views: A view that nobody has is left out, unless it is ``expected``.
        cache_dir: None keeps the cache in memory.
        workers: For the scans that the cache lacks.
        scratch: For values that are too large for memory.
        expected: A trained bundle's shapes. Without them, each view's most common shape is right.
    """
    readings: Readings = {}
    piles: dict[str, _Piles] = {view.name: {} for view in views}
    for visit, name, reading, entry in _entries(cohort, views, cache_dir, workers):
        readings[visit, name] = reading
        if entry is None:
            continue
        reading.record, reading.content = entry.record, cache.values_digest(entry.values)
        tensors = {name: entry.values, **entry.forms}
        if entry.shape.size not in piles[name]:
            room = {key: zeros((len(cohort), *values.shape), scratch) for key, values in tensors.items()}
            piles[name][entry.shape.size] = _Pile(room)
        pile = piles[name][entry.shape.size]
        pile.visits[entry.shape].append(visit)
        for key, values in tensors.items():
            pile.values[key][torch.tensor([visit])] = values[None]

    inputs: dict[str, Rows] = {}
    present, shapes, trained = {}, {}, expected or {}
    for view in views:
        shape = trained.get(view.name) or _commonest(piles[view.name])
        if shape is None:
            continue
        has = torch.zeros(len(cohort), dtype=torch.bool)
        others = "the bundle was trained on" if view.name in trained else "the others have"
        for pile in piles[view.name].values():
            for found, visits in pile.visits.items():
                failure = _mismatch(found, shape, others)
                has[visits] = failure is None
                for visit in visits:
                    readings[visit, view.name].failure = failure
        for key, rows in _stored(view, piles[view.name], {**trained, view.name: shape}, len(cohort)).items():
            is_vector_form = key != view.name and len(rows.shape) == 2
            inputs[key], present[key] = rows, has
            shapes[key] = replace(shape, kind=Kind.VECTOR, size=tuple(rows.shape[1:])) if is_vector_form else shape

    if expected is None:
        _refuse_mixed_traits(readings, views)
    report_failures(readings, cohort, views)
    people = torch.from_numpy(cohort.people)
    no_labels, no_sites = torch.zeros_like(people), torch.full_like(people, -1)
    by_name = {view.name: view for view in views if view.name in shapes}
    return Dataset(inputs, present, shapes, no_labels, people, no_sites, views=by_name, scratch=scratch), readings


def _stored(view: View, piles: _Piles, shapes: Mapping[str, Shape], visits: int) -> Mapping[str, Rows]:
    """The values of a view and of its built forms. They are zeros where no visit has the view in its right size."""
    size = shapes[view.name].size
    if size in piles:
        return piles[size].values
    keys = [key for key in (view.name, *view.forms) if key in shapes]
    return {key: torch.zeros(()).expand(visits, *shapes[key].size) for key in keys}


def _entries(
    cohort: Cohort, views: Sequence[View], cache_dir: Path | None, workers: Workers
) -> Iterator[tuple[int, str, Reading, cache.Entry | None]]:
    """Cells and cached scans first, then the scans that have to be read."""
    wanted: list[tuple[int, View, Source]] = []
    for view in (view.within(cache_dir=cache_dir) for view in views):
        for visit, (source, anatomy) in enumerate(zip(sources_of(cohort, view), anatomy_of(cohort, view), strict=True)):
            if source is not None:
                wanted.append((visit, view.within(anatomy=anatomy) if anatomy else view, source))
    keys = {view.name: "" if view.reads_cells else cache.view_key(view) for view in views}
    deadline = time.monotonic() + (DOOMED_SECONDS if cohort.problems.lines else float("inf"))
    unread = []
    for visit, view, source in counted(wanted, len(wanted), "Checking"):
        if view.reads_cells:
            yield visit, view.name, *read_entry(view, source)
            continue
        reading = identify(view, keys[view.name], source)
        entry = None if reading.failure else cache.load(cache_dir, reading.key)
        if entry or reading.failure:
            yield visit, view.name, reading, entry
        else:
            unread.append((visit, view, source, reading))

    scans = sum(
        view.modality.output_kind() is not Kind.MATRIX and not _is_array(source) for _, view, source, _ in unread
    )
    workers = Workers(1) if cohort.problems.lines else workers
    jobs = [(view, source) for _, view, source, _ in unread]
    # No other process can import a transform that a notebook defines.
    worthwhile = scans >= WORTH_PROCESSES and not any("__main__." in str(view.transform) for view in views)
    results = counted(workers.map(read_entry, jobs, worthwhile=worthwhile), len(jobs), "Reading")
    for done, ((visit, view, _, known), (reading, entry)) in enumerate(zip(unread, results, strict=True), 1):
        if entry is not None:
            cache.store(cache_dir, known.key, entry)
        yield visit, view.name, replace(reading, files=known.files), entry
        if time.monotonic() > deadline:
            say(f"The table has faults, so {len(jobs) - done} files are not checked yet.")
            return


def _is_array(source: Source) -> bool:
    """Whether it is a file of numbers that takes about a millisecond to read."""
    return any(str(path).endswith((".npy", ".npz")) for path in (source if isinstance(source, tuple) else [source]))


def _commonest(piles: _Piles) -> Shape | None:
    """The most common size, with its most common names."""
    if not piles:
        return None
    visits = max(piles.values(), key=lambda pile: sum(map(len, pile.visits.values()))).visits
    return max(visits, key=lambda shape: (bool(shape.names), len(visits[shape]), -min(visits[shape])))


def _mismatch(found: Shape, right: Shape, others: str) -> str | None:
    if found.size != right.size:
        sizes = [" x ".join(map(str, shape.size)) for shape in (found, right)]
        return f"its shape is {sizes[0]}, but {others} {sizes[1]}. Use one atlas and layout for everyone."
    for name, right_name in zip(found.names, right.names, strict=False):
        if name != right_name:
            what = "region" if right.kind is Kind.MATRIX else "feature"
            return f'it has the {what} "{name}" where {others} "{right_name}". Use one order for everyone.'
    return None


def usual_traits(readings: Readings, view: str) -> dict[str, str]:
    """The most common value of each trait, such as the tracer, among a view's scans."""
    counts = Counter(
        trait
        for (_, name), reading in sorted(readings.items())
        if name == view
        for trait in reading.record.traits.items()
    )
    return dict(trait for trait, _ in reversed(counts.most_common()))


def _refuse_mixed_traits(readings: Readings, views: Sequence[View]) -> None:
    usual = {view.name: usual_traits(readings, view.name) for view in views}
    for (_, view), reading in readings.items():
        for trait, value in reading.record.traits.items():
            if value != usual[view][trait] and not reading.failure:
                reading.failure = (
                    f"its {trait} is {value}, but the others have {usual[view][trait]}. One view holds one kind: "
                    "give each a column and a view of its own, or leave the cell empty."
                )


def report_failures(readings: Readings, cohort: Cohort, views: Sequence[View]) -> None:
    """Add a line to the cohort's problems for each reading that failed, and say how to go on without them."""
    failed = []
    for view in views:
        cells = cohort.cells(view.columns[0])
        failures = {visit: reading.failure for (visit, name), reading in sorted(readings.items()) if name == view.name}
        shared = set(failures.values())
        if len(failures) > MOST_LINES_ALIKE and len(shared) == 1 and None not in shared:
            cohort.problems.add(f"{cohort.where(-1, view.columns)}, all {len(failures)} visits: {shared.pop()}")
            continue
        for visit, failure in failures.items():
            if failure:
                file = "" if view.reads_cells or Path(cells[visit]).stem == IN_MEMORY else f"{cells[visit]}: "
                cohort.problems.add(f"{cohort.where(visit, view.columns)}: {file}{failure}")
                failed.append(visit)
    cohort.suggest_excluding(failed)
