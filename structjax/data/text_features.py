"""Applies templates to sentences. Each function runs once for each distinct word."""

import dataclasses
import functools
import itertools
import math
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from structjax.data import templates as template_language
from structjax.data.key_index import MIXER, KeyIndex, distinct
from structjax.data.templates import Functions, Term
from structjax.data.token_columns import MARKS, Sentences, Tokens

_UNKNOWN, _BEFORE, _AFTER, _FIRST_VALUE = range(4)
_SALT = np.uint64(0xD1B54A32D192ED03)  # Keeps the keys of different templates apart.
_TOKENS_AT_ONCE = 4096  # Their arrays stay in the processor's cache.
_REMEMBERED_WORDS = 2**17
_MOST_GUESSES = 2**22


@dataclasses.dataclass(frozen=True)
class TextFeatures:
    """See `text_features`."""

    templates: tuple[str, ...]
    functions: Functions
    values: dict[tuple[str, int], dict[str, int]]  # Numbers the results of a function on a column.
    keys: (
        np.ndarray
    )  # For each feature, the numbers of its terms' values as digits in base `MIXER`.
    owners: np.ndarray  # For each feature, its template.

    @property
    def num_features(self) -> int:
        """The number of columns that `transform` returns."""
        return len(self.keys)

    @property
    def token_columns(self) -> int:
        """How many columns a token must have."""
        return 1 + max((column for _, column in self.values), default=0)

    def transform(self, sentences: Sentences) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        """Returns a 0/1 matrix with a row for each token, and the length of each sentence.

        Features that the training sentences did not have are left out.
        """
        tokens, plan = Tokens(sentences), self._plan
        table = plan.word_table(tokens)
        # A template of one term is looked up once for each word, and not for each token.
        of_word = self._index.find(
            table[:, plan.readings[0, plan.single]] + plan.salts[plan.single]
        )
        columns = np.empty(tokens.count * len(self.templates), np.int32)
        pointers = np.zeros(tokens.count + 1, np.int64 if len(columns) >= 2**31 else np.int32)
        for first, rows in plan.rows_around(tokens):
            found = np.empty((len(self.templates), rows.shape[1]), np.int32)
            words = rows[plan.places[0, plan.single]] * len(plan.single)
            found[plan.single] = of_word.take(words + np.arange(len(plan.single))[:, None])
            keys = plan.keys(table, rows, plan.joint) + plan.salts[plan.joint, None]
            found[plan.joint] = self._index.find(keys)
            known = found >= 0
            ends = pointers[first] + known.sum(axis=0).cumsum()
            pointers[first + 1 : first + 1 + len(ends)] = ends
            columns[pointers[first] : ends[-1]] = found.T[known.T]
        entries = np.ones(pointers[-1], np.float32), columns[: pointers[-1]], pointers
        return scipy.sparse.csr_array(entries, (tokens.count, self.num_features)), tokens.lengths

    def extended(self, sentences: Sentences) -> "TextFeatures":
        """Returns these features, followed by the new ones that `sentences` have."""
        return self._extended(Tokens(sentences))

    def name(self, feature: int) -> str:
        """Returns a feature as "template=values", by trying which values give its key."""
        template = self.templates[self.owners[feature]]
        terms = template_language.parse(template)
        choices = [["?", "<start>", "<end>", *self.values[t.function, t.column]] for t in terms]
        if not terms or math.prod(map(len, choices[:-1])) > _MOST_GUESSES:
            return template
        leading: np.ndarray = np.zeros(1, np.uint64)
        for strings in choices[:-1]:
            leading = (
                (leading[:, None] + np.arange(len(strings), dtype=np.uint64)) * MIXER
            ).ravel()
        guess = (last := self.keys[feature] - leading).argmin()
        numbers = [*np.unravel_index(guess, [*map(len, choices[:-1]), 1])[:-1], last[guess]]
        return template + "=" + "|".join(c[n] for c, n in zip(choices, numbers, strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles without the caches."""
        return type(self), (self.templates, self.functions, self.values, self.keys, self.owners)

    @functools.cached_property
    def _plan(self) -> "_Plan":
        return _Plan(self.templates, self.functions, self.values)

    @functools.cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys + self._plan.salts[self.owners])

    def _extended(self, tokens: Tokens) -> "TextFeatures":
        values = {reading: dict(known) for reading, known in self.values.items()}
        plan = _Plan(self.templates, self.functions, values)
        table = plan.word_table(tokens, learn=True)
        rows = np.hstack([rows for _, rows in plan.rows_around(tokens)])
        keys, owners = [self.keys], [self.owners]
        for number in range(len(self.templates)):
            found = distinct(plan.keys(table, rows, np.array([number]))[0])
            keys.append(found[self._index.find(found + plan.salts[number : number + 1]) < 0])
            owners.append(np.full(len(keys[-1]), number, np.int32))
        return TextFeatures(
            self.templates, self.functions, values, np.concatenate(keys), np.concatenate(owners)
        )


class _Plan:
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
    tokens = Tokens(sentences)
    if not tokens.count:
        raise ValueError("sentences has no token: there is nothing to train on")
    if templates is None:
        templates = template_language.default_templates(columns=tokens.width)
    if isinstance(templates, str) or not templates:
        raise ValueError(f"templates must be a list of one or more strings, got {templates!r}")
    nothing = np.zeros(0, np.uint64), np.zeros(0, np.int32)
    return TextFeatures(tuple(templates), dict(functions or {}), {}, *nothing)._extended(tokens)
