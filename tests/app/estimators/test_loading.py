"""A linear model answers without JAX or scikit-learn, and is a whole estimator all the same."""

import copy
import json
import pickle
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

import structjax as sj
from tests import samples
from tests.helpers import run_python

ANSWERS = """
import structjax as sj

tagger, texts, table = (sj.load(f"{folder}/{name}") for name in ("tagger", "texts", "table"))
sentence = ["Eva", "ama", "San", "José"]
answers = [
    tagger.predict([sentence]),
    tagger.predict([sentence], known=[["O", None, None, None]]),
    tagger.predict_marginals([sentence]),
    tagger.predict_spans(["Eva ama San José."], confidence=True),
    texts.predict(["Eva ama Lima"]).tolist(),
    texts.predict_proba(["Eva ama Lima"]).tolist(),
    table.predict([[1.0, -2.0]]).tolist(),
    table.predict_proba([[1.0, -2.0]]).tolist(),
]
"""
COMMAND = """
import json, sys
from structjax.app.cli import main

for name in ("tagger", "texts"):
    flags = f"--model={folder}/{name}", f"--data={folder}/{name}.txt", f"--output={folder}/{name}.o"
    assert main.run(main.parse(["predict", "--confidence", *flags])) == 0
print(json.dumps([answers, sorted({"jax", "sklearn"} & set(sys.modules))]))
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, (x, y) = tmp_path_factory.mktemp("models"), samples.sentences()
    sj.SequenceTagger().fit(x, y).save(folder / "tagger")
    texts, classes = list(map(" ".join, x)), [str("Lima" in words) for words in x]
    sj.LabelVectorClassifier(kernel="linear").fit(texts, classes).save(folder / "texts")
    sj.LabelVectorClassifier(kernel="linear").fit(*samples.table()).save(folder / "table")
    (folder / "tagger.txt").write_text(samples.column_text(x[:2], y[:2]), "utf-8")
    (folder / "texts.txt").write_text("text\nEva ama Lima\nAna ama Quito\n", "utf-8")
    return folder


@pytest.fixture
def unfinished(folder, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, sj.LabelVectorClassifier.__module__)
        return sj.load(folder / "table")


def test_a_new_process_gives_the_same_answers_without_jax_or_scikit_learn(folder):
    answers, imported = json.loads(run_python(f"folder = {str(folder)!r}" + ANSWERS + COMMAND))
    exec(ANSWERS, here := {"folder": folder})
    assert imported == []
    assert answers == here["answers"]
    assert answers[0] == [["B-PER", "O", "B-LOC", "I-LOC"]]
    assert "True" in (folder / "texts.o").read_text("utf-8")


@pytest.mark.parametrize(
    "use",
    [
        lambda model: isinstance(model, sj.LabelVectorClassifier),
        is_classifier,
        repr,
        dir,
        lambda model: model.get_params(),
        lambda model: clone(model).get_params(),
        lambda model: type(model)(**model.get_params()).get_params(),
        lambda model: type(copy.copy(model)),
        lambda model: type(copy.deepcopy(model)),
        lambda model: pickle.loads(pickle.dumps(model)).predict([[1, 1]]).tolist(),
        lambda model: model.set_params(recall_bias=9).predict([[-1, -1]]).tolist(),
        lambda model: model.partial_fit(*samples.table()).predict([[1, 1]]).tolist(),
        lambda model: hasattr(model, "feature_names_in_"),
    ],
)
def test_what_load_returns_without_scikit_learn_serves_as_the_estimator(folder, use, unfinished):
    whole = sj.load(folder / "table")
    assert type(unfinished) is not type(whole)
    assert use(unfinished) == use(whole)


def test_a_thread_goes_on_although_another_has_just_finished_the_estimator(unfinished):
    begun, kind = unfinished.__repr__, vars(type(unfinished))["__class__"]
    shown = repr(unfinished)
    assert begun() == shown
    assert kind.fget(unfinished) is sj.LabelVectorClassifier


@pytest.mark.parametrize("x", [[], [[]], [1.0, 2.0], [[1.0, 2.0], [1.0]], np.zeros((1, 2, 2))])
def test_what_is_no_matrix_is_refused(folder, x):
    with pytest.raises(ValueError, match=r"2D|feature|shape|dim"):
        sj.load(folder / "table").predict(x)
