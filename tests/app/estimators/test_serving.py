"""Models answer in forked workers and in threads, and compile nothing once they are warm."""

import concurrent.futures
import functools
import json
import pathlib
import zlib

import jax
import numpy as np
import pytest
import scipy.sparse

import structjax as sj
from tests import chats, samples
from tests.forks import in_fork
from tests.helpers import compilations, run_python, sampled

SAVED = pathlib.Path(__file__).parents[1] / "model" / "saved"
WORDS = ["Ana", "ama", "Lima", "y", "San", "José", "visitó", "Quito", "."]
VOCABULARY = [f"w{number}" for number in range(3000)]
LONGEST = 70


def embed(sequences):
    codes = [[zlib.crc32(word.encode()) for word in words] for words in sequences]
    return [np.sin(np.outer(each, [1, 2, 3])) for each in codes]


def rows(count, length):
    return samples.table(count)[0]


def sparse_rows(count, length):
    return scipy.sparse.random_array((count, 3000), density=length**2 / 5000, rng=length).tocsr()


def texts(count, length):
    return [" ".join(VOCABULARY[first % 300 :][: length**2 // 2]) for first in range(count)]


def sentences(count, length):
    return [np.resize(np.roll(WORDS, shift), length).tolist() for shift in range(count)]


def tagged(count, length):
    words = [("a", "D"), ("fox", "N"), *[("hid", "V")] * length]
    return [words[: max(3, length)]] * count


def single_words(count, length):
    return [words[:length] for words in tagged(count, length)]


def utterances(count, length):
    said = chats.chat("", 0) * length
    return [
        row | {"conversation": f"c{number}", "id": f"m{place}", "time": place}
        for number in range(count)
        for place, row in enumerate(said[:length])
    ]


def classifier(inputs, **options):
    """Returns a model whose training rows are far shorter than the longest requests."""
    return sj.LabelVectorClassifier(kernel="rbf", **options).fit(inputs, np.arange(300) % 3)


TREE = "(S (NP (D a) (N fox)) (VP (V hid)))"
ARCS = [(2, "det"), (3, "nsubj"), (0, "root")]
# For each kind of model, its requests, and a released file or the way to train it.
KINDS = {
    "dense": (rows, "version_2_table"),
    "sparse with a budget": (sparse_rows, lambda: classifier(sparse_rows(300, 4), budget=32)),
    "texts with landmarks": (texts, lambda: classifier(texts(300, 3), landmarks=32)),
    "kernel tagger": (
        sentences,
        lambda: sj.SequenceTagger(kernel="polynomial").fit(*samples.sentences()),
    ),
    "tagger with embeddings": (
        sentences,
        lambda: sj.SequenceTagger(embeddings=embed).fit(*samples.sentences()),
    ),
    "spans": (sentences, "version_2_spans"),
    "trees": (tagged, "version_1_tree"),
    "trees with embeddings": (
        tagged,
        lambda: sj.TreeParser(embeddings=embed).fit(tagged(1, 3), [TREE]),
    ),
    "dependencies": (single_words, "version_2_dependency"),
    "dependencies with embeddings": (
        single_words,
        lambda: sj.DependencyParser(embeddings=embed).fit(tagged(1, 3), [ARCS]),
    ),
    "conversations": (utterances, "version_3_conversation"),
}


def answers(model, x):
    """Returns the predictions, once their probabilities have been computed too."""
    if isinstance(model, sj.ConversationTagger):
        return [row["predicted_reply_to"] for row in model.predict(x, confidence=True)]
    model.predict_marginals(x)
    return json.loads(json.dumps(model.predict(x), default=np.ndarray.tolist))


def in_new_process(function, *arguments):
    """Returns the result of one of this file's functions in a process that has not run JAX."""
    call = f"{function.__name__}(*{arguments!r})"
    script = f"from tests.app.estimators.test_serving import *; print(json.dumps({call}))"
    return json.loads(run_python(script))


def load(kind, path):
    return sj.load(path, embeddings=embed if "embeddings" in kind else None)


def serve_in_a_worker(kind, path):
    model, request = load(kind, path), KINDS[kind][0]

    def work():
        model.warm_up(LONGEST)
        with compilations() as programs:
            for size in [(1, 1), (1, 9), (3, 20), (2, 40), (1, LONGEST), (70, 3), (2500, 1)]:
                answers(model, request(*size))
            if request in (sentences, tagged, single_words):
                answers(model, []), answers(model, [[]])
        return {"compiled": programs, "answers": answers(model, request(3, 9))}

    return in_fork(work, seconds=300)


@pytest.mark.filterwarnings("ignore:The (grammar cannot cover|sentences lack)")
@pytest.mark.parametrize("kind", sampled(KINDS, "dense"))
def test_a_model_that_is_loaded_before_a_fork_compiles_nothing_after_warm_up(kind, tmp_path):
    request, source = KINDS[kind]
    path = str(tmp_path / "m" if callable(source) else SAVED / f"{source}.npz")
    if callable(source):
        source().save(path)
    found = in_new_process(serve_in_a_worker, kind, path)
    assert found == {"compiled": [], "answers": answers(load(kind, path), request(3, 9))}


def work_after_jax_has_run():
    tagger, texts = (sj.load(SAVED / f"version_{name}.npz") for name in ("1_words", "2_texts"))
    kernel, parser = (sj.load(SAVED / f"version_2_{name}.npz") for name in ("table", "dependency"))
    x, y = samples.table()

    def linear():
        return [answers(tagger.warm_up(), sentences(2, 5)), answers(texts.warm_up(), ["rain"])]

    expected, before_jax = linear(), in_fork(linear)
    trainer = sj.trainer(sj.label_vector(3), sj.kernel_scorer(sj.rbf()), sj.pa1())
    state = trainer.init(x[0])
    kernel.predict(x)
    refused = [
        lambda: kernel.predict(x),
        lambda: in_fork(lambda: kernel.predict(x)),
        lambda: sj.load(SAVED / "version_2_table.npz").predict(x),
        lambda: sj.load(SAVED / "version_2_dependency.npz").warm_up(),
        lambda: parser.predict(tagged(1, 3)),
        lambda: parser.partial_fit(tagged(1, 3), [ARCS]),
        lambda: kernel.compress(2),
        lambda: kernel.partial_fit(x, y),
        lambda: tagger.predict_nbest(sentences(1, 3), 2),
        lambda: tagger.fit(*samples.sentences()),
        lambda: sj.fit(trainer, x, y),
        lambda: sj.fit(trainer, x, y, state=state),
        lambda: sj.predict(trainer, state, x),
    ]
    return [expected, before_jax, in_fork(linear)], list(map(in_fork, refused))


def test_after_jax_has_run_a_child_answers_if_its_model_is_linear_and_else_says_what_to_do():
    (expected, *found), errors = in_new_process(work_after_jax_has_run)
    assert found == [expected, expected]
    assert expected[1] == [[0, 0, 1]]
    assert len(set(errors)) == 1
    assert "call warm_up or predict in each worker" in errors[0]


def fit_after_only_jax_has_run():
    jax.numpy.ones(3).sum().block_until_ready()
    return in_fork(lambda: sj.LabelVectorClassifier().fit(*samples.table()))


@pytest.mark.slow
def test_a_fork_is_noticed_before_any_of_the_library_is_used():
    assert "this process was forked" in in_new_process(fit_after_only_jax_has_run)


@pytest.mark.parametrize(
    ("name", "request_"),
    [("1_words", sentences), ("2_table", rows), ("2_texts", texts), ("2_spans", sentences)],
)
def test_threads_that_share_a_new_model_get_the_answers_of_one(name, request_):
    shared, alone = (sj.load(SAVED / f"version_{name}.npz") for _ in range(2))
    requests = [request_(1 + number % 5, 1 + number % 7) for number in range(40)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = list(pool.map(functools.partial(answers, shared), requests))
    assert found == [answers(alone, x) for x in requests]


@pytest.mark.parametrize("name", ["1_dicts", "1_table", "1_matrix", "3_hierarchy"])
def test_warm_up_needs_no_input_and_changes_no_answer(name):
    case = json.loads((SAVED / f"version_{name}.json").read_text("utf-8"))
    model = sj.load(SAVED / f"version_{name}.npz")
    assert model.warm_up() is model
    assert answers(model, case["x"]) == case["y"]


def test_warm_up_refuses_a_length_that_is_none_and_a_model_that_is_not_fitted():
    with pytest.raises(ValueError, match="longest"):
        sj.load(SAVED / "version_1_words.npz").warm_up(0)
    with pytest.raises(ValueError, match="not fitted"):
        sj.SequenceTagger().warm_up()
