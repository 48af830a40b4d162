"""Potentials from support rows: `potentials(x)[c] = sum_r k_c(x, support[r]) weights[r, c]`."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from structjax.dataset import Dataset
from structjax.features.inputs import Rows, check_like
from structjax.parts import Parts
from structjax.protocols import Sweep
from structjax.pytrees import pytree
from structjax.scorers.cache import Cache
from structjax.scorers.expansion import Expansion, GroupKernels, response
from structjax.scorers.support import SupportBuffer, joined
from structjax.weights import Weights


@pytree
class KernelScores:
    """Kernels and their support rows."""

    kernels: GroupKernels
    support: SupportBuffer

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return sum(self.kernels.groups)

    def averaged(self, seen: Scalar) -> Self:
        """Returns the mean of the `seen` iterates so far."""
        weights = self.support.weights.averaged(seen)
        return dataclasses.replace(self, support=dataclasses.replace(self.support, weights=weights))

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns the kernel expansion at `x`."""
        support = self.support
        check_like(x, support.inputs, support.inputs.num_features)
        if not support.capacity:  # Where `fit` starts. Saves compiling a sum of nothing.
            return jnp.zeros((len(x), self.width))
        rows, weights = jnp.arange(support.capacity), support.weights.current
        return Expansion(self.kernels, support.inputs, rows, weights, 0, support.count)(x, length)

    def respond(
        self, x: Rows, change: Parts, at: Float[Array, "sites any"]
    ) -> Float[Array, "sites width"]:
        """Returns `k(x, x) change`, with each group's kernel on its own columns."""
        return response(self.kernels, x, change)

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple["KernelScores", Scalar]:
        """Adds a step to the support buffer."""
        support, dropped = self.support.add(x, step, slot)
        return KernelScores(self.kernels, support), dropped

    def open(self, data: Dataset) -> Sweep:
        """Caches the potentials of all sites of `data`."""
        if data.prepared is None:
            raise ValueError(
                "data was packed for a linear scorer or for a budget, and this state has neither: "
                "pack it with the state's own trainer"
            )
        potentials = self.potentials(data.inputs, jnp.asarray(len(data.inputs)))
        return Cache.of(self.kernels, data, potentials)

    def close(self, data: Dataset, sweep: Any) -> "KernelScores":
        """Returns what `sweep` has added to this function."""
        return KernelScores(self.kernels, SupportBuffer.of(data.inputs, sweep.weights))

    def extended(self, closed: Any) -> Self:
        """Returns the rows of both, in a buffer that has grown to hold them."""
        return dataclasses.replace(self, support=joined([self.support, closed.support]))

    def resized(self, capacity: int, row_size: int) -> "KernelScores":
        """Returns the same function with room for `capacity` rows."""
        return KernelScores(self.kernels, joined([self.support], capacity, row_size))
