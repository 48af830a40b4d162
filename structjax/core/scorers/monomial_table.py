"""Holds a trained degree-2 model as exact weights on the monomials of its support rows."""

from __future__ import annotations

from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int, Scalar

from structjax.core._xla import loops, xla
from structjax.core.protocols.scorer import Scorer
from structjax.core.pytrees import pytree, static
from structjax.core.rows.inputs import check_width
from structjax.core.rows.protocol import Rows
from structjax.core.scorers import monomials
from structjax.core.scorers.kernel import KernelScorer
from structjax.core.scorers.monomials import Monomials


@pytree
class ExpandedScores(Scorer):
    """A hash table from monomials to their weights, as `expand` returns it. It only predicts."""

    low: Int[Array, " monomials"]  # As in `Monomials`.
    high: Int[Array, " monomials"]
    weights: Float[Array, "monomials width"]
    starts: Int[Array, " buckets+1"]  # Each bucket's first monomial.
    num_features: int = static()
    kernels: Any = ()  # Those that it was expanded from.

    @staticmethod
    def of(scores: KernelScorer) -> "ExpandedScores":
        """Expands the current weights of a kernel model, on the host."""
        for kernel in scores.kernels:
            monomials.coefficients(kernel)
        dual, x = scores.exported()
        low, high, sums = _moments(scipy.sparse.csr_array(x), np.asarray(dual.current))
        factors = [jax.jit(monomials.factors)(k, low, high) for k in scores.kernels]
        weights = sums * np.repeat(np.column_stack(factors), scores.groups, axis=1)
        buckets = np.asarray(jax.jit(monomials.hashes)(low, high)) % len(low)
        order = np.argsort(buckets, kind="stable")
        starts = np.append(0, np.bincount(buckets, minlength=len(low)).cumsum()).astype(np.int32)
        arrays = jax.device_put((low[order], high[order], weights[order], starts))
        return ExpandedScores(*arrays, num_features=x.shape[1], kernels=scores.kernels)  # type: ignore[misc]

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return self.weights.shape[1]

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns the weighted sum of each row's monomials."""
        check_width(x.site_shape, self.num_features)
        return monomials.potentials(self._look_up, self.weights, x, length)

    def _look_up(self, piece: Monomials) -> tuple[Array, Array]:
        """Returns each monomial's row in the table and its value, which is zero if it has none."""
        buckets = (monomials.hashes(piece.low, piece.high) % (len(self.starts) - 1)).astype(
            jnp.int32
        )
        first, stop = xla.take(self.starts, buckets), xla.take(self.starts, buckets + 1)

        def probe(i: Scalar, places: Array) -> Array:
            low, high = xla.take(self.low, first + i), xla.take(self.high, first + i)
            return jnp.where((low == piece.low) & (high == piece.high), first + i, places)

        places = loops.loop(xla.batch_max((stop - first).max()), probe, jnp.full_like(first, -1))
        return places, jnp.where(places >= 0, piece.values, 0)

    def _refuse(self, *args: Any) -> NoReturn:
        raise ValueError(
            "an expanded model has no room for new monomials, so it only predicts: go on from the "
            "state before expand, or train with hashed_scorer"
        )

    init = respond = add = open = resized = _refuse  # type: ignore[assignment]


def _moments(x: scipy.sparse.csr_array, weights: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns `i`, `j` and `sum_r x_ri x_rj weights[r]`, for the monomials that `x` has."""
    # Numbered without gaps, the features cost nothing where they do not occur.
    features, columns = np.unique(x.indices, return_inverse=True)
    x = scipy.sparse.csr_array((x.data, columns, x.indptr), (x.shape[0], len(features)))
    x = scipy.sparse.hstack([np.ones((x.shape[0], 1)), x], "csr")
    features = np.append([0], features + 1).astype(np.int32)

    def weighted_sums(
        x: scipy.sparse.csr_array, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns a key for each monomial `i <= j` that is not zero, and its weighted sum."""
        rows = x[weights != 0]
        upper = scipy.sparse.triu(rows.T @ (rows * weights[weights != 0, None]))
        return upper.row.astype(np.int64) * len(features) + upper.col, upper.data

    used = np.count_nonzero(weights, axis=1) > 0
    # An untrained model keeps the constant, so that the table is never empty.
    keys = np.sort(weighted_sums(x.astype(bool), used)[0]) if used.any() else [0]
    sums = np.zeros((len(keys), weights.shape[1]), weights.dtype)
    for column, column_weights in enumerate(weights.T):
        column_keys, values = weighted_sums(x, column_weights)
        sums[np.searchsorted(keys, column_keys), column] = values
    low, high = np.divmod(keys, len(features))
    return features[low], features[high], sums
