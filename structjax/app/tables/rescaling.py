"""Adapts a model's scaling to a later batch, so that the first batch does not fix it for good.

Most columns keep their scale, and so what was learned about them. A column gets a new one only
when its values have outgrown the old, as when it was constant so far.
"""

import dataclasses
from typing import NamedTuple

import numpy as np

from structjax.app.tables.clipping import Clipping
from structjax.app.tables.scaling import Scaling, dense_balance, measured_share
from structjax.core.matrices import HostMatrix

_RECENT = 256  # Rows that are remembered, so that many small batches count as a large one does.
_OUTGROWN = 2  # A column whose spread has changed by this factor is scaled anew.


class Change(NamedTuple):
    """How each column of the scaled rows has changed: `new = old * slopes + offsets`."""

    slopes: np.ndarray
    offsets: np.ndarray


def remembering(scaling: Scaling, x: HostMatrix) -> Scaling:
    """Returns the scaling with `x` among its recent batches, which a model file leaves out."""
    recent = [x[np.random.default_rng(0).permutation(x.shape[0])[:_RECENT]]]
    for batch in scaling.recent:
        if sum(kept.shape[0] for kept in recent) < _RECENT:
            recent.append(batch)
    return dataclasses.replace(scaling, recent=tuple(recent))


def adapted(
    scaling: Scaling, x: HostMatrix, measured: np.ndarray, squared_length: float
) -> tuple[Scaling, Change]:
    """Returns the scaling that suits the batch `x` too, and what that does to scaled rows.

    Args:
      scaling: The model's, which already has every column of `x`.
      x: The new batch.
      measured: If the scaling is sparse, the columns of `x` that hold measurements.
      squared_length: Of a typical scaled row. It is kept, however many columns come to life.
    """
    old_scales, old_shifts = scaling.per_column()
    columns = np.arange(scaling.size) if scaling.dense else np.union1d(measured, scaling.ranged)
    share = 1.0 if scaling.dense else measured_share(len(columns), 0)
    scales, shifts = old_scales[columns] / share, old_shifts[columns] / share
    unscaled = ~np.isin(columns, scaling.ranged) & (shifts == 0)
    blank = (scales == 0) | unscaled

    batch, *recent = (scaling.values(rows, columns) for rows in (x, *scaling.recent))
    forgotten = min(scaling.rows - sum(map(len, recent)), max(len(batch), _RECENT))
    # Rows that are forgotten have stand-ins with the same mean and spread.
    evenly = np.linspace(-(3**0.5), 3**0.5, forgotten)[:, None]
    past = np.where(blank, 0, (evenly + shifts) / np.where(blank, 1, scales))
    if (clipping := scaling.clipping) is not None:
        is_clipped = np.isin(columns, clipping.columns)
        past[:, is_clipped] = clipping.apply(
            past[:, is_clipped], clipping.columns.searchsorted(columns[is_clipped])
        )
    rows = np.vstack([past, *recent, batch])
    # The constant that a column held so far says nothing of the values that it now takes.
    started = blank & (np.ptp(batch, axis=0) > 0)
    rows[:, started] = batch[np.arange(len(rows)) % len(batch)][:, started]
    if started.any():
        scaling = dataclasses.replace(scaling, recent=())

    fresh = Clipping.of(rows, columns)
    rows = fresh.apply(rows)
    new_scales, new_shifts = dense_balance(rows)
    shrunk = (_OUTGROWN * scales < new_scales) & (not forgotten)
    changed = (blank | shrunk | (scales > _OUTGROWN * new_scales)) & (new_scales > 0)
    gained = scaling.dense * (rows * new_scales)[:, changed & blank].var(axis=0).sum()
    growth = (1 + gained * scaling.factor**2 / squared_length) ** -0.5

    slopes, offsets = np.ones(scaling.size), np.zeros(scaling.size)
    moved = changed & ~blank
    slopes[columns[moved]] = new_scales[moved] / scales[moved]
    offsets[columns[moved]] = share * (slopes[columns[moved]] * shifts[moved] - new_shifts[moved])
    old_scales[columns[changed]] = share * new_scales[changed]
    old_shifts[columns[changed]] = share * new_shifts[changed]
    scaling = dataclasses.replace(
        remembering(scaling, x),
        scales=old_scales,
        shifts=old_shifts,
        factor=growth * scaling.factor,
        clipping=clipping and clipping.widened(fresh).overridden(fresh.only(changed)),
        rows=scaling.rows + len(batch),
    )
    return scaling, Change(
        scaling.placed(growth * slopes, 1), scaling.placed(scaling.factor * offsets, 0)
    )
