"""Runs a task beside the caller, with the caller's device, precision and random numbers."""

import concurrent.futures
import contextlib
from collections.abc import Callable
from typing import Any

import jax

from structjax import threads

_SETTINGS = (  # Each thread has its own.
    "enable_x64",
    "default_device",
    "default_matmul_precision",
    "default_prng_impl",
    "threefry_partitionable",
)


def started(task: Callable[[], Any]) -> concurrent.futures.Future[Any]:
    """Starts `task` on a thread of its own."""
    here = {name: jax.config.values[f"jax_{name}"] for name in _SETTINGS}

    def as_here() -> Any:
        with contextlib.ExitStack() as stack:
            for name, value in here.items():
                stack.enter_context(getattr(jax, name)(value))
            return task()

    pool = threads.Pool(1)
    future = pool.submit(as_here)
    pool.shutdown(wait=False)
    return future
