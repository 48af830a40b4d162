"""Passes messages along the edges of a graph whose nodes have labels.

A sweep sends one message at a time: along all edges in order, and then back. Leaves come first in
that order, so one sweep is exact on a forest, whatever its depth. With cycles, sweeps repeat. Sums
are then loopy belief propagation, and the search is TRW-S (Kolmogorov 2006).
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Scalar

from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient
from structjax.core.inference.semirings import Best, LogSum, Semiring, log_sum, softmax


class Field(NamedTuple):
    """A pairwise Markov random field. Its last node is a spare one, at which padding points."""

    nodes: Float[Array, "nodes labels"]
    pairs: Float[Array, "edges labels labels"]  # By the labels of the source and the target.
    edges: Int[Array, "edges 2"]  # Source and target, in the order of a sweep. Padding is last.
    is_core: Bool[Array, " edges"]  # Whether it is left once leaves are removed, again and again.

    @property
    def is_real(self) -> Bool[Array, " edges"]:
        """Which edges are not padding."""
        return self.edges[:, 0] < len(self.nodes) - 1

    def along_edges(self, body: Any, start: Any, *, backward: bool = False) -> Any:
        """Runs `body(edge, carry)` for each edge in turn."""
        count = xla.batch_max(self.is_real.sum())

        def step(i: Scalar, carry: Any) -> Any:
            return body(count - 1 - i if backward else i, carry)

        return loops.loop(count, step, start, most=len(self.edges))

    def repeated(self, body: Any, start: Any, sweeps: int) -> Any:
        """Applies `body` once on a forest, and otherwise `sweeps` times."""
        if sweeps == 1:
            return body(start)
        count = xla.batch_max(jnp.where(self.is_core.any(), sweeps, 1))
        return loops.loop(count, lambda _, carry: body(carry), start, most=sweeps)


@jax.jit
def ordered(nodes: Array, pairs: Array, edges: Int[Array, "edges 2"]) -> Field:
    """Returns the field of these scores. An edge of -1s is padding, and must score zero."""
    spare, nodes = len(nodes), jnp.pad(nodes, ((0, 1), (0, 0)))
    edges = jnp.pad(jnp.where(edges < 0, spare, edges), ((0, 1), (0, 0)), constant_values=spare)
    edges, pairs = _sorted(jnp.arange(spare + 1), edges, jnp.pad(pairs, ((0, 1), (0, 0), (0, 0))))
    # Edges that join the same two nodes become one, since they would pass for a cycle.
    merged = jnp.append(0, (edges[1:] != edges[:-1]).any(axis=1).cumsum())
    pairs = jax.ops.segment_sum(pairs, merged, len(edges))
    edges = jnp.full_like(edges, spare).at[merged].set(edges)
    ranks, is_core = _peeled(edges, spare)
    edges, pairs = _sorted(ranks, edges, pairs)
    return Field(nodes, pairs, edges, is_core[edges].all(axis=1))


@functools.partial(jax.jit, static_argnames="sweeps")
def best(field: Field, sweeps: int) -> tuple[Int[Array, " nodes"], Scalar]:
    """Returns the best labels that any sweep leads to, and their score."""
    field, edges = lax.stop_gradient(field), jnp.arange(len(field.edges))
    # TRW-S shares a node's belief among the chains that pass through it.
    chains = jnp.zeros((len(field.nodes), 2)).at[field.edges, [0, 1]].add(field.is_core[:, None])
    weights = (1 / chains.max(axis=1).clip(min=1)).astype(field.nodes.dtype)

    def improve(carry: Any) -> Any:
        state, so_far, record = carry
        state = _sweep(Best(), field, state, weights)
        labels = _assigned(field, state.forward)
        if sweeps > 1:  # Each node in turn takes its best label, given those of its neighbours.
            labels = _assigned(field, field.pairs[edges, labels[field.edges[:, 0]]])
        score = jnp.take_along_axis(field.nodes, labels[:, None], 1).sum()
        score += field.pairs[edges, *labels[field.edges].T].sum()
        return state, jnp.where(score < record, so_far, labels), jnp.maximum(score, record)

    nothing = jnp.zeros(len(field.nodes), jnp.int32), jnp.array(-jnp.inf, field.nodes.dtype)
    return field.repeated(improve, (_Messages.start(field), *nothing), sweeps)[1:]


@functools.partial(jax.jit, static_argnames="sweeps")
def sample(field: Field, sweeps: int, key: PRNGKeyArray) -> Int[Array, " nodes"]:
    """Draws each node's label, given those that are drawn before it."""
    field = lax.stop_gradient(field)
    noise = jax.random.gumbel(key, field.nodes.shape, field.nodes.dtype)
    return _assigned(field._replace(nodes=field.nodes + noise), _summed(field, sweeps).forward)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def log_partition(field: Field, sweeps: int) -> Scalar:
    """Returns Bethe's log partition function, which is exact on a forest."""
    return _bethe(field, sweeps)[0]


