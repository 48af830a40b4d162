"""Finds, draws, ranks and sums labelled dependency trees, with or without crossing arcs.

`scores[dependent, head, label]` is minus infinity past the sentence's words. A tree is an arc for
each word, which is the number `head * labels + label`, or -1 where there is no word or no tree.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax.core._xla import symmetric, xla
from structjax.core.inference import eisner, matrix_tree
from structjax.core.inference.semirings import Best, LogSum, Semiring, choice

_PROGRAMS: dict[bool, Any] = {True: eisner, False: matrix_tree}  # By whether trees are projective.


@functools.partial(jax.jit, static_argnums=0)
def one_tree(projective: bool, scores: Array, words: Scalar, key: Any = None) -> Array:
    """Returns the best tree, or with a key one that is drawn with probability `exp(score) / Z`."""
    program, semiring = _PROGRAMS[projective], Best() if key is None else LogSum()
    keys: Any = [None] * 3 if key is None else jax.random.split(key, 3)
    scores, places = lax.stop_gradient(scores), jnp.arange(len(scores))
    chart = program.inside(_unlabelled(scores, semiring), words, semiring, keys[0])
    heads = program.heads(chart, words, keys[1])
    labels = jax.vmap(choice, (0, None, 0))(scores[places, heads], keys[2], places)
    is_found = (places < words) & (chart.total > -jnp.inf)
    return jnp.where(is_found, heads * scores.shape[2] + labels, -1)


@functools.partial(jax.jit, static_argnums=(0, 3))
def best_trees(
    projective: bool, scores: Array, words: Scalar, count: int
) -> tuple[Int[Array, "count words"], Float[Array, " count"]]:
    """Returns the best trees and their scores, which are minus infinity once none is left.

    Each further tree is the best that repeats an earlier one up to some word, and there takes an
    arc that has not been tried (Lawler 1972).
    """
    flat, places = scores.reshape(len(scores), -1), jnp.arange(len(scores))

    def score(tree: Array) -> Scalar:
        total = jnp.where(tree >= 0, flat[places, tree], 0).sum()
        return jnp.where(tree[0] >= 0, total, -jnp.inf)

    def departure(earlier: Any, word: Scalar) -> tuple[Array, Scalar, Array]:
        """Returns such a tree, the word, and the scores of the arcs that were open to it."""
        tree, first, row = earlier
        is_used = jnp.arange(flat.shape[1]) == tree[:, None]
        is_closed = jnp.where(
            (places == word)[:, None], is_used, ~is_used & (places < word)[:, None]
        )
        left = jnp.where(is_closed, -jnp.inf, xla.put(flat, first, row))
        return one_tree(projective, left.reshape(scores.shape), words), word, left[word]

    def next_tree(carry: Any, rank: Scalar) -> tuple[Any, Array]:
        listed, waiting = carry
        source, word = jnp.divmod(waiting.argmax(), len(places))
        tree, *rest = departure(jax.tree.map(lambda stack: stack[source], listed), word)
        new = jnp.where(waiting.max() > -jnp.inf, tree, -1), *rest

        def tried(word: Scalar, waiting: Array) -> Array:
            return waiting.at[rank, word].set(lax.stop_gradient(score(departure(new, word)[0])))

        stop = jnp.where((new[0][0] >= 0) & (rank < count), words, 0)
        waiting = lax.fori_loop(word, stop, tried, waiting.at[source, word].set(-jnp.inf))
        return (
            jax.tree.map(lambda stack, row: xla.put(stack, rank, row), listed, new),
            waiting,
        ), new[0]

    # The first tree departs from one that has no arcs.
    listed = jnp.full((count + 1, len(places)), -1, int), jnp.zeros(count + 1, int)
    start = (*listed, jnp.tile(lax.stop_gradient(flat[0]), (count + 1, 1)))
    waiting = jnp.full(listed[0].shape, -jnp.inf, flat.dtype).at[0, 0].set(0)
    trees = lax.scan(next_tree, (start, waiting), jnp.arange(1, count + 1))[1]
    return trees, jax.vmap(score)(trees).at[0].set(jnp.where(words > 0, score(trees[0]), 0))


@functools.partial(jax.jit, static_argnums=0)
def log_partition(projective: bool, scores: Array, words: Scalar) -> Scalar:
    """Returns `log sum exp(score)` over all trees, whose gradient is each arc's probability."""
    tops = best_arcs(scores)
    arcs = _unlabelled(scores - tops[:, None, None], LogSum())
    return jnp.where(words > 0, _TOTALS[projective](words, arcs) + tops.sum(), 0)


@functools.partial(jax.jit, static_argnums=(0, 1))
def total(semiring: Semiring, projective: bool, scores: Array, words: Scalar) -> Scalar:
    """Returns a semiring's sum over all trees, which `jax.grad` cannot differentiate."""
    chart = _PROGRAMS[projective].inside(_unlabelled(scores, semiring), words, semiring)
    return jnp.where(words > 0, chart.total, 0)


def best_arcs(scores: Array) -> Float[Array, " words"]:
    """Returns the highest score of an arc into each word, or 0 if it has none, without a gradient.

    Every tree has one arc into each word. So taking these out changes no probability, and it keeps
    the sums small, where float32 is precise.
    """
    tops = lax.stop_gradient(scores).max(axis=(1, 2))
    return jnp.where(tops > -jnp.inf, tops, 0)


def _unlabelled(scores: Array, semiring: Any) -> Float[Array, "heads dependents"]:
    """Combines each arc's labels, given `scores[dependent, head, label]`."""
    return semiring.sum(scores.T[None])[0]


def _differentiable_total(program: Any) -> symmetric.Value:
    """Returns the log partition function of the number of words and the unlabelled arcs."""

    def alone(words: Scalar, arcs: Array) -> Scalar:
        return program.inside(arcs, words, LogSum()).total

    def with_marginals(words: Scalar, arcs: Array) -> tuple[Scalar, Array]:
        chart = program.inside(arcs, words, LogSum())
        marginals = program.marginals(chart, arcs, words)
        return chart.total, jnp.where(chart.total == -jnp.inf, 0, marginals)

    # `jax.grad` cannot pass loops that stop at the sentence's length, and would store every step.
    return symmetric.differentiable(alone, with_marginals)[0]


_TOTALS = {projective: _differentiable_total(program) for projective, program in _PROGRAMS.items()}
