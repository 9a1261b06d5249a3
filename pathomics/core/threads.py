"""Bounded, ordered work on threads and processes."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor

# Each thread holds blocks and, on a CPU, a network's activations; more than this must be asked for.
_MOST_THREADS = 16


def default_threads(share: int = 1) -> int:
    """One of `share` equal parts of the cores that this process may use: its affinity, quota and SLURM allowance."""
    from joblib import cpu_count

    allowed = os.environ.get("SLURM_CPUS_PER_TASK", "")
    limits = [cpu_count(), *([int(allowed)] if allowed.isdecimal() else [])]
    return min(max(min(limits) // share, 1), _MOST_THREADS)


def ordered_map[A, B](pool: Executor, function: Callable[[A], B], items: Iterable[A], ahead: int) -> Iterator[B]:
    """`map` on a pool that draws at most `ahead` items beyond the result last taken."""
    running: deque[Future[B]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


class Threads(ThreadPoolExecutor):
    """A pool whose `stream` keeps every thread fed without running far ahead."""

    def __init__(self, count: int | None = None, initializer: Callable[[], object] | None = None) -> None:
        self.count = count or default_threads()
        super().__init__(self.count, "pathomics", initializer)

    def stream[A, B](self, function: Callable[[A], B], items: Iterable[A]) -> Iterator[B]:
        return ordered_map(self, function, items, self.count + 1)


def in_processes[B](function: Callable[..., B], calls: Sequence[tuple], workers: int) -> list[B]:
    """For work that holds the GIL. Each call gets one BLAS thread, so that results do not depend on `workers`."""
    from joblib import Parallel, delayed, parallel_config
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), parallel_config("loky", inner_max_num_threads=1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped while")  # joblib replaces one that has grown, between calls
        return Parallel(workers if len(calls) > 1 else 1, max_nbytes=None)(delayed(function)(*call) for call in calls)
