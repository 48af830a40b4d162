import dataclasses
import itertools
import pickle

import numpy as np
import pycrfsuite
import pytest
import scipy.sparse
import scipy.special
from sklearn.model_selection import cross_val_score

import structjax as sj
from structjax import SequenceTagger
from structjax.app.options import Options
from structjax.app.outputs import spans
from structjax.app.tasks.sequence.task import sequence_task, stray_tags
from tests import samples

X, Y = samples.sentences()
NEW = [["Rosa", "visitó", "Santa", "Cruz", "."], [], ["Lima"], ["Ana", "ama"]]


@pytest.fixture(scope="module")
def fitted():
    return SequenceTagger().fit(X, Y)


def dicts(sentences):
    return [
        [{"word": w, "title": w.istitle(), "at": {"i": str(i)}} for i, w in enumerate(s)]
        for s in sentences
    ]


def test_empty_short_and_mixed_sequences_are_tagged_as_one_at_a_time(fitted):
    predicted = fitted.predict(NEW)
    assert predicted[:2] == [["B-PER", "O", "B-LOC", "I-LOC", "O"], []]
    assert predicted == [fitted.predict_single(sentence) for sentence in NEW]
    assert fitted.predict([]) == fitted.predict_marginals([]) == []
    assert fitted.predict_marginals([[]]) == [[]]


