"""Reads files of any format: whole for training, or in batches for prediction."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

from structjax.data.examples import Examples, Expected
from structjax.formats.annotated import Annotated
from structjax.formats.arff import Arff
from structjax.formats.columns import Columns
from structjax.formats.conllu import Conllu
from structjax.formats.crfsuite import Crfsuite
from structjax.formats.delimited import Delimited
from structjax.formats.fasta import Fasta
from structjax.formats.libsvm import Libsvm
from structjax.formats.raw_text import RawText
from structjax.formats.reader import BATCH_TOKENS, Batch, Reader, Reading, Request
from structjax.formats.sources import Source, listed, opened
from structjax.formats.svmhmm import SvmHmm
from structjax.formats.treebank import Treebank

__all__ = ["FORMATS", "Batch", "Reading", "read", "stream"]

# In the order in which they are tried. The last ones take nearly anything.
_READERS: tuple[type[Reader], ...] = (
    Treebank,
    Arff,
    Annotated,
    Conllu,
    Fasta,
    SvmHmm,
    Libsvm,
    Crfsuite,
    RawText,
    Delimited,
    Columns,
)
_BY_NAME = {name: reader for reader in _READERS for name in reader.names}
FORMATS = tuple(_BY_NAME)

_INPUTS = {
    "columns": "words",
    "named": "named features",
    "numbered": "numbered features",
    "table": "a table with named columns",
}


def read(
    paths: Sequence[str],
    reading: Reading,
    notice: Callable[[str], None],
    expected: Expected | None = None,
) -> Examples:
    """Returns all examples of files, folders and pipes, with their gold outputs.

    Args:
      paths: Each is opened once.
      reading: What the user said about them.
      notice: Is told of each choice made, and of anything odd.
      expected: None for training data, which settle the schema. Otherwise the files are read as
        the training data were.

    Raises:
      ValueError: With the file, the line and the cause.
    """
    batches = _batches(paths, Request(reading, notice, expected, gold=True), math.inf)
    first, *others = parts = [batch.examples for batch in batches]
    if not others:
        return first
    if len(set(map(_token_width, parts))) > 1 or None in map(_token_width, parts):
        formats = " and ".join(dict.fromkeys(part.schema["format"] for part in parts))
        raise ValueError(f"{', '.join(map(str, paths))}: {formats} files cannot be read together")
    return dataclasses.replace(
        first,
        inputs=[sequence for part in parts for sequence in part.inputs],
        outputs=[tags for part in parts for tags in part.outputs or ()],
    )


def stream(
    paths: Sequence[str],
    reading: Reading,
    notice: Callable[[str], None],
    expected: Expected,
    *,
    gold: bool,
) -> Iterator[Batch]:
    """Yields the examples in batches of bounded size, for a model to predict.

    The arguments are those of `read`. With `gold`, files must have gold outputs. Without it, any
    that they have are only copied through, and empty files give no batch.
    """
    return _batches(paths, Request(reading, notice, expected, gold), BATCH_TOKENS)


def _batches(paths: Sequence[str], request: Request, limit: float) -> Iterator[Batch]:
    request = dataclasses.replace(request, notice=functools.cache(request.notice))  # Never twice.
    found = False
    for kind, group in itertools.groupby(_sources(paths, request), lambda pair: pair[0]):
        reader, total, name = kind(request), 0, ""
        pieces: list[object] = []
        for _, source in group:
            name = name or reader.name(source)
            for size, piece in reader.pieces(source):
                # A piece with no example joins the batch before it, so no batch is empty.
                if size and total >= limit:
                    yield _named(reader.batch(pieces), name)
                    pieces, total = [], 0
                pieces.append(piece)
                total += size
        if total:
            found = True
            yield _named(reader.batch(pieces), name)
    if not found:
        message = f"{', '.join(map(str, paths))}: there are no examples"
        if request.gold:
            raise ValueError(message)
        request.notice(message)


def _named(batch: Batch, name: str) -> Batch:
    schema = {**batch.examples.schema, "format": name}
    return Batch(dataclasses.replace(batch.examples, schema=schema), batch.written)


def _sources(paths: Sequence[str], request: Request) -> Iterator[tuple[type[Reader], Source]]:
    """Yields each file with its format, and keeps it open until the next is asked for."""
    announced = set()

    def announce(source: Source, name: str) -> None:
        if (name, source.encoding) not in announced:
            announced.add((name, source.encoding))
            request.notice(f"Reading {source.path} as {name}, in {source.encoding}.")

    for path in listed(paths):
        with opened(path, request.reading.encoding) as source:
            if not source.head:
                continue
            kind = _format_of(source, request)
            name = kind(request).name(source)
            _check_fit(kind, request, f"{path} is in the {name} format")
            announce(source, name)
            yield kind, source
            announce(source, name)  # A late byte may have changed the encoding.


def _format_of(source: Source, request: Request) -> type[Reader]:
    if name := request.reading.format:
        if name.lower() not in _BY_NAME:
            raise ValueError(f"there is no format called {name!r}; choose {', '.join(FORMATS)}")
        return _BY_NAME[name.lower()]
    named = (reader for reader in _READERS if source.suffix in reader.suffixes)
    recognized = (reader for reader in _READERS if reader.recognizes(source, request))
    return next(itertools.chain(named, recognized))


def _check_fit(kind: type[Reader], request: Request, subject: str) -> None:
    expected, task = request.expected, request.task
    if task not in (None, kind.task):
        raise ValueError(f"{subject}, which is for the task {kind.task}, not {task}")
    if expected and expected.inputs not in kind.inputs:
        raise ValueError(
            f"{subject}, which gives {_INPUTS[kind.inputs[0]]}, "
            f"but the model takes {_INPUTS[expected.inputs]}"
        )
    if expected and kind.token_columns not in (None, expected.token_columns):
        raise ValueError(
            f"{subject}, which gives only words, "
            f"but the model takes {expected.token_columns} columns for each token"
        )


def _token_width(examples: Examples) -> int | None:
    """Returns how many columns each token has, or None if the inputs are of another kind."""
    if _BY_NAME[examples.schema["format"]].inputs != ("columns",):
        return None
    token = next(itertools.chain.from_iterable(examples.inputs), "")
    return 1 if isinstance(token, str) else len(token)
