"""Takes models through the steps of the tutorial. All tests share its corpus, and so its shapes."""

import html.parser
import json
import pathlib
import re
import shlex
import shutil

import numpy as np
import pytest
from seqeval.metrics import classification_report
from sklearn.base import clone
from sklearn.metrics import precision_recall_fscore_support
from sklearn.metrics.pairwise import rbf_kernel

import structjax as sj
from structjax.app.io import files
from structjax.app.outputs.spans import read_spans
from tests import samples

DOCS = pathlib.Path(__file__).parents[3] / "docs"
(X, Y), (DEV_X, DEV_Y) = (sj.read(DOCS / f"tutorial/{part}.conll") for part in ("train", "dev"))


@pytest.fixture(scope="module")
def tagger():
    return sj.SequenceTagger().fit(X, Y)


@pytest.fixture(scope="module")
def classifier():
    return sj.LabelVectorClassifier().fit(*samples.table())


@pytest.fixture
def desk(folder, tagger):
    shutil.copytree(DOCS / "tutorial", folder, dirs_exist_ok=True)
    tagger.save("m")
    return folder


def test_the_tutorials_commands_run(run, desk):
    page = (DOCS / "tutorial.md").read_text("utf-8")
    blocks = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    commands = re.findall(r"^structjax (.*)", "".join(blocks).replace("\\\n", ""), re.MULTILINE)
    assert len(commands) > 10
    for command in commands:
        status, printed, messages = run(*shlex.split(command))
        assert status == 0, messages
        assert not command.startswith("explain") or printed.startswith("Nevodo")  # As discussed.
    models = (sj.load(f"{name}.npz") for name in ("first", "listed", "wider", "final"))
    scores = [str(round(100 * sj.span_scorer(model, DEV_X, DEV_Y))) for model in models]
    assert scores == re.findall(r">>> dev_f1.*\n(\d+)", page)
    assert (np.diff(np.int32(scores)) >= 5).all()


def test_own_features_are_used_and_functions_must_be_given_again(desk):
    features = {"size": len, "dotted": r".+\."}
    own = {"gazetteer": {"LOC": ["addis  ABABA"]}, "templates": "lower[-2]&lower[0]"}
    tagger = sj.SequenceTagger(word_features=features, **own).fit(X, Y)
    names = "\n".join(name for name, _ in tagger.state_features_)
    assert all(n in names for n in ("size[0]=4", "dotted[-1]=True", "[0]=E-LOC", "[-2]&lower[0]="))
    tagger.save("own")
    with pytest.raises(ValueError, match="functions size"):
        sj.load("own")
    again = sj.load("own", word_features=features)
    np.testing.assert_array_equal(again.compatibility(X, Y), tagger.compatibility(X, Y))


def test_names_that_never_match_get_a_notice(desk):
    (desk / "cities.json").write_text('["Oslo", "Porto Alegre"]')
    with pytest.warns(UserWarning, match="types cities, so"):
        sj.SequenceTagger(gazetteer=["names.tsv", "cities.json"]).fit(X, Y)


def test_each_labels_scores_are_those_of_peers(run, desk, tagger, classifier):
    scores = json.loads(run("evaluate", "--data=dev.conll", "--model=m", "--json")[1])
    peer = classification_report(DEV_Y, tagger.predict(DEV_X), output_dict=True)
    for label, own in scores["labels"].items():
        assert list(own.values()) == pytest.approx(list(peer[label].values()))
    assert scores["recall"] == pytest.approx(peer["micro avg"]["recall"])
    assert scores == tagger.evaluate(DEV_X, DEV_Y)
    x, y = samples.table(seed=1)[0], samples.table(seed=2)[1]
    found = [list(own.values()) for own in classifier.evaluate(x, y)["labels"].values()]
    peer = precision_recall_fscore_support(y, classifier.predict(x))
    np.testing.assert_allclose(np.transpose(found), peer)


def as_json(records):
    return "[\n" + ",\n".join(map(json.dumps, records)) + "\n]\n"


def annotated(words, tags):
    ends = np.cumsum([len(word) + 1 for word in ["", *words]]).tolist()
    spans = [[ends[start] - 1, ends[end] - 2, label] for start, end, label in read_spans(tags)]
    return {"text": " ".join(words), "label": spans}


TABLE = samples.csv_text(samples.table(seed=1)[0], samples.table(seed=2)[1])
ARFF = "@relation a:-C -3\n@attribute u numeric\n@attribute v numeric\n"
ARFF += "".join(f"@attribute {name} {{0,1}}\n" for name in ("east", "north", "same"))
FILES = {
    "a.conll": samples.column_text(DEV_X, DEV_Y),
    "a.json": as_json({"tokens": x, "tags": y} for x, y in zip(DEV_X, DEV_Y, strict=True)),
    "b.json": as_json(map(annotated, DEV_X, DEV_Y)),
    "a.csv": TABLE + "1,1,?,?,?\n",
    "a.arff": ARFF + "@data\n" + TABLE.partition("\n")[2],
}


