"""Runs CKY on plain arrays, for the best trees, the log partition function and the marginals.

A tree scores the sum of its root's score, its rules' scores, and each node's score at its span.
Minus infinity forbids any of those. All four functions take one sentence, work under `jit` and
`vmap`, and have the arguments of `cky`.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Scalar

from structjax.core import checks
from structjax.core._xla import symmetric
from structjax.core._xla.derivatives import with_gradient_of
from structjax.core._xla.promotion import lenient
from structjax.core.inference import chart, derivations, span_sites
from structjax.core.inference.chart import Rules, Sentence
from structjax.core.inference.semirings import LogSum, Semiring

_Scores = tuple[Array, Array, Array]  # Of the spans, the rules and the roots.


class TreeMarginals(NamedTuple):
    """The expected count of each part, where a tree's probability is `exp(score) / Z`."""

    spans: Float[Array, "sites symbols"]
    rules: Float[Array, " rules"]
    roots: Float[Array, " symbols"]


def cky(
    rules: Rules,
    span_scores: Float[ArrayLike, "sites symbols"],
    rule_scores: Float[ArrayLike, " rules"],
    root_scores: Float[ArrayLike, " symbols"],
    words: ArrayLike | None = None,
) -> tuple[Int[Array, " sites"], Scalar]:
    r"""Returns the best tree and its score.

    The best score of the symbol `A` over the words from `i` up to `j` is:

    .. math::
        c_{ij}(A) = \mathrm{span}_{ij}(A)
        + \max_{k, A \to B C} [\mathrm{rule}(A \to B C) + c_{ik}(B) + c_{kj}(C)]

    Args:
        rules: From `binary_rules`.
        span_scores: `[sites, symbols]`, the score of each symbol over each span. The span from word
            `start` up to word `end` has the row `end (end - 1) / 2 + start`. Rows past the
            sentence's may hold anything.
        rule_scores: `[rules]`, the score of each rule.
        root_scores: `[symbols]`, the score of each symbol as the root.
        words: The sentence's length. By default, it is the longest that has a row for each span.

    Returns:
        The symbol of each span, which is the number of symbols if it is no node and -1 if it is
        padding. If the sentence has no tree, no span is a node and the score is minus infinity.

    Examples:
        >>> rules = chart.binary_rules([[0, 0, 1], [0, 1, 0], [0, 1, 1]], num_symbols=2)
        >>> scores = jnp.zeros((6, 2)), jnp.array([1.0, 0.0, 0.5]), jnp.zeros(2)
        >>> tree, score = cky(rules, *scores)
        >>> tree.tolist(), float(score)
        ([1, 0, 1, 0, 2, 1], 1.5)

    References:
        Younger (1967), Recognition and Parsing of Context-Free Languages in Time n^3.
    """
    trees, scores = nbest_trees(rules, span_scores, rule_scores, root_scores, words, count=1)
    return trees[0], scores[0]


@lenient
def nbest_trees(
    rules: Rules,
    span_scores: Float[ArrayLike, "sites symbols"],
    rule_scores: Float[ArrayLike, " rules"],
    root_scores: Float[ArrayLike, " symbols"],
    words: ArrayLike | None = None,
    *,
    count: int,
) -> tuple[Int[Array, "count sites"], Float[Array, " count"]]:
    """Returns the `count` best trees and their scores, which are minus infinity once none is left.

    The gradient of a score is the count of each part in its tree.

    Args:
        rules: From `binary_rules`.
        span_scores: `[sites, symbols]`, as in `cky`.
        rule_scores: `[rules]`.
        root_scores: `[symbols]`.
        words: The sentence's length.
        count: How many trees to find.

    Examples:
        >>> rules = chart.binary_rules([[0, 0, 1], [0, 1, 0], [0, 1, 1]], num_symbols=2)
        >>> scores = jnp.zeros((6, 2)), jnp.array([1.0, 0.0, 0.5]), jnp.zeros(2)
        >>> nbest_trees(rules, *scores, count=3)[1].tolist()
        [1.5, 0.5, -inf]

    References:
        Lawler (1972), A Procedure for Computing the K Best Solutions to Discrete Optimization
        Problems.
    """
    sentence = _sentence(rules, span_scores, rule_scores, root_scores, words)
    trees, scores = _best_trees(rules, sentence, checks.whole("count", count))
    return trees[:, : jnp.shape(span_scores)[0]], scores


