"""Turns what a template sees at each token into one number, which is called a key.

Each function runs once for each distinct word, and its results are numbered. The key of a template
with one term is that number. The key of one with several has those numbers as digits in base
`MIXER`.
"""

import collections
import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from structjax.app.data.key_index import MIXER
from structjax.app.data.token_columns import Sentences, Tokens
from structjax.app.text.gazetteer import Gazetteer
from structjax.app.text.templates import BIAS, Functions, Term, WordFunction, function_named

Values = dict[tuple[str, int], dict[str, int]]  # Numbers the results of a function on a column.
_Numbering = Callable[[list[str]], np.ndarray]

# The first numbers stand for a result that training never saw, and for no token at all.
SPECIAL_VALUES = ("?", "<start>", "<end>")
_UNKNOWN, _BEFORE, _AFTER = range(len(SPECIAL_VALUES))
_REMEMBERED_WORDS = 2**17

LISTED = -1  # The column that a gazetteer fills.


class Text(NamedTuple):
    """Sentences as numbers.

    Attributes:
      values: A row for each function and column, with the number of its result on each of the
        column's words.
      words: A row for each offset and column, with the word that stands there as seen from each
        token.
      lengths: How many tokens each sentence has.
    """

    values: np.ndarray
    words: np.ndarray
    lengths: np.ndarray


class TermRows:
    """Says which row of a `Text`'s values each term reads, and which row of its words."""

    def __init__(self, terms: Iterable[Term]) -> None:
        terms = {BIAS, *terms}
        self.readings = sorted({term.reading for term in terms}, key=lambda pair: pair[::-1])
        self.places = sorted({term.place for term in terms}, key=lambda pair: pair[::-1])

    def __call__(self, term: Term) -> tuple[int, int]:
        """Returns the two rows."""
        return self.readings.index(term.reading), self.places.index(term.place)


def key_maker(
    templates: Sequence[Sequence[Term]], rows: TermRows
) -> Callable[[Text, slice], np.ndarray]:
    """Returns the function that gives these templates' keys at some tokens, a row for each."""
    longest = max(map(len, templates))
    padded = [[BIAS] * (longest - len(terms)) + [*terms] for terms in templates]  # Leading zeros.
    distinct = sorted({*itertools.chain(*padded)})
    readings, places = np.transpose([*map(rows, distinct)])
    first, *others = np.transpose([[*map(distinct.index, terms)] for terms in padded])

    def keys(text: Text, tokens: slice) -> np.ndarray:
        cells = text.words[places, tokens]
        cells += (readings * text.values.shape[1])[:, None]
        digits = text.values.take(cells)
        keys = digits.take(first, axis=0)
        for terms in others:
            keys *= MIXER
            keys += digits.take(terms, axis=0)
        return keys

    return keys


def text_reader(
    rows: TermRows,
    functions: Functions,
    values: Values,
    gazetteer: Gazetteer | None,
    *,
    learn: bool,
) -> Callable[[Sentences], Text]:
    """Returns the function that reads sentences. With `learn`, it adds new results to `values`."""
    offsets, margin = np.array(rows.places)[:, :1], max(abs(offset) for offset, _ in rows.places)
    blank = np.zeros((len(rows.readings), 2), np.uint64)
    columns = {}
    for column in sorted({column for _, column in rows.places}):
        readings = [r for r in rows.readings if r[1] == column and r != BIAS.reading]
        readers = [(function_named(r[0], functions), values.setdefault(r, {})) for r in readings]
        numbered = functools.partial(_numbers, readers, learn)
        of_values = _run(rows.readings, readings)
        of_words = _run(rows.places, [place for place in rows.places if place[1] == column])
        columns[column] = of_values, of_words, numbered if learn else _memoized(numbered)
        blank[of_values] = _BEFORE, _AFTER
    of_tokens = columns.keys() - {LISTED}

    def read(sentences: Sentences) -> Text:
        tokens = Tokens.of(sentences, of_tokens)
        if gazetteer is not None:
            listed = gazetteer.column(tokens.columns[0], tokens.lengths)
            tokens = Tokens(tokens.lengths, {**tokens.columns, LISTED: listed})
        size = 2 + max(len(column.words) for column in tokens.columns.values())
        line, positions = _laid_out(tokens.lengths, margin)
        table, seen = np.zeros((len(blank), size), np.uint64), positions + offsets
        table[:, :2] = blank
        for column, (of_values, of_words, numbered) in columns.items():
            words, numbers = tokens.columns[column]
            table[of_values, 2 : 2 + len(words)] = numbered(words).T
            line[positions] = 2 + numbers
            seen[of_words] = line.take(seen[of_words])
        return Text(table, seen, tokens.lengths)

    return read


def _run(items: list[Any], some: list[Any]) -> slice:
    """Returns where some items stand, which are consecutive."""
    return slice(items.index(some[0]), items.index(some[-1]) + 1) if some else slice(0)


def _numbers(
    functions: list[tuple[WordFunction, dict[str, int]]], learn: bool, words: list[str]
) -> np.ndarray:
    """Returns the numbers of the functions' results, of shape `[words, functions]`."""
    composed = [unicodedata.normalize("NFC", word) for word in words]
    lowered = list(map(str.lower, composed))
    columns, unknown = list[Iterable[int]](), itertools.repeat(_UNKNOWN)
    for function, known in functions:
        results = function(composed, lowered)
        if learn:
            fresh = itertools.count(len(SPECIAL_VALUES) + len(known))
            grown = collections.defaultdict(fresh.__next__, known)
            columns.append(list(map(grown.__getitem__, results)))
            known.update(grown)
        else:
            columns.append(map(known.get, results, unknown))
    table = np.fromiter(itertools.chain(*columns), np.uint32, len(functions) * len(words))
    return table.reshape(len(functions), len(words)).T


def _memoized(numbers: _Numbering) -> _Numbering:
    """Returns a function like `numbers` that computes the row of each word only once."""
    remembered: dict[str, bytes] = {}
    width = numbers([]).shape[1]

    def numbered(words: list[str]) -> np.ndarray:
        nonlocal remembered  # It is replaced and not cleared, since another thread may be using it.
        rows = remembered = remembered if len(remembered) < _REMEMBERED_WORDS else {}
        if new := list(itertools.filterfalse(rows.__contains__, words)):
            rows.update(zip(new, map(np.ndarray.tobytes, numbers(new)), strict=True))
        joined = b"".join(map(rows.__getitem__, words))
        return np.frombuffer(joined, np.uint32).reshape(len(words), width)

    return numbered


def _laid_out(lengths: np.ndarray, margin: int) -> tuple[np.ndarray, np.ndarray]:
    """Lays all sentences in one array with margins, and returns it with the tokens' positions.

    A sentence has `margin` zeros before it, and as many ones after it. Words are numbered from 2.
    """
    runs = np.empty((len(lengths), 3), int)
    runs[:], runs[:, 1] = margin, lengths
    marks = np.frombuffer(bytes([0, 2, 1]) * len(runs), np.uint8)  # `np.tile`, but quicker.
    line = marks.astype(int).repeat(runs.ravel())
    return line, (line == 2).nonzero()[0]
