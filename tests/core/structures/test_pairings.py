"""Alignments against a list of them all, and matchings against that and SciPy."""

import functools
import itertools

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.optimize
import scipy.special

import structjax as sj
from structjax.core.packing.contexts import HostContexts

SHAPE, MISS = (4, 5), 1.5
COST = sj.hamming_cost(miss_weight=MISS)
STRUCTURES = {"alignment": sj.alignment(cost=COST), "matching": sj.matching(cost=COST)}


def every(name, n, m):
    """Returns all outputs as tables of booleans, `[outputs, n, m]`."""
    partners = [*itertools.permutations(range(m), n)]
    if name == "alignment":
        partners = [
            each
            for each in itertools.product(range(-1, m), repeat=n)
            if (np.diff([column for column in each if column >= 0]) > 0).all()
        ]
    return np.int32(partners).reshape(len(partners), n, 1) == np.arange(m)


def gaps(table):
    """Counts the items without a partner, and their runs."""
    runs = [
        len([*run])
        for axis in (0, 1)
        for is_paired, run in itertools.groupby(table.any(axis=axis))
        if not is_paired
    ]
    return sum(runs), len(runs)


def as_sites(values, fill):
    return np.pad(values.ravel(), (0, np.prod(SHAPE) - values.size), constant_values=fill)


@functools.partial(jax.jit, static_argnums=0)
def answers(name, sizes, scores, shared, gold, mask):
    structure = STRUCTURES[name].at(sizes)
    potentials = structure.potentials(scores, *shared)
    ranked, values = structure.nbest(potentials, 4)
    found = (
        structure.best(potentials),
        structure.most_violating(potentials, gold),
        structure.given(mask).best(potentials),
        structure.tolerating(mask).most_violating(potentials, gold),
    )
    sums = structure.expectations(potentials) if shared else None
    score = potentials.score(structure.statistics(gold))
    return jnp.vstack([*found, ranked]), values, score, structure.is_valid(gold), sums


@pytest.mark.parametrize("name", STRUCTURES)
@hypothesis.settings(max_examples=100)
@hypothesis.given(st.integers(0, 4), st.integers(0, 5), st.booleans(), st.integers(0, 2**16))
def test_searches_and_sums_equal_enumeration(name, n, m, ties, seed):
    n, m = sorted((n, m)) if name == "matching" else (n, m)
    rng, tables = np.random.default_rng(seed), every(name, n, m)
    gold, table = tables[rng.integers(len(tables))], rng.normal(size=SHAPE).round(0 if ties else 9)
    table[:n, :m][(rng.random((n, m)) < 0.2) & ~gold] = -np.inf
    shared = [*rng.normal(size=2)] if name == "alignment" else []
    may_pair, may_skip = gold | (rng.random((n, m)) < 0.6), ~gold | (rng.random((n, m)) < 0.6)
    mask = np.stack([as_sites(may_pair, False), as_sites(may_skip, False)], axis=1)
    found, ranked, score, is_valid, sums = jax.device_get(
        answers(name, (n, m), table, shared, as_sites(np.int32(~gold), -1), mask)
    )

    counts = np.array([gaps(each)[: len(shared)] for each in tables])
    scores = np.where(tables, table[:n, :m], 0).sum(axis=(1, 2)) + counts @ shared
    errors = (tables & ~gold) + MISS * (~tables & gold)
    breaches = ((tables & ~may_pair) + MISS * (~tables & ~may_skip)).sum(axis=(1, 2))
    assert is_valid
    assert score == pytest.approx(scores[errors.sum(axis=(1, 2)).argmin()], abs=1e-4)
    top = -np.sort(-np.append(scores, [-np.inf] * 4))[:4]
    np.testing.assert_allclose(ranked, top, atol=1e-4)
    outputs = [as_sites(np.int32(~each), -1).tolist() for each in tables]
    found = [outputs.index(y) for y in found[: 4 + (top > -np.inf).sum()].tolist()]
    wanted = scores, scores + errors.sum(axis=(1, 2)), np.where(breaches, -np.inf, scores)
    for which, values in zip(found, (*wanted, scores + breaches), strict=False):
        assert values[which] == pytest.approx(values.max(), abs=1e-4)
    np.testing.assert_allclose(scores[found[4:]], top[top > -np.inf], atol=1e-4)
    assert len({*found[4:]}) == len(found[4:])
    if sums:
        (total, means), shares = sums, scipy.special.softmax(scores)
        assert total == pytest.approx(scipy.special.logsumexp(scores), abs=1e-4)
        expected = as_sites(np.tensordot(shares, tables, 1), 0)
        np.testing.assert_allclose(means.sites[:, 0], expected, atol=1e-4)
        np.testing.assert_allclose(means.shared, shares @ counts, atol=1e-4)


