"""Chooses a bias for each label of a label vector, on development data."""

import dataclasses
from typing import Any

import numpy as np

from structjax.app.labels import metrics
from structjax.app.model.model import Model
from structjax.app.tasks.label_task import LabelTask
from structjax.app.tasks.labelled import Labelled
from structjax.app.tasks.task import Notice

_TRIED = np.array(sorted(np.arange(-8, 17) / 4, key=abs))  # In log odds. Ties go to the smaller.
_WIDTH = 0.5  # Scores are smoothed over so much bias, since few labels make them jump.
_TRUSTED = 30  # A label with so many gold rows gets half its own best bias, and half the common.


def check(model: Model, dev: Labelled | None) -> None:
    """Raises unless there will be biases to tune, and data to tune them on."""
    if not isinstance(model.task, LabelTask) or not model.task.may_abstain:
        raise ValueError("tune_biases is for rows that may have several labels")
    if dev is None:
        raise ValueError("tune_biases needs development data: give --dev, or X_dev and y_dev")


def tuned(model: Model, dev: Labelled, say: Notice) -> Model:
    """Returns the model with the biases that give the best mean of micro and macro F1."""
    model = dataclasses.replace(model, biases=None)
    scored, gold = model.score(dev.inputs, recall_bias=0), dev.outputs[:, : len(model.task.labels)]

    def predicted(biases: Any) -> np.ndarray:
        return dataclasses.replace(
            scored, bias=model.bias(0, biases + np.zeros(gold.shape[1]))
        ).best()

    def both(y: np.ndarray) -> list[float]:
        """Macro F1 is over the gold labels, or one stray prediction would move it much."""
        counts = np.array([gold * y, gold, y]).sum(axis=1)
        macro = metrics.f1(*counts).sum() / max(1, np.count_nonzero(counts[1]))
        return [float(metrics.f1(*counts.sum(axis=1))), float(macro)]

    tried = np.array([*map(predicted, _TRIED)])
    smooth = np.exp(-0.5 * ((_TRIED[:, None] - _TRIED) / _WIDTH) ** 2)
    smooth /= smooth.sum(axis=1, keepdims=True)
    common = _TRIED[(smooth @ np.array([*map(both, tried)]).mean(axis=1)).argmax()]
    support = gold.sum(axis=0)
    each = metrics.f1((tried * gold).sum(axis=1), support, tried.sum(axis=1))
    own = _TRIED[(smooth @ each).argmax(axis=0)]
    biases = common + (own - common) * support / (support + _TRUSTED)
    before, after = both(tried[0]), both(predicted(biases))
    if sum(after) <= sum(before):
        say("No biases do better than none on the development data.")
        return model
    say(
        f"On the development data, biases move micro F1 from {before[0]:.4f} to {after[0]:.4f}, "
        f"and the mean F1 of their labels from {before[1]:.4f} to {after[1]:.4f}."
    )
    return dataclasses.replace(model, biases=biases)
