"""Independent jobs through joblib: in this process, on local cores, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import joblib
import psutil

from neurobraid.errors import InputError

T = TypeVar("T")
PROCESS_BYTES = 2**31
"""What a worker process needs for its imports and for one scan."""
CONNECT_SECONDS = 10
WORKER_WAIT_SECONDS = 600


@dataclass(frozen=True)
class Workers:
    """Where jobs run."""

    count: int | None = None
    """None: one process for each core, as far as the free memory allows. 0 or 1: this process alone."""
    scheduler: str | None = None
    """The address of a Dask scheduler."""

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Send joblib's work to the Dask scheduler, if there is one."""
        with ExitStack() as stack:
            if self.scheduler is not None:
                stack.enter_context(self._client())
                stack.enter_context(joblib.parallel_config("dask", wait_for_workers_timeout=WORKER_WAIT_SECONDS))
            yield

    def _client(self) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise InputError('"scheduler" needs Dask. Install it with: pip install distributed') from None
        try:
            return Client(self.scheduler, timeout=CONNECT_SECONDS)
        except (OSError, ValueError):
            raise InputError(
                f'no Dask scheduler answered at "{self.scheduler}". Check the address, such as tcp://host:8786, '
                'and that the scheduler is running; or leave "scheduler" out.'
            ) from None

    def map(
        self, work: Callable[..., T], jobs: Sequence[tuple[Any, ...]], *, worthwhile: bool = True, job_bytes: int = 0
    ) -> Iterator[T]:
        """Results in the order of the jobs.

        Args:
            work: It is called with each job's arguments. Both must pickle.
            jobs: The arguments.
            worthwhile: Whether the work outweighs starting processes. It matters only where no count was given.
            job_bytes: The memory that one job needs for its data.

        Raises:
            InputError: If a worker dies.
        """
        count = self.count
        if count is None:
            affordable = psutil.virtual_memory().available // (PROCESS_BYTES + job_bytes)
            count = min(joblib.cpu_count(), affordable) if worthwhile else 1
        if not jobs or (self.scheduler is None and min(count, len(jobs)) <= 1):
            yield from (work(*job) for job in jobs)
            return
        try:
            parallel = joblib.Parallel(-1 if self.scheduler else count, return_as="generator", mmap_mode="c")
            yield from parallel(joblib.delayed(work)(*job) for job in jobs)
        except Exception as error:
            if not isinstance(error, BrokenExecutor) and type(error).__name__ != "KilledWorker":
                raise
            raise InputError(
                'a worker died, most likely for lack of memory. Finished work is kept: lower "workers", '
                "and run the same command again."
            ) from None
