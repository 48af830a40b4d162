"""The feature columns of a table: which hold ids, numbers or strings, and their values."""

from __future__ import annotations

import collections
import re
from collections.abc import Callable, Sequence

import numpy as np
import scipy

from structjax.data.examples import Table
from structjax.formats import numbers
from structjax.formats.sheets import Sheet, counted
from structjax.formats.sources import shown

ID_NAME = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|guid)|id[ _.-].*|index|idx|row|key|no\.?|nr\.?|#|unnamed: \d+)"
    r"|.*[a-z](Id|ID)"
)
_CODE = re.compile(r"(?!\d{4}-\d\d-\d\d$)(?=.*\d)[\w/.-]+", re.ASCII)  # A date is none.
_MANY = 20  # Rows, below which being all different says nothing of a column.


def is_id(sheets: Sequence[Sheet], name: str) -> bool:
    """Returns whether a file's column only tells rows apart."""
    header = sheets[0].header
    if header.numeric and header.numeric[header.index(name)] and not ID_NAME.fullmatch(name):
        return False
    return are_ids(name, counted(sheets, name), is_first=name == header.names[0])


def are_ids(name: str, counts: collections.Counter[str], *, is_first: bool = False) -> bool:
    """Returns whether cells only tell rows apart: by their name, as row numbers, or as codes."""
    values = numbers.plain_numbers(list(counts))
    if values is not None and np.any(values.round() != values):
        return False
    if ID_NAME.fullmatch(name):
        return len(counts) > counts.total() / 2 and not numbers.is_yes_no(counts)
    if len(counts) < max(_MANY, counts.total()):
        return False
    if values is not None:
        return is_first and values[0] in (0, 1) and all(np.diff(values) == 1)
    return all(map(_CODE.fullmatch, counts)) and not any(map(numbers.any_quantity, counts))


def is_numeric(sheets: Sequence[Sheet], name: str, notice: Callable[[str], None]) -> bool:
    """Returns whether a column holds numbers, or yes and no.

    A rare slip does not make it a column of strings, so that reading it names the slip.
    """
    header = sheets[0].header
    if header.numeric:
        return header.numeric[header.index(name)]
    counts = counted(sheets, name)
    values = [cell for cell in counts if not numbers.is_missing(cell)]
    if numbers.plain_numbers(values) is not None or numbers.is_yes_no(values):
        return True
    units: collections.Counter[str | None] = collections.Counter()
    for cell in values:
        _, unit = numbers.any_quantity(cell) or (None, None)
        units[unit] += counts[cell]
    fitting = units[""] + max((count for unit, count in units.items() if unit), default=0)
    slips = units.total() - fitting
    few_values = len(values) <= min(10, units.total() / 4)  # Such as 0, 1, 2 and 3+.
    if not slips or (slips < fitting and slips <= max(1, fitting / 20) and not few_values):
        return True
    if units[None] < units.total() / 2:
        notice(f"Reading {shown(name)} as text, since it mixes numbers with words or units.")
    return False


class FeatureColumns:
    """Reads chosen columns into tables, and keeps each column to one unit.

    Attributes:
      units: The unit that each column has been seen with, if any.
      verbatim: Whether a string such as `NA` is kept, for a model that may know it as a category.
    """

    def __init__(
        self,
        number_names: Sequence[str],
        string_names: Sequence[str],
        units: dict[str, str],
        notice: Callable[[str], None],
        *,
        verbatim: bool = False,
    ) -> None:
        self.number_names, self.string_names = number_names, string_names
        self.units, self.verbatim = units, verbatim
        self._notice = notice
        self._marks: dict[str, str] = {}  # By file.

    def table(self, sheets: Sequence[Sheet]) -> Table:
        """Returns the rows of all sheets. The numbers are sparse if any sheet is."""
        blocks = list(map(self._numbers, sheets))
        if any(map(scipy.sparse.issparse, blocks)):
            matrix = scipy.sparse.vstack(list(map(scipy.sparse.csr_array, blocks)), format="csr")
        else:
            matrix = np.concatenate(blocks)
        strings = {
            name: [cell for sheet in sheets for cell in self._strings(sheet, name)]
            for name in self.string_names
        }
        return Table(matrix.shape[0], matrix, list(self.number_names), strings)

    def _strings(self, sheet: Sheet, name: str) -> list[str | None]:
        if self.verbatim:
            return [cell or None for cell in sheet.cells(name)]
        return [None if numbers.is_missing(cell) else cell for cell in sheet.cells(name)]

    def _numbers(self, sheet: Sheet) -> np.ndarray | scipy.sparse.csr_array:
        shape = len(sheet.rows), len(self.number_names)
        given = [sheet.given(name) for name in self.number_names]
        marks = ["." if sheet.header.numeric else numbers.decimal_mark(c) for _, c in given]
        if shown_marks := [mark for mark in marks if mark]:
            self._marks[sheet.header.place.path] = max(".,", key=shown_marks.count)
        columns = [
            self._column(sheet, name, rows, cells, mark)
            for name, (rows, cells), mark in zip(self.number_names, given, marks, strict=True)
        ]
        values = np.concatenate([[], *columns])
        if sheet.defaults is None:
            return values.reshape(shape[::-1]).T
        indices = np.array([row for rows, _ in given for row in rows], np.int64)
        pointers = np.cumsum([0, *map(len, columns)])
        return scipy.sparse.csc_array((values, indices, pointers), shape=shape).tocsr()

    def _column(
        self, sheet: Sheet, name: str, rows: Sequence[int], cells: list[str], mark: str | None
    ) -> np.ndarray:
        mark = mark or self._marks.get(sheet.header.place.path) or self._assumed(sheet, name, cells)
        values = numbers.plain_numbers(cells) if mark == "." else None
        if values is not None and not np.any(abs(values) > numbers.LARGEST):
            return values
        distinct = dict.fromkeys(cells, np.nan)
        present = [cell for cell in distinct if not numbers.is_missing(cell)]
        yes_no = numbers.is_yes_no(present) and not all(map(numbers.any_quantity, present))
        for cell in present:
            try:
                distinct[cell] = (
                    bool(numbers.truth(cell)) if yes_no else self._value(name, cell, mark)
                )
            except ValueError as error:
                raise sheet.at(rows[cells.index(cell)]).error(
                    f"{shown(cell)} in the column {shown(name)} {error}; "
                    "correct it, or leave it blank"
                ) from None
        return np.array([distinct[cell] for cell in cells], float)

    def _value(self, name: str, cell: str, mark: str) -> float:
        if not (found := numbers.quantity(cell, mark)):
            other_mark = numbers.any_quantity(cell)
            raise ValueError("has another decimal mark" if other_mark else "is not a number")
        value, unit = found
        if abs(value) > numbers.LARGEST:
            raise ValueError("is infinite or too large")
        if unit and self.units.setdefault(name, unit) != unit:
            raise ValueError(f"is not in {self.units[name]}, as other values are")
        if unit:
            self._notice(f"Reading {shown(name)} as numbers in {unit}.")
        return value

    def _assumed(self, sheet: Sheet, name: str, cells: list[str]) -> str:
        """Returns the file's usual mark, and says so if a cell such as `1,500` depends on it."""
        joined = "".join(cells)
        mark = "." if "." in joined else sheet.header.mark
        if "," in joined or mark != sheet.header.mark:
            self._notice(
                f"{sheet.header.place.path}: no cell shows whether {shown(name)} has decimals or "
                f"thousands; taking {mark!r} as the decimal mark."
            )
        return mark
