"""Landmarks without features, against the exact kernel and against a projection in NumPy."""

import numpy as np
import pytest
import scipy.sparse
from sklearn.metrics.pairwise import rbf_kernel

import structjax as sj
from structjax.core.scorers.delayed_projection import landmark_scorer
from structjax.host.predict import site_potentials
from tests.helpers import assert_close, chain_data, label_data, visiting_order

X, Y = label_data(700)


def scores(trainer, state, x):
    return site_potentials(trainer.predictor(state)[0], x)


def test_a_resumed_run_gives_the_projection_of_its_averaged_steps(tmp_path):
    y = Y[:, :1]
    trainer = sj.trainer(sj.label_vector(1), landmark_scorer([sj.rbf(0.5)], 16), sj.pa1(1e-3))
    sj.fit(trainer, X, y, epochs=1, checkpoint=tmp_path / "run")
    state = sj.fit(trainer, X, y, epochs=2, checkpoint=tmp_path / "run")

    # Steps this short never meet the margin, so each is C, and projecting their sum is the same.
    order, weights = visiting_order(trainer.pack(X, y, rounded=True), 0, 2), np.zeros(len(X))
    np.add.at(weights, order, 1e-3 * (2 * y[order, 0] - 1) * np.linspace(1, 0, 1400, False))
    z = np.float64(state.scores.support.inputs.values)
    on_landmarks = np.linalg.solve(rbf_kernel(z, gamma=2), rbf_kernel(z, X, gamma=2) @ weights)
    assert_close(scores(trainer, state, X)[:, 0], rbf_kernel(X, z, gamma=2) @ on_landmarks)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["label vectors", "sparse chains"])
def test_where_the_landmarks_span_the_features_it_learns_what_the_kernels_do(case):
    structure, x, y, lengths = sj.label_vector(3), X, Y, None
    kernels = [sj.polynomial(2), sj.polynomial(1)]  # Their features number 28 and 7.
    if case == "sparse chains":
        x, y, lengths = chain_data([300, *[5, 9, 14] * 30])
        structure, x, kernels = sj.chain(3), scipy.sparse.csr_array(x), kernels[:1]
    found = []
    for scorer in landmark_scorer(kernels, 600), sj.kernel_scorer(*kernels):
        trainer = sj.trainer(structure, scorer, sj.pa2(0.01))
        found.append(scores(trainer, sj.fit(trainer, x, y, lengths, epochs=2), x))
    assert_close(*found, 0.02)
