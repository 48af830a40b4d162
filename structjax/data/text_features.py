"""Applies templates to sentences. Each function runs once for each distinct word."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from structjax.data import templates as template_language
from structjax.data.sequences import checked_sequences
from structjax.data.templates import Functions

Sentences = Sequence[Sequence[str | Sequence[str]]]

_UNKNOWN, _BEFORE, _AFTER, _FIRST_VALUE = range(4)
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # Odd, so that multiplying by it loses nothing.


@dataclasses.dataclass(frozen=True)
class TextFeatures:
    """See `text_features`."""

    templates: tuple[str, ...]
    functions: Functions
    values: dict[tuple[str, int], dict[str, int]]  # Numbers the results of a function on a column.
    keys: tuple[np.ndarray, ...]  # For each template, its known combinations of values, sorted.

    @property
    def num_features(self) -> int:
        """The number of columns that `transform` returns."""
        return sum(map(len, self.keys))

    def transform(self, sentences: Sentences) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Returns a 0/1 matrix with a row for each token, and the length of each sentence.

        Features that the training sentences did not have are left out.
        """
        tokens = _Tokens(sentences)
        found = np.empty((len(self.templates), tokens.count), np.int32)
        first = 0
        for row, keys, known in zip(found, self._keys(tokens, learn=False), self.keys, strict=True):
            # Searching in sorted order is several times faster, since it stays in the cache.
            distinct, inverse = np.unique(keys, return_inverse=True)
            place = known.searchsorted(distinct).clip(max=len(known) - 1)
            row[:] = np.where(known[place] == distinct, first + place, -1)[inverse]
            first += len(known)
        present = found.T >= 0
        pointers = np.append(0, present.sum(axis=1).cumsum()).astype(np.int32)
        entries = np.ones(pointers[-1], np.float32), found.T[present], pointers
        return scipy.sparse.csr_array(entries, shape=(tokens.count, first)), tokens.lengths

    def _keys(self, tokens: "_Tokens", *, learn: bool) -> Iterator[np.ndarray]:
        """Yields, for each template, a 64-bit key of its terms' values at each token."""

        @functools.cache
        def numbers(function: str, column: int) -> np.ndarray:
            words, word_of_token = tokens.column(column)
            results = list(map(template_language.function_named(function, self.functions), words))
            known = self.values.setdefault((function, column), {})
            if learn:
                known.update(zip(dict.fromkeys(results), itertools.count(_FIRST_VALUE)))
            return np.array([known.get(r, _UNKNOWN) for r in results], np.uint64)[word_of_token]

        for template in self.templates:
            keys = np.zeros(tokens.count, np.uint64)
            for function, offset, column in template_language.parse(template):
                keys = keys * _MIXER + tokens.shifted(numbers(function, column), offset)
            yield keys


class _Tokens:
    """All sentences' tokens in one row."""

    def __init__(self, sentences: Sentences) -> None:
        sentences = checked_sequences(sentences, "sentences")
        self.lengths = np.array([len(sentence) for sentence in sentences], int)
        self.tokens: list[Any] = list(itertools.chain.from_iterable(sentences))
        self.count = len(self.tokens)
        self.before = np.arange(self.count) - np.repeat(
            self.lengths.cumsum() - self.lengths, self.lengths
        )
        self.after = np.repeat(self.lengths, self.lengths) - 1 - self.before
        self._columns: dict[int, tuple[list[str], np.ndarray]] = {}

    def column(self, column: int) -> tuple[list[str], np.ndarray]:
        """Returns a column's distinct strings, and which one each token has."""
        if column not in self._columns:
            cells = [_cell(token, column) for token in self.tokens]
            if None in cells:
                wrong = cells.index(None)
                raise ValueError(
                    f"sentence {self.lengths.cumsum().searchsorted(wrong, 'right')}, token "
                    f"{self.before[wrong]}: {self.tokens[wrong]!r} has no string in column {column}"
                )
            number: dict[Any, int] = dict(zip(dict.fromkeys(cells), itertools.count()))
            self._columns[column] = list(number), np.array([*map(number.get, cells)], int)
        return self._columns[column]

    def shifted(self, numbers: np.ndarray, offset: int) -> np.ndarray:
        """Returns the numbers of the tokens at an offset, or a mark past the sentence's ends."""
        room, mark = (self.before, _BEFORE) if offset < 0 else (self.after, _AFTER)
        return np.where(room < abs(offset), np.uint64(mark), np.roll(numbers, -offset))


def _cell(token: Any, column: int) -> str | None:
    if isinstance(token, str):
        return None if column else token
    has_column = isinstance(token, tuple | list | np.ndarray) and column < len(token)
    return token[column] if has_column and isinstance(token[column], str) else None


def text_features(
    sentences: Sentences,
    templates: Sequence[str] | None = None,
    *,
    functions: Functions | None = None,
) -> TextFeatures:
    """Learns which features the templates find in the training sentences.

    A template is "bias", or terms joined by "&" into one feature. The term `f[offset]` is the
    function `f` of the word at that offset from the token, and `f[offset,column]` takes another
    column. The functions are `text`, `lower`, `shape`, `prefixN` and `suffixN`.

    Args:
      sentences: Lists of tokens. A token is a word, or a tuple of a word and other columns.
      templates: By default, `default_templates` for the tokens' number of columns.
      functions: More functions from a string to a string, by their names in the templates.

    >>> features = text_features([["Ana", "came"]], ["shape[0]", "lower[-1] & suffix1[0]"])
    >>> x, lengths = features.transform([["Eva", "came"]])
    >>> x.toarray().astype(int).tolist(), lengths.tolist()
    ([[1, 0, 1, 0], [0, 1, 0, 0]], [2])
    """
    tokens = _Tokens(sentences)
    if not tokens.count:
        raise ValueError("sentences has no token: there is nothing to train on")
    if templates is None:
        columns = max(
            len(t) if isinstance(t, tuple | list | np.ndarray) else 1 for t in tokens.tokens
        )
        templates = template_language.default_templates(columns=columns)
    if isinstance(templates, str) or not templates:
        raise ValueError(f"templates must be a list of one or more strings, got {templates!r}")
    blank = TextFeatures(tuple(templates), dict(functions or {}), {}, ())
    return dataclasses.replace(blank, keys=tuple(map(np.unique, blank._keys(tokens, learn=True))))
