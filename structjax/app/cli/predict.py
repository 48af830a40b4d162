"""Runs `structjax predict`, which writes files back with a model's predictions added."""

import argparse
import concurrent.futures
import contextlib
import gzip
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from structjax.app.cli import cache, shared
from structjax.app.cli.terminal import say
from structjax.app.data.examples import Predictions
from structjax.app.io import files
from structjax.app.model import model_file
from structjax.app.model.model import Scored
from structjax.app.options import checked_count
from structjax.host import archive

_THREADS = 2  # More would wait for the interpreter's lock.


def run(arguments: argparse.Namespace) -> None:
    """Reads, predicts and writes, a batch at a time."""
    count = 0 if arguments.nbest is None else checked_count("nbest", arguments.nbest)
    shared.check_distinct(arguments, "output")
    if arguments.output not in (None, "-"):
        _check_replaceable(arguments.output)
    cache.start()
    model = model_file.load(arguments.model, embeddings=arguments.embeddings)
    expected = model.task.expected(model.schema)
    batches = files.stream(arguments.data, shared.reading(arguments), say, expected, gold=False)

    def written(batch: files.Batch) -> bytes:
        with shared.naming(arguments.data):
            scored = model.score(batch.examples.inputs, notice=say, devices=arguments.devices)
            predictions = _predictions(scored, count, arguments.confidence)
        return batch.written(predictions).encode("utf-8", "backslashreplace")

    with _opened(arguments.output) as output:
        for text in _overlapped(written, batches):
            rest = memoryview(text)
            while rest:  # Under `python -u`, a write may take only a part and say nothing.
                rest = rest[output.write(rest) :]


def _overlapped(function: Callable[[Any], bytes], items: Iterable[Any]) -> Iterator[bytes]:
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