@pytest.mark.parametrize("name", FILES)
def test_written_predictions_score_as_the_model_does_and_the_neediest_are_a_file(run, desk, name):
    (desk / name).write_text(FILES[name])
    if name.endswith(("csv", "arff")):
        run("train", "--data=table.csv", "--model=m")
    data, out = f"--data={name}", f"out.{name}"
    run("predict", data, "--model=m", f"--output={out}", "--confidence", "--nbest=2")
    expected = json.loads(run("evaluate", data, "--model=m", "--json", "--report=r.html")[1])
    for flags in ([], [data]):
        found = json.loads(run("evaluate", *flags, f"--predictions={out}", "--json")[1])
        assert (found["labels"], found.get("errors")) == (
            expected["labels"],
            expected.get("errors"),
        )
    run("predict", data, "--model=m", f"--output={out}", "--uncertain=5")
    inputs, picked = sj.read(name)[0], sj.read(out)[0]
    assert len(picked) == 5
    if name != "b.json":
        expected = [inputs[place] for place in sorted(sj.load("m").uncertain(inputs, 5))]
        np.testing.assert_equal(list(picked), expected)


def test_the_neediest_of_many_near_ties_are_those_with_most_doubt(
    run, desk, classifier, monkeypatch
):
    x = np.array([0.1, 0.1]) + np.linspace(0, 1e-4, 120)[:, None]
    sure = classifier.predict_proba(x).astype(float)
    expected = np.argsort(-(sure * (1 - sure)).sum(axis=1), kind="stable")[:30]
    assert classifier.uncertain(x, 30).tolist() == expected.tolist()
    (desk / "a").write_text("Xa\n\nXa\n\nXb\n\nXc\n")  # The model knows none of these words.
    monkeypatch.setattr(files, "BATCH_TOKENS", 1)  # Each file is then a batch of its own.
    output = run("predict", "--data=a", "--data=a", "--model=m", "--uncertain=3")[1]
    assert output.split()[::2] == ["Xa", "Xb", "Xc"]


def test_two_files_of_predictions_in_different_orders_are_not_compared(run, folder):
    (folder / "a.csv").write_text("text,label,predicted_label\ngo,a,a\nstop,b,a\n")
    (folder / "b.csv").write_text("text,label,predicted_label\nstop,b,b\ngo,a,a\n")
    assert run("evaluate", "--predictions=a.csv", "--predictions=a.csv")[0] == 0
    assert "same order" in run("evaluate", "--predictions=a.csv", "--predictions=b.csv")[2]


def test_gold_spans_of_a_text_do_not_follow_the_models_cuts(run, desk):
    text = "Prices rose in Oslo-Lima. We wrote about Yahoo! Spain today."
    spans = [[15, 19, "LOC"], [20, 24, "LOC"], [41, 53, "ORG"]]
    (desk / "a.jsonl").write_text(json.dumps({"text": text, "label": spans}))
    _, output, messages = run("evaluate", "--data=a.jsonl", "--model=m", "--json", "--report=r")
    run("predict", "--data=a.jsonl", "--model=m", "--output=b.jsonl")
    labels = json.loads(output)["labels"]
    assert (labels["LOC"]["support"], labels["ORG"]["support"]) == (2, 1)
    assert labels == json.loads(run("evaluate", "--predictions=b.jsonl", "--json")[1])["labels"]
    assert "widened" not in messages


