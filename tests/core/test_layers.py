"""Every structure is a layer: its sums and their derivatives equal those of enumeration.

The oracle lists all outputs in NumPy, and is differentiated by finite differences in float64.
"""

import functools
import pathlib
import re
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

import structjax as sj
from structjax.core.packing.contexts import structure_at
from structjax.core.structures.one_label import one_label
from tests import tree_oracles
from tests.helpers import sampled
from tests.structure_cases import product

MEASURES = ("log_partition", "marginals", "expectations", "entropy", "kl_divergence", "log_prob")


class Case(NamedTuple):
    structure: Any
    candidates: list  # For each size of example, an array that has all its outputs among its rows.
    contexts: Any = None  # One for each size.


def labels(structure):
    return Case(structure, [product(2, structure.layout.groups[0])])


def sites(structure, values, *lengths, padded):
    """Returns the case whose outputs have one of so many values at each site."""
    rows = (product(values, length) for length in lengths)
    pad = functools.partial(np.pad, constant_values=-1)
    return Case(structure, [pad(ys, ((0, 0), (0, padded - ys.shape[1]))) for ys in rows])


def token_spans():
    _, candidates, _ = sites(None, 2, 6, 4, padded=8)
    return Case(sj.token_spans(1, 2), [ys.reshape(-1, 4, 2) for ys in candidates])


def trees():
    candidates = [np.int32(tree_oracles.all_trees(words)[0]) for words in (4, 3)]
    return Case(sj.tree(tree_oracles.GRAMMAR), candidates)


def graphs():
    """Returns a star with an arm and a pair of nodes, as the nodes' labels and then the edges."""
    edges = np.array([[[1, 0], [1, 2], [3, 1], [3, 4]], [[0, 1], *[[-1, -1]] * 3]], np.int32)
    return sites(sj.graph(2, sweeps=2), 3, 9, 3, padded=10)._replace(contexts=edges)


def alignments():
    return sites(sj.alignment(), 2, 9, 2, padded=10)._replace(contexts=np.int32([[3, 3], [1, 2]]))


class Count(sj.Cost):
    def __call__(self, gold, y):
        return (gold != y).sum()


# A name is that of the public function, and then that of a variant.
CASES = {
    "label_vector": lambda: labels(sj.label_vector(4, order=3)),
    "label_vector-rules": lambda: labels(sj.label_vector(4, implies={1: 0}, exclusive=[(2, 3)])),
    "label_vector-independent": lambda: labels(sj.label_vector(4, order=1, exclusive=[(2, 3)])),
    "label_vector-one_label": lambda: labels(one_label(4)),
    "hierarchy": lambda: labels(sj.hierarchy([-1, 0, 1, -1, 3], nonempty=True)),
    "label_sets": lambda: labels(sj.label_sets(product(2, 4)[::3])),
    "chain": lambda: sites(sj.chain(3, allowed=np.tri(3, k=1, dtype=bool)), 3, 4, 1, padded=5),
    "chain-order_2_local_own_cost": lambda: sites(
        sj.chain(2, order=2, local_transitions=True, cost=Count()), 2, 4, 2, padded=5
    ),
    "segments": lambda: sites(sj.segments(2, [2, 1]), 3, 6, 4, padded=8),
    "nested_spans": lambda: sites(sj.nested_spans(2, 2, inner=True), 4, 6, 2, padded=8),
    "token_spans": token_spans,
    "conversation": lambda: sites(sj.conversation(2, 1), 3, 6, 4, padded=8),
    "tree": trees,
    "dependency_tree": lambda: sites(sj.dependency_tree(), 2, 16, 4, padded=26),
    "dependency_tree-projective": lambda: sites(
        sj.dependency_tree(2, projective=True), 3, 9, 1, padded=16
    ),
    "graph": graphs,
    "alignment": alignments,
}
WITHOUT_SUMS = {"matching": lambda: sj.matching().at((1, 1))}


@pytest.fixture(autouse=True)
def _float64():
    with jax.enable_x64():
        yield


class Trial(NamedTuple):
    """The arguments of the measures, apart from the scores."""

    context: Any
    length: int
    mask: np.ndarray
    y: np.ndarray


class Oracle(NamedTuple):
    """The measures by enumeration. `point` holds the scores of `p` and then those of `q`."""

    table: np.ndarray  # The statistics of the outputs that the mask allows.
    asked: np.ndarray  # Which of them is `y`.
    probes: np.ndarray  # Turn the marginals and the expectations into one number each.

    def __call__(self, point):
        p, q = (tree_oracles.total_scores(self.table, scores) for scores in point)
        if (p == -np.inf).all():
            return np.array([-np.inf, 0, 0, 0, 0, -np.inf])
        possible, log_p = p > -np.inf, p - logsumexp(p)
        shares, log_q = np.exp(log_p), q[possible] - np.nan_to_num(logsumexp(q))
        return np.array(
            [
                logsumexp(p),
                *self.probes @ (shares @ self.table),
                -shares[possible] @ log_p[possible],
                shares[possible] @ (log_p[possible] - log_q),
                log_p[self.asked].max(initial=-np.inf),
            ]
        )


def slope(function, direction, step=1e-4):
    """Returns the central difference of a function, whose infinite values count as constant."""

    def difference(point):
        ahead, behind = (function(point + sign * step * direction) for sign in (1, -1))
        return (np.nan_to_num(ahead) - np.nan_to_num(behind)) / (2 * step)

    return difference


def listed(structure, context, candidates):
    """Returns the outputs among the candidates, with their statistics."""
    outputs = structure_at(structure, context)
    is_valid = jax.jit(jax.vmap(outputs.is_valid))(candidates)
    return candidates[is_valid], jax.device_get(
        jax.jit(jax.vmap(outputs.statistics))(candidates[is_valid])
    )


