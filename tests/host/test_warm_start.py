import jax
import numpy as np
import pytest

import structjax as sj
from tests.helpers import assert_close, chain_data, label_data, padded, potentials

X, Y = label_data(8, features=4)
EXACT = {"tol": 1e-4, "epochs": 3000}


def svm(C=0.7, offset=1.0, capacity=32, **cost):
    labels = sj.label_vector(3, cost=sj.hamming_cost(**cost))
    scorer = sj.kernel_scorer(sj.polynomial(2, offset=offset))
    return sj.trainer(labels, scorer, sj.svm_l1(C, capacity=capacity))


@pytest.fixture(scope="module")
def trained():
    return sj.fit(svm(), X, Y, **EXACT)


def test_an_svm_goes_on_where_it_stopped(trained):
    state = sj.fit(svm(), X, Y, state=trained, tol=1e-3)
    assert state.seen == trained.seen + len(X)
    assert state.scores.support.count == trained.scores.support.count
    assert state.objective.dual >= trained.objective.dual * (1 - 1e-6)


@pytest.mark.parametrize("change", [{"C": 0.05}, {"C": 3.0}, {"offset": 3.0}])
def test_going_on_under_other_settings_reaches_their_optimum(trained, change):
    trainer = svm(**change)
    fresh, state = (sj.fit(trainer, X, Y, state=s, **EXACT) for s in (None, trainer.adopt(trained)))
    assert state.objective.dual <= fresh.objective.primal * (1 + 1e-6)
    assert_close(potentials(trainer, state, X), potentials(trainer, fresh, X), 0.03)


def test_new_examples_may_follow_the_old(trained):
    state = sj.fit(svm(), X, Y, state=sj.fit(svm(), X[:7], Y[:7]), **EXACT)
    assert_close(potentials(svm(), state, X), potentials(svm(), trained, X), 0.03)


@pytest.mark.parametrize(
    ("trainer", "x", "y", "message"),
    [
        (svm(), -X, Y, "inputs or the gold outputs differ"),
        (svm(), X[::-1], Y[::-1], "differ"),
        (svm(), X, 1 - Y, "gold outputs or the cost differ"),
        (svm(scale=2.0), X, Y, "gold outputs or the cost differ"),
        (svm(), X[:7], Y[:7], "fewer"),
        (svm(capacity=4), X, Y, "capacity=32"),
    ],
)
def test_an_svm_refuses_to_go_on_with_another_problem(trained, trainer, x, y, message):
    with pytest.raises(ValueError, match=message):
        sj.fit(trainer, x, y, state=trained)


def test_an_svm_refuses_a_state_without_working_sets(trained):
    with pytest.raises(ValueError, match="this state has none"):
        sj.fit(svm(), X, Y, state=trained.replace(memories=None))


@pytest.mark.slow
def test_fit_goes_on_from_a_stream_of_padded_sequences_with_merged_constraints():
    x, y, lengths = chain_data([3, 1, 4, 2, 4], features=16)
    trainer = sj.trainer(sj.chain(3), sj.linear_scorer(), sj.svm_l2(capacity=1))
    slots, rows, tags = np.tile(np.arange(5), 4), padded(x, lengths, 0), padded(y, lengths, -1)
    stream = rows[slots], tags[slots], slots
    streamed, _ = jax.lax.scan(trainer.update, trainer.init(rows[0], slots=5), stream)
    assert any(sj.support_outputs(trainer, streamed, slot).merged for slot in range(5))
    fresh, state = (
        sj.fit(trainer, x, y, lengths, state=start, tol=2e-3, epochs=1000)
        for start in (None, streamed)
    )
    assert_close(state.scores.weights.current, fresh.scores.weights.current, 0.03)
