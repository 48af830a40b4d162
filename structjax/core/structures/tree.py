"""Defines the parse trees of a grammar in Chomsky normal form, scored by spans and rules."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Int, Scalar

from structjax.core import checks, costs
from structjax.core._xla import xla
from structjax.core.inference import cky, derivations, span_sites
from structjax.core.inference.chart import Rules, binary_rules
from structjax.core.inference.semirings import Semiring
from structjax.core.inference.viterbi import checked_table
from structjax.core.packing import validation
from structjax.core.parts import Layout, Parts
from structjax.core.pytrees import pytree
from structjax.core.structures.programmed import Charted
from structjax.core.structures.rescored import with_cost


@pytree
class Tree(Charted):
    """Binary trees, as a symbol for each span. See `tree`.

    A span that is no node has the number of symbols, and padding has -1. The shared parts are the
    rules, then each symbol as the root.
    """

    cost: costs.ErrorCost
    rules: Rules
    roots: Bool[Array, " symbols"]

    @property
    def num_symbols(self) -> int:
        """How many symbols there are, which is also the output at a span that is no node."""
        return self.rules.num_symbols

    @property
    def layout(self) -> Layout:
        """A site for each span, with a column for each symbol."""
        return Layout((self.num_symbols,), len(self.rules) + self.num_symbols, one_site=False)

    def statistics(self, y: Int[Array, " sites"]) -> Parts:
        """Returns each node's symbol as a row, and the counts of rules and of the root."""
        y, symbols = jnp.asarray(y, jnp.int32), jnp.arange(self.num_symbols)
        nodes = derivations.nodes_of(self.rules, y)
        used = jnp.zeros(len(self.rules) + 1).at[nodes.rules].add(nodes.real)
        shared = jnp.concatenate([used[:-1], self._root(y) == symbols])
        return Parts(self.site_statistics(y), shared, (y >= 0).sum())

    def best(self, potentials: Parts) -> Int[Array, " sites"]:
        """Returns the best tree. If the grammar covers no sentence this long, it has no nodes."""
        return cky.cky(**self.arguments(potentials))[0]

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count sites"], Array]:
        """Returns the `count` best trees and their scores: minus infinity once none is left."""
        return cky.nbest_trees(**self.arguments(potentials), count=count)

    def sample(self, potentials: Parts, key: Array) -> Int[Array, " sites"]:
        """Returns a tree that is drawn with probability `p(y)`."""
        return cky.sample_tree(key, **self.arguments(potentials))

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`, whose gradient is the expected statistics."""
        return cky.tree_log_partition(**self.arguments(potentials))

    def total(self, semiring: Semiring, potentials: Parts) -> Scalar:
        """Returns a semiring's sum over all trees."""
        return cky.total(semiring, **self.arguments(potentials))

    def potentials(  # type: ignore[override]
        self,
        span_scores: ArrayLike,
        rule_scores: ArrayLike | None = None,
        root_scores: ArrayLike | None = None,
        words: ArrayLike | None = None,
    ) -> Parts:
        """Returns the potentials that have these scores, as `cky` takes them.

        Args:
            span_scores: `[spans, symbols]`.
            rule_scores: `[rules]`, by default zeros.
            root_scores: `[symbols]`, by default zeros.
            words: The sentence's length. By default, the longest that has a row for each span.
        """
        most = span_sites.num_words(len(span_scores := jnp.asarray(span_scores)))
        words = checks.within("words", most if words is None else words, 0, most)
        rules = checked_table("rule_scores", rule_scores, (len(self.rules),))
        roots = checked_table("root_scores", root_scores, (self.num_symbols,))
        shared, length = jnp.append(rules, roots), span_sites.num_spans(words)
        return super().potentials(span_scores, shared, length=length)

    def decode(self, y: ArrayLike) -> list[tuple[int, int, int]]:
        """Returns the nodes as `(start, end, symbol)` on the host, each before its children."""
        sites = np.flatnonzero(self.is_part(y := np.asarray(y)))  # type: ignore[arg-type]
        starts, ends = span_sites.bounds(sites)
        nodes = np.stack([starts, ends, y[sites]], axis=1)[np.lexsort([-ends, starts])]
        return list(map(tuple, nodes.tolist()))

    def arguments(self, potentials: Parts) -> dict[str, Any]:
        """Returns potentials as the keywords of `cky`, `nbest_trees` and `tree_marginals`."""
        rules, roots = jnp.split(potentials.shared, [len(self.rules)])
        return {
            "rules": self.rules,
            "span_scores": self.masked(potentials),
            "rule_scores": rules,
            "root_scores": jnp.where(self.roots, roots, -jnp.inf),
            "words": _words(potentials.length, len(potentials.sites)),
        }

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y` is a tree of the grammar, followed by negative padding."""
        y = jnp.asarray(y)
        words = _words((y >= 0).sum(), len(y))
        in_range = ((y <= self.num_symbols) & (y % 1 == 0)).all()
        padded = ((y >= 0) == (np.arange(len(y)) < span_sites.num_spans(words))).all()
        y, (start, end) = y.astype(jnp.int32), span_sites.bounds(np.arange(len(y)))
        nodes, is_word = derivations.nodes_of(self.rules, y), (end - start == 1) & (y >= 0)
        # If the splits have different parents and there is no other node, all hang from the root.
        splits = jnp.zeros(len(y) + 1, jnp.int32).at[nodes.sites].add(nodes.real.astype(jnp.int32))
        one_each = (splits[:-1] + is_word == self.is_part(y)).all()
        known = (~nodes.real | (nodes.rules < len(self.rules))).all()
        over_words = (~is_word | xla.take(self.rules.over_a_word, y)).all()
        rooted = (self.roots & (self._root(y) == jnp.arange(self.num_symbols))).any() | (words == 0)
        return in_range & padded & one_each & known & over_words & rooted & self.keeps_mask(y)

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns the outputs of all sentences, joined, if they are all trees of the grammar."""
        y = validation.checked_shape(y, lengths, self.layout)
        words = [span_sites.num_words(length) for length in lengths.tolist()]
        for index in np.flatnonzero(span_sites.checked_spans(words) != lengths)[:1]:
            raise ValueError(
                f"lengths[{index}] is {lengths[index]}, but a sentence of n words has a row for "
                "each of its n (n + 1) / 2 spans"
            )
        checks.within("y", y, 0, self.num_symbols)
        y = y.astype(np.int32)
        for index in validation.invalid_examples(self, y, lengths)[:1]:
            raise ValueError(f"the output of sentence {index} is not a tree of the grammar")
        return y

    def _root(self, y: Array) -> Scalar:
        """Returns the symbol over the whole sentence."""
        words = _words((y >= 0).sum(), len(y))
        return xla.take(jnp.append(y, -1), span_sites.site(0, words))


