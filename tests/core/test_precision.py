"""Sums in float32 against the same in float64, on long inputs and on large or shifted scores."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import structjax as sj
from tests import tree_oracles
from tests.helpers import sampled

TOKENS, WORDS = 2000, 40
CASES = {
    "chain": lambda: (sj.chain(5), TOKENS),
    "second_order": lambda: (sj.chain(2, order=2, local_transitions=True), TOKENS),
    "segments": lambda: (sj.segments(3, 3), 3 * TOKENS),
    "conversation": lambda: (sj.conversation(3, 2), 3 * TOKENS),
    "nested_spans": lambda: (sj.nested_spans(2, 3), 3 * TOKENS),
    "tree": lambda: (sj.tree(tree_oracles.GRAMMAR), WORDS * (WORDS + 1) // 2),
    "dependency_tree": lambda: (sj.dependency_tree(), WORDS**2),
    "projective": lambda: (sj.dependency_tree(projective=True), WORDS**2),
    "alignment": lambda: (sj.alignment().at((WORDS, WORDS)), WORDS**2),
    "graph": lambda: (sj.graph(3).at([(i, i + 1) for i in range(WORDS)]), 2 * WORDS + 1),
}
# The scores' scale and shift. Rounding a score near 1000 already moves the results by about 0.01.
SCORES, TOLERANCES = [(0, 0), (1, 0), (10, 0), (100, 0), (1, 1000)], [0.003] * 4 + [0.03]


@pytest.mark.parametrize("name", sampled(CASES, "chain"))
def test_sums_in_float32_equal_those_in_float64(name):
    (structure, sites), rng = CASES[name](), np.random.default_rng(0)

    @jax.jit
    def sums(p, q, y):
        of_outputs = structure.entropy(p), structure.kl_divergence(p, q), structure.log_prob(p, y)
        return jnp.stack(of_outputs), structure.marginals(p)

    best = jax.jit(structure.best)
    for (scale, shift), tolerance in zip(SCORES, TOLERANCES, strict=True):
        rows = rng.normal(shift, scale, (sites, structure.layout.width))
        shared = np.float32(rng.normal(0, scale, structure.layout.shared))
        both = [sj.Parts(np.float32(a), shared, sites) for a in (rows, rng.normal(rows, 0.05))]
        y = np.asarray(best(both[0]))
        values, marginals = jax.device_get(sums(*both, y))
        with jax.enable_x64():
            wide = (sj.Parts(np.float64(a.sites), np.float64(shared), sites) for a in both)
            expected = jax.device_get(sums(*wide, y))
        assert (values.dtype, expected[0].dtype) == (np.float32, np.float64)
        np.testing.assert_allclose(values, expected[0], 0, tolerance, equal_nan=False)
        np.testing.assert_allclose(marginals, expected[1], 0, tolerance / 10, equal_nan=False)


def test_a_long_chain_of_independent_tags_has_the_sum_of_their_entropies():
    chain, shares = sj.chain(3), np.array([0.2, 0.3, 0.5])
    potentials = chain.potentials(np.tile(np.log(shares) + 7, (100_000, 1)))
    expected = -100_000 * shares @ np.log(shares)
    assert jax.jit(chain.entropy)(potentials) == pytest.approx(expected, rel=2e-6)