def test_nbest_and_marginals_equal_enumeration_of_the_valid_sequences(fitted):
    words, tags = ["Eva", "Lima", "Ruiz"], fitted.classes_
    valid = [
        y
        for y in map(list, itertools.product(tags, repeat=3))
        if spans.Scheme("IOB2").write(spans.read_spans(y), 3) == y
    ]
    scores = fitted.compatibility([words] * len(valid), valid)
    ranked = fitted.predict_nbest([words, []], 100)
    assert sorted(y for y, _ in ranked[0]) == sorted(valid)
    assert ranked[0][0][0] == fitted.predict_single(words)
    assert ranked[1] == [([], 0.0)]
    np.testing.assert_allclose([f for _, f in ranked[0]], -np.sort(-scores), atol=1e-4)
    weights = scipy.special.softmax(scores / fitted.model_.temperature)
    expected = np.tensordot(weights, np.array(valid)[..., None] == np.array(tags), 1)
    found = [list(token.values()) for token in fitted.predict_marginals_single(words)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_spans_of_raw_text_have_offsets_into_it(fitted):
    text = " 😀  Luis Peña visitó San\u00a0Jose\u0301."
    found = fitted.predict_spans([text, ""])
    assert found[1] == []
    assert {"start": 21, "end": 30, "label": "LOC", "text": text[21:30]} in found[0]


def test_it_cross_validates_and_pickles(fitted):
    assert cross_val_score(SequenceTagger(), X, Y, cv=2, error_score="raise").min() > 0.95
    assert pickle.loads(pickle.dumps(fitted)).predict(NEW) == fitted.predict(NEW)


def test_feature_dicts_and_name_lists_are_the_same_features_and_survive_saving(tmp_path):
    names = [
        [[f"word:{w}", *["title"] * w.istitle(), f"at:i:{i}"] for i, w in enumerate(s)] for s in X
    ]
    first, second = SequenceTagger().fit(dicts(X), Y), SequenceTagger().fit(names, Y)
    np.testing.assert_array_equal(first.compatibility(dicts(X), Y), second.compatibility(names, Y))
    assert first.state_features_["word:Lima", "S-LOC"] > 0
    assert ("B-PER", "E-PER") in first.transition_features_
    odd = [[{"line\nbreak\0\ud800": word} for word in sentence] for sentence in X]
    SequenceTagger().fit(odd, Y).save(tmp_path / "año.npz")
    assert sj.load(tmp_path / "año.npz").predict(odd) == Y


def test_arrays_in_dicts_and_dense_and_sparse_matrices_are_the_same_features():
    x, labels = samples.table()
    xs, ys = np.split(x, 20), np.split(1001 + labels[:, 2].astype(int), 20)
    forms = xs, list(map(scipy.sparse.csr_array, xs)), [[{"v": row} for row in s] for s in xs]
    models = [SequenceTagger().fit(form, ys) for form in forms]
    assert models[0].options_["kernel"] == "rbf"
    assert models[0].predict(xs) == [y.tolist() for y in ys]
    for model, form in zip(models, forms, strict=True):
        np.testing.assert_allclose(
            model.compatibility(form, ys), models[0].compatibility(xs, ys), atol=1e-3
        )


def test_a_window_lets_a_matrix_see_its_neighbours():
    xs = np.split(samples.table()[0], 20)
    ys = [np.append(s[1:, 0] > 0, False).tolist() for s in xs]
    assert SequenceTagger(window=1, kernel="linear").fit(xs, ys).score(xs, ys) > 0.95


def test_tags_of_any_script_come_back_and_unseen_ones_are_errors():
    renamed = [[tag.replace("PER", "人名") for tag in tags] for tags in Y]
    model = SequenceTagger().fit(X, renamed)
    assert model.predict(X) == renamed
    assert model.score(X, Y) == np.mean([not t.endswith("PER") for tags in Y for t in tags])


def test_partial_fit_learns_new_words_and_new_tags():
    model = SequenceTagger().partial_fit([["ama", "Lima"]] * 5, [["O", "B-LOC"]] * 5)
    before = model.compatibility([["ama", "Lima"]], [["O", "B-LOC"]])
    model.partial_fit([["#"]], [["B-AAA"]], sample_weight=[1e-6])
    after = model.compatibility([["ama", "Lima"]], [["O", "B-LOC"]])
    assert 0 < before < after < 1.2 * before  # Only the mean has moved on.
    for _ in range(8):
        model.partial_fit(X, Y)
    assert model.predict(X) == Y


def test_development_data_pick_the_epoch_and_a_temperature_that_fits_their_noise():
    dev_x, dev_y = samples.sentences(60, seed=1)
    noisy = [["O"] * len(tags) if i % 3 == 0 else tags for i, tags in enumerate(dev_y)]
    model = SequenceTagger().fit(X, Y, X_dev=dev_x, y_dev=noisy)
    assert model.model_.facts["epoch"] < model.options_["epochs"]
    sure = [max(token.values()) for tokens in model.predict_marginals(dev_x) for token in tokens]
    assert abs(np.mean(sure) - model.score(dev_x, noisy)) < 0.08


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([], [], "no examples"),
        ([[], []], [[], []], "nothing to train on"),
        ([["a"], ["b", "c"]], [["O"], ["O"]], "sequence 1 has 2 tokens, but 1 tags"),
        (["a b"], [["O", "O", "O"]], "sequence 0 is of type str"),
        ([["a", "b"]], ["OO"], "sequence 0 is of type str"),
        ([["a", "b"]], [["X", ""]], "sequence 0 has '' for the tag of token 1"),
        (3, [["X"]], "must be lists with an item for each example, got 3"),
        (np.zeros((2, 2)), [[0, 0], [0, 0]], "flat table"),
        ([[0.5, 1.5]], [[0, 0]], "list of tokens or a matrix"),
        ([{"a": 1}], [[0]], "sequence 0 is of type dict"),
        ([np.ones((1, 2)), np.full((1, 2), np.nan)], [[0], [1]], r"sequence 1: x\[0, 0\] is nan"),
        ([[{"a": 1}], [{"a": 1}, {"b": np.inf}]], [[0], [1, 1]], "sequence 1, token 1: 'b' is inf"),
        ([["a"] * (2**20 + 1)], [[0]], "limit is 1,048,576"),
        ([["a"] * 2048], [range(2048)], "2048 tags at order 1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named(x, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        SequenceTagger().fit(x, y)


def test_a_job_that_would_not_fit_says_how_much_it_needs_and_what_to_change():
    x, y = [["a"]] * 100_000, [[i % 2000] for i in range(100_000)]
    with pytest.raises(MemoryError, match=r"needs about [\d.]+ GB.*learner=pa1"):
        SequenceTagger(learner="svm_l1").fit(x, y)


def test_spans_are_learned_as_spans_even_if_the_first_batch_has_none():
    model = SequenceTagger().partial_fit([["ama", "."]], [["O", "O"]])
    for _ in range(3):
        model.partial_fit(X, Y)
    assert [span["label"] for span in model.predict_spans(["Ana ama Lima."])[0]] == ["PER", "LOC"]


def test_a_stray_gold_tag_leaves_span_scores_defined(fitted):
    gold = [["VERB", "O", "B-LOC"]]
    scores = fitted.model_.task.metrics.scores(gold, [["B-PER", "O", "B-LOC"]])
    assert scores["span_f1"] == pytest.approx(2 / 3)
    with pytest.raises(ValueError, match="sequence 1 has nan"):
        SequenceTagger().fit([["a"], ["b"]], [["O"], [np.nan]])


def test_idle_options_and_a_tag_that_spoils_the_spans_get_a_notice():
    with pytest.warns(UserWarning, match="Ignoring degree, nonempty"):
        SequenceTagger(degree=3, nonempty=True, epochs=1).fit(X, Y)
    with pytest.warns(UserWarning, match="because of 'X' in sequence 40"):
        SequenceTagger(epochs=1).fit([*X, ["."]], [*Y, ["X"]])


def test_a_checkpoint_changes_no_weight_and_knows_its_development_tags(tmp_path):
    (x, y), path = samples.sentences(70), tmp_path / "checkpoint"
    plain, saved = (
        sj.SequenceTagger(epochs=2, checkpoint=checkpoint).fit(x, y, X_dev=x, y_dev=y)
        for checkpoint in (None, path)
    )
    assert plain.state_features_ == saved.state_features_
    with pytest.raises(ValueError, match="development outputs differs"):
        saved.fit(x, y, X_dev=x, y_dev=[["O"] * len(tags) for tags in y])


def test_each_partial_fit_hides_other_features():
    tagger, hidden = sj.SequenceTagger(dropout=0.5).partial_fit(*samples.sentences(70)), set()
    for word in ("kxa", "wzb", "qjc"):  # Nothing is known of these, and so each gets an update.
        tagger.partial_fit([[word]], [["B-LOC"]], sample_weight=[0.01])
        names = {name for name, _ in tagger.state_features_ if name.endswith(f"={word}")}
        hidden.add(frozenset(name.partition("=")[0] for name in names))
    assert len(hidden) > 1


def test_paragraphs_of_raw_text_are_tagged_apart(fitted):
    first, second = "Ana ama Santa", "Cruz ama Lima."
    joined, apart, *alone = fitted.predict_spans(
        [f"{first}\n{second}", f"{first}\n\n{second}", first, f"{'':15}{second}"]
    )
    assert joined[1]["text"] == "Santa\nCruz"
    assert apart == alone[0] + alone[1]


@pytest.mark.parametrize(
    "texts", [[["Juan", "vive"]], [b"Juan"], ["a", None], {"text": "a"}, "Juan", None]
)
def test_predict_spans_names_an_argument_of_the_wrong_kind(fitted, texts):
    with pytest.raises(TypeError, match=r"text \d is of type|must be a list of strings"):
        fitted.predict_spans(texts)


def test_it_predicts_only_the_tags_that_it_was_trained_on(tmp_path):
    single = [[tag.replace("I-PER", "O") for tag in tags] for tags in Y]
    SequenceTagger(miss_weight={"PER": 2}).fit(X, single).save(tmp_path / "m")
    tagger, words = sj.load(tmp_path / "m"), [["Ana", "Ruiz", "Peña"]]
    assert tagger.classes_ == ["O", "B-LOC", "I-LOC", "B-PER"]
    ranked = tagger.predict_nbest(words, 100)[0]
    assert {tag for tags, _ in ranked for tag in tags} == set(tagger.classes_)
    for token in tagger.predict_marginals(words)[0]:
        assert (list(token), sum(token.values())) == (tagger.classes_, pytest.approx(1))
    assert "I-PER" in tagger.partial_fit(X, Y).classes_
    with pytest.raises(ValueError, match="sequence 0 has '' for the tag of token 0"):
        tagger.partial_fit([["a"]], [[""]])


@pytest.mark.parametrize(
    ("tags", "classes"),
    [
        ("B-PER O", "O B-PER"),
        ("I-PER O", "O I-PER"),
        ("B-X E-X", "B-X E-X S-X"),  # Otherwise no sequence of odd length could be tagged.
        ("B-X O B-X O I-Y", "O B-X B-Y I-Y"),  # The stray tag is learned as B-Y.
    ],
)
def test_a_tag_is_added_to_those_of_the_data_only_where_it_is_needed(tags, classes):
    task, *_ = sequence_task([["a"] * len(tags.split())], [tags.split()], Options(), None)
    assert task.labels == tuple(classes.split())


@pytest.mark.parametrize(
    ("tags", "cause"),
    [
        ("B-PER ? ? ? O", "of '?' in sequence 0"),
        ("B I O _ _", "of '_' in sequence 0"),
        ("b-per I-per o", "Reading 'b-per' as 'B-per', 'o' as 'O'."),
        ("PER-B PER-I O", "of 'PER-B' in sequence 0"),
        ("B-X E-X U-X", "they follow none of the schemes"),
        ("H B E I S T", None),
        ("NOUN VERB O", None),
    ],
)
def test_tags_that_nearly_mark_spans_get_a_notice_with_the_cause(tags, cause):
    outputs = [tags.split()]
    notice = stray_tags(sequence_task(outputs, outputs, Options(), None)[0], outputs)
    assert cause in notice if cause else notice is None


def test_miss_weight_takes_the_type_of_a_span(fitted):
    def weights(miss_weight):
        options = dataclasses.replace(fitted.model_.recipe.options, miss_weight=miss_weight)
        recipe = dataclasses.replace(fitted.model_.recipe, options=options)
        return fitted.model_.task.structure(recipe.options).cost.miss_weight.tolist()

    assert fitted.model_.task.columns.names[4:7] == ("S-LOC", "B-PER", "I-PER")
    assert weights({"PER": 5}) == [1, 1, 1, 1, 1, 5, 5, 5, 5]
    assert weights({"PER": 5, "B-PER": 2}) == [1, 1, 1, 1, 1, 2, 5, 5, 2]
    with pytest.raises(ValueError, match="names 'ORG', which is not a label"):
        weights({"ORG": 5})


def test_item_sequences_of_crfsuite_are_their_dicts():
    items = list(map(pycrfsuite.ItemSequence, dicts(X)))
    tagger = SequenceTagger().fit(items, Y)
    assert tagger.predict(dicts(X)) == Y
    assert tagger.predict_single(items[0]) == Y[0]


def test_tags_that_are_numbers_take_their_names(fitted):
    names = ["O", "B-PER", "I-PER", "B-LOC", "I-LOC"]
    numbers = [np.array([*map(names.index, tags)]) for tags in Y]
    tagger = SequenceTagger(tag_names=names).fit(X, numbers)
    assert tagger.predict(NEW) == fitted.predict(NEW)
    assert tagger.score(X, numbers) == 1
    with pytest.raises(
        ValueError, match="sequence 0 has the tag -100, but tag_names covers 0 to 4"
    ):
        tagger.fit([["a"]], [[-100]])


def test_state_features_are_the_weights_and_are_computed_once(fitted):
    features, weights = fitted.state_features_, fitted.model_.learned.weights
    assert features is fitted.state_features_
    assert len(features) == np.count_nonzero(weights)
    x, _ = fitted.model_.task.features.transform([["Lima", "."]])
    own = {fitted.model_.task.featurizer.feature_names([column])[0]: column for column in x.indices}
    column = fitted.model_.task.columns.names.index("S-LOC")
    for name in ("bias", "lower[0]&lower[1]=lima|.", "suffix2[0]=ma"):
        assert features.get((name, "S-LOC"), 0) == weights[own[name], column]
