"""Spreads the host's work over threads. NumPy and SciPy free the interpreter while they compute."""

import collections
import concurrent.futures
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_THREADS = 2  # More would wait for the interpreter's lock.


class Pool(concurrent.futures.ThreadPoolExecutor):
    """Python's pools refuse work once the main thread has ended. This one then does it in place."""

    def submit(
        self, task: Callable[..., _Result], /, *args: Any, **options: Any
    ) -> concurrent.futures.Future[_Result]:
        """Returns the future of a task."""
        with contextlib.suppress(RuntimeError):
            return super().submit(task, *args, **options)
        done: concurrent.futures.Future[_Result] = concurrent.futures.Future()
        done.set_result(task(*args, **options))
        return done


def overlapped(function: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yields `map(function, items)` from a few threads, and reads only as far ahead as they are."""
    with Pool(_THREADS) as pool:
        running: collections.deque[concurrent.futures.Future[_Result]] = collections.deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > _THREADS:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def each(function: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """Returns `list(map(function, items))`. A single item starts no thread."""
    if len(items) < 2:
        return list(map(function, items))
    with Pool(_THREADS) as pool:
        return list(pool.map(function, items))


def pieces(size: int, step: int) -> list[slice]:
    """Cuts `range(size)` into pieces of `step`, of which the last may be shorter."""
    return [slice(first, min(first + step, size)) for first in range(0, size, step)]


def in_pieces(work: Callable[[slice], object], size: int, step: int) -> None:
    """Calls `work` on pieces of `range(size)`, in any order."""
    each(work, pieces(size, step))
