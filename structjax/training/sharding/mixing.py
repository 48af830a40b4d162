"""Iterative parameter mixing (McDonald, Hall and Mann 2010), for models with explicit weights.

Each device makes a pass over its own examples with its own copy of the weights. Then all continue
from the mean of their changes.
"""

import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Scalar

from structjax.dataset import Dataset
from structjax.scorers.linear import LinearScores, LinearSweep
from structjax.training.blocks import Run
from structjax.training.memory import Memories
from structjax.training.sharding.meshes import AXIS
from structjax.weights import Weights


class Agreed(NamedTuple):
    """What all devices had after they last mixed."""

    sites: Weights
    shared: Weights
    seen: Scalar


def agreed(run: Run) -> Agreed:
    """Returns the part of a run that is mixed."""
    return Agreed(run.sweep.scores.weights, run.shared, run.seen)


def mix(run: Run, before: Agreed) -> tuple[Run, Agreed]:
    """Returns the run that every device goes on from, and a copy to measure its changes by."""
    seen = before.seen + lax.psum(run.seen - before.seen, AXIS)

    def mixed(now: Weights, old: Weights) -> Weights:
        change = now.current - old.current
        mean = lax.pmean(change, AXIS)
        if run.memories is None and RULE != "uniform":
            t = change != 0
            if RULE == "row" and t.ndim == 2:
                t = t.any(axis=1, keepdims=True)
            mean = lax.psum(change, AXIS) / jnp.maximum(lax.psum(t.astype(jnp.int32), AXIS), 1)
        # The iterates add up to `seen * current - lag`, so this lag counts those of all devices.
        gained = lax.psum(run.seen * change - (now.lag - old.lag), AXIS)
        return Weights(old.current + mean, old.lag + seen * mean - gained)

    scores: LinearScores = run.sweep.scores
    scores = dataclasses.replace(scores, weights=mixed(scores.weights, before.sites))
    run = Run(LinearSweep(scores), mixed(run.shared, before.shared), seen, run.memories)
    return run, agreed(run)


RULE = "uniform"


def magnified(data: Dataset, devices: int) -> Dataset:
    """Returns the data on which each device's SVM is to work: with `devices` times the C.

    Its multipliers are then that many times the model's, and the mean of the devices' changes is
    the sum of the true ones. So the weights stay the sum that the multipliers say, and the dual
    never falls.
    """
    return dataclasses.replace(data, weights=data.weights * devices)


def with_multipliers_times(memories: Memories, factor: float) -> Memories:
    """Returns working sets with their multipliers scaled. See `magnified`."""
    alpha, *rest = memories.examples
    return dataclasses.replace(memories, examples=(alpha * factor, *rest))
