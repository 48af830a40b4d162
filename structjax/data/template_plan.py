"""Applies all templates to all tokens at once, as operations on arrays.

Templates repeat themselves at several offsets, so each piece of work is shared. A template of one
term is looked at once for each distinct word. Those of several terms that differ by a shift, as
`lower[-1]&lower[0]` and `lower[0]&lower[1]` do, are one *pattern*, which is looked at once for
each token.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structjax.data import templates as template_language
from structjax.data.key_index import MIXER
from structjax.data.templates import Functions, Term
from structjax.data.token_columns import Tokens
from structjax.data.word_values import AFTER, BEFORE, FIRST_VALUE, WordValues

_BIAS = Term("", 0, 0)  # Stands for the template of no term. Its value is always 0.
_MARKS = 2  # The first words of a table stand for the places before a sentence and after it.


class Pattern(NamedTuple):
    """Templates of several terms that differ only by a shift."""

    terms: tuple[Term, ...]  # With offsets from 0.
    templates: np.ndarray
    shifts: np.ndarray  # What each of those adds to the offsets.


class Text(NamedTuple):
    """Sentences as a plan sees them. They stand on one line, with marks between them."""

    table: np.ndarray  # [readings, words]: the number of each reading's value.
    line: np.ndarray  # [columns, positions]: words of the table.
    tokens: np.ndarray  # [tokens]: positions on the line.
    lengths: np.ndarray  # [sentences]


class Plan:
    """Templates, sorted by the work that they need.

    A *reading* is a function on a column, and a *place* is an offset in a column.

    Attributes:
      columns: Those that a token must have.
      singles: The templates of at most one term, place after place.
      single_places: The number of each one's place.
      single_readings: And that of its reading.
      place_starts: The first of them at each place.
      patterns: The other templates.
    """

    def __init__(
        self, templates: Sequence[str], functions: Functions, values: dict[Any, dict[str, int]]
    ) -> None:
        parsed = [template_language.parse(template) or (_BIAS,) for template in templates]
        terms = set(itertools.chain(*parsed, [_BIAS]))
        self.columns = sorted({term.column for term in terms})
        self._before = max(-term.offset for term in terms)
        self._after = max(term.offset for term in terms)

        readings = sorted({(term.column, term.function) for term in terms})
        self._readings = {reading: number for number, reading in enumerate(readings)}
        self._numbers = [{}, *(values.setdefault((f, c), {}) for c, f in readings[1:])]
        self._values = {
            column: WordValues({f: values[f, c] for c, f in readings[1:] if c == column}, functions)
            for column in self.columns
        }

        singles = sorted(
            ((self.columns.index(own[0].column), own[0].offset), self._reading(own[0]), number)
            for number, own in enumerate(parsed)
            if len(own) == 1
        )
        places = self._places = list(dict.fromkeys(place for place, _, _ in singles))
        self.single_places = np.array([places.index(place) for place, _, _ in singles], int)
        self.place_starts = self.single_places.searchsorted(np.arange(len(places))).tolist()
        self.single_readings = np.array([reading for _, reading, _ in singles], int)
        self.singles = np.array([number for _, _, number in singles], int)
        self.patterns = _patterns(parsed)

    @property
    def num_values(self) -> np.ndarray:
        """How many values each reading has."""
        return FIRST_VALUE + np.array([*map(len, self._numbers)])

    def read(self, tokens: Tokens, *, learn: bool = False) -> Text:
        """Lays tokens out. With `learn`, values that are new get numbers."""
        lengths, margin = tokens.lengths, self._before + self._after
        positions = (self._before + margin * np.arange(len(lengths))).repeat(lengths)
        positions += np.arange(len(positions))
        line = np.zeros((len(self.columns), len(positions) + margin * (len(lengths) + 1)), np.int32)
        ends = (lengths + margin).cumsum()
        line[:, ends[:, None] - 1 - np.arange(self._after)] = 1

        columns = [tokens.columns[column] for column in self.columns]
        size = _MARKS + sum(len(words) for words, _ in columns)
        table = np.zeros((len(self._readings), size), np.uint64)
        table[1:, :_MARKS] = BEFORE, AFTER
        row, reading = _MARKS, 1
        for rows, values, (words, numbers) in zip(
            line, self._values.values(), columns, strict=True
        ):
            own = values.learned(words) if learn else values.known(words)
            table[reading : reading + own.shape[1], row : row + len(own)] = own.T
            rows[positions] = row + numbers
            row, reading = row + len(own), reading + own.shape[1]
        return Text(table, line, positions, lengths)

    def words(self, text: Text) -> np.ndarray:
        """Returns `[places, tokens]`: the word of the table at each single template's place."""
        rows = np.empty((len(self._places), len(text.tokens)), np.int32)
        earliest = text.tokens - self._before
        for own, (column, offset) in zip(rows, self._places, strict=True):
            text.line[column, self._before + offset :].take(earliest, out=own, mode="clip")
        return rows

    def keys(self, text: Text, pattern: Pattern) -> np.ndarray:
        """Returns a pattern's values from each position on, as digits in base `MIXER`."""
        size, keys = text.line.shape[1] - self._before - self._after, None
        for term in pattern.terms:
            rows = text.line[self.columns.index(term.column), term.offset : term.offset + size]
            values = text.table[self._reading(term)].take(rows)
            keys = values if keys is None else keys * MIXER + values
        return np.asarray(keys)

    def _reading(self, term: Term) -> int:
        return self._readings[term.column, term.function]


def _patterns(parsed: Sequence[tuple[Term, ...]]) -> list[Pattern]:
    found: dict[tuple[Term, ...], list[tuple[int, int]]] = {}
    for number, terms in enumerate(parsed):
        if len(terms) > 1:
            shift = min(term.offset for term in terms)
            moved = tuple(term._replace(offset=term.offset - shift) for term in terms)
            found.setdefault(moved, []).append((number, shift))
    return [Pattern(terms, *np.array(members).T) for terms, members in found.items()]
