import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel

import structjax as sj
from structjax.host.predict import site_potentials
from tests import oracles
from tests.helpers import assert_close, label_data, walkable

FORMS = pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])


@FORMS
def test_joint_features_are_the_papers_example(form):
    x = walkable(form(np.array([[1.0, 2, 3, 4]])))[0]
    phi = jax.jit(sj.joint_features)(jnp.array([1, 0, 1, 0]), x)
    assert phi.tolist() == [1, 2, 3, 4, 0, 0, 0, 0, 1, 2, 3, 4, 0, 0, 0, 0]


@FORMS
@pytest.mark.parametrize(("degree", "offset"), [(2, 0.0), (3, 0.7)])
def test_integrated_kernel_equals_the_kernel_on_explicit_features(form, degree, offset):
    x, y = label_data(12, labels=4, density=0.6)
    rows = walkable(form(x))

    def kernel(y, x):
        return sj.integrated_kernel(y, x, np.ones(4), rows[0], degree=degree, offset=offset)

    reference = oracles.joint_kernel(degree, offset)
    expected = [reference([a], b, np.ones(4), x[0])[0] for a, b in zip(y, x, strict=True)]
    assert_close(jax.jit(jax.vmap(kernel))(y, rows), expected)


@FORMS
@pytest.mark.parametrize("offset", [0.0, 1.0, 2.5])
def test_gamma_scores_every_label_vector_as_the_explicit_kernel_sum(form, offset):
    (x, y), outputs = label_data(11, labels=4, density=0.7), oracles.all_label_vectors(4)
    rows, tau = walkable(form(x)), np.random.default_rng(0).normal(size=11)
    kernel = oracles.joint_kernel(2, offset)

    def scores(query):
        gamma = sj.assemble_gamma(query, tau, y, rows, offset=offset)
        best = sj.label_vector(4).best(sj.gamma_potentials(gamma))
        return jax.vmap(sj.gamma_score, (None, 0))(gamma, outputs), best

    found, best = jax.jit(jax.vmap(scores))(rows)
    expected = np.array(
        [
            sum(t * kernel(outputs, query, *sv) for t, *sv in zip(tau, y, x, strict=True))
            for query in x
        ]
    )
    assert_close(found, expected)
    assert_close(expected[range(11), best @ 2 ** np.arange(4)], expected.max(axis=1))


def test_gamma_has_the_entries_of_algorithm_2():
    gamma = sj.assemble_gamma(np.array([1.0, 2]), [0.5], [[1, 0, 1]], np.array([[1.0, 1]]))
    assert gamma.tolist() == [[0.5, 1.5, 0, 1.5], [1.5, 4.5, 0, 9], [0, 0, 0, 0], [1.5, 0, 0, 4.5]]


@FORMS
def test_gamma_kept_up_to_date_equals_gamma_assembled_anew(form):
    x, y = label_data(9, labels=4, density=0.7)
    rows, tau = walkable(form(x)), jnp.linspace(-1, 2, 9)

    def arrive(gammas, new):
        return jax.vmap(lambda g, x: sj.update_gamma(g, x, *new, offset=0.5))(gammas, rows), None

    kept, _ = jax.lax.scan(arrive, jnp.zeros((9, 5, 5)), (tau, y, rows))
    assert_close(kept, jax.vmap(lambda x: sj.assemble_gamma(x, tau, y, rows, offset=0.5))(rows))


def test_many_dense_rows_get_the_kernel_sum_over_the_support():
    x, y = label_data(40, labels=3)
    scorer = sj.kernel_scorer(sj.rbf(1.0))
    scores = sj.fit(sj.trainer(sj.label_vector(3), scorer, sj.pa1()), x, y, epochs=1).scores
    count, new = int(scores.support.count), np.random.default_rng(1).normal(size=(2400, x.shape[1]))
    gram = rbf_kernel(new, scores.support.inputs.to_host(count), gamma=0.5)
    expected = gram @ np.asarray(scores.support.weights.current)[:count]
    assert abs(expected).max() > 0.01
    assert_close(site_potentials(scores, new.astype(np.float32)), expected)


@pytest.mark.parametrize("degree", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_a_base_kernel_learns_what_the_dot_product_of_its_features_does(degree):
    def features(x):
        return jnp.concatenate([jnp.tanh(x), x[..., :2] ** 2], axis=-1)

    def potentials(x, kernel):
        trainer = sj.trainer(*sj.joint_polynomial(3, degree=degree, kernel=kernel), sj.pa1())
        state, _ = jax.lax.scan(trainer.update, trainer.init(x[0], capacity=16), (x, y))
        return trainer.potentials(state, x[0]).sites

    x, y = label_data(12)
    found = potentials(x, lambda a, b: features(a) @ features(b))
    assert_close(found, potentials(features(x), None))
