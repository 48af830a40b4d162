"""Reads the best trees out of a CKY chart, which keeps no backpointers.

A tree is a sequence of decisions from the top down: its root, then the rule and the split of each
node in the order that the brackets open.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Scalar

from structjax.core._xla import xla
from structjax.core.inference import span_sites
from structjax.core.inference.chart import Rules, Sentence, inside, root_scores
from structjax.core.inference.decisions import Decisions, decide, free_plan, ranked, undecided
from structjax.core.inference.semirings import Best, LogSum


def best_trees(
    rules: Rules, sentence: Sentence, count: int
) -> tuple[Int[Array, "count sites"], Float[Array, " count"]]:
    """Returns the `count` best trees and their scores. Where trees run out, one has no nodes."""
    chart = inside(rules, sentence, Best())
    best = jnp.where(sentence.words > 0, root_scores(chart, sentence).max(), 0)
    follow = functools.partial(_follow, rules, sentence, chart)
    trees, scores = ranked(follow, best, len(chart), count)
    sites = jnp.arange(len(sentence.spans))
    trees = jnp.where(scores[:, None] > -jnp.inf, trees, rules.num_symbols)
    return jnp.where(sites < span_sites.num_spans(sentence.words), trees, -1), scores


def sample_tree(rules: Rules, sentence: Sentence, key: Array) -> Int[Array, " sites"]:
    """Returns a tree that is drawn with a probability in proportion to `exp(score)`."""
    chart = inside(rules, sentence, LogSum())
    y, _ = _follow(rules, sentence, chart, free_plan(len(chart)), key)
    y = jnp.where(root_scores(chart, sentence).max() > -jnp.inf, y, rules.num_symbols)
    return jnp.where(jnp.arange(len(y)) < span_sites.num_spans(sentence.words), y, -1)


class Nodes(NamedTuple):
    """A tree's nodes of two words or more. Each splits at a different word, in that order."""

    sites: Int[Array, " splits"]
    rules: Int[Array, " splits"]  # The number of rules, if the grammar has none that fits.
    real: Array  # False for padding.


def nodes_of(rules: Rules, y: Int[Array, " sites"]) -> Nodes:
    """Finds each split's children: the widest nodes that end there and that start there."""
    y, places = jnp.append(y, -1), jnp.arange(span_sites.num_words(len(y)) + 1)
    start, end = places[:, None], places
    symbols = xla.take(y, span_sites.site(start, end))
    is_node = (start < end) & (symbols >= 0) & (symbols < rules.num_symbols)
    first, last = is_node.argmax(axis=0), (is_node * end).max(axis=1)
    sites = span_sites.site(jnp.stack([first, first, places]), jnp.stack([last, places, last]))
    parent, left, right = xla.take(y, sites)
    numbers, lefts, rights = rules.expansions(parent)
    fits = (lefts == left[:, None]) & (rights == right[:, None])
    return Nodes(
        sites[0], jnp.where(fits, numbers, len(rules)).min(axis=1), (places > 0) & (last > 0)
    )


def tree_score(rules: Rules, sentence: Sentence, y: Int[Array, " sites"]) -> Scalar:
    """Adds up the scores of a tree's parts."""
    nodes, symbols = nodes_of(rules, y), jnp.arange(rules.num_symbols)
    root = xla.take(y, span_sites.site(0, sentence.words))
    used = jnp.where(nodes.real, sentence.rules[nodes.rules], 0).sum()
    spans = jnp.where(y[:, None] == symbols, sentence.spans, 0).sum()
    return spans + used + jnp.where(root == symbols, sentence.roots, 0).sum()


def _follow(
    rules: Rules, sentence: Sentence, chart: Array, plan: Int[Array, " decisions"], key: Any = None
) -> tuple[Int[Array, " sites"], Decisions]:
    """Returns the best tree that makes the decisions in `plan`, and all of its decisions.

    With a `key`, and a chart of `LogSum`, each decision is drawn at random, which makes a sample.
    """
    splits, spare = jnp.arange(1, len(chart) + 1), len(sentence.spans)

    def add_node(tree: Any, step: Any, symbol: Scalar, start: Any, width: Scalar) -> Any:
        """Labels a span, and unless it is one word, has it decided at `step`."""
        y, nodes = tree
        y = xla.put(y, jnp.where(width > 0, span_sites.site(start, start + width), spare), symbol)
        return y, xla.put(nodes, jnp.where(width > 1, step, 0), jnp.stack([symbol, start, width]))

    def expand(i: Scalar, carry: Any) -> Any:
        """Decides the rule and the split of one node, and adds its two children."""
        (tree, decisions), step = carry, i + 1
        symbol, start, width = xla.take(tree[1], step)
        numbers, left, right = rules.expansions(symbol)
        lefts = xla.take(chart, start, axis=2).T
        rights = chart.at[width - splits - 1, :, start + splits].get(mode="clip").T
        children = xla.take(lefts, left) + xla.take(rights, right)
        scores = children + xla.take(sentence.rules, numbers)[:, None]
        scores = jnp.where(splits < width, scores, -jnp.inf)
        decision = decide(scores.ravel(), step, plan, key)
        rule, split = decision.choice // len(splits), decision.choice % len(splits) + 1
        split *= width > 0  # Under `vmap`, steps go on to the end of the longest sentence.
        tree = add_node(tree, step + 1, xla.take(left, rule), start, split)
        tree = add_node(tree, step + split, xla.take(right, rule), start + split, width - split)
        return tree, decisions.put(step, decision)

    root = decide(root_scores(chart, sentence), 0, plan, key)
    # The last site and the first node take the writes that are not wanted.
    y = jnp.full(spare + 1, rules.num_symbols, jnp.int32)
    tree = y, jnp.zeros((len(plan) + 1, 3), jnp.int32)
    decisions = undecided(plan.shape, chart.dtype).put(0, root)
    start = add_node(tree, 1, root.choice, 0, sentence.words), decisions
    (y, _), decisions = lax.fori_loop(0, xla.batch_max(sentence.words) - 1, expand, start)
    return y[:-1], decisions