def test_markup_in_a_token_or_a_label_stays_text(run, desk):
    word, label = "<script>alert(1)</script>", '"><img/src=x>'
    (desk / "<i>.conll").write_text(f"{word} B-{label} O\nLima B-LOC B-{label}\nx O O\n")
    assert run("evaluate", "--predictions=<i>.conll", "--report=r.html")[0] == 0
    tags, texts, parser = set(), [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed((desk / "r.html").read_text("utf-8"))
    assert {word, label, "<i>.conll"} <= set(map(str.strip, texts))
    assert "mark" in tags
    assert not tags & {"script", "img", "i"}


def test_reasons_are_the_terms_of_the_lead(tagger, classifier):
    (own,) = tagger.explain([["Norvik"]], token=0)
    weights = tagger.state_features_
    factor = tagger.model_.recipe.scaling.factor
    for reason in own["reasons"]:
        label, rival = (weights.get((reason["feature"], own[k]), 0) for k in ("label", "rival"))
        assert reason["weight"] == pytest.approx(factor * (label - rival), 1e-4)
    x, _ = samples.table()
    own, *_ = classifier.explain([[1.0, 1.0]], X_train=x)
    model = classifier.model_
    rows = model.recipe.matrix(model.task, model.sites(np.vstack([[1.0, 1.0], x])))
    similar = rbf_kernel(rows[:1], rows[1:], 0.5 / classifier.options_["bandwidth"] ** 2)[0]
    for reason in own["reasons"]:
        row = abs(model.learned.support - rows[1 + reason["example"]]).sum(axis=1).argmin()
        weight = model.learned.weights[row, own["label"]] * similar[reason["example"]]
        assert reason["weight"] == pytest.approx(weight, 1e-3)


def test_recall_bias_moves_the_number_of_answers_and_is_saved(run, desk, classifier):
    tagger, x = sj.load("m"), samples.table(seed=1)[0]
    sure, spans, labels = tagger.predict_marginals(DEV_X), [], []
    for bias in (-6, 6, 0):
        spans.append(
            sum(map(len, map(read_spans, tagger.set_params(recall_bias=bias).predict(DEV_X))))
        )
        labels.append(classifier.set_params(recall_bias=bias).predict(x).sum())
    assert spans[0] < spans[2] < spans[1]
    assert labels[0] < labels[2] < labels[1]
    tagger.set_params(recall_bias={"ORG": -1000}).save("m")
    assert tagger.predict_marginals(DEV_X) == sure
    assert "ORG" not in run("predict", "--data=news.txt", "--model=m")[1]
    assert "ORG" in run("predict", "--data=news.txt", "--model=m", "--recall_bias=0")[1]


def test_known_tags_are_kept_and_init_learns_without_forgetting(run, desk):
    (desk / "a").write_text("Prices ?\nrose ?\nin ?\nOslo B-PER\n. ?\n")
    assert run("predict", "--data=a", "--model=m", "--unknown=?")[1].split()[2::3] == [
        *"OOO",
        "B-PER",
        "O",
    ]
    assert run("train", "--data=partly.conll", "--unknown=?", "--init=m", "--model=n")[0] == 0
    before, after, (x, y) = sj.load("m"), sj.load("n"), sj.read("partly.conll")
    assert "?" not in after.classes_
    assert after.score(x, y) > before.set_params(unknown="?").score(x, y)
    assert after.score(X, Y) > 0.95


def test_an_estimator_keeps_the_options_of_init_and_its_file_does_not_name_it(desk):
    sj.SequenceTagger(unknown="?", recall_bias=-1000).fit(X, Y).save("m")
    more = sj.SequenceTagger(init="m").fit(X, Y)
    assert more.predict([["to", "Oslo"]], known=[["O", "?"]]) == [["O", "O"]]
    for fitted in (more, clone(more).partial_fit(X, Y).partial_fit(X, Y)):
        fitted.save("m")
        again = sj.load("m")
        assert (again.unknown, again.recall_bias, again.init) == ("?", -1000, None)


@pytest.mark.parametrize("option", ["tune", "tune_biases"])
def test_tuning_finds_labels_that_training_left_out(folder, option):
    (x, y), (dev_x, dev_y) = samples.table(), samples.table(seed=1)
    lazy = y * (np.random.default_rng(0).random(y.shape) < 0.5)
    usual = sj.LabelVectorClassifier(kernel="rbf").fit(x, lazy, X_dev=dev_x, y_dev=dev_y)
    clone(usual).set_params(**{option: True}).fit(x, lazy, X_dev=dev_x, y_dev=dev_y).save("m")
    lead = sj.load("m").evaluate(*samples.table(seed=2), against=usual)["comparison"]
    assert lead["interval"][0] > 0


def test_tune_tries_only_open_options_and_keeps_defaults_that_do_not_lose(classifier):
    x, y = samples.table()
    tuned = sj.LabelVectorClassifier(tune=True, kernel="rbf", find_rules=True)
    tuned.fit(x, y, X_dev=x, y_dev=y)
    tried = {name for trial in tuned.trials_ for name in trial["options"]}
    assert tried == {"C", "bandwidth", "miss_weight"}
    assert all(tuned.options_[name] == classifier.options_[name] for name in tried)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("evaluate --data=dev.conll --model=m --report=train.conll", "not a structjax report"),
        ("evaluate --predictions=dev.conll", "no gold labels"),
        ("evaluate --predictions=dev.conll --data=train.conll", "150 predictions, for 80"),
        ("explain --data=dev.conll --model=m --example=150", "the data have 150"),
        ("predict --data=dev.conll --model=m --recall_bias=nan", "recall_bias must be"),
        ("train --data=dev.conll --model=n --init=m --kernel=rbf", "has settled kernel"),
        ("train --data=dev.conll --model=n --init=m --gazetteer=names.tsv", "these names differ"),
        ("train --data=dev.conll --model=n --gazetteer=train.conll", "line 1: expected a name"),
        ("train --data=dev.conll --model=n --word_features=a=(", "no regular expression"),
        ("train --data=table.csv --model=n --tune_biases", "needs development data"),
    ],
)
def test_a_failure_names_its_cause(run, desk, words, message):
    status, output, messages = run(*words.split())
    assert (status, output) == (1, "")
    assert message in messages.splitlines()[-1]
