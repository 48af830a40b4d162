"""Rows get their own potentials, however they are grouped and cut on the way to the device."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel

import structjax as sj
from structjax.core.parts import Weights
from structjax.core.rows.inputs import checked_matrix
from structjax.core.scorers.linear import LinearScorer
from structjax.host import row_pieces
from structjax.host.predict import site_potentials
from tests.helpers import assert_close


def sparse_rows(entries, width):
    starts = np.append(0, np.cumsum(entries))
    columns = np.concatenate([np.arange(count) for count in entries])
    values = np.random.default_rng(0).normal(size=starts[-1]) / np.repeat(entries, entries) ** 0.5
    return checked_matrix(scipy.sparse.csr_array((values, columns, starts), (len(entries), width)))


def test_rows_of_very_different_sizes_get_the_kernels_sum_in_their_order():
    x = sparse_rows([3, 900, 21, 0, 256, 20, 257, 1000, 5] * 40, 1000)
    weights = np.random.default_rng(1).normal(size=(9, 2)).astype(np.float32)
    layout = sj.label_vector(2, order=1).layout
    scorer = sj.kernel_scorer(sj.rbf(1.0)).imported(layout, Weights(weights, weights), x[:9])
    assert list(row_pieces.by_row_size(x, 5)) == [20, 256, 1024]
    assert_close(site_potentials(scorer, x, 5), rbf_kernel(x, x[:9], 0.5) @ weights)


@pytest.mark.parametrize("size", [256, 2**20])
def test_sparse_pieces_have_one_shape_however_full_their_rows_are(size):
    matrices = [
        sparse_rows(entries, 2**20) for entries in ([1], [size] * (1 + min(2048, 2**21 // size)))
    ]
    pieces = [piece for x in matrices for piece, _ in row_pieces.pieces(x, size, 1)]
    assert len(pieces) > 2
    assert len({(len(piece), piece.row_size, len(piece.values)) for piece in pieces}) == 1


@pytest.mark.parametrize("reach", [2, 3000])
def test_pairs_of_near_tokens_have_one_shape_and_scattered_ones_are_not_cut_small(reach):
    rng = np.random.default_rng(0)
    tokens, weights = (np.float32(rng.normal(size=shape)) for shape in [(3000, 2), (4, 1)])
    left = np.arange(3000)
    right = (left + rng.integers(-reach, reach, 3000)).clip(0, 2999)
    x = sj.token_pairs(tokens, left, right)
    held = [len(piece.tokens) for piece, _ in row_pieces.pieces(x, 1, 1)]
    assert held == ([1024] * 3 if reach == 2 else [4096])
    found = site_potentials(LinearScorer(Weights(weights, weights)), x)
    assert_close(found, np.hstack([tokens[left], tokens[right]]) @ weights)
