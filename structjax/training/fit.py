"""The host's training loop: checks, shuffling, progress, stopping and the buffer's growth."""

import dataclasses
import sys
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import tqdm

from structjax import checks, loops
from structjax.dataset import Dataset
from structjax.protocols import DualLearner
from structjax.training import epoch
from structjax.training.blocks import Order, Run, epoch_order
from structjax.training.state import Info, Objective, State, check_complete
from structjax.training.trainer import Trainer

_BLOCKS_PER_CALL = 64  # Between calls, the bar moves and Ctrl-C is heard.
_EPOCHS, _SVM_EPOCHS = 10, 200
_DIVERGING = 20

_learn = loops.host_jit(epoch.learn, donate_argnames="run")
_measure = loops.host_jit(epoch.measure, donate_argnames="run")


class NotSeparableError(ValueError):
    """A hard margin was asked of data that do not allow one."""


def fit(
    trainer: Trainer,
    x: Any,
    y: Any,
    lengths: Any = None,
    *,
    epochs: int | None = None,
    tol: float = 0.01,
    shuffle: bool = True,
    seed: int = 0,
    state: State | None = None,
    on_epoch: Callable[[int, State, Info], bool | None] | None = None,
    progress: bool | None = None,
) -> State:
    """Trains on a data set, and returns the same model as one `trainer.update` at a time.

    Args:
      trainer: What to train.
      x: An array, a SciPy sparse matrix or a `Sparse`, with a row for each site.
      y: The gold outputs, with a row or a tag for each row of `x`.
      lengths: For sequences, how many consecutive rows each has.
      epochs: The most passes to make: by default 10, or 200 for an SVM.
      tol: The relative duality gap at which an SVM stops. It is left in `state.objective`.
      shuffle: Whether each pass takes a new random order.
      seed: The same seed gives the same model.
      state: A model to continue from, which stays as it is. Its support buffer grows as needed.
      on_epoch: Called after each pass with its number from 1, the state and the summed info.
        Training stops if it returns True.
      progress: Whether to show a progress bar. By default, only on a terminal or in a notebook.

    >>> import structjax as sj
    >>> x, y = [[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]]
    >>> trainer = sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1())
    >>> sj.predict(trainer, sj.fit(trainer, x, y), x).tolist()
    [[0, 1], [1, 1], [1, 0]]
    """
    is_svm = isinstance(trainer.learner, DualLearner)
    epochs = checks.whole(
        "epochs", (_SVM_EPOCHS if is_svm else _EPOCHS) if epochs is None else epochs
    )
    checks.positive("tol", tol, or_zero=True)
    key = jax.random.key(checks.whole("seed", seed, least=0)) if shuffle else None
    if is_svm and state is not None:
        raise ValueError(
            "an SVM cannot continue from a state, whose multipliers belong to other data: "
            "fit it on all the data, or use an online learner"
        )
    data = trainer.pack(x, y, lengths, shuffle=shuffle)
    if not trainer.structure.exact:
        warnings.warn(
            "this structure is too large for exact search, so training and prediction use "
            "local search, which may miss the best output",
            stacklevel=2,
        )
    if state is None:
        start = trainer.init_from_rows(data.inputs, 0)
    else:
        check_complete(state)
        trainer.check_state(state)
        start = dataclasses.replace(state, memories=None, objective=None)  # If it was an SVM's.
    run, objective = epoch.begin(trainer, start, data), None

    def trained() -> State:
        closed = epoch.finish(start, run, data, objective)
        return dataclasses.replace(closed, scores=start.scores.extended(closed.scores))

    with _progress_bar(epochs * len(data), progress) as bar:
        for number in range(1, epochs + 1):
            run, info = _epoch(trainer, run, data, epoch_order(data, key, number - 1), bar)
            if not np.isfinite(info.loss):
                raise FloatingPointError(
                    f"the scores overflowed in epoch {number}: scale the inputs down, for "
                    "example to unit length, or lower the degree"
                )
            status: dict[str, float] = {"epoch": number, "updates": int(info.updates)}
            if is_svm:
                run, objective = _measure(trainer, run, data)
            if objective is not None:
                status["gap"] = float(objective.gap)
            bar.set_postfix(status, refresh=False)
            if on_epoch is not None and _is_true(on_epoch(number, trained(), info)):
                break
            if objective is not None and _has_ended(objective, tol, number, epochs):
                break
    return trained()


def _epoch(
    trainer: Trainer, run: Run, data: Dataset, order: Order, bar: tqdm.tqdm
) -> tuple[Run, Info]:
    """Makes one pass, in stretches."""
    infos, examples = [], np.diff(data.firsts)[np.asarray(order.blocks)]
    for first in range(0, len(examples), _BLOCKS_PER_CALL):
        stop = min(first + _BLOCKS_PER_CALL, len(examples))
        run, info = _learn(trainer, run, data, order, first, stop)
        infos.append(jax.device_get(info))
        bar.update(examples[first:stop].sum())
    return run, jax.tree.map(lambda *parts: sum(parts), *infos)


def _is_true(answer: Any) -> bool:
    """Tells a wish to stop from whatever a callback happens to return, such as `write`'s count."""
    return np.asarray(answer).dtype == bool and bool(answer)


def _has_ended(objective: Objective, tol: float, number: int, epochs: int) -> bool:
    """Returns whether an SVM has converged, and says so if it cannot or did not."""
    objective = jax.device_get(objective)
    # At an optimum the dual is |w|^2 / 2. Without one, it grows for ever while w stays bounded.
    diverging = objective.dual >= _DIVERGING * objective.squared_norm
    if np.isinf(objective.primal) and (diverging or number == epochs):
        raise NotSeparableError(
            f"no model met every margin in {number} epochs: the data are not separable, or too "
            "barely so. Use svm_l1 or svm_l2" + ("" if diverging else ", or raise epochs")
        )
    if objective.gap > tol and number == epochs:
        warnings.warn(
            f"the duality gap is still {objective.gap:.3g} after {epochs} epochs, above tol={tol}: "
            "raise epochs, lower C, or scale the kernel down",
            stacklevel=3,
        )
    return bool(objective.gap <= tol)


def _progress_bar(total: int, show: bool | None) -> tqdm.tqdm:
    if show is None:
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm.tqdm(total=total, unit=" examples", unit_scale=True, disable=not show)
