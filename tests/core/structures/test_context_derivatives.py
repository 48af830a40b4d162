"""The derivatives of sums over graphs and alignments, against finite differences in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import structjax as sj

STEP = 1e-5


def graph(edges, nodes, pairs):
    structure = sj.graph(2).at(edges)
    return structure, structure.potentials(nodes, pairs, length=4)


def alignment(sizes, scores, gaps):
    structure = sj.alignment().at(sizes)
    return structure, structure.potentials(scores, *gaps)


# Each is padded. The last entry lists the scores that are minus infinity.
CASES = {
    "forest": (graph, [(1, 0), (1, 2), (0, 1), (-1, -1)], [(5, 2), (4, 2, 2)], [6, 10, 11, 15]),
    "cycle": (graph, [(0, 1), (1, 2), (2, 0), (-1, -1)], [(5, 2), (4, 2, 2)], [6, 10]),
    "alignment": (alignment, (2, 3), [(3, 4), (2,)], [0, 5]),
    "no_gaps": (alignment, (2, 2), [(3, 4), (2,)], [12]),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_gradients_and_hessians_equal_finite_differences(case):
    build, context, shapes, forbidden = CASES[case]

    def sums(scores, context):
        structure, p = build(context, *unravel(scores))
        _, q = build(context, *unravel(jnp.linspace(-1, 1, len(scores))))
        total = structure.log_partition(p)
        return jnp.stack([total, structure.entropy(p), structure.kl_divergence(p, q)])

    def gradient(scores, context):
        def total(scores):
            structure, potentials = build(context, *unravel(scores))
            return structure.log_partition(potentials)

        return jax.grad(total)(scores)

    with jax.enable_x64():
        zeros, unravel = ravel_pytree([jnp.zeros(shape) for shape in shapes])
        scores, context = np.random.default_rng(0).normal(size=len(zeros)), np.array(context)
        scores[forbidden] = -np.inf
        for function, derivative in ((sums, jax.jacrev), (gradient, jax.jacfwd)):
            value, steps = jax.jit(function), STEP * np.eye(len(scores))
            changes = [value(scores + h, context) - value(scores - h, context) for h in steps]
            found = jax.jit(derivative(function))(scores, context)
            assert np.isfinite(found).all()
            np.testing.assert_allclose(found, np.transpose(changes) / (2 * STEP), atol=1e-6)
