"""How a bundle knows the visits that it was trained on, so that they never pass as a test of it.

It keeps hashes alone. A scan is known by its files, by its values, and by a coarse sketch that survives saving in
another format. A row of a table or of regional values is known by short hashes of its values, exact and coarse.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import ceil, log2

import numpy as np
import torch
from scipy.stats import binom

from neurobraid.contracts import Kind
from neurobraid.data.copies import sketches
from neurobraid.data.dataset import Dataset
from neurobraid.data.loading import Readings
from neurobraid.training.estimator import Estimator

SPARE_BITS = 20
"""A new row matches one of the training rows' hashes by chance once in 2 ** 20."""
HIDDEN_BITS = 6
"""A row is hashed only if it holds this much more than its hash, so guessing gives 64 false rows for a true one."""
ID_BITS, VALUE_CODES = 48, 4
SAME_WITHIN_BITS = 6
"""Of a sketch's 128. A copy that differs by rounding changes one or two."""
SAME_PICTURE_WITHIN_BITS = 10
"""JPEG changes more."""
STRANGERS_BITS = 20
"""Sketches are kept only where different training people are at least this far apart."""
COARSE_COLUMNS = 16
STRANGERS_COLUMNS = 3
"""Coarse rows are kept only where different training people differ in at least this many columns."""


def salted(salt: str, mark: str, bits: int = 96) -> str:
    """A hash in hexadecimal digits."""
    return hashlib.sha256(f"{salt}{mark}".encode()).hexdigest()[: ceil(bits / 4)]


def scan_marks(readings: Readings, visits: int, salt: str) -> list[set[str]]:
    """For each visit, the hashes of its scans."""
    marks: list[set[str]] = [set() for _ in range(visits)]
    for (visit, _), reading in readings.items():
        marks[visit].update(salted(salt, mark) for mark in reading.marks)
    return marks


def _row_texts(dataset: Dataset, views: Sequence[str], readings: Readings) -> list[str]:
    tables = [name for name in views if dataset.views[name].reads_cells]
    found = ([readings.get((visit, name)) for name in tables] for visit in range(len(dataset)))
    return [",".join(one.content if one else "" for one in row) if any(row) else "" for row in found]


def _coarse_rows(estimator: Estimator, dataset: Dataset) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    """For each vector view: its visits, and their first columns in steps of half a standard deviation.

    These stay the same where a table was saved again with fewer decimals, or a scan in another format.
    """
    for name in estimator.scored_on(dataset):
        step = estimator.parts.preprocessing.steps[name].standardise
        if step is not None and dataset.shapes[name].kind is Kind.VECTOR:
            rows, columns = dataset.present[name].nonzero()[:, 0], step.gain.nonzero()[:COARSE_COLUMNS, 0]
            yield name, rows, (2 * step(dataset.inputs[name][rows])[:, columns]).round().long()


def _strangers_differ(codes: torch.Tensor, people: torch.Tensor, least: int) -> bool:
    """Whether nearly every row differs from every other person's in this many places."""
    codes, people = codes[:2000].float(), people[:2000]
    apart = torch.cdist(codes, codes, p=0).masked_fill(people[:, None] == people, torch.inf)
    return len(people.unique()) > 1 and bool(apart.amin(1).quantile(0.05, interpolation="higher") >= least)


def row_marks(
    estimator: Estimator, dataset: Dataset, readings: Readings, subjects: Sequence[str], salt: str
) -> list[str]:
    """Hashes of the training rows, each of which holds less information than its row, so that none can be recovered.

    A row that holds too little for a hash of its own is known by its id's hash, and two bits of its values'.
    """
    views, count = estimator.scored_on(dataset), len(dataset)
    bits = ceil(log2(count)) + SPARE_BITS
    texts, marks = _row_texts(dataset, views, readings), set[str]()
    tables = [dataset.inputs[name][torch.arange(count)] for name in views if dataset.views[name].reads_cells]
    if tables and _information(torch.cat(tables, 1)) >= bits + HIDDEN_BITS:
        owners = Counter(text for _, text in set(zip(subjects, texts, strict=True)))
        sparse = torch.cat(tables, 1).isnan().float().mean(1) > 0.5
        marks = {text for text, few in zip(texts, sparse, strict=True) if text and not few and owners[text] == 1}
    by_id = {
        _with_id(salt, subject, text)
        for subject, text in zip(subjects, texts, strict=True)
        if text and text not in marks
    }
    for name, rows, steps in _coarse_rows(estimator, dataset):
        if _information(steps) >= bits + HIDDEN_BITS and _strangers_differ(
            steps, dataset.people[rows], STRANGERS_COLUMNS
        ):
            marks.update(f"{name}{row}" for row in steps.tolist() if np.count_nonzero(row) >= STRANGERS_COLUMNS)
    return sorted(by_id.union(salted(salt, mark, bits) for mark in marks))


