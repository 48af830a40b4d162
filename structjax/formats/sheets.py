"""Rows of a table as cells of text, before anything is known of what its columns are for."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from structjax.formats.sources import Place, shown

_GUARDED = re.compile(r"'[=+\-@]")  # As `delimited` writes text that would be run as a formula.


def tidy(cell: str) -> str:
    """Returns a cell without the differences that its reader would not see."""
    cell = cell.strip().replace("\N{NO-BREAK SPACE}", " ")
    return unicodedata.normalize("NFC", cell[1:] if _GUARDED.match(cell) else cell)


def loose(name: str) -> str:
    """Returns a column's name without its letter case and spacing."""
    return " ".join(tidy(name).casefold().split())


@dataclasses.dataclass(frozen=True)
class Header:
    """What a file says of its columns.

    Attributes:
      place: Where it says so.
      names: One for each column.
      numeric: Whether each holds numbers, if the file declares that.
      mark: The decimal mark that such files usually have.
    """

    place: Place
    names: Sequence[str]
    numeric: Sequence[bool] | None = None
    mark: str = "."

    def __post_init__(self) -> None:
        for name, count in collections.Counter(self.names).most_common(1):
            if count > 1:
                raise self.place.error(f"the header has {count} columns called {shown(name)}")

    def find(self, name: str) -> int | None:
        """Returns the column of this name, whatever its letter case, or None."""
        return self._exact[name] if name in self._exact else self._loose.get(loose(name))

    def index(self, name: str) -> int:
        """Returns the column of this name, which must be there."""
        if (column := self.find(name)) is None:
            raise self.place.error(f"no column is called {name!r}; found {listing(self.names)}")
        return column

    @functools.cached_property
    def _exact(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @functools.cached_property
    def _loose(self) -> dict[str, int]:
        return {loose(name): column for column, name in enumerate(self.names)}


@dataclasses.dataclass(frozen=True)
class Sheet:
    """Some rows of one file.

    Attributes:
      header: The file's.
      lines: The number of each row's first line.
      rows: Lists of cells or, if there are `defaults`, dicts of some columns' cells.
      defaults: What each column holds in a sparse row that leaves it out.
    """

    header: Header
    lines: Sequence[int]
    rows: Sequence[Any]
    defaults: Sequence[str] | None = None

    def at(self, row: int) -> Place:
        """Returns the place of a row."""
        return self.header.place._replace(number=self.lines[row])

    def given(self, name: str) -> tuple[Sequence[int], list[str]]:
        """Returns the rows that give a column's cell, and those cells."""
        column = self.header.index(name)
        if self.defaults is None:
            rows, cells = range(len(self.rows)), [row[column] for row in self.rows]
        else:
            rows = self._rows_with.get(column, range(0))  # type: ignore[assignment]
            cells = [self.rows[row][column] for row in rows]
        joined = "".join(cells)
        is_tidy = joined.isascii() and not re.search(r"[\s']", joined)
        return rows, cells if is_tidy else list(map(tidy, cells))

    def cells(self, name: str) -> list[str]:
        """Returns a column's cell for every row."""
        rows, given = self.given(name)
        if self.defaults is None:
            return given
        cells = [self.defaults[self.header.index(name)]] * len(self.rows)
        for row, cell in zip(rows, given, strict=True):
            cells[row] = cell
        return cells

    @functools.cached_property
    def _rows_with(self) -> dict[int, list[int]]:
        rows = collections.defaultdict(list)
        for row, cells in enumerate(self.rows):
            for column in cells:
                rows[column].append(row)
        return rows


def counted(sheets: Iterable[Sheet], name: str) -> collections.Counter[str]:
    """Returns how often a column has each value, without filling in sparse rows."""
    counts: collections.Counter[str] = collections.Counter()
    for sheet in sheets:
        counts.update(cells := sheet.given(name)[1])
        if sheet.defaults and len(cells) < len(sheet.rows):
            counts[sheet.defaults[sheet.header.index(name)]] += len(sheet.rows) - len(cells)
    return counts


def listing(names: Sequence[str]) -> str:
    """Returns the first few names, for a message."""
    more = f" and {len(names) - 8} more" if len(names) > 8 else ""
    return ", ".join(map(shown, names[:8])) + more
