"""The fields of an ASL or M0 sidecar, checked, with every time in seconds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurobraid import quality
from neurobraid.errors import InputError

BLOOD_T1_S = {1.5: 1.35, 3.0: 1.65, 7.0: 2.087}
TISSUE_T1_S = {1.5: 1.197, 3.0: 1.607, 7.0: 1.939}
MILLISECONDS_FROM = 100
"""No delay, duration or repetition time in ASL is this many seconds."""


@dataclass(frozen=True)
class Sidecar:
    """Typed access to the fields. Each error names its field."""

    fields: Mapping[str, Any]
    owner: str = "the sidecar"

    def __contains__(self, name: str) -> bool:
        return self.fields.get(name) not in (None, "", "n/a")

    def spelt(self, name: str, *others: str) -> str:
        """``name``, or else the first of a converter's own names for it that is present."""
        found = next((key for key in (name, *others) if key in self), name)
        if found != name:
            quality.note(f"{name} was taken from {found}.")
        return found

    def needed(self, name: str) -> Any:
        """The field as it is in the file."""
        if name not in self:
            raise InputError(f"{self.owner} has no {name}, without which there is no CBF. Add it from the protocol.")
        return self.fields[name]

    def wrong(self, name: str, expected: str) -> InputError:
        """The error to raise for a field that is not as ``expected``."""
        return InputError(f"{name} in {self.owner} is {self.fields[name]!r:.80}, but should be {expected}. Correct it.")

    def option(self, name: str, allowed: tuple[str, ...]) -> str:
        """Which of ``allowed`` the field is, whatever its letter case."""
        given = str(self.needed(name)).strip().casefold()
        found = next((option for option in allowed if option.casefold() == given), None)
        if found is None:
            raise self.wrong(name, f"one of {', '.join(allowed)}")
        return found

    def flag(self, name: str) -> bool | None:
        """True or false, or None if the field is absent."""
        return self.option(name, ("true", "false")) == "true" if name in self else None

    def numbers(self, name: str) -> np.ndarray:
        """(N,): the field's number or list of numbers, none of them negative."""
        given = self.needed(name)
        items = given if isinstance(given, list) else [given]
        if not items or not all(type(item) in (int, float) and 0 <= item < 1e30 for item in items):
            raise self.wrong(name, "a number that is not negative, or a list of them")
        return np.array(items, float)

    def positive(self, name: str, most: float = math.inf) -> float:
        """One number above 0, and up to ``most``."""
        values = self.numbers(name)
        if len(values) > 1 or not 0 < values[0] <= most:
            raise self.wrong(name, "one number above 0" if most == math.inf else f"one number above 0, up to {most:g}")
        return float(values[0])

    def seconds(self, name: str, *, count: int | None = None, most: float = 10) -> np.ndarray:
        """One time, or one for each of ``count`` volumes."""
        values = self.numbers(name)
        if values.max() >= MILLISECONDS_FROM:
            quality.note(f"{name} in {self.owner} was read as milliseconds.")
            values = values / 1000
        if values.max() > most:
            raise self.wrong(name, f"in seconds, and at most {most:g}")
        if count is None:
            return values
        if len(values) not in (1, count):
            raise InputError(
                f"{name} in {self.owner} lists {len(values)} values, but there are {count} volumes. "
                "Give one value, or one for each volume."
            )
        return np.broadcast_to(values, count)

    def field_strength(self) -> float:
        """In tesla. A value near a nominal field, such as 2.89, is that field."""
        tesla = self.positive("MagneticFieldStrength", most=12)
        return next((nominal for nominal in BLOOD_T1_S if abs(tesla / nominal - 1) < 0.07), tesla)

    def blood_t1(self) -> float:
        """The usual T1 of arterial blood at this field strength, in seconds."""
        tesla = self.field_strength()
        return BLOOD_T1_S.get(tesla, 1.316 + 0.110 * tesla)

    def tissue_t1(self) -> float:
        """The usual T1 of grey matter at this field strength, in seconds."""
        return float(np.interp(self.field_strength(), list(TISSUE_T1_S), list(TISSUE_T1_S.values())))
