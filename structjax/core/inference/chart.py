"""Fills the CKY chart from the words up, and shares probability out from the root down.

It is laid out as `[width - 1, symbol, start]`, so that one vector operation serves a tile of
neighbouring spans. Loops stop at the sentence's length, and padding costs almost nothing.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, Scalar

from structjax.core import checks
from structjax.core._xla import xla
from structjax.core.inference import span_sites
from structjax.core.inference.semirings import LogSum, Semiring, shares, softmax
from structjax.core.pytrees import pytree

_T = TypeVar("_T")
_TILE = 8  # Wider tiles waste more on spans past the end than they save in steps.


@pytree
class Rules:
    """Rules `parent -> left right`, indexed for the chart. See `binary_rules`.

    One more rule comes last. It pads `of_parent`, and is never used.
    """

    parent: Int[Array, " rules+1"]
    pair: Int[Array, " rules+1"]  # Many rules share their children, which are combined only once.
    left: Int[Array, " pairs"]
    right: Int[Array, " pairs"]
    of_parent: Int[Array, "symbols most"]

    def __len__(self) -> int:
        return len(self.parent) - 1

    @property
    def num_symbols(self) -> int:
        """How many symbols there are."""
        return len(self.of_parent)

    @property
    def over_a_word(self) -> Bool[Array, " symbols"]:
        """Which symbols stand over one word: those that are the parent of no rule."""
        return self.of_parent[:, 0] == len(self)

    def expansions(self, parent: Array) -> tuple[Array, Array, Array]:
        """Returns the numbers, left children and right children of a parent's rules, padded."""
        numbers = xla.take(self.of_parent, parent)
        pairs = xla.take(self.pair, numbers)
        return numbers, xla.take(self.left, pairs), xla.take(self.right, pairs)


def binary_rules(rules: Any, num_symbols: int) -> Rules:
    """Indexes the rules of a grammar in Chomsky normal form, on the host.

    Args:
        rules: `[rules, 3]`, a row `(parent, left, right)` for each rule. The symbols that are no
            rule's parent are those that stand over one word.
        num_symbols: Symbols are numbered from 0 to `num_symbols - 1`.

    Examples:
        >>> binary_rules([[0, 0, 1], [0, 1, 1]], num_symbols=2).over_a_word.tolist()
        [False, True]
    """
    rules, num_symbols = np.asarray(rules), checks.whole("num_symbols", num_symbols)
    if rules.ndim != 2 or rules.shape[1] != 3 or rules.dtype.kind not in "iu":
        raise ValueError(
            f"rules must be whole numbers of shape [rules, 3], got {rules.shape} of {rules.dtype}"
        )
    checks.within("a symbol of rules", rules, 0, num_symbols - 1)
    if len(np.unique(rules, axis=0)) < len(rules):
        raise ValueError("rules must not hold the same rule twice")
    counts = np.bincount(rules[:, 0], minlength=num_symbols)
    of_parent = np.full((num_symbols, counts.max(initial=1)), len(rules))
    of_parent[np.arange(of_parent.shape[1]) < counts[:, None]] = rules[:, 0].argsort(kind="stable")
    padded = np.pad(rules, ((0, 1), (0, 0)))
    pairs, pair = np.unique(padded[:, 1:], axis=0, return_inverse=True)
    arrays = padded[:, 0], pair.ravel(), *pairs.T, of_parent
    return Rules(*(jax.device_put(array.astype(np.int32)) for array in arrays))


class Sentence(NamedTuple):
    """The scores of one sentence's parts."""

    spans: Float[Array, "sites symbols"]
    rules: Float[Array, " rules+1"]
    roots: Float[Array, " symbols"]
    words: Int[Array, ""]


def inside(
    rules: Rules, sentence: Sentence, semiring: Semiring
) -> Float[Array, "widths symbols starts"]:
    """Returns the combined score of all subtrees of each symbol over each span."""
    size = span_sites.num_words(len(sentence.spans))

    def span_scores(width: Any, start: Array) -> Array:
        scores = xla.take(sentence.spans, span_sites.site(start, start + width)).T
        return jnp.where(start + width <= sentence.words, scores, -jnp.inf)

    def fill(width: Scalar, start: Scalar, chart: Array) -> Array:
        _, by_rule = _subtrees(rules, sentence, semiring, chart, width, start)
        below = semiring.segment_sum(by_rule, rules.parent, rules.num_symbols)
        return _put_tile(chart, width, start, below + span_scores(width, start + jnp.arange(_TILE)))

    words = jnp.where(
        rules.over_a_word[:, None], span_scores(1, jnp.arange(size + _TILE)), -jnp.inf
    )
    chart = jnp.pad(words[None], ((0, size - 1), (0, 0), (0, 0)), constant_values=-jnp.inf)
    return _each_tile(fill, chart, sentence.words, upwards=True)


