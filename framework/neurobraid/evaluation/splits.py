"""Stratified splits by person. A person's visits never straddle one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from neurobraid.errors import InputError
from neurobraid.tables.categories import ordered

VALIDATION_SHARE = 0.2


class _Stratified(Protocol):
    """The part of an outcome that splits need."""

    def strata(self, labels: Any) -> Any: ...

    def headcount(self, labels: Any) -> dict[str, int]: ...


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
        """The training and validation rows, in order."""
        return np.union1d(self.training, self.validation)

    @property
    def title(self) -> str:
        if not len(self.test):
            return "everyone"
        return f"repeat {self.repeat}, fold {self.name}" if self.repeat else f"fold {self.name}"


@dataclass(frozen=True)
class Splitter:
    """Makes every split. Each raises InputError where a group is too small for it."""

    people: np.ndarray
    """(N,) numbers, equal for the visits of one person."""
    labels: Any
    outcome: _Stratified
    scorable: np.ndarray
    """(N,) booleans: whether the visit has a view that the model scores."""
    seed: int
    copies: Sequence[tuple[int, int]] = ()
    """Pairs of visits with different ids and the very same scan. One is never trained on while the other is tested."""

    def by_count(self, folds: int, repeat: int = 0) -> list[Split]:
        """People are dealt into folds, stratum by stratum."""
        everyone = np.arange(len(self.people))
        self._require(everyone, max(folds, 3), f"{folds} folds need", 'Lower "folds", or merge or exclude the class.')
        fold_of = np.empty(self.people.max() + 1, dtype=np.int64)
        dealt = np.concatenate(self._strata(everyone, self._seed(repeat)))
        fold_of[dealt] = np.arange(len(dealt)) % folds
        return [self._split(repeat, number, str(number), fold_of[self.people] == number) for number in range(folds)]

    def by_column(self, cells: Sequence[str], repeat: int = 0) -> list[Split]:
        """Each value of the column is one test fold."""
        names = ordered(cells)
        if len(names) < 2:
            raise InputError("the column holds one value, which leaves nobody to train on. Give a number of folds.")
        return [self._split(repeat, number, name, np.array(cells) == name) for number, name in enumerate(names)]

    def by_shares(self, shares: Sequence[float], repeat: int = 0) -> list[Split]:
        """One split into training, validation and test."""
        everyone = np.arange(len(self.people))
        self._require(everyone, 3, "a split needs", "Merge or exclude the class.")
        rest, test = self._set_aside(everyone, shares[2] / sum(shares), self._seed(repeat), keep=2)
        rest, seed = self._without_copies(rest, test), self._seed(repeat, 0)
        return [Split(repeat, "0", seed, *self._set_aside(rest, shares[1] / sum(shares[:2]), seed), test)]

    def everyone(self) -> Split:
        """Training and validation rows, and no test."""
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

    def _first_visits(self, rows: np.ndarray) -> np.ndarray:
        """Each person's first visit that can be scored. A person whose diagnosis changes counts under that one."""
        rows = rows[self.scorable[rows]]
        return rows[np.unique(self.people[rows], return_index=True)[1]]

    def _strata(self, rows: np.ndarray, seed: int) -> list[np.ndarray]:
        """Shuffled people: one array for each stratum, and a last one for those who cannot be scored."""
        first = self._first_visits(rows)
        stratum = np.asarray(self.outcome.strata(self.labels[first]))
        groups = [self.people[first[stratum == number]] for number in np.unique(stratum)]
        random = np.random.default_rng(seed)
        return [random.permutation(people) for people in (*groups, np.setdiff1d(self.people[rows], self.people[first]))]

    def _set_aside(self, rows: np.ndarray, share: float, seed: int, keep: int = 1) -> tuple[np.ndarray, np.ndarray]:
        strata = self._strata(rows, seed)[:-1]
        chosen = [people[: max(0, min(max(1, round(share * len(people))), len(people) - keep))] for people in strata]
        aside = np.isin(self.people[rows], np.concatenate(chosen))
        return rows[~aside], rows[aside]

    def _require(self, rows: np.ndarray, least: int, need: str, remedy: str) -> None:
        lines = [
            f"{group} is too small: {need} at least {least} of its people who can be scored, "
            f"and there {'is' if count == 1 else 'are'} {count}. {remedy}"
            for group, count in self.outcome.headcount(self.labels[self._first_visits(rows)]).items()
            if count < least
        ]
        if lines:
            raise InputError(*lines)