def situations(rng, ys, table, has):
    """Yields the scores of `p` and `q`, the mask and `y`, in all the ways that need care."""
    normal, everything = rng.normal(size=(2, table.shape[1])), np.ones(has.shape[1:], bool)
    some = rng.permutation(len(ys))[:3]
    forbidding = np.where(table[some].any(axis=0), normal, -np.inf)
    other = np.argmax(table[:, ~table[some].any(axis=0)].sum(axis=1))
    yield normal, everything, ys[some[0]]
    yield 0 * normal, everything, ys[some[0]]  # Every maximum ties.
    yield 20 * normal, everything, np.where(ys[0] < 0, -1, 99)
    yield forbidding, everything, ys[some[0]]
    yield np.stack([forbidding[0], normal[1]]), everything, ys[other]
    yield np.stack([normal[0], forbidding[1]]), everything, ys[other]
    yield normal, has[some].any(axis=0), ys[some[0]]
    yield normal, has[some[0]], ys[other]
    yield normal, ~everything, ys[0]


def prepared(case):
    """Returns the measures as a JAX function, and a batch of points, trials and oracles."""
    rng, layout, batch = np.random.default_rng(0), case.structure.layout, []
    for size, candidates in enumerate(case.candidates):
        context = None if case.contexts is None else case.contexts[size]
        ys, parts = listed(case.structure, context, candidates)
        table = np.hstack([parts.sites.reshape(len(ys), -1), parts.shared])
        shape, has = parts.sites.shape[1:], parts_in_mask(case.structure, ys, parts)
        probes = np.random.default_rng(1).normal(size=(2, table.shape[1]))
        is_marginal = np.broadcast_to(np.arange(shape[1]) < layout.groups[0], shape)
        probes[0] *= np.append(is_marginal, np.zeros(layout.shared))
        is_real = np.append(np.indices(shape)[0] < parts.length[0], np.ones(layout.shared, bool))
        for point, mask, y in situations(rng, ys, table, has):
            kept = ~(has & ~mask).reshape(len(ys), -1).any(axis=1)
            asked = (ys[kept] == y).all(axis=tuple(range(1, ys.ndim)))
            trial = Trial(context, parts.length[0], mask, y)
            batch.append((np.where(is_real, point, 0), trial, Oracle(table[kept], asked, probes)))

    def as_parts(vector, length):
        rows, shared = jnp.split(vector, [np.prod(shape)])
        return sj.Parts(rows.reshape(shape), shared, length)

    def measures(point, trial):
        structure = structure_at(case.structure, trial.context).given(trial.mask)
        p, q, first, every = (as_parts(vector, trial.length) for vector in (*point, *probes))
        return jnp.stack(
            [
                structure.log_partition(p),
                (structure.marginals(p) * first.sites[:, : layout.groups[0]]).sum(),
                structure.expectations(p)[1].dot(every),
                structure.entropy(p),
                structure.kl_divergence(p, q),
                structure.log_prob(p, trial.y),
            ]
        )

    points, trials, oracles = zip(*batch, strict=True)
    return measures, np.stack(points), jax.tree.map(lambda *a: np.stack(a), *trials), oracles


def parts_in_mask(structure, ys, parts):
    """Returns which entries of a mask each output needs."""
    if structure.layout.one_site:
        return ys[..., None] == np.arange(2)
    if hasattr(structure, "spans"):
        return ys[..., None] == np.arange(structure.spans.columns)
    return parts.sites[..., : structure.layout.groups[0]] > 0


def assert_measures(actual, expected, tolerance):
    for name, found, wanted in zip(MEASURES, actual.T, np.transpose(expected), strict=True):
        np.testing.assert_allclose(found, wanted, 0, tolerance, equal_nan=False, err_msg=name)


def test_every_public_structure_has_a_case():
    stub = pathlib.Path(sj.__file__).with_suffix(".pyi").read_text(encoding="utf-8")
    public = set(re.findall(r"core\.structures\.\w+ import (\w+)", stub))
    assert public == {name.partition("-")[0] for name in CASES} | set(WITHOUT_SUMS)


@pytest.mark.parametrize("name", WITHOUT_SUMS)
def test_a_structure_without_sums_says_that_it_has_none(name):
    structure = WITHOUT_SUMS[name]()
    p = sj.Parts.zeros(structure.layout, 1)
    for method, *others in (("log_prob", [0]), ("entropy",), ("kl_divergence", p)):
        with pytest.raises(TypeError, match="needs a log_partition"):
            getattr(structure, method)(p, *others)


@pytest.mark.parametrize("name", sampled(CASES, "label_vector", "label_sets", "chain"))
def test_sums_and_two_derivatives_equal_enumeration(name):
    measures, points, trials, oracles = prepared(CASES[name]())
    u, v = np.random.default_rng(2).normal(size=(2, *points.shape[1:]))

    def derivatives(point, trial):
        def first(point):
            values, pull_back = jax.vjp(functools.partial(measures, trial=trial), point)
            (gradients,) = jax.vmap(pull_back)(jnp.eye(len(MEASURES)))
            return jnp.tensordot(gradients, u), values

        slopes, curvatures, values = jax.jvp(first, (point,), (v,), has_aux=True)
        return values, slopes, curvatures

    values, slopes, curvatures = jax.jit(jax.vmap(derivatives))(points, trials)
    pairs = list(zip(oracles, points, strict=True))
    assert_measures(values, [oracle(point) for oracle, point in pairs], 1e-9)
    assert_measures(slopes, [slope(oracle, u)(point) for oracle, point in pairs], 1e-5)
    assert_measures(curvatures, [slope(slope(oracle, u), v)(at) for oracle, at in pairs], 1e-4)
