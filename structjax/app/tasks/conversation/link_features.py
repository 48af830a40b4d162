"""Picks each utterance's likeliest candidates for a link, and gives each a row of numbers.

A conditional logit model ranks all utterances within reach, so that the kernel needs to look at
only a few (Weiss and Taskar 2010, Structured Prediction Cascades).
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from structjax.app.tasks.conversation import cues
from structjax.app.tasks.conversation.cues import Cues
from structjax.app.tasks.conversation.pair_features import Describer, PairFeatures
from structjax.app.tasks.conversation.transcripts import Transcript, Turn
from structjax.app.tasks.conversation.turn_taking import NOBODY, TurnTaking
from structjax.app.tasks.conversation.utterance_features import UtteranceFeatures
from structjax.core.matrices import HostMatrix

MAX_REACH = 512

_WITHIN_REACH, _LISTED = 0.995, 0.96  # The shares of the training links that are to be so.
_SHORTLISTS = (1, 3, 7, 15)  # With the site of no link, each fills a block of sites evenly.
_PAIRS_AT_ONCE, _MOST_ROWS = 2**15, 256
_RANKED_PAIRS, _NEWTON_STEPS, _LONGEST_STEP = 2**18, 12, 2.0
_LEAST_LOG_PROBABILITY = -8
_LEAST_SPREAD = 0.5  # Of an indicator, so that a rare one is not blown up.
_SAMPLE = 4096
_FOLD_ROWS = 200  # A fold is made of runs of so many utterances, or of a tenth of the data.
# What the site of no link is told of the best candidate.
_OF_BEST = (
    "score",
    "log probability",
    "same speaker",
    "replier names author",
    "author names replier",
    "shared words",
)


class Candidates(NamedTuple):
    """The sites of some utterances."""

    distances: np.ndarray  # [utterances, sites]. The first is 0, and -1 stands for no candidate.
    x: np.ndarray  # [utterances, sites, features]


@dataclasses.dataclass(frozen=True, eq=False)
class LinkFeatures:
    """All that turns utterances into `Candidates`.

    Attributes:
      pairs: Describes pairs of utterances.
      reach: How far back a link may go.
      ranker: The weights that rank the utterances within reach.
      shortlist: How many of them are candidates.
      cues: What an utterance's words say of it.
      names: Of the features. Those of a link come first, and then those of no link.
      means: Of each feature, at the sites that have it.
      scales: Give each feature a like spread, and all together a variance of 1.
    """

    pairs: PairFeatures
    reach: int
    ranker: np.ndarray
    shortlist: int
    cues: Cues
    names: tuple[str, ...] = ()
    means: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(1, np.float32))
    scales: np.ndarray = dataclasses.field(default_factory=lambda: np.ones(1, np.float32))

    @staticmethod
    def fitted(
        columns: UtteranceFeatures, transcript: Transcript, rows: np.ndarray, turns: Sequence[Turn]
    ) -> tuple[UtteranceFeatures, "LinkFeatures", Candidates]:
        """Learns from the utterances `rows` and their gold `turns`.

        It also returns `columns` with their vocabulary, and the sites of those utterances.
        """
        reading = columns.reading(transcript)
        pairs = PairFeatures.of(reading)
        describer = Describer(pairs, columns, reading)
        nearest = np.array([turn.links[0] if turn.links else -1 for turn in turns])
        far = np.quantile(nearest[nearest >= 0], _WITHIN_REACH, method="higher")
        reach = int(np.clip(max(far, min(nearest.max(), _SHORTLISTS[-2])), 1, MAX_REACH))
        linked = np.flatnonzero((nearest > 0) & (nearest <= reach))
        ranker, shortlist = _ranker(
            describer, transcript, rows[linked], [turns[i] for i in linked.tolist()], reach
        )

        needed = _within_reach(transcript, rows, reach)
        targets = _targets(reading.turns, rows, turns, nearest)
        targets = {name: values[needed] for name, values in targets.items()}
        folds = np.arange(len(needed)) // np.clip(len(needed) // 10, 1, _FOLD_ROWS) % cues.FOLDS
        columns, x = columns.learn(transcript, needed)
        found, values = cues.fitted(_without_numbers(columns, x), targets, folds)
        features = LinkFeatures(pairs, reach, ranker, shortlist, found)
        names, sites = features._unscaled(describer, transcript, rows, needed, values)
        features = features._standardised(names, sites)
        return columns, features, features._scaled(sites)

    def candidates(
        self, columns: UtteranceFeatures, transcript: Transcript, rows: np.ndarray
    ) -> Candidates:
        """Returns the sites of some utterances."""
        describer = Describer(self.pairs, columns, columns.reading(transcript))
        needed = _within_reach(transcript, rows, self.reach)
        values = self.cues(_without_numbers(columns, columns.transform(transcript, needed)))
        return self._scaled(self._unscaled(describer, transcript, rows, needed, values)[1])

    def _unscaled(
        self,
        describer: Describer,
        transcript: Transcript,
        rows: np.ndarray,
        needed: np.ndarray,
        cue_values: np.ndarray,
    ) -> tuple[list[str], Candidates]:
        """Returns the features' names, and the sites with NaN where a site lacks a feature."""
        by_name = describer.utterances()
        alone = np.zeros((len(transcript), len(by_name) + len(self.cues.names)), np.float32)
        alone[:, : len(by_name)] = np.transpose([*by_name.values()])
        alone[needed, len(by_name) :] = cue_values
        of_pair = [*describer.pairs(rows[:0], 1), "score", "log probability"]
        of_alone = [*by_name, *(f"cue that it {name}" for name in self.cues.names)]
        of_link = [
            *of_pair,
            *(f"{side}: {name}" for side in ("earlier", "later") for name in of_alone),
        ]
        of_none = ["no link", *(f"itself: {name}" for name in of_alone)]
        of_none += [f"best candidate: {name}" for name in _OF_BEST]

        distances = np.zeros((len(rows), 1 + self.shortlist), int)
        x = np.full((*distances.shape, len(of_link) + len(of_none)), np.nan, np.float32)
        for part in _parts(len(rows), self.reach):
            reply = rows[part]
            distances[part, 1:], pairs = self._shortlisted(describer, transcript, reply)
            exists = distances[part, 1:] > 0
            earlier = alone[reply[:, None] - distances[part, 1:] * exists]
            links = np.dstack([pairs, earlier, np.broadcast_to(alone[reply, None], earlier.shape)])
            x[part, 1:, : len(of_link)] = np.where(exists[..., None], links, np.nan)
            best = x[part, 1][:, [*map(of_pair.index, _OF_BEST)]]
            x[part, 0, len(of_link) + 1 :] = np.hstack([alone[reply], best])
        x[:, :, len(of_link)] = distances == 0
        return of_link + of_none, Candidates(distances, x)

    def _shortlisted(
        self, describer: Describer, transcript: Transcript, rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the distances of some utterances' candidates, best first, and their numbers."""
        pairs, exists = _pairs(describer, transcript, rows, self.reach)
        scores = np.where(exists, np.tensordot(self.ranker, pairs, 1), -np.inf)
        best = np.argsort(-scores, axis=1, kind="stable")[:, : self.shortlist]
        each, exists = np.arange(len(rows))[:, None], np.take_along_axis(exists, best, axis=1)
        shares = np.log(_softmax(scores)[each, best].clip(np.exp(_LEAST_LOG_PROBABILITY)))
        numbers = [*pairs[:, each, best], np.where(exists, scores[each, best], 0), shares]
        return np.where(exists, best + 1, -1), np.stack(numbers, axis=2)

    def _standardised(self, names: list[str], sites: Candidates) -> "LinkFeatures":
        """Returns the features with the means and scales that suit the training sites."""
        step = 1 + len(sites.x) // _SAMPLE
        sample = np.ma.masked_invalid(sites.x[::step][sites.distances[::step] >= 0])
        means, spreads = np.ma.filled(sample.mean(axis=0), 0), np.ma.filled(sample.std(axis=0), 0)
        is_indicator = np.isin(sample.filled(0), (0, 1)).all(axis=0)
        units = np.where(is_indicator, _LEAST_SPREAD, spreads)
        scales = np.divide(1, units, out=np.zeros(len(units)), where=spreads > 1e-6)
        scales /= np.linalg.norm(((sample - means) * scales).filled(0).std(axis=0)) or 1
        return dataclasses.replace(
            self,
            names=tuple(names),
            means=means.astype(np.float32),
            scales=scales.astype(np.float32),
        )

    def _scaled(self, sites: Candidates) -> Candidates:
        """Standardises the sites in place. A feature that a site lacks becomes zero, its mean."""
        for part in _parts(len(sites.x), 1):
            sites.x[part] = np.nan_to_num((sites.x[part] - self.means) * self.scales)
        return sites


def _parts(size: int, reach: int) -> Iterator[slice]:
    """Cuts so many utterances into runs whose pairs fit in the processor's cache."""
    step = min(_PAIRS_AT_ONCE // reach, _MOST_ROWS)
    return (slice(start, start + step) for start in range(0, size, step))


def _pairs(
    describer: Describer, transcript: Transcript, rows: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns `[features, rows, reach]` of `Describer.pairs`, and which of those links exist."""
    pairs = np.stack([*describer.pairs(rows, reach).values()], dtype=np.float32)
    return pairs, np.arange(reach) < transcript.earlier[rows, None]


def _softmax(scores: np.ndarray) -> np.ndarray:
    """Returns each row's probabilities, or zeros if all its scores are minus infinity."""
    odds = np.exp(scores - np.nan_to_num(scores.max(axis=1, keepdims=True), neginf=0))
    return odds / odds.sum(axis=1, keepdims=True).clip(1)


def _ranker(
    describer: Describer, transcript: Transcript, rows: np.ndarray, turns: list[Turn], reach: int
) -> tuple[np.ndarray, int]:
    """Fits the ranker to a sample of linked utterances, and finds how long a shortlist must be."""
    sample = np.arange(0, len(rows), 1 + len(rows) * reach // _RANKED_PAIRS)
    parts = [
        _pairs(describer, transcript, rows[sample[part]], reach)
        for part in _parts(len(sample), reach)
    ]
    pairs, exists = (np.concatenate(arrays, axis=-2) for arrays in zip(*parts, strict=True))
    is_gold = np.array([np.isin(np.arange(1, reach + 1), turns[i].links or ()) for i in sample])
    gold, flat = is_gold / is_gold.sum(axis=1, keepdims=True), pairs.reshape(len(pairs), -1)
    weights = np.zeros(len(pairs), np.float32)
    for _ in range(_NEWTON_STEPS):  # On the log likelihood, less |weights|^2 / 2.
        scores = np.where(exists, np.tensordot(weights, pairs, 1), -np.inf)
        weighted = pairs * (shares := _softmax(scores))
        means = weighted.sum(axis=2)
        hessian = weighted.reshape(flat.shape) @ flat.T - means @ means.T + np.eye(len(weights))
        step = np.linalg.solve(hessian, flat @ np.float32(gold - shares).ravel() - weights)
        weights += step / max(1, abs(step).max() / _LONGEST_STEP)
    ranks = (scores > np.where(is_gold, scores, -np.inf).max(axis=1, keepdims=True)).sum(axis=1)
    enough = (size for size in _SHORTLISTS[1:] if (ranks < size).mean() >= _LISTED)
    return weights, min(next(enough, _SHORTLISTS[-1]), reach)


def _within_reach(transcript: Transcript, rows: np.ndarray, reach: int) -> np.ndarray:
    """Returns some utterances, and all that they may link to, in order."""
    changes = np.bincount(
        rows - transcript.earlier[rows].clip(max=reach), minlength=len(transcript) + 1
    )
    return np.flatnonzero((changes - np.bincount(rows + 1, minlength=len(changes))).cumsum())


def _without_numbers(columns: UtteranceFeatures, x: HostMatrix) -> scipy.sparse.csr_array:
    """Returns the words and categories of some rows. Numbers reach the kernel as they are."""
    return scipy.sparse.csr_array(x)[:, len(columns.table.means) :]


def _targets(
    turn_taking: TurnTaking, rows: np.ndarray, turns: Sequence[Turn], nearest: np.ndarray
) -> dict[str, np.ndarray]:
    """Returns what the cues are to predict of every utterance, with NaN where it is not known."""
    speaker, everything = turn_taking.speaker, np.arange(len(turn_taking.speaker))
    earlier = rows - nearest.clip(0)
    goes_on = (nearest > 0) & (speaker[earlier] == speaker[rows])
    answers = (nearest > 0) & ~goes_on
    of_links = {
        "starts a thread": nearest == 0,
        "goes on from its speaker's": goes_on,
        "answers without a name": answers & (turn_taking.addressee[rows] == NOBODY),
        "links to its neighbour": nearest == 1,
        "is answered": np.isin(rows, earlier[answers]),
        "is gone on from": np.isin(rows, earlier[goes_on]),
    }
    targets = {name: np.where(nearest < 0, np.nan, values) for name, values in of_links.items()}
    for label in dict.fromkeys(label for turn in turns for label in turn.labels or ()):
        has = [np.nan if turn.labels is None else label in turn.labels for turn in turns]
        targets[f"is {label}"] = np.array(has, float)
    everywhere = {name: np.full(len(everything), np.nan) for name in targets}
    for name, values in targets.items():
        everywhere[name][rows] = values
    return everywhere
