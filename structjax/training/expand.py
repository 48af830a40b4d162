"""Turns a trained degree-2 kernel model into a linear one (Moh and Buhmann 2008)."""

import dataclasses

from structjax.scorers.expanded import ExpandedScores
from structjax.training.compress import kernel_scores
from structjax.training.state import State
from structjax.training.trainer import Trainer


def expand(trainer: Trainer, state: State) -> State:
    """Returns the same model as weights on pairs of features, for prediction. Runs on the host.

    Nothing is hashed away, so the scores are the kernel model's. Scoring a row takes time for the
    square of its entries, however many support rows there were. The model has a row of weights for
    each pair of features that occur together in a support row.

    Args:
      trainer: The trainer of `state`, which also predicts with the result. If it averages, the
        mean is what is expanded.
      state: A trained state of `polynomial(2)` or `joint_polynomial(degree=2)`, with any learner.

    >>> import structjax as sj
    >>> x, y = [[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0]], [[0, 1], [1, 0], [1, 0]]
    >>> trainer = sj.trainer(*sj.joint_polynomial(2), sj.pa())
    >>> sj.predict(trainer, expand(trainer, sj.fit(trainer, x, y)), x).tolist()
    [[0, 1], [1, 0], [1, 0]]
    """
    scores = kernel_scores(trainer, state, "expand")
    scores = scores.averaged(state.seen) if trainer.average else scores
    return dataclasses.replace(state, scores=ExpandedScores.of(scores), memories=None)
