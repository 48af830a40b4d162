"""JSON and JSON lines of annotated text, or of tokens with their tags."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from structjax.data.examples import Examples, Predictions
from structjax.formats import documents, exports
from structjax.formats.alignment import Marked, aligned_tags
from structjax.formats.reader import Batch, Reader, Request
from structjax.formats.sources import Place, Source, shown
from structjax.formats.tokens import TOKENIZER


class _Item(NamedTuple):
    record: exports.Record
    words: list[str]
    text: Marked | None  # None if the record came as tokens.
    tags: list[str]  # Only if it did.
    before: str = ""  # What stands around the record in its file.
    after: str = "\n"


class Annotated(Reader[_Item]):
    """Predictions are new keys, `predicted_spans` or `predicted_tags`."""

    names = ("json", "jsonl", "ndjson", "doccano", "prodigy", "label-studio")
    suffixes = (".json", ".jsonl", ".ndjson")
    token_columns = 1

    @staticmethod
    def recognizes(source: Source, request: Request) -> bool:
        """Looks for an object's first key."""
        return bool(re.match(r'\s*+\[?\s*+\{\s*+"[^"]*+"\s*+:', "".join(source.filled_head[:4])))

    def pieces(self, source: Source) -> Iterator[tuple[int, _Item]]:
        """Yields records. If gold is needed, those that no annotator accepted are left out."""
        skipped = 0
        for place, record, before, after in _records(source):
            try:
                item = self._item(record, place)
            except ValueError as error:
                raise place.error(error) from None
            if item:
                yield max(1, len(item.words)), item._replace(before=before, after=after)
            else:
                skipped += 1
        if skipped:
            self.request.notice(
                f"{source.path}: left out the records that were not accepted ({skipped} in all)."
            )

    def batch(self, pieces: list[_Item]) -> Batch:
        """Takes tokens as inputs, and spans as IOB2 tags."""
        texts = [item.text for item in pieces if item.text]
        schema = {"tags_key": self._tags_key} | ({"tokenizer": TOKENIZER} if texts else {})
        tags = None
        if self.request.gold:
            aligned = iter(aligned_tags(texts, self.request.notice))
            tags = [next(aligned) if item.text else item.tags for item in pieces]
        examples = Examples(self.task, [item.words for item in pieces], tags, schema=schema)
        return Batch(examples, functools.partial(self._written, pieces))

    @property
    def _tags_key(self) -> str | None:
        return self.request.reading.labels or self.request.schema.get("tags_key")

    def _item(self, record: object, place: Place) -> _Item | None:
        if not isinstance(record, dict):
            raise ValueError(f"expected an object, found {shown(record)}")
        gold = self.request.gold
        if (words := exports.given_tokens(record)) is not None:
            tags = exports.given_tags(record, len(words), self._tags_key) if gold else []
            return _Item(record, words, None, tags)
        if (marks := exports.given_marks(record) if gold else []) is None:
            return None
        document = documents.tokenized(exports.given_text(record), self.request)
        return _Item(record, document.words, Marked(place, document, marks), [])

    def _written(self, items: list[_Item], predictions: Predictions) -> str:
        texts = [item.text.document if item.text else None for item in items]
        added = documents.predicted_fields(texts, predictions, self.request.known_labels)
        return "".join(
            item.before
            + documents.as_json(item.record | {f"predicted_{k}": v for k, v in fields.items()})
            + item.after
            for item, fields in zip(items, added, strict=True)
        )


def _records(source: Source) -> Iterator[tuple[Place, Any, str, str]]:
    """Yields each record's place, its value, and the text to write before and after it."""
    first = "".join(source.filled_head[:1]).strip()
    if first != "{" and not first.startswith("["):
        for number, line in source.lines():
            if line.strip():
                yield source.at(number), _parsed(line, source.at(number)), "", "\n"
        return
    document = _parsed("".join(text for _, text in source.chunks()), source.at(1))
    if not isinstance(document, list):
        yield source.at(1), document, "", "\n"
        return
    for number, record in enumerate(document, start=1):
        before, after = "[\n" * (number == 1), "\n]\n" if number == len(document) else ",\n"
        yield Place(source.path, number, "record"), record, before, after


def _parsed(text: str, start: Place) -> Any:
    try:
        return json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        place = start._replace(number=start.number + error.lineno - 1)
        raise place.error(f"this is not JSON: {error.msg} (column {error.colno})") from None
    except (RecursionError, ValueError):
        raise start.error("the JSON is nested too deeply, or has too long a number") from None
