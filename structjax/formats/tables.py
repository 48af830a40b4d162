"""What ARFF and CSV share: from sheets of cells to examples, and from predictions to columns."""

import abc
import dataclasses
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import scipy.sparse

from structjax.data.examples import Examples, Predictions
from structjax.formats import answers, feature_columns, label_columns
from structjax.formats.feature_columns import FeatureColumns
from structjax.formats.label_columns import LabelColumn
from structjax.formats.reader import BATCH_ROWS, ROW_TOKENS, Batch, Reader, split_names
from structjax.formats.sheets import Header, Sheet, counted, listing

_SHEET_CELLS = 1 << 20


class Added(NamedTuple):
    """A column to write after a table's own."""

    name: str
    values: Sequence[str] | None  # Those that it can hold, or None if they are many.
    numeric: bool = False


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
        by_position = self.request.expected and self.request.expected.inputs == "numbered"
        if by_position and self.request.schema.get("format"):
            raise sheets[0].at(0).error("this is a table, but the model takes numbered features")
        if is_first:
            self._first = sheets[0].header
            self._labels = self._choose_labels(pieces[0], sheets)
            self._features = self._choose_features(sheets)
        table = self._features.table(sheets)
        outputs, held = None, {}
        if self.request.gold:
            columns = [[on for s in sheets for on in column.read(s)] for column in self._labels]
            outputs = [list(itertools.chain(*row)) for row in zip(*columns, strict=True)]
            for column, rows in zip(self._labels, columns, strict=True):
                tags = answers.in_order(list(itertools.chain(*rows)))
                held[column.name] = tags if column.label is None else [column.label]
            if is_first and not any(held.values()):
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
            columns = _matched(columns, known, sheets)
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
            return FeatureColumns(*names, units, request.notice)
        taken = self._ignored(header) | {column.name for column in self._labels}
        free = [name for name in header.names if name not in taken]
        if request.reading.ignore is None and (
            ids := [name for name in free if feature_columns.is_id(sheets, name)]
        ):
            request.notice(f"Ignoring the id columns {listing(ids)}; --ignore overrides this.")
            free = [name for name in free if name not in ids]
        if not free:
            raise header.place.error("the table has no column left to use as a feature")
        # A model with no names was fitted to an array, whose columns were all numbers.
        numeric = {
            name: bool(expected) or feature_columns.is_numeric(sheets, name, request.notice)
            for name in free
        }
        strings = [name for name in free if not numeric[name]]
        return FeatureColumns(list(filter(numeric.get, free)), strings, units, request.notice)

    def _written(self, pieces: list[Piece], is_first: bool, predictions: Predictions) -> str:
        columns = list(self._predicted(predictions))
        parts = []
        if is_first:
            header = pieces[0].sheet.header
            added = [column._replace(name=_unused(column.name, header)) for column, _ in columns]
            parts.append(self.write_header(pieces[0], added))
        rows = zip(*(cells for _, cells in columns), strict=True)
        for piece in pieces:
            header = piece.sheet.header
            if self._first and list(header.names) != list(self._first.names):
                raise header.place.error(
                    f"the columns differ from those of {self._first.place.path}, "
                    "so the two cannot be written as one table"
                )
            parts.append(
                self.write_rows(piece, list(itertools.islice(rows, len(piece.sheet.rows))))
            )
        return "".join(parts)

    def _predicted(self, predictions: Predictions) -> Iterator[tuple[Added, list[str]]]:
        yes_no = {column.label for column in self._labels if column.label is not None}
        for column in self._labels:
            values = None if column.label is None else column.words
            cells = [column.write(on, yes_no) for on in predictions.best]
            yield Added(f"predicted_{column.name}", values), cells
        if predictions.confidence is not None:
            for index, label in enumerate(self.request.known_labels):
                cells = [answers.confidence_text(row[index]) for row in predictions.confidence]
                yield Added(f"confidence_{label}", None, numeric=True), cells
        for rank in range(predictions.asked):
            pairs = [row[rank] if rank < len(row) else None for row in predictions.nbest or ()]
            yield Added(f"nbest_{rank + 1}", None), ["|".join(p[0]) if p else "" for p in pairs]
            scores = [answers.score_text(pair[1]) if pair else "" for pair in pairs]
            yield Added(f"score_{rank + 1}", None, numeric=True), scores


def in_sheets(rows: Iterable[Any], cells_per_row: int) -> Iterator[tuple[int, list[Any]]]:
    """Yields groups of rows with their sizes. Wide rows count for more, to bound the memory."""
    count = max(1, min(BATCH_ROWS, _SHEET_CELLS // max(1, cells_per_row)))
    rows = iter(rows)
    while group := list(itertools.islice(rows, count)):
        yield len(group) * ROW_TOKENS * BATCH_ROWS // count, group


def _matched(
    columns: list[LabelColumn], known: Sequence[str], sheets: list[Sheet]
) -> list[LabelColumn]:
    """Returns the columns as they hold the labels of a model fitted in Python, if they do."""
    if all(column.label in known for column in columns) and len(columns) == len(known):
        return columns
    yes_no = [c.label or set(counted(sheets, c.name)) <= {"", "?"} for c in columns]
    if len(columns) == len(known) and all(yes_no):
        pairs = zip(columns, known, strict=True)
        return [dataclasses.replace(column, label=label) for column, label in pairs]
    if len(columns) == 1:
        tags = set(
            itertools.chain(*map(label_columns.split_tags, counted(sheets, columns[0].name)))
        )
        if tags & set(known) or tags <= {"?"}:
            return [dataclasses.replace(columns[0], label=None)]
    return []


def _unused(name: str, header: Header) -> str:
    candidates = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if header.find(candidate) is None)
