"""Defines monotone alignments of two sequences, with gaps."""

import math
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Scalar

from structjax.core import costs
from structjax.core.inference import gotoh
from structjax.core.inference.semirings import Semiring
from structjax.core.parts import Layout, Parts
from structjax.core.pytrees import pytree
from structjax.core.structures.pairing import Pairing
from structjax.core.structures.programmed import Charted
from structjax.core.structures.rescored import with_cost


@pytree
class Alignment(Pairing, Charted):
    """Sets of pairs that keep the order of both sequences. See `alignment`."""

    @property
    def layout(self) -> Layout:
        """A site for each pair of items, with one score. Gaps and their openings are shared."""
        return Layout((1,), shared=2, one_site=False)

    def statistics(self, y: Int[Array, " sites"]) -> Parts:
        """Returns 1 for each pair, and counts the items without a partner and their runs."""
        y = jnp.asarray(y)
        partners, length = self._partners(y), (y >= 0).sum()
        rows = jnp.where(partners < 0, -1, jnp.arange(len(partners)))
        n, m = self._context
        runs = _runs(rows, n) + _runs(partners, m)
        gaps = jnp.stack([n + m - 2 * (partners >= 0).sum(), runs]).astype(float)
        return Parts(self.site_statistics(y), jnp.where(n * m == length, gaps, 0), length)

    def sample(self, potentials: Parts, key: PRNGKeyArray) -> Int[Array, " sites"]:
        """Returns an alignment that is drawn with probability `p(y)`."""
        rows = self._bounds(len(potentials.sites))[0]
        return self._output(gotoh.one_path(self._lattice(potentials), rows, key)[0], potentials)

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`, in which each set of pairs counts once."""
        total = gotoh.log_partition(self._lattice(potentials)) + self._all_gaps(potentials)
        return total * jnp.where(self._fits(potentials.length), 1, jnp.nan)

    def total(self, semiring: Semiring, potentials: Parts) -> Scalar:
        """Returns a semiring's sum over the lattice's paths."""
        total = gotoh.total(semiring, self._lattice(potentials))
        return total * jnp.where(self._fits(potentials.length), 1, jnp.nan)

    def potentials(  # type: ignore[override]
        self, scores: ArrayLike, gap: ArrayLike = 0.0, opening: ArrayLike = 0.0
    ) -> Parts:
        """Returns plain scores as potentials.

        Args:
            scores: `[n, m]`, for each pair of items. What lies past the two lengths is padding.
            gap: The score of each item that has no partner. A penalty is negative.
            opening: The score of each run of such items, in either sequence.
        """
        if jnp.ndim(gap) or jnp.ndim(opening):
            raise ValueError("gap and opening must be one number each")
        return super().potentials(scores, jnp.stack([gap, opening]))

    def _search(self, potentials: Parts, allows: Any = None) -> tuple[Int[Array, " rows"], Scalar]:
        rows = self._bounds(len(potentials.sites))[0]
        partners, score = gotoh.one_path(self._lattice(potentials, allows), rows)
        return partners, score + self._all_gaps(potentials)

    def _is_pairing(self, partners: Int[Array, " rows"], rows: Scalar) -> Scalar:
        return ((partners[1:] < 0) | (partners[1:] > lax.cummax(partners)[:-1])).all()

    def _lattice(self, potentials: Parts, allows: Any = None) -> gotoh.Lattice:
        scores, may_skip = self._allowed(potentials, allows)
        shape, lengths = self._bounds(len(scores)), self._sizes(potentials.length)
        shorter = min(*shape, math.isqrt(len(scores)))
        return gotoh.lattice(scores, may_skip, potentials.shared, lengths, shape, shorter)

    def _all_gaps(self, potentials: Parts) -> Float[Array, ""]:
        """Returns the score of aligning a sequence with an empty one, which needs no lattice."""
        sizes = jnp.asarray(self._context)
        items = jnp.where(sizes.min() == 0, sizes.sum(), 0)
        gap, opening = jnp.where(items > 0, potentials.shared, 0)
        return items * gap + opening


def _runs(paired: Int[Array, " rows"], length: Scalar) -> Scalar:
    """Counts a sequence's runs of gaps, given the rising places of its pairs among -1s."""
    places = jnp.append(paired, length)
    return (places > 1 + lax.cummax(jnp.append(-1, paired))).sum()


def alignment(*, cost: costs.Cost | None = None, margin: str = "linear") -> Alignment:
    r"""Returns the structure that pairs the items of two sequences in order, and may leave gaps.

    An example's context is the two lengths, `(n, m)`. Its input has a row for each pair of items,
    in the order of `np.ndindex(n, m)`. `encode` and `decode` go between an output and the partners
    of the first sequence's items, where -1 is a gap. Searches, sums and samples are exact.

    .. math::
        F(x, y) = \sum_{(i, j) \in y} \mathrm{potentials}(x_{ij})
        + \mathrm{gap} \cdot \mathrm{gaps}(y) + \mathrm{opening} \cdot \mathrm{runs}(y)

    Args:
        cost: What wrong pairs cost: `hamming_cost()` by default. A pair that is not gold costs 1,
            and a missed one `miss_weight`. A mean is over the gold pairs.
        margin: "linear" if the gold output must win by the cost, or "sqrt" if by its root.

    Examples:
        >>> same = jnp.array([[a == b for b in "cart"] for a in "chat"])
        >>> words = alignment().at((4, 4))
        >>> words.decode(words.best(words.potentials(2.0 * same - 1, gap=-0.5))).tolist()
        [0, -1, 1, 3]

    References:
        Gotoh (1982), An Improved Algorithm for Matching Biological Sequences. Tsochantaridis et al.
        (2004), Support Vector Machine Learning for Interdependent and Structured Output Spaces.
    """
    return with_cost(Alignment(costs.for_structure(cost, margin, 1)), cost, margin)
