"""Fits the temperature that turns margins into probabilities."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from structjax import shapes
from structjax.models.model import Scored
from structjax.training import answers
from structjax.training.predict import Potentials

_LEAST_SITES, _MOST_SITES = 50, 6000
_MOST_WORK = 2**26  # Sites times the choices that one has.
_LONGEST = 64  # Longer sequences count by their start, so that one shape is compiled.
_RANGE, _STEPS = 16.0, 8  # The search covers this factor around the potentials' own spread.


def temperature(scored: Scored, truth: np.ndarray) -> float | None:
    """Returns the temperature of least Brier score on examples that the model has not seen.

    `truth` is `Task.truth` of their outputs. The result is None if they are too few.
    """
    potentials, kept = scored.potentials, np.minimum(scored.lengths, _LONGEST)
    if scored.task.name == "tree":  # A tree cannot be cut short.
        kept = np.where(scored.lengths <= 8 * _LONGEST, scored.lengths, 0)
    examples = np.random.default_rng(0).permutation(np.flatnonzero(kept))
    work = _choices(scored) * answers.batch_lengths(scored.structure, kept[examples])
    examples = examples[(work.cumsum() <= _MOST_WORK) & (kept[examples].cumsum() <= _MOST_SITES)]
    sites = shapes.ranges(
        (potentials.lengths.cumsum() - potentials.lengths)[examples], kept[examples]
    )
    if len(sites) < _LEAST_SITES:
        return None
    sample = Potentials(potentials.sites[sites], potentials.shared, kept[examples])

    @functools.cache
    def brier(logarithm: float) -> float:
        tried = dataclasses.replace(scored, potentials=sample, temperature=float(np.exp(logarithm)))
        return float(np.square(tried.probabilities() - truth[sites]).sum())

    centre = np.log(spread(sample) / 2)
    return float(np.exp(_golden_section(brier, centre - np.log(_RANGE), centre + np.log(_RANGE))))


def _choices(scored: Scored) -> int:
    """Returns how many alternatives the marginals weigh at one site."""
    layout = scored.structure.layout
    enumerated = layout.one_site and len(layout.groups) > 1 and scored.structure.exact
    return 2 ** layout.groups[0] if enumerated else layout.width + layout.shared


def spread(potentials: Potentials) -> float:
    """Returns the typical size of a potential."""
    return float(np.sqrt(np.square(potentials.sites, dtype=float).mean())) or 1.0


def _golden_section(function: Callable[[float], float], low: float, high: float) -> float:
    """Finds the minimum, in less time than importing `scipy.optimize` would take."""
    ratio = (3 - 5**0.5) / 2
    best = low + ratio * (high - low)
    for _ in range(_STEPS):
        other = low + high - best
        if function(other) < function(best):
            best, other = other, best
        low, high = (other, high) if other < best else (low, other)
    return best
