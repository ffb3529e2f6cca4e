"""Splits by person, stratified by class. A person's visits never straddle one."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neurobraid.errors import InputError
from neurobraid.tables.categories import ordered

VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Split:
    """Row numbers of the cohort. The fit on everyone has no test rows."""

    repeat: int
    name: str
    seed: int
    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    @property
    def fitted(self) -> np.ndarray:
        return np.union1d(self.training, self.validation)


@dataclass(frozen=True)
class Splitter:
    people: np.ndarray
    labels: np.ndarray
    scorable: np.ndarray
    """For each visit: its person's number, its class number, and whether it has a view that the model scores."""
    classes: Sequence[str]
    seed: int
    copies: Sequence[tuple[int, int]] = ()
    """Pairs of visits with different ids and the very same scan. One is never trained on while the other is tested."""

    def by_count(self, folds: int, repeat: int) -> list[Split]:
        everyone = np.arange(len(self.people))
        self._require(everyone, max(folds, 3), f"{folds} folds need", 'Lower "folds", or merge or exclude the class.')
        fold_of = np.empty(self.people.max() + 1, dtype=np.int64)
        dealt = np.concatenate(self._strata(everyone, self._seed(repeat)))
        fold_of[dealt] = np.arange(len(dealt)) % folds
        return [self._split(repeat, number, str(number), fold_of[self.people] == number) for number in range(folds)]

    def by_column(self, cells: Sequence[str], repeat: int) -> list[Split]:
        names = ordered(cells)
        if len(names) < 2:
            raise InputError("the column holds one value, which leaves nobody to train on. Give a number of folds.")
        return [self._split(repeat, number, name, np.array(cells) == name) for number, name in enumerate(names)]

    def by_shares(self, shares: Sequence[float], repeat: int) -> list[Split]:
        """One split into training, validation and test."""
        everyone = np.arange(len(self.people))
        self._require(everyone, 3, "a split needs", "Merge or exclude the class.")
        rest, test = self._set_aside(everyone, shares[2] / sum(shares), self._seed(repeat), keep=2)
        rest, seed = self._without_copies(rest, test), self._seed(repeat, 0)
        return [Split(repeat, "0", seed, *self._set_aside(rest, shares[1] / sum(shares[:2]), seed), test)]

    def everyone(self) -> Split:
        return self._split(0, len(self.people), "final", np.zeros(len(self.people), dtype=bool))

    def _seed(self, *path: int) -> int:
        return int(np.random.SeedSequence(self.seed, spawn_key=path).generate_state(1)[0])

    def _split(self, repeat: int, number: int, name: str, test: np.ndarray) -> Split:
        rest, seed = self._without_copies(np.flatnonzero(~test), np.flatnonzero(test)), self._seed(repeat, number)
        self._require(rest, 2, f'training for fold "{name}" needs', "Use other folds, or merge or exclude the class.")
        return Split(repeat, name, seed, *self._set_aside(rest, VALIDATION_SHARE, seed), np.flatnonzero(test))

    def _without_copies(self, rest: np.ndarray, test: np.ndarray) -> np.ndarray:
        pairs = self.people[np.array(self.copies, dtype=np.int64).reshape(-1, 2)]
        return rest[~np.isin(self.people[rest], pairs[np.isin(pairs, self.people[test]).any(1)])]

    def _strata(self, rows: np.ndarray, seed: int) -> list[np.ndarray]:
        """Shuffled people: one array for each class, and a last one for those who cannot be scored.

        A person whose diagnosis changes counts under that of their first visit that can be scored.
        """
        rows = rows[np.argsort(~self.scorable[rows], kind="stable")]
        people, first = np.unique(self.people[rows], return_index=True)
        stratum = np.where(self.scorable[rows[first]], self.labels[rows[first]], len(self.classes))
        random = np.random.default_rng(seed)
        return [random.permutation(people[stratum == number]) for number in range(len(self.classes) + 1)]

    def _set_aside(self, rows: np.ndarray, share: float, seed: int, keep: int = 1) -> tuple[np.ndarray, np.ndarray]:
        strata = self._strata(rows, seed)[:-1]
        chosen = [people[: min(max(1, round(share * len(people))), len(people) - keep)] for people in strata]
        aside = np.isin(self.people[rows], np.concatenate(chosen))
        return rows[~aside], rows[aside]

    def _require(self, rows: np.ndarray, least: int, need: str, remedy: str) -> None:
        counts = zip(self.classes, map(len, self._strata(rows, 0)), strict=False)
        lines = [
            f'the class "{name}" is too small: {need} at least {least} of its people who can be scored, '
            f"and there {'is' if count == 1 else 'are'} {count}. {remedy}"
            for name, count in counts
            if count < least
        ]
        if lines:
            raise InputError(*lines)