def _words(length: Scalar, sites: int) -> Scalar:
    """Returns how many words have all their spans within the first `length` of `sites`."""
    return (span_sites.num_spans(jnp.arange(1, span_sites.num_words(sites) + 1)) <= length).sum()


def tree(grammar: Any, *, cost: costs.Cost | None = None, margin: str = "linear") -> Tree:
    r"""Returns the structure of a grammar's trees.

    An example has a row of input for each span of its sentence, as `span_features` gives. With a
    kernel `k` on those, the joint kernel is as follows, where `s` and `t` run over the nodes, and
    `rules` counts each rule and the root.

    .. math::
        K((x, y), (x', y')) = \sum_{s,t} [y_s = y'_t] \, k(x_s, x'_t)
        + \langle \mathrm{rules}(y), \mathrm{rules}(y') \rangle

    Args:
        grammar: From `grammar(trees)`, or any object with `symbols`, `rules` and `roots`.
        cost: What wrong brackets cost: `hamming_cost()` by default. It counts the spans where two
            binarised trees differ, and `miss_weight` weighs those that are gold nodes by their
            symbol. A mean is over the gold nodes.
        margin: "linear" if the gold output must win by the cost, or "sqrt" if by its root.

    Examples:
        >>> import structjax as sj
        >>> tree(sj.grammar(["(S (N we) (V won))"])).num_symbols
        2

    References:
        Tsochantaridis et al. (2004), Support Vector Machine Learning for Interdependent and
        Structured Output Spaces.
    """
    if not hasattr(grammar, "roots"):
        raise TypeError(f"grammar must come from grammar(trees), got {type(grammar).__name__}")
    symbols = len(grammar.symbols)
    roots = jnp.asarray(np.isin(np.arange(symbols), grammar.roots))
    rules = binary_rules(grammar.rules, symbols)
    return with_cost(Tree(costs.for_structure(cost, margin, symbols), rules, roots), cost, margin)
