"""Log partition functions in plain JAX, as a textbook has them, for JAX to differentiate.

Each takes one padded example and its length, and is one scan over vectorised steps. A large finite
number stands for minus infinity, so that no gradient is NaN.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.nn import logsumexp

NEVER = -1e9


def label_vector(scores: Array, labels: int) -> Array:
    """Sums over all vectors, given the scores of the labels and then of their pairs."""
    ys, (i, j) = (
        np.array(list(itertools.product((0, 1), repeat=labels))),
        np.triu_indices(labels, 1),
    )
    return label_sets(scores, np.hstack([ys, ys[:, i] * ys[:, j]]))


def label_sets(scores: Array, sets: np.ndarray) -> Array:
    """Sums over the rows of a 0/1 matrix."""
    return logsumexp(np.float32(sets) @ scores)


def hierarchy(scores: Array, parents: np.ndarray) -> Array:
    """Passes messages from the leaves up. A parent has a lower number than its children."""

    def step(inside: Array, label: Array) -> tuple[Array, None]:
        return inside.at[jnp.asarray(parents)[label]].add(jax.nn.softplus(inside[label])), None

    return lax.scan(step, jnp.append(scores, 0), jnp.arange(len(scores)), reverse=True)[0][-1]


def chain(emissions: Array, transitions: Array, length: Array) -> Array:
    """The forward algorithm, over `[tokens, tags]`."""

    def step(alpha: Array, row: Array) -> tuple[Array, Array]:
        alpha = logsumexp(alpha[:, None] + transitions, axis=0) + row
        return alpha, alpha

    alphas = lax.scan(step, emissions[0], emissions[1:])[1]
    return logsumexp(jnp.vstack([emissions[0], alphas])[length - 1])


def conversation(links: Array, labels: Array, transitions: Array, length: Array) -> Array:
    """Sums over each utterance's links, `[utterances, candidates]`, and then over the chain."""
    exists = np.arange(links.shape[1]) <= np.arange(len(links))[:, None]
    linked = logsumexp(jnp.where(exists, links, NEVER), axis=1, keepdims=True)
    return chain(labels + linked, transitions, length)


def segments(scores: Array, transitions: Array, length: Array) -> Array:
    """The semi-Markov forward algorithm, over `[last token, width - 1, label]`."""

    def step(before: Array, spans: Array) -> tuple[Array, Array]:
        alpha = logsumexp(before + spans, axis=0)
        return jnp.vstack([logsumexp(alpha[:, None] + transitions, axis=0), before[:-1]]), alpha

    start = jnp.full(scores.shape[1:], NEVER).at[0].set(0)
    return logsumexp(lax.scan(step, start, scores)[1][length - 1])


def nested_spans(scores: Array, length: Array) -> Array:
    """Fills the insides of spans by their width, and then sums over the rows of outermost ones."""
    labelled = logsumexp(scores, axis=2).T
    items = [jax.nn.softplus(labelled[0])]  # A token may have no label.
    rows = items.copy()
    for width in range(1, len(labelled)):
        splits = [jnp.roll(rows[width - 1 - w], w + 1) + items[w] for w in range(width)]
        inside = logsumexp(jnp.stack(splits), axis=0)
        items.append(inside + labelled[width])
        rows.append(jnp.logaddexp(inside, items[-1]))
    return segments(jnp.stack(items, axis=1)[..., None], jnp.zeros((1, 1)), length)


def _by_width(chart: Array, width: Array, gap: int) -> Array:
    """Returns the right part at each split of each span, from `chart[width, start, ...]`.

    The left part at split `k` is `chart[k]`, and the right one starts `k + gap` words later.
    """
    split, start = np.indices(chart.shape[:2])
    right = chart[width - split - gap, np.minimum(start + split + gap, len(chart) - 1)]
    is_split = split + gap <= width
    return jnp.where(is_split.reshape(is_split.shape + (1,) * (chart.ndim - 2)), right, NEVER)


