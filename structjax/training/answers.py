"""What else the potentials of a data set can tell: scores, the n best outputs and marginals."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from structjax import shapes
from structjax.parts import Parts
from structjax.protocols import Ranked, Structure
from structjax.training.predict import Potentials, padded_lengths

_SHORT = 64  # Examples are padded to this many sites, times a power of 8.
_SITES, _ROWS, _NUMBERS = 2048, 32, 2**22  # At most, in a batch.
_DEAR = 2**14  # Shared parts.
_AXES = None, Parts(0, None, 0)  # type: ignore[arg-type]


def compatibilities(structure: Structure, potentials: Potentials, y: np.ndarray) -> np.ndarray:
    """Returns `F(x, y)` for each example, given packed outputs."""
    ends = potentials.lengths.cumsum()
    scores = np.zeros(len(ends))
    for examples, batch in _batches(structure, potentials):
        if structure.layout.one_site:
            outputs = shapes.padded(y[examples], len(batch.sites))
        else:
            outputs = np.full(batch.sites.shape[:2], -1, np.int32)
            own = np.arange(outputs.shape[1]) < np.asarray(batch.length)[:, None]
            outputs[own] = y[shapes.sites_of(examples, potentials.lengths)]
        scores[examples] = np.asarray(_scores(structure, batch, outputs))[: len(examples)]
    return scores


def nbest_outputs(
    structure: Ranked, potentials: Potentials, count: int
) -> list[list[tuple[np.ndarray, float]]]:
    """Returns up to `count` pairs of an output and its score for each example, best first."""
    found: list[Any] = [None] * len(potentials.lengths)
    for examples, batch in _batches(structure, potentials, count):
        outputs, scores = jax.device_get(_nbest(structure, batch, count))
        for example, ys, values in zip(examples, outputs, scores.tolist(), strict=False):
            ys = ys if structure.layout.one_site else ys[:, : potentials.lengths[example]]
            found[example] = [pair for pair in zip(ys, values, strict=True) if pair[1] > -np.inf]
    return found


def marginals(structure: Ranked, potentials: Potentials, temperature: float) -> np.ndarray:
    """Returns the probabilities of each site's first group of columns, under `exp(F / T)`."""
    cooled = dataclasses.replace(
        potentials, sites=potentials.sites / temperature, shared=potentials.shared / temperature
    )
    found = np.empty((len(cooled.sites), structure.layout.groups[0]), cooled.sites.dtype)
    for examples, batch in _batches(structure, cooled):
        own = np.arange(batch.sites.shape[1]) < cooled.lengths[examples, None]
        rows = np.asarray(_marginals(structure, batch))[: len(examples)]
        found[shapes.sites_of(examples, cooled.lengths)] = rows[own]
    return found.clip(0, 1)


def padded_sizes(structure: Structure, lengths: np.ndarray) -> np.ndarray:
    """Returns how many sites each example is padded to. Where a site is dear, fewer."""
    return padded_lengths(structure, lengths, _SHORT if structure.layout.shared < _DEAR else 1)


def _batches(
    structure: Structure, potentials: Potentials, copies: int = 1
) -> Iterator[tuple[np.ndarray, Parts]]:
    """Yields some examples and their padded potentials, in batches of few shapes."""
    lengths, layout = potentials.lengths, structure.layout
    sizes = padded_sizes(structure, lengths)
    for size in np.unique(sizes).tolist():
        numbers = copies * (size * layout.width + layout.shared)
        count = max(1, min(_ROWS, _SITES // size, _NUMBERS // numbers))
        alike = np.flatnonzero(sizes == size)
        for examples in np.split(alike, range(count, len(alike), count)):
            length = shapes.padded(lengths[examples].astype(np.int32), count)
            sites = np.zeros((count, size, layout.width), potentials.sites.dtype)
            own = np.arange(size) < length[:, None]
            sites[own] = potentials.sites[shapes.sites_of(examples, lengths)]
            yield examples, Parts(sites, potentials.shared, length)  # type: ignore[arg-type]


@jax.jit
def _scores(structure: Structure, batch: Parts, outputs: Array) -> Array:
    return jax.vmap(lambda s, p, y: p.dot(s.statistics(y)), (*_AXES, 0))(structure, batch, outputs)


@functools.partial(jax.jit, static_argnames="count")
def _nbest(structure: Ranked, batch: Parts, count: int) -> tuple[Array, Array]:
    return jax.vmap(lambda s, p: s.nbest(p, count), _AXES)(structure, batch)


_marginals: Callable[[Ranked, Parts], Array] = jax.jit(jax.vmap(lambda s, p: s.marginals(p), _AXES))
