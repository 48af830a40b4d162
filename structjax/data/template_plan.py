"""Applies all templates to all tokens at once. Each function runs once for each distinct word."""

import functools
import itertools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from structjax.data import templates as template_language
from structjax.data.key_index import MIXER
from structjax.data.templates import Functions, Term
from structjax.data.token_columns import MARKS, Tokens

_UNKNOWN, _BEFORE, _AFTER, _FIRST_VALUE = range(4)
_SALT = np.uint64(0xD1B54A32D192ED03)  # Keeps the keys of different templates apart.
_TOKENS_AT_ONCE = 4096  # Their arrays stay in the processor's cache.
_REMEMBERED_WORDS = 2**17


class Plan:
    """Templates as arrays, so that all are applied at once.

    A *reading* is a function on a column, and a *place* is an offset in a column. The word table
    has a row for each column's marks and distinct strings, and a value for each reading.
    """

    def __init__(
        self, templates: Sequence[str], functions: Functions, values: dict[Any, dict[str, int]]
    ) -> None:
        parsed = [template_language.parse(template)[::-1] for template in templates]
        terms = list(itertools.chain.from_iterable(parsed))
        readings = sorted({(term.column, term.function) for term in terms})
        places = sorted({(term.column, term.offset) for term in terms} | {(0, 0)})
        self._offsets = {c: np.array([o for k, o in places if k == c]) for c, _ in places}
        self._values = [values.setdefault((name, column), {}) for column, name in readings]
        self._functions = {
            column: [
                (number, template_language.function_named(name, functions))
                for number, (own, name) in enumerate(readings)
                if own == column
            ]
            for column in self._offsets
        }
        self._row_of = {
            c: functools.lru_cache(_REMEMBERED_WORDS)(self._reader(c)) for c in self._offsets
        }
        self._arities = np.array([*map(len, parsed)])

        def table(number: Callable[[Term], int], absent: int) -> np.ndarray:
            rows = [[number(term) for term in own] or [absent] for own in parsed]
            return np.array(list(itertools.zip_longest(*rows, fillvalue=absent)))

        # [terms, templates], from each one's last term. The reading past the last is always 0.
        self.readings = table(lambda t: readings.index((t.column, t.function)), len(readings))
        self.places = table(lambda t: places.index((t.column, t.offset)), 0)
        self.salts = _SALT * np.arange(len(templates), dtype=np.uint64)
        self.single, self.joint = (
            np.flatnonzero(self._arities < 2),
            np.flatnonzero(self._arities > 1),
        )

    def _reader(self, column: int) -> Callable[[str], bytes]:
        pack = struct.Struct(f"{len(self._values) + 1}I").pack

        def row_of(word: str) -> bytes:
            row = [_UNKNOWN] * (len(self._values) + 1)
            for number, function in self._functions[column]:
                row[number] = self._values[number].get(function(word), _UNKNOWN)
            return pack(*row)

        return row_of

    def word_table(self, tokens: Tokens, *, learn: bool = False) -> np.ndarray:
        """Returns `[words, readings + 1]`. With `learn`, unknown values get new numbers."""
        tables = []
        for column, row_of in self._row_of.items():
            words = tokens.column(column)[0]
            table = np.zeros((MARKS + len(words), len(self._values) + 1), np.uint64)
            table[:MARKS, :-1] = [[_BEFORE], [_AFTER]]
            if learn:
                for number, function in self._functions[column]:
                    known = self._values[number]
                    table[MARKS:, number] = [
                        known.setdefault(value, _FIRST_VALUE + len(known))
                        for value in map(function, words)
                    ]
            else:
                rows = np.frombuffer(b"".join(map(row_of, words)), np.uint32)
                table[MARKS:] = rows.reshape(-1, table.shape[1])
            tables.append(table)
        return np.concatenate(tables)

    def rows_around(self, tokens: Tokens) -> Iterator[tuple[int, np.ndarray]]:
        """Yields a first token, and `[places, tokens]` rows of the word table from there on."""
        sizes = [MARKS + len(tokens.column(column)[0]) for column in self._offsets]
        bases = list(itertools.accumulate(sizes, initial=0))
        for first in range(0, tokens.count, _TOKENS_AT_ONCE):
            stop = min(first + _TOKENS_AT_ONCE, tokens.count)
            rows = [
                tokens.around(column, offsets, first, stop) + base
                for base, (column, offsets) in zip(bases, self._offsets.items(), strict=False)
            ]
            yield first, np.concatenate(rows)

    def keys(self, table: np.ndarray, rows: np.ndarray, templates: np.ndarray) -> np.ndarray:
        """Returns `[templates, tokens]`: the key of each template's values at each token."""
        keys = np.zeros((len(templates), rows.shape[1]), np.uint64)
        for term in reversed(range(self._arities[templates].max(initial=0))):
            cells = rows[self.places[term, templates]] * table.shape[1]
            keys = keys * MIXER + table.take(cells + self.readings[term, templates, None])
        return keys