@log_partition.defjvp
@lenient
def _log_partition_jvp(sweeps: int, primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
    """The gradient is the beliefs, so no sweep has to be stored for it."""
    total, nodes, pairs = _bethe(*primals, sweeps)
    return total, (nodes * tangents[0].nodes).sum() + (pairs * tangents[0].pairs).sum()


class _Messages(NamedTuple):
    """The messages along each edge and against it, and what they add up to at each node."""

    forward: Float[Array, "edges labels"]
    backward: Float[Array, "edges labels"]
    beliefs: Float[Array, "nodes labels"]

    @staticmethod
    def start(field: Field) -> "_Messages":
        zeros = jnp.zeros_like(field.pairs[:, 0])
        return _Messages(zeros, zeros, field.nodes)


def _sorted(ranks: Array, edges: Array, pairs: Array) -> tuple[Array, Array]:
    """Points each edge at its end of higher rank, and sorts the edges by their ends' ranks."""
    is_flipped = ranks[edges[:, :1]] > ranks[edges[:, 1:]]
    edges = jnp.where(is_flipped, edges[:, ::-1], edges)
    order = jnp.lexsort(ranks[edges].T[::-1])
    return edges[order], jnp.where(is_flipped[..., None], pairs.mT, pairs)[order]


def _peeled(edges: Array, spare: int) -> tuple[Int[Array, " nodes"], Bool[Array, " nodes"]]:
    """Removes leaves until none is left. Returns ranks in that order, and which nodes keep edges.

    Each node holds its degree and the sum of its neighbours' numbers, so a leaf knows its
    neighbour. The nodes that stay rank last, in their own order.
    """
    entries = jnp.stack([jnp.ones_like(edges), edges[:, ::-1]], axis=-1)
    table = jnp.zeros((spare + 1, 2), edges.dtype).at[edges].add(entries).at[spare].set(0)

    def visit(step: Scalar, carry: Any) -> Any:
        table, ranks, (degree, neighbour), node, cursor = carry
        is_leaf = degree == 1
        table = xla.add_at(table, node, -jnp.stack([degree, neighbour]) * is_leaf)
        table = xla.add_at(table, neighbour, -jnp.stack([degree, node]) * is_leaf)
        ranks = xla.put(ranks, node, jnp.where(is_leaf, step, xla.take(ranks, node)))
        cursor = jnp.minimum(cursor + ~is_leaf, spare)
        node = jnp.where(is_leaf, neighbour, cursor)
        # Were the row read before the writes, XLA would copy the table at each step.
        return table, ranks, xla.take(table, node), node, cursor

    steps = 2 * xla.batch_max(jnp.where(edges < spare, edges + 1, 0).max())
    start = table, 2 * spare + jnp.arange(spare + 1), table[0], *jnp.zeros(2, edges.dtype)
    table, ranks, *_ = loops.loop(steps, visit, start)
    return ranks, table[:, 0] > 0


def _without(beliefs: Array, message: Array) -> Array:
    """Takes a message out of beliefs. A label that it has ruled out stays ruled out."""
    return beliefs - jnp.where(message > -jnp.inf, message, 0)


def _sweep(semiring: Semiring, field: Field, state: _Messages, weights: Any = None) -> _Messages:
    """Sends a message along each edge, and then one against each."""

    def sent(old: Array, opposite: Array, beliefs: Array, *, backward: bool) -> tuple[Array, Array]:
        """Returns new messages in place of the `old` ones of one direction, and the beliefs."""

        def send(edge: Scalar, carry: Any) -> tuple[Array, Array]:
            (new, beliefs), pair = carry, xla.take(field.pairs, edge)
            source, target = xla.take(field.edges, edge)
            if backward:
                source, target, pair = target, source, pair.T
            weight = 1 if weights is None else xla.take(weights, source)
            scores = _without(weight * xla.take(beliefs, source), xla.take(opposite, edge))
            message = semiring.sum((scores[:, None] + pair)[None])[0]
            new = xla.put(new, edge, _without(message, xla.largest(lax.stop_gradient(message))))
            # Reading the message back orders the two writes, so XLA copies neither array.
            rest = _without(xla.take(beliefs, target), xla.take(old, edge))
            return new, xla.put(beliefs, target, rest + xla.take(new, edge))

        return field.along_edges(send, (jnp.zeros_like(old), beliefs), backward=backward)

    forward, beliefs = sent(state.forward, state.backward, state.beliefs, backward=False)
    return _Messages(forward, *sent(state.backward, forward, beliefs, backward=True))


def _summed(field: Field, sweeps: int) -> _Messages:
    """Returns the messages of belief propagation."""
    sweep = functools.partial(_sweep, LogSum(), field)
    return field.repeated(sweep, _Messages.start(field), sweeps)


def _assigned(field: Field, messages: Float[Array, "edges labels"]) -> Int[Array, " nodes"]:
    """Labels nodes from the last to the first, given later labels and earlier nodes' messages."""

    def condition(edge: Scalar, scores: Array) -> Array:
        source, target = xla.take(field.edges, edge)
        label = xla.argmax(xla.take(scores, target))
        return xla.add_at(scores, source, xla.take(xla.take(field.pairs, edge), label, axis=1))

    scores = field.nodes.at[field.edges[:, 1]].add(messages)
    return field.along_edges(condition, scores, backward=True).argmax(axis=1).astype(jnp.int32)


@functools.partial(jax.jit, static_argnames="sweeps")
@lenient
def _bethe(field: Field, sweeps: int) -> tuple[Scalar, Array, Array]:
    """Returns the log partition function, and the marginals of the nodes and of the edges."""
    forward, backward, beliefs = _summed(field, sweeps)
    tops = lax.stop_gradient(beliefs).max(axis=1, keepdims=True)
    beliefs, (sources, targets) = _without(beliefs, tops), field.edges.T
    joint = field.pairs + _without(beliefs[sources], backward)[:, :, None]
    joint += _without(beliefs[targets], forward)[:, None]
    of_nodes, of_edges = jax.vmap(log_sum)(beliefs), jax.vmap(log_sum)(joint)
    # An edge's sum holds those of both its ends, which are counted already.
    extra = _without(_without(of_edges, of_nodes[sources]), of_nodes[targets])
    total = (tops[:, 0] + of_nodes)[:-1].sum() + jnp.where(field.is_real, extra, 0).sum()
    return total, jax.vmap(softmax)(beliefs), jax.vmap(softmax)(joint)
