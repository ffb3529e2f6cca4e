"""What a run says while it works. It all goes to standard error."""

import os
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")
QUIET_SECONDS = 15
_console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
_last = time.monotonic()


def say(text: str) -> None:
    global _last
    _last = time.monotonic()
    if os.environ.get("RANK", "0") == "0":
        _console.print(text)


def still(text: str) -> None:
    """Say this only if nothing was said for a while."""
    if time.monotonic() - _last > QUIET_SECONDS:
        say(text)


def counted(items: Iterable[T], total: int, what: str) -> Iterator[T]:
    """A bar on a terminal, and an occasional line in a log file."""
    if _console.is_terminal:
        yield from track(items, what, total=total, console=_console, transient=True)
        return
    for number, item in enumerate(items, 1):
        still(f"{what}: {number} of {total}")
        yield item
