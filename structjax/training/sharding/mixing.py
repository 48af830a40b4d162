"""Iterative parameter mixing (McDonald, Hall and Mann 2010), for models with explicit weights.

Each device makes a pass over its own examples with its own copy of the weights. Then all continue
from the mean of their changes.

The mean is right for a frequent feature, which every device has already moved as far as it should
go. It is `devices` times too short for a rare one, which wants the sum. So an online learner adds
Nesterov's momentum of `1 - 1 / devices`. A change that no later pass takes back then grows to the
sum, and the others stay at the mean.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from jax import lax
from jaxtyping import Array, Scalar

from structjax.dataset import Dataset
from structjax.pytrees import pytree
from structjax.scorers.linear import LinearScores, LinearSweep
from structjax.training.blocks import Run
from structjax.training.memory import Memories
from structjax.training.sharding.meshes import AXIS
from structjax.weights import Weights

_FIRST_ROUNDS = 16


@pytree
class MovingSweep(LinearSweep):
    """A whole run's weights, with the velocities of the sites' and of the shared ones."""

    velocities: tuple[Array, Array]


class Agreed(NamedTuple):
    """The weights that all devices had after they last mixed: of the sites, and the shared ones."""

    weights: tuple[Array, Array]
    velocities: tuple[Array, Array]


def agreed(run: Run, velocities: tuple[Array, Array]) -> Agreed:
    """Returns the part of a run that is mixed."""
    return Agreed((run.sweep.scores.weights.current, run.shared.current), velocities)


def mix(run: Run, before: Agreed) -> tuple[Run, Agreed]:
    """Returns the run that every device goes on from, and a copy to measure its changes by."""
    # An SVM's weights must stay the sum that its multipliers say.
    momentum = 1 - 1 / lax.axis_size(AXIS) if run.memories is None else 0

    def mixed(own: Weights, old: Array, velocity: Array) -> tuple[Weights, Array]:
        mean = lax.pmean(own.current - old, AXIS)
        velocity = momentum * velocity + mean
        new = old + mean + momentum * velocity
        return Weights(new, own.lag + Weights.step(new - own.current, run.seen).lag), velocity

    own = run.sweep.scores.weights, run.shared
    (sites, shared), velocities = zip(*map(mixed, own, *before), strict=True)
    run = _with_weights(run, sites, shared)
    return run, agreed(run, velocities)


def part(run: Run, device: int) -> Run:
    """Returns a device's part of a whole run.

    Each device counts and averages its own iterates, so `seen` and the lags add up to the whole's.
    """
    if not device:
        return _with_weights(run, run.sweep.scores.weights, run.shared)
    own = run.sweep.scores.weights, run.shared
    sites, shared = (Weights(each.current, np.zeros_like(each.lag)) for each in own)  # type: ignore[arg-type]
    return dataclasses.replace(_with_weights(run, sites, shared), seen=0 * run.seen)


def totals(run: Run) -> tuple[Array, Array, Scalar]:
    """Returns the whole run's lags and `seen`. See `part`."""
    return lax.psum((run.sweep.scores.weights.lag, run.shared.lag, run.seen), AXIS)


def _with_weights(run: Run, sites: Weights, shared: Weights) -> Run:
    scores: LinearScores = dataclasses.replace(run.sweep.scores, weights=sites)
    return Run(LinearSweep(scores), shared, run.seen, run.memories)


def rounds(number: int) -> int:
    """Returns how often to mix in an epoch, given its number from 1.

    Momentum takes some mixings to build up, and the first passes change the weights most.

    >>> [rounds(number) for number in range(1, 6)]
    [16, 4, 2, 1, 1]
    """
    return -(-_FIRST_ROUNDS // number**2)


def magnified(data: Dataset, devices: int) -> Dataset:
    """Returns the data on which each device's SVM is to work: with `devices` times the C.

    Its multipliers are then that many times the model's, and the mean of the devices' changes is
    the sum of the true ones. So the weights stay the sum that the multipliers say, and the dual
    never falls.
    """
    return dataclasses.replace(data, weights=data.weights * devices)


def with_multipliers_times(memories: Memories | None, factor: float) -> Memories | None:
    """Returns working sets with their multipliers scaled. See `magnified`."""
    if memories is None:
        return None
    alpha, *rest = memories.examples
    return dataclasses.replace(memories, examples=(alpha * factor, *rest))
