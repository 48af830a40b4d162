"""Times a call."""

import time
from collections.abc import Callable
from typing import TypeVar

import jax

_T = TypeVar("_T")


def timed(job: Callable[[], _T]) -> tuple[_T, float]:
    """Returns `job()`, and the seconds that it took until its arrays were ready."""
    began = time.perf_counter()
    result = jax.block_until_ready(job())
    return result, time.perf_counter() - began
