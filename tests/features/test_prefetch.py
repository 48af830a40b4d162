import dataclasses
from unittest import mock

import jax
import numpy as np
import pytest
import scipy.sparse

import structjax as sj
from structjax.features import prefetch
from structjax.features.inputs import matrix_rows
from structjax.features.prefetch import Rare
from structjax.training import placement


def tokens(count):
    """Two features are in most rows, and each of the others is in one. Some rows are empty."""
    rng = np.random.default_rng(0)
    owners = rng.integers(count, size=count)
    own = scipy.sparse.csr_array((np.ones(count), (owners, np.arange(count))), (count, count))
    x = scipy.sparse.hstack([rng.random((count, 2)) < 0.7, own], "csr")
    return scipy.sparse.csr_array(x, dtype=np.float32)


def test_each_row_lists_its_own_rare_features(monkeypatch):
    monkeypatch.setattr(prefetch, "_SAMPLE", 32)
    monkeypatch.setattr(prefetch, "_ROWS_AT_ONCE", 7)
    rows = matrix_rows(x := tokens(300), rows=310)
    rare = Rare.of(rows)
    listed = [own.tolist() for own in np.split(np.asarray(rare.features), rare.starts)[1:-1]]
    chosen = set().union(*listed)
    assert len(chosen) >= 300 - 32
    assert not chosen & {0, 1}
    assert listed == [[f for f in row if f in chosen] for row in x.tolil().rows] + [[]] * 10
    assert jax.tree.map(np.shape, vars(rare)) == jax.tree.map(np.shape, vars(Rare.like(rows)))


@pytest.mark.parametrize("value", [1.0, np.nan, np.inf])
def test_fetching_gives_zero_whatever_it_reads(value):
    rare = Rare(np.arange(64, dtype=np.int32) % 5, np.int32([0, 3, 3, 40]))
    weights = np.full((5, 17), value, np.float32)
    assert [jax.jit(Rare.fetch)(rare, weights, start, 1) for start in range(3)] == [0, 0, 0]


def test_the_compiler_keeps_the_reads():
    rare = Rare(np.zeros(64, np.int32), np.int32([0, 3]))
    compiled = jax.jit(Rare.fetch).lower(rare, np.ones((5, 17), np.float32), 0, 1).compile()
    assert "f32[1,1]{1,0} dynamic-slice(" in compiled.as_text()


def test_a_linear_sweep_fetches_for_the_example_that_it_scores():
    trainer = sj.trainer(sj.chain(3), sj.linear_scorer(), sj.pa1())
    data = trainer.pack(tokens(30), np.arange(30) % 3, [10] * 3)
    sweep = trainer.init_from_rows(data.inputs, 0).scores.open(data)
    data = dataclasses.replace(data, rare=mock.Mock(**{"fetch.return_value": 0}))
    jax.eval_shape(lambda: sweep.potentials(data, data.block(0, 16), 20, 10))
    data.rare.fetch.assert_called_once_with(sweep.scores.weights.current, 20, 10)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="only a CPU prefetches")
def test_prefetching_changes_no_weight(monkeypatch):
    data = tokens(300), np.arange(300) % 3, [10] * 30
    trainer, found, find = sj.trainer(sj.chain(3), sj.linear_scorer(), sj.pa1()), [], Rare.of
    monkeypatch.setattr(prefetch, "_SAMPLE", 32)
    monkeypatch.setattr(Rare, "of", lambda rows: found.append(find(rows)) or found[-1])
    plain = sj.fit(trainer, *data, epochs=3)
    assert not found
    monkeypatch.setattr(placement, "_CACHED", 0)
    jax.tree.map(np.testing.assert_array_equal, sj.fit(trainer, *data, epochs=3), plain)
    assert len(found) == 1
