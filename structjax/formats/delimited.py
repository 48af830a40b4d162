"""CSV and TSV with a header, as spreadsheets and people save them."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from structjax.data.spans import marks_spans
from structjax.formats import columns, dialects, numbers
from structjax.formats.added_columns import Added
from structjax.formats.dialects import Dialect, is_filled
from structjax.formats.label_columns import LABEL_NAME
from structjax.formats.reader import Request, split_names
from structjax.formats.sheets import Header, Sheet, loose, tidy
from structjax.formats.sources import MAX_LINE, Place, Source
from structjax.formats.tables import Piece, TableReader, in_sheets

_FORMULA = re.compile(r"\s*+(?:[=@]|[-+](?![\d.,\s]*+(?:[eE][-+]?\d+)?%?\Z))")
_TOTALS = frozenset({"total", "totals", "grand total", "sum", "summe", "gesamt", "итого", "合計"})

_Row = tuple[int, list[str]]  # With the number of its first line.
_Item = TypeVar("_Item")


class _Original(NamedTuple):
    delimiter: str
    above: list[list[str]]  # Titles, and the header last.
    below: list[list[str]]  # Totals.


class Delimited(TableReader):
    """Predictions are new last columns."""

    names = ("csv", "tsv")
    suffixes = (".csv",)

    _delimiter = ","  # Of the output, which is that of the first file.

    @staticmethod
    def recognizes(source: Source, request: Request) -> bool:
        """Looks for regular rows under a header, unlike the sentences of a column file."""
        if request.task:
            return request.task == "labels"
        dialect = _dialect(source, request)
        if dialect.delimiter != "\t":
            last_words = (line.split()[-1] for line in source.filled_head)
            return dialect.regularity > 0.6 and not marks_spans(last_words)
        if not dialect.regularity or columns.HEADER.fullmatch(source.filled_head[0].strip()):
            return False
        header, *rows = dialect.rows[dialects.find_header(dialect.rows, ()) :]
        filled = list(filter(is_filled, rows))
        lasts = list(map(_last_cell, filled))
        if marks_spans(lasts) or _last_cell(header) in lasts:
            return False
        has_labels = request.reading.labels or any(map(LABEL_NAME.fullmatch, map(loose, header)))
        with_text = sum(any(cell.count(" ") > 1 for cell in row) for row in filled)
        sentences = sum(kept for kept, _ in itertools.groupby(rows, is_filled))
        is_unbroken = sentences <= 2 and len(filled) > (2 if source.suffix == ".tsv" else 30)
        return bool(
            has_labels or numbers.is_yes_no(lasts) or 2 * with_text > len(filled) or is_unbroken
        )

    def name(self, source: Source) -> str:
        """Returns "tsv" for tabs, and "csv" for any other delimiter."""
        return "tsv" if _dialect(source, self.request).delimiter == "\t" else "csv"

    def pieces(self, source: Source) -> Iterator[tuple[int, Piece]]:
        """Yields sheets of the rows under the header, without blank rows and totals."""
        dialect = _dialect(source, self.request)
        start = dialects.find_header(dialect.rows, self._known_names())
        rows = _rows(source, dialect)
        above = list(itertools.islice(rows, start + 1))
        number, cells = above[-1]
        while cells and not cells[-1].strip():
            cells.pop()
        place = source.at(number)
        if dialects.is_data(cells, below := dialect.rows[start + 1 :]):
            raise place.error("this row looks like data; add a header that names the columns")
        if not self.request.task and marks_spans(map(_last_cell, filter(is_filled, below))):
            raise place.error(
                "the rows look like tokens with their tags, which need tabs or spaces between "
                "them; to read them as a table, give --task=labels"
            )
        if any(is_filled(row) for _, row in above[:-1]):
            self.request.notice(f"{place} is the header; the rows above it are not read.")
        names = [tidy(cell) or f"Unnamed: {column}" for column, cell in enumerate(cells)]
        header = Header(place, names, mark="," if dialect.delimiter == ";" else ".")
        written_above = [row for _, row in above]
        totals: list[list[str]] = []
        data = self._without_totals(source, filter(_has_values, rows), totals)
        fitted = ((n, _fitted(row, len(names), source.at(n))) for n, row in data)
        sheets = in_sheets((row for row in fitted if row[1] != cells), len(names))
        for (size, group), is_last in _marking_last(sheets):
            original = _Original(dialect.delimiter, written_above, totals if is_last else [])
            yield size, Piece(Sheet(header, *zip(*group, strict=True)), original)

    def write_header(self, piece: Piece, added: Sequence[Added]) -> str:
        """Returns any titles, and the header with more names."""
        self._delimiter, (*titles, header), _ = piece.original
        return self._joined([*titles, [*header, *(column.name for column in added)]])

    def write_rows(self, piece: Piece, added: Sequence[Sequence[str]]) -> str:
        """Returns the rows with more cells, and any totals."""
        rows = ([*row, *more] for row, more in zip(piece.sheet.rows, added, strict=True))
        return self._joined(itertools.chain(rows, piece.original.below))

    def _joined(self, rows: Iterable[Sequence[str]]) -> str:
        text = io.StringIO()
        writer = csv.writer(text, delimiter=self._delimiter, lineterminator="\n")
        writer.writerows(["'" + c if _FORMULA.match(c) else c for c in row] for row in rows)
        return text.getvalue()

    def _known_names(self) -> list[str]:
        names = split_names(self.request.reading.labels or "")
        if expected := self.request.expected:
            names += [*expected.number_names, *expected.string_names]
        return names

    def _without_totals(
        self, source: Source, rows: Iterator[_Row], totals: list[list[str]]
    ) -> Iterator[_Row]:
        """Yields the rows, but moves the last to `totals` if it sums up the others."""
        for (number, row), is_last in _marking_last(rows):
            if is_last and _are_totals(row):
                self.request.notice(f"{source.at(number)} holds totals, and is not read.")
                totals.append(row)
            else:
                yield number, row


def _marking_last(items: Iterable[_Item]) -> Iterator[tuple[_Item, bool]]:
    for item, later in itertools.pairwise(itertools.chain(items, [None])):
        assert item is not None
        yield item, later is None


def _are_totals(row: Sequence[str]) -> bool:
    first, *others = filter(None, map(tidy, row))
    sums = all(cell[0] == "=" or numbers.any_quantity(cell) for cell in others)
    return loose(first).rstrip(":") in _TOTALS and sums


def _has_values(row: _Row) -> bool:
    """Returns whether a row is more than blanks, or the dashes of a rule under the header."""
    return any(cell.strip().strip("-") for cell in row[1])


def _last_cell(row: Sequence[str]) -> str:
    return next(filter(None, map(str.strip, reversed(row))), "")


def _dialect(source: Source, request: Request) -> Dialect:
    csv.field_size_limit(max(MAX_LINE, csv.field_size_limit()))
    if (request.reading.format or "").lower() == "tsv":
        return dialects.find_dialect(source.head, "\t")
    fallback = "\t" if source.suffix == ".tsv" else ","
    return dialects.find_dialect(source.head, "\t;,|" + fallback)


def _rows(source: Source, dialect: Dialect) -> Iterator[_Row]:
    reader = csv.reader(
        (line + "\n" for _, line in source.lines()),
        delimiter=dialect.delimiter,
        quoting=csv.QUOTE_MINIMAL if dialect.quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    number = 1
    try:
        for row in reader:
            yield number, row
            number = reader.line_num + 1
    except csv.Error as error:
        cause = f"a quotation mark in this row is misplaced or never closed ({error})"
        raise source.at(number).error(cause) from None


def _fitted(row: list[str], width: int, place: Place) -> list[str]:
    if len(row) < width or is_filled(row[width:]):
        raise place.error(f"expected {width} cells as in the header, found {len(row)}")
    return row[:width]
