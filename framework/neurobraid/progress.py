"""What a run says while it works. It all goes to standard error."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")
QUIET_SECONDS = 10
_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=False)
_last = time.monotonic()
_quiet = ContextVar("quiet", default=False)
_has_bar = ContextVar("has_bar", default=False)


@contextmanager
def _setting(switch: ContextVar[bool]) -> Iterator[None]:
    before = switch.get()
    switch.set(True)
    try:
        yield
    finally:
        switch.set(before)


def quiet() -> AbstractContextManager[None]:
    """A block in which nothing is said, as scikit-learn expects of an estimator."""
    return _setting(_quiet)


def say(text: str) -> None:
    """One line. Under ``torchrun``, the first rank alone speaks."""
    global _last
    _last = time.monotonic()
    if os.environ.get("RANK", "0") == "0" and not _quiet.get():
        _console.print(text)


def still(text: str) -> None:
    """Say this only if nothing was said for a while."""
    if time.monotonic() - _last > QUIET_SECONDS:
        say(text)


def counted(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    """The items, with a bar on a terminal and an occasional line in a log file. Both show the time left."""
    if _console.is_terminal and total > 1 and not (_quiet.get() or _has_bar.get()):
        with _setting(_has_bar):
            yield from track(items, what, total=total, console=_console, transient=True)
        return
    start = said = time.monotonic()
    for number, item in enumerate(items, 1):
        if time.monotonic() - said > QUIET_SECONDS and number < total:
            said = time.monotonic()
            left = (said - start) * (total - number) / number
            say(f"{what}: {number} of {total}, about {f'{left / 60:.0f} min' if left > 90 else f'{left:.0f} s'} left.")
        yield item
