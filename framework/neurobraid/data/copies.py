"""Finds one scan or one row under two ids, even where a scan was saved in another format and differs by rounding."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import combinations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from neurobraid.cohort.table import Cohort
from neurobraid.contracts import Kind, Rows, chunks, mean_of
from neurobraid.data.dataset import Dataset
from neurobraid.data.loading import Readings
from neurobraid.data.views import AUXILIARY
from neurobraid.progress import say

MOST_COPIES = 100
SKETCH_SIZE = 128
FEWEST_VALUES = 24
"""With fewer values that stand out from its background, a scan can be close to a stranger's by chance."""
NEIGHBOUR = 4
"""Distances are judged against that to a visit's fourth nearest neighbour, which is hardly ever a copy too."""
CLOSENESS = 0.1
"""A copy is at most this share of that distance away."""
PICTURE_CLOSENESS = 0.25
"""JPEG loses more than rounding does."""
ROUNDING = 1e-4
"""Where scans vary in only a few directions, neighbours are close anyway, and only this share of the spread counts."""
MOST_EQUAL_ROWS = 3
"""More equal rows than this were filled in alike, as with each column's mean."""
RARE = 0.05
"""Only a value that at most this share of the rows have, or no other row, counts towards telling a copy."""


@cache
def _signs(size: int) -> tuple[Tensor, Tensor]:
    random = torch.Generator().manual_seed(0)
    return torch.randperm(size, generator=random), torch.randint(2, (size,), generator=random) * 2.0 - 1


def sketches(values: Rows, rows: Tensor, centre: Tensor) -> Tensor:
    """(n, 128) count sketches (Charikar et al. 2002) of the rows less the centre. They keep distances and angles."""
    order, signs = _signs(centre.numel())
    parts = []
    for chunk in chunks(values, rows):
        centred = (chunk - centre.nan_to_num()).nan_to_num()
        if centred.ndim == 3:  # A matrix's diagonal is a habit of the program that saved it.
            centred.diagonal(0, 1, 2).zero_()
        signed = centred.flatten(1)[:, order] * signs
        parts.append(functional.pad(signed, (0, -len(signs) % SKETCH_SIZE)).unflatten(1, (-1, SKETCH_SIZE)).sum(1))
    return torch.cat(parts) if parts else torch.zeros(0, SKETCH_SIZE)


def _distinctive(flat: Tensor) -> Tensor:
    """(B,) booleans. A 0 tells nothing about a person, and a 1, as in a binary matrix, little."""
    return ((flat != 0) & (flat != 1)).sum(1).maximum(flat.count_nonzero(1) // 4) >= FEWEST_VALUES


def _near_copies(values: Rows, rows: Tensor, closeness: float) -> Iterator[tuple[int, int]]:
    rows = rows[torch.cat([_distinctive(chunk.flatten(1)) for chunk in chunks(values, rows)])] if len(rows) else rows
    if len(rows) <= 2 * NEIGHBOUR:
        return
    points = sketches(values, rows, mean_of(values, rows)).double()
    points -= points.mean(0)
    nearest = [torch.cdist(part, points).topk(NEIGHBOUR + 1, largest=False) for part in points.split(512)]
    distances, neighbours = (torch.cat(parts) for parts in zip(*nearest, strict=True))
    usual, spread = distances[:, -1].median(), points.norm(dim=1).median()
    limit = ROUNDING * spread
    if usual > spread / 2:  # In a tight cluster, its members' own neighbours set the scale.
        limit = (closeness * distances[:, -1:].minimum(usual)).maximum(limit)
    for row, place in (distances <= limit).nonzero().tolist():
        yield int(rows[neighbours[row, place]]), int(rows[row])


def _equal_rows(dataset: Dataset) -> Iterator[tuple[int, int]]:
    """Visits that agree in all of the table's features, and in so many rare values that it is no accident."""
    names = [name for name, view in dataset.views.items() if view.reads_cells and name not in AUXILIARY]
    if not names:
        return
    count = len(dataset)
    table = torch.cat([dataset.inputs[name][torch.arange(count)].flatten(1) for name in names], 1).numpy()
    groups = defaultdict(list)
    for visit, row in enumerate(table):
        groups[row.tobytes()].append(visit)
    for group in (group for group in groups.values() if 1 < len(group) <= MOST_EQUAL_ROWS):
        row = table[group[0]]
        # A value that recurs along the row may be one fact in several columns, so it counts once.
        places = np.unique(row, return_index=True)[1]
        places = places[np.isfinite(row[places]) & (row[places] != 0) & (row[places] != 1)]
        shares = (table[:, places] == row[places]).mean(0)
        if count**2 * shares[shares <= max(RARE, len(group) / count)].prod() < 1e-3:
            yield from combinations(group, 2)


def _scan_copies(name: str, dataset: Dataset, readings: Readings) -> Iterator[tuple[int, int]]:
    rows, owners = dataset.present[name].nonzero()[:, 0], defaultdict(list)
    for visit in rows.tolist():
        owners[readings[visit, name].files].append(visit)
    yield from ((other, visit) for group in owners.values() for visit in group for other in group[:MOST_COPIES])
    closeness = PICTURE_CLOSENESS if dataset.shapes[name].kind is Kind.IMAGE else CLOSENESS
    yield from _near_copies(dataset.inputs[name], rows, closeness)


def find_copies(cohort: Cohort, dataset: Dataset, readings: Readings) -> list[tuple[int, int]]:
    """Pairs of visits that have one scan, or one row of features, under two ids. Each gets a warning in its record.

    Public cohorts hold a few. Many mean a slip in the table, and go to the cohort's problems.
    """
    found = [
        (min(pair), max(pair), name, f'view "{name}" is, or is nearly, the very same scan as that of')
        for name, view in dataset.views.items()
        if not view.reads_cells
        for pair in _scan_copies(name, dataset, readings)
    ]
    for first, second in _equal_rows(dataset):
        name = next(name for name, view in dataset.views.items() if view.reads_cells and (second, name) in readings)
        found.append((first, second, name, "features are the very same as those of"))
    pairs, lines = set(), {}
    for first, second, name, words in sorted(set(found)):
        if cohort.subjects[first] == cohort.subjects[second]:
            continue
        pairs.add((first, second))
        if (second, name) not in lines:
            lines[second, name] = f"{cohort.where(second)}: its {words} {cohort.subjects[first]}."
            readings[second, name].record.warnings.append(
                f"The {words} {cohort.subjects[first]}. Neither is trained on while the other is tested."
            )
    if len({visit for visit, _ in lines}) > min(MOST_COPIES, len(cohort) / 10):
        cohort.problems.add(*(f"{line} Give one person one id, or correct the row." for line in lines.values()))
    else:
        for line in lines.values():
            say(f"{line} Neither is trained on while the other is tested.")
    return sorted(pairs)
