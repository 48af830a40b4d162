"""Saves a training run between epochs, and resumes it exactly."""

import hashlib
import os
from typing import Any, NamedTuple

import jax
import numpy as np

from structjax import archive
from structjax.training.blocks import Run
from structjax.training.state import Objective

VERSION = 1


class Snapshot(NamedTuple):
    """A run at the end of an epoch."""

    run: Run
    objective: Objective | None


class Progress(NamedTuple):
    """All that the training loop carries from one epoch to the next."""

    now: Snapshot
    best: Snapshot | None = None  # With the highest of `scores`.
    epoch: int = 0
    scores: tuple[float, ...] = ()  # Of each epoch, if they are scored.
    probed: Any = None  # What `Hooks.probe` returned.


def fingerprint(*parts: Any) -> str:
    """Returns a digest of the arrays in some pytrees."""
    digest = hashlib.sha256()
    for leaf in jax.tree.leaves(parts):
        digest.update(np.ascontiguousarray(leaf).data)
    return digest.hexdigest()


def save(path: archive.Path, job: str, progress: Progress) -> None:
    """Replaces the checkpoint of the job with this fingerprint."""
    header = {name: getattr(progress, name) for name in ("epoch", "scores", "probed")}
    arrays = _named("now", progress.now) | _named("best", progress.best)
    archive.write(path, "checkpoint", VERSION, header | {"job": job}, arrays)


def resume(path: archive.Path, job: str, start: Progress) -> Progress:
    """Returns the saved progress of a job, or `start` if there is no file yet."""
    archive.check_writable(path)
    if not os.path.exists(path):
        return start
    header, arrays = archive.read(path, "checkpoint", VERSION)
    if header.get("job") != job:
        raise ValueError(
            f"{path} is the checkpoint of other data or options: delete it, or name another file"
        )

    def snapshot(prefix: str) -> Snapshot:
        like = _named(prefix, start.now)
        leaves = [jax.device_put(arrays[name].reshape(like[name].shape)) for name in like]
        return jax.tree.unflatten(jax.tree.structure(start.now), leaves)

    with archive.damage_reported(path, "checkpoint"):
        best = snapshot("best") if header["scores"] else None
        scores = tuple(header["scores"])
        return Progress(snapshot("now"), best, int(header["epoch"]), scores, header["probed"])


def _named(prefix: str, tree: Any) -> dict[str, Any]:
    return {prefix + jax.tree_util.keystr(at): a for at, a in jax.tree.leaves_with_path(tree)}
