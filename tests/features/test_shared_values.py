"""Large indicator data keep few values, which must change no result."""

import numpy as np
import pytest
import scipy.sparse

import structjax as sj
from structjax.features.inputs import matrix_rows
from structjax.features.sparse import SparseRows


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    x = np.float32(rng.random((9000, 800)) < 0.04)
    return scipy.sparse.csr_array(x), np.int32(x[:, :20].sum(axis=1) + rng.random(9000) > 1.5)


def test_only_equal_values_are_shared(data):
    x = data[0] / 2
    rows = matrix_rows(x, only_read=True)
    assert rows.values.size < 100
    np.testing.assert_array_equal(rows.to_dense()[:9000], x.toarray())
    assert (rows.take_to_host(np.array([8999, 3])) != x[[-1, 3]]).nnz == 0
    x.data[-1] = 3
    np.testing.assert_array_equal(matrix_rows(x, only_read=True).to_dense()[:9000], x.toarray())


@pytest.mark.parametrize("only_read", [False, True])
def test_broadcast_values_give_the_rows_that_their_copies_do(data, only_read):
    x, order = data[0] * np.float32(0.3), np.arange(9000)[::-1]
    lean = scipy.sparse.csr_array((np.broadcast_to(x.data[0], x.nnz), x.indices, x.indptr), x.shape)
    rows = matrix_rows(lean, order=order, only_read=only_read)
    np.testing.assert_array_equal(rows.to_dense(), x.toarray()[order])
    np.testing.assert_allclose(rows.squared_norms, (x * x).sum(axis=1)[order], rtol=1e-6)


@pytest.mark.parametrize("dropout", [0.0, 0.2])
def test_a_run_that_shares_values_resumes_one_that_did_not(monkeypatch, tmp_path, data, dropout):
    x, y = ([part[i : i + 20] for i in range(0, 9000, 20)] for part in data)

    def fitted(**options):
        tagger = sj.SequenceTagger(kernel="linear", normalize=False, window=0, dropout=dropout)
        return tagger.set_params(**options).fit(x, y).compatibility(x[:50], y[:50])

    made, wrap = [], SparseRows.of
    with monkeypatch.context() as patch:
        patch.setattr(SparseRows, "of", lambda x, only_read, **rest: wrap(x, **rest))
        expected = fitted(epochs=2)
        fitted(epochs=1, checkpoint=tmp_path / "run.npz")
    monkeypatch.setattr(SparseRows, "of", lambda x, **o: made.append(wrap(x, **o)) or made[-1])
    np.testing.assert_array_equal(fitted(epochs=2), expected)
    np.testing.assert_array_equal(fitted(epochs=2, checkpoint=tmp_path / "run.npz"), expected)
    assert [rows.values.size < 100 for rows in made] == [True, True]
