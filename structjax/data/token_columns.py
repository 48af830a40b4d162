"""Sentences as arrays: each column's distinct strings, and which one each token has."""

import functools
import itertools
import operator
import unicodedata
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from structjax import shapes
from structjax.data.sequences import checked_sequences

Sentences: TypeAlias = Sequence[Sequence[str | Sequence[str]]]

MARKS = 2  # The first numbers stand for the places before a sentence and after it.

_composed = functools.partial(unicodedata.normalize, "NFC")  # An accent has two spellings.


class Tokens:
    """All sentences' tokens in one row."""

    def __init__(self, sentences: Sentences) -> None:
        sentences = checked_sequences(sentences, "sentences")
        self.lengths = np.fromiter(map(len, sentences), int, len(sentences))
        self._tokens: list[Any] = list(itertools.chain.from_iterable(sentences))
        self.count = len(self._tokens)
        self._stops = self.lengths.cumsum().repeat(self.lengths)
        self._starts = self._stops - self.lengths.repeat(self.lengths)
        self._columns: dict[int, tuple[list[str], np.ndarray]] = {}

    @functools.cached_property
    def _types(self) -> set[type]:
        return set(map(type, self._tokens))

    @property
    def width(self) -> int:
        """The most columns that a token has."""
        rows = tuple | list | np.ndarray
        if not any(issubclass(kind, rows) for kind in self._types):
            return 1
        return max(len(token) if isinstance(token, rows) else 1 for token in self._tokens)

    def column(self, column: int) -> tuple[list[str], np.ndarray]:
        """Returns a column's distinct strings, and each token's number for one, from `MARKS` on."""
        if column not in self._columns:
            cells = self._cells(column)
            numbers = dict(zip(dict.fromkeys(cells), itertools.count(MARKS)))
            which = np.fromiter(map(numbers.__getitem__, cells), np.int32, self.count)
            self._columns[column] = list(map(_composed, numbers)), which
        return self._columns[column]

    def around(self, column: int, offsets: np.ndarray, first: int, stop: int) -> np.ndarray:
        """Returns `[offsets, tokens]`: the number or mark at each offset from some tokens."""
        places = np.arange(first, stop) + offsets[:, None]
        numbers = self.column(column)[1].take(places, mode="clip")
        numbers[places < self._starts[first:stop]] = 0
        numbers[places >= self._stops[first:stop]] = 1
        return numbers

    def _cells(self, column: int) -> list[str]:
        if self._types == {str} and not column:
            return self._tokens
        if self._types == {tuple} and min(map(len, self._tokens)) > column:
            cells = list(map(operator.itemgetter(column), self._tokens))
            if set(map(type, cells)) == {str}:
                return cells
        return [self._cell(site, column) for site in range(self.count)]

    def _cell(self, site: int, column: int) -> str:
        token = self._tokens[site]
        row = token if isinstance(token, tuple | list | np.ndarray) else [token]
        if column < len(row) and isinstance(row[column], str):
            return str(row[column])
        sentence, place = shapes.locate(site, self.lengths)
        raise ValueError(
            f"sentence {sentence}, token {place}: {token!r} has no string in column {column}"
        )
