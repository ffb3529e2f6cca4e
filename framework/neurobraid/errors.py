"""Bad input, as opposed to bugs: one line for each problem, saying where, what was found and what to do."""

import errno
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

OUT_OF_MEMORY = (
    'the machine ran out of memory. Lower "workers" or "model::batch_size", or use a coarser atlas or a larger '
    '"voxel_mm". Finished work is kept.'
)
_NO_MEMORY = re.compile(r"(can't|cannot|failed to) allocate memory|bad_alloc|out of memory|MemoryError", re.IGNORECASE)
"""In the words of PyTorch, the system, ITK, C++ and CUDA, and of the traceback that a worker sends back as text."""


class InputError(ValueError):
    """One or more problems that the user can fix. Each argument is one problem."""

    @property
    def lines(self) -> list[str]:
        return [" ".join(str(problem).splitlines()) for problem in self.args]

    def __str__(self) -> str:
        return "\n".join(self.lines)


def input_error(error: BaseException | None) -> InputError | None:
    """The InputError behind an exception, if any: MONAI's ``Compose`` wraps what a transform raises."""
    while error is not None and not isinstance(error, InputError):
        error = error.__cause__
    return error


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether an exception, or one that MONAI or a worker wrapped in it, says that memory ran out."""
    while error is not None:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            return True
        error = error.__cause__
    return False


def root_cause(error: BaseException) -> str:
    """The type and message of what was first raised, without the wrapping that MONAI adds."""
    while isinstance(error, RuntimeError) and error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).rstrip('.')}"


@contextmanager
def located(where: str = "") -> Iterator[None]:
    """Raise any InputError from the block unwrapped, with ``where`` before each of its lines."""
    try:
        yield
    except Exception as error:
        if (found := input_error(error)) is None:
            raise
        if not where:
            raise found from None
        raise InputError(*(f"{where}: {line}" for line in found.lines)) from None


class Problems:
    """Collects problems, so that the user sees all of them at once."""

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}
        self.advice = ""
        """Said once, after all the problems."""

    def add(self, *lines: str) -> None:
        self.lines.update(dict.fromkeys(lines))

    @contextmanager
    def collecting(self, where: str = "") -> Iterator[None]:
        """Keep an InputError from the block, and go on after it."""
        try:
            with located(where):
                yield
        except InputError as error:
            self.add(*error.lines)

    def raise_if_any(self) -> None:
        if self.lines:
            error = InputError(*self.lines)
            if self.advice:
                error.add_note(self.advice)
            raise error


def choices(given: object, allowed: Iterable[str]) -> str:
    """A sentence that suggests the nearest allowed name, or lists them when none is near."""
    names = {name.casefold(): name for name in allowed}
    if near := get_close_matches(str(given).casefold(), names, n=1):
        return f'Did you mean "{names[near[0]]}"?'
    if not names:
        return "There are none to choose from."
    shown = list(names.values())
    return f"Choose from: {', '.join(shown[:30])}{', ...' if len(shown) > 30 else ''}."


@contextmanager
def exiting() -> Iterator[None]:
    """End the program with one line for each problem that is not a bug. A bug keeps its traceback."""
    try:
        with located():
            yield
    except InputError as error:
        lines = [f"error: {line}" for line in error.lines]
        raise SystemExit("\n".join([*lines, *getattr(error, "__notes__", ())])) from None
    except KeyboardInterrupt:
        raise SystemExit("interrupted: finished work is kept. Run the same command to continue.") from None
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise SystemExit(f"error: {OUT_OF_MEMORY}") from None
    except OSError as error:
        if is_out_of_memory(error):
            raise SystemExit(f"error: {OUT_OF_MEMORY}") from None
        where = f" ({error.filename})" if error.filename else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise SystemExit(f"error: the disk is full{where}. Free some space, then run the same command.") from None
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG):
            raise SystemExit(f"error: {error.strerror}{where}. Choose a path that you can use.") from None
        raise
