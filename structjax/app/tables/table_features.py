"""Turns a table's numbers, categories and free text into features."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from structjax.app.data.examples import TEXT, Notice, Table
from structjax.app.io import dates
from structjax.app.io.numbers import is_missing
from structjax.app.io.tokens import tokenizer
from structjax.app.tables.named import NamedFeatures
from structjax.core.matrices import HostMatrix

_STEM = 5  # Letters. A word's start stands in for its stem, in any language.
_PAIR_WEIGHT = 0.5  # Pairs are rarer than words, so under IDF alone they would drown them.
_MOST_LONE_PAIRS = 100_000  # If more pairs occur in only one row, they are left out.
_SAMPLE = 2000
_CATEGORIES = 50  # A column with more values than this may be text, however often they repeat.
# These are no text. Other words for a missing value, such as "none", say something there.
_NO_TEXT = frozenset({"?", "NA", "N/A", "nan", "NaN", "<NA>", "NaT"})


@dataclasses.dataclass(frozen=True)
class TableFeatures:
    """Lays out the numbers, indicators of missing numbers, and then the features of strings.

    A category is an indicator. A text is its words, their stems and pairs of words, scaled to unit
    length. With `counts_words` each weighs `(1 + log count) * IDF`, and a pair half of that.
    Without it, as in conversations and in models of formats 1 and 2, each weighs the root of its
    IDF. A word for a missing value, such as `NA`, is a category if training had it as one, and
    otherwise is missing.
    """

    number_names: tuple[str, ...]
    means: np.ndarray  # Stand in for missing numbers.
    flagged: np.ndarray  # The numeric columns that had any missing.
    dates: tuple[str, ...]  # Columns of strings that count as numbers, after the others.
    categories: tuple[str, ...]
    texts: tuple[str, ...]
    strings: NamedFeatures
    rarity: np.ndarray  # For each of `strings`, the weight of one occurrence, or 0 for a category.
    date_orders: tuple[str, ...] = ()  # For each of `dates`, its `date_order` in training.
    columns: tuple[str, ...] = ()  # All columns, in the order of the data frame that it learned.
    counts_words: bool = False

    kind = "table"

    @staticmethod
    def of(table: Table, notice: Notice) -> "TableFeatures":
        """Returns the kinds and the means of a table's columns. `learn` adds its strings."""
        found = (item for item in table.strings.items() if dates.are_dates(item[1]))
        orders = {name: dates.date_order(name, cells) for name, cells in found}
        plain, table = tuple(table.number_names), _with_dates(table, orders)
        rows, columns = _missing(table.numbers)
        gaps = np.bincount(columns, minlength=len(table.number_names))
        totals = _filled(table.numbers, np.zeros(len(gaps))).sum(axis=0, dtype=float)
        if len(flagged := np.flatnonzero(gaps)):
            named = ", ".join(table.number_names[column] for column in flagged[:5])
            notice(
                f"{len(rows)} missing numbers in {named}{' and more' * (len(flagged) > 5)} "
                "become their column's mean, plus an indicator."
            )
        texts = tuple(n for n, cells in table.strings.items() if n == TEXT or _is_text(cells))
        return TableFeatures(
            number_names=plain,
            dates=tuple(orders),
            means=totals / np.maximum(len(table) - gaps, 1),
            flagged=flagged,
            categories=tuple(name for name in table.strings if name not in texts),
            texts=texts,
            strings=NamedFeatures(),
            rarity=np.zeros(0),
            date_orders=tuple(orders.values()),
        )

    @property
    def string_names(self) -> tuple[str, ...]:
        """The columns that it takes as strings."""
        return self.dates + self.categories + self.texts

    def names_of(self, columns: Sequence[int]) -> list[str]:
        """Returns the names of some features."""
        numbers = self.number_names + self.dates
        missing = (f"{numbers[column]} is missing" for column in self.flagged)
        return list(map([*numbers, *missing, *self.strings.names].__getitem__, columns))

    def learn(self, table: Table) -> tuple["TableFeatures", HostMatrix]:
        """Returns these features followed by the table's new ones, and its matrix."""
        strings, found = self.strings.learn(self._string_rows(table))
        known = len(self.rarity)
        rows_with = np.bincount(found.indices, minlength=len(strings.names))[known:]
        idf = 1 + np.log((1 + len(table)) / (1 + rows_with))
        sizes = self._gram_sizes(strings.names[known:])
        weights = idf * np.where(sizes == 2, _PAIR_WEIGHT, 1) if self.counts_words else np.sqrt(idf)
        rarity = np.append(self.rarity, weights * (sizes > 0))
        lone_pairs = known + np.flatnonzero((sizes == 2) & (rows_with == 1))
        if self.counts_words and len(lone_pairs) > _MOST_LONE_PAIRS:
            kept = np.delete(np.arange(len(rarity)), lone_pairs)
            strings = NamedFeatures(tuple(strings.names_of(kept.tolist())))
            found, rarity = found[:, kept], rarity[kept]
        grown = dataclasses.replace(self, strings=strings, rarity=rarity)
        return grown, grown._matrix(table, found)

    def transform(self, table: Table) -> HostMatrix:
        """Returns a row for each row of a table that has the same columns, in any order."""
        rows = self._string_rows(table)
        for row, name in itertools.product(rows, self.categories):
            if is_missing(_text(row[name]).strip()) and f"{name}:{row[name]}" not in self.strings:
                row[name] = ""
        return self._matrix(table, self.strings.transform(rows))

    def cells_of_text(self, table: Table) -> list[str]:
        """Returns each cell of text, row after row. A missing one is empty."""
        rows = zip(*(table.strings[name] for name in self.texts), strict=True)
        return list(map(_text, itertools.chain.from_iterable(rows)))

    def words(self, table: Table) -> list[list[str]]:
        """Returns the words of `cells_of_text`. An empty one has a dash."""
        texts = self.cells_of_text(table)
        return [tokenizer.words(text, tokenizer.tokenize(text)) or ["-"] for text in texts]

    def _gram_sizes(self, names: Sequence[str]) -> np.ndarray:
        """Returns 1 for each name of a word or a stem, 2 for a pair, and 0 for a category."""
        marks = tuple(f"{name} has:" for name in self.texts)
        sizes = (
            1 + name.rpartition(" has:")[2].count(" ") if name.startswith(marks) else 0
            for name in names
        )
        return np.fromiter(sizes, int)

    def _string_rows(self, table: Table) -> list[dict[str, Any]]:
        """Returns each row's categories and words, as `NamedFeatures` takes them."""
        rows: list[dict[str, Any]] = [{} for _ in range(len(table))]
        for name in self.categories:
            for row, cell in zip(rows, table.strings[name], strict=True):
                row[name] = cell or ""
        for name in self.texts:
            for row, cell in zip(rows, table.strings[name], strict=True):
                counts = _gram_counts(_text(cell))
                row[f"{name} has"] = counts if self.counts_words else list(counts)
        return rows

    def _matrix(self, table: Table, found: scipy.sparse.csr_array) -> HostMatrix:
        """Returns the rows of features, given those that were `found` in the strings."""
        orders = dict(itertools.zip_longest(self.dates, self.date_orders, fillvalue=""))
        table, wanted = _with_dates(table, orders), self.number_names + self.dates
        numbers = table.numbers
        if tuple(table.number_names) != wanted:
            place = dict(zip(table.number_names, itertools.count()))
            numbers = numbers[:, [place[name] for name in wanted]]
        parts = [_filled(numbers, self.means)]
        if len(self.flagged):
            rows, columns = _missing(numbers[:, self.flagged])
            shape = len(table), len(self.flagged)
            parts.append(scipy.sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape))
        if len(self.rarity):
            weights, row = self.rarity[found.indices], found.tocoo().row
            if self.counts_words:
                weights = weights * (1 + np.log(found.data))
            lengths = np.sqrt(np.bincount(row, weights**2, len(table)))
            found.data = np.divide(weights, lengths[row], out=found.data, where=weights > 0)
            parts.append(found)
        if len(parts) == 1:
            return parts[0]
        return scipy.sparse.hstack(list(map(scipy.sparse.csr_array, parts)), "csr")