@lenient
def tree_log_partition(
    rules: Rules,
    span_scores: Float[ArrayLike, "sites symbols"],
    rule_scores: Float[ArrayLike, " rules"],
    root_scores: Float[ArrayLike, " symbols"],
    words: ArrayLike | None = None,
) -> Scalar:
    r"""Returns the log of the sum over all trees, whose gradient is `tree_marginals`.

    .. math:: \log Z = \log \sum_y \exp F(y)

    Args:
        rules: From `binary_rules`.
        span_scores: `[sites, symbols]`, as in `cky`.
        rule_scores: `[rules]`.
        root_scores: `[symbols]`.
        words: The sentence's length.

    Examples:
        >>> rules = chart.binary_rules([[0, 0, 1], [0, 1, 0], [0, 1, 1]], num_symbols=2)
        >>> scores = jnp.zeros((6, 2)), jnp.array([1.0, 0.0, 0.5]), jnp.zeros(2)
        >>> round(float(tree_log_partition(rules, *scores)), 3)
        1.813

    References:
        Baker (1979), Trainable Grammars for Speech Recognition.
    """
    sentence = _sentence(rules, span_scores, rule_scores, root_scores, words)
    return _log_partition((rules, sentence.words), sentence[:-1])


@lenient
def tree_marginals(
    rules: Rules,
    span_scores: Float[ArrayLike, "sites symbols"],
    rule_scores: Float[ArrayLike, " rules"],
    root_scores: Float[ArrayLike, " symbols"],
    words: ArrayLike | None = None,
) -> TreeMarginals:
    r"""Returns the expected counts of the parts, which are all zero if the sentence has no tree.

    .. math:: \sum_y \mathrm{statistics}(y) \exp F(y) / Z

    Args:
        rules: From `binary_rules`.
        span_scores: `[sites, symbols]`, as in `cky`.
        rule_scores: `[rules]`.
        root_scores: `[symbols]`.
        words: The sentence's length.

    Examples:
        >>> rules = chart.binary_rules([[0, 0, 1], [0, 1, 0], [0, 1, 1]], num_symbols=2)
        >>> scores = jnp.zeros((6, 2)), jnp.array([1.0, 0.0, 0.5]), jnp.zeros(2)
        >>> [round(count, 2) for count in tree_marginals(rules, *scores).rules.tolist()]
        [0.73, 0.27, 1.0]

    References:
        Baker (1979), Trainable Grammars for Speech Recognition.
    """
    sentence = _sentence(rules, span_scores, rule_scores, root_scores, words)
    spans, used, roots = _expectations((rules, sentence.words), sentence[:-1])[1]
    return TreeMarginals(spans[: jnp.shape(span_scores)[0]], used[:-1], roots)


def sample_tree(key: Array, rules: Rules, **scores: Any) -> Int[Array, " sites"]:
    """Draws a tree with probability `exp(score) / Z`, given the keywords of `cky`."""
    sentence = jax.lax.stop_gradient(_sentence(rules, *scores.values()))
    return _sample_tree(rules, sentence, key)[: len(scores["span_scores"])]


def total(semiring: Semiring, rules: Rules, **scores: Any) -> Scalar:
    """Returns a semiring's sum over all trees, given the keywords of `cky`. It has no gradient."""
    sentence = _sentence(rules, *scores.values())
    return _inside(semiring, (rules, sentence.words), sentence[:-1])


_sample_tree = jax.jit(derivations.sample_tree)


@functools.partial(jax.jit, static_argnames="count")
def _best_trees(rules: Rules, sentence: Sentence, count: int) -> tuple[Array, Array]:
    """Returns the best trees, with scores whose gradients are their statistics."""
    trees, scores = derivations.best_trees(rules, jax.lax.stop_gradient(sentence), count)
    again = jax.vmap(derivations.tree_score, (None, None, 0))(rules, sentence, trees)
    return trees, with_gradient_of(scores, again)


