"""Trains a kernel model exactly, with its support rows sharded.

A site's input, weights and potentials are on one device only. That device visits the site's block,
and then broadcasts the block's changes. Every device holds on to the latest changed rows, and when
there are enough to multiply efficiently, applies them to the potentials of its own sites.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from structjax import xla
from structjax.dataset import BLOCK, Block, Dataset
from structjax.features.inputs import Rows
from structjax.pytrees import pytree, static
from structjax.scorers.exact_block import ExactBlock
from structjax.scorers.expansion import GroupKernels, own_dots
from structjax.scorers.kernel_scores import KernelScores
from structjax.scorers.support import SupportBuffer
from structjax.training import epoch
from structjax.training.blocks import Run
from structjax.training.sharding import stacks
from structjax.weights import Weights

# Rows that wait. More make one device work longer on entering a block, while the others stand idle.
_MOST_RECENT, _RECENT_SHARE = 2048, 8


@pytree
class Relay:
    """One device's part of a kernel model with a row for each site of the training data."""

    weights: Weights  # [sites, width]
    cached: Float[Array, "sites width"]  # Potentials, but for what `recent` adds.
    recent: KernelScores  # The same on every device.
    limit: int = static()  # The most rows that `recent` has after a block of short examples.

    @staticmethod
    def of(kernels: GroupKernels, data: Dataset, weights: Weights) -> "Relay":
        """Returns a device's part, with potentials of zero. See `informed`."""
        limit = BLOCK * (1 + min(len(data.inputs) // _RECENT_SHARE, _MOST_RECENT - 1) // BLOCK)
        capacity = limit + max(0, data.sizes[-1] - BLOCK)
        empty = SupportBuffer.empty(data.inputs, sum(kernels.groups), capacity)
        return Relay(weights, jnp.zeros_like(weights.current), KernelScores(kernels, empty), limit)

    @property
    def kernels(self) -> GroupKernels:
        """The model's kernels."""
        return self.recent.kernels

    def informed(self, data: Dataset, scores: KernelScores) -> "Relay":
        """Adds what some rows of the model contribute to the potentials of this device's sites."""
        gained = scores.potentials(data.inputs, data.starts[-1])
        return dataclasses.replace(self, cached=self.cached + gained)

    def enter(self, data: Dataset, block: Block) -> ExactBlock:
        """Brings a block's potentials up to date, on the device that has it."""
        x = data.inputs.take(block.sites)

        def own() -> tuple[Array, Array | None]:
            return self.recent.potentials(x, block.length), None if block.alone else own_dots(x)

        def elsewhere() -> tuple[Array, Array | None]:
            return jax.tree.map(jnp.zeros_like, jax.eval_shape(own))

        gained, dots = lax.cond(block.length > 0, own, elsewhere)
        return ExactBlock.of(self, x, xla.take(self.cached, block.sites) + gained, dots)

    def absorb(self, data: Dataset, block: Block, steps: Weights) -> "Relay":
        """Adds a block's steps to the weights. They reach the potentials by `heard`."""
        weights = jax.tree.map(
            lambda old, step: old.at[block.sites].add(step, mode="drop"), self.weights, steps
        )
        return dataclasses.replace(self, weights=weights)

    def heard(self, data: Dataset, x: Rows, change: Float[Array, "sites width"]) -> "Relay":
        """Takes note of any device's change at the rows `x`."""

        def flushed(relay: Relay) -> Relay:
            capacity = relay.recent.support.capacity
            support = SupportBuffer.empty(data.inputs, relay.recent.width, capacity)
            informed = relay.informed(data, relay.recent)
            return dataclasses.replace(informed, recent=KernelScores(relay.kernels, support))

        recent, _ = self.recent.add(x, Weights.step(change, jnp.zeros(())), None)
        # Unlike `lax.cond`, a loop leaves the arrays in place when there is nothing to do.
        return lax.while_loop(
            lambda relay: relay.recent.support.count > self.limit - BLOCK,
            flushed,
            dataclasses.replace(self, recent=recent),
        )


def _hand_over(run: Run, data: Dataset, block: Block) -> Run:
    """Leaves a block, and tells every device what it has changed: the block's one collective."""
    x = data.inputs.take(block.sites)
    alone = x.blank(len(x)).write(jnp.arange(len(x)), x)  # type: ignore[arg-type]
    x, change, shared, seen = stacks.broadcast(
        (alone, run.sweep.steps.current, run.shared, run.seen), block.stop > block.first
    )
    return Run(run.sweep.leave(data, block).heard(data, x, change), shared, seen, run.memories)


learn = functools.partial(epoch.learn, leave=_hand_over)
