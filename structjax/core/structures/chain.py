"""Defines tag sequences, as in the Hidden Markov SVM (Altun et al. 2003)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray, Scalar

from structjax.core import checks, costs, shapes
from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient
from structjax.core.inference import trellis, viterbi
from structjax.core.inference.semirings import Semiring
from structjax.core.packing import validation
from structjax.core.parts import Layout, Parts
from structjax.core.pytrees import pytree, static
from structjax.core.structures.programmed import Programmed
from structjax.core.structures.rescored import with_cost

MAX_MOVES = 2**22  # 2,047 tags at first order, and 160 at second.


@pytree
class Chain(Programmed):
    """Sequences of tags from 0 to `num_tags - 1`, padded with -1. See `chain`.

    The shared parts are pairs of neighbouring tags, and at second order triples. Pairs have one
    more tag, the boundary, which makes start and stop scores pairs too.
    """

    cost: costs.ErrorCost
    allowed: Bool[Array, "tags+1 tags+1"]
    num_tags: int = static()
    order: int = static()

    local: bool = static(default=False)

    has_gaps = False

    @property
    def layout(self) -> Layout:
        """A site for each token, with a column for each tag, and if `local` for each pair."""
        triples = self.num_tags**3 if self.order == 2 else 0
        groups = (self.num_tags, self.num_tags**2)[: 1 + self.local]
        return Layout(groups, (self.num_tags + 1) ** 2 + triples, one_site=False)

    def statistics(self, y: Int[Array, " sites"]) -> Parts:
        """Returns each token's tag as a row, and the counts of pairs and triples."""
        y = jnp.asarray(y, jnp.int32)
        sites, length = self.site_statistics(y), (y >= 0).sum()
        if self.local:
            before = jnp.pad(sites, ((1, 0), (0, 0)))[:-1]
            sites = jnp.hstack([sites, (before[:, :, None] * sites[:, None]).reshape(len(y), -1)])
        return Parts(sites, _count_moves(y, length, self.num_tags, self.layout.shared), length)

    def best(self, potentials: Parts) -> Int[Array, " sites"]:
        """Returns the Viterbi path."""
        return trellis.best_path(*self._problem(lax.stop_gradient(potentials)))[0]

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count sites"], Array]:
        """Returns the best paths and their scores, which are -inf where paths run out."""
        return trellis.best_paths(count, *self._problem(potentials))

    def sample(self, potentials: Parts, key: PRNGKeyArray) -> Int[Array, " sites"]:
        """Returns a path that is drawn with probability `p(y)`."""
        return trellis.sample_path(key, *self._problem(potentials))

    def total(self, semiring: Semiring, potentials: Parts) -> Scalar:
        """Returns a semiring's sum over all paths."""
        sites, moves, length, _, local = self._problem(potentials)
        return trellis.forward(semiring, sites, moves, length, len(sites), local)[0][0]

    @lenient
    def expectations(self, potentials: Parts) -> tuple[Scalar, Parts]:
        """Returns the `log_partition` and the mean statistics, by forward-backward."""
        sites, moves, length, most, local = self._problem(potentials)
        steps = len(sites) if loops.style.value == "differentiable" else most
        total, sites, used, local = trellis.expected_counts(sites, moves, length, steps, local)
        if local is not None:
            sites = jnp.hstack([sites, local.reshape(len(sites), -1)])
        if self.order == 2:
            used = jnp.append(used.sum(axis=0), used[:-1, :-1, :-1])
        return total, Parts(sites, used.ravel(), length)

    def shared(
        self,
        transitions: ArrayLike,
        *,
        start: ArrayLike | None = None,
        stop: ArrayLike | None = None,
        triples: ArrayLike | None = None,
    ) -> Float[Array, " shared"]:
        """Returns the shared potentials that have these scores, as `viterbi` takes them."""
        pairs = viterbi.pair_table(self.num_tags, transitions, start, stop).ravel()
        if self.order == 1 and triples is not None:
            raise ValueError("triples needs a chain of order=2")
        if self.order == 1:
            return pairs
        return jnp.append(pairs, viterbi.checked_table("triples", triples, (self.num_tags,) * 3))

    def potentials(
        self,
        emissions: ArrayLike,
        transitions: ArrayLike | None = None,
        *,
        start: ArrayLike | None = None,
        stop: ArrayLike | None = None,
        triples: ArrayLike | None = None,
        length: ArrayLike | None = None,
    ) -> Parts:
        """Returns the potentials that have these scores, as `viterbi` takes them.

        Args:
            emissions: `[tokens, layout.width]`.
            transitions: `[before, after]`. By default zero, as the other tables are.
            start: `[tags]`, for the first token.
            stop: `[tags]`, for the last.
            triples: `[tags, tags, tags]`, at second order.
            length: How many tokens count. By default all do.
        """
        transitions = np.zeros((self.num_tags,) * 2) if transitions is None else transitions
        shared = self.shared(transitions, start=start, stop=stop, triples=triples)
        return super().potentials(emissions, shared, length=length)

    def arguments(self, potentials: Parts) -> dict[str, Array]:
        """Returns potentials as the keywords of `viterbi`, `nbest_paths` and `tag_marginals`."""
        pairs, triples = self._tables(potentials)
        return {
            "emissions": self.masked(potentials),
            "transitions": pairs[:-1, :-1] + (self._local(potentials)[1:] if self.local else 0),
            "start": pairs[-1, :-1],
            "stop": pairs[:-1, -1],
            "length": potentials.length,
        } | ({} if triples is None else {"triples": triples})

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y` is an allowed sequence of tags, followed by negative padding."""
        boundary = self.num_tags
        tags = jnp.pad(jnp.where(y < 0, boundary, y), 1, constant_values=boundary).astype(int)
        no_hole = ((y[:-1] >= 0) | (y[1:] < 0)).all()
        are_tags = ((y < boundary) & (y % 1 == 0)).all()
        return no_hole & are_tags & self.allowed[tags[:-1], tags[1:]].all() & self.keeps_mask(y)

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the tags of all sequences, joined, if they are all allowed."""
        y, ends = validation.checked_shape(y, lengths, self.layout), lengths.cumsum()

        def refuse(wrong: np.ndarray, reason: str) -> None:
            for site in np.flatnonzero(wrong)[:1]:
                sequence, token = shapes.locate(site, lengths)
                raise ValueError(f"sequence {sequence}, token {token}: tag {y[site]} {reason}")

        refuse((y < 0) | (y >= self.num_tags), f"is not from 0 to {self.num_tags - 1}")
        allowed, is_last = np.asarray(self.allowed), np.isin(np.arange(len(y)), ends - 1)
        before = np.roll(np.where(is_last, self.num_tags, y.astype(int)), 1)
        refuse(~allowed[before, y], "is not allowed after what precedes it")
        refuse(is_last & ~allowed[y, -1], "is not allowed to end a sequence")
        return y.astype(np.int32)

    def _tables(self, potentials: Parts) -> tuple[Array, Array | None]:
        """Returns the scores of pairs, with minus infinity where forbidden, and of triples."""
        pairs, triples = jnp.split(potentials.shared, [self.allowed.size])
        pairs = jnp.where(self.allowed, pairs.reshape(self.allowed.shape), -jnp.inf)
        return pairs, triples.reshape((self.num_tags,) * 3) if self.order == 2 else None

    def _problem(self, potentials: Parts) -> tuple[Array, Array, Scalar, Scalar, Array | None]:
        """Returns the arguments of the functions in `trellis`."""
        sites, length = self.masked(potentials), jnp.asarray(potentials.length)
        moves = trellis.moves_of(*self._tables(potentials)).astype(sites.dtype)
        local = self._local(potentials).astype(sites.dtype) if self.local else None
        return sites, moves, length, xla.batch_max(length), local

    def _local(self, potentials: Parts) -> Float[Array, "sites tags tags"]:
        """Returns the scores of the transitions into each token that depend on its input."""
        return jnp.asarray(potentials.sites)[:, self.num_tags :].reshape(
            -1, self.num_tags, self.num_tags
        )


def _count_moves(y: Array, length: Scalar, tags: int, size: int) -> Array:
    """Counts pairs of neighbouring tags, with the boundary, and triples if `size` has room."""

    def tag(t: Scalar) -> Scalar:
        return jnp.where((t >= 0) & (t < length), xla.take(y, t), tags)

    def count(t: Scalar, counts: Array) -> Array:
        a, b, c = tag(t - 2), tag(t - 1), tag(t)
        counts = xla.add_at(counts, b * (tags + 1) + c, (b < tags) | (c < tags))
        if size > (tags + 1) ** 2:
            triple = (tags + 1) ** 2 + (a * tags + b) * tags + c
            counts = xla.add_at(counts, triple, (a < tags) & (c < tags))
        return counts

    return (
        loops.loop(xla.batch_max(length) + 1, count, jnp.zeros(size)) if len(y) else jnp.zeros(size)
    )


def chain(
    num_tags: int,
    *,
    order: int = 1,
    local_transitions: bool = False,
    allowed: ArrayLike | None = None,
    cost: costs.Cost | None = None,
    margin: str = "linear",
) -> Chain:
    r"""Returns the structure of tag sequences.

    With a kernel `k` on the tokens, its joint kernel is as follows, where the first sum includes
    the moves from the start and to the stop.

    .. math::
        K((x, y), (x', y')) = \sum_{s,t} [y_{s-1} = y'_{t-1} \wedge y_s = y'_t]
        + \sum_{s,t} [y_s = y'_t] \, k(x_s, x'_t)

    Args:
        num_tags: How many tags there are.
        order: 1 scores pairs of neighbouring tags. 2 scores triples as well.
        local_transitions: Whether transitions also depend on the input. A token's row then has a
            second group of columns, one for each pair of the tag before it and its own.
        allowed: Which tag may follow which, as a boolean matrix `[before, after]`. With one more
            row and column, these say which tags may start a sequence and which may end it.
        cost: What wrong tags cost: `hamming_cost()` by default. Its `miss_weight` weighs an error
            by the token's gold tag.
        margin: "linear" if the gold output must win by the cost, or "sqrt" if by its root.

    Examples:
        >>> chain(2).statistics(jnp.array([1, 0, -1])).sites.tolist()
        [[0.0, 1.0], [1.0, 0.0], [0.0, 0.0]]

    References:
        Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines.
    """
    num_tags = checks.whole("num_tags", num_tags)
    if order not in (1, 2):
        raise ValueError(f"order must be 1 or 2, got {order!r}")
    if (moves := (num_tags + 1) ** (order + 1)) > MAX_MOVES:
        raise ValueError(
            f"{num_tags} tags at order {order} have {moves:,} transitions, and the limit is "
            f"{MAX_MOVES:,}"
        )
    table = np.ones((num_tags + 1,) * 2, bool) if allowed is None else np.asarray(allowed)
    if table.dtype != bool or table.shape not in ((num_tags,) * 2, (num_tags + 1,) * 2):
        raise ValueError(
            f"allowed must be a square boolean matrix of size {num_tags} or {num_tags + 1}, got "
            f"shape {table.shape} of {table.dtype}"
        )
    table = np.pad(table, (0, num_tags + 1 - len(table)), constant_values=True)
    table[-1, -1] = True  # The empty sequence.
    errors = costs.for_structure(cost, margin, num_tags)
    structure = Chain(errors, jax.device_put(table), num_tags, order, bool(local_transitions))
    return with_cost(structure, cost, margin)
