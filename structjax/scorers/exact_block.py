"""Visits a block's examples in turn, while the model itself waits for the end of the block.

Each change reaches the other sites through the block's own Gram matrix, so every example sees
every earlier update.
"""

import dataclasses
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Scalar

from structjax import loops, xla
from structjax.dataset import Block, Dataset
from structjax.features.inputs import Rows
from structjax.parts import Parts, changed_sites
from structjax.protocols import Sweep
from structjax.pytrees import pytree
from structjax.scorers.expansion import GroupKernels, response
from structjax.weights import Weights


class _Absorbing(Protocol):
    """A `Sweep` that takes all of a block's steps at once."""

    @property
    def kernels(self) -> GroupKernels: ...

    def absorb(self, data: Dataset, block: Block, steps: Weights) -> Sweep: ...


@pytree
class ExactBlock:
    """A sweep within one block."""

    sweep: _Absorbing
    current: Float[Array, "width sites"]  # Potentials. Transposed, so that `add` vectorises.
    grams: Float[Array, "sites groups sites"] | None  # None for an example that is alone.
    steps: Weights  # [sites, width]

    @staticmethod
    def of(sweep: _Absorbing, x: Rows, potentials: Array, dots: Array | None) -> "ExactBlock":
        """Enters the block whose sites are `x`, given their potentials and dot products."""
        grams = None if dots is None else jnp.stack(sweep.kernels.grams(x, x, dots), axis=1)
        return ExactBlock(sweep, potentials.T, grams, Weights.zeros(*potentials.shape))

    def potentials(
        self, data: Dataset, block: Block, start: Scalar, length: Scalar
    ) -> Float[Array, "sites width"]:
        """Returns the potentials of the example whose first site is `start`."""
        rows = xla.take(self.current, start - block.start + jnp.arange(block.size), axis=1).T
        return jnp.where((jnp.arange(block.size) < length)[:, None], rows, 0)

    def respond(
        self, data: Dataset, block: Block, start: Scalar, change: Parts, at: Array
    ) -> Float[Array, "sites width"]:
        """As `Scores.respond`, for the example whose first site is `start`."""
        if self.grams is None or block.size == 1:
            return response(self.sweep.kernels, data.inputs.window(start, block.size), change)
        touched, count = changed_sites(change.sites)
        columns = start - block.start + jnp.arange(block.size)

        def add_site(i: Scalar, total: Array) -> Array:
            row = xla.take(touched, i)
            kernels = xla.take(self._kernel_rows(columns[0] + row), columns, axis=1)
            return total + xla.take(change.sites, row)[:, None] * kernels

        return loops.loop(count, add_site, jnp.zeros_like(change.sites.T)).T

    def add(self, data: Dataset, block: Block, start: Scalar, step: Weights) -> "ExactBlock":
        """Notes a step at that example, and passes it on to the block's potentials."""
        if self.grams is None:
            return dataclasses.replace(self, steps=step)
        touched, count = changed_sites(step.current)

        def add_site(i: Scalar, carry: tuple[Array, Weights]) -> tuple[Array, Weights]:
            (current, steps), row = carry, xla.take(touched, i)
            site, change = start - block.start + row, xla.take(step.current, row)
            # For an example of one site, XLA would move the product out of the loop and store it.
            _, site, change = lax.optimization_barrier((i, site, change))
            current += change[:, None] * self._kernel_rows(site)
            steps = jax.tree.map(lambda a, b: xla.put(a, site, xla.take(b, row)), steps, step)
            return current, steps

        current, steps = loops.loop(count, add_site, (self.current, self.steps))
        return dataclasses.replace(self, current=current, steps=steps)

    def leave(self, data: Dataset, block: Block) -> Sweep:
        """Hands the block's steps to the model."""
        return self.sweep.absorb(data, block, self.steps)

    def _kernel_rows(self, site: Scalar) -> Float[Array, "#width sites"]:
        """Returns each column's kernel between one site and the whole block."""
        assert self.grams is not None
        rows, groups = xla.take(self.grams, site), self.sweep.kernels.groups
        return rows if len(groups) == 1 else rows[np.repeat(np.arange(len(groups)), groups)]
