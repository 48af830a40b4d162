"""The searches in NumPy must answer as the structures do in JAX."""

import dataclasses

import numpy as np
import pytest

import structjax as sj
from structjax.app.tasks.labels.search import ForestSearch, SetSearch
from structjax.app.tasks.sequence import search
from structjax.core.structures.one_label import one_label
from structjax.host.predict import Potentials
from tests.helpers import assert_close

TAGS = sj.tag_set([["O", "B-X", "B-Y"]], scheme="IOB2", ends=False)
LENGTHS = np.array([3, 0, 1, 40, 2, 17, 17, 0, 16, 33, 1, 5])
SETS = np.array([[1, 1, 0, 0, 0, 1], [0, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0], [0, 0, 0, 1, 1, 0]])
FOREST = {1: 0, 2: 1, 3: 0}


def draws(seed, *shapes):
    """Yields whole numbers, among which outputs tie, and then real ones of two sizes."""
    rng = np.random.default_rng(seed)
    yield [rng.integers(-1, 2, shape).astype(np.float32) for shape in shapes]
    for scale in (1, 300):
        yield [rng.normal(0, scale, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("order", [1, 2])
def test_the_chains_search_equals_jaxs_with_ties_masks_and_any_batch(order, monkeypatch):
    chain = sj.chain(len(TAGS), order=order, allowed=TAGS.allowed)
    monkeypatch.setattr(search, "_CANDIDATES", 4 * (len(TAGS) + 1) ** (order + 1))
    for sites, shared in draws(order, (LENGTHS.sum(), len(TAGS)), chain.layout.shared):
        sites[::3, 1] = -np.inf
        ours = search.ChainSearch(TAGS.allowed, order, shared)
        theirs = Potentials(chain, sites, shared, LENGTHS)
        alone = [ours.best(s, np.array([len(s)])) for s in np.split(sites, LENGTHS.cumsum())]
        assert ours.best(sites, LENGTHS).tolist() == theirs.best().tolist()
        assert np.concatenate(alone).tolist() == theirs.best().tolist()
        assert_close(ours.marginals(sites, LENGTHS, 2.0), theirs.marginals(2.0))

    sites[0] = [-np.inf, -np.inf, 0, -np.inf, -np.inf]  # Only I-X, with which nothing may start.
    expected = dataclasses.replace(theirs, sites=sites).best().tolist()
    assert ours.best(sites, LENGTHS).tolist() == expected
    assert ours.best(sites[:3], LENGTHS[:1]).tolist() == expected[:3] == [-1] * 3


@pytest.mark.parametrize("sequences", [1, 5])
def test_a_long_sequence_keeps_small_differences_between_scores(sequences):
    sites = np.float32(1000 + 0.125 * np.random.default_rng(0).integers(2, size=(5000, 2)))
    lengths = np.array([len(sites)] + [0] * (sequences - 1))
    ours = search.ChainSearch(np.ones((3, 3), bool), 1, np.zeros(9, np.float32))
    assert ours.best(sites, lengths).tolist() == sites.argmax(axis=1).tolist()
    odds = np.exp(sites - 1000)
    assert_close(ours.marginals(sites, lengths, 1.0), odds / odds.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"implies": FOREST, "nonempty": True},
        {"implies": FOREST, "exclusive": [(0, 4, 5)]},
        "classes",
        "sets",
    ],
    ids=str,
)
def test_the_label_searches_equal_jaxs_with_ties(rules):
    if rules == "sets":
        structure, ours = sj.label_sets(SETS), SetSearch(SETS)
    elif rules == "classes":
        structure = one_label(6)
        ours = ForestSearch(6, sj.label_vector(6, exclusive=[range(6)]).rules)
    else:
        structure = sj.label_vector(6, order=1, **rules)
        ours = ForestSearch(6, structure.rules)
    lengths = np.ones(200, int)
    for (sites,) in draws(0, (200, 6)):
        theirs = Potentials(structure, sites, np.zeros(0, np.float32), lengths)
        assert ours.best(sites, lengths).tolist() == theirs.best().tolist()
        assert_close(ours.marginals(sites, lengths, 2.0), theirs.marginals(2.0))
