"""Runs a task beside the caller, under the caller's settings of JAX."""

import concurrent.futures
from collections.abc import Callable
from typing import Any

import jax


def started(task: Callable[[], Any]) -> concurrent.futures.Future[Any]:
    """Starts `task` on a thread of its own."""
    x64, device = jax.config.values["jax_enable_x64"], jax.config.values["jax_default_device"]

    def as_here() -> Any:
        with jax.enable_x64(x64), jax.default_device(device):  # Each thread has its own.
            return task()

    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(as_here)
    pool.shutdown(wait=False)
    return future
