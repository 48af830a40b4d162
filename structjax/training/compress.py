"""Shrinks a trained kernel model to a reduced set of its support rows."""

import dataclasses

import jax.numpy as jnp

from structjax import checks
from structjax.scorers.kernel_scores import KernelScores
from structjax.scorers.projection import project
from structjax.scorers.support import joined
from structjax.training.state import State, check_complete
from structjax.training.trainer import Trainer


def compress(trainer: Trainer, state: State, rows: int) -> State:
    """Returns nearly the same model on at most `rows` support rows. Runs on the host.

    Rows go one by one, each time the one that the others can best stand in for, and the model is
    projected onto those that stay. It needs no data, and an online learner can go on from the
    result. An SVM loses its working sets and its objective, which describe the old weights.

    Args:
      trainer: The trainer of `state`.
      state: A trained state of a kernel scorer, with any learner.
      rows: How many rows to keep. A model with no more than that is returned as it is.

    >>> import structjax as sj
    >>> x, y = [[0.0], [0.1], [2.0], [2.1]], [[0], [0], [1], [1]]
    >>> svm = sj.trainer(sj.label_vector(1), sj.kernel_scorer(sj.rbf()), sj.svm_l1(C=0.1))
    >>> small = compress(svm, sj.fit(svm, x, y), rows=2)
    >>> int(small.scores.support.count), sj.predict(svm, small, x).tolist()
    (2, [[0], [0], [1], [1]])
    """
    rows, scores = checks.whole("rows", rows), kernel_scores(trainer, state, "compress")
    if scores.support.count <= rows:
        return state
    seen = state.seen if trainer.average else jnp.inf
    support = project(scores.kernels, joined([scores.support]), rows, jnp.asarray(seen, float))
    smaller = dataclasses.replace(scores, support=support).resized(rows, 1)
    return dataclasses.replace(state, scores=smaller, memories=None, objective=None)


def kernel_scores(trainer: Trainer, state: State, caller: str) -> KernelScores:
    """Returns the scores of one trained kernel model, or raises and names the `caller`."""
    check_complete(state)
    if not checks.is_concrete(state) or state.seen.ndim:
        raise TypeError(f"{caller} runs on the host, on one state: call it outside jit and vmap")
    trainer.check_state(state)
    if not isinstance(state.scores, KernelScores):
        raise ValueError(f"{caller} is for a kernel scorer's state: this one has no support rows")
    return state.scores
