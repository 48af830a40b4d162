"""Turns the bytes of a stream, which can be read only once, into text."""

import codecs
import re

_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",  # It starts with the mark of UTF-16, so it comes first.
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
    codecs.BOM_UTF8: "UTF-8",
}
_WESTERN = "Windows-1252"
# Latin-1 supplies the five bytes that Windows-1252 leaves out.
_WESTERN_TABLE = "".join(
    bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(256)
)
_ASCII = bytes(range(128))
# Accents and typographic punctuation in UTF-8. No Western word has these letters in a row.
_TELLTALE_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]")
_FOREIGN_WORD = re.compile(rb"(?<![A-Za-z\x80-\xff])[\x80-\xff]{2,}+(?![A-Za-z])")


class Decoder:
    """An incremental decoder of the given encoding, the marked one, UTF-8 or Windows-1252.

    Unmarked text is UTF-8 until a byte says otherwise. Changing then is safe only if all before it
    was ASCII, so text that mixes the two is refused.

    Attributes:
      encoding: The name of the encoding, as far as the bytes so far tell.
    """

    def __init__(self, start: bytes, encoding: str | None) -> None:
        marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
        self.encoding = encoding or marked or "UTF-8"
        self._guessing = not (encoding or marked)
        self._seen_utf8 = False
        try:
            "a".encode(self.encoding)  # Unlike a look-up, this refuses codecs such as zip.
        except LookupError:
            raise ValueError(f"there is no encoding called {encoding!r}") from None
        if self._guessing and start.count(0) > len(start) / 10:
            raise ValueError("this is not text, or it is unmarked UTF-16 and needs --encoding")
        self._decoder = codecs.getincrementaldecoder(self.encoding)()

    def decode(self, data: bytes) -> str:
        """Returns the text of the next bytes. Empty ones end the stream.

        Raises:
          UnicodeDecodeError: At the first byte that does not fit the encoding.
        """
        if self._guessing and self.encoding == _WESTERN:
            return _decode_western(data)
        try:
            text = self._decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            if not self._guessing or self._seen_utf8 or _has_utf8(error.object):
                raise
            self.encoding = _WESTERN
            return _decode_western(error.object)
        self._seen_utf8 |= not text.isascii()
        return text


def _has_utf8(data: bytes) -> bool:
    high = len(data.translate(None, _ASCII))
    invalid = len(data) - len(data.decode("utf-8", "ignore").encode())
    return bool(_TELLTALE_UTF8.search(data)) or high - invalid > max(3, 2 * invalid)


def _decode_western(data: bytes) -> str:
    foreign = sum(map(len, _FOREIGN_WORD.findall(data)))
    if _has_utf8(data) or foreign > max(8, len(data.translate(None, _ASCII)) / 2):
        stray = _TELLTALE_UTF8.search(data) or _FOREIGN_WORD.search(data)
        start = stray.start() if stray else 0
        raise UnicodeDecodeError(f"UTF-8 or {_WESTERN} throughout", data, start, start + 1, "")
    return codecs.charmap_decode(data, "strict", _WESTERN_TABLE)[0]
