"""Fits the temperature that turns margins into probabilities.

References:
  Platt (1999), Probabilistic Outputs for Support Vector Machines.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from structjax.app.protocols.scored import Scored
from structjax.core import shapes
from structjax.core.protocols.structure import Structure

# Examples' potentials, with `Task.truth` of their outputs, which is masked where it is unknown.
HeldOut = tuple[Scored, np.ndarray]

_LEAST_SITES, _MOST_SITES = 50, 6000
_MOST_WORK = 2**26  # Sites times the choices that one has.
_LONGEST = 64  # Longer sequences count by their start, so that one shape is compiled.
_QUICKER = 64  # A count of labels needs a smaller sample than a Brier score does.
_SURPLUS = 1.1  # How many labels may be expected for each that is there.
_RANGE, _STEPS = 16.0, 8  # The search covers this factor around the potentials' own spread.
_LEAST_OF_CRF = 0.5  # Folds find about this on tables whose training rows are all fitted.


def fitted(*held_out: HeldOut, least_sites: int = _LEAST_SITES) -> float | None:
    """Returns the temperature of least Brier score on examples that their models have not seen.

    The result is None if they have fewer than `least_sites` sites whose labels are known.
    """
    samples = [_sample(scored, truth, _MOST_WORK // len(held_out)) for scored, truth in held_out]
    samples = [(scored, truth) for scored, truth in samples if np.ma.count(truth)]
    if (sites := int(sum(np.ma.count(truth[:, 0]) for _, truth in samples))) < least_sites:
        return None
    # As in Platt's method, the targets are smoothed as if by one more site, whose labels are drawn
    # by their frequency. Otherwise a few examples that are all right would mean certainty.
    prior = sum(np.asarray(truth.sum(axis=0)) for _, truth in samples) / sites
    samples = [(scored, (sites * truth + prior) / (sites + 1)) for scored, truth in samples]
    centre = np.log(np.mean([spread(scored.potentials.sites) for scored, _ in samples]) / 2)

    @functools.cache
    def brier(logarithm: float) -> float:
        errors = (_probabilities(scored, np.exp(logarithm)) - truth for scored, truth in samples)
        return float(sum(np.square(error).sum() for error in errors))

    return float(np.exp(_golden_section(brier, centre - np.log(_RANGE), centre + np.log(_RANGE))))


def of_crf(scored: Scored, truth: np.ndarray) -> float:
    """Returns the temperature of a table's CRF, given some of its training rows.

    Its scores are log probabilities, but the penalty shrinks them. The training rows overstate by
    how much, so the result is bounded.
    """
    return float(np.clip(fitted((scored, truth)) or 1, _LEAST_OF_CRF, 1))


def capped(scored: Scored, truth: np.ndarray, temperature: float) -> float:
    """Lowers a label vector's temperature until it expects about as many labels as there are.

    The Brier score hardly sees many small probabilities that are all too high, but their sum does.
    """
    least = min(_LEAST_SITES, len(truth))
    sample, truth = _sample(scored, truth, _MOST_WORK // _QUICKER)
    low, high = temperature / _RANGE, temperature
    if len(truth) < least or _probabilities(sample, high).sum() <= _SURPLUS * truth.sum():
        return temperature
    enough = max(truth.sum(), _SURPLUS * _probabilities(sample, low).sum())
    for _ in range(_STEPS):
        middle = (low * high) ** 0.5
        is_enough = _probabilities(sample, middle).sum() <= enough
        low, high = (middle, high) if is_enough else (low, middle)
    return high


def _sample(scored: Scored, truth: np.ndarray, most_work: int) -> HeldOut:
    """Returns a random sample of the examples, small enough to fit a temperature quickly."""
    potentials, kept = scored.potentials, np.minimum(scored.lengths, _LONGEST)
    if not scored.task.defaults.has_prefixes:  # A tree cannot be cut short.
        kept = np.where(scored.lengths <= 8 * _LONGEST, scored.lengths, 0)
    examples = np.random.default_rng(0).permutation(np.flatnonzero(kept))
    padded = dataclasses.replace(potentials, lengths=kept[examples], contexts=None).padded_lengths()
    work = choices_per_site(potentials.structure) * padded
    examples = examples[(work.cumsum() <= most_work) & (kept[examples].cumsum() <= _MOST_SITES)]
    starts = potentials.lengths.cumsum() - potentials.lengths
    sites = shapes.ranges(starts[examples], kept[examples])
    contexts = potentials.contexts.take(examples) if potentials.contexts and len(examples) else None
    sample = dataclasses.replace(
        potentials, sites=potentials.sites[sites], lengths=kept[examples], contexts=contexts
    )
    return dataclasses.replace(scored, potentials=sample), truth[sites]


def _probabilities(scored: Scored, temperature: float) -> np.ndarray:
    return dataclasses.replace(scored, temperature=float(temperature)).probabilities()


def choices_per_site(structure: Structure) -> int:
    """Returns how many alternatives the marginals weigh at one site."""
    layout = structure.layout
    enumerated = len(layout.groups) > 1 and structure.exact
    return 2 ** layout.groups[0] if enumerated else layout.width + layout.shared


def spread(sites: np.ndarray) -> float:
    """Returns the typical size of a potential."""
    return float(np.sqrt(np.square(sites, dtype=float).mean())) or 1.0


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
