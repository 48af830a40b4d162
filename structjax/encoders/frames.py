"""Reads a data frame, or a list of dicts with the same keys, as a table."""

import numbers
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from structjax.data.examples import Table
from structjax.encoders.tables import TableFeatures
from structjax.formats.answers import in_order
from structjax.formats.feature_columns import ID_NAME

Columns = Mapping[str, np.ndarray]

_DECIMAL = re.compile(r"[+-]?(\d+\.\d*|\.\d+|0|[1-9]\d*)([eE][+-]?\d+)?", re.ASCII)
_MISSING = ("", "?", "NA", "N/A", "nan", "NaN", "<NA>", "NaT")


class Frame(NamedTuple):
    """Columns by name, whose kinds are still to be settled."""

    columns: Columns
    size: int

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.size, len(self.columns)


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


def record_columns(records: Sequence[Mapping[Any, Any]], names: Collection[str]) -> Columns:
    """Returns some keys of each dict as columns, with None where it lacks one that others have."""
    rows = [{str(key): value for key, value in record.items()} for record in records]
    names = [name for name in names if not rows or any(name in row for row in rows)]
    return {n: np.fromiter((row.get(n) for row in rows), object, len(rows)) for n in names}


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


def new_table(frame: Frame, ignore: Collection[str] | None, notice: Callable[[str], None]) -> Table:
    """Returns a table to train on. By default, columns of ids are left out."""
    columns, size = frame
    for name in ignore or ():
        if name not in columns:
            raise ValueError(f"ignore names {name!r}, which is not a column")
    if ignore is None and (ignore := [n for n, cells in columns.items() if _is_id(n, cells)]):
        notice(f"Ignoring the id columns {', '.join(ignore)}; ignore=() keeps them.")
    kept = [name for name in columns if name not in (ignore or ())]
    numeric = [name for name in kept if _is_numeric(columns[name])]
    return _table(columns, size, numeric, [name for name in kept if name not in numeric])


def listed_labels(frame: Frame) -> tuple[dict[str, list[str]], list[list[str]]]:
    """Returns the labels of each column, and those of each row, as `Examples` has them."""
    columns: dict[str, list[str]] = {}
    rows: list[list[str]] = [[] for _ in range(frame.size)]
    for name, cells in frame.columns.items():
        if np.isin(cells, (0, 1)).all():
            found, columns[name] = [[name] * int(cell) for cell in cells], [name]
        else:
            prefix = f"{name}=" * (len(frame.columns) > 1)
            tags = (re.split("[,;|]", _spelled(c)) if _is_given(c) else [] for c in cells)
            found = [[prefix + tag.strip() for tag in row if tag.strip()] for row in tags]
            columns[name] = in_order([label for row in found for label in row])
        for row, labels in zip(rows, found, strict=True):
            row += labels
    return columns, rows


def table_like(frame: Frame, features: TableFeatures) -> Table:
    """Returns a table with the kinds of column that `features` were learned from."""
    (columns, size), strings = frame, features.string_names
    present = ([n for n in names if n in columns] for names in (features.number_names, strings))
    return _table(columns, size, *present)


def _table(columns: Columns, size: int, numeric: list[str], others: list[str]) -> Table:
    values = np.empty((size, len(numeric)))
    for place, name in enumerate(numeric):
        values[:, place] = _numbers(name, columns[name])
    strings = {n: [None if _is_missing(c) else _spelled(c) for c in columns[n]] for n in others}
    return Table(size, values, numeric, strings)


def _spelled(cell: Any) -> str:
    """One missing cell makes pandas hold a column of integers as floats."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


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
    return cell is None or str(cell).strip() in _MISSING


def _is_given(cell: Any) -> bool:
    return not _is_missing(cell)


def _is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return _is_missing(cell) or bool(_DECIMAL.fullmatch(cell.strip()))
    return isinstance(cell, numbers.Number | np.bool_) or _is_missing(cell)


def _is_numeric(cells: np.ndarray) -> bool:
    return cells.dtype.kind in "biufm" or (
        any(map(_is_given, cells)) and all(map(_is_number, cells))
    )


def _is_id(name: str, cells: np.ndarray) -> bool:
    whole = cells.dtype.kind != "f" or bool((cells.round() == cells).all())
    return (
        bool(ID_NAME.fullmatch(name))
        and whole
        and len(set(map(str, cells))) > max(2, len(cells) / 2)
    )
