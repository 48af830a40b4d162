"""Checks a data set and the options, and trains on it from the host."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

from jax.sharding import Mesh

from structjax import archive, checks
from structjax.training import loop
from structjax.training.sharding import placements
from structjax.training.state import Info, State, check_complete
from structjax.training.trainer import Trainer

EPOCHS, SVM_EPOCHS = 10, 200
INEXACT = (
    "this structure is too large for exact search, so training and prediction use local search, "
    "which may miss the best output"
)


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
    sample_weight: Any = None,
    checkpoint: archive.Path | None = None,
    mesh: Mesh | None = None,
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
      sample_weight: How much each example counts. See `Trainer.pack`.
      checkpoint: A file to save the run in after each pass. If it exists, the run resumes from it.
      mesh: The devices to train on, in any shape. A kernel model shards its support rows, and is
        the same as on one device. A linear one shards the examples, and mixes its weights after
        each pass. If the mesh spans processes, each makes the same call and gets the whole model.

    >>> import structjax as sj
    >>> x, y = [[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]]
    >>> trainer = sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1())
    >>> sj.predict(trainer, sj.fit(trainer, x, y), x).tolist()
    [[0, 1], [1, 1], [1, 0]]
    """
    epochs = (SVM_EPOCHS if trainer.is_svm else EPOCHS) if epochs is None else epochs
    checks.positive("tol", tol, or_zero=True)
    seed = checks.whole("seed", seed, least=0)
    schedule = loop.Schedule(checks.whole("epochs", epochs), tol, seed if shuffle else None)
    if state is not None:
        if trainer.is_svm:
            raise ValueError(
                "an SVM cannot continue from a state, whose multipliers belong to other data: "
                "fit it on all the data, or use an online learner"
            )
        check_complete(state)
        trainer.check_state(state)
        state = dataclasses.replace(state, memories=None, objective=None)  # If it was an SVM's.
    data = placements.pack(
        trainer, mesh, x, y, lengths, shuffle=shuffle, sample_weight=sample_weight
    )
    if not trainer.structure.exact:
        warnings.warn(INEXACT, stacklevel=2)
    hooks = loop.Hooks(on_epoch, checkpoint=checkpoint, progress=progress)
    return loop.run(trainer, data, state, schedule, hooks, mesh).state
