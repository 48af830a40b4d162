"""Trains a degree-2 model in its explicit features, hashed into a table of fixed size."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from structjax.core import checks
from structjax.core._xla import loops, xla
from structjax.core.kernels import Kernel
from structjax.core.packing.dataset import BLOCK
from structjax.core.parts import Layout, Parts, Weights, changed_sites
from structjax.core.protocols.scorer import Scorer
from structjax.core.pytrees import pytree, static
from structjax.core.rows.inputs import check_width
from structjax.core.rows.protocol import Rows
from structjax.core.rows.sparse import SparseRows
from structjax.core.scorers import monomials
from structjax.core.scorers.expansion import GroupKernels, response
from structjax.core.scorers.linear import LinearScorer
from structjax.core.scorers.monomials import Monomials

_SHORT_ROW = 128  # The most entries for which `respond` compares rows entry by entry.


@pytree
class HashedScorer(LinearScorer):
    """A row of weights for each hash. Monomials that collide share it, under random signs."""

    kernels: tuple[Kernel, ...] = ()
    size: int = static(default=0)
    groups: tuple[int, ...] = static(default=())
    num_features: int = static(default=0)

    on_host = Scorer.on_host

    @property
    def grouped(self) -> GroupKernels:
        """Each kernel with its columns."""
        return GroupKernels(self.kernels, self.groups)

    def with_kernels(self, kernels: Any) -> "HashedScorer":
        """Returns the same weights under other kernels."""
        return dataclasses.replace(self, kernels=kernels)

    def init(self, layout: Layout, x: Rows, capacity: int) -> "HashedScorer":
        """Returns a table of zeros."""
        weights, kernels = Weights.zeros(self.size, layout.width), self.kernels
        groups = GroupKernels.of(kernels, layout.groups).groups
        return HashedScorer(weights, kernels, self.size, groups, x.num_features)

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns the weighted sum of each row's monomials."""
        check_width(x.site_shape, self.num_features)
        return monomials.potentials(self._look_up, self.weights.current, x, length)

    def respond(self, x: Rows, change: Parts, at: Array) -> Float[Array, "sites width"]:
        """Returns the kernel's response, which is the table's unless monomials of `x` collide."""
        if not 1 < len(x) <= BLOCK or x.row_size > _SHORT_ROW:
            return response(self.grouped, x, change)
        # Few sites change, and comparing their entries is quicker than making the rows dense.
        sites, count = changed_sites(change.sites)

        def add_site(i: Scalar, total: Array) -> Array:
            site = xla.take(sites, i)[None]
            dots = x.gram_times((jnp.arange(len(x))[:, None] == site).astype(float), at)
            return total + self.grouped.apply(x.take(site), x, dots.T, xla.take(change.sites, site))

        return loops.loop(count, add_site, jnp.zeros_like(change.sites.T), most=len(x)).T

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple["HashedScorer", int]:
        """Adds each changed row's step to its monomials' weights, which always have room."""
        sites, count = changed_sites(step.current)

        def add_site(i: Scalar, weights: Weights) -> Weights:
            site = xla.take(sites, i)[None]
            site_step = jax.tree.map(lambda field: xla.take(field, site), step)
            add_piece = functools.partial(self._add_monomials, site_step)
            return monomials.fold(add_piece, x.take(site), weights)

        weights = loops.loop(count, add_site, self.weights, most=len(x))
        return dataclasses.replace(self, weights=weights), 0

    def _add_monomials(self, step: Weights, piece: Monomials, weights: Weights) -> Weights:
        """Adds one site's step to the weights of some of its monomials, under each kernel."""
        places, values = self._look_up(piece)
        group_of = np.repeat(np.arange(len(self.groups)), self.groups)
        for group, kernel in enumerate(self.kernels):
            scaled = values * monomials.factors(kernel, piece.low, piece.high)
            rows = SparseRows.of_padded(places.T, scaled.T, len(weights.current))
            group_step = jax.tree.map(functools.partial(jnp.multiply, group_of == group), step)
            weights = rows.add_outer(weights, group_step)
        return weights

    def _look_up(self, piece: Monomials) -> tuple[Array, Array]:
        """Returns each monomial's row in the table, and its value under the sign of its hash."""
        bits = monomials.hashes(piece.low, piece.high)
        places = ((bits >> 1) % len(self.weights.current)).astype(jnp.int32)
        return places, jnp.where(bits & 1, -piece.values, piece.values)


def hashed_scorer(*kernels: Kernel, size: int = 2**20) -> HashedScorer:
    r"""Returns the scorer that learns a degree-2 kernel's explicit weights, in a hashed table.

    .. math:: \mathrm{potentials}(x) = \sum_{i \le j} \pm x_i x_j \, W_{h(i, j)}, \quad x_0 = 1

    But for collisions, it learns what `kernel_scorer(*kernels)` would. A row costs time for the
    square of its entries, and none for the size of the corpus, so this suits many short rows.

    Args:
        *kernels: `polynomial(2, ...)` for all columns, or one for each group, such as the `kernels`
            of the scorer from `joint_polynomial`.
        size: The table's rows. Each takes 8 bytes for each of the structure's columns.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.chain(3), hashed_scorer(sj.polynomial(2), size=64), sj.pa1())
        >>> trainer.init([[0.0, 0.0]]).scores.weights.current.shape
        (64, 3)

    References:
        Moh and Buhmann (2008), Kernel Expansion for Online Preference Tracking.
    """
    if not kernels:
        raise ValueError("hashed_scorer needs at least one kernel")
    for kernel in kernels:
        monomials.coefficients(kernel)
    return HashedScorer(kernels=kernels, size=checks.whole("size", size))