@functools.partial(jax.jit, static_argnums=0)
def _inside(semiring: Semiring, sizes: tuple[Rules, Scalar], scores: _Scores) -> Scalar:
    """Returns a semiring's sum over all trees, given the rules and the number of words."""
    rules, words = sizes
    sentence, offset = _centered(rules, Sentence(*scores, words))
    return _at_root(semiring, chart.inside(rules, sentence, semiring), sentence, offset)


@jax.jit
def _inside_outside(sizes: tuple[Rules, Scalar], scores: _Scores) -> tuple[Scalar, _Scores]:
    """Returns `log Z`, and the expected counts of the spans' symbols, the rules and the roots."""
    rules, words = sizes
    sentence, offset = _centered(rules, Sentence(*scores, words))
    filled = chart.inside(rules, sentence, LogSum())
    return _at_root(LogSum(), filled, sentence, offset), chart.outside(rules, sentence, filled)


# `jax.grad` cannot pass loops that stop at the sentence's length, and would store every split.
_log_partition, _expectations = symmetric.differentiable(
    functools.partial(_inside, LogSum()), _inside_outside
)


def _at_root(semiring: Semiring, filled: Array, sentence: Sentence, offset: Scalar) -> Scalar:
    """Returns the sum over all trees from a filled chart, or 0 for no words."""
    total = semiring.sum(chart.root_scores(filled, sentence)[None])[0]
    return jnp.where(sentence.words > 0, total + offset, 0)


def _centered(rules: Rules, sentence: Sentence) -> tuple[Sentence, Scalar]:
    """Takes a constant out of every tree's score, so that the chart stays where float32 is precise.

    Every tree has one node over each word, and a fixed number of wider nodes and of rules. The
    whole sentence's best score stands for the wider nodes. Returns the constant too.
    """

    def top(scores: Array) -> Array:
        highest = jax.lax.stop_gradient(scores).max(axis=-1)
        return jnp.where(jnp.isfinite(highest), highest, 0)

    spans, used, roots, words = sentence
    start, end = span_sites.bounds(np.arange(len(spans)))
    is_word = end - start == 1
    of_words = top(jnp.where(rules.over_a_word, spans, -jnp.inf))
    of_wider = top(jnp.where(rules.over_a_word, -jnp.inf, spans[span_sites.site(0, words)]))
    offset = jnp.where(is_word & (end <= words), of_words, 0).sum()
    offset += (words - 1) * (of_wider + top(used))
    spans -= jnp.where(is_word, of_words, of_wider)[:, None]
    return Sentence(spans, used - top(used), roots, words), offset


def _sentence(
    rules: Rules, spans: ArrayLike, used: ArrayLike, roots: ArrayLike, words: ArrayLike | None
) -> Sentence:
    """Checks the scores of spans, rules and roots, and gives them one type."""
    if not isinstance(rules, Rules):
        raise TypeError(f"rules must come from binary_rules, got {type(rules).__name__}")
    spans, used, roots = map(jnp.asarray, (spans, used, roots))
    symbols = rules.num_symbols
    if (spans.shape[1:], used.shape, roots.shape) != ((symbols,), (len(rules),), (symbols,)):
        raise ValueError(
            f"the scores of spans, rules and roots must have the shapes [sites, {symbols}], "
            f"[{len(rules)}] and [{symbols}], got {spans.shape}, {used.shape} and {roots.shape}"
        )
    most = span_sites.num_words(len(spans))
    dtype = jnp.result_type(spans, used, roots, jnp.float32)
    return Sentence(
        spans.astype(dtype) if len(spans) else jnp.zeros((1, symbols), dtype),
        jnp.pad(used.astype(dtype), (0, 1), constant_values=-jnp.inf),
        roots.astype(dtype),
        checks.within("words", most if words is None else words, 0, most).astype(jnp.int32),
    )
