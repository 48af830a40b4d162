import jax
import numpy as np
import pytest

import structjax as sj
from tests import oracles
from tests.helpers import assert_close, chain_data, label_data, padded, sampled, split

C = 0.7


def learner(slack, **options):
    return sj.svm_hard(**options) if slack == "hard" else getattr(sj, f"svm_{slack}")(C, **options)


def label_problem(cost):
    x, y = label_data(8, features=4)
    outputs, kernel = oracles.all_label_vectors(3), sj.kernel_scorer(sj.polynomial(2))
    features = [
        np.kron(oracles.monomials(outputs, 2), row) for row in oracles.quadratic_features(x)
    ]
    margins = [oracles.cost(cost, gold, outputs) for gold in y]
    model = sj.label_vector(3, cost=getattr(sj, f"{cost}_cost")()), kernel
    return model, (x, y), list(x), [outputs] * 8, features, margins


def chain_problem(cost):
    x, y, lengths = chain_data([3, 1, 4, 2, 4], features=16)
    outputs = [oracles.all_paths(3, n) for n in lengths]
    inputs, golds = split(x, lengths), split(y, lengths)
    features = [
        np.array([oracles.chain_features(a, path, 3) for path in paths])
        for a, paths in zip(inputs, outputs, strict=True)
    ]
    margins = [oracles.cost(cost, gold, paths) for gold, paths in zip(golds, outputs, strict=True)]
    model = sj.chain(3, cost=getattr(sj, f"{cost}_cost")()), sj.linear_scorer()
    return model, (x, y, lengths), inputs, outputs, features, margins


def differences(features, margins):
    return [phi[cost.argmin()] - phi for phi, cost in zip(features, margins, strict=True)]


@pytest.mark.parametrize(
    ("make", "slack", "cost", "capacity"),
    sampled(
        [
            *(
                (make, slack, "hamming", 32)
                for make in (label_problem, chain_problem)
                for slack in ("hard", "l1", "l2")
            ),
            (label_problem, "l1", "zero_one", 1),
            (chain_problem, "l2", "zero_one", 2),
        ],
        (label_problem, "hard", "hamming", 32),
        (label_problem, "l1", "hamming", 32),
        (chain_problem, "l2", "zero_one", 2),
    ),
)
def test_each_svm_reaches_the_qp_solvers_optimum(make, slack, cost, capacity):
    model, data, inputs, outputs, features, margins = make(cost)
    gaps = differences(features, margins)
    w, optimum = oracles.solve_svm(gaps, margins, slack, C)
    trainer, seen = sj.trainer(*model, learner(slack, capacity=capacity)), []

    def watch(number, state, info):
        seen.append(jax.device_get(state.objective))

    state = sj.fit(trainer, *data, tol=1e-3, epochs=3000, on_epoch=watch)
    primal, dual, gap = np.array([objective[:3] for objective in seen]).T
    assert (primal >= optimum * (1 - 1e-4)).all()
    assert (dual <= optimum * (1 + 1e-4)).all()
    assert (np.diff(dual) > -1e-4 * optimum).all()
    assert gap[-1] <= 1e-3 < gap[:-1].min()
    assert primal[-1] == pytest.approx(optimum, rel=2e-3)
    assert state.objective.exact
    scores = jax.vmap(trainer.compatibility, (None, None, 0))(state, inputs[2], outputs[2])
    assert_close(scores, features[2] @ w, 0.05)

    listed = [sj.support_outputs(trainer, state, i) for i in range(len(inputs))]
    assert any(support.merged for support in listed) == (capacity < 32)
    if capacity == 32:  # The listed outputs and multipliers are the whole model.
        rebuilt = sum(
            alpha * gaps[i][(outputs[i] == output).all(axis=1).argmax()]
            for i, support in enumerate(listed)
            for output, alpha in zip(support.outputs, support.multipliers, strict=True)
        )
        assert_close(scores, features[2] @ rebuilt)
        assert rebuilt @ rebuilt == pytest.approx(float(state.objective.squared_norm), rel=1e-3)


@pytest.mark.parametrize("x", [[[1, 2], [1, 2], [3, 0]], [[0, 0], [0, 0], [0, 0]]])
def test_a_hard_margin_on_inseparable_data_stops_early_and_says_so(x):
    trainer, epochs = sj.trainer(*sj.joint_polynomial(2), sj.svm_hard()), []
    with pytest.raises(sj.NotSeparableError, match="not separable"):
        sj.fit(trainer, x, [[1, 0], [0, 1], [1, 1]], on_epoch=lambda n, *_: epochs.append(n))
    assert len(epochs) < 100


def test_an_unfinished_svm_warns_and_an_online_learner_goes_on_from_it():
    model, data, *_ = label_problem("hamming")
    trainer = sj.trainer(*model, learner("l1"))
    with pytest.warns(UserWarning, match="gap is still"):
        state = sj.fit(trainer, *data, epochs=1)
    online = sj.fit(
        sj.trainer(*model, sj.pa1()), *data, epochs=2, state=state, on_epoch=lambda *_: 7
    )
    assert online.seen == 3 * len(data[0])


def test_a_slot_out_of_range_is_counted_and_changes_nothing():
    model, (x, y, lengths), *_ = chain_problem("hamming")
    trainer, x, y = sj.trainer(*model, learner("l1")), padded(x, lengths, 0), padded(y, lengths, -1)
    state, _ = trainer.update(trainer.init(x[0], slots=1), (x[0], y[0], 0))
    after, info = trainer.update(state, (x[2], y[2], 1))
    assert info.dropped == 1
    for a, b in zip(
        *(jax.tree.leaves((s.scores, s.shared, s.memories)) for s in (state, after)), strict=True
    ):
        np.testing.assert_array_equal(a, b)
    with pytest.raises(ValueError, match="slot that init did not reserve"):
        trainer.predict(after, x[0])


def test_the_gap_under_local_search_is_labelled_approximate():
    trainer = sj.trainer(sj.label_vector(21), sj.linear_scorer(), sj.svm_l1(1e-3))
    state, _ = sj.train(trainer, trainer.pack(*label_data(5, labels=21)), None, epochs=2)
    assert np.isfinite(state.objective.gap)
    assert not state.objective.exact
