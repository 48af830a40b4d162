"""Checks the weights that say how many times each example counts."""

from typing import Any

import numpy as np

from structjax.core.matrices import checked_weights


def scoring_weights(sample_weight: Any, size: int, repeats: Any = 1) -> np.ndarray:
    """Returns weights to average by, with that of each of `size` examples `repeats` times."""
    if np.ndim(sample_weight) > 1:  # As from a data frame of one column.
        sample_weight = np.ravel(sample_weight)
    weights = checked_weights(sample_weight, size, or_zero=True).repeat(repeats)
    if not weights.any():
        raise ValueError("every sample_weight is zero, or an empty example's: nothing is scored")
    return weights
