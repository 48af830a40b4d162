"""Span F1 on a whole corpus, with the default templates and no outside data."""

import functools
import sys
from collections.abc import Mapping, Sequence

import jax

import structjax as sj
from experiments import binary, reporting, tuning
from experiments.baselines.crfsuite import Crfsuite
from experiments.corpora.conll import Tagged
from experiments.stopwatch import timed
from experiments.tagging.encoded import Encoded

# The settings that a search leaves as they are, unless it is given other values to try.
_DEFAULTS = {"window": (2,), "span_weight": (1.0,)}


def _encoded(train: Tagged, test: Tagged, window: int) -> Encoded:
    templates = sj.default_templates(columns=len(train.sentences[0][0]), window=window)
    return Encoded(train, test, templates)


def _structjax(data: Encoded, settings: tuning.Settings) -> tuple[float, float]:
    """Returns the span F1, and the seconds that training took."""
    weights = [1.0 if tag == "O" else settings["span_weight"] for tag in data.tags.tags]
    cost = sj.hamming_cost(miss_weight=weights)
    chain = sj.chain(len(data.tags), allowed=data.tags.allowed, cost=cost)
    trainer = sj.trainer(chain, sj.linear_scorer(), sj.pa1(settings["C"]))
    state, seconds = timed(lambda: sj.fit(trainer, *data.train, epochs=settings["epochs"]))
    return data.span_f1(sj.predict(trainer, state, *data.test)), seconds


def _crfsuite(data: Encoded) -> tuple[float, float]:
    """Returns the span F1, and the seconds that training took."""
    options = {"feature.possible_states": True, "feature.possible_transitions": True}
    model = Crfsuite(*data.train, "pa", options | {"max_iterations": 20})
    return data.span_f1(model.predict(*data.test)), model.train_seconds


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
    dev = functools.cache(functools.partial(_encoded, *tuning_split))
    settings, _ = tuning.coordinate_search(
        {**_DEFAULTS, **choices}, lambda s: _structjax(dev(s["window"]), s)[0], rounds=1
    )
    data = _encoded(train, test, settings["window"])
    jax.clear_caches()  # So that the time below counts compilation.
    ours, our_seconds = _structjax(data, settings)
    theirs, their_seconds = _crfsuite(data)
    rows = [
        [f"linear PA-I, {settings}", 100 * ours, our_seconds],
        ["CRFsuite's PA, 20 epochs", 100 * theirs, their_seconds],
    ]
    reporting.print_table(
        f"{title}. Both have the same features and IOBES tags.",
        ["", "span F1", "seconds"],
        [*rows, *([name, score, None] for name, score in published.items())],
    )
    return {"span_f1": {"structjax": ours, "crfsuite": theirs}, "settings": settings}
