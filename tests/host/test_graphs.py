"""Graphs, alignments and matchings of mixed sizes learn what a linear teacher predicts."""

import functools

import jax
import numpy as np
import optax
import pytest
import scipy.optimize

import structjax as sj
from tests.helpers import assert_close, padded, sampled, split, visiting_order

STRUCTURES = {"graph": sj.graph(2), "alignment": sj.alignment(), "matching": sj.matching()}
LEARNERS = {
    "pa": sj.pa1(),
    "svm": sj.svm_l2(1.0),
    "lbfgs": sj.crf(C=10.0),
    "adam": sj.subgradient(optax.adam(0.1)),
}
SCORERS = {"linear": sj.linear_scorer(), "kernel": sj.kernel_scorer(sj.polynomial(1))}


def graph(rng):
    """Only the root shows its label, and each edge shows whether its ends differ."""
    labels = rng.integers(2, size=rng.integers(1, 7))
    edges = [(node, int(rng.integers(node))) for node in range(1, len(labels))]
    shown = [labels[0]] + [4] * len(edges) + [2 + (labels[a] != labels[b]) for a, b in edges]
    return np.eye(5)[shown], np.append(labels, [2] * len(edges)).astype(int), edges


def alignment(rng):
    """Two increasing sequences, whose equal items are the pairs."""
    first, second = (np.sort(rng.choice(6, rng.integers(1, 5), replace=False)) for _ in range(2))
    differs = np.int32(first[:, None] != second).ravel()
    return np.eye(5)[differs], differs, (len(first), len(second))


def matching(rng):
    n, m = np.sort(rng.integers(1, 5, size=2))
    scores, y = rng.normal(size=(n, m)), np.ones((n, m), int)
    y[scipy.optimize.linear_sum_assignment(scores, maximize=True)] = 0
    return np.outer(scores, np.eye(5)[0]), y.ravel(), (n, m)


@functools.cache
def data(name, seed=0):
    rng, make = np.random.default_rng(seed), {f.__name__: f for f in (graph, alignment, matching)}
    x, y, contexts = zip(*(make[name](rng) for _ in range(40)), strict=True)
    return np.float32(np.concatenate(x)), np.concatenate(y), [*map(len, y)], list(contexts)


@pytest.mark.parametrize(
    ("name", "scorer", "learner"),
    sampled(
        [
            ("graph", "linear", "pa"),
            ("graph", "kernel", "svm"),
            ("graph", "linear", "lbfgs"),
            ("alignment", "kernel", "adam"),
            ("alignment", "linear", "lbfgs"),
            ("matching", "linear", "svm"),
        ]
    ),
)
def test_it_learns_to_predict_new_examples(name, scorer, learner):
    trainer = sj.trainer(STRUCTURES[name], SCORERS[scorer], LEARNERS[learner])
    *examples, contexts = data(name)
    state = sj.fit(trainer, *examples, context=contexts)
    assert state.objective is None or state.objective.exact
    x, y, lengths, contexts = data(name, seed=1)
    assert (sj.predict(trainer, state, x, lengths, context=contexts) == y).all()


@pytest.mark.slow
def test_an_svm_learns_from_the_labels_of_some_nodes_and_resumes_from_its_checkpoint(tmp_path):
    x, y, lengths, contexts = data("graph")
    is_hidden = np.random.default_rng(0).random(len(y)) < 0.3
    mask = (y[:, None] == np.arange(2)) | is_hidden[:, None]
    trainer = sj.trainer(STRUCTURES["graph"], sj.linear_scorer(), LEARNERS["svm"])
    options = {"context": contexts, "checkpoint": tmp_path / "run.npz"}
    sj.fit(trainer, x, sj.Allowed(mask), lengths, on_epoch=lambda *_: True, **options)
    state = sj.fit(trainer, x, sj.Allowed(mask), lengths, **options)
    assert (sj.predict(trainer, state, x, lengths, context=contexts) == y).all()


