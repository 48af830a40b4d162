import numpy as np
import pytest
import scipy.stats

from structjax.app.labels import errors, resampling
from structjax.app.labels.spans import read_spans
from structjax.app.model.doubts import most_doubtful


@pytest.mark.parametrize(
    ("predicted", "kinds"),
    [
        ("B-A I-A O B-B", []),
        ("B-B I-B O O", ["type", "missed"]),
        ("B-A O B-A B-B", ["boundary", "spurious"]),
        ("B-B I-B I-B I-B", ["boundary", "missed"]),
    ],
)
def test_each_wrong_span_is_of_one_kind(predicted, kinds):
    parts = read_spans(["B-A", "I-A", "O", "B-B"]), read_spans(predicted.split())
    assert errors.kinds([parts]) == {kind: kinds.count(kind) for kind in errors.KINDS}


def test_intervals_and_the_paired_test_are_scipys():
    rng = np.random.default_rng(0)
    gold = rng.integers(0, 5, 80)
    hits = rng.binomial(gold, [[0.75], [0.65]])
    counts = np.stack([hits, [gold, gold], hits + rng.integers(0, 2, hits.shape)], axis=2)
    rows = counts.reshape(-1, 3)

    def f1(index, axis):
        hits, gold, predicted = np.moveaxis(rows[index.astype(int)].sum(axis=-2), -1, 0)
        return 2 * hits / (gold + predicted)

    def lead(first, second, axis):
        return f1(first, axis) - f1(second, axis)

    both, options = np.arange(160).reshape(2, 80), {"n_resamples": 4000, "rng": rng}
    alone = scipy.stats.bootstrap(both[:1], f1, method="percentile", **options)
    paired = scipy.stats.bootstrap(both, lead, paired=True, method="percentile", **options)
    test = scipy.stats.permutation_test(both, lead, permutation_type="samples", **options)
    found = resampling.compared(*counts)
    assert resampling.intervals(counts[0])[2] == pytest.approx(alone.confidence_interval, abs=0.01)
    assert found.interval == pytest.approx(paired.confidence_interval, abs=0.01)
    assert found.p_value == pytest.approx(test.pvalue, abs=0.03)


def test_a_copy_comes_last_even_if_its_doubt_was_rounded_otherwise():
    assert most_doubtful(np.array([0.2, 0.7, 0.7 - 1e-7, 0.2, 0.69]), 4).tolist() == [1, 4, 0, 2]
