"""Turns a table's numbers, categories and free text into features."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import scipy.sparse

from structjax.data.examples import Table
from structjax.encoders.named import NamedFeatures
from structjax.formats import tokens

Matrix: TypeAlias = np.ndarray | scipy.sparse.csr_array

_STEM = 5  # Letters. A word's start stands in for its stem, in any language.
_SAMPLE = 2000


@dataclasses.dataclass(frozen=True)
class TableFeatures:
    """The numbers, an indicator for each number that can be missing, then the strings' features.

    A category is an indicator. A text is its words, their stems and pairs of words, weighted by
    how rare they are and scaled to unit length.
    """

    number_names: tuple[str, ...]
    means: np.ndarray  # Stand in for missing numbers.
    flagged: np.ndarray  # The numeric columns that had any missing.
    categories: tuple[str, ...]
    texts: tuple[str, ...]
    strings: NamedFeatures
    rarity: np.ndarray  # For each of `strings`, the root of its IDF, or 0 for a category.

    @staticmethod
    def of(table: Table, notice: Callable[[str], None]) -> "TableFeatures":
        """Returns the kinds and the means of a table's columns. `learn` adds its strings."""
        rows, columns = _missing(table.numbers)
        gaps = np.bincount(columns, minlength=len(table.number_names))
        totals = _filled(table.numbers, np.zeros(len(gaps))).sum(axis=0, dtype=float)
        if len(flagged := np.flatnonzero(gaps)):
            named = ", ".join(table.number_names[column] for column in flagged[:5])
            notice(
                f"{len(rows)} missing numbers in {named}{' and more' * (len(flagged) > 5)} "
                "become their column's mean, plus an indicator."
            )
        texts = tuple(name for name, cells in table.strings.items() if _is_text(cells))
        return TableFeatures(
            number_names=tuple(table.number_names),
            means=totals / np.maximum(len(table) - gaps, 1),
            flagged=flagged,
            categories=tuple(name for name in table.strings if name not in texts),
            texts=texts,
            strings=NamedFeatures(),
            rarity=np.zeros(0),
        )

    @property
    def names(self) -> list[str]:
        """A name for each feature."""
        missing = (f"{self.number_names[column]} is missing" for column in self.flagged)
        return [*self.number_names, *missing, *self.strings.names]

    def learn(self, table: Table) -> tuple["TableFeatures", Matrix]:
        """Returns these features followed by the table's new ones, and its matrix."""
        strings, found = self.strings.learn(self._string_rows(table), "row {}".format)
        counts = np.bincount(found.indices, minlength=len(strings.names))[len(self.rarity) :]
        marks = tuple(f"{name} has:" for name in self.texts)
        is_text = [name.startswith(marks) for name in strings.names[len(self.rarity) :]]
        rarity = np.sqrt(1 + np.log((1 + len(table)) / (1 + counts))) * is_text
        grown = dataclasses.replace(self, strings=strings, rarity=np.append(self.rarity, rarity))
        return grown, grown._matrix(table, found)

    def transform(self, table: Table) -> Matrix:
        """Returns a row for each row of a table that has the same columns, in any order."""
        return self._matrix(
            table, self.strings.transform(self._string_rows(table), "row {}".format)
        )

    def _string_rows(self, table: Table) -> list[dict[str, object]]:
        known = {*table.number_names, *table.strings}
        for name in (*self.number_names, *self.categories, *self.texts):
            if name not in known:
                raise ValueError(f"the table has no column {name!r}, which the model needs")
        rows: list[dict[str, object]] = [{} for _ in range(len(table))]
        for name in self.categories + self.texts:
            for row, cell in zip(rows, table.strings[name], strict=True):
                if name in self.texts:
                    row[f"{name} has"] = _grams(cell or "")
                else:
                    row[name] = cell or ""
        return rows

    def _matrix(self, table: Table, found: scipy.sparse.csr_array) -> Matrix:
        numbers = table.numbers
        if tuple(table.number_names) != self.number_names:
            place = dict(zip(table.number_names, itertools.count()))
            numbers = numbers[:, [place[name] for name in self.number_names]]
        parts = [_filled(numbers, self.means)]
        if len(self.flagged):
            rows, columns = _missing(numbers[:, self.flagged])
            shape = len(table), len(self.flagged)
            parts.append(scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape))
        if len(self.rarity):
            weights, row = self.rarity[found.indices], found.tocoo().row
            lengths = np.sqrt(np.bincount(row, weights**2, len(table)))
            found.data = np.divide(weights, lengths[row], out=found.data, where=weights > 0)
            parts.append(found)
        if len(parts) == 1:
            return parts[0]
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, parts)), "csr")


def _missing(numbers: Matrix) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(numbers, np.ndarray):
        return np.nonzero(np.isnan(numbers))  # type: ignore[return-value]
    entries = numbers.tocoo()
    return entries.row[np.isnan(entries.data)], entries.col[np.isnan(entries.data)]


def _filled(numbers: Matrix, means: np.ndarray) -> Matrix:
    if isinstance(numbers, np.ndarray):
        return np.where(np.isnan(numbers), means, numbers)
    values = np.where(np.isnan(numbers.data), means[numbers.indices], numbers.data)
    return scipy.sparse.csr_array((values, numbers.indices, numbers.indptr), numbers.shape)


def _is_text(cells: Sequence[str | None]) -> bool:
    sample = [cell for cell in cells[:: 1 + len(cells) // _SAMPLE] if cell]
    words = sum(len(tokens.tokenize(cell)) for cell in sample) / max(1, len(sample))
    return words >= 4 or (words >= 1.5 and len(set(sample)) > len(sample) / 5)


def _grams(text: str) -> list[str]:
    text = text.casefold()
    words = tokens.words(text, tokens.tokenize(text))
    stems = (f"{word[:_STEM]}…" for word in words if len(word) >= _STEM)
    return list(dict.fromkeys([*words, *stems, *map(" ".join, itertools.pairwise(words))]))
