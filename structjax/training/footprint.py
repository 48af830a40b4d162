"""Estimates the memory that training needs, before any of it is allocated."""

import contextlib
import pathlib
from typing import Any

import jax
import psutil

from structjax.dataset import Dataset
from structjax.training import epoch
from structjax.training.trainer import Trainer

_COPIES = 2  # The run, and the state that is made from it.
_BUFFERS = 8  # Arrays of the size of its potentials that the step on one example holds.
_TRIFLE = 2**28


def check_fits(trainer: Trainer, data: Dataset, *, extra_copies: int = 0) -> None:
    """Raises `MemoryError`, with what to change, if a run on `data` would not fit."""
    state = trainer.init_from_rows.eval_shape(trainer, data.inputs, 0)  # type: ignore[attr-defined]
    run = epoch.begin.eval_shape(trainer, state, data)
    layout = trainer.structure.layout
    needs = {
        "use fewer features or labels (window, ignore), or for a kernel model set a budget": (
            (_COPIES + extra_copies) * _bytes(run.sweep)
        ),
        "an SVM keeps a working set for each example, so choose learner=pa1": (
            (_COPIES + extra_copies) * _bytes(run.memories)
        ),
        "split the longest example, or lower order": (
            4 * _BUFFERS * (data.sizes[-1] * layout.width + layout.shared)
        ),
    }
    if (needed := sum(needs.values())) > _TRIFLE and needed > (free := available()):
        raise MemoryError(
            f"training needs about {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB are "
            f"free: {max(needs, key=needs.__getitem__)}"
        )


def available() -> int:
    """Returns how many more bytes the default device can give this process."""
    if stats := jax.local_devices()[0].memory_stats():
        return int(stats["bytes_limit"] - stats["bytes_in_use"])
    process = psutil.Process()
    used, limits = process.memory_info(), [psutil.virtual_memory().available]
    with contextlib.suppress(OSError, ValueError):  # A container's limit, if there is one.
        limits.append(int(pathlib.Path("/sys/fs/cgroup/memory.max").read_text()) - used.rss)
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        limits.append(limit - used.vms)
    return max(0, min(limits))


def _bytes(tree: Any) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
