"""The host's training loop: checks, shuffling, progress, stopping and the buffer's growth."""

import dataclasses
import sys
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import tqdm

from structjax import checks
from structjax.training import epoch
from structjax.training.trainer import Info, State, Trainer, check_complete

_BLOCKS_PER_CALL = 64  # Between calls, the bar moves and Ctrl-C is heard.


def fit(
    trainer: Trainer,
    x: Any,
    y: Any,
    lengths: Any = None,
    *,
    epochs: int = 10,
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
      y: The gold outputs, with a row for each row of `x`.
      lengths: How many consecutive rows each example has, where it may have several.
      epochs: How many passes to make.
      shuffle: Whether each pass takes a new random order.
      seed: The same seed gives the same model.
      state: A model to continue from, which stays as it is. Its support buffer grows as needed.
      on_epoch: Called after each pass with its number from 1, the state and the summed info.
        Training stops if it returns True.
      progress: Whether to show a progress bar. By default, only on a terminal or in a notebook.

    >>> import structjax as sj
    >>> x, y = [[0.0], [1.0], [2.0]], [[0, 1], [1, 1], [1, 0]]
    >>> trainer = sj.online(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1())
    >>> sj.predict(trainer, sj.fit(trainer, x, y), x).tolist()
    [[0, 1], [1, 1], [1, 0]]
    """
    epochs, key = (
        checks.whole("epochs", epochs),
        jax.random.key(checks.whole("seed", seed, least=0)),
    )
    data = trainer.pack(x, y, lengths, shuffle=shuffle)
    if not trainer.structure.exact:
        warnings.warn(
            "this structure is too large for exact search, so training and prediction use "
            "local search, which may miss the best output",
            stacklevel=2,
        )
    start = trainer.init_from_rows(data.inputs, 0) if state is None else state
    check_complete(start)
    run = epoch.begin(start, data)
    blocks, examples_in_block = len(data.block_sizes), np.diff(data.firsts)

    def trained() -> State:
        closed = epoch.finish(start, run, data)
        return dataclasses.replace(closed, scores=start.scores.extended(closed.scores))

    with _progress_bar(epochs * len(data), progress) as bar:
        for number in range(epochs):
            order, infos = epoch.epoch_order(data, key if shuffle else None, number), []
            for first in range(0, blocks, _BLOCKS_PER_CALL):
                stop = min(first + _BLOCKS_PER_CALL, blocks)
                run, info = epoch.visit(trainer, start, run, data, order, first, stop)
                infos.append(jax.device_get(info))
                bar.update(examples_in_block[np.asarray(order.blocks)[first:stop]].sum())
            total = Info(*map(sum, zip(*infos, strict=True)))
            if not np.isfinite(total.loss):
                raise FloatingPointError(
                    f"the scores overflowed in epoch {number + 1}: scale the inputs down, for "
                    "example to unit length, or lower the degree"
                )
            bar.set_postfix(epoch=number + 1, updates=int(total.updates), refresh=False)
            if on_epoch is not None and on_epoch(number + 1, trained(), total):
                break
    return trained()


def _progress_bar(total: int, show: bool | None) -> tqdm.tqdm:
    if show is None:
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    return tqdm.tqdm(total=total, unit=" examples", unit_scale=True, disable=not show)
