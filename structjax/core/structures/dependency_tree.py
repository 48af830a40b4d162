"""Defines the dependency trees of a sentence, scored by their labelled arcs."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Scalar

from structjax.core import checks, costs
from structjax.core.inference import arc_searches, arc_sites, matrix_tree
from structjax.core.inference.semirings import Semiring
from structjax.core.parts import Layout, Parts
from structjax.core.pytrees import pytree, static
from structjax.core.structures.programmed import Charted
from structjax.core.structures.rescored import with_cost


@pytree
class DependencyTree(Charted):
    """Trees with one root, as a label for each pair of words. See `dependency_tree`.

    A pair that is no arc has the number of labels, and padding has -1.
    """

    num_labels: int = static()
    projective: bool = static()

    @property
    def layout(self) -> Layout:
        """A site for each head and dependent, with a column for each label."""
        return Layout((self.num_labels,), one_site=False)

    def statistics(self, y: Int[Array, " sites"]) -> Parts:
        """Returns each arc's label as a row."""
        return Parts(self.site_statistics(y := jnp.asarray(y)), jnp.zeros(0), (y >= 0).sum())

    def best(self, potentials: Parts) -> Int[Array, " sites"]:
        """Returns the best tree. If none is allowed, the output has no arcs."""
        return self.sample(potentials, None)

    def sample(self, potentials: Parts, key: Any) -> Int[Array, " sites"]:
        """Returns a tree that is drawn with probability `p(y)`."""
        return self._output(arc_searches.one_tree(*self._arguments(potentials), key), potentials)

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count sites"], Array]:
        """Returns the `count` best trees and their scores: minus infinity once none is left."""
        trees, scores = arc_searches.best_trees(*self._arguments(potentials), count)
        return jax.vmap(self._output, (0, None))(trees, potentials), scores

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`, whose gradient is the expected statistics."""
        return arc_searches.log_partition(*self._arguments(potentials))

    @property
    def follows_chain_rule(self) -> bool:
        """Only Eisner's chart does. Elimination also divides."""
        return self.projective

    def total(self, semiring: Semiring, potentials: Parts) -> Scalar:
        """Returns a semiring's sum over all trees, less a constant that `centered` takes out."""
        return arc_searches.total(semiring, *self._arguments(self.centered(potentials)))

    def centered(self, potentials: Parts) -> Parts:
        """Returns the potentials less the score of the best arc into each dependent."""
        tops = arc_searches.best_arcs(self._arguments(potentials)[1])
        dependents = arc_sites.ends(np.arange(len(potentials.sites)))[1]
        is_real = jnp.arange(len(dependents)) < potentials.length
        shifts = jnp.where(is_real, tops[dependents], 0)[:, None]
        return dataclasses.replace(potentials, sites=potentials.sites - shifts)

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y` is a tree of this structure, followed by negative padding."""
        y = jnp.asarray(y)
        words, places = _words((y >= 0).sum(), len(y)), jnp.arange(len(table := self.table(y)))
        in_range = ((y <= self.num_labels) & (y % 1 == 0)).all()
        padded = ((y >= 0) == (np.arange(len(y)) < words**2)).all()
        one_each = (self.is_part(table).sum(axis=0) == (places < words)).all()
        heads = self.decode(y)[0]
        rooted = matrix_tree.below(heads, places == (heads == places).argmax())
        is_tree = (rooted | (places >= words)).all() & ((heads == places).sum() == (words > 0))
        if self.projective:  # The root's arc comes from before the first word.
            low, high = jnp.sort(jnp.stack([jnp.where(heads == places, -1, heads), places]), axis=0)
            crosses = (low[:, None] < low) & (low < high[:, None]) & (high[:, None] < high)
            is_tree &= ~crosses.any()
        return in_range & padded & one_each & is_tree & self.keeps_mask(y)

    def potentials(self, scores: ArrayLike, words: ArrayLike | None = None) -> Parts:  # type: ignore[override]
        """Returns the potentials of `scores[head, dependent, label]`, among the first `words`."""
        size = len(scores := jnp.atleast_3d(jnp.asarray(scores)))
        if scores.shape != (size, size, self.num_labels):
            raise ValueError(
                f"scores must have the shape [words, words, {self.num_labels}], got {scores.shape}"
            )
        length = checks.within("words", size if words is None else words, 0, size) ** 2
        is_real, rows = jnp.arange(size**2) < length, scores[arc_sites.ends(np.arange(size**2))]
        return Parts(jnp.where(is_real[:, None], rows, 0.0), jnp.zeros(0), length)

    def table(self, sites: ArrayLike) -> Array:
        """Returns what has a row for each site, such as marginals, as `[head, dependent, ...]`."""
        size = int(arc_sites.num_words(len(sites := jnp.asarray(sites))))
        if not size:  # The searches need a word, if only of padding.
            return jnp.full((1, 1, *sites.shape[1:]), -1, sites.dtype)
        return sites[arc_sites.site(*np.indices((size, size)))]

    def encode(self, heads: ArrayLike, labels: ArrayLike = 0) -> Int[Array, " sites"]:
        """Returns the output in which each word has this head and label. Padding's head is -1."""
        heads = jnp.asarray(heads)
        head, dependent = arc_sites.ends(np.arange(len(heads) ** 2))
        labels = jnp.broadcast_to(labels, heads.shape)[dependent]
        y = jnp.where(heads[dependent] == head, labels, self.num_labels).astype(jnp.int32)
        return self.layout.output(y, (heads >= 0).sum() ** 2)

    def decode(self, y: ArrayLike) -> tuple[Int[Array, " words"], Int[Array, " words"]]:
        """Returns each word's head and label, which are -1 if it has none."""
        is_arc = self.is_part(table := self.table(y))
        labels = jnp.where(is_arc, table, -1).max(axis=0)
        return jnp.where(labels >= 0, is_arc.argmax(axis=0), -1), labels

    @staticmethod
    def pairs(words: Any) -> tuple[np.ndarray, np.ndarray]:
        """Returns the sites' heads and dependents for `token_pairs`, given the sentences' words."""
        return arc_sites.token_ends(words)

    def _arguments(self, potentials: Parts) -> tuple[bool, Float[Array, "n n labels"], Scalar]:
        """Returns the arguments of the functions in `arc_searches`."""
        scores = self.table(self.masked(potentials)).swapaxes(0, 1)
        words = _words(potentials.length, len(potentials.sites))
        is_real = jnp.asarray(np.indices(scores.shape[:2]).max(axis=0))[..., None] < words
        return self.projective, jnp.where(is_real, scores, -jnp.inf), words

    def _output(self, tree: Int[Array, " words"], potentials: Parts) -> Int[Array, " sites"]:
        """Turns a search's `head * labels + label` for each word into an output."""
        y, sites = self.encode(*jnp.divmod(tree, self.num_labels)), len(potentials.sites)
        y = jnp.pad(y, (0, sites), constant_values=-1)[:sites]
        length = _words(potentials.length, sites) ** 2
        return self.layout.output(jnp.where(y < 0, self.num_labels, y), length)