@jax.jit
def matched(scores, sizes):
    structure = sj.matching().at(sizes, scores.shape)
    y = structure.best(structure.potentials(scores))
    return structure.decode(y), structure.is_valid(y)


@hypothesis.settings(max_examples=200)
@hypothesis.given(
    st.integers(1, 30), st.integers(0, 10), st.integers(0, 3), st.floats(0, 1), st.integers(0, 999)
)
def test_a_matching_equals_scipys(n, more, digits, forbidden, seed):
    rng, m = np.random.default_rng(seed), n + more
    scores = np.float32(rng.normal(-3, 2, size=(30, 40)).round(digits))
    scores[rng.random(scores.shape) < forbidden] = -np.inf
    scores[n:] = scores[:, m:] = np.nan
    columns, is_valid = jax.device_get(matched(scores, np.array([n, m])))
    try:
        expected = scores[scipy.optimize.linear_sum_assignment(scores[:n, :m], maximize=True)].sum()
    except ValueError:  # There is no matching.
        assert not is_valid
    else:
        assert is_valid
        assert (columns[n:] == -1).all()
        assert scores[np.arange(n), columns[:n]].sum() == pytest.approx(expected, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", STRUCTURES)
def test_it_keeps_the_contract(name):
    outputs = ~every(name, 3, 4).reshape(-1, 12)
    assert sj.check_structure(STRUCTURES[name], outputs, context=(3, 4)) is None


@pytest.mark.parametrize("name", STRUCTURES)
def test_only_its_outputs_are_valid_and_they_decode_and_encode(name):
    structure, ys = STRUCTURES[name].at([2, 3]), np.int32([*np.ndindex((2,) * 6)])
    valid = ys[np.asarray(jax.jit(jax.vmap(structure.is_valid))(ys))]
    assert valid.tolist() == sorted(np.int32(~every(name, 2, 3)).reshape(-1, 6).tolist())
    partners = np.asarray(jax.jit(jax.vmap(structure.decode))(valid))
    assert ((partners[..., None] != np.arange(3)).reshape(-1, 6) == valid).all()
    assert [structure.encode(each).tolist() for each in partners] == valid.tolist()


def test_a_matching_says_that_it_has_no_sums():
    with pytest.raises(AttributeError, match="#P-hard"):
        sj.matching().at((1, 1)).marginals(None)
    with pytest.raises(TypeError, match="needs a log_partition, which Matching lacks"):
        sj.crf_loss(sj.matching(), np.zeros((1, 1)), [0], context=(1, 1))


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ((3, 2), "3 rows cannot each have one of 2 columns"),
        ((-1, 2), "must not be negative"),
        ((2, 4), "sizes (are )?2 and 4"),
        ((1, 2, 3), "must be two sizes"),
        ((1.5, 4), "whole numbers"),
    ],
)
def test_wrong_sizes_are_named(sizes, message):
    with pytest.raises(ValueError, match=message):
        sj.matching().at(sizes).potentials(np.zeros((2, 3)))
    with pytest.raises(ValueError, match=rf"context\[0\].*{message}"):
        sj.matching().for_examples(HostContexts.of([sizes], np.array([6])))
