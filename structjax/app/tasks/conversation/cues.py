"""Sums an utterance's many words up in a few numbers, which a kernel can combine with its links'.

Each cue is a ridge regression from the utterance's features to something that the annotation
says of it, such as that it starts a thread, is answered, or has a label. So words such as greetings
and thanks get their meaning from the data, in any language. Training sees the cues of models that
have not seen the utterance (Wolpert 1992, Stacked Generalization).
"""

import dataclasses

import numpy as np
import scipy

from structjax.core.matrices import HostMatrix

FOLDS = 4

_PENALTY, _STEPS = 2.0, 12


@dataclasses.dataclass(frozen=True)
class Cues:
    """The regressions.

    Attributes:
      names: What each predicts.
      weights: `[features, cues]`.
    """

    names: tuple[str, ...]
    weights: np.ndarray

    def __call__(self, x: HostMatrix) -> np.ndarray:
        """Returns the cues of some utterances."""
        return x @ self.weights


def fitted(
    x: HostMatrix, targets: dict[str, np.ndarray], folds: np.ndarray
) -> tuple[Cues, np.ndarray]:
    """Returns the cues, and their values at each row by the regressions without that row's fold.

    Args:
      x: `[utterances, features]`.
      targets: By name, a number for each row, or NaN where it is not known.
      folds: Each row's fold, from 0 up to `FOLDS`.
    """
    x, y = scipy.sparse.csr_array(x, dtype=np.float32), np.array([*targets.values()], np.float32).T
    is_known = ~np.isnan(y)
    means = np.nansum(y, axis=0) / is_known.sum(axis=0).clip(1)
    y = np.where(is_known, y - means, 0).astype(np.float32)
    weights, held_out = np.zeros((x.shape[1], y.shape[1]), np.float32), np.zeros_like(y)
    for fold in range(FOLDS):
        rows = np.flatnonzero((folds != fold) & is_known.any(axis=1))
        found = _ridge(x[rows], y[rows], is_known[rows])
        held_out[folds == fold] = x[np.flatnonzero(folds == fold)] @ found
        weights += found / FOLDS
    return Cues(tuple(targets), weights), held_out


def _ridge(x: scipy.sparse.csr_array, y: np.ndarray, is_known: np.ndarray) -> np.ndarray:
    """Solves `(x^T x + penalty) w = x^T y` on each column's known rows, by conjugate gradients."""
    transposed, tiny = x.T, np.finfo(np.float32).tiny
    diagonal = x.multiply(x).sum(axis=0)[:, None] + _PENALTY
    residual = transposed @ y
    weights, direction = np.zeros_like(residual), residual / diagonal
    size = (residual * direction).sum(axis=0)
    for _ in range(_STEPS):
        image = transposed @ (x @ direction * is_known) + _PENALTY * direction
        step = size / ((direction * image).sum(axis=0) + tiny)
        weights += step * direction
        residual -= step * image
        scaled, before = residual / diagonal, size
        size = (residual * scaled).sum(axis=0)
        direction = scaled + size / (before + tiny) * direction
    return weights
