"""Graphs, against a list of all their labellings."""

import itertools

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import structjax as sj
from structjax.core.packing.contexts import HostContexts

LABELS, NODES, EDGES = 3, 6, 8
WEIGHTS = np.array([1.3, 0.9, 0.7])
GRAPH = sj.graph(LABELS, cost=sj.hamming_cost(miss_weight=WEIGHTS))
TREE, TRIANGLE = [(1, 0), (1, 2), (3, 1)], [(0, 1), (1, 2), (2, 0)]


def every(nodes, labels=LABELS):
    return np.int32([*itertools.product(range(labels), repeat=nodes)])


def scores_of(labels, nodes, pairs, edges):
    first, second = labels[:, np.int32(edges).reshape(-1, 2)].transpose(2, 0, 1)
    at_nodes = nodes[np.arange(labels.shape[1]), labels].sum(axis=1)
    return at_nodes + pairs[np.arange(len(edges)), first, second].sum(axis=1)


def outputs(edges, nodes):
    return np.pad(every(nodes), ((0, 0), (0, len(edges))), constant_values=LABELS)


def forest(rng, nodes):
    """Has isolated nodes, and edges that repeat, in any order and direction."""
    edges = [(node, rng.integers(node)) for node in range(1, nodes) if rng.random() < 0.8]
    edges += [edge for edge in edges[: EDGES - len(edges)] if rng.random() < 0.3]
    edges = rng.permutation(nodes)[np.int32(edges).reshape(-1, 2)]
    return rng.permutation(rng.permuted(edges, axis=1))


def grid(side):
    cells = np.arange(side**2).reshape(side, side)
    ends = (cells[:, :-1], cells[:, 1:]), (cells[:-1], cells[1:])
    return np.concatenate([np.stack(pair, axis=-1).reshape(-1, 2) for pair in ends])


@jax.jit
def answers(edges, nodes, pairs, count, gold, mask):
    graph = GRAPH.at(edges)
    potentials = graph.potentials(nodes, pairs, length=count)
    ranked, scores = graph.nbest(potentials, 4)
    found = (
        graph.best(potentials),
        graph.most_violating(potentials, graph.encode(gold)),
        graph.given(mask).best(potentials),
    )
    return (
        jax.vmap(graph.decode)(jnp.vstack([*found, ranked])),
        scores,
        graph.log_partition(potentials),
        graph.marginals(potentials),
        graph.pair_marginals(potentials),
    )


@hypothesis.settings(max_examples=100)
@hypothesis.given(st.integers(1, NODES), st.booleans(), st.booleans(), st.integers(0, 2**16))
def test_a_forest_equals_enumeration(count, ties, forbids, seed):
    rng, labels, places = np.random.default_rng(seed), every(count), np.arange(count)
    edges, gold = forest(rng, count), labels[rng.integers(len(labels))]
    nodes, pairs = rng.normal(size=(NODES, LABELS)), rng.normal(size=(EDGES, LABELS, LABELS))
    nodes, pairs = (np.zeros_like(nodes), pairs.round()) if ties else (nodes, pairs)
    for table, used in ((nodes, (places, gold)), (pairs, (np.arange(len(edges)), *gold[edges].T))):
        is_forbidden = rng.random(table.shape) < 0.4 * forbids
        is_forbidden[used] = False
        table[is_forbidden] = -np.inf
    mask = rng.random((NODES + EDGES, LABELS)) < 0.5
    mask[places, gold] = True
    padded = np.pad(edges, ((0, EDGES - len(edges)), (0, 0)), constant_values=-1)
    y = np.pad(gold, (0, NODES - count), constant_values=-1)
    found, ranked, total, marginals, joint = jax.device_get(
        answers(padded, nodes, pairs, count, y, mask)
    )

    scores = scores_of(labels, nodes, pairs, edges)
    assert (found[:, count:] == -1).all()
    found = np.ravel_multi_index(found[:, :count].T, (LABELS,) * count)
    violations = scores + (labels != gold) @ WEIGHTS[gold]
    allowed = np.where(mask[places, labels].all(axis=1), scores, -np.inf)
    for which, values in zip(found, (scores, violations, allowed), strict=False):
        assert values[which] == pytest.approx(values.max(), abs=1e-4)
    top = -np.sort(-np.append(scores, -np.inf))[:4]
    np.testing.assert_allclose(ranked, top, atol=1e-4)
    np.testing.assert_allclose(scores[found[3:]][top > -np.inf], top[top > -np.inf], atol=1e-4)
    assert len({*found[3:][top > -np.inf]}) == (top > -np.inf).sum()
    assert total == pytest.approx(scipy.special.logsumexp(scores), abs=1e-4)
    shares = scipy.special.softmax(scores)[:, None]
    expected = np.zeros(marginals.shape), np.zeros(joint.shape)
    np.add.at(expected[0], (places, labels), shares)
    np.add.at(expected[1], (np.arange(len(edges)), *labels[:, edges].transpose(2, 0, 1)), shares)
    np.testing.assert_allclose(marginals, expected[0], atol=1e-4)
    np.testing.assert_allclose(joint, expected[1], atol=1e-4)
    assert GRAPH.at(edges).exact


