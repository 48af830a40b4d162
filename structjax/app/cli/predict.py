"""Runs `structjax predict`, which writes files back with a model's predictions added."""

import argparse
import concurrent.futures
import contextlib
import gzip
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

import numpy as np

from structjax.app.cli import cache, shared
from structjax.app.cli.terminal import say
from structjax.app.data.examples import Predictions
from structjax.app.io import excerpts, files
from structjax.app.model import doubts, model_file
from structjax.app.model.model import Scored
from structjax.app.options import checked_count, checked_size
from structjax.host import archive

_THREADS = 2  # More would wait for the interpreter's lock.


def run(arguments: argparse.Namespace) -> None:
    """Reads, predicts and writes, a batch at a time."""
    count = 0 if arguments.nbest is None else checked_count("nbest", arguments.nbest)
    few = 0 if arguments.uncertain is None else checked_size("uncertain", arguments.uncertain)
    shared.check_distinct(arguments, "output")
    if arguments.output not in (None, "-"):
        _check_replaceable(arguments.output)
    cache.start()
    model = model_file.load(arguments.model, embeddings=arguments.embeddings)
    expected, options = (
        model.task.expected(model.schema),
        shared.overridden(model.options, arguments),
    )
    model.bias(options.recall_bias)  # Refuses a wrong one before the data are read.
    gold = arguments.unknown is not None  # Then the file's other tags are kept.
    if gold and model.task.name != "sequence":
        raise ValueError(f"--unknown is for tags, but the model is for the task {model.task.name}")
    batches = files.stream(arguments.data, shared.reading(arguments), say, expected, gold=gold)

    def answered(batch: files.Batch) -> tuple[files.Batch, Scored, Predictions]:
        with shared.naming(arguments.data):
            inputs, known = batch.examples.inputs, batch.examples.outputs or ()
            scored = model.score(inputs, None, say, arguments.devices, options.recall_bias)
            scored = (
                scored.given(shared.gold_outputs(model.task, known, options)) if gold else scored
            )
            return batch, scored, _predictions(scored, count, arguments.confidence)

    def written(batch: files.Batch) -> str:
        return batch.written(answered(batch)[2])

    with _opened(arguments.output) as output:
        texts = _neediest(map(answered, batches), few) if few else _overlapped(written, batches)
        for text in texts:
            rest = memoryview(text.encode("utf-8", "backslashreplace"))
            while rest:  # Under `python -u`, a write may take only a part and say nothing.
                rest = rest[output.write(rest) :]


def _neediest(answered: Iterable[tuple[files.Batch, Scored, Predictions]], count: int) -> list[str]:
    """Returns the text of the examples that most need annotating, in the file's order."""
    header, format, texts, needs = "", "", list[str](), list[float]()
    for batch, scored, predictions in answered:
        own, format = iter(doubts.doubts(scored)), batch.examples.schema["format"]
        for text, size in excerpts.pieces(batch, predictions, is_first=not texts):
            if size:
                texts.append(text)
                needs.append(sum(itertools.islice(own, size)))
            else:
                header = text
    chosen = sorted(doubts.most_doubtful(np.array(needs), count))
    return [header, excerpts.joined(texts, chosen, format)]


def _overlapped(function: Callable[[Any], str], items: Iterable[Any]) -> Iterator[str]:
    """Yields `map(function, items)` from two threads, and reads only as far ahead as they are."""
    with concurrent.futures.ThreadPoolExecutor(_THREADS) as pool:
        running = []
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > _THREADS:
                yield running.pop(0).result()
        yield from (future.result() for future in running)


def _check_replaceable(path: str) -> None:
    """Raises if a file cannot hold earlier predictions, as a model or a workbook cannot."""
    archive.check_writable(path)
    start = archive.first_bytes(path)
    if b"\0" in start and not (path.endswith(".gz") and start.startswith(b"\x1f\x8b")):
        raise FileExistsError(
            f"{path} is not a file of predictions, and would be overwritten: choose another file, "
            "or delete it first"
        )


def _predictions(scored: Scored, count: int, confidence: bool) -> Predictions:
    task, best = scored.task, scored.best()
    names = list(map(str, task.labels))
    are_strings = task.name == "spans" or all(isinstance(label, str) for label in task.labels)

    def spelled(output: Any) -> Any:
        if task.name == "labels":
            return list(itertools.compress(names, output))
        return output if are_strings else list(map(str, output))

    nbest = (
        [[(spelled(y), f) for y, f in pairs] for pairs in scored.nbest(count)] if count else None
    )
    confidences = [row.tolist() for row in scored.confidences(best)] if confidence else None
    is_spelled = are_strings and task.name != "labels"
    return Predictions(best if is_spelled else list(map(spelled, best)), nbest, count, confidences)


@contextlib.contextmanager
def _opened(path: str | None) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if path in (None, "-"):
        yield sys.stdout.buffer
        return
    with archive.replacing(path) as file:
        packs = path.endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file) if packs else contextlib.nullcontext(file) as output:
            yield output
