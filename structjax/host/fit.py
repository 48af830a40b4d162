"""Checks a data set and the options, and trains on it from the host."""

import dataclasses
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from structjax.core import checks
from structjax.core._xla.promotion import lenient
from structjax.core.packing.contexts import HostContexts
from structjax.core.parts import weights_of
from structjax.core.rows.inputs import checked_matrix, longest_row
from structjax.core.scorers.support import SupportBuffer
from structjax.core.training.state import Info, State, check_complete, grow, register_with_flax
from structjax.core.training.trainer import Trainer
from structjax.host import archive, devices, forking, loop

INEXACT = (
    "this structure is too large for exact search, or has cycles, so training and prediction use "
    "local search, which may miss the best output"
)


@lenient
def fit(
    trainer: Trainer,
    x: Any,
    y: Any,
    lengths: Any = None,
    *,
    context: Any = None,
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
        x: `[sites, features]` of all examples: an array, a SciPy sparse matrix or a `Sparse`,
            or a dict of those by view.
        y: The gold outputs, with a row or a tag for each row of `x`, or an `Allowed`.
        lengths: For sequences, how many consecutive rows each has.
        context: A list with what the structure sees of each example, as in `Structure.at`.
        epochs: The most passes to make: by default 10, 200 for an SVM, and 100 under L-BFGS.
        tol: The relative duality gap at which an SVM stops. It is left in `state.objective`.
        shuffle: Whether each pass takes a new random order.
        seed: The same seed gives the same model.
        state: A model to continue from, which stays as it is. Its support buffer grows as needed.
            An SVM goes on from its working sets, under any `C`. It needs the same examples again,
            in the same order, and new ones may follow them.
        on_epoch: Called after each pass with its number from 1, the state and the summed info.
            Training stops if it returns True.
        progress: Whether to show a progress bar. By default, only on a terminal or in a notebook.
        sample_weight: How much each example counts. See `Trainer.pack`.
        checkpoint: A file to save the run in after each pass. If it exists, the run resumes from
            it.
        mesh: The devices to train on, in any shape. A kernel model shards its support rows, and is
            the same as on one device. A linear one shards the examples, and mixes its weights after
            each pass. If the mesh spans processes, each makes the same call and gets the whole
            model.

    Examples:
        >>> import structjax as sj
        >>> x, y = [[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]]
        >>> trainer = sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1())
        >>> int(fit(trainer, x, y, epochs=4).seen)
        12

    References:
        Morita, Takamura and Okumura (2009), Algorithm 1.
    """
    forking.check_jax_is_usable()
    checks.positive("tol", tol, or_zero=True)
    epochs = checks.whole("epochs", trainer.learner.epochs if epochs is None else epochs)
    seed = checks.whole("seed", seed, least=0)
    register_with_flax()
    if state is not None:
        state = _continued(trainer, state, x)
    packing = {"context": context, "shuffle": shuffle, "sample_weight": sample_weight}
    mesh = devices.for_training(mesh, trainer.scorer, x)
    data = loop.pack(trainer, mesh, x, y, lengths, **packing)
    if context is not None and not trainer.structure.exact:  # It may be exact on these examples.
        sites = np.ones(len(context), int) if lengths is None else np.asarray(lengths)
        structure = trainer.structure.for_examples(HostContexts.of(context, sites))
        trainer = dataclasses.replace(trainer, structure=structure)
    if not trainer.structure.exact:
        warnings.warn(INEXACT, stacklevel=3)
    watchers: Any = {"checkpoint": checkpoint, "on_epoch": on_epoch, "progress": progress}
    return loop.Loop(
        trainer, data, state, epochs, tol, seed if shuffle else None, mesh, **watchers
    ).run()[0]


def _continued(trainer: Trainer, state: State, x: Any) -> State:
    """Checks a trained state, and returns it ready to learn from the new inputs `x`."""
    check_complete(state)
    has_support = any(map(_is_support, jax.tree.leaves(state, is_leaf=_is_support)))
    state = trainer.schedule.continued(state, has_support)
    trainer.check_state(state)
    if trainer.schedule.has_local_steps or not has_support:
        return state
    # An optimizer's weights have a fixed shape, so they need a free row for each new site now.
    x = checked_matrix(x, as_given=trainer.scorer.reads_inputs)
    rows = max(len(each.current) for each in weights_of(state.scores))
    state = grow(state, rows + x.shape[0], row_size=longest_row(x))
    # The slots of earlier examples mean nothing in these data.
    return jax.tree.map(lambda n: n.disowned() if _is_support(n) else n, state, is_leaf=_is_support)


def _is_support(node: Any) -> bool:
    return isinstance(node, SupportBuffer)
