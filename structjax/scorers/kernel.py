"""Potentials from support rows: `potentials(x)[c] = sum_r k_c(x, support[r]) weights[r, c]`."""

import dataclasses
from collections.abc import Callable

import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from structjax import checks
from structjax.dataset import Dataset
from structjax.features.inputs import Rows, check_like
from structjax.kernels import RBF, Kernel, as_kernel
from structjax.parts import Parts
from structjax.pytrees import pytree, static
from structjax.scorers.cache import Cache
from structjax.scorers.expansion import Expansion, GroupKernels, response
from structjax.scorers.kept_dots import kept_dots
from structjax.scorers.support import SupportBuffer, joined
from structjax.weights import Weights

CACHE_MB = 512


@pytree
class KernelScores:
    """Kernels and their support rows."""

    kernels: GroupKernels
    support: SupportBuffer

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return sum(self.kernels.groups)

    def averaged(self, seen: Scalar) -> "KernelScores":
        """Returns the mean of the `seen` iterates so far."""
        weights = self.support.weights.averaged(seen)
        return KernelScores(self.kernels, dataclasses.replace(self.support, weights=weights))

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

    def open(self, data: Dataset) -> Cache:
        """Caches the potentials of all sites of `data`."""
        if data.prepared is None:
            raise ValueError("data was packed for a linear scorer: pack it with this trainer")
        potentials = self.potentials(data.inputs, jnp.asarray(len(data.inputs)))
        return Cache.of(self.kernels, data, potentials)

    def close(self, data: Dataset, sweep: Cache) -> "KernelScores":
        """Returns what `sweep` has added to this function."""
        return KernelScores(self.kernels, SupportBuffer.of(data.inputs, sweep.weights))

    def extended(self, closed: "KernelScores") -> "KernelScores":
        """Returns the rows of both, in a buffer that has grown to hold them."""
        return KernelScores(self.kernels, joined([self.support, closed.support]))

    def resized(self, capacity: int, row_size: int) -> "KernelScores":
        """Returns the same function with room for `capacity` rows."""
        return KernelScores(self.kernels, joined([self.support], capacity, row_size))


@pytree
class KernelScorer:
    """See `kernel_scorer`."""

    kernels: tuple[Kernel, ...]
    cache_mb: int = static()

    def init(self, groups: tuple[int, ...], x: Rows, capacity: int) -> KernelScores:
        """Returns an empty support buffer."""
        if len(self.kernels) not in (1, len(groups)):
            raise ValueError(
                f"the structure has {len(groups)} groups of columns, so the scorer needs one "
                f"kernel or {len(groups)}, got {len(self.kernels)}"
            )
        groups = (sum(groups),) if len(self.kernels) == 1 else groups
        support = SupportBuffer.empty(x, sum(groups), capacity)
        return KernelScores(GroupKernels(self.kernels, groups), support)

    def prepare(self, data: Dataset) -> Array:
        """Checks the inputs, and returns the dot products that `Cache` reuses."""
        for kernel in self.kernels:
            if isinstance(kernel, RBF):
                kernel.check_precision(data.inputs)
        return kept_dots(data, self.cache_mb)


def kernel_scorer(
    *kernels: Kernel | Callable[[Array, Array], Scalar], cache_mb: int = CACHE_MB
) -> KernelScorer:
    """Returns the scorer whose potentials are weighted sums of kernel values.

    Args:
      *kernels: One input kernel for all of a structure's columns, or one for each of its groups.
        Each is `polynomial(...)`, `rbf(...)`, or a positive semi-definite JAX function of two
        dense rows.
      cache_mb: The most megabytes of dot products that training keeps from epoch to epoch. It
        changes the speed only, and may be 0.
    """
    if not kernels:
        raise ValueError("kernel_scorer needs at least one kernel")
    return KernelScorer(tuple(map(as_kernel, kernels)), checks.whole("cache_mb", cache_mb, least=0))
