"""Runs `structjax predict`, which writes files back with a model's predictions added."""

import argparse
import concurrent.futures
import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from structjax.app.cli import output, overwriting, shared
from structjax.app.cli.terminal import say
from structjax.app.data import copies
from structjax.app.data.examples import Predictions
from structjax.app.io import files
from structjax.app.model import uncertainty
from structjax.app.options import checked_count, checked_size
from structjax.app.protocols.file_form import FileForm
from structjax.app.protocols.scored import Scored

_THREADS = 2  # More would wait for the interpreter's lock.

_Text = tuple[str, Mapping[str, Any]]  # Some output, and the schema of the examples in it.


def run(arguments: argparse.Namespace) -> None:
    """Reads, predicts and writes, a batch at a time."""
    count = 0 if arguments.nbest is None else checked_count("nbest", arguments.nbest)
    few = 0 if arguments.uncertain is None else checked_size("uncertain", arguments.uncertain)
    overwriting.check(arguments)
    if arguments.output not in (None, "-"):
        output.check_replaceable(arguments.output)
    model = shared.opened_model(arguments.model, arguments)
    expected, file_form = model.expected, model.file_form
    options = shared.overridden(model.options, arguments)
    model.bias(options.recall_bias)  # Refuses a wrong one before the data are read.
    gold = arguments.unknown is not None  # Then the file's other tags are kept.
    batches = files.stream(arguments.data, shared.reading(arguments), say, expected, gold=gold)

    def answered(batch: files.Batch) -> tuple[files.Batch, Scored, Predictions]:
        with shared.naming(arguments.data):
            inputs, known = batch.examples.inputs, batch.examples.outputs or ()
            scored = model.score(inputs, None, say, arguments.devices, options.recall_bias)
            if gold:
                scored = scored.given(file_form.gold(model.task, known, options))
            return batch, scored, _predictions(scored, file_form, count, arguments.confidence)

    def written(batch: files.Batch) -> _Text:
        return batch.written(answered(batch)[2]), batch.examples.schema

    texts = _most_uncertain(map(answered, batches), few) if few else _overlapped(written, batches)
    output.write(texts, arguments, model.task.labels)


def _most_uncertain(
    answered: Iterable[tuple[files.Batch, Scored, Predictions]], count: int
) -> Iterator[_Text]:
    """Yields one text with the examples that most need annotating, in the file's order."""
    header, texts, needs, keys = "", list[str](), list[float](), list[Hashable]()
    for batch, scored, predictions in answered:
        each, inputs = iter(uncertainty.uncertainties(scored)), copies.keys(batch.examples.inputs)
        schema = batch.examples.schema
        for text, size in batch.reader.pieces(batch, predictions, is_first=not texts):
            if size:
                texts.append(text)
                needs.append(sum(itertools.islice(each, size)))
                keys.append(tuple(itertools.islice(inputs, size)))
            else:
                header = text
        chosen = sorted(uncertainty.most_uncertain(np.array(needs), keys, count))
        texts = [texts[place] for place in chosen]  # So memory does not grow with the file.
        needs, keys = [needs[place] for place in chosen], [keys[place] for place in chosen]
    if texts:
        yield header + batch.reader.joined(texts), schema


def _overlapped(function: Callable[[Any], _Text], items: Iterable[Any]) -> Iterator[_Text]:
    """Yields `map(function, items)` from two threads, and reads only as far ahead as they are."""
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        running = []
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > _THREADS:
                yield running.pop(0).result()
        yield from (future.result() for future in running)


def _predictions(scored: Scored, file_form: FileForm, count: int, confidence: bool) -> Predictions:
    """Returns the answers as a file spells them, with the `count` best and any confidence."""
    task, best, nbest = scored.task, scored.best(), None
    if count:
        nbest = []
        for pairs in scored.nbest(count):
            outputs = file_form.spelled(task, [y for y, _ in pairs])
            nbest.append(list(zip(outputs, (score for _, score in pairs), strict=True)))
    confidences = [row.tolist() for row in scored.confidences(best)] if confidence else None
    return Predictions(file_form.spelled(task, best), nbest, count, confidences)
