"""Fits the temperature that turns margins into probabilities."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from structjax.app.model.model import Scored
from structjax.core import shapes
from structjax.host.predict import Potentials

_LEAST_SITES, _MOST_SITES = 50, 6000
_MOST_WORK = 2**26  # Sites times the choices that one has.
_LONGEST = 64  # Longer sequences count by their start, so that one shape is compiled.
_QUICKER = 64  # A count of labels needs a smaller sample than a Brier score does.
_SURPLUS = 1.1  # How many labels may be expected for each that is there.
_RANGE, _STEPS = 16.0, 8  # The search covers this factor around the potentials' own spread.


def temperature(scored: Scored, truth: np.ndarray) -> float | None:
    """Returns the temperature of least Brier score on examples that the model has not seen.

    `truth` is `Task.truth` of their outputs, masked where unknown. The result is None if they are
    too few.
    """
    sample, sites = _sample(scored, _MOST_WORK)
    if np.ma.count(truth[sites, :1]) < _LEAST_SITES:
        return None

    @functools.cache
    def brier(logarithm: float) -> float:
        return float(np.square(_probabilities(sample, np.exp(logarithm)) - truth[sites]).sum())

    centre = np.log(spread(sample.potentials) / 2)
    return float(np.exp(_golden_section(brier, centre - np.log(_RANGE), centre + np.log(_RANGE))))


def capped(scored: Scored, truth: np.ndarray, temperature: float) -> float:
    """Lowers a label vector's temperature until it expects about as many labels as there are.

    The Brier score hardly sees many small probabilities that are all too high, but their sum does.
    """
    sample, sites = _sample(scored, _MOST_WORK // _QUICKER)
    low, high = temperature / _RANGE, temperature
    if (
        len(sites) < min(_LEAST_SITES, len(truth))
        or _probabilities(sample, high).sum() <= _SURPLUS * truth[sites].sum()
    ):
        return temperature
    enough = max(truth[sites].sum(), _SURPLUS * _probabilities(sample, low).sum())
    for _ in range(_STEPS):
        middle = (low * high) ** 0.5
        is_enough = _probabilities(sample, middle).sum() <= enough
        low, high = (middle, high) if is_enough else (low, middle)
    return high


def _sample(scored: Scored, most_work: int) -> tuple[Scored, np.ndarray]:
    """Returns as many of the examples as are quick to weigh, and their sites."""
    potentials, kept = scored.potentials, np.minimum(scored.lengths, _LONGEST)
    if not scored.task.has_prefixes:  # A tree cannot be cut short.
        kept = np.where(scored.lengths <= 8 * _LONGEST, scored.lengths, 0)
    examples = np.random.default_rng(0).permutation(np.flatnonzero(kept))
    work = (
        _choices(scored) * dataclasses.replace(potentials, lengths=kept[examples]).padded_lengths()
    )
    examples = examples[(work.cumsum() <= most_work) & (kept[examples].cumsum() <= _MOST_SITES)]
    starts = potentials.lengths.cumsum() - potentials.lengths
    sites = shapes.ranges(starts[examples], kept[examples])
    sample = dataclasses.replace(potentials, sites=potentials.sites[sites], lengths=kept[examples])
    return dataclasses.replace(scored, potentials=sample), sites


def _probabilities(scored: Scored, temperature: float) -> np.ndarray:
    return dataclasses.replace(scored, temperature=float(temperature)).probabilities()


def _choices(scored: Scored) -> int:
    """Returns how many alternatives the marginals weigh at one site."""
    layout = scored.potentials.structure.layout
    enumerated = len(layout.groups) > 1 and scored.potentials.structure.exact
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