@pytest.mark.slow
@pytest.mark.parametrize("edges", [TREE, [], TRIANGLE])
def test_it_keeps_the_contract_and_is_exact_unless_it_has_a_cycle(edges):
    sj.check_structure(GRAPH, outputs(edges, 4), context=edges)
    assert GRAPH.at(edges).exact == (edges != TRIANGLE)


@pytest.mark.slow
def test_a_long_path_in_any_order_equals_a_chain():
    rng, size = np.random.default_rng(0), 3000
    order, nodes, pairs = rng.permutation(size), rng.normal(size=(size, 3)), 3 * np.eye(3)
    path, chain = GRAPH.at(np.stack([order[:-1], order[1:]], axis=1)), sj.chain(3)
    ours, theirs = path.potentials(nodes, pairs), chain.potentials(nodes[order], pairs)
    assert (path.decode(path.best(ours))[order] == chain.best(theirs)).all()
    assert path.log_partition(ours) == pytest.approx(float(chain.log_partition(theirs)), 1e-5)
    np.testing.assert_allclose(path.marginals(ours)[order], chain.marginals(theirs), atol=2e-3)
    raised = path.potentials(nodes + 100, pairs)
    assert path.entropy(raised) == pytest.approx(float(chain.entropy(theirs)), abs=0.02)


@pytest.mark.slow
def test_on_a_grid_the_search_is_nearly_always_right_and_the_sums_are_close():
    rng, edges, labels = np.random.default_rng(0), grid(3), every(9)
    nodes, pairs = rng.normal(size=(40, 9, 3)), rng.normal(size=(40, len(edges), 3, 3))

    def answer(nodes, pairs):
        potentials = (graph := GRAPH.at(edges)).potentials(nodes, pairs)
        return graph.decode(graph.best(potentials)), graph.expectations(potentials)

    found, (totals, means) = jax.jit(jax.vmap(answer))(nodes, pairs)
    scores = np.array([scores_of(labels, *each, edges) for each in zip(nodes, pairs, strict=True)])
    assert (found == labels[scores.argmax(axis=1)]).all(axis=1).mean() >= 0.9
    np.testing.assert_allclose(totals, scipy.special.logsumexp(scores, axis=1), atol=0.1)
    expected = np.tensordot(scipy.special.softmax(scores, axis=1), np.eye(3)[labels], 1)
    np.testing.assert_allclose(means.sites[:, :9, :3], expected, atol=0.05)


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ([(0, 1), (2, 2)], r"edges\[1\] is \[2, 2\], which joins a node to itself"),
        ([(0, 3)], r"edges\[0\] is \[0, 3\], but there are 3 nodes"),
        ([(0, -1)], "nodes count from 0"),
        ([(-1, -1), (0, 1)], "only the last rows may be -1s"),
        ([(0, 1, 2)], r"shape \[edges, 2\]"),
        ([(0, 0.5)], "whole numbers"),
    ],
)
def test_a_wrong_edge_is_named(edges, message):
    with pytest.raises(ValueError, match=message):
        GRAPH.at(edges).potentials(np.zeros((3, LABELS)))
    with pytest.raises(ValueError, match=rf"context\[0\].*{message}"):
        GRAPH.for_examples(HostContexts.of([edges], np.array([3 + len(edges)])))


def test_a_wrong_edge_that_is_traced_gives_no_output():
    rest = np.zeros((NODES, LABELS)), np.zeros((EDGES, LABELS, LABELS)), 3, np.full(NODES, -1)
    for edge in ((0, 3), (1, 1)):
        edges = np.int32([edge] + [(-1, -1)] * (EDGES - 1))
        found, _, total, *_ = answers(edges, *rest, np.ones((NODES + EDGES, LABELS), bool))
        assert (found[0] == -1).all()
        assert np.isnan(total)


def test_a_data_set_is_exact_if_all_its_graphs_are_forests():
    def is_exact(*graphs):
        return GRAPH.for_examples(HostContexts.of(graphs, np.full(len(graphs), 7))).exact

    assert (GRAPH.exact, is_exact(TREE, []), is_exact(TREE, TRIANGLE)) == (False, True, False)
