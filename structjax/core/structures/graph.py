"""Defines graphs whose nodes have labels, scored at the nodes and along the edges."""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, Scalar

from structjax.core import checks, costs
from structjax.core._xla import xla
from structjax.core.inference import lawler, message_passing
from structjax.core.packing.contexts import HostContexts, whole_numbers
from structjax.core.parts import Layout, Parts
from structjax.core.pytrees import pytree, static
from structjax.core.structures.rescored import with_cost
from structjax.core.structures.site_labels import SiteLabels


@pytree
class Graph(SiteLabels):
    """A label for each node. See `graph`.

    The sites are the nodes and then the edges. In an output, an edge has the number of labels.
    """

    num_labels: int = static()
    sweeps: int = static()
    edges: Any = None  # See `at`.
    is_forest: bool = static(default=False)  # Whether the host has seen that there is no cycle.

    has_gaps = False
    how_to_encode = (
        "A graph has a row of x for each node and then for each edge, and its y is "
        "structure.at(edges).encode(labels)"
    )

    @property
    def layout(self) -> Layout:
        """Columns for a node's labels, and for an edge's pairs of labels. Pairs are also shared."""
        return Layout((self.num_labels, self.num_labels**2), self.num_labels**2, one_site=False)

    @property
    def exact(self) -> bool:
        """Whether the edges are known to form a forest."""
        return self.is_forest

    def at(self, context: Int[ArrayLike, "edges 2"]) -> Self:
        """Returns the structure of a graph with these edges. Any last rows of -1 are padding."""
        edges = whole_numbers("edges", context)
        if edges.size and edges.shape[1:] != (2,):
            raise ValueError(f"edges must have shape [edges, 2], got {edges.shape}")
        is_unsigned = edges.dtype.kind == "u"
        edges = edges.reshape(edges.size // 2, 2).astype(np.int32)
        if checks.is_concrete(edges):
            _check_edges(edges)
            return dataclasses.replace(self, edges=edges, is_forest=_is_forest(edges))
        if is_unsigned:  # `fit` and `predict` pad those with zeros.
            edges = jnp.where(edges.any(axis=1, keepdims=True), edges, -1)
        is_forest = self.is_forest and self.edges is None  # As `for_examples` has found.
        return dataclasses.replace(self, edges=edges, is_forest=is_forest)

    def for_examples(self, contexts: HostContexts) -> Self:
        """Checks a data set's edges. Returns a structure that is `exact` if none has a cycle."""

        def is_forest(edges: Any, sites: int) -> bool:
            one = self.at(edges)
            _check_edges(one.edges, nodes=sites - (one.edges[:, 0] >= 0).sum())
            return one.is_forest

        return dataclasses.replace(self, edges=None, is_forest=all(contexts.map(is_forest)))

    def statistics(self, y: Int[Array, " sites"]) -> Parts:
        """Returns each node's label and each edge's pair of labels as rows, and counts pairs."""
        y, size = jnp.asarray(y, jnp.int32), self.num_labels
        length = (y >= 0).sum()
        nodes, edges = self._graph(length)
        first, second = jnp.append(y, 0)[edges].T
        pairs = jnp.where(edges[:, 0] >= 0, first * size + second, -1)
        codes = jnp.full(len(y), -1).at[nodes + jnp.arange(len(edges))].set(pairs, mode="drop")
        rows = (codes[:, None] == jnp.arange(size**2)).astype(float)
        return Parts(jnp.hstack([self.site_statistics(y), rows]), rows.sum(axis=0), length)

    def best(self, potentials: Parts) -> Int[Array, " sites"]:
        """Returns the best labels: exactly on a forest, and otherwise the best that were found."""
        labels, _ = message_passing.best(self._field(potentials), self._sweeps)
        return self._output(labels, potentials)

    def most_violating(self, potentials: Parts, gold: Int[Array, " sites"]) -> Int[Array, " sites"]:
        """Returns `argmax_y F(x, y) + margin(gold, y)`, and on cycles nothing worse than `gold`."""
        rival = super().most_violating(potentials, gold)
        if self.is_forest:
            return rival
        lead = potentials.score(self.statistics(gold) - self.statistics(rival))
        return jnp.where((lead > self.margin(gold, rival)) & self.keeps_mask(gold), gold, rival)

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count sites"], Array]:
        """Returns the best outputs and their scores. Each takes up to one search for each node."""
        field = self._field(potentials)

        def search(allows: lawler.Allows) -> tuple[Array, Scalar]:
            nodes = jnp.where(allows(*jnp.indices(field.nodes.shape)), field.nodes, -jnp.inf)
            return message_passing.best(field._replace(nodes=nodes), self._sweeps)

        labels, scores = lawler.nbest(search, self._graph(potentials.length)[0], count)
        return jax.vmap(self._output, (0, None))(labels, potentials), scores

    def sample(self, potentials: Parts, key: PRNGKeyArray) -> Int[Array, " sites"]:
        """Returns labels that are drawn with probability `p(y)`, or on cycles about that."""
        labels = message_passing.sample(self._field(potentials), self._sweeps, key)
        return self._output(labels, potentials)

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`, or on cycles Bethe's approximation to it."""
        total = message_passing.log_partition(self._field(potentials), self._sweeps)
        return total * jnp.where(self._fits(potentials.length), 1, jnp.nan)

    def centered(self, potentials: Parts) -> Parts:
        """Returns the potentials less the best score of each node and of each edge."""
        sites = jnp.asarray(potentials.sites)
        is_node = jnp.arange(len(sites)) < self._graph(potentials.length)[0]
        tops = jnp.where(
            is_node, self.masked(potentials).max(1), sites[:, self.num_labels :].max(1)
        )
        tops = jax.lax.stop_gradient(jnp.where(tops > -jnp.inf, tops, 0))
        return dataclasses.replace(potentials, sites=sites - tops[:, None])

    def pair_marginals(self, potentials: Parts) -> Float[Array, "edges labels labels"]:
        """Returns the probability of each pair of labels on each edge."""
        return self._edge_tables(self.expectations(potentials)[1])

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y` has a label for each node, then the edges, and then padding."""
        y = jnp.asarray(y)
        length, sites = (y >= 0).sum(), jnp.arange(len(y))
        rest = jnp.where(sites < length, y == self.num_labels, y < 0)
        is_right = jnp.where(sites < self._graph(length)[0], self.is_part(y) & (y % 1 == 0), rest)
        return is_right.all() & self._fits(length) & self.keeps_mask(y)

    def potentials(
        self, nodes: ArrayLike, pairs: ArrayLike | None = None, *, length: ArrayLike | None = None
    ) -> Parts:
        """Returns plain arrays of scores as potentials.

        Args:
            nodes: `[nodes, labels]`.
            pairs: `[edges, labels, labels]`, by the label of an edge's first node and then of its
                second. One table `[labels, labels]` serves all edges. By default it is zero.
            length: How many nodes count. By default all do.
        """
        nodes, size, count = jnp.asarray(nodes) * 1.0, self.num_labels, len(self._edges)
        pairs = jnp.zeros((size, size), nodes.dtype) if pairs is None else jnp.asarray(pairs)
        if nodes.shape[1:] != (size,):
            raise ValueError(f"nodes must have shape [nodes, {size}], got {nodes.shape}")
        if pairs.shape not in ((size, size), (count, size, size)):
            raise ValueError(f"pairs must have shape [{count}, {size}, {size}], got {pairs.shape}")
        if checks.is_concrete((self.edges, length)):
            _check_edges(self.edges, nodes=len(nodes) if length is None else length)
        used = checks.within("length", len(nodes) if length is None else length, 0, len(nodes))
        nodes = jnp.where(jnp.arange(len(nodes))[:, None] < used, nodes, 0)
        pairs = jnp.broadcast_to(pairs, (count, size, size)).reshape(count, size**2)
        pairs = jnp.roll(jnp.pad(pairs, ((0, len(nodes)), (0, 0))), used, axis=0)
        sites = jnp.hstack([jnp.pad(nodes, ((0, count), (0, 0))), pairs])
        return super().potentials(sites, length=used + (self._edges[:, 0] >= 0).sum())

    def encode(self, labels: Int[ArrayLike, " nodes"]) -> Int[Array, " sites"]:
        """Returns the output in which the nodes have these labels. Any last -1s are padding."""
        edges = self._edges
        arrays: Any = np if checks.is_concrete((labels, edges)) else jnp
        checks.within("labels", labels := whole_numbers("labels", labels), -1, self.num_labels - 1)
        y = arrays.pad(labels.astype(np.int32), (0, len(edges)), constant_values=-1)
        length = (y >= 0).sum() + (edges[:, 0] >= 0).sum()
        is_edge = (y < 0) & (np.arange(len(y)) < length)
        return jax.device_put(arrays.where(is_edge, self.num_labels, y))

    def decode(self, y: ArrayLike, nodes: int | None = None) -> Int[Array, " nodes"]:
        """Returns each node's label, and -1 for padding.

        Args:
            y: An output.
            nodes: How many labels to return. By default, one for each site beyond the rows of the
                edges. If the graph has more nodes than that, under `jit` all labels are -1.
        """
        y = jnp.asarray(y)
        count = self.is_part(y).sum()
        if nodes is None:
            nodes = max(len(y) - len(self._edges), int(count) if checks.is_concrete(count) else 0)
        return jnp.where(self.is_part(y) & (count <= nodes), y, -1)[:nodes]

    @property
    def _edges(self) -> Int[Array, "edges 2"]:
        if self.edges is None:
            raise ValueError("a graph needs its edges: call at(edges), or pass them as the context")
        return self.edges

    @property
    def _sweeps(self) -> int:
        return 1 if self.is_forest else self.sweeps

    @jax.jit
    def _fits(self, length: Scalar) -> Scalar:
        """Returns whether the edges suit an example of so many sites. They suit a blank one."""
        edges = jnp.asarray(self._edges)
        count = (edges[:, 0] >= 0).sum()
        joins = ((edges >= 0) & (edges < length - count)).all(axis=1) & (edges[:, 0] != edges[:, 1])
        is_sound = jnp.where(jnp.arange(len(edges)) < count, joins, (edges == -1).all(axis=1))
        return is_sound.all() | (length == 0)

    @jax.jit
    def _graph(self, length: Scalar) -> tuple[Scalar, Int[Array, "edges 2"]]:
        """Returns the number of nodes and the edges, of which there are none unless they fit."""
        edges = jnp.where(self._fits(length) & (length > 0), self._edges, -1)
        return length - (edges[:, 0] >= 0).sum(), edges

    def _edge_tables(self, parts: Parts, shared: Any = 0) -> Float[Array, "edges labels labels"]:
        """Returns the edges' rows with `shared` added, as tables. Those of padding are zero."""
        (nodes, edges), size = self._graph(parts.length), self.num_labels
        rows = jnp.pad(jnp.asarray(parts.sites)[:, size:], ((0, 1), (0, 0)))
        rows = xla.take(rows, nodes + jnp.arange(len(edges))) + shared
        return jnp.where(edges[:, :1] >= 0, rows, 0).reshape(-1, size, size)

    @jax.jit
    def _field(self, potentials: Parts) -> message_passing.Field:
        """Returns what messages are passed on. Sites that are no nodes get one label, at zero."""
        (nodes, edges), scores = self._graph(potentials.length), self.masked(potentials)
        only_first = jnp.where(jnp.arange(self.num_labels) == 0, 0, -jnp.inf)
        scores = jnp.where(jnp.arange(len(scores))[:, None] < nodes, scores, only_first)
        pairs = self._edge_tables(potentials, potentials.shared).astype(scores.dtype)
        return message_passing.ordered(scores, pairs, edges)

    @jax.jit
    def _output(self, labels: Array, potentials: Parts) -> Int[Array, " sites"]:
        """Returns a search's labels as an output, which is all -1 if the edges do not fit."""
        sites, length = jnp.arange(len(potentials.sites)), potentials.length
        y = jnp.where(sites < self._graph(length)[0], labels[:-1], self.num_labels)
        return self.layout.output(y, length * self._fits(length))


def _check_edges(edges: Any, nodes: Any = None) -> None:
    """Raises on the host, and names an edge that does not join two different nodes."""
    edges = np.asarray(edges)
    edges = edges[: len(np.trim_zeros((edges != -1).any(axis=1), "b"))]

    def refuse(is_wrong: np.ndarray, reason: str) -> None:
        for place in np.flatnonzero(is_wrong)[:1]:
            raise ValueError(f"edges[{place}] is {edges[place].tolist()}, {reason}")

    refuse((edges < 0).any(axis=1), "but nodes count from 0, and only the last rows may be -1s")
    refuse(edges[:, 0] == edges[:, 1], "which joins a node to itself")
    if nodes is not None:
        reason = f"but there are {max(nodes, 0)} nodes, which count from 0"
        refuse((edges >= np.asarray(nodes)).any(axis=1), reason)


def _is_forest(edges: Any) -> bool:
    """Returns whether there is no cycle. Edges between the same two nodes count as one."""
    edges = np.unique(np.sort(edges[edges[:, 0] >= 0], axis=1), axis=0)
    nodes, ends = np.unique(edges.ravel(), return_inverse=True)
    links = np.ones(len(edges)), (ends[::2], ends[1::2])
    matrix = scipy.sparse.coo_array(links, shape=(len(nodes),) * 2)
    return len(edges) + scipy.sparse.csgraph.connected_components(matrix, False)[0] == len(nodes)


def graph(
    labels: int, *, sweeps: int = 20, cost: costs.Cost | None = None, margin: str = "linear"
) -> Graph:
    r"""Returns the structure that labels the nodes of any graph: a pairwise Markov random field.

    An example's context is its edges, `[edges, 2]`. Its input has a row for each node, and then one
    for each edge. `encode` and `decode` go between the nodes' labels and an output. Searches, sums
    and samples are exact on forests. With cycles they are approximate, and `exact` is False.

    .. math::
        F(x, y) = \sum_v \mathrm{node}(x_v)_{y_v}
        + \sum_{e = (u, v)} \mathrm{edge}(x_e)_{y_u y_v} + \mathrm{shared}_{y_u y_v}

    Args:
        labels: How many labels a node chooses among.
        sweeps: How often messages pass along all edges and back, in a graph with cycles.
        cost: What wrong labels cost: `hamming_cost()` by default. Its `miss_weight` weighs an error
            by the node's gold label.
        margin: "linear" if the gold output must win by the cost, or "sqrt" if by its root.

    Examples:
        >>> path = graph(2).at([(0, 1), (1, 2)])
        >>> nodes, agreeing = jnp.array([[0, 3], [1, 0], [0, 3]]), jnp.eye(2)
        >>> path.decode(path.best(path.potentials(nodes, agreeing))).tolist()
        [1, 1, 1]

    References:
        Taskar, Guestrin and Koller (2003), Max-Margin Markov Networks. Yedidia, Freeman and Weiss
        (2005), Constructing Free-Energy Approximations and Generalized Belief Propagation
        Algorithms. Kolmogorov (2006), Convergent Tree-Reweighted Message Passing for Energy
        Minimization.
    """
    labels, sweeps = checks.whole("labels", labels), checks.whole("sweeps", sweeps)
    return with_cost(Graph(costs.for_structure(cost, margin, labels), labels, sweeps), cost, margin)