def _with_id(salt: str, subject: str, text: str) -> str:
    return f"{salted(salt, subject, ID_BITS)}:{int(salted(salt, f'{subject}:{text}'), 16) % VALUE_CODES}"


def _information(table: torch.Tensor) -> float:
    """In bits, from the chance that two people share each column's value, as if the columns were independent."""
    pairs, bits = len(table) * (len(table) - 1), 0.0
    for column in table.double().nan_to_num(torch.inf).T if pairs else ():
        sizes = column.unique(return_counts=True)[1]
        bits -= log2(max(2, int((sizes * (sizes - 1)).sum())) / pairs)
    return bits


def seen_rows(
    stored: Sequence[str],
    estimator: Estimator,
    dataset: Dataset,
    readings: Readings,
    subjects: Sequence[str],
    salt: str,
) -> np.ndarray:
    """(N,) booleans. Matches count only if there are more than chance gives."""
    seen, known = np.zeros(len(dataset), dtype=bool), set(stored)
    if not known:
        return seen
    texts = _row_texts(dataset, estimator.scored_on(dataset), readings)
    marks = [[text] if text else [] for text in texts]
    for name, rows, steps in _coarse_rows(estimator, dataset):
        for visit, row in zip(rows.tolist(), steps.tolist(), strict=True):
            marks[visit].append(f"{name}{row}")
    for digits, count in Counter(len(mark) for mark in known if ":" not in mark).items():
        matches = np.array([any(salted(salt, mark, 4 * digits) in known for mark in each) for each in marks])
        seen |= matches & _beyond_chance(matches.sum(), sum(map(len, marks)), count / 16**digits)

    by_id = [_with_id(salt, subject, text) for subject, text in zip(subjects, texts, strict=True)]
    matches, ids = np.array([mark in known for mark in by_id]), Counter(mark.partition(":")[0] for mark in known)
    chances = [ids[mark.partition(":")[0]] / VALUE_CODES for mark in by_id if ids[mark.partition(":")[0]]]
    if chances and _beyond_chance(matches.sum(), len(chances), float(np.mean(chances))):
        seen |= matches
    return seen


def _beyond_chance(matches: int, trials: int, chance: float) -> bool:
    return bool(binom.sf(matches - 1, trials, chance) < 1e-3)


def _signs(estimator: Estimator, dataset: Dataset) -> Iterator[tuple[str, torch.Tensor, torch.Tensor]]:
    """For each scanned view: its visits, and their (n, 128) signs of a sketch round the training mean."""
    prepared = estimator.prepared(dataset)
    for name in (name for name in estimator.scored_on(dataset) if not dataset.views[name].reads_cells):
        rows, mean = dataset.present[name].nonzero()[:, 0], estimator.parts.preprocessing.steps[name].typical.mean
        yield name, rows, sketches(prepared.inputs[name], rows, mean).gt(0).float()


def scan_sketches(estimator: Estimator, dataset: Dataset) -> dict[str, list[str]]:
    """For each view whose sketches tell people apart, those of the training scans, in hexadecimal and out of order."""
    found = {}
    for name, rows, signs in _signs(estimator, dataset):
        if _strangers_differ(signs, dataset.people[rows], STRANGERS_BITS):
            found[name] = sorted(np.packbits(row.bool().numpy()).tobytes().hex() for row in signs)
    return found


def seen_scans(stored: Mapping[str, Sequence[str]], estimator: Estimator, dataset: Dataset) -> np.ndarray:
    """(N,) booleans: the visits with a scan whose sketch is nearly a training scan's."""
    seen = np.zeros(len(dataset), dtype=bool)
    for name, rows, signs in _signs(estimator, dataset) if stored else ():
        if name in stored and len(rows):
            bits = np.unpackbits(np.frombuffer(bytes.fromhex("".join(stored[name])), dtype=np.uint8))
            known = torch.from_numpy(bits).float().view(-1, signs.shape[1])
            nearest = torch.cat([torch.cdist(part, known).amin(1).square() for part in signs.split(1024)])
            within = SAME_PICTURE_WITHIN_BITS if dataset.shapes[name].kind is Kind.IMAGE else SAME_WITHIN_BITS
            seen[rows[nearest < within + 0.5].numpy()] = True
    return seen
