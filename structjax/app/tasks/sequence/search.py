"""Runs Viterbi and forward-backward in NumPy, so that a tagger can answer without JAX.

These are the dynamic programs of `core/inference/trellis.py`, and a test holds the two equal. A
state is the last `order` tags, and the last tag stands for a sequence's boundary.
"""

import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from structjax.app.protocols.search import Search

_CANDIDATES = 2**17  # Sequences in a batch, times moves. So many scores stay in the cache.
_FEW = 4  # So few sequences are searched more quickly one by one.
_DRIFT = 16  # Tokens after which Viterbi moves its scores back to zero, where float32 is exact.


class ChainSearch(Search):
    """Searches and sums over tag sequences."""

    def __init__(self, allowed: np.ndarray, order: int, shared: np.ndarray) -> None:
        """Takes `allowed` and `order` as `chain` does, and the model's shared potentials."""
        self.allowed, self.order, self.shared = allowed, order, shared
        self.width = len(allowed) - 1
        self.shared_size = allowed.size + (self.width**3 if order == 2 else 0)

    def best(self, sites: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Returns the tag of each token, or -1 throughout a sequence that has no allowed path."""
        emissions = _with_boundary(sites)
        if self.order == 1 and 0 < len(lengths) <= _FEW:
            bounds = itertools.pairwise([0, *itertools.accumulate(lengths.tolist())])
            return np.array([tag for a, b in bounds for tag in self._path(emissions[a:b])], int)
        tags = np.empty(len(sites), int)
        for places, counts in _batches(lengths, self._moves.size):
            tags[places] = _viterbi(emissions.take(places, axis=0), counts, self._moves)
        return tags

    def marginals(self, sites: np.ndarray, lengths: np.ndarray, temperature: float) -> np.ndarray:
        """Returns each token's probability of each tag."""
        emissions, moves = _with_boundary(sites / temperature), self._moves / temperature
        marginals = np.empty_like(sites)
        with np.errstate(divide="ignore"):
            for places, counts in _batches(lengths, moves.size):
                marginals[places] = _forward_backward(emissions[places], counts, moves)[:, :-1]
        return marginals

    @functools.cached_property
    def _moves(self) -> np.ndarray:
        """The score of each state followed by each tag."""
        pairs, triples = np.split(self.shared, [self.allowed.size])
        pairs = np.where(self.allowed, pairs.reshape(self.allowed.shape), -np.inf)
        if self.order == 1:
            return pairs
        return pairs + np.pad(triples.reshape((self.width,) * 3), (0, 1))

    @functools.cached_property
    def _into(self) -> tuple[np.ndarray, np.ndarray]:
        """A row of the moves into each tag, and where each row starts."""
        return self._moves.T.copy(), np.arange(0, self._moves.size, len(self._moves))

    def _path(self, emissions: np.ndarray) -> list[int]:
        """Returns `_viterbi` of one sequence at first order, in a third of the calls."""
        (into, rows), pointers = self._into, []
        scores = _start(self._moves)
        for t, here in enumerate(emissions, 1):
            candidates = into + scores
            pointers.append(before := candidates.argmax(1))
            scores = candidates.take(before + rows) + here
            if t % _DRIFT == 0:
                scores -= _largest(scores)
        scores = scores + into[-1]
        path = [tag := int(scores.argmax())]
        if scores[tag] == -np.inf or not pointers:
            return [-1] * len(emissions)
        path += [tag := before.item(tag) for before in pointers[:0:-1]]
        return path[::-1]


def _batches(lengths: np.ndarray, moves: int) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Yields batches of sequences of like length, the longest first.

    A batch lists the places of all first tokens, then of all second tokens, and so on. It also
    says how many sequences have each of those.
    """
    starts, size = lengths.cumsum() - lengths, 1 + _CANDIDATES // moves
    order = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]
    for batch in (order[first : first + size] for first in range(0, len(order), size)):
        counts = (len(batch) - np.bincount(lengths[batch]).cumsum())[:-1]
        steps = np.arange(len(counts)).repeat(counts)
        sequences = np.arange(len(steps)) - (counts.cumsum() - counts)[steps]
        yield starts[batch][sequences] + steps, counts.tolist()


def _forward(
    total: Callable[[np.ndarray], np.ndarray],
    emissions: np.ndarray,
    counts: list[int],
    moves: np.ndarray,
    drift: int,
) -> list[np.ndarray]:
    """Returns the scores of a batch's states after each step. `total` combines the first axis."""
    table, scores = [], _start(moves)[None]
    for t, here in enumerate(_by_step(emissions, counts, moves), 1):
        oldest_first = scores[: len(here)].swapaxes(0, 1)[..., None]
        scores = total(np.add(oldest_first, moves[:, None], order="C")) + here
        table.append(scores := _centred(scores) if t % drift == 0 else scores)
    return table


def _viterbi(emissions: np.ndarray, counts: list[int], moves: np.ndarray) -> np.ndarray:
    """Returns the tags of a batch. Finding each choice again is quicker than storing them all."""
    table, size = _forward(np.maximum.reduce, emissions, counts, moves, _DRIFT), len(moves)
    into, younger = moves.reshape(size, -1).T.copy(), moves.size // size**2
    states, has_path = np.zeros(counts[0], int), np.zeros(counts[0], bool)
    tags, going_on = [], 0
    for scores in reversed(table):
        candidates, before = into.take(states[:going_on], axis=0), scores[:going_on]
        known = states[:going_on] // size  # At second order, the newer tag of the state before.
        candidates += before if moves.ndim == 2 else before[np.arange(going_on), :, known]
        states[:going_on] = candidates.argmax(axis=1) * younger + known
        if len(scores) > going_on:  # Some sequences end at this step.
            ending, going_on = slice(going_on, len(scores)), len(scores)
            ends = (scores[ending] + moves[..., -1]).reshape(-1, size * younger)
            states[ending], has_path[ending] = ends.argmax(axis=1), ends.max(axis=1) > -np.inf
        tags.append(np.where(has_path[:going_on], states[:going_on] % size, -1))
    return np.concatenate(tags[::-1])


def _forward_backward(emissions: np.ndarray, counts: list[int], moves: np.ndarray) -> np.ndarray:
    """Returns the probability of each tag at each token of a batch."""
    table = _forward(_log_sum, emissions, counts, moves, drift=1)
    newest_first = np.moveaxis(moves, -1, 0)[:, None]
    rest = moves[None, ..., -1].repeat(counts[0], axis=0)  # The scores of all ways to finish.
    for scores, here in zip(table[::-1], _by_step(emissions, counts, moves)[::-1], strict=True):
        scores += rest[: len(here)]
        ahead = np.moveaxis(rest[: len(here)] + here, -1, 0)[:, :, None]
        rest[: len(here)] = _centred(_log_sum(np.add(ahead, newest_first, order="C")))
    odds = np.exp(_centred(np.concatenate(table))).reshape(len(emissions), -1, len(moves))
    odds = odds.sum(axis=1)
    return odds / odds.sum(axis=1, keepdims=True).clip(min=1)


def _by_step(emissions: np.ndarray, counts: list[int], moves: np.ndarray) -> list[np.ndarray]:
    """Returns each step's emissions, shaped to be added to the scores of states."""
    shaped = emissions.reshape(len(emissions), *[1] * (moves.ndim - 2), -1)
    return [shaped[a:b] for a, b in itertools.pairwise([0, *itertools.accumulate(counts)])]


def _with_boundary(sites: np.ndarray) -> np.ndarray:
    """Adds a column for the boundary, which no token may have."""
    emissions = np.empty((len(sites), sites.shape[1] + 1), sites.dtype)
    emissions[:, :-1], emissions[:, -1] = sites, -np.inf
    return emissions


def _start(moves: np.ndarray) -> np.ndarray:
    """Returns the scores before the first token, where the state is all boundaries."""
    scores = np.full(moves.shape[1:], -np.inf, moves.dtype)
    scores.flat[-1] = 0
    return scores


def _largest(scores: np.ndarray, axis: int = 0) -> np.ndarray:
    """Returns the maximum, but a finite one, which can be subtracted from minus infinity."""
    return np.maximum.reduce(scores, axis, initial=-1e30)


def _centred(scores: np.ndarray) -> np.ndarray:
    """Returns the scores of each sequence's states, less the largest of them."""
    rows = scores.reshape(len(scores), -1)
    return (rows - _largest(rows, 1)[:, None]).reshape(scores.shape)


def _log_sum(scores: np.ndarray) -> np.ndarray:
    """Returns `log sum exp` over the first axis, and overwrites its argument."""
    scores -= (top := _largest(scores))
    return np.log(np.exp(scores, out=scores).sum(axis=0)) + top
