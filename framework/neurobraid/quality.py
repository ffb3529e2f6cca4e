"""What was found and done while one scan was read. It is cached with the scan, and shown in ``qc.html``.

Call ``note``, ``warn``, ``measure`` and ``picture`` from anywhere inside a transform, as you would call a logger.
Never pass them a patient's name, birth date or id from a header, or a file's path.
"""

import base64
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic import BaseModel


class Measure(BaseModel):
    """One figure about a scan, with the range in which it is expected."""

    name: str
    value: float
    unit: str = ""
    low: float | None = None
    high: float | None = None
    technical: bool = True
    """False for a biological value, which says nothing of the scan's quality."""

    @property
    def plausible(self) -> bool:
        return (self.low is None or self.value >= self.low) and (self.high is None or self.value <= self.high)


class Record(BaseModel):
    """All that was reported while one scan was read."""

    notes: list[str] = []
    warnings: list[str] = []
    measures: list[Measure] = []
    traits: dict[str, str] = {}
    picture: str | None = None
    """A ``data:`` URL."""
    empty_regions: int = 0
    """Regions that are constant, too small or outside the field of view."""
    atlas_space: str | None = None
    """The space in which the atlas was used, if it was; "" for one that declares none."""

    @property
    def concerns(self) -> int:
        return len(self.warnings) + sum(measure.technical and not measure.plausible for measure in self.measures)


_record: ContextVar[Record | None] = ContextVar("quality", default=None)


@contextmanager
def recording() -> Iterator[Record]:
    """Collect all that the block reports."""
    record = Record()
    token = _record.set(record)
    try:
        yield record
    finally:
        _record.reset(token)


def current() -> Record:
    """The record being kept, or a throwaway one."""
    return _record.get() or Record()


def wanted() -> bool:
    """Whether anyone is recording. Skip costly measures and pictures when not."""
    return _record.get() is not None


def note(text: str) -> None:
    """Record a rule or a repair that was applied."""
    if text not in (notes := current().notes):
        notes.append(text)


def warn(text: str) -> None:
    """Record something that a person should look at."""
    if text not in (warnings := current().warnings):
        warnings.append(text)


def trait(name: str, value: str) -> None:
    """Record a fact that must be equal over a view's scans, such as the tracer.

    A trained bundle stores it. At scoring, a scan that differs is refused, and a table or matrix is flagged.
    """
    current().traits[name] = value


def measure(
    name: str,
    value: float,
    unit: str = "",
    *,
    low: float | None = None,
    high: float | None = None,
    technical: bool = True,
) -> None:
    """Record a figure. One outside ``low`` to ``high`` counts against the scan, if it is ``technical``."""
    if math.isfinite(value):
        figure = Measure(name=name, value=float(value), unit=unit, low=low, high=high, technical=technical)
        current().measures.append(figure)
    else:
        warn(f"{name} could not be measured.")


def picture(jpeg: bytes) -> None:
    """Record the scan's one picture, such as the atlas drawn over it."""
    current().picture = "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()
