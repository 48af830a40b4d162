"""Finds the n best outputs with nothing but a search for the best one (Lawler 1972).

An output is a choice for each of some rows. Every output that is not yet ranked agrees with a
ranked one up to some row, and makes a new choice there. Each such set takes one search.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

Allows: TypeAlias = Callable[[Array, Array], Array]  # From rows and choices to booleans.


def nbest(
    search: Callable[[Allows], tuple[Array, Scalar]], rows: Scalar, count: int
) -> tuple[Int[Array, "count rows"], Float[Array, " count"]]:
    """Returns the best outputs and their scores, which are minus infinity once none is left.

    Args:
        search: Returns the best output that makes only allowed choices, and its score.
        rows: How many of an output's rows come before its padding.
        count: How many outputs to return.
    """
    first, score = search(lambda row, choice: jnp.ones_like(row + choice, bool))
    ranks, places = jnp.arange(count), jnp.arange(len(first))

    def branch(ranked: Array, parent: Scalar, fork: Scalar) -> tuple[Array, Scalar]:
        """Searches the outputs that follow `parent` before the row `fork`, and are new in it."""
        agrees = ((ranked == ranked[parent]) | (places >= fork)).all(axis=1)

        def allows(row: Array, choice: Array) -> Array:
            is_new = ~(agrees & (choice[..., None] == ranked[:, fork])).any(axis=-1)
            return jnp.where(row < fork, choice == ranked[parent][row], (row > fork) | is_new)

        return search(allows)

    def extend(last: Scalar, carry: Any) -> Any:
        ranked, scores, waiting, fork = carry

        def note(row: Scalar, waiting: Array) -> Array:
            return waiting.at[last, row].set(branch(ranked, last, row)[1])

        stop = jnp.where(scores[last] > -jnp.inf, rows, 0).astype(fork.dtype)
        waiting = lax.fori_loop(fork, stop, note, waiting)
        parent, fork = jnp.divmod(waiting.argmax(), len(first))
        ranked = ranked.at[last + 1].set(branch(ranked, parent, fork)[0])
        scores = scores.at[last + 1].set(waiting[parent, fork])
        return ranked, scores, waiting.at[parent, fork].set(-jnp.inf), fork

    # Places that are not yet filled repeat the first output, which rules out nothing more.
    ranked, scores = jnp.tile(first, (count, 1)), jnp.where(ranks == 0, score, -jnp.inf)
    start = ranked, scores, jnp.full(ranked.shape, -jnp.inf, scores.dtype), jnp.zeros((), int)
    ranked, scores, *_ = lax.fori_loop(0, count - 1, extend, start)
    order = jnp.argsort(-scores)  # An inexact search may find them out of order.
    return ranked[order], scores[order]
