"""What else the potentials of a data set can tell: scores, the n best outputs and marginals."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from structjax import traces
from structjax.data.padding import PaddedBatch, padded_batches
from structjax.parts import Parts
from structjax.protocols import Ranked, Structure
from structjax.training.predict import Potentials, padded_lengths

_SHORT = 64  # Examples are padded to this many sites, times a power of 8.
_SITES, _ROWS, _NUMBERS = 2048, 32, 2**22  # At most, in a batch.
_DEAR = 2**14  # With this many shared parts, even short padding costs too much.
_AXES = None, Parts(0, None, 0)  # type: ignore[arg-type]


def compatibilities(structure: Structure, potentials: Potentials, y: np.ndarray) -> np.ndarray:
    """Returns `F(x, y)` for each example, given packed outputs."""
    y, scores = y.astype(np.int32), np.zeros(len(potentials.lengths))
    for batch, parts in _batches(structure, potentials):
        found = _scores(structure, parts, batch.outputs(y, one_site=structure.layout.one_site))
        scores[batch.examples] = np.asarray(found)[: len(batch.examples)]
    return scores


def nbest_outputs(
    structure: Ranked, potentials: Potentials, count: int
) -> list[list[tuple[np.ndarray, float]]]:
    """Returns up to `count` pairs of an output and its score for each example, best first."""
    found: list[Any] = [None] * len(potentials.lengths)
    for batch, parts in _batches(structure, potentials, count):
        outputs, scores = jax.device_get(_nbest(structure, parts, count))
        for example, ys, values in zip(batch.examples, outputs, scores.tolist(), strict=False):
            ys = ys if structure.layout.one_site else ys[:, : potentials.lengths[example]]
            found[example] = [pair for pair in zip(ys, values, strict=True) if pair[1] > -np.inf]
    return found


def marginals(structure: Ranked, potentials: Potentials, temperature: float) -> np.ndarray:
    """Returns the probabilities of each site's first group of columns, under `exp(F / T)`."""
    cooled = dataclasses.replace(
        potentials, sites=potentials.sites / temperature, shared=potentials.shared / temperature
    )
    found = np.empty((len(cooled.sites), structure.layout.groups[0]), cooled.sites.dtype)
    for batch, parts in _batches(structure, cooled):
        found[batch.sites] = np.asarray(_marginals(structure, parts))[batch.own]
    return found.clip(0, 1)


def batch_lengths(structure: Structure, lengths: np.ndarray) -> np.ndarray:
    """Returns how many sites each example is padded to. Where a site is dear, fewer."""
    return padded_lengths(structure, lengths, _SHORT if structure.layout.shared < _DEAR else 1)


def _batches(
    structure: Structure, potentials: Potentials, copies: int = 1
) -> Iterator[tuple[PaddedBatch, Parts]]:
    """Yields batches of few shapes, with their padded potentials."""
    lengths, layout = potentials.lengths, structure.layout

    def rows(size: int) -> int:
        numbers = copies * (size * layout.width + layout.shared)
        return min(_ROWS, _SITES // size, _NUMBERS // numbers)

    for batch in padded_batches(lengths, batch_lengths(structure, lengths), rows):
        sites, length = batch.of(potentials.sites, 0), batch.own.sum(axis=1, dtype=np.int32)
        yield batch, Parts(sites, potentials.shared, length)  # type: ignore[arg-type]


@jax.jit
@functools.partial(jax.vmap, in_axes=(*_AXES, 0))
def _scores(structure: Structure, potentials: Parts, y: Array) -> Array:
    return potentials.dot(structure.statistics(y))


@functools.partial(jax.jit, static_argnames="count")
def _nbest(structure: Ranked, batch: Parts, count: int) -> tuple[Array, Array]:
    return jax.vmap(lambda s, p: s.nbest(p, count), _AXES)(structure, batch)


@jax.jit
@traces.kept
@functools.partial(jax.vmap, in_axes=_AXES)
def _marginals(structure: Ranked, potentials: Parts) -> Array:
    return structure.marginals(potentials)