def _words(length: Scalar, sites: int) -> Scalar:
    """Returns how many words have all their arcs within the first `length` of `sites`."""
    return (jnp.arange(1, arc_sites.num_words(sites) + 1) ** 2 <= length).sum()


def dependency_tree(
    num_labels: int = 1,
    *,
    projective: bool = False,
    cost: costs.Cost | None = None,
    margin: str = "linear",
) -> DependencyTree:
    r"""Returns the structure of the trees in which every word has one head, and one is the root.

    A sentence of `n` words has `n * n` sites, one for each head and dependent. Words are numbered
    from 0, and the root is its own head. The methods `potentials`, `table`, `encode` and `decode`
    go between sites and plain arrays, and `pairs` lists the sites for `token_pairs`.

    .. math:: F(x, y) = \sum_d \mathrm{potentials}(x_{\mathrm{head}(d), d})_{\mathrm{label}(d)}

    Args:
        num_labels: How many labels an arc chooses among.
        projective: Whether arcs may neither cross each other nor pass over the root.
        cost: What wrong arcs cost: `hamming_cost()` by default. It counts the sites where two trees
            differ, so a wrong label costs 1 and a wrong head 2. `miss_weight` weighs the gold arcs
            by their label. A mean is over the words.
        margin: "linear" if the gold output must win by the cost, or "sqrt" if by its root.

    Examples:
        >>> trees, scores = dependency_tree(), jnp.array([[0.0, 1.0], [3.0, 0.0]])
        >>> trees.decode(trees.best(trees.potentials(scores)))[0].tolist()
        [1, 1]

    References:
        Eisner (1996), Three New Probabilistic Models for Dependency Parsing. McDonald et al.
        (2005), Non-Projective Dependency Parsing using Spanning Tree Algorithms. Koo et al. (2007),
        Structured Prediction Models via the Matrix-Tree Theorem.
    """
    labels = checks.whole("num_labels", num_labels)
    structure = DependencyTree(costs.for_structure(cost, margin, labels), labels, bool(projective))
    return with_cost(structure, cost, margin)
