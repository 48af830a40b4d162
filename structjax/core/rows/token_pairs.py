"""Builds the inputs of sites that are pairs of tokens, from a row for each token."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike

from structjax.core import checks
from structjax.core._xla import xla
from structjax.core.rows.dense import DenseRows
from structjax.core.rows.inputs import Sparse
from structjax.core.rows.outer import OuterRows
from structjax.core.rows.pairs import Pairs
from structjax.core.rows.protocol import Rows
from structjax.core.rows.sparse import SparseRows


@dataclasses.dataclass(frozen=True)
class _Joined:
    """Wraps a user's `join`, so that it gives `Rows`, which are zero where `is_real` is false."""

    join: Callable[[Any, Any], Any]
    aligned: bool

    def __call__(self, left: Any, right: Any, is_real: Array) -> Rows:
        return self._rows(self.join(left, right), is_real)

    def matmul(self, left: Any, right: Any, is_real: Array, matrix: Array) -> Array:
        """Returns the joined rows times a matrix."""
        joined = self.join(left, right)
        if not isinstance(joined, Sparse) or matrix.shape[1] > 1:
            return self._rows(joined, is_real).matmul(matrix)
        # For one column, laying the entries out as `SparseRows` would take most of the time.
        terms = joined.values * xla.take(matrix[:, 0], xla.unsigned(joined.features))
        return is_real[:, None] * xla.matmul(terms, jnp.ones((terms.shape[1], 1), terms.dtype))

    def _rows(self, joined: Any, is_real: Array) -> Rows:
        """Returns an array, a `Sparse` or a pair of arrays as the `Rows` that hold it."""

        def cleared(values: Array) -> Array:
            return jnp.where(is_real[:, None], jnp.asarray(values, float), 0)

        if isinstance(joined, tuple):
            return OuterRows(*map(cleared, joined))
        if not isinstance(joined, Sparse):
            return DenseRows.of(cleared(joined))
        rows = SparseRows.of_padded(joined.features, cleared(joined.values), joined.num_features)
        return dataclasses.replace(rows, aligned=self.aligned)


def _side_by_side(left: Array, right: Array) -> Array:
    return jnp.hstack([left, right])


def token_pairs(
    tokens: Any,
    left: ArrayLike,
    right: ArrayLike,
    join: Callable[[Any, Any], Any] = _side_by_side,
    *,
    aligned: bool = False,
) -> Pairs:
    """Returns the input of sites that are pairs of tokens, for `fit`, `train` and `predict`.

    A sentence has far more spans or arcs than tokens. This input keeps only the tokens, and makes a
    site's row whenever a scorer needs it.

    Args:
        tokens: `[tokens, ...]` of all examples, or a pytree of such arrays.
        left: `[sites]`, each site's first token, or its head.
        right: `[sites]`, its last token, or its dependent.
        join: A JAX function from some rows of `tokens`, on the left and on the right, to as many
            rows of features: an array or a `Sparse`. For `linear_scorer`, it may also give two
            arrays, which stand for their rows' outer products. By default the rows are set side by
            side.
        aligned: Whether each feature of a `Sparse` has one place in all the rows that have it, as
            with templates. Such rows are compared in a tenth of the time.

    Examples:
        >>> token_pairs(np.eye(3), left=[0, 0, 1], right=[0, 1, 1]).shape
        (3, 6)
    """
    tokens, ends = jax.tree.map(_finite_array, tokens), [np.asarray(side) for side in (left, right)]
    if len(counts := {*map(len, jax.tree.leaves(tokens))}) != 1:
        raise ValueError(f"tokens must be arrays with equally many rows, got {sorted(counts)}")
    for name, side in zip(("left", "right"), ends, strict=True):
        if side.shape != (ends[0].size,) or (side.size and side.dtype.kind not in "iu"):
            raise ValueError(f"{name} must hold a whole number for each site, got {side.shape}")
        if side.size:  # The check starts JAX, which opening a model must not do.
            checks.within(name, side, 0, min(counts) - 1)
    sides: list[Any] = [side.astype(np.int32) for side in ends]
    pairs = Pairs(tokens, sides[0], sides[1], _Joined(join, aligned), 0)
    return dataclasses.replace(pairs, num_features=pairs[:1].padded(1).prototype.num_features)


def _finite_array(array: Any) -> np.ndarray:
    """Returns a NumPy array, or raises if it holds NaN or infinity."""
    if (array := np.asarray(array)).dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError("tokens must be finite, not NaN or inf")
    return array
