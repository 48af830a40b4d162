"""Numbers what functions say of words. Each function runs once for each distinct word."""

import collections
import itertools
import struct
import unicodedata
from collections.abc import Mapping

import numpy as np

from structjax.data import templates
from structjax.data.templates import Functions

UNKNOWN, BEFORE, AFTER, FIRST_VALUE = range(4)

_REMEMBERED = 2**17  # Words.


class WordValues:
    """Some functions on one column, each with the numbers of its values."""

    def __init__(self, numbers: Mapping[str, dict[str, int]], own: Functions) -> None:
        self._numbers = list(numbers.values())
        self._functions = [templates.function_named(name, own) for name in numbers]
        self._rows: dict[str, bytes] = {}

    def learned(self, words: list[str]) -> np.ndarray:
        """Returns `[words, functions]`, and gives each value that is new a number."""
        table = np.empty((len(words), len(self._functions)), np.int32)
        forms = _forms(words)
        for column, function, known in zip(table.T, self._functions, self._numbers, strict=True):
            fresh = itertools.count(FIRST_VALUE + len(known))
            more = collections.defaultdict(fresh.__next__, known)
            column[:] = np.fromiter(map(more.__getitem__, function(*forms)), np.int32, len(words))
            known.update(more)
        return table

    def known(self, words: list[str]) -> np.ndarray:
        """Returns `[words, functions]`, with `UNKNOWN` for each value that is new."""
        if len(self._rows) > _REMEMBERED:
            self._rows = {}  # Not cleared, since another thread may be reading it.
        rows = self._rows
        if new := list(itertools.filterfalse(rows.__contains__, words)):
            forms, unknown = _forms(new), itertools.repeat(UNKNOWN)
            readings = zip(self._functions, self._numbers, strict=True)
            # One dict at a time stays in the processor's cache, which halves the time.
            columns = [[*map(known.get, function(*forms), unknown)] for function, known in readings]
            pack = struct.Struct(f"{len(columns)}i").pack
            rows.update(zip(new, map(pack, *columns) if columns else [b""] * len(new), strict=True))
        numbers = np.frombuffer(b"".join(map(rows.__getitem__, words)), np.int32)
        return numbers.reshape(len(words), len(self._functions))


def _forms(words: list[str]) -> tuple[list[str], list[str]]:
    """Returns the words with one spelling for each accent, and those in lower case."""
    composed = [unicodedata.normalize("NFC", word) for word in words]
    return composed, list(map(str.lower, composed))
