"""Scores predictions against gold outputs, on the host."""

import numpy as np
from numpy.typing import ArrayLike


def f1(hits: ArrayLike, gold: ArrayLike, predicted: ArrayLike) -> np.ndarray:
    """Returns `2 hits / (gold + predicted)` from counts, and 0 where there is nothing to find."""
    return 2 * np.asarray(hits) / np.maximum(np.add(gold, predicted), 1)


def label_scores(gold: ArrayLike, predicted: ArrayLike) -> dict[str, float]:
    """Returns the usual scores of two 0/1 matrices of shape `[examples, labels]`.

    >>> label_scores([[1, 0], [1, 1]], [[1, 0], [0, 1]])["micro_f1"]
    0.8
    """
    gold, predicted = np.asarray(gold), np.asarray(predicted)
    if gold.ndim != 2 or gold.shape != predicted.shape or not gold.size:
        raise ValueError(
            "gold and predicted must have one shape [examples, labels] and not be empty, "
            f"got {gold.shape} and {predicted.shape}"
        )
    for name, labels in (("gold", gold), ("predicted", predicted)):
        if not np.isin(labels, (0, 1)).all():
            raise ValueError(f"{name} must hold only 0 and 1")
    counts = np.array([gold * predicted, gold, predicted]).sum(axis=1)
    return {
        "examples": len(gold),
        "hamming_loss": float((gold != predicted).mean()),
        "exact_match": float((gold == predicted).all(axis=1).mean()),
        "micro_f1": float(f1(*counts.sum(axis=1))),
        "macro_f1": float(f1(*counts).mean()),
    }
