"""Runs the dynamic program over the ways to cut a sequence into segments, under any semiring.

`scores[t, w, label]` is the score of the segment of `w + 1` tokens whose last token is `t`. As in
`trellis`, one more label is the boundary, so that `pairs` holds the start and stop scores too.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax.core._xla import loops, xla
from structjax.core.inference.decisions import Decisions, decide, undecided
from structjax.core.inference.semirings import Semiring


class Walk(NamedTuple):
    """A filled chart, with the way to read an output from it, from the last token to the first."""

    total: Scalar  # The semiring's sum over all outputs.
    start: tuple[Any, ...]  # A state starts with the output, and with how many tokens are left.
    choices: Callable[..., Float[Array, "width labels"]]  # Of the span that ends at a token.
    advance: Callable[..., tuple[Any, ...]]  # Given a choice, the rest of the next state.
    pace: int  # An output takes at most so many decisions for each token.

    @property
    def steps(self) -> int:
        """The most decisions that an output takes."""
        return self.pace * len(self.start[0])

    def follow(self, plan: Array, key: Any = None) -> tuple[Int[Array, "tokens width"], Decisions]:
        """Returns the output of a plan, and all of its decisions. See `decide`."""

        def step(number: Scalar, carry: Any) -> Any:
            (y, left, *rest), decisions = carry
            last = jnp.maximum(left - 1, 0)
            table = self.choices(last, *rest)
            no_choice = jnp.where(jnp.arange(table.size) == 0, 0, -jnp.inf).astype(table.dtype)
            decision = decide(jnp.where(left > 0, table.ravel(), no_choice), number, plan, key)
            width, label = jnp.divmod(decision.choice, table.shape[1])
            is_chosen = (jnp.arange(len(table)) == width) & (left > 0)
            y = xla.put(y, last, jnp.where(is_chosen, label, xla.take(y, last)))
            state = y, *self.advance(left, width + 1, label, *rest)
            return state, decisions.put(number, decision)

        start = self.start, undecided(plan.shape, self.total.dtype)
        (y, *_), decisions = loops.loop(self.pace * xla.batch_max(self.start[1]), step, start)
        return y, decisions


def forward(
    semiring: Semiring,
    scores: Float[Array, "tokens width labels"],
    pairs: Float[Array, "labels+1 labels+1"],
    tokens: Scalar,
    steps: Scalar | int,
) -> tuple[Scalar, Float[Array, "tokens width labels"]]:
    """Returns the sum over all segmentations, and for each segment the sum over what precedes it.

    The second is exact up to a constant for each token. `steps` is as in `trellis`.
    """

    def step(t: Scalar, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        table, before, tops = carry
        ends = semiring.sum((before[:, :-1] + xla.take(scores, t))[None])
        moved = jnp.vstack([semiring.sum(ends[..., None] + pairs[:-1]), before[:-1]])
        # Scores stay near zero. Along a long sequence, float32 would lose their differences.
        top = lax.stop_gradient(moved).max()
        top = jnp.where((t < tokens) & (top > -jnp.inf), top, 0)
        table = xla.put(table, t, before[:, :-1])
        return table, jnp.where(t < tokens, moved - top, before), xla.put(tops, t, top)

    first = jnp.pad(pairs[-1:], ((0, scores.shape[1] - 1), (0, 0)), constant_values=-jnp.inf)
    tops = jnp.zeros(len(scores), scores.dtype)  # A running sum would be rounded at every token.
    table, last, tops = loops.loop(
        steps, step, (xla.zeros(scores.shape, scores.dtype), first, tops)
    )
    return last[0, -1] + xla.total(tops), table


def walk(semiring: Semiring, scores: Array, pairs: Array, tokens: Scalar, steps: Any) -> Walk:
    """Returns the chart of segmentations. An output has `labels` where there is no segment."""
    total, table = forward(semiring, scores, pairs, tokens, steps)
    size, width, boundary = scores.shape

    def choices(last: Scalar, after: Scalar) -> Array:
        return xla.take(table, last) + xla.take(scores, last) + xla.take(pairs.T, after)[:-1]

    def advance(left: Scalar, width: Scalar, label: Scalar, after: Scalar) -> tuple[Scalar, Scalar]:
        return left - width, label

    start = jnp.full((size, width), boundary, jnp.int32), tokens, jnp.int32(boundary)
    return Walk(total, start, choices, advance, pace=1)
