import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import structjax as sj
from tests import oracles
from tests.helpers import chain_data, label_data, sampled, split

SETTINGS = np.array([0.7, 1.3, 0.9, 1.1])  # C, the cost's scale, and two bandwidths.
EXACT = {"tol": 1e-10, "epochs": 20_000}


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64():
        yield


class Problem:
    """An SVM whose last example is held out, with its scores by the library and by a QP solver."""

    def __init__(self, kind, scorer, slack):
        self.kind, self.scorer, self.slack = kind, scorer, slack
        features = 2 if scorer == "rbf" else 12 if slack == "hard" else 3
        if kind == "labels":
            (x, y), lengths = label_data(11, features=features), np.ones(11, int)
            x[1], y[1] = x[0], y[0]  # A copy makes the active constraints dependent.
        else:
            x, y, lengths = chain_data([3, 1, 4, 2, 3, 3], features=features)
        self.x, self.y, self.lengths = 2 * np.float64(x), y, lengths
        self.outputs = [
            oracles.all_label_vectors(3) if kind == "labels" else oracles.all_paths(3, n)
            for n in lengths
        ]
        x, y = self.x[: -lengths[-1]], y[: -lengths[-1]]
        x = scipy.sparse.csr_array(x) if scorer == "sparse" else x
        lengths = None if kind == "labels" else lengths[:-1]
        self.data = self.trainer(SETTINGS).pack(x, y, lengths)

    def trainer(self, settings):
        C, scale = settings[:2]
        make = sj.label_vector if self.kind == "labels" else sj.chain
        is_kernel = self.scorer == "rbf"
        scorer = sj.kernel_scorer(sj.rbf(settings[2:])) if is_kernel else sj.linear_scorer()
        learner = sj.svm_hard() if self.slack == "hard" else getattr(sj, f"svm_{self.slack}")(C)
        return sj.trainer(make(3, cost=sj.hamming_cost(scale=scale)), scorer, learner)

    def results(self, trainer, state):
        x = self.x[-1] if self.kind == "labels" else self.x[-self.lengths[-1] :]
        scores = jax.vmap(trainer.compatibility, (None, None, 0))(state, x, self.outputs[-1])
        return jnp.append(scores[:8], state.objective.primal)

    def by_library(self, settings):
        trainer = self.trainer(settings)
        return self.results(trainer, sj.svm_optimum(trainer, self.data, **EXACT))

    def by_solver(self, settings):
        x, golds = self.x, self.y if self.kind == "labels" else split(self.y, self.lengths)
        if self.scorer == "rbf":  # Explicit features with the kernel's inner products.
            scaled = x / settings[2:]
            gram = np.exp(-((scaled[:, None] - scaled) ** 2).sum(axis=2) / 2)
            values, vectors = np.linalg.eigh(gram)
            x = vectors * np.sqrt(values.clip(0))
        features = [
            np.kron(oracles.monomials(outputs, 2), rows[0])
            if self.kind == "labels"
            else np.array([oracles.chain_features(rows, path, 3) for path in outputs])
            for rows, outputs in zip(split(x, self.lengths), self.outputs, strict=True)
        ]
        margins = [
            oracles.cost("hamming", gold, outputs, scale=settings[1])
            for gold, outputs in zip(golds, self.outputs, strict=True)
        ]
        gaps = [phi[cost.argmin()] - phi for phi, cost in zip(features, margins, strict=True)]
        w, optimum = oracles.solve_svm(gaps[:-1], margins[:-1], self.slack, settings[0], tol=1e-12)
        return np.append(features[-1][:8] @ w, optimum)

    def finite_differences(self, step=1e-4):
        moves = step * np.eye(len(SETTINGS))
        changes = [self.by_solver(SETTINGS + m) - self.by_solver(SETTINGS - m) for m in moves]
        return np.stack(changes, axis=1) / (2 * step)


@pytest.mark.parametrize(
    ("kind", "scorer", "slack"),
    sampled(
        [
            ("labels", "rbf", "l1"),
            ("labels", "rbf", "hard"),
            ("labels", "sparse", "l2"),
            ("chain", "linear", "l1"),
            ("chain", "rbf", "l2"),
        ],
        ("labels", "rbf", "l1"),
    ),
)
def test_the_gradient_equals_finite_differences_of_a_qp_solvers_optimum(kind, scorer, slack):
    problem = Problem(kind, scorer, slack)
    expected = problem.finite_differences()
    found = jax.jit(jax.jacrev(problem.by_library))(SETTINGS)
    np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.slow
