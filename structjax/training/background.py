"""Runs a task beside the caller, with the caller's device and precision."""

import concurrent.futures
from collections.abc import Callable
from typing import Any

import jax


def started(task: Callable[[], Any]) -> concurrent.futures.Future[Any]:
    """Starts `task` on a thread of its own."""
    names = "jax_enable_x64", "jax_default_device", "jax_default_matmul_precision"
    x64, device, precision = map(jax.config.values.get, names)  # Each thread has its own.

    def as_here() -> Any:
        with (
            jax.enable_x64(x64),
            jax.default_device(device),
            jax.default_matmul_precision(precision),
        ):
            return task()

    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(as_here)
    pool.shutdown(wait=False)
    return future