@pytest.mark.slow
def test_padded_updates_and_losses_agree_with_fit():
    x, y, lengths, contexts = data("graph")
    trainer = sj.trainer(STRUCTURES["graph"], sj.linear_scorer(), sj.pa1())
    fitted = sj.fit(trainer, x, y, lengths, context=contexts, epochs=1)
    order = visiting_order(trainer.pack(x, y, lengths, context=contexts), 0, 1)
    edges = padded(np.int32([e for each in contexts for e in each]), [*map(len, contexts)], -1)
    batch = sj.Example(padded(x, lengths, 0), padded(y, lengths, -1), context=edges)
    stream = jax.tree.map(lambda a: a[order], batch)
    state, _ = jax.lax.scan(trainer.update, trainer.init(batch.x[0]), stream)
    assert_close(state.scores.weights.current, fitted.scores.weights.current)

    def losses(loss):
        zeros = np.zeros((*batch.y.shape, 6))
        return jax.jit(loss)(trainer.structure, zeros, batch.y, context=edges)

    nodes = np.array([(each < 2).sum() for each in split(y, lengths)])
    assert_close(losses(sj.hinge_loss), nodes)
    assert_close(losses(sj.crf_loss), nodes * np.log(2))


def test_fit_and_predict_name_a_wrong_edge():
    trainer = sj.trainer(STRUCTURES["graph"], sj.linear_scorer(), sj.pa1())
    x, message = np.ones((3, 1)), r"context\[0\].*edges\[0\] is \[0, 2\], but there are 2 nodes"
    with pytest.raises(ValueError, match=message):
        sj.fit(trainer, x, [0, 1, 2], [3], context=[[(0, 2)]])
    with pytest.raises(ValueError, match=message):
        sj.predict(trainer, trainer.init(x), x, [3], context=[[(0, 2)]])
    with pytest.raises(ValueError, match=message):
        trainer.predict(trainer.init(x), x, context=[(0, 2)])


def test_fit_warns_of_a_cycle():
    trainer = sj.trainer(STRUCTURES["graph"], sj.linear_scorer(), sj.pa1())
    with pytest.raises(UserWarning, match="has cycles"):  # The tests raise warnings.
        sj.fit(trainer, np.ones((6, 1)), [0] * 3 + [2] * 3, [6], context=[[(0, 1), (1, 2), (2, 0)]])


@pytest.mark.parametrize(
    ("name", "rows", "y", "context"),
    [
        ("graph", 3, [0, 1, 1], [(0, 1), (1, 2)]),  # No rows for the edges.
        ("graph", 5, [0, 1, 1], [(0, 1), (1, 2)]),
        ("graph", 5, [0, 1, 1, -1, -1], [(0, 1), (1, 2)]),
        ("graph", 5, sj.Allowed(np.ones((3, 2), bool)), [(0, 1), (1, 2)]),
        ("matching", 9, [0, 2, 1], (3, 3)),
        ("matching", 9, np.eye(3, dtype=int).ravel(), (3, 3)),
        ("alignment", 2, [0, -1], (2, 3)),
    ],
)
def test_a_wrong_guess_at_an_example_is_told_to_use_encode(name, rows, y, context):
    trainer = sj.trainer(STRUCTURES[name], sj.linear_scorer(), sj.pa1())
    with pytest.raises(ValueError, match=r"a row of x for each .*\.encode\("):
        sj.fit(trainer, np.ones((rows, 1)), y, [rows], context=[context])


def test_plain_labels_in_place_of_one_output_are_told_to_use_encode():
    trainer = sj.trainer(STRUCTURES["graph"], sj.linear_scorer(), sj.pa1())
    x, edge = np.ones((3, 1)), STRUCTURES["graph"].at([(0, 1)])
    with pytest.raises(ValueError, match=r"encode\(labels\)"):
        trainer.update(trainer.init(x), sj.Example(x, np.array([0, 1]), context=[(0, 1)]))
    with pytest.raises(ValueError, match=r"encode\(labels\)"):
        edge.log_prob(edge.potentials(np.zeros((2, 2))), [0, 1])