def _missing(numbers: HostMatrix) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and the columns of the NaNs."""
    if isinstance(numbers, np.ndarray):
        return np.nonzero(np.isnan(numbers))  # type: ignore[return-value]
    entries = numbers.tocoo()
    return entries.row[np.isnan(entries.data)], entries.col[np.isnan(entries.data)]


def _filled(numbers: HostMatrix, means: np.ndarray) -> HostMatrix:
    """Returns the matrix with its column's mean in place of each NaN."""
    if isinstance(numbers, np.ndarray):
        return np.where(np.isnan(numbers), means, numbers)
    values = np.where(np.isnan(numbers.data), means[numbers.indices], numbers.data)
    return scipy.sparse.csr_array((values, numbers.indices, numbers.indptr), numbers.shape)


def _text(cell: str | None) -> str:
    return "" if cell is None or cell.strip() in _NO_TEXT else cell


def _with_dates(table: Table, orders: Mapping[str, str]) -> Table:
    """Returns the table with these columns of dates moved to its numbers."""
    if not orders:
        return table
    columns = [dates.seconds(name, table.strings[name], order) for name, order in orders.items()]
    seconds = np.column_stack(columns)
    if isinstance(table.numbers, np.ndarray):
        numbers = np.hstack([table.numbers, seconds])
    else:
        numbers = scipy.sparse.hstack([table.numbers, seconds], "csr")
    strings = {name: cells for name, cells in table.strings.items() if name not in orders}
    return Table(len(table), numbers, [*table.number_names, *orders], strings)


def _is_text(cells: Sequence[str | None]) -> bool:
    sample = [cell for cell in cells[:: 1 + len(cells) // _SAMPLE] if cell and _text(cell)]
    words = sum(cell[start].isalpha() for cell in sample for start, _ in tokenizer.tokenize(cell))
    return words >= 1.5 * len(sample) and len(set(sample)) > min(len(sample) / 5, _CATEGORIES)


def _gram_counts(text: str) -> dict[str, int]:
    """Counts a text's words, stems and pairs of words."""
    text = text.casefold()
    words = tokenizer.words(text, tokenizer.tokenize(text))
    stems = (f"{word[:_STEM]}…" for word in words if len(word) >= _STEM)
    return dict(collections.Counter([*words, *stems, *map(" ".join, itertools.pairwise(words))]))
