"""Span F1 on a whole corpus, with the default templates and no outside data."""

import functools
import sys
import time
from collections.abc import Mapping, Sequence

import jax
import numpy as np

import structjax as sj
from experiments import binary, reporting, tuning
from experiments.baselines.crfsuite import Crfsuite
from experiments.corpora.conll import Tagged

# The settings that a search leaves as they are, unless it is given other values to try.
_DEFAULTS = {"window": (2,), "span_weight": (1.0,)}


class _Task:
    """One set of sentences to train on, and one to score."""

    def __init__(self, train: Tagged, test: Tagged, window: int) -> None:
        self.tags, self.gold = sj.tag_set(train.tags), test.tags
        templates = sj.default_templates(columns=len(train.sentences[0][0]), window=window)
        features = sj.text_features(train.sentences, templates)
        x, lengths = features.transform(train.sentences)
        self.train = x, self.tags.encode(train.tags), lengths
        self.test = features.transform(test.sentences)

    def span_f1(self, predicted: np.ndarray) -> float:
        return sj.sequence_scores(self.gold, self.tags.decode(predicted, self.test[1]))["span_f1"]

    def structjax(self, settings: tuning.Settings) -> dict[str, float]:
        weights = [1.0 if tag == "O" else settings["span_weight"] for tag in self.tags.tags]
        cost = sj.hamming_cost(miss_weight=weights)
        chain = sj.chain(len(self.tags), allowed=self.tags.allowed, cost=cost)
        trainer = sj.trainer(chain, sj.linear_scorer(), sj.pa1(settings["C"]))
        began = time.perf_counter()
        state = jax.block_until_ready(sj.fit(trainer, *self.train, epochs=settings["epochs"]))
        seconds = time.perf_counter() - began
        return {
            "span_f1": self.span_f1(sj.predict(trainer, state, *self.test)),
            "train_seconds": seconds,
        }

    def crfsuite(self) -> dict[str, float]:
        options = {"feature.possible_states": True, "feature.possible_transitions": True}
        model = Crfsuite(*self.train, "pa", options | {"max_iterations": 20})
        return {
            "span_f1": self.span_f1(model.predict(*self.test)),
            "train_seconds": model.train_seconds,
        }


def run(
    title: str,
    tuning_split: tuple[Tagged, Tagged],
    train: Tagged,
    test: Tagged,
    choices: Mapping[str, Sequence[float]],
    published: Mapping[str, float],
) -> binary.Results:
    """Chooses settings on `tuning_split`, then trains on `train` and scores `test` once."""
    print("Searching the settings on the development sentences:", file=sys.stderr)
    dev = functools.cache(functools.partial(_Task, *tuning_split))
    settings, _ = tuning.coordinate_search(
        {**_DEFAULTS, **choices}, lambda s: dev(s["window"]).structjax(s)["span_f1"], rounds=1
    )
    task = _Task(train, test, settings["window"])
    jax.clear_caches()  # So that the time below counts compilation.
    results = {"structjax": task.structjax(settings), "crfsuite": task.crfsuite()}
    names = {"structjax": f"linear PA-I, {settings}", "crfsuite": "CRFsuite's PA, 20 epochs"}
    rows = [
        [names[name], 100 * found["span_f1"], found["train_seconds"]]
        for name, found in results.items()
    ]
    reporting.print_table(
        f"{title}. Both have the same features and IOBES tags.",
        ["", "span F1", "seconds"],
        [*rows, *([name, score, None] for name, score in published.items())],
    )
    return {
        "span_f1": {name: found["span_f1"] for name, found in results.items()},
        "settings": settings,
    }
