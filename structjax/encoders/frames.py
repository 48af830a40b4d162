"""Reads a data frame, or a list of dicts with the same keys, as a table."""

import collections
import numbers
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from structjax.data.examples import Table
from structjax.encoders.tables import TableFeatures
from structjax.formats import feature_columns
from structjax.formats.numbers import is_missing
from structjax.formats.reader import split_names

Columns = Mapping[str, np.ndarray]

_DECIMAL = re.compile(r"[+-]?(\d+\.\d*|\.\d+|0|[1-9]\d*)([eE][+-]?\d+)?", re.ASCII)
_NULLS = frozenset({"None", "nan", "NaN", "NaT", "<NA>"})  # As `str` spells the null objects.


class Frame(NamedTuple):
    """Columns by name, whose kinds are still to be settled."""

    columns: Columns
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.size, len(self.columns)

    def without(self, names: Collection[str]) -> "Frame":
        """Returns the other columns."""
        return Frame({n: cells for n, cells in self.columns.items() if n not in names}, self.size)


def is_frame(x: Any) -> bool:
    """Returns whether `x` is a data frame, without importing any library of them."""
    return hasattr(x, "columns") and hasattr(x, "to_numpy")


def frame_of(frame: Any) -> Frame:
    """Returns the columns of a data frame."""
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise ValueError(f"the data frame has two columns named {max(names, key=names.count)!r}")
    columns = {str(name): np.asarray(frame[name].to_numpy()) for name in frame.columns}
    return Frame(columns, len(frame))


def frame_of_records(records: Sequence[Mapping[Any, Any]], names: Collection[str]) -> Frame:
    """Returns some keys of each dict as columns, with None where it lacks one that others have."""
    rows = [{str(key): value for key, value in record.items()} for record in records]
    names = [name for name in names if not rows or any(name in row for row in rows)]
    columns = {n: np.fromiter((row.get(n) for row in rows), object, len(rows)) for n in names}
    return Frame(columns, len(rows))


def are_records(rows: Sequence[Any]) -> bool:
    """Returns whether dicts are rows of a table, rather than bags of features."""
    keys = rows[0].keys() if isinstance(rows[0], Mapping) else None
    plain = str | numbers.Real | np.bool_ | None
    return bool(keys) and all(
        isinstance(row, Mapping)
        and row.keys() == keys
        and all(isinstance(value, plain) for value in row.values())
        for row in rows
    )


def named_columns(option: str | Collection[Any] | None, present: Collection[str]) -> list[str]:
    """Returns the names that an option lists. One string has commas between them."""
    if not isinstance(option, str):
        return [] if option is None else list(map(str, option))
    padded = {name.strip(): name for name in present}
    return [name if name in present else padded.get(name, name) for name in split_names(option)]


def checked_columns(
    what: str, option: str | Collection[Any], present: Collection[str]
) -> list[str]:
    """Returns `named_columns`, which must all be present."""
    for name in (names := named_columns(option, present)):
        if name not in present:
            raise ValueError(f"{what} names {name!r}, which is not a column")
    return names


def new_table(
    frame: Frame, ignore: str | Collection[Any] | None, notice: Callable[[str], None]
) -> Table:
    """Returns a table to train on. By default, columns of ids are left out."""
    if ignore is not None:
        ignored = checked_columns("ignore", ignore, frame.columns)
    elif ignored := [name for name, cells in frame.columns.items() if _is_id(name, cells)]:
        notice(f"Ignoring the id columns {', '.join(ignored)}; ignore=() keeps them.")
    kept = frame.without(ignored).columns
    numeric = [name for name, cells in kept.items() if _is_numeric(cells)]
    return _table(frame, numeric, [name for name in kept if name not in numeric])


def table_like(frame: Frame, features: TableFeatures) -> Table:
    """Returns a table with the kinds of column that `features` were learned from."""
    numeric = [name for name in features.number_names if name in frame.columns]
    return _table(frame, numeric, [n for n in features.string_names if n in frame.columns])


def cell_text(cell: Any) -> str:
    """Returns a cell as a file would have it. A null is blank, and a string such as "NA" is not."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))  # One null makes pandas hold a column of integers as floats.
    text = str(cell)
    return "" if text in _NULLS and not isinstance(cell, str) else text


def _table(frame: Frame, numeric: list[str], others: list[str]) -> Table:
    values = np.empty((frame.size, len(numeric)))
    for place, name in enumerate(numeric):
        values[:, place] = _numbers(name, frame.columns[name])
    strings = {
        name: [text if text.strip() else None for text in map(cell_text, frame.columns[name])]
        for name in others
    }
    return Table(frame.size, values, numeric, strings)


def _numbers(name: str, cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind == "m":
        return cells / np.timedelta64(1, "s")
    if cells.dtype.kind not in "biuf":
        for row, cell in enumerate(cells):
            if not _is_number(cell):
                raise ValueError(f"row {row}, column {name!r}: {cell!r} is not a number")
        cells = np.array([np.nan if _is_missing(cell) else cell for cell in cells], float)
    for row in np.flatnonzero(np.isinf(cells))[:1]:
        raise ValueError(f"row {row}, column {name!r}: {cells[row]} is not a finite number")
    return cells


def _is_missing(cell: Any) -> bool:
    return is_missing(cell_text(cell).strip())


def _is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return _is_missing(cell) or bool(_DECIMAL.fullmatch(cell.strip()))
    return isinstance(cell, numbers.Number | np.bool_) or _is_missing(cell)


def _is_numeric(cells: np.ndarray) -> bool:
    if cells.dtype.kind in "biufm":
        return True
    return all(map(_is_number, cells)) and not all(map(_is_missing, cells))


def _is_id(name: str, cells: np.ndarray) -> bool:
    """As in ARFF, a column that is typed as numbers holds ids only by its name."""
    if cells.dtype.kind in "biufm" and not feature_columns.ID_NAME.fullmatch(name):
        return False
    return feature_columns.are_ids(name, collections.Counter(map(cell_text, cells)))
