"""Sentences as arrays: each column's distinct strings, and which one each token has."""

import collections
import functools
import itertools
import operator
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from structjax import shapes
from structjax.data.sequences import checked_sequences

Sentences: TypeAlias = Sequence[Sequence[str | Sequence[str]]]

_ROWS = tuple | list | np.ndarray


class Column(NamedTuple):
    """A string, or another such value, for each token."""

    words: list[Any]  # From `of`, distinct and in the order in which they first come.
    numbers: np.ndarray  # [tokens]: places in `words`.

    @staticmethod
    def of(cells: Sequence[Hashable]) -> "Column":
        """Numbers some values."""
        known: dict[Hashable, int] = collections.defaultdict(itertools.count().__next__)
        numbers = np.fromiter(map(known.__getitem__, cells), np.int32, len(cells))
        return Column(list(known), numbers)

    def cells(self) -> list[Any]:
        """Undoes `of`."""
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
        return Tokens(lengths, {c: Column.of(_cells(tokens, c, lengths)) for c in sorted(columns)})

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return list(map(self.__getitem__, range(len(self))[index]))
        sites = slice(self._stops[index] - self.lengths[index], self._stops[index])
        columns = self.columns.values()
        cells = [list(map(words.__getitem__, own[sites].tolist())) for words, own in columns]
        return cells[0] if len(cells) == 1 else list(zip(*cells, strict=True))

    def __iter__(self) -> Iterator[list[Any]]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    @functools.cached_property
    def _stops(self) -> np.ndarray:
        return self.lengths.cumsum()


def most_columns(sentences: Sentences) -> int:
    """Returns how many columns the widest token has."""
    tokens = itertools.chain.from_iterable(sentences)
    return max(len(token) if isinstance(token, _ROWS) else 1 for token in tokens)


def _cells(tokens: list[Any], column: int, lengths: np.ndarray) -> list[str]:
    """Returns one column. In the usual cases, no Python code runs for each token."""
    kinds, cells = set(map(type, tokens)), tokens
    if kinds == {tuple} and min(map(len, tokens)) > column:
        cells = list(map(operator.itemgetter(column), tokens))
        kinds = set(map(type, cells))
    if kinds == {str} and (cells is not tokens or not column):
        return cells

    def cell(site: int, token: Any) -> str:
        row = token if isinstance(token, _ROWS) else [token]
        if column < len(row) and isinstance(row[column], str):
            return str(row[column])
        sentence, place = shapes.locate(site, lengths)
        raise ValueError(
            f"sentence {sentence}, token {place}: {token!r} has no string in column {column}"
        )

    return list(itertools.starmap(cell, enumerate(tokens)))
