"""Opens files, folders, gzip and pipes as lines of text, each ending in a line feed."""

import contextlib
import gzip
import io
import itertools
import os
import pathlib
import re
import reprlib
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from structjax.formats.decoding import Decoder

MAX_LINE = 16 << 20  # Characters.

_CHUNK = 1 << 18  # Bytes.
_HEAD = 2000  # Lines.
_NOT_DATA = re.compile(r"[.~].*|__MACOSX|(README|LICEN[CS]E).*|.*\.(md|npz|xml)", re.IGNORECASE)

shown = reprlib.repr  # Quotes a value for a message, and keeps it short.


class Place(NamedTuple):
    """A line of a file, or a record of a document whose lines mean nothing."""

    path: str
    number: int
    unit: str = "line"

    def __str__(self) -> str:
        return f"{self.path}, {self.unit} {self.number}"

    def error(self, cause: object) -> ValueError:
        """Returns an error that names this place."""
        return ValueError(f"{self}: {cause}")


class Source:
    """An open text file. Its start can be looked at, and then it can be read once.

    Attributes:
      path: As the user gave it.
      suffix: In lower case, without `.gz`.
      head: The first lines.
    """

    def __init__(self, path: str, stream: io.BufferedIOBase, encoding: str | None) -> None:
        self.path = path
        self.suffix = pathlib.PurePath(path.lower().removesuffix(".gz")).suffix
        self._stream = stream
        self._line = 1
        start = self._read()
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise ValueError(f"{path} is a workbook or an archive; save its table as CSV")
        try:
            self._decoder = Decoder(start, encoding)
        except ValueError as error:
            raise self.at(1).error(error) from None
        chunks = self._whole_lines(start)
        first = list(itertools.islice(chunks, 2))
        self.head = "".join(text for _, text in first).split("\n", _HEAD)[:-1]
        self._chunks = itertools.chain(first, chunks)

    @property
    def encoding(self) -> str:
        """The name of the encoding, as far as the text read so far tells."""
        return self._decoder.encoding

    @property
    def filled_head(self) -> list[str]:
        """The first lines that are not blank."""
        return [line for line in self.head if line.strip()]

    def at(self, line: int) -> Place:
        """Returns the place of a line, counted from 1."""
        return Place(self.path, line)

    def chunks(self) -> Iterator[tuple[int, str]]:
        """Yields runs of whole lines, each with the number of its first line."""
        return self._chunks

    def lines(self) -> Iterator[tuple[int, str]]:
        """Yields each line's number and text, without the line feed."""
        for first, text in self._chunks:
            yield from enumerate(text[:-1].split("\n"), first)

    def paragraphs(self) -> Iterator[list[tuple[int, str]]]:
        """Yields the groups of numbered lines that blank ones separate."""
        for filled, lines in itertools.groupby(self.lines(), lambda line: bool(line[1].strip())):
            if filled:
                yield list(lines)

    def _read(self) -> bytes:
        try:
            return self._stream.read(_CHUNK)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise self.at(self._line).error(f"this is a damaged gzip file ({error})") from None

    def _decode(self, data: bytes) -> str:
        try:
            return self._decoder.decode(data)
        except UnicodeDecodeError as error:
            place = self.at(self._line + len(re.findall(rb"\r\n?|\n", error.object[: error.start])))
            raise place.error(
                f"the text is not {error.encoding}; save it as UTF-8, or give --encoding"
            ) from None
        except UnicodeError as error:
            raise self.at(self._line).error(error) from None

    def _whole_lines(self, data: bytes) -> Iterator[tuple[int, str]]:
        newlines = io.IncrementalNewlineDecoder(None, translate=True)
        rest = ""
        while True:
            text = newlines.decode(self._decode(data), final=not data)
            if len(rest) + len(text.partition("\n")[0]) > MAX_LINE:
                raise self.at(self._line).error("the line is longer than the limit of 16 MiB")
            if not data and (rest or text) and not text.endswith("\n"):
                text += "\n"
            if end := text.rfind("\n") + 1:
                # Files that were joined keep their byte-order marks in the middle.
                whole = (rest + text[:end]).removeprefix("\ufeff").replace("\n\ufeff", "\n")
                yield self._line, whole
                self._line += whole.count("\n")
                rest = ""
            rest += text[end:]
            if not data:
                return
            data = self._read()


@contextlib.contextmanager
def opened(path: str, encoding: str | None = None) -> Iterator[Source]:
    """Opens a file or a pipe, which may be gzipped whatever its name."""
    with open(path, "rb") as file:
        zipped = file.peek(2).startswith(b"\x1f\x8b")
        yield Source(path, gzip.GzipFile(fileobj=file) if zipped else file, encoding)


def read_text(path: str | os.PathLike[str]) -> str:
    """Returns the whole text of a file, however it was saved."""
    with opened(os.fspath(path)) as source:
        return "".join(text for _, text in source.chunks())


def listed(paths: Iterable[str]) -> Iterator[str]:
    """Yields the paths, with each folder replaced by the data files under it, in order."""
    for path in map(os.fspath, paths):
        if not os.path.isdir(path):
            yield path
        elif files := [
            str(file)
            for file in sorted(pathlib.Path(path).rglob("*"))
            if file.is_file() and not any(map(_NOT_DATA.fullmatch, file.relative_to(path).parts))
        ]:
            yield from files
        else:
            raise ValueError(f"{path} is a folder with no data files")
