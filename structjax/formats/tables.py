"""What ARFF and CSV share: sheets of cells become examples, and are written back."""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import scipy

from structjax.data.examples import Examples, Predictions
from structjax.formats import feature_columns, label_columns
from structjax.formats.added_columns import Added, added_columns
from structjax.formats.feature_columns import FeatureColumns
from structjax.formats.label_columns import LabelColumn
from structjax.formats.reader import BATCH_ROWS, ROW_TOKENS, Batch, Reader, split_names
from structjax.formats.sheets import Header, Sheet, listing

_SHEET_CELLS = 1 << 20


class Piece(NamedTuple):
    """A sheet, and what its format needs to write it back."""

    sheet: Sheet
    original: Any


class TableReader(Reader[Piece]):
    """A format of named columns. The first batch settles what each column is for."""

    task = "labels"
    inputs = ("table", "numbered")

    _labels: list[LabelColumn]
    _features: FeatureColumns
    _first: Header | None = None

    def declared_labels(self, piece: Piece) -> tuple[list[str], str] | None:
        """Returns the label columns that a file names, and what names them."""
        return None

    @abc.abstractmethod
    def write_header(self, piece: Piece, added: Sequence[Added]) -> str:
        """Returns all that comes before the first row, with further columns."""

    @abc.abstractmethod
    def write_rows(self, piece: Piece, added: Sequence[Sequence[str]]) -> str:
        """Returns the rows, each with its further cells."""

    def batch(self, pieces: list[Piece]) -> Batch:
        """Takes the feature columns as a `Table`, or as a matrix if the model has no names."""
        sheets, is_first = [piece.sheet for piece in pieces], self._first is None
        request = self.request
        by_position = request.expected and request.expected.inputs == "numbered"
        if by_position and request.schema.get("format"):
            raise sheets[0].at(0).error("this is a table, but the model takes numbered features")
        if is_first:
            self._first = sheets[0].header
            self._labels = self._choose_labels(pieces[0], sheets)
            self._features = self._choose_features(sheets)
        table = self._features.table(sheets)
        held, outputs = label_columns.read(sheets, self._labels) if request.gold else ({}, None)
        if request.gold and is_first and not any(held.values()):
            raise sheets[0].at(0).error(f"no row has a gold label in {listing(list(held))}")
        schema = {
            "label_columns": [dataclasses.asdict(c) | {"words": [*c.words]} for c in self._labels],
            "units": dict(self._features.units),
        }
        inputs = scipy.sparse.csr_array(table.numbers) if by_position else table
        examples = Examples(self.task, inputs, outputs, label_columns=held, schema=schema)
        return Batch(examples, functools.partial(self._written, pieces, is_first))

    def _ignored(self, header: Header) -> set[str]:
        names = split_names(self.request.reading.ignore or "")
        if self.request.expected:
            names = [name for name in names if header.find(name) is not None]
        return {header.names[header.index(name)] for name in names}

    def _choose_labels(self, piece: Piece, sheets: list[Sheet]) -> list[LabelColumn]:
        request, header = self.request, piece.sheet.header
        if remembered := request.schema.get("label_columns"):
            return [LabelColumn(**column) for column in remembered]
        known = request.known_labels
        taken = self._ignored(header)
        if request.expected:
            taken |= {*request.expected.number_names, *request.expected.string_names}
        free = [name for name in header.names if name not in taken]
        if option := request.reading.labels:
            is_xml = option.lower().endswith(".xml")
            names, origin = (label_columns.mulan_labels if is_xml else split_names)(option), ""
            if not request.gold and None in map(header.find, names):
                names = []
        elif declared := self.declared_labels(piece):
            names, origin = declared[0], f"as {declared[1]} says"
        elif known and set(known) <= set(free) and not all(map(str.isdecimal, known)):
            names, origin = list(known), ""
        else:
            names, origin = label_columns.guess(sheets, free), "by a guess that --labels overrides"
        names = [header.names[column] for column in sorted(set(map(header.index, names)))]
        columns = label_columns.describe(sheets, names)
        if known:
            columns = label_columns.matched(sheets, columns, known)
        if not columns and not request.gold:
            return [LabelColumn("labels")]
        if not columns:
            raise header.place.error(
                f"cannot tell which of {listing(header.names)} hold the gold labels; "
                "name them with --labels"
            )
        if origin:
            request.notice(f"The label columns are {listing(names)}, {origin}.")
        return columns

    def _choose_features(self, sheets: list[Sheet]) -> FeatureColumns:
        request, header = self.request, sheets[0].header
        units, expected = dict(request.schema.get("units", {})), request.expected
        if expected and expected.inputs == "table":
            names = expected.number_names, expected.string_names
            verbatim = "format" not in request.schema  # The model was fitted in Python.
            return FeatureColumns(*names, units, request.notice, verbatim=verbatim)
        taken = self._ignored(header) | {column.name for column in self._labels}
        free = [name for name in header.names if name not in taken]
        finds_ids = request.reading.ignore is None
        if ids := [name for name in free if finds_ids and feature_columns.is_id(sheets, name)]:
            request.notice(f"Ignoring the id columns {listing(ids)}; --ignore overrides this.")
            free = [name for name in free if name not in ids]
        if not free:
            raise header.place.error("the table has no column left to use as a feature")
        # A model with no names was fitted to an array, whose columns were all numbers.
        is_numeric = {
            name: bool(expected) or feature_columns.is_numeric(sheets, name, request.notice)
            for name in free
        }
        numbers = [name for name in free if is_numeric[name]]
        strings = [name for name in free if not is_numeric[name]]
        return FeatureColumns(numbers, strings, units, request.notice)

    def _written(self, pieces: list[Piece], is_first: bool, predictions: Predictions) -> str:
        columns = list(added_columns(predictions, self._labels, self.request.known_labels))
        parts = []
        if is_first:
            header = pieces[0].sheet.header
            added = [column.beside(header) for column, _ in columns]
            parts.append(self.write_header(pieces[0], added))
        rows = zip(*(cells for _, cells in columns), strict=True)
        for piece in pieces:
            header = piece.sheet.header
            if self._first and list(header.names) != list(self._first.names):
                raise header.place.error(
                    f"the columns differ from those of {self._first.place.path}, "
                    "so the two cannot be written as one table"
                )
            own = list(itertools.islice(rows, len(piece.sheet.rows)))
            parts.append(self.write_rows(piece, own))
        return "".join(parts)


def in_sheets(rows: Iterable[Any], cells_per_row: int) -> Iterator[tuple[int, list[Any]]]:
    """Yields groups of rows with their sizes. Wide rows count for more, to bound the memory."""
    count = max(1, min(BATCH_ROWS, _SHEET_CELLS // max(1, cells_per_row)))
    rows = iter(rows)
    while group := list(itertools.islice(rows, count)):
        yield len(group) * ROW_TOKENS * BATCH_ROWS // count, group
