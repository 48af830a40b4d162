"""The higher derivatives of the sums on plain arrays, in every order of the two modes.

By enumeration, the derivatives of `log Z` are the central moments of the outputs' statistics.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import structjax as sj
from structjax.core._xla import symmetric
from structjax.core._xla.derivatives import with_gradient_of
from tests import tree_oracles
from tests.structure_cases import product

MODES = jax.jacfwd, jax.jacrev


def paths():
    """Returns the sums as functions of one vector and a length, and each output's statistics."""

    def arguments(scores):
        return scores[:8].reshape(4, 2), scores[8:].reshape(2, 2)

    ys = product(2, 3)
    tags = np.pad(np.eye(2)[ys].reshape(-1, 6), ((0, 0), (0, 2)))
    return (
        lambda scores, length: sj.log_partition(*arguments(scores), length=length),
        lambda scores, length: sj.tag_marginals(*arguments(scores), length=length).ravel(),
        np.hstack([tags, np.eye(4)[2 * ys[:, :-1] + ys[:, 1:]].sum(axis=1)]),
    )


def trees():
    rules = sj.binary_rules(tree_oracles.GRAMMAR.rules, symbols := tree_oracles.SYMBOLS)

    def arguments(scores):
        spans, used, roots = jnp.split(
            scores, [tree_oracles.SITES * symbols, len(scores) - symbols]
        )
        return rules, spans.reshape(-1, symbols), used, roots

    return (
        lambda scores, words: sj.tree_log_partition(*arguments(scores), words),
        lambda scores, words: sj.tree_marginals(*arguments(scores), words).spans.ravel(),
        tree_oracles.all_trees(3)[1],
    )


@pytest.mark.slow
@pytest.mark.parametrize("case", [paths, trees])
def test_the_hessian_is_the_covariance_of_the_statistics(case):
    log_partition, marginals, table = case()
    scores = np.float32(np.random.default_rng(0).normal(size=table.shape[1]))
    scores[np.argmin(abs(table.mean(axis=0) - 0.3))] = -np.inf
    shares = softmax(tree_oracles.total_scores(table, scores))
    expected = np.cov(table.T, aweights=shares, ddof=0)
    assert expected.any()
    twice_reversed = jax.jacrev(jax.grad(log_partition))
    for hessian in (jax.hessian(log_partition), twice_reversed, jax.jacrev(marginals)):
        found = jax.jit(hessian)(scores, 3)
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-5)


def power(count, x):
    """Returns `(x_0 x_1^2)^count` and its gradient, by a loop that reverse mode cannot pass."""
    base = x[0] * x[1] ** 2
    lower = jax.lax.fori_loop(0, count - 1, lambda _, so_far: so_far * base, jnp.ones(()))
    return lower * base, count * lower * jnp.stack([x[1] ** 2, 2 * x[0] * x[1]])


@pytest.mark.parametrize("modes", [*itertools.product(MODES, repeat=2)])
def test_a_written_gradient_has_derivatives_in_any_modes_under_vmap(modes):
    ours, _ = symmetric.differentiable(lambda *arguments: power(*arguments)[0], power)
    counts, points = jnp.array([1, 2, 3]), jnp.array([[0.5, 1.5], [1.2, 0.7]])

    def third_derivatives(function):
        derivative = modes[0](modes[1](jax.grad(function, 1), 1), 1)
        return jax.jit(jax.vmap(jax.vmap(derivative, (0, None)), (None, 0)))(counts, points)

    expected = third_derivatives(lambda count, x: (x[0] * x[1] ** 2) ** count)
    np.testing.assert_allclose(third_derivatives(ours), expected, rtol=1e-4, atol=1e-4)


def test_a_borrowed_gradient_has_its_second_derivative_inside_a_scan():
    def squared(x):
        return with_gradient_of(jax.lax.stop_gradient(x**3), x**3) ** 2

    found = jax.hessian(lambda x: jax.lax.map(squared, x[None])[0])(2.0)
    assert found == pytest.approx(30 * 2**4)