def tree(spans: Array, rules: Array, length: Array) -> Array:
    """Inside scores, over `spans[width - 1, start, symbol]` and `rules[parent, left, right]`.

    The first `len(rules)` symbols are parents and roots, and the others stand over one word.
    """
    parents = len(rules)

    def step(chart: Array, width: Array) -> tuple[Array, None]:
        pairs = logsumexp(chart[..., None] + _by_width(chart, width, 1)[:, :, None], axis=0)
        inside = logsumexp(pairs[:, None] + rules, axis=(2, 3)) + spans[width, :, :parents]
        return chart.at[width, :, :parents].set(inside), None

    words = jnp.full_like(spans, NEVER).at[0, :, parents:].set(spans[0, :, parents:])
    return logsumexp(lax.scan(step, words, jnp.arange(1, len(spans)))[0][length - 1, 0, :parents])


def projective_tree(arcs: Array, length: Array) -> Array:
    """Eisner's algorithm, over `arcs[head, dependent]` with the root's scores on the diagonal."""
    words = jnp.arange(len(arcs))

    def step(charts: tuple[Array, ...], width: Array) -> tuple[tuple[Array, ...], None]:
        right, left, right_arc, left_arc = charts
        ends = jnp.minimum(words + width, len(arcs) - 1)
        joined = logsumexp(right + _by_width(left, width, 1), axis=0)
        right_arc = right_arc.at[width].set(joined + arcs[words, ends])
        left_arc = left_arc.at[width].set(joined + arcs[ends, words])
        right = right.at[width].set(logsumexp(right_arc + _by_width(right, width, 0), axis=0))
        left = left.at[width].set(logsumexp(left + _by_width(left_arc, width, 0), axis=0))
        return (right, left, right_arc, left_arc), None

    none = jnp.full_like(arcs, NEVER)
    single = none.at[0].set(0)
    start: tuple[Array, ...] = single, single, none, none
    right, left, *_ = lax.scan(step, start, words[1:])[0]
    roots = arcs.diagonal() + left[:, 0] + right[length - 1 - words, words]
    return logsumexp(jnp.where(words < length, roots, NEVER))


def dependency_tree(arcs: Array, length: Array) -> Array:
    """The determinant of Koo et al. (2007), which overflows or cancels if the scores are large."""
    is_word, eye = jnp.arange(len(arcs)) < length, jnp.eye(len(arcs))
    is_pair = is_word & is_word[:, None]
    weights = jnp.exp(arcs) * is_pair * (1 - eye)
    laplacian = (jnp.diag(weights.sum(axis=0)) - weights).at[0].set(jnp.exp(arcs.diagonal()))
    return jnp.linalg.slogdet(jnp.where(is_pair, laplacian, eye))[1]


def graph(nodes: Array, pairs: Array, parents: Array, length: Array) -> Array:
    """Passes messages up a tree, in which edge `i` joins `parents[i]` to the node `i + 1`."""

    def step(inside: Array, edge: Array) -> tuple[Array, None]:
        message = logsumexp(pairs[edge] + inside[edge + 1], axis=1)
        return inside.at[parents[edge]].add(jnp.where(edge + 1 < length, message, 0)), None

    return logsumexp(lax.scan(step, nodes, jnp.arange(len(pairs)), reverse=True)[0][0])


def alignment(scores: Array, gap: Array, opening: Array, length: Array) -> Array:
    """Gotoh's algorithm over antidiagonals, for two sequences of the same length."""
    size, opened = len(scores), gap + opening
    i = jnp.arange(size + 1)
    moves = jnp.array([[0, 0, 0], [opened, gap, NEVER], [opened, opened, gap]])

    def step(carry: tuple[Array, Array], diagonal: Array) -> tuple[tuple[Array, Array], Array]:
        (older, old), j = carry, diagonal - i
        sources = jnp.stack([jnp.roll(older, 1, axis=0), jnp.roll(old, 1, axis=0), old], axis=1)
        new = logsumexp(sources + moves, axis=2).at[:, 0].add(scores[i - 1, j - 1])
        new = jnp.where(jnp.stack([(i > 0) & (j > 0), (i > 0) & (j >= 0), j > 0], 1), new, NEVER)
        return (old, new), new[length]

    none = jnp.full((size + 1, 3), NEVER)
    ends = lax.scan(step, (none, none.at[0, 0].set(0)), jnp.arange(1, 2 * size + 1))[1]
    return logsumexp(ends[2 * length - 1])
