"""Picks the examples that a model would learn most from, by uncertainty sampling.

References:
  Settles and Craven (2008), An Analysis of Active Learning Strategies for Sequence Labeling Tasks.
"""

import numpy as np

from structjax.app.model.model import Scored

_ROUNDING = 1e-5  # A kernel's sums depend on the size of the batch that a row falls in.


def doubts(scored: Scored) -> np.ndarray:
    """Returns, for each example, the summed variance of all its labels at all its sites."""
    sure, lengths = scored.probabilities().astype(float), scored.lengths
    owners = np.arange(len(lengths)).repeat(lengths)
    return np.bincount(owners, (sure * (1 - sure)).sum(axis=1), len(lengths))


def most_doubtful(doubts: np.ndarray, count: int) -> np.ndarray:
    """Returns the places of the largest doubts, largest first.

    An example with another's doubt, up to rounding, is taken for a copy of it, and comes last.
    """
    is_copy, bound = np.ones(len(doubts), bool), np.inf
    for place in np.argsort(-doubts, kind="stable").tolist():
        if doubts[place] < bound:
            is_copy[place], bound = False, doubts[place] * (1 - _ROUNDING)
    return np.lexsort((-doubts, is_copy))[:count]
