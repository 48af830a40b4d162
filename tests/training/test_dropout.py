import numpy as np
import pytest
import scipy.sparse

import structjax as sj
from structjax.training.dropout import Dropout


def test_each_epoch_hides_its_own_random_share_and_keeps_the_mean():
    trainer = sj.trainer(sj.chain(2), sj.linear_scorer(), sj.pa1())
    x = scipy.sparse.csr_array(np.ones((2000, 20)))
    data = trainer.pack(x, np.zeros(2000, int), np.full(100, 20))
    first, second = (Dropout(0.3, 0, n)(data).inputs.to_host(2000).toarray() for n in (1, 2))
    assert first.mean() == pytest.approx(1, abs=0.02)
    np.testing.assert_allclose((first == 0).mean(axis=0), 0.3, atol=0.04)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(0.09, abs=0.01)
