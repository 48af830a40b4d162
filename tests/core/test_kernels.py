"""Kernels compose, look at views, and never differ between a trainer and its state unseen."""

import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel

import structjax as sj
from tests.helpers import assert_close, label_data, walkable

X, Y = label_data(300, density=0.7)
LABELS = sj.label_vector(3)
VIEWS = {"dense": X[:, :2], "sparse": scipy.sparse.csr_array(X[:, 2:])}
DOT = sj.polynomial(1, offset=0)


def with_scorer(scorer):
    return sj.trainer(LABELS, scorer, sj.pa2(0.3))


def potentials(trainer, state, x):
    rows = {name: walkable(part) for name, part in x.items()} if isinstance(x, dict) else x
    return jax.vmap(trainer.potentials, (None, 0))(state, rows).sites


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
def test_sums_products_and_bandwidths_equal_their_formulas(form):
    widths, rows = np.linspace(0.5, 3, 6), walkable(form(X[:9]))
    kernel = np.float32(2) * sj.rbf(widths) * sj.polynomial(2) + (lambda a, b: a[0] * b[0]) + 0.5
    found = jax.jit(jax.vmap(kernel, (0, None)))(rows, rows[0])
    gaussian = rbf_kernel(X[:9] / widths, X[:1] / widths, gamma=0.5)[:, 0]
    assert_close(found, 2 * gaussian * (X[:9] @ X[0] + 1) ** 2 + X[:9, 0] * X[0, 0] + 0.5)


@pytest.mark.parametrize(
    ("kernel", "features"),
    [
        (sj.polynomial(1, offset=4.0), lambda x: np.append(x, 2)),
        (DOT + (lambda a, b: a[0] * b[0]), lambda x: np.append(x, x[0])),
        (DOT * (lambda a, b: jnp.tanh(a) @ jnp.tanh(b)), lambda x: np.kron(x, np.tanh(x))),
    ],
)
def test_a_power_is_the_kernel_of_tensor_powers_of_the_features(kernel, features):
    a, b = (functools.reduce(np.kron, [features(x)] * 3) for x in X[:2])
    assert_close((kernel**3)(X[0], X[1]), a @ b)


class Projected(sj.Kernel):
    matrix: jax.Array

    def __call__(self, a, b):
        return (a @ self.matrix) @ (b @ self.matrix)


class ProjectedGram(Projected):
    def gram(self, a, b, dots):
        return (a.to_dense() @ self.matrix) @ (b.to_dense() @ self.matrix).T


@pytest.mark.parametrize("kind", [Projected, ProjectedGram])
def test_a_users_kernel_and_its_gradient_multiply_at_full_precision(kind):
    def score(matrix):
        trainer = with_scorer(sj.kernel_scorer(kind(matrix) ** 2))
        state, _ = trainer.update(trainer.init(X[0], capacity=4), (X[0], Y[0]))
        return trainer.potentials(state, X[1]).sites.sum()

    program = jax.jit(jax.value_and_grad(score)).lower(jnp.ones((6, 7))).as_text()
    products = re.findall(r"stablehlo\.dot_general.*", program)
    assert products
    assert all("[HIGHEST, HIGHEST]" in product for product in products)


@functools.cache
def on_whole_rows():
    def kernel(a, b):
        return jnp.exp(-jnp.sum((a[:2] - b[:2]) ** 2) / 2) + a[2:] @ b[2:]

    trainer = with_scorer(sj.kernel_scorer(kernel))
    return potentials(trainer, sj.fit(trainer, X, Y, epochs=3), X)


