"""Describes each utterance by its row of the table, and by its place among the turns around it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from structjax.app.data.examples import Notice, Table
from structjax.app.io.tokens import tokenizer
from structjax.app.tables.table_features import TableFeatures
from structjax.app.tasks.conversation.transcripts import Transcript
from structjax.app.tasks.conversation.turn_taking import NOBODY, TurnTaking, at
from structjax.core.matrices import HostMatrix

_CATEGORY = 0.3  # The value of an indicator beside a text, whose words together have length 1.
_PLACES = 10  # Into so many parts a conversation is divided.
_BINNED = 8  # So many columns of numbers are also categories, by their size.


@dataclasses.dataclass(frozen=True)
class Reading:
    """A transcript's words and turns, which all features share."""

    transcript: Transcript
    words: list[list[str]]  # Of all its columns of text, in lower case.
    turns: TurnTaking

    @staticmethod
    def of(transcript: Transcript, text_columns: tuple[str, ...]) -> "Reading":
        """Splits the texts into words, and works out the turns."""
        columns = [transcript.table.strings[name] for name in text_columns]
        rows = zip(*columns, [""] * len(transcript), strict=True)
        texts = [" ".join(filter(None, cells)).casefold() for cells in rows]
        words = [tokenizer.words(text, tokenizer.tokenize(text)) for text in texts]
        return Reading(transcript, words, TurnTaking.of(transcript, texts, words))

    @functools.cached_property
    def previous(self) -> np.ndarray:
        """The utterance before each in its conversation."""
        return np.where(self.transcript.earlier > 0, np.arange(len(self.words)) - 1, NOBODY)

    @functools.cached_property
    def following(self) -> np.ndarray:
        """The utterance after each in its conversation."""
        is_last = np.append(self.transcript.earlier[1:] == 0, True)
        return np.where(is_last, NOBODY, np.arange(len(self.words)) + 1)


@dataclasses.dataclass(frozen=True)
class UtteranceFeatures:
    """A table's features, with more categories that come from the text, the speakers and the times.

    Attributes:
      given: The kinds of the user's columns.
      table: The vocabulary of those and of the added ones.
      has_speakers: Whether training had a column of speakers.
      has_times: Likewise.
    """

    given: TableFeatures
    table: TableFeatures
    has_speakers: bool
    has_times: bool

    @staticmethod
    def of(transcript: Transcript, notice: Notice) -> "UtteranceFeatures":
        """Returns the kinds of a transcript's columns. `learn` adds the vocabulary."""
        given = TableFeatures.of(transcript.table, notice)
        has = transcript.speakers is not None, transcript.times is not None
        blank = UtteranceFeatures(given, given, *has)
        added = blank._categories(transcript, np.zeros(0, int))
        table = dataclasses.replace(given, categories=(*given.categories, *added))
        return UtteranceFeatures(given, table, *has)

    def reading(self, transcript: Transcript) -> Reading:
        """Returns a transcript's words and turns."""
        return transcript.kept(self.given.texts, lambda: Reading.of(transcript, self.given.texts))

    def learn(
        self, transcript: Transcript, rows: np.ndarray
    ) -> tuple["UtteranceFeatures", HostMatrix]:
        """Returns these features followed by the new ones of some utterances, and their matrix."""
        table, x = self.table.learn(self._table(transcript, rows))
        grown = dataclasses.replace(self, table=table)
        return grown, grown._weighted(x)

    def transform(self, transcript: Transcript, rows: np.ndarray) -> HostMatrix:
        """Returns a row for each of some utterances."""
        return self._weighted(self.table.transform(self._table(transcript, rows)))

    def _weighted(self, x: Any) -> HostMatrix:
        """Scales the categories down, so that they do not drown the words."""
        if not self.given.texts:
            return x
        rarity = self.table.rarity
        weights = np.append(np.ones(x.shape[1] - len(rarity)), np.where(rarity > 0, 1, _CATEGORY))
        return scipy.sparse.csr_array((x.data * weights[x.indices], x.indices, x.indptr), x.shape)

    def _table(self, transcript: Transcript, rows: np.ndarray) -> Table:
        """Returns some rows of the user's table, with the added categories."""
        table = transcript.table.take(rows)
        return dataclasses.replace(
            table, strings={**table.strings, **self._categories(transcript, rows)}
        )

    def _categories(self, transcript: Transcript, rows: np.ndarray) -> dict[str, list[str]]:
        """Returns the added columns. Their names are in brackets, unlike any of the user's."""
        reading = self.reading(transcript)
        before, after = reading.previous[rows], reading.following[rows]
        speaker, time = reading.turns.speaker, reading.turns.time
        around: dict[str, Sequence[Any]] = {}
        if self.has_speakers:
            sides = (at(speaker, side) == speaker[rows] for side in (before, after))
            around["same speaker before and after"] = [*map("{:d} {:d}".format, *sides)]
        if self.has_times:
            around["time since"] = _magnitudes(time[rows] - at(time, before, np.nan))
            around["time until"] = _magnitudes(at(time, after, np.nan) - time[rows])
        columns = dict(around)
        if self.has_speakers:
            columns["speaker"] = [
                (transcript.speakers or [""] * len(transcript))[row] for row in rows
            ]
        if self.given.texts:
            columns |= self._of_text(reading, rows, around)
        return {f"({name})": list(map(str, cells)) for name, cells in columns.items()}

    def _of_text(
        self, reading: Reading, rows: np.ndarray, around: dict[str, Sequence[Any]]
    ) -> dict[str, Sequence[Any]]:
        """Returns the categories of a text, which make a linear model see its form and setting.

        Args:
          reading: Of the transcript.
          rows: The utterances.
          around: The categories of their speakers and times.
        """

        def words(rows: np.ndarray, which: slice) -> list[str]:
            return [
                " ".join(reading.words[row][which]) if row != NOBODY else ""
                for row in rows.tolist()
            ]

        transcript, first, last = reading.transcript, slice(1), slice(-1, None)
        numbers = transcript.table.take(rows).numbers
        sizes = transcript.lengths[transcript.conversation[rows]]
        around = around | {
            "length": _magnitudes(np.array([len(reading.words[row]) for row in rows.tolist()])),
            "last word before": words(reading.previous[rows], last),
            "first word before": words(reading.previous[rows], first),
            "first word after": words(reading.following[rows], first),
        }
        for column, name in enumerate(transcript.table.number_names[:_BINNED]):
            around[f"size of {name}"] = _magnitudes(numbers[:, column])
        opening = words(rows, first)
        with_opening = {
            f"first word, {name}": list(map("{} {}".format, opening, cells))
            for name, cells in around.items()
        }
        return (
            around
            | with_opening
            | {
                "first word": opening,
                "first words": words(rows, slice(3)),
                "last word": words(rows, last),
                "last words": words(rows, slice(-2, None)),
                "place": (transcript.earlier[rows] * _PLACES // sizes).tolist(),
            }
        )


def _magnitudes(values: np.ndarray) -> list[str]:
    """Returns the sign of each number, and the nearest half of its logarithm to the base 2."""
    with np.errstate(divide="ignore", invalid="ignore"):
        rounded = np.sign(values) * 2 ** (np.round(2 * np.log2(abs(values))) / 2)
    distinct, which = np.unique(rounded, return_inverse=True)
    return np.array([f"{value:.2g}" for value in distinct], object)[which].tolist()
