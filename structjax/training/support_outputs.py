"""Lists the outputs that hold up an SVM's solution."""

from typing import NamedTuple

import numpy as np

from structjax import checks
from structjax.learners.constraints import stored_rivals
from structjax.training.state import State
from structjax.training.trainer import Trainer


class SupportOutputs(NamedTuple):
    """One example's wrong outputs that have a multiplier, the heaviest first.

    The gold output's own multiplier is the sum of `multipliers` and `merged`.
    """

    outputs: np.ndarray  # [count, ...]
    multipliers: np.ndarray  # [count]
    merged: float  # The multipliers of outputs that a full working set merged, and cannot list.


def support_outputs(trainer: Trainer, state: State, example: int) -> SupportOutputs:
    """Returns an example's support sequences (Altun et al. 2003), or support label vectors.

    Args:
      trainer: A trainer with an SVM as its learner.
      state: Its state.
      example: The example's place in the training data, or its slot.
    """
    if not trainer.is_svm:
        raise ValueError("only an SVM keeps support outputs: use svm_hard, svm_l1 or svm_l2")
    if not (memories := state.memories):
        raise ValueError(
            "this state has no working sets: compress and expand drop them, and init needs slots"
        )
    example = checks.whole("example", example, least=0)
    slot = checks.within("example", example, 0, len(memories) - 1)
    memory = memories.read(slot, int(memories.length(slot)))
    alpha, rivals = map(np.asarray, stored_rivals(trainer.structure, memory))
    # Entry 0 is the aggregate.
    order = 1 + np.argsort(-alpha[1:], kind="stable")[: np.count_nonzero(alpha[1:])]
    return SupportOutputs(rivals[order], alpha[order], float(alpha[0]))
