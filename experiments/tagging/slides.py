"""The task of Altun et al. (2003): 300 sentences, a window of 3, degree 2, five folds.

Each model's settings are chosen on later sentences of the corpus, which no fold has.
"""

import functools
import pathlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from absl import flags

import structjax as sj
from experiments import binary, reporting, tuning
from experiments.baselines.crfsuite import Crfsuite
from experiments.baselines.hmm import HiddenMarkovModel
from experiments.corpora.conll import Tagged
from experiments.tagging.encoded import Encoded

_SENTENCES = flags.DEFINE_integer("sentences", 300, "Sentences to cross-validate on.", 5)
_SHUFFLE = flags.DEFINE_bool("shuffle_folds", True, "Whether folds are random, or contiguous.")

_FOLDS = 5
_SHOWN = 6  # Support sequences.
_DIAGONAL = 10  # The kernel's mean. At 1, counts of transitions dominate, and the SVM is slow.
_TOKEN = (
    "lower[0]",
    "shape[0]",
    *(f"{affix}{n}[0]" for affix in ("prefix", "suffix") for n in (1, 2, 3, 4)),
)

Tags = list[list[str]]


class _Fold(Encoded):
    """Training and test sentences, with each token's features beside those of its neighbours."""

    def __init__(self, train: Tagged, test: Tagged) -> None:
        super().__init__(train, test, _TOKEN, scheme="none")
        self.seen, self.held_out = train, test
        x, y, lengths = self.train
        self.train = sj.window(x, lengths, 1), y, lengths
        x, lengths = self.test
        self.test = sj.window(x, lengths, 1), lengths

    def trainer(self, learner: Any, offset: float) -> sj.Trainer:
        x, _, _ = self.train
        diagonal = np.mean((x.sum(axis=1) + offset) ** 2)
        kernel = sj.polynomial(2, offset=offset, scale=_DIAGONAL / diagonal)
        return sj.trainer(sj.chain(len(self.tags)), sj.kernel_scorer(kernel), learner)

    def fit_and_predict(self, trainer: sj.Trainer, **options: Any) -> Tags:
        state = sj.fit(trainer, *self.train, progress=False, **options)
        return self.named(sj.predict(trainer, state, *self.test))


def _hmm(data: _Fold, **settings: Any) -> Tags:
    return HiddenMarkovModel(data.seen, **settings).predict(data.held_out.sentences)


def _crfsuite(data: _Fold, c2: float) -> Tags:
    options = {"c2": c2, "feature.possible_states": True, "feature.possible_transitions": True}
    model = Crfsuite(*data.train, "lbfgs", options | {"max_iterations": 100})
    return data.named(model.predict(*data.test))


def _perceptron(data: _Fold, epochs: int, offset: float) -> Tags:
    return data.fit_and_predict(data.trainer(sj.perceptron(), offset), epochs=epochs)


def _hm_svm(data: _Fold, C: float, offset: float) -> Tags:
    return data.fit_and_predict(data.trainer(sj.svm_l1(C), offset), epochs=500)


_MODELS: dict[str, tuple[Callable[..., Tags], dict[str, tuple[float, ...]]]] = {
    "hmm": (_hmm, {"smoothing": (1.0, 0.1, 0.3, 3.0), "rare": (3, 1, 10)}),
    "crfsuite": (_crfsuite, {"c2": (0.1, 0.01, 1.0)}),
    "perceptron": (_perceptron, {"epochs": (40, 10, 20), "offset": (30.0, 3.0, 100.0)}),
    "hm_svm": (_hm_svm, {"C": (0.3, 0.1, 1.0), "offset": (30.0, 3.0, 100.0)}),
}


def _accuracy(model: Callable[..., Tags], folds: list[_Fold], settings: tuning.Settings) -> float:
    gold = [tags for fold in folds for tags in fold.gold]
    predicted = [tags for fold in folds for tags in model(fold, **settings)]
    return sj.sequence_scores(gold, predicted)["token_accuracy"]


def run(
    title: str, corpus: Tagged, published: Mapping[str, float], output_dir: pathlib.Path
) -> binary.Results:
    """Cross-validates the four models, draws their errors, and lists support sequences."""
    count = _SENTENCES.value
    if len(corpus.tags) < 4 * count:
        raise ValueError(f"--sentences={count} needs {4 * count} sentences, with those to tune on")
    order = np.random.default_rng(0).permutation(count) if _SHUFFLE.value else np.arange(count)
    folds = [
        _Fold(corpus.take(np.setdiff1d(order, held_out)), corpus.take(held_out))
        for held_out in np.array_split(order, _FOLDS)
    ]
    later, size = count + np.random.default_rng(0).permutation(3 * count), len(folds[0].seen.tags)
    dev = _Fold(corpus.take(later[:size]), corpus.take(later[size:]))
    errors, settings = {}, {}
    for name, (model, choices) in _MODELS.items():
        print(f"Searching the settings of {name}:", file=sys.stderr)
        settings[name], _ = tuning.coordinate_search(
            choices, functools.partial(_accuracy, model, [dev]), rounds=1
        )
        errors[name] = 1 - _accuracy(model, folds, settings[name])
    percent = {name: 100 * error for name, error in errors.items()}
    reporting.print_table(
        f"{title}: token error in percent, over {_FOLDS} folds of {count} sentences.",
        ["", "error", "published", "settings"],
        [[name, percent[name], published.get(name), settings[name]] for name in errors],
    )
    series = {"measured": percent} | ({"published": dict(published)} if published else {})
    reporting.bar_chart(output_dir / "error.png", title, "token error (%)", series)
    _print_support_sequences(folds[0], **settings["hm_svm"])
    return {"error": errors, "settings": settings}


def _print_support_sequences(data: _Fold, C: float, offset: float) -> None:
    """Prints the tags where a sentence's heaviest support sequences differ from its own."""
    trainer = data.trainer(sj.svm_l1(C, capacity=128), offset)
    state = sj.fit(trainer, *data.train, epochs=500, progress=False)
    _, _, lengths = data.train
    short = np.flatnonzero(lengths <= max(16, lengths.min())).tolist()
    supports = {index: sj.support_outputs(trainer, state, index) for index in short}
    index, support = max(supports.items(), key=lambda item: len(item[1].outputs))
    gold, alphas = data.seen.tags[index], support.multipliers[:_SHOWN]
    rivals = data.tags.decode(support.outputs[:_SHOWN].ravel(), [len(gold)] * len(alphas))
    reporting.print_table(
        f"The heaviest of one sentence's {len(support.outputs)} support sequences, headed by "
        f"their multipliers. The duality gap is {state.objective.gap:.4f}.",  # type: ignore[union-attr]
        ["", "gold", *(f"{alpha:.3f}" for alpha in alphas)],
        [
            [token[0], tag, *("" if rival[t] == tag else rival[t] for rival in rivals)]
            for t, (token, tag) in enumerate(zip(data.seen.sentences[index], gold, strict=True))
        ],
    )
