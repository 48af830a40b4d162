"""The defaults must give a good model on data that are ordinary but not tidy."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import threadpoolctl
from sklearn.datasets import make_multilabel_classification

import structjax as sj
from structjax.app.io import files
from structjax.app.model import defaults, resuming, trainers
from structjax.app.model.training import Training
from structjax.app.options import Options
from tests import samples
from tests.helpers import sampled


def table(count=1000, seed=0):
    """Three columns that decide the class, and one that does not."""
    x = np.random.default_rng(seed).normal(size=(count, 4))
    return x, np.int32(x[:, :3].sum(axis=1) > 0)


def changed(x, column, values, rows=slice(None)):
    x = x.copy()
    x[rows, column] = values
    return x


def among_words(x, seed=0):
    words = scipy.sparse.random_array((len(x), 2000), density=0.002, rng=seed) != 0
    return scipy.sparse.hstack([100 * x + 500, words], "csr")


(X, Y), (TEST_X, TEST_Y) = table(), table(seed=1)


@pytest.mark.parametrize("kernel", ["auto", "rbf", "linear"])
def test_a_column_that_drifts_does_no_harm(kernel):
    hours = 1.7e9 + 3600 * np.arange(len(X))
    model = sj.LabelVectorClassifier(kernel=kernel).fit(changed(X, 3, hours), Y)
    for days in (132, 3650):
        assert model.score(changed(TEST_X, 3, hours + days * 86400), TEST_Y) > 0.93


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("rows", [1, 30])
def test_outliers_do_no_harm(kernel, rows):
    model = sj.LabelVectorClassifier(kernel=kernel).fit(changed(X, 0, 999999, slice(rows)), Y)
    assert model.score(TEST_X, TEST_Y) > 0.93
    assert model.score(changed(TEST_X, 3, -999999), TEST_Y) > 0.9


def test_an_outlier_among_sparse_columns_does_no_harm():
    model = sj.LabelVectorClassifier().fit(among_words(changed(X, 0, 999999, 0)), Y)
    assert model.score(among_words(TEST_X, 1), TEST_Y) > 0.9


@pytest.mark.parametrize("quantile", [0.5, 0.97])
def test_a_heavy_tail_keeps_what_it_tells(quantile):
    x, test_x = (changed(rows, 0, np.exp(1.5 * rows[:, 0])) for rows in (X, TEST_X))
    threshold = np.quantile(x[:, 0], quantile)
    found = sj.LabelVectorClassifier().fit(x, x[:, 0] > threshold).predict(test_x)
    assert sj.label_scores(test_x[:, :1] > threshold, found[:, None])["micro_f1"] > 0.85


@pytest.mark.parametrize("kernel", sampled(["rbf", "linear"], "linear"))
@pytest.mark.parametrize(("first", "centre"), [(0, 0), (0, 5000), (1e-4, 0)])
def test_a_column_that_the_first_batch_hardly_used_still_counts(kernel, first, centre, tmp_path):
    model = sj.LabelVectorClassifier(kernel=kernel)
    model.partial_fit(changed(X, 3, first * X[:, 3])[:125], Y[:125]).save(tmp_path / "m")
    for model in (model, sj.load(tmp_path / "m")):  # noqa: B020
        for rows in np.split(X, 8)[1:]:
            model.partial_fit(changed(rows, 3, 100 * rows[:, 3] + centre), rows[:, 3] > 0)
        test_x = changed(TEST_X, 3, 100 * TEST_X[:, 3] + centre)
        assert model.score(test_x, TEST_X[:, 3] > 0) > 0.9


def test_a_number_beside_text_that_starts_late_still_counts():
    def frame(x):
        notes = [f"note {i % 97} of kind w{i % 89} and w{i % 83}" for i in range(len(x))]
        return pd.DataFrame({"amount": 1e4 * x[:, 3], "other": x[:, 0], "note": notes})

    model = sj.LabelVectorClassifier().partial_fit(frame(changed(X, 3, 0)[:125]), Y[:125])
    for rows in np.split(X, 8)[1:]:
        model.partial_fit(frame(rows), rows[:, 3] + rows[:, 0] > 0)
    assert model.score(frame(TEST_X), TEST_X[:, 3] + TEST_X[:, 0] > 0) > 0.88


def test_a_stream_of_single_rows_finds_its_scale_and_survives_an_outlier():
    units, model = np.array([1e3, 1, 1e-3, 50]), sj.LabelVectorClassifier()
    for row, label in zip(changed(X, 0, 999999, 100)[:200] * units, Y, strict=False):
        model.partial_fit([row], [label], classes=[0, 1])
    assert model.score(TEST_X * units, TEST_Y) > 0.9


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_what_was_learned_stays_when_a_column_is_scaled_anew(kernel):
    model = sj.LabelVectorClassifier(kernel=kernel).fit(X, Y)
    wider = changed(X, 0, 5 * X[:, 0] + 3)
    model.partial_fit(wider, wider[:, :3].sum(axis=1) > 0, sample_weight=np.full(len(X), 1e-6))
    assert model.model_.recipe.scaling.scales[0] < 0.5
    assert model.score(TEST_X, TEST_Y) > (0.97 if kernel == "linear" else 0.8)


@pytest.mark.parametrize("kernel", sampled(["rbf", "linear"], "linear"))
@pytest.mark.parametrize("start", ["fit", "load", "partial_fit"])
def test_a_label_that_was_never_on_is_learned_later(kernel, start, tmp_path):
    y, model = np.int32(X[:, :2] > 0), sj.LabelVectorClassifier(kernel=kernel)
    if start == "partial_fit":
        for _ in range(10):
            model.partial_fit(X, y * [1, 0])
    else:
        model.fit(X, y * [1, 0]).save(tmp_path / "m")
    model = sj.load(tmp_path / "m") if start == "load" else model
    for _ in range(3):
        model.partial_fit(X[:250], y[:250])
    assert model.score(TEST_X, np.int32(TEST_X[:, :2] > 0)) > 0.9


def test_a_tagger_learns_people_later_and_keeps_the_other_names(corpora, tmp_path):
    def read(name):
        found = files.read([str(corpora / "conll2002" / name)], files.Reading(), lambda _: None)
        return list(map(list, found.inputs)), list(map(list, found.outputs))

    def with_people(y, wanted):
        return [[t if t.endswith("PER") == wanted else "O" for t in tags] for tags in y]

    def f1(people):
        found = with_people(tagger.predict(test_x), people)
        return sj.sequence_scores(with_people(test_y, people), found)["span_f1"]

    (x, y), (test_x, test_y) = read("esp.train"), read("esp.testa")
    tagger = sj.SequenceTagger().fit(x[:3000], with_people(y[:3000], False))
    before = f1(people=False)
    for _ in range(3):
        tagger.partial_fit(x[3000:4000], y[3000:4000])
    assert f1(people=True) > 0.6
    assert f1(people=False) > before - 0.02


@pytest.mark.slow
def test_many_rare_labels_get_a_linear_model_and_as_many_expected_as_there_are():
    x, y = make_multilabel_classification(
        3000, 100, n_classes=200, n_labels=3, length=200, random_state=0
    )
    model = sj.LabelVectorClassifier().fit(x[:2000], y[:2000])
    assert model.options_["kernel"] == "linear"
    assert sj.label_scores(y[2000:], model.predict(x[2000:]))["micro_f1"] > 0.24
    assert model.predict_marginals(x[2000:]).sum() == pytest.approx(y[2000:].sum(), rel=0.15)


def test_labels_that_need_a_kernel_get_one():
    assert sj.LabelVectorClassifier().fit(X, X[:, 0] * X[:, 1] > 0).options_["kernel"] == "rbf"


def test_a_checkpoint_of_another_kernel_function_is_refused(tmp_path):
    def fit(width):
        model = sj.LabelVectorClassifier(checkpoint=tmp_path / "run", epochs=2)
        return model.set_params(kernel=lambda a, b: jnp.exp(-abs(a - b).sum() / width)).fit(X, Y)

    np.testing.assert_array_equal(fit(2.0).predict(TEST_X), fit(2.0).predict(TEST_X))
    with pytest.raises(ValueError, match="kernel differs"):
        fit(2.1)


def test_a_checkpoint_of_other_development_features_is_refused(tmp_path):
    model = sj.LabelVectorClassifier(checkpoint=tmp_path / "run", epochs=2)
    dev_x = TEST_X.round()
    for _ in range(2):
        model.fit(X, Y, X_dev=dev_x, y_dev=TEST_Y)
    with pytest.raises(ValueError, match="development inputs differs"):
        model.fit(X, Y, X_dev=-dev_x, y_dev=TEST_Y)


@pytest.fixture
def untrained(monkeypatch):
    """Makes over 100 rows count as many, and stops each fit when it has chosen its options."""
    for name in "_MANY_SITES", "_MANY_SVM_SITES", "_MANY_CRF_SITES":
        monkeypatch.setattr(defaults, name, 100)
    monkeypatch.setattr(Training, "run", lambda training, *_: training.model)


@pytest.mark.parametrize(
    ("options", "cells", "landmarks"),
    [
        ({}, 1000, 16_384),  # They need no features, so memory does not limit them.
        ({"learner": "crf"}, 2**30, 1000),
        ({"learner": "svm_l1"}, 1000 * 800, 768),
        ({"landmarks": 0}, 2**30, 0),
        ({"kernel": "rbf"}, 2**30, None),
    ],
)
def test_auto_bounds_a_kernel_on_many_rows(untrained, monkeypatch, options, cells, landmarks):
    monkeypatch.setattr(defaults, "_MOST_FEATURE_CELLS", cells)
    monkeypatch.setattr(defaults, "_linear_wins", lambda *_: False)
    chosen = sj.LabelVectorClassifier(**options).fit(X, Y).options_
    assert (chosen["kernel"], chosen["landmarks"], chosen["budget"]) == ("rbf", landmarks, None)


def test_several_devices_keep_a_kernel_exact_since_they_can_shard_nothing_else():
    options = Options(learner="pa1", devices=4)
    assert defaults._bounded(options, 10**6) == options


@pytest.mark.parametrize(
    ("visits", "options", "epochs"),
    [(600, {}, 5), (1, {"kernel": "rbf"}, 4), (1, {"epochs": 10}, 10), (1, {"learner": "pa"}, 10)],
)
def test_many_rows_get_fewer_passes_of_longer_steps(
    untrained, monkeypatch, visits, options, epochs
):
    usual = sj.LabelVectorClassifier(**options).fit(*samples.table()).options_
    monkeypatch.setattr(defaults, "_KERNEL_VISITS", visits)
    chosen = sj.LabelVectorClassifier(**options).fit(*samples.table()).options_
    assert chosen["epochs"] == epochs
    assert chosen["C"] * epochs == pytest.approx(usual["C"] * 10)


@pytest.mark.slow
def test_a_checkpoint_from_before_fewer_passes_keeps_its_defaults(monkeypatch, tmp_path):
    model = sj.LabelVectorClassifier(checkpoint=tmp_path / "run")
    with monkeypatch.context() as earlier:
        earlier.setattr(resuming, "GROWTH_MARK", "another mark")
        expected = model.fit(X, Y).options_
    monkeypatch.setattr(defaults, "_KERNEL_VISITS", 1)
    monkeypatch.setattr(defaults, "_MANY_SITES", 100)
    assert model.fit(X, Y).options_ == expected


@pytest.mark.slow
def test_a_model_on_many_landmarks_is_saved_compressed_and_goes_on(monkeypatch, tmp_path):
    monkeypatch.setattr(trainers, "MOST_FOR_FEATURES", 32)
    model = sj.LabelVectorClassifier(landmarks=64).fit(X, Y, X_dev=X[:99], y_dev=Y[:99])
    model.save(tmp_path / "model")
    assert (sj.load(tmp_path / "model").predict(TEST_X) == model.predict(TEST_X)).all()
    assert model.score(TEST_X, TEST_Y) > 0.95
    assert model.partial_fit(X[:300], Y[:300]).score(TEST_X, TEST_Y) > 0.95
    assert sj.load(tmp_path / "model").compress(32).score(TEST_X, TEST_Y) > 0.95


def test_a_budget_projects_on_one_lapack_thread():
    def note(*_):
        found.update(
            p["num_threads"] for p in threadpoolctl.threadpool_info() if "blas" in p["user_api"]
        )

    found, (x, y) = set(), samples.table()
    trainer = sj.trainer(sj.label_vector(3), sj.kernel_scorer(sj.rbf(), budget=30), sj.pa1())
    with threadpoolctl.threadpool_limits(2, "blas"):
        sj.fit(trainer, x, y, epochs=1, on_epoch=note)
    assert found == {1}


@pytest.mark.slow
def test_a_crf_tags_and_is_sure_of_what_it_has_learned():
    (x, y), tagger = samples.sentences(), sj.SequenceTagger(learner="crf", window=0, epochs=30)
    assert tagger.fit(x, y).score(*samples.sentences(seed=1)) == 1
    assert tagger.predict_marginals_single(x[0])[0]["B-PER"] > 0.9
    with pytest.raises(ValueError, match="needs an online learner"):
        tagger.partial_fit(x, y)


def test_an_older_checkpoint_with_many_landmarks_resumes_on_their_features(tmp_path, monkeypatch):
    x, y = samples.table()

    def fitted(epochs, **options):
        model = sj.LabelVectorClassifier(kernel="rbf", landmarks=16, epochs=epochs, **options)
        return model.fit(x, y).model_.learned.weights

    unbroken = fitted(2)
    with monkeypatch.context() as earlier:
        earlier.setattr(resuming, "GROWTH_MARK", "another mark")
        fitted(1, checkpoint=tmp_path / "run")
    monkeypatch.setattr(trainers, "MOST_FOR_FEATURES", 8)
    np.testing.assert_allclose(fitted(2, checkpoint=tmp_path / "run"), unbroken, atol=1e-4)
