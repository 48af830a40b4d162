"""Runs the dynamic program over a chain of any order, under any semiring.

A state is the last `order` tags. One extra tag, the boundary, stands before the first token and
after the last, so that `moves[a, ..., z]` holds transitions, start scores and stop scores alike.

Each function takes the number of `steps` to run. A Python int makes the loop a `lax.scan`, which
can be differentiated. A traced one, such as the length itself, skips the padding.
"""

from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar

from structjax.core._xla import loops, xla
from structjax.core._xla.derivatives import with_gradient_of
from structjax.core._xla.promotion import lenient
from structjax.core.inference.semirings import Best, LogSum, Semiring, shares, softmax


def moves_of(
    pairs: Float[Array, "tags+1 tags+1"], triples: Float[Array, "tags tags tags"] | None
) -> Float[Array, "..."]:
    """Returns the scores of all moves, from those of pairs with the boundary, and of triples."""
    return pairs if triples is None else pairs + jnp.pad(triples, (0, 1))


def forward(
    semiring: Semiring,
    emissions: Float[Array, "sites tags"],
    moves: Float[Array, "..."],
    length: Scalar,
    steps: Scalar | int,
    local: Float[Array, "sites tags tags"] | None = None,
) -> tuple[Float[Array, " size"], Float[Array, "sites size *state"], Float[Array, "size *state"]]:
    """Returns the sum over all paths, the states' scores before each token, and at the end."""
    sites, boundary = emissions.shape
    state = moves.shape[1:]
    first = np.full((semiring.size, *state), -np.inf, moves.dtype)
    first[0].flat[-1] = 0  # Only the state of boundaries.

    def step(t: Scalar, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        table, scores, tops = carry
        here = jnp.append(xla.take(emissions, t), -jnp.inf)
        moved = semiring.sum(scores[..., None] + _moves_at(t, moves, local))
        # Scores stay near zero. Along a long sequence, float32 would lose their differences.
        top = xla.largest(lax.stop_gradient(moved + here).ravel())
        top = jnp.where((t < length) & (top > -jnp.inf), top, 0)
        # In a sum, large emissions must not round the small terms away either.
        moved = moved + here - top if isinstance(semiring, Best) else moved + (here - top)
        return (
            xla.put(table, t, scores),
            jnp.where(t < length, moved, scores),
            xla.put(tops, t, top),
        )

    start = (
        xla.zeros((sites, *first.shape), moves.dtype),
        jnp.asarray(first),
        jnp.zeros(sites, moves.dtype),  # A running sum would be rounded at every token.
    )
    # Without this, the gradient of `log Z` would store the scores of all moves at every token.
    body = jax.checkpoint(step, prevent_cse=False) if isinstance(semiring, LogSum) else step
    table, last, tops = loops.loop(steps, body, start) if sites else start
    ends = (last + moves[..., boundary]).reshape(semiring.size, -1)
    return semiring.sum(ends) + xla.total(tops), table, last


def backtrace(
    semiring: Best,
    table: Float[Array, "sites size *state"],
    last: Float[Array, "size *state"],
    moves: Float[Array, "..."],
    length: Scalar,
    steps: Scalar | int,
    rank: Scalar,
    local: Array | None = None,
    key: PRNGKeyArray | None = None,
) -> Int[Array, " sites"]:
    """Returns the path of a `rank` from 0, given `forward`'s results. Padding gets -1.

    Finding each choice again is quicker than storing the choices of all states on the way. With
    a `key`, and the results of `LogSum`, each choice is drawn at random, which makes a sample.
    """
    size, order = len(moves), moves.ndim - 1
    states = size**order
    # A state's number is its tags in base `size`. Row `s` has the moves that lead into state `s`.
    into = moves.reshape(size, states).T

    def choose(scores: Array, rank: Scalar, t: Any) -> tuple[Array, Array]:
        if key is not None:
            scores += jax.random.gumbel(jax.random.fold_in(key, t), scores.shape, scores.dtype)
        return semiring.source(scores, rank)

    rank, state = choose((last + moves[..., -1]).reshape(-1, states), rank, len(table))

    def step(i: Scalar, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (path, rank, state), t = carry, steps - 1 - i
        earlier, tag = lax.div(state, np.int32(size)), lax.rem(state, np.int32(size))
        scores = xla.take(table, t).reshape(semiring.size, size, -1).transpose(2, 0, 1)
        here = into if local is None else _moves_at(t, moves, local).reshape(size, states).T
        from_rank, oldest = choose(xla.take(scores, earlier) + xla.take(here, state), rank, t)
        real = t < length
        return (
            xla.put(path, t, jnp.where(real, tag, -1)),
            jnp.where(real, from_rank, rank),
            jnp.where(real, oldest * (states // size) + earlier, state),
        )

    start = jnp.full(len(table), -1, jnp.int32), rank, state
    return (loops.loop(steps, step, start) if len(table) else start)[0]


@lenient
def best_path(
    emissions: Array, moves: Array, length: Scalar, steps: Scalar | int, local: Array | None = None
) -> tuple[Int[Array, " sites"], Scalar]:
    r"""Returns the Viterbi path and its score, or -1 and minus infinity if none is allowed.

    Training calls this. `viterbi` is the same on separate tables of scores, which it checks.

    .. math:: \delta_t(b) = \max_a [\delta_{t-1}(a) + \mathrm{moves}_{ab}] + \mathrm{emissions}_{tb}

    Args:
        emissions: `[sites, tags]`.
        moves: `[tags + 1, tags + 1]`, with one more axis at second order. The last tag is the
            boundary, so its row has the start scores and its column the stop scores.
        length: How many leading sites count.
        steps: How many steps to run, which must be at least `length`.
        local: `[sites, tags, tags]`, added to the transition into each site but the first.

    Examples:
        >>> path, score = best_path(jnp.array([[2.0, 0.0], [0.0, 1.0]]), jnp.zeros((3, 3)), 2, 2)
        >>> path.tolist(), float(score)
        ([0, 1], 3.0)

    References:
        Viterbi (1967); Altun, Tsochantaridis and Hofmann (2003).
    """
    chex.assert_shape(emissions, (None, len(moves) - 1))
    paths, scores = best_paths(1, emissions, moves, length, steps, local)
    return paths[0], scores[0]


def best_paths(
    count: int,
    emissions: Array,
    moves: Array,
    length: Scalar,
    steps: Any,
    local: Array | None = None,
) -> tuple[Int[Array, "count sites"], Float[Array, " count"]]:
    """Returns the `count` best paths and their scores, or -1 and -inf where paths run out.

    The gradient of a score is the statistics of its path.
    """
    fixed_emissions, fixed_moves, fixed_local = lax.stop_gradient((emissions, moves, local))
    scores, table, last = forward(
        Best(count), fixed_emissions, fixed_moves, length, steps, fixed_local
    )

    def path(rank: Scalar) -> Array:
        return backtrace(Best(count), table, last, fixed_moves, length, steps, rank, fixed_local)

    paths = (
        path(jnp.int32(0))[None]
        if count == 1
        else jax.vmap(path)(jnp.arange(count, dtype=jnp.int32))
    )
    paths = jnp.where(scores[:, None] > -jnp.inf, paths, -1)
    if loops.style.value != "differentiable":
        return paths, scores
    again = jax.vmap(lambda path: _path_score(path, emissions, moves, local))(paths)
    return paths, with_gradient_of(scores, again)


def sample_path(
    key: PRNGKeyArray, emissions: Array, moves: Array, length: Scalar, steps: Any, local: Any = None
) -> Int[Array, " sites"]:
    """Returns a path that is drawn with a probability in proportion to `exp(score)`."""
    emissions, moves, local = lax.stop_gradient((emissions, moves, local))
    total, table, last = forward(LogSum(), emissions, moves, length, steps, local)
    path = backtrace(Best(), table, last, moves, length, steps, jnp.int32(0), local, key)
    return jnp.where(total > -jnp.inf, path, -1)


def expected_counts(
    emissions: Array, moves: Array, length: Scalar, steps: Any, local: Array | None = None
) -> tuple[Scalar, Array, Array, Array | None]:
    """Returns `log Z`, and how often each tag, move and local transition is expected to be used.

    This is the gradient of `forward`, but it skips the padding. It is `backtrace` for all paths at
    once: a state's probability is shared among the states before it, as their scores say.
    """
    total, table, last = forward(LogSum(), emissions, moves, length, steps, local)
    ends = softmax(last[0] + moves[..., -1])
    older = tuple(range(moves.ndim - 2))

    def step(i: Scalar, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        (here, used, each), t = carry, steps - 1 - i
        scores = xla.take(table, t)[0][..., None] + _moves_at(t, moves, local)
        odds = shares(scores, lax.stop_gradient(scores.max(axis=0)))
        sums = odds.sum(axis=0)
        joint = odds * jnp.where(t < length, here / jnp.where(sums == 0, 1, sums), 0)
        of_site = (
            joint.sum(older) if local is not None else jnp.where(t < length, here.sum(older), 0)
        )
        return (
            jnp.where(t < length, joint.sum(axis=-1), here),
            used + joint,
            xla.put(each, t, of_site),
        )

    each = jnp.zeros((len(table), *moves.shape[: 1 if local is None else 2]), moves.dtype)
    start = ends, jnp.zeros_like(moves).at[..., -1].set(ends), each
    _, used, each = loops.loop(steps, step, start) if len(table) else start
    if local is None:
        return total[0], each[:, :-1], used, None
    return total[0], each.sum(axis=1)[:, :-1], used, each[:, :-1, :-1]


def _moves_at(t: Scalar, moves: Array, local: Array | None) -> Array:
    """Returns the scores of the transitions into token `t`, with any that depend on its input."""
    return moves if local is None else moves + jnp.pad(xla.take(local, t), (0, 1))


def _path_score(path: Array, emissions: Array, moves: Array, local: Array | None) -> Scalar:
    """Returns the sum of a path's emissions and transitions, with start and stop."""
    order, sites, boundary = moves.ndim - 1, jnp.arange(len(path)), len(moves) - 1
    tags = jnp.pad(jnp.where(path < 0, boundary, path), (order, 1), constant_values=boundary)
    before, here = tags[order - 1 : -1], tags[order:]
    used = moves[tuple(tags[k : k + len(path) + 1] for k in range(order + 1))]
    of_sites = emissions[sites, path]
    if local is not None:
        of_sites += jnp.where(sites > 0, local[sites, before[:-1], path], 0)
    is_move = (before < boundary) | (here < boundary)
    return jnp.where(path >= 0, of_sites, 0).sum() + jnp.where(is_move, used, 0).sum()
