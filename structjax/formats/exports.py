"""Finds the text, tokens and annotations in a record that an annotation tool exported.

A record that has none of the known shapes raises ValueError, which the caller gives a place.
"""

from typing import Any

from structjax.formats.alignment import Mark
from structjax.formats.sources import shown

Record = dict[str, Any]

_SPAN_KEYS = ("spans", "entities", "label", "labels", "annotations")
_TAG_KEYS = ("ner_tags", "tags", "labels", "pos_tags")


def given_tokens(record: Record) -> list[str] | None:
    """Returns the tokens of a record that has no spans of raw text to go by."""
    tokens = record.get("tokens", record.get("words"))
    if not isinstance(tokens, list) or not all(isinstance(token, str) for token in tokens):
        return None
    has_spans = "text" in record and any(key in record for key in ("spans", "entities", "label"))
    return None if has_spans and not any(key in record for key in _TAG_KEYS) else tokens


def given_tags(record: Record, count: int, key: str | None) -> list[str]:
    """Returns the tags of a record's `count` tokens, from `key` or else one of the usual keys."""
    keys = (key,) if key else _TAG_KEYS
    tags = next((record[key] for key in keys if key in record), None)
    if not isinstance(tags, list):
        raise ValueError(f"the record has no gold tags: expected a list called {keys[0]}")
    if len(tags) != count:
        raise ValueError(f"the record has {count} tokens but {len(tags)} tags")
    return list(map(_label, tags))


def given_text(record: Record) -> str:
    """Returns the text. Label Studio keeps it under `data`, by a name that the project chose."""
    data = record.get("data")
    if isinstance(data, dict):
        texts = [value for value in data.values() if isinstance(value, str)]
        data = data.get("text", texts[0] if len(texts) == 1 else None)
    if not isinstance(text := record.get("text", data), str):
        raise ValueError('expected a string called "text", or a list of strings called "tokens"')
    return text


def given_marks(record: Record) -> list[Mark] | None:
    """Returns the marked spans, or None if the text was rejected, skipped or never annotated."""
    if record.get("answer", "accept") != "accept":
        return None
    if isinstance(record.get("data"), dict) and "annotations" in record:
        done = [a for a in _objects(record["annotations"]) if not a.get("was_cancelled")]
        if not done:
            return None
        chosen = next((a for a in done if a.get("ground_truth")), done[0])
        values = _objects([result.get("value", {}) for result in _objects(chosen.get("result"))])
        return [_mark(value) for value in values if "start" in value and value.get("labels")]
    lists = [record[key] for key in _SPAN_KEYS if isinstance(record.get(key), list)]
    # Prodigy, and Label Studio's short export, leave the key out of a text with no span.
    if not lists and "answer" not in record and "annotation_id" not in record:
        raise ValueError(f"the record has no gold spans: expected one of {', '.join(_SPAN_KEYS)}")
    spans: list[Any] = next(filter(None, lists), [])
    return [_mark(s) for s in spans if not isinstance(s, dict) or s.get("answer") != "reject"]


def _objects(value: object) -> list[Record]:
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise ValueError(f"expected a list of objects, found {shown(value)}")
    return value


def _mark(span: Any) -> Mark:
    match span:
        case [start, end, label]:
            quoted = None
        case {"start": start, "end": end} | {"start_offset": start, "end_offset": end}:
            label, quoted = span.get("label", span.get("labels")), span.get("text")
        case _:
            raise ValueError(f"expected a span's start, end and label, found {shown(span)}")
    if isinstance(label, list) and label:
        label = label[0]
    quoted = quoted if isinstance(quoted, str) else None
    return Mark(_offset(start), _offset(end), _label(label), quoted)


def _offset(value: Any) -> int:
    if not (digits := str(value).removesuffix(".0")).isdecimal():
        raise ValueError(f"{shown(value)} is not an offset")
    return int(digits)


def _label(value: object) -> str:
    if not isinstance(value, str | int) or value == "":
        raise ValueError(f"{shown(value)} is not a label")
    return str(value)
