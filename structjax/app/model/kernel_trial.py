"""Lets a held-out sample decide between the linear and the RBF kernel.

The trial fits a soft-margin SVM for each label, in NumPy. Training the two real models would spend
seconds on compiling, which for a small table is many times the training itself.
"""

import numpy as np

from structjax.app.scores.counts import f1
from structjax.core.matrices import HostMatrix

LEAST_ROWS = 150  # With fewer, a held-out third tells too little.
_SAMPLE_SHARE, _SMALL_SAMPLE, _LARGE_SAMPLE = 1 / 8, 900, 3000
_LABELS = 64  # The most frequent ones stand for all.
_STEPS, _C, _BIAS = 60, 5.0, 0.25
_NOISE = 0.25  # Over the root of the held-out rows, this is the lead in F1 that may be chance.


def sample_size(rows: int) -> int:
    """Returns how many of the training rows to try the kernels on."""
    return min(rows, int(np.clip(rows * _SAMPLE_SHARE, _SMALL_SAMPLE, _LARGE_SAMPLE)))


def linear_wins(x: HostMatrix, y: np.ndarray, bandwidth: float) -> bool:
    """Returns whether a linear model beats the RBF kernel by more than chance.

    Args:
      x: A sample of the scaled rows. The last third is held out.
      y: Which labels each row has.
      bandwidth: Of the RBF kernel.
    """
    has_classes = (y.sum(axis=1) == 1).all()
    y, cut = y[:, np.argsort(-y.sum(axis=0), kind="stable")[:_LABELS]] > 0, 2 * len(y) // 3
    x = x.astype(np.float32)
    dots, norms = x @ x[:cut].T, (x * x).sum(axis=1)
    dots = dots if isinstance(dots, np.ndarray) else dots.toarray()

    def held_out_f1(gram: np.ndarray) -> float:
        scores = gram[cut:] @ _coefficients(gram[:cut], 2 * y[:cut].astype(np.float32) - 1)
        predicted = scores == scores.max(axis=1, keepdims=True) if has_classes else scores > 0
        return float(f1((predicted & y[cut:]).sum(), y[cut:].sum(), predicted.sum()))

    linear = held_out_f1(dots / (norms.mean() or 1) + _BIAS)
    rbf = held_out_f1(np.exp((2 * dots - norms[:, None] - norms[:cut]) / (2 * bandwidth**2)))
    return linear > rbf + _NOISE / (len(y) - cut) ** 0.5


def _coefficients(gram: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Returns each label's SVM, by accelerated projected gradient ascent on its dual."""
    direction = np.random.default_rng(0).random(len(gram), np.float32)
    for _ in range(10):  # The power method finds the curvature, which bounds the step.
        direction = gram @ (direction / np.linalg.norm(direction))
    step = 0.9 / np.linalg.norm(direction)
    alpha = ahead = np.zeros_like(signs)
    for number in range(_STEPS):
        gradient = 1 - signs * (gram @ (ahead * signs))
        alpha, before = (ahead + step * gradient).clip(0, _C), alpha
        ahead = alpha + number / (number + 3) * (alpha - before)
    return alpha * signs
