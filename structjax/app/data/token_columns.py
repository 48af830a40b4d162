"""Holds sentences as arrays: each column's distinct strings, and which one each token has."""

import collections
import functools
import itertools
import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from structjax.app.data.sequences import checked_sequences
from structjax.core import shapes

Sentences: TypeAlias = Sequence[Sequence[str | Sequence[str]]]

_ROWS = (tuple, list, np.ndarray)


class Column(NamedTuple):
    """A string, or another such value, for each token."""

    words: list[Any]  # From `of`, distinct and in the order in which they first come.
    numbers: np.ndarray  # [tokens]: places in `words`.

    @staticmethod
    def of(cells: Sequence[Hashable]) -> "Column":
        """Returns the column that has these values, one for each token."""
        known: dict[Hashable, int] = collections.defaultdict(itertools.count().__next__)
        numbers = np.fromiter(map(known.__getitem__, cells), np.int32, len(cells))
        return Column(list(known), numbers)

    def cells(self) -> list[Any]:
        """Returns the value of each token."""
        return np.fromiter(self.words, object, len(self.words)).take(self.numbers).tolist()


class Tokens(Sequence[list[Any]]):
    """All sentences' tokens or tags in one row. It also serves as a list of the sentences.

    Attributes:
      lengths: How many tokens each sentence has.
      columns: By their numbers from 0.
    """

    def __init__(self, lengths: np.ndarray, columns: Mapping[int, Column]) -> None:
        self.lengths, self.columns = lengths, columns

    @staticmethod
    def of(sentences: Sentences, columns: Iterable[int]) -> "Tokens":
        """Returns at least these columns of some sentences, or raises and names a wrong token."""
        columns = set(columns)
        if isinstance(sentences, Tokens) and columns <= sentences.columns.keys():
            return sentences
        sentences = checked_sequences(sentences, "sentences")
        lengths = np.fromiter(map(len, sentences), int, len(sentences))
        tokens = list(itertools.chain.from_iterable(sentences))
        return Tokens(lengths, {column: _column(tokens, column, lengths) for column in columns})

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(self.__getitem__, range(len(self))[index]))
        sites = slice(self._stops[index] - self.lengths[index], self._stops[index])
        columns = self.columns.values()
        cells = [
            list(map(words.__getitem__, numbers[sites].tolist())) for words, numbers in columns
        ]
        return cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))

    def __iter__(self) -> Iterator[list[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    @functools.cached_property
    def _stops(self) -> np.ndarray:
        return self.lengths.cumsum()


def narrowed(sentences: Sentences, used: Sequence[bool]) -> Sentences:
    """Returns the sentences with only the used columns, if their tokens have all the columns.

    >>> list(narrowed([[("1", "Ana"), ("2", "left")]], used=[False, True]))
    [['Ana', 'left']]
    """
    if not used or count_columns(sentences) < len(used):
        return sentences
    places = list(itertools.compress(itertools.count(), used))
    tokens = Tokens.of(sentences, places)
    return Tokens(tokens.lengths, dict(enumerate(map(tokens.columns.__getitem__, places))))


def count_columns(sentences: Sentences) -> int:
    """Returns how many columns the first token has."""
    if isinstance(sentences, Tokens):
        return len(sentences.columns)
    tokens = itertools.chain.from_iterable(checked_sequences(sentences, "sentences"))
    return len(cells_of(next(tokens, ())))


def cells_of(token: Any) -> Any:
    """Returns a token's columns. A bare word has one."""
    return token if isinstance(token, _ROWS) else (token,)


def _column(tokens: list[Any], column: int, lengths: np.ndarray) -> Column:
    """Returns one column of all tokens, or names a token that has no string there."""
    kinds, cells = set(map(type, tokens)), tokens
    if kinds == {tuple} and column < min(map(len, tokens)):
        cells = list(map(operator.itemgetter(column), tokens))
    elif kinds != {str} or column:
        cells = [row[column] if column < len(row) else None for row in map(cells_of, tokens)]
    if not all(issubclass(kind, str) for kind in set(map(type, cells))):
        site = next(site for site, cell in enumerate(cells) if not isinstance(cell, str))
        sentence, place = shapes.locate(site, lengths)
        raise ValueError(
            f"sentence {sentence}, token {place}: {tokens[site]!r} has no string in column {column}"
        )
    return Column.of(cells)
