"""Aligns two sequences by the dynamic program of Gotoh (1982), one antidiagonal at a time.

The cell `(i, j)` stands for the first `i` items of one sequence and the first `j` of the other. It
is entered in one of three states: by a pair, by a gap in the first, or by a gap in the second.
Between two pairs, the first sequence's gaps come first, so each alignment is exactly one path.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient
from structjax.core.inference.semirings import Best, LogSum, Semiring, choice, log_sum, softmax
from structjax.core.pytrees import pytree, static

_PAIR = 0


@pytree
class Lattice:
    """The scores of all paths. Cells lie row after row, since the two lengths may be traced."""

    entering: Float[Array, "cells states"]
    moves: Float[Array, "after before"]  # From one state to the next.
    lengths: Int[Array, " 2"]
    lanes: int = static()  # The most cells on an antidiagonal.
    steps: int = static()  # The most antidiagonals.

    @property
    def last(self) -> Scalar:
        """The cell in which all paths end."""
        return (self.lengths + 1).prod(dtype=jnp.int32) - 1

    @property
    def strides(self) -> Int[Array, " states"]:
        """How far back the cell is from which each state is entered."""
        return jnp.int32([1, 1, 0]) * self.lengths[1] + jnp.int32([2, 1, 1])

    def arrivals(self, chart: Array, cells: Array) -> Float[Array, "cells after before"]:
        """Returns the score of each way into some cells."""
        return xla.take(chart, cells[:, None] - self.strides) + self.moves

    def sweep(self, body: Callable[..., Array], start: Array, *, backward: bool = False) -> Array:
        """Runs `body(cells, carry)` on each antidiagonal. Spare lanes lie past all cells."""
        n, m = self.lengths
        count = xla.batch_max(n + m)

        def step(number: Scalar, carry: Array) -> Array:
            diagonal = count - number if backward else number + 1
            i = jnp.maximum(diagonal - m, 0) + jnp.arange(self.lanes)
            is_cell = i <= jnp.minimum(diagonal, n)
            return body(jnp.where(is_cell, i * m + diagonal, len(self.entering)), carry)

        return loops.loop(count, step, start, most=self.steps)


@functools.partial(jax.jit, static_argnames=("shape", "shorter"))
def lattice(
    scores: Array,
    may_skip: Array,
    gaps: Array,
    lengths: Array,
    shape: tuple[int, int],
    shorter: int,
) -> Lattice:
    """Returns the lattice of an alignment's scores.

    Args:
        scores: `[pairs]`, row after row.
        may_skip: `[shape[0]]`, which items of the first sequence may go without a partner.
        gaps: The score of each item that has no partner, and of each run of such items.
        lengths: Those of the two sequences.
        shape: Lengths that those never exceed.
        shorter: A length that the shorter sequence never exceeds.
    """
    longest = min(sum(shape), len(scores) + 1)
    i, j = jnp.divmod(jnp.arange(len(scores) + longest + 1), lengths[1] + 1)
    pairs = xla.take(jnp.append(scores, 0), (i - 1) * lengths[1] + j - 1)
    is_open = jnp.stack([(i > 0) & (j > 0), (i > 0) & xla.take(may_skip, i - 1), j > 0], axis=1)
    entering = jnp.where(is_open, jnp.pad(pairs[:, None], ((0, 0), (0, 2))), -jnp.inf)
    gap, opened = gaps[0], gaps.sum()
    moves = jnp.array([[0, 0, 0], [opened, gap, -jnp.inf], [opened, opened, gap]], scores.dtype)
    return Lattice(entering, moves, lengths, shorter + 1, longest)


@functools.partial(jax.jit, static_argnames="rows")
def one_path(lattice: Lattice, rows: int, key: Any = None) -> tuple[Int[Array, " rows"], Scalar]:
    """Returns each item's partner or -1 in the best alignment, and its score.

    With a key, the alignment is drawn with its probability.
    """
    lattice = lax.stop_gradient(lattice)
    chart = _chart(Best() if key is None else LogSum(), lattice)

    def retreat(carry: Any) -> Any:
        partners, cell, after = carry
        state = choice(xla.take(chart, cell) + after, key, cell)
        i, j = jnp.divmod(cell, lattice.lengths[1] + 1)
        partners = xla.put(partners, i, jnp.where(state == _PAIR, j - 1, xla.take(partners, i)))
        return partners, cell - xla.take(lattice.strides, state), xla.take(lattice.moves, state)

    start = jnp.full(rows + 1, -1, jnp.int32), lattice.last, jnp.zeros(3, chart.dtype)
    partners, *_ = lax.while_loop(lambda carry: carry[1] > 0, retreat, start)
    return partners[1:], chart[lattice.last].max()


@functools.partial(jax.jit, static_argnums=0)
def total(semiring: Semiring, lattice: Lattice) -> Scalar:
    """Returns a semiring's sum over all alignments."""
    return semiring.sum(_chart(semiring, lattice)[lattice.last][None])[0]


@jax.custom_jvp
@jax.jit
@lenient
def log_partition(lattice: Lattice) -> Scalar:
    """Returns the log of the sum over all alignments."""
    return total(LogSum(), lattice)


@log_partition.defjvp
@lenient
def _log_partition_jvp(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    """Reverse mode would take as many steps as the longest sequence that the sites could hold."""
    value, entering, moves = _expectations(*primals)
    return value, (entering * tangents[0].entering).sum() + (moves * tangents[0].moves).sum()


def _chart(semiring: Semiring, lattice: Lattice) -> Float[Array, "cells states"]:
    """Returns the sum over the paths that end in each cell and state."""

    def fill(cells: Array, chart: Array) -> Array:
        arrived = semiring.sum(jnp.moveaxis(lattice.arrivals(chart, cells), -1, 0)[None])[0]
        return chart.at[cells].set(arrived + xla.take(lattice.entering, cells), mode="drop")

    return lattice.sweep(fill, jnp.full_like(lattice.entering, -jnp.inf).at[0, _PAIR].set(0))


@jax.jit
def _expectations(lattice: Lattice) -> tuple[Scalar, Array, Array]:
    """Returns the log partition function, and how often each cell's states and each move occur."""
    chart = _chart(LogSum(), lattice)

    def sources(visits: Array, cells: Array) -> Float[Array, "cells after before"]:
        """Shares the visits of some cells among the ways into them."""
        arrivals, counts = lattice.arrivals(chart, cells), xla.take(visits, cells)
        counts = jnp.where(((cells > 0) & (cells < len(chart)))[:, None], counts, 0)
        return counts[..., None] * jax.vmap(jax.vmap(softmax))(arrivals)

    def hand_back(cells: Array, visits: Array) -> Array:
        return visits.at[cells[:, None] - lattice.strides].add(sources(visits, cells), mode="drop")

    visits = jnp.zeros_like(chart).at[lattice.last].set(softmax(chart[lattice.last]))
    visits = lattice.sweep(hand_back, visits, backward=True)
    moves = sources(visits, jnp.arange(len(chart))).sum(axis=0)
    return log_sum(chart[lattice.last]), visits, moves
