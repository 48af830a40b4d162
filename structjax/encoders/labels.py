"""Reads the label columns of a data frame by the rules for a file's."""

import dataclasses
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from structjax.encoders.frames import Frame, cell_text
from structjax.formats import label_columns
from structjax.formats.label_columns import Gold, LabelColumn
from structjax.formats.sheets import Header, Sheet
from structjax.formats.sources import Place

_BINARY = frozenset({"0", "1", "False", "True"})


def are_binary(frame: Frame) -> bool:
    """Returns whether all columns hold only zeros and ones."""
    return all(
        np.isin(cells, (0, 1)).all() if cells.dtype != object else _are_bits(cells)
        for cells in frame.columns.values()
    )


def are_classes(frame: Frame) -> bool:
    """Returns whether there is one column, and each of its cells is one tag."""
    cells, *others = frame.columns.values()
    texts = {cell_text(cell).strip() for cell in cells}
    return not others and all(label_columns.split_tags(text) == [text] for text in texts)


def read_labels(frame: Frame, known: Sequence[Hashable] = ()) -> Gold:
    """Returns the labels that columns hold. A model's `known` labels settle each column's kind."""
    names = list(frame.columns)
    rows = list(zip(*(map(_listed, cells) for cells in frame.columns.values()), strict=True))
    sheet = Sheet(Header(Place("the data frame", 0, "row"), names), range(frame.size), rows)
    columns = label_columns.describe([sheet], names)
    if known:
        columns = [_as_known(column, known, alone=len(names) == 1) for column in columns]
    return label_columns.read([sheet], columns)


def respelled(rows: Iterable[Iterable[Any]], known: Iterable[Hashable]) -> list[list[Any]]:
    """Returns each label as the known one that is written alike, since a file has only strings."""
    by_spelling = {str(label): label for label in known}
    return [[by_spelling.get(str(label), label) for label in row] for row in rows]


def _are_bits(cells: np.ndarray) -> bool:
    return all(not isinstance(cell, str) and cell_text(cell) in _BINARY for cell in cells)


def _listed(cell: Any) -> str:
    is_list = isinstance(cell, list | tuple | set | np.ndarray)
    return ",".join(map(cell_text, cell)) if is_list else cell_text(cell)


def _as_known(column: LabelColumn, known: Sequence[Hashable], *, alone: bool) -> LabelColumn:
    if column.name in known and not (alone and len(known) > 1):
        return dataclasses.replace(column, label=column.name)
    return LabelColumn(column.name, prefix="" if alone else f"{column.name}=")