def test_train_has_the_optimums_first_and_second_derivatives():
    problem, direction = Problem("labels", "rbf", "l2"), np.array([1.0, 0.5, -1.0, 0.3])

    def score(t):
        trainer = problem.trainer(SETTINGS + t * direction)
        state, _ = sj.train(trainer, problem.data, jax.random.key(0), epochs=500)
        return problem.results(trainer, state)[7]

    step = 1e-3
    low, middle, high = (problem.by_solver(SETTINGS + t * direction)[7] for t in (-step, 0, step))
    first, second = jax.jit(lambda t: jax.jvp(jax.grad(score), [t], [1.0]))(0.0)
    assert first == pytest.approx((high - low) / (2 * step), rel=1e-4)
    assert second == pytest.approx((high - 2 * middle + low) / step**2, rel=1e-2)


@pytest.mark.slow
def test_the_gradient_follows_the_optimum_with_partial_gold_weights_and_landmarks():
    x, y, lengths = chain_data([3, 1, 4, 2, 3], features=2)
    gold = sj.Allowed((y[:, None] == np.arange(3)) | (np.arange(len(y)) % 4 == 1)[:, None])

    def with_settings(t):
        return sj.trainer(sj.chain(3), sj.nystrom_scorer(sj.rbf(t), x[:5]), sj.svm_l1(0.3 * t))

    data = with_settings(1.0).pack(x, gold, lengths, sample_weight=[0.5, 1, 2, 3, 1])

    @jax.jit
    @jax.value_and_grad
    def score(t):
        trainer = with_settings(t)
        return trainer.compatibility(sj.svm_optimum(trainer, data, **EXACT), -x[:3], y[:3])

    slope = float(score(1.0001)[0] - score(0.9999)[0]) / 2e-4
    assert abs(slope) > 0.01
    assert score(1.0)[1] == pytest.approx(slope, rel=1e-3)


def test_only_an_svm_has_such_an_optimum():
    trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.pa1())
    with pytest.raises(ValueError, match="needs svm_hard, svm_l1 or svm_l2"):
        sj.svm_optimum(trainer, trainer.pack([[1.0]], [[1]]))


@pytest.mark.slow
def test_a_run_that_stops_far_from_the_optimum_has_no_gradient():
    x, y = label_data(11, features=2)

    def with_C(C):
        return sj.trainer(sj.label_vector(3), sj.linear_scorer(), sj.svm_l1(C))

    data = with_C(1.0).pack(x, y)

    def by_train(C):
        return sj.train(with_C(C), data, None)[0].scores.weights.current.sum()

    def by_optimum(C):
        return sj.svm_optimum(with_C(C), data, epochs=2).scores.weights.current.sum()

    assert np.isfinite(by_train(100.0))
    for weights in (by_train, by_optimum):
        with pytest.raises(ValueError, match="stopped at a duality gap"):
            jax.grad(weights)(100.0)
    for derivative in (jax.grad, jax.jacfwd):
        near, far = jax.vmap(derivative(by_train))(jnp.array([1e-3, 100.0]))
        assert near == pytest.approx(by_train(1e-3) / 1e-3)  # All examples are at the bound.
        assert np.isnan(far)


def test_a_value_that_the_kernel_closes_over_is_refused():
    def with_kernel(kernel):
        return sj.trainer(sj.label_vector(1), sj.kernel_scorer(kernel), sj.svm_l1())

    def primal(scale):
        trainer = with_kernel(lambda a, b: scale * a @ b)
        return sj.svm_optimum(trainer, data).objective.primal

    data = with_kernel(jnp.dot).pack([[1.0]], [[1]])
    with pytest.raises(TypeError, match="Partial"):
        jax.eval_shape(jax.grad(primal), 1.0)


@pytest.mark.slow
def test_an_optimum_with_merged_constraints_has_no_gradient():
    def with_C(C):
        return sj.trainer(sj.label_vector(3), sj.linear_scorer(), sj.svm_l2(C, capacity=1))

    data = with_C(1.0).pack(*label_data(11, features=2))

    def norm(C):
        return sj.svm_optimum(with_C(C), data, tol=5e-3).objective.squared_norm

    with pytest.raises(ValueError, match="raise the learner's capacity"):
        jax.grad(norm)(0.3)
    assert np.isnan(jax.jit(jax.grad(norm))(0.3))
