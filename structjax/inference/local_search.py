"""Approximate search over label vectors that are too long to enumerate."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax.inference.monomials import Monomials


def climb_best(
    monomials: Monomials,
    weights: Float[Array, " width"],
    prices: Float[Array, "labels 2"],
    bonus: Callable[[Array], Array],
    starts: Int[Array, "starts labels"],
) -> Int[Array, " labels"]:
    """Returns a local maximum of `<weights, monomials(y)> + bonus(sum_i prices[i, y_i])`.

    From each start, flips the label that gains most until none gains. The result is at least as
    good as every start.
    """
    size = monomials.num_labels

    def score(y: Array) -> Scalar:
        return (weights * monomials(y)).sum()

    def survey(y: Array) -> tuple[Scalar, Array]:
        """Returns the objective at `y`, and what flipping each label would add to it."""
        # The score is linear in each label, so its gradient gives the exact gain of a flip.
        value, slopes = jax.value_and_grad(score)(y.astype(weights.dtype))
        now, other = jnp.where(y, prices[:, ::-1].T, prices.T)
        total = now.sum()
        flipped = bonus(jnp.maximum(total - now, 0) + other)
        return value + bonus(total), (1 - 2 * y) * slopes + flipped - bonus(total)

    def flip(carry: tuple[Array, Scalar, Array]) -> tuple[Array, Scalar, Array]:
        y, value, gains = carry
        moved = y ^ (jnp.arange(size) == gains.argmax())
        moved_value, moved_gains = survey(moved)
        rose = moved_value > value  # A gain that is only rounding must not make the search cycle.
        return jnp.where(rose, moved, y), jnp.maximum(moved_value, value), moved_gains * rose

    def climb(y: Array) -> tuple[Array, Scalar, Array]:
        return lax.while_loop(lambda carry: carry[2].max() > 0, flip, (y, *survey(y)))

    peaks, values, _ = lax.map(climb, starts.astype(jnp.int32))
    return peaks[values.argmax()]


def slopes(
    monomials: Monomials, weights: Float[Array, " width"], y: Array
) -> Float[Array, " labels"]:
    """Returns by how much each label's being on raises the score, with the others as in `y`."""
    return jax.grad(lambda y: (weights * monomials(y)).sum())(y.astype(weights.dtype))


def best_near(
    monomials: Monomials, weights: Float[Array, " width"], peak: Int[Array, " labels"], count: int
) -> tuple[Int[Array, "count labels"], Float[Array, " count"]]:
    """Returns `count` good outputs and their scores, by a beam over the cheapest flips of `peak`.

    For independent labels these are the best, since the k-th best needs only the k - 1 cheapest.
    """
    score = jax.vmap(lambda y: (weights * monomials(y)).sum())

    def widen(beam: tuple[Array, Array], label: Scalar) -> tuple[tuple[Array, Array], None]:
        outputs, scores = beam
        flipped = outputs ^ (jnp.arange(len(peak)) == label)
        more = jnp.where(scores > -jnp.inf, score(flipped), -jnp.inf)
        scores, kept = lax.top_k(jnp.concatenate([scores, more]), count)
        return (jnp.concatenate([outputs, flipped])[kept], scores), None

    outputs = jnp.tile(peak, (count, 1))
    beam = outputs, jnp.where(jnp.arange(count) == 0, score(outputs), -jnp.inf)
    return lax.scan(widen, beam, jnp.argsort(abs(slopes(monomials, weights, peak)))[: count - 1])[0]
