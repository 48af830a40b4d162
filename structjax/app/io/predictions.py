"""Reads back the predictions in a file that `predict` wrote, with the gold outputs for them."""

import contextlib
import dataclasses
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from structjax.app.data.examples import Examples
from structjax.app.io import columns, exports, files, json_records, layers, predicted_columns
from structjax.app.io.alignment import Marked, outputs_of
from structjax.app.io.annotated import Annotated
from structjax.app.io.arff import Arff
from structjax.app.io.classified import ClassifiedJson, FastText
from structjax.app.io.conllu import Conllu
from structjax.app.io.delimited import Delimited, TokenTable
from structjax.app.io.documents import Document
from structjax.app.io.label_columns import LabelColumn
from structjax.app.io.numbered import SvmHmm
from structjax.app.io.reader import Notice, Reader, Reading, quiet
from structjax.app.io.sheets import Sheet, loose
from structjax.app.io.sources import listed, opened, read_text
from structjax.app.io.tables import TableReader
from structjax.core import shapes

_PREFIX = "predicted_"
_ARC = re.compile(r"^\d+(?:\t[^\t\n]*){5}(\t[^\t\n]*\t[^\t\n]*)", re.MULTILINE)  # In CoNLL-U.
_COMPARED, _FILLER = 20, re.compile(r"^[\W0]+|\W")
_NO_GOLD = "has no gold labels beside the predicted ones: name the labelled file with --data"


def read(
    path: str, data: Sequence[str] | None, reading: Reading, notice: Notice
) -> tuple[Examples, list[Any]]:
    """Returns the gold examples, from `data` or else from the file itself, and the predictions."""
    with contextlib.ExitStack() as stack:
        path, *paths = (stack.enter_context(_rereadable(p)) for p in [path, *listed(data or ())])
        # Alone, a column file is read with all its columns, since their places tell their roles.
        whole = reading if paths else dataclasses.replace(reading, ignore=reading.ignore or "")
        batch = _batch(paths or [path], whole, notice if paths else quiet)
        if type(batch.reader) in (Arff, Delimited) and not reading.labels:
            whole = dataclasses.replace(whole, labels=_answered(path, batch.reader))
            batch = _batch(paths or [path], whole, quiet)
        is_open = type(batch.reader) is Conllu and not (reading.task or reading.labels)
        if is_open and paths and _are_parsed(path, paths, batch):
            batch = _batch(paths, dataclasses.replace(whole, task="dependency"), quiet)
        examples, predicted = _both(path, paths, batch)
    if examples.task == "spans":  # Some formats have stacked tags.
        predicted = [layers.spans_of(y) if y and isinstance(y[0], str) else y for y in predicted]
    if len(predicted) != len(gold := examples.outputs or ()):
        raise ValueError(f"{path} has {len(predicted)} predictions, for {len(gold)} gold examples")
    return examples, predicted


def _batch(paths: list[str], reading: Reading, notice: Notice) -> files.Batch:
    batch, *others = files.stream(paths, reading, notice, None, gold=True, whole=True)
    if others:
        raise ValueError(f"{', '.join(paths)}: the files must be of one format")
    return batch


def _both(path: str, data: list[str], batch: files.Batch) -> tuple[Examples, list[Any]]:
    reader, examples = batch.reader, batch.examples
    if isinstance(reader, columns.Columns):
        return _of_columns(path, batch, bool(data))
    if isinstance(reader, TokenTable):
        key = f"predicted_{reader.found['tags_key']}"
        return examples, _checked(path, _examples(path, reader, labels=key), examples)
    if isinstance(reader, Annotated):
        return examples, _of_json(path, data or [path], reader.reading, examples.task == "spans")
    if not data and (isinstance(reader, FastText) or not isinstance(reader, TableReader)):
        raise ValueError(f"{path} {_NO_GOLD}")
    if isinstance(reader, TableReader):
        return examples, _of_table(path, batch)
    if isinstance(reader, SvmHmm):
        tags = [line.split()[0] for line in read_text(path).splitlines() if line.strip()]
        lengths = np.array([*map(len, examples.outputs or ())])
        return examples, shapes.cut(tags, lengths) if len(tags) == lengths.sum() else []
    return examples, _checked(path, _examples(path, reader), examples)


def _checked(path: str, file: Examples, gold: Examples) -> list[Any]:
    """Returns a file's outputs, if it has the gold examples' tokens."""
    if not isinstance(gold.inputs[0][0], Mapping):  # To CRFsuite's, `predict` may add attributes.
        _check_same(path, file.inputs, gold.inputs)
    return list(file.outputs or ())


def _check_same(path: str, own: Any, gold: Any) -> None:
    """Raises if there are as many examples as gold ones, but other ones."""
    for index, pair in enumerate(zip(own, gold, strict=True) if len(own) == len(gold) else ()):
        if pair[0] != pair[1]:
            raise ValueError(
                f"{path}: example {index} differs from that of --data, which must have the same "
                "examples in the same order"
            )


def _examples(path: str, like: Reader, **changes: Any) -> Examples:
    """Reads the file in the format of another."""
    reading = dataclasses.replace(like.reading, task=like.task, encoding=None, **changes)
    reader = type(like)(reading, quiet, None, True)
    with opened(path) as source:
        if not (records := list(reader.records(source))):
            raise ValueError(f"{path}: there are no predictions")
        return reader.examples(records)


