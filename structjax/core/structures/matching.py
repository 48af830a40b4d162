"""Defines matchings, in which each row of a table gets a column of its own."""

import math
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Int, Scalar

from structjax.core import costs
from structjax.core.inference import hungarian
from structjax.core.parts import Layout, Parts
from structjax.core.pytrees import pytree
from structjax.core.structures.pairing import Pairing
from structjax.core.structures.rescored import with_cost


def _intractable(name: str) -> Any:
    """Returns a member that `hasattr` does not find, and whose error says why."""

    def refuse(self: Any) -> None:
        raise AttributeError(
            f"a matching has no {name}, since a sum over all matchings is #P-hard: use best or "
            "nbest, and train by a margin"
        )

    return property(refuse)


@pytree
class Matching(Pairing):
    """One-to-one assignments of all rows to columns. See `matching`."""

    log_partition, marginals, sample = map(_intractable, ("log_partition", "marginals", "sample"))

    @property
    def layout(self) -> Layout:
        """A site for each row and column, with one score."""
        return Layout((1,), one_site=False)

    def statistics(self, y: Int[Array, " sites"]) -> Parts:
        """Returns 1 for each chosen pair."""
        return Parts(self.site_statistics(y := jnp.asarray(y)), jnp.zeros(0), (y >= 0).sum())

    def _search(self, potentials: Parts, allows: Any = None) -> tuple[Int[Array, " rows"], Scalar]:
        (scores, _), sizes = self._allowed(potentials, allows), self._sizes(potentials.length)
        partners = hungarian.best_columns(scores, sizes, self._bounds(len(scores)))
        rows = jnp.arange(len(partners))
        chosen = jnp.append(scores, -jnp.inf)[
            jnp.where(partners < 0, -1, rows * sizes[1] + partners)
        ]
        return partners, jnp.where(rows < sizes[0], chosen, 0).sum()

    def _is_pairing(self, partners: Int[Array, " rows"], rows: Scalar) -> Scalar:
        columns = jnp.sort(partners)
        is_shared = (columns[1:] == columns[:-1]) & (columns[1:] >= 0)
        return ((partners >= 0).sum() == rows) & ~is_shared.any()

    def _check_sizes(self, n: int, m: int, shape: Any) -> None:
        super()._check_sizes(n, m, shape)
        if n > m:
            raise ValueError(f"{n} rows cannot each have one of {m} columns: swap the two sides")

    def _bounds(self, sites: int) -> tuple[int, int]:
        rows, columns = super()._bounds(sites)
        return rows if self.shape else math.isqrt(rows), columns

    def _fits(self, length: Scalar) -> Scalar:
        return super()._fits(length) & ((self.sizes[0] <= self.sizes[1]) | (length == 0))


def matching(*, cost: costs.Cost | None = None, margin: str = "linear") -> Matching:
    r"""Returns the structure that gives each of `n` rows a different one of `m` columns.

    An example's context is `(n, m)`, with `n <= m`. Its input has a row for each pair, in the order
    of `np.ndindex(n, m)`. `encode` and `decode` go between the rows' columns and an output. The
    search is exact. There are no sums over all matchings, so it trains by a margin, not by `crf`.

    .. math:: F(x, y) = \sum_i \mathrm{potentials}(x_{i, \mathrm{column}(i)})

    Args:
        cost: What wrong pairs cost: `hamming_cost()` by default. A row with a wrong column adds one
            pair and misses another, so it costs 1 plus `miss_weight`. A mean is over the rows.
        margin: "linear" if the gold output must win by the cost, or "sqrt" if by its root.

    Examples:
        >>> pairs, scores = matching().at((2, 3)), jnp.array([[4.0, 3.0, 0.0], [4.0, 1.0, 2.0]])
        >>> pairs.decode(pairs.best(pairs.potentials(scores))).tolist()
        [1, 0]

    References:
        Taskar, Lacoste-Julien and Klein (2005), A Discriminative Matching Approach to Word
        Alignment. Crouse (2016), On Implementing 2D Rectangular Assignment Algorithms.
    """
    return with_cost(Matching(costs.for_structure(cost, margin, 1)), cost, margin)
