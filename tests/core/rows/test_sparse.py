import dataclasses

import jax
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import structjax as sj
from structjax.core.rows import gram
from structjax.core.rows.inputs import checked_matrix, example_rows, matrix_rows

gram_times = jax.jit(gram.gram_times)


@jax.jit
def operations(rows, matrix, change):
    few = rows.take(np.arange(3))
    return (
        rows.matmul(matrix),
        few.dot_with()(rows),
        rows.add_outer(matrix, change),
        rows.gram_times(change, np.ones((len(rows), 1))),
        rows.squared_norms,
    )


@pytest.mark.parametrize(
    ("rows", "features", "size"), [(5, 4, 4), (9, 500, 7), (300, 400, 70), (3, 80_000, 130)]
)
@given(seed=st.integers(0, 10**6))
def test_sparse_rows_compute_what_dense_matrices_do(rows, features, size, seed):
    rng = np.random.default_rng(seed)
    index = rng.random((rows, min(features, 2 * size))).argsort(axis=1)[:, :size]
    values = rng.normal(size=index.shape) * (rng.random(index.shape) < rng.random((rows, 1)))
    x = np.zeros((rows, features))
    np.put_along_axis(x, index, values, axis=1)
    padded = sj.Sparse(np.where(values == 0, -(10**6), index), values, features)
    matrix = rng.normal(size=(features, 2))
    change = rng.normal(size=(rows, 2)) * (rng.random((rows, 1)) < 0.5)
    expected = x @ matrix, x @ x[:3].T, matrix + x.T @ change, x @ x.T @ change, (x * x).sum(1)
    found = operations(example_rows(padded, one_site=False), matrix, change)
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3)


@pytest.mark.parametrize("size", [20, 21, 40, 41])
def test_a_single_row_adds_up_all_its_entries_in_one_step_or_several(size):
    rng = np.random.default_rng(size)
    x, matrix = scipy.sparse.csr_array(rng.normal(size=(2, size))), rng.normal(size=(size, 3))
    last = jax.jit(lambda rows: rows.take(np.array([1])).matmul(matrix))(matrix_rows(x))
    np.testing.assert_allclose(last, (x @ matrix)[1:], atol=1e-4)


def test_repeated_entries_add_up_and_the_callers_matrix_stays():
    matrix = scipy.sparse.csr_array((np.float32([1, 2, 5]), [2, 2, 0], [0, 3]), shape=(1, 3))
    rows = matrix_rows(checked_matrix(matrix))
    assert rows.to_dense().tolist() == [[5, 0, 3]]
    assert rows.squared_norms.tolist() == [34]
    assert matrix.data.tolist() == [1, 2, 5]


def test_one_long_row_does_not_pad_the_others():
    matrix = scipy.sparse.vstack([np.ones((1, 50_000)), scipy.sparse.eye_array(1000, 50_000)])
    assert matrix_rows(checked_matrix(matrix)).values.size < 3 * matrix.nnz


@pytest.mark.parametrize(
    ("columns", "aligned"),
    [
        ([[0, 2, 5], [1, 2, 4], [0, 3, 5]], True),
        ([[0, 2, 5], [2, 3, 4], [0, 3, 5]], False),
        ([[0, 2, 5], [2, 4], [0, 3, 5]], False),
    ],
)
def test_rows_are_compared_place_by_place_only_where_that_is_exact(columns, aligned):
    x, change = np.zeros((4, 6)), np.arange(8.0).reshape(4, 2)
    for row, own in enumerate(columns):
        x[row, own] = np.add(own, row + 1)
    rows = matrix_rows(checked_matrix(scipy.sparse.csr_array(x)))
    assert gram.is_aligned(rows) == aligned
    rows = dataclasses.replace(rows, aligned=aligned)
    np.testing.assert_allclose(rows.gram_times(change, change), x @ x.T @ change)


def bags(rng, rows):
    """Returns rows of a few entries each, but for the last two, which are long."""
    lengths = np.append(rng.integers(0, 34, rows - 2), [150, 149])
    present = rng.random((rows, 400)).argsort(axis=1) < lengths[:, None]
    return np.where(present, rng.normal(size=present.shape), 0)


@pytest.mark.parametrize("rows", [32, 300])
@pytest.mark.parametrize("share", [0.02, 0.6])  # Few changed rows are compared in pairs.
def test_uneven_rows_give_the_gram_product_in_the_wanted_cells(rows, share):
    rng = np.random.default_rng(rows)
    x = bags(rng, rows)
    change, at = rng.normal(size=(2, rows, 3)) * (rng.random((2, rows, 3)) < share)
    change[-2:, 0], at[-2:, 0] = 1, 1
    sparse = matrix_rows(scipy.sparse.csr_array(x)).with_alignment()
    assert sparse.uneven
    found = np.asarray(gram_times(sparse, change, at))
    np.testing.assert_allclose(found[at != 0], (x @ x.T @ change)[at != 0], atol=1e-3)


def test_rows_that_are_all_long_are_not_uneven():
    assert not matrix_rows(scipy.sparse.csr_array(np.ones((3, 150)))).with_alignment().uneven


def test_a_long_example_of_uneven_rows_is_learned_as_its_dense_matrix_is():
    rng = np.random.default_rng(0)
    x, y = bags(rng, 300), rng.integers(0, 3, 300)
    trainer = sj.trainer(sj.chain(3), sj.linear_scorer(), sj.pa())
    sparse, dense = (
        sj.fit(trainer, rows, y, [300], epochs=2).scores.weights.current
        for rows in (scipy.sparse.csr_array(x), x)
    )
    np.testing.assert_allclose(sparse, dense, atol=1e-5)


@pytest.mark.parametrize("size", [100, 200, 400])
def test_the_table_for_a_tile_of_rows_with_hundreds_of_entries_stays_small(size):
    rows = matrix_rows(scipy.sparse.csr_array(np.ones((1, size))), rows=1)
    assert 2**21 <= rows.tile * (rows.tile * rows.row_size) <= 2**23
