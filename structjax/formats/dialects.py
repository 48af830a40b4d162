"""Works out from the head of a file how its table is delimited, and where its header is."""

import collections
import csv
import itertools
import operator
from collections.abc import Collection, Sequence
from typing import NamedTuple

from structjax.formats import numbers
from structjax.formats.label_columns import LABEL_NAME
from structjax.formats.sheets import loose

_LINES = 300


class Dialect(NamedTuple):
    """How a file is split, and the rows that this makes of its first lines."""

    delimiter: str
    quoted: bool
    rows: list[list[str]]

    @property
    def width(self) -> int:
        """The number of cells that most rows have."""
        widths = collections.Counter(len(row) for row in self.rows if is_filled(row))
        return max(widths, key=lambda width: (widths[width], width), default=0)

    @property
    def regularity(self) -> float:
        """The share of rows that have the usual number of cells, if that is more than one."""
        widths = [len(row) for row in self.rows if is_filled(row)]
        return widths.count(self.width) / len(widths) if self.width > 1 else 0


def is_filled(row: Sequence[str]) -> bool:
    """Returns whether a row has anything in it."""
    return any(map(str.strip, row))


def find_dialect(head: Sequence[str], delimiters: str) -> Dialect:
    """Returns the dialect that gives the most regular rows, or else that of the last delimiter."""
    dialects = [_dialect(head[:_LINES], delimiter) for delimiter in delimiters]
    best = max(dialects, key=lambda dialect: dialect.regularity)
    return best if best.regularity else dialects[-1]


def find_header(rows: Sequence[Sequence[str]], known: Collection[str]) -> int:
    """Returns the first row that names all the usual columns, so that titles above it are passed.

    A title as wide as the table is told by the blank row, and the `known` names, below it.
    """
    filled = [{column for column, cell in enumerate(row) if cell.strip()} for row in rows]
    counts = collections.Counter(itertools.chain.from_iterable(filled))
    half = sum(map(bool, filled)) / 2
    usual = {column for column, count in counts.items() if count >= half}
    # Data frames write no name above their index.
    needed = usual - {0} if len(usual) > 2 else usual
    full = [row for row, columns in enumerate(filled[:30]) if columns and needed <= columns]
    known = set(map(loose, known))

    def has_known_name(row: int) -> bool:
        return any(name in known or LABEL_NAME.fullmatch(name) for name in map(loose, rows[row]))

    named = (row for row in full if (row == full[0] or not filled[row - 1]) and has_known_name(row))
    first = (row for row, columns in enumerate(filled) if columns)
    return next(itertools.chain(named, full, first), 0)


def is_data(header: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Returns whether a supposed header looks like the rows below it."""
    if list(header[-3:]) == [str(n) for n in range(len(header))[-3:]] and len(header) > 2:
        return False  # A data frame numbers the columns that have no name.
    others = [row for row in below if row != header]
    alike = [
        bool(numbers.any_quantity(cell))
        or any(row[column : column + 1] == [cell] for row in others)
        for column, cell in enumerate(header)
    ]
    texts = [cell.count(" ") > 2 for cell in header]
    return any(alike) and all(map(operator.or_, alike, texts))


def _dialect(lines: Sequence[str], delimiter: str) -> Dialect:
    rows, broken = [], False
    ended = (line + "\n" for line in lines)
    try:
        for row in csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True):
            rows.append(row)  # Kept if a later row is cut short.
    except csv.Error:
        broken = True
    # Many programs write tabs without quoting, so a quotation mark there may be only that.
    literal = Dialect(delimiter, False, [line.split(delimiter) for line in lines])
    if delimiter == "\t" and literal.regularity == 1 and (broken or len(rows) < len(lines)):
        return literal
    return Dialect(delimiter, True, rows)
