"""Trains a degree-2 model in its explicit features, hashed into a table of fixed size."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from structjax import checks, loops, xla
from structjax.dataset import BLOCK, Dataset
from structjax.features.inputs import Rows, check_like
from structjax.features.sparse import SparseRows
from structjax.kernels import Kernel
from structjax.parts import Parts, changed_sites
from structjax.pytrees import pytree, static
from structjax.scorers import monomials
from structjax.scorers.expansion import GroupKernels, response
from structjax.scorers.linear import LinearScores, LinearSweep
from structjax.scorers.monomials import Monomials
from structjax.weights import Weights

_SHORT_ROW = 128


@pytree
class HashedScores(LinearScores):
    """A row of weights for each hash. Monomials that collide share it, under random signs."""

    kernels: GroupKernels
    num_features: int = static()

    def averaged(self, seen: Scalar) -> "HashedScores":
        """Returns the mean of the `seen` iterates so far."""
        return dataclasses.replace(self, weights=self.weights.averaged(seen))

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns the weighted sum of each row's monomials."""
        check_like(x, None, self.num_features)
        return monomials.potentials(self._look_up, self.weights.current, x, length)

    def respond(
        self, x: Rows, change: Parts, at: Float[Array, "sites any"]
    ) -> Float[Array, "sites width"]:
        """Returns the kernel's response, which is the table's unless monomials of `x` collide."""
        if not 1 < len(x) <= BLOCK or x.row_size > _SHORT_ROW:
            return response(self.kernels, x, change)
        # Few sites change, and comparing their entries is quicker than making the rows dense.
        sites, count = changed_sites(change.sites)

        def add_site(i: Scalar, total: Array) -> Array:
            site = xla.take(sites, i)[None]
            dots = x.gram_times((jnp.arange(len(x))[:, None] == site).astype(float), at)
            return total + self.kernels.apply(x.take(site), x, dots.T, xla.take(change.sites, site))

        return loops.loop(count, add_site, jnp.zeros_like(change.sites.T)).T

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple["HashedScores", Scalar]:
        """Adds each changed row's step to its monomials' weights, which always have room."""
        sites, count = changed_sites(step.current)

        def add_site(i: Scalar, weights: Weights) -> Weights:
            site = xla.take(sites, i)[None]
            own_step = jax.tree.map(lambda field: xla.take(field, site), step)
            add_some = functools.partial(self._add_monomials, own_step)
            return monomials.fold(add_some, x.take(site), weights)

        weights = loops.loop(count, add_site, self.weights)
        return dataclasses.replace(self, weights=weights), jnp.zeros((), jnp.int32)

    def open(self, data: Dataset) -> LinearSweep:
        """Returns these weights, to be trained on `data`."""
        check_like(data.inputs, None, self.num_features)
        return LinearSweep(self)

    def _add_monomials(self, step: Weights, some: Monomials, weights: Weights) -> Weights:
        places, values = self._look_up(some)
        group_of = np.repeat(np.arange(len(self.kernels.groups)), self.kernels.groups)
        for group, kernel in enumerate(self.kernels.kernels):
            scaled = values * monomials.factors(kernel, some.low, some.high)
            rows = SparseRows.of_padded(places.T, scaled.T, len(weights.current))
            own = jax.tree.map(functools.partial(jnp.multiply, group_of == group), step)
            weights = rows.add_outer(weights, own)
        return weights

    def _look_up(self, some: Monomials) -> tuple[Array, Array]:
        bits = monomials.hashes(some.low, some.high)
        places = ((bits >> 1) % len(self.weights.current)).astype(jnp.int32)
        return places, jnp.where(bits & 1, -some.values, some.values)


@pytree
class HashedScorer:
    """See `hashed_scorer`."""

    kernels: tuple[Kernel, ...]
    size: int = static()

    def init(self, groups: tuple[int, ...], x: Rows, capacity: int) -> HashedScores:
        """Returns a table of zeros."""
        kernels = GroupKernels.of(self.kernels, groups)
        return HashedScores(Weights.zeros(self.size, sum(groups)), kernels, x.num_features)

    def prepare(self, data: Dataset) -> None:
        """Needs nothing."""


def hashed_scorer(*kernels: Kernel, size: int = 2**20) -> HashedScorer:
    """Returns the scorer that learns a degree-2 kernel's explicit weights, in a hashed table.

    But for collisions, it learns what `kernel_scorer(*kernels)` would. A row costs time for the
    square of its entries, and none for the size of the corpus, so this suits many short rows.

    Args:
      *kernels: `polynomial(2, ...)` for all columns, or one for each group, such as the `kernels`
        of the scorer from `joint_polynomial`.
      size: The table's rows. Each takes 8 bytes for each of the structure's columns.
    """
    if not kernels:
        raise ValueError("hashed_scorer needs at least one kernel")
    for kernel in kernels:
        monomials.coefficients(kernel)
    return HashedScorer(kernels, checks.whole("size", size))