def root_scores(chart: Array, sentence: Sentence) -> Float[Array, " symbols"]:
    """Returns the combined score of all trees with each root."""
    return _tile(chart, jnp.maximum(sentence.words, 1), 0)[:, 0] + sentence.roots


def outside(rules: Rules, sentence: Sentence, chart: Array) -> tuple[Array, Array, Array]:
    """Returns the expected counts of spans' symbols, rules and roots, from a `LogSum` chart."""
    segment_sum, symbols = jax.ops.segment_sum, rules.num_symbols

    def share_out(width: Scalar, start: Scalar, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        nodes, rule_counts = carry
        by_pair, by_rule = _subtrees(rules, sentence, LogSum(), chart, width, start)
        below = LogSum().segment_sum(by_rule, rules.parent, symbols)
        used = _tile(nodes, width, start)[rules.parent] * shares(by_rule, below[rules.parent])
        pairs = segment_sum(used, rules.pair, len(rules.left))

        def to_children(i: Scalar, nodes: Array) -> Array:
            split = i + 1
            here = pairs * shares(_children(rules, chart, width, start, split), by_pair)
            sides = (rules.left, split, start), (rules.right, width - split, start + split)
            for child, words, first in sides:
                added = _tile(nodes, words, first) + segment_sum(here, child, symbols)
                nodes = _put_tile(nodes, words, first, added)
            return nodes

        return lax.fori_loop(0, width - 1, to_children, nodes), rule_counts + used.sum(axis=1)

    roots = softmax(root_scores(chart, sentence))
    nodes = _put_tile(jnp.zeros_like(chart), jnp.maximum(sentence.words, 1), 0, roots[:, None])
    carry = nodes, jnp.zeros_like(sentence.rules)
    nodes, rule_counts = _each_tile(share_out, carry, sentence.words, upwards=False)
    start, end = span_sites.bounds(np.arange(len(sentence.spans)))
    spans = nodes[np.minimum(end - start, len(nodes)) - 1, :, start]
    return jnp.where((end <= sentence.words)[:, None], spans, 0), rule_counts, roots


def _each_tile(
    visit: Callable[[Scalar, Scalar, _T], _T], carry: _T, words: Scalar, *, upwards: bool
) -> _T:
    """Folds `visit(width, start, carry)` over the tiles of spans of two words or more."""
    words = xla.batch_max(words)

    def each_width(i: Scalar, carry: _T) -> _T:
        width = 2 + i if upwards else words - i
        tiles = (words - width) // _TILE + 1
        return lax.fori_loop(0, tiles, lambda tile, carry: visit(width, tile * _TILE, carry), carry)

    return lax.fori_loop(0, words - 1, each_width, carry)


def _subtrees(
    rules: Rules, sentence: Sentence, semiring: Semiring, chart: Array, width: Scalar, start: Scalar
) -> tuple[Float[Array, "pairs tile"], Float[Array, "rules+1 tile"]]:
    """Combines all splits of a tile's spans, for each pair of children and for each rule."""

    def add_split(i: Scalar, total: Array) -> Array:
        return semiring.add(total, _children(rules, chart, width, start, i + 1))

    nothing = jnp.full_like(chart, -jnp.inf, shape=(len(rules.left), _TILE))
    by_pair = lax.fori_loop(0, width - 1, add_split, nothing)
    return by_pair, xla.take(by_pair, rules.pair) + sentence.rules[:, None]


def _children(rules: Rules, chart: Array, width: Scalar, start: Scalar, split: Scalar) -> Array:
    """Returns the score of each pair of children, where the left one has `split` words."""
    left, right = _tile(chart, split, start), _tile(chart, width - split, start + split)
    return xla.take(left, rules.left) + xla.take(right, rules.right)


def _tile(chart: Array, width: Any, start: Any) -> Float[Array, "symbols tile"]:
    """Returns the chart's entries for a fixed number of spans of one width, from `start` on."""
    size = 1, chart.shape[1], _TILE
    return lax.dynamic_slice(chart, _corner(width, start), size, allow_negative_indices=False)[0]


def _put_tile(chart: Array, width: Any, start: Any, tile: Array) -> Array:
    """Returns the chart with one `_tile` replaced."""
    corner = _corner(width, start)
    return lax.dynamic_update_slice(chart, tile[None], corner, allow_negative_indices=False)


def _corner(width: Any, start: Any) -> list[Array]:
    """Returns the chart's index of the span of this width and start, as 32-bit integers."""
    return [jnp.asarray(index, jnp.int32) for index in (width - 1, 0, start)]