@pytest.mark.parametrize(
    "scorer",
    [
        pytest.param(sj.kernel_scorer({"dense": sj.rbf(), "sparse": DOT}), marks=pytest.mark.slow),
        sj.view_scorer({"dense": sj.kernel_scorer(sj.rbf()), "sparse": sj.linear_scorer()}),
    ],
)
@pytest.mark.slow
def test_views_learn_what_one_kernel_on_whole_rows_does_and_resume(scorer, tmp_path):
    trainer = with_scorer(scorer)
    for epochs in (2, 3):
        state = sj.fit(trainer, VIEWS, Y, epochs=epochs, checkpoint=tmp_path / "run")
    assert_close(potentials(trainer, state, VIEWS), on_whole_rows())
    assert (sj.predict(trainer, state, VIEWS) == Y).mean() > 0.85
    row = {"dense": X[0, :2], "sparse": sj.sparse(VIEWS["sparse"])[0]}
    assert trainer.update(state, (row, 1 - Y[0]))[1].updates == 1


def test_a_linear_scorer_of_views_is_that_of_whole_rows():
    trainer = with_scorer(sj.linear_scorer())
    whole, parts = (potentials(trainer, sj.fit(trainer, x, Y, epochs=2), x) for x in (X, VIEWS))
    assert_close(parts, whole)


def test_a_state_of_another_kernel_is_refused_until_it_is_adopted():
    def with_width(width):
        return with_scorer(sj.kernel_scorer(sj.rbf(width)))

    first, other = with_width(1.0), with_width(2.0)
    state, _ = first.update(first.init(X[0], capacity=4), (X[0], np.ones(3)))
    for call in (
        lambda: other.predict(state, X[0]),
        lambda: other.update(state, (X[0], Y[0])),
        lambda: sj.predict(other, state, X),
        lambda: sj.fit(other, X, Y, state=state),
        lambda: with_scorer(sj.linear_scorer()).potentials(state, X[0]),
    ):
        with pytest.raises(ValueError, match="another kernel"):
            call()
    traced = jax.jit(lambda width: with_width(width).potentials(state, X[1]).sites)
    assert jnp.isnan(traced(2.0)).all()
    ratio = other.potentials(other.adopt(state), X[1]).sites / traced(1.0)
    assert_close(ratio, np.exp(3 / 8 * ((X[0] - X[1]) ** 2).sum()))


def test_a_function_that_is_made_again_is_the_same_kernel_only_if_it_encloses_the_same():
    def with_factor(factor):
        return with_scorer(sj.kernel_scorer(lambda a, b: factor * (a @ b)))

    state = with_factor(2.0).init(X[0], capacity=4)
    assert not with_factor(2.0).potentials(state, X[0]).sites.any()
    with pytest.raises(ValueError, match="another kernel"):
        with_factor(3.0).potentials(state, X[0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: -1.0 * sj.rbf(), "zero or more"),
        (lambda: DOT**0.5, "exponent of a kernel must be a whole number"),
        (lambda: sj.rbf() ** -1, "exponent of a kernel must be a whole number"),
        (lambda: sj.rbf([1.0, 2.0])(X[0], X[1]), "one for each of the 6"),
        (lambda: sj.rbf().on("a")(X[0], X[1]), "with the view 'a'"),
        (lambda: with_scorer(sj.linear_scorer()).pack({"a": X, "b": X[1:]}, Y), "equally many"),
    ],
)
def test_the_error_names_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


SETTINGS = {"factor": 1.0}


def test_a_function_whose_surroundings_have_changed_is_another_kernel():
    def learned(factor):
        SETTINGS["factor"] = factor
        scorer = sj.kernel_scorer(lambda a, b: SETTINGS["factor"] * (a @ b))
        trainer = sj.trainer(sj.label_vector(1), scorer, sj.perceptron(), average=False)
        state, _ = trainer.update(trainer.init([0.0], capacity=1), ([1.0], np.ones(1)))
        return trainer.potentials(state, [1.0]).sites.item()

    assert [learned(2.0), learned(5.0)] == [2.0, 5.0]


def test_a_mask_that_allows_nothing_is_refused():
    trainer = sj.trainer(LABELS, sj.linear_scorer(), sj.pa1())
    with pytest.raises(ValueError, match="allows no output"):
        trainer.predict(trainer.init(X[0]), X[0], allowed=np.zeros((3, 2), bool))