def _of_columns(path: str, batch: files.Batch, has_gold: bool) -> tuple[Examples, list[Any]]:
    file = _examples(path, batch.reader, ignore="")
    if has_gold:
        if 1 not in batch.examples.schema["ignored_columns"]:
            sides = file.inputs, batch.examples.inputs
            _check_same(path, *(shapes.cut(x.columns[0].cells(), x.lengths) for x in sides))
        return batch.examples, predicted_columns.beside(file, batch.examples)
    task, gold, predicted = predicted_columns.alone(file, batch.reader.nested)
    if gold is None:
        raise ValueError(f"{path} {_NO_GOLD}")
    return dataclasses.replace(file, task=task, outputs=gold), predicted


def _are_parsed(path: str, data: list[str], batch: files.Batch) -> bool:
    """Returns whether a CoNLL-U file has the gold tags, but other trees than the gold ones."""
    own, *gold = (_ARC.findall(read_text(name)) for name in [path, *data])
    has_tags = _examples(path, batch.reader).outputs == batch.examples.outputs
    return has_tags and own != [arc for arcs in gold for arc in arcs]


def _answered(path: str, like: Reader) -> str | None:
    """Returns a table's columns that have predictions, as the option `labels` takes them."""
    with opened(path) as source:
        reader = type(like)(dataclasses.replace(like.reading, format=None), quiet, None, True)
        added: list[str] = next((record.inputs.added for record in reader.records(source)), [])
    names = [name.removeprefix(_PREFIX) for name in added if name.startswith(_PREFIX)]
    return ",".join('"{}"'.format(name.replace('"', '""')) for name in names) or None


def _of_table(path: str, batch: files.Batch) -> list[Any]:
    """Returns the predicted labels of the rows that have gold ones."""
    kind, gold = type(batch.reader), batch.examples.schema["label_columns"]
    gold = [LabelColumn(**column) for column in gold]
    prefix = "" if kind is FastText else _PREFIX
    own = [dataclasses.replace(column, name=prefix + column.name, missing=["?"]) for column in gold]
    reading = dataclasses.replace(batch.reader.reading, labels=own[0].name, format=None)
    with opened(path) as source:
        if kind is ClassifiedJson and own[0].name not in "".join(source.head):
            raise ValueError(f"{path} has no key {own[0].name!r}, as predict writes")
        sheets = [record.inputs for record in kind(reading, quiet, None, True).records(source)]
    rows = []
    for sheet in sheets:
        cells = zip(
            *(column.read(sheet) for column in own if sheet.named(column.name)), strict=True
        )
        rows += [[label for on in row for label in on or ()] for row in cells]
    golds = [on for record in batch.records for on in gold[0].read(record.inputs)]
    if len(rows) != len(golds):
        raise ValueError(f"{path} has {len(rows)} predictions, for {len(golds)} rows")
    tables = sheets, [record.inputs for record in batch.records]
    names = [name for name in tables[1][0].columns if sheets[0].find(name)]
    names = [name for name in names if not any(loose(name) == loose(c.name) for c in gold)]
    _check_same(path, *(_rows(side, names) for side in tables))
    return [row for row, on in zip(rows, golds, strict=True) if on is not None]


def _rows(sheets: list[Sheet], names: list[str]) -> list[list[str]]:
    """Returns the first letters and digits of some columns, which outlast a spreadsheet."""
    rows = (
        row for sheet in sheets for row in zip(*map(sheet.cells, names[:_COMPARED]), strict=True)
    )
    return [[_FILLER.sub("", cell)[:3].rstrip("0") for cell in row] for row in rows]


def _of_json(path: str, data: list[str], reading: Reading, is_nested: bool) -> list[Any]:
    """Returns the predicted tags or spans of the records that have gold ones."""
    golds = [fields for own in data for _, fields in _records(own)]
    if len(records := _records(path)) != len(golds):
        raise ValueError(f"{path} has {len(records)} predictions, for {len(golds)} records")
    sides = [fields for _, fields in records], golds
    _check_same(path, *([exports.given_tokens(f) or f.get("text") for f in own] for own in sides))
    found: list[Any] = []
    for (place, fields), gold in zip(records, golds, strict=True):
        with place:
            if (words := exports.given_tokens(gold)) is not None and "predicted_spans" in fields:
                if not is_nested:
                    raise ValueError("the predictions are spans that may nest: give --task=spans")
                marks = exports.given_marks({"spans": fields["predicted_spans"]}, set()) or []
                found.append([mark[:3] for mark in marks])
            elif words is not None:
                found.append(exports.given_tags(fields, len(words), "predicted_tags"))
            elif exports.given_marks(gold, set()) is not None:
                # Beside other files, `spans` may be those that `predict` found in raw text.
                spans = fields.get(
                    "predicted_spans", None if data == [path] else fields.get("spans")
                )
                if spans is None:
                    raise ValueError("the record has no predicted_spans")
                text = exports.given_text(gold, [reading.text_key or "text"])
                marks = exports.given_marks({"spans": spans}, set()) or []
                marked = Marked(place, Document.of(text, None), marks)
                found += outputs_of([marked], quiet, is_nested)[0]
    return found


def _records(path: str) -> list[Any]:
    with opened(path) as source:
        return [(place, fields) for place, fields, _ in json_records.read(source)]


@contextlib.contextmanager
def _rereadable(path: str) -> Iterator[str]:
    """Yields the path of a file, or of a copy of a pipe."""
    if os.path.isfile(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder, open(path, "rb") as pipe:
        with open(copy := os.path.join(folder, os.path.basename(path)), "wb") as file:
            shutil.copyfileobj(pipe, file)
        yield copy
