"""Weka's ARFF, dense and sparse, with labels named as Mulan or MEKA name them."""

import itertools
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from structjax.formats import label_columns
from structjax.formats.added_columns import Added
from structjax.formats.reader import Request
from structjax.formats.sheets import Header, Sheet
from structjax.formats.sources import Place, Source, shown
from structjax.formats.tables import Piece, TableReader, in_sheets

_ATTRIBUTE = re.compile(
    r"""@attribute\s++('(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+"|[^\s{]++)\s*+"""
    r"(?:\{(.*)\}|(numeric|real|integer)\b|string\b|date\b)",
    re.IGNORECASE,
)
_MEKA = re.compile(r"[:\s]-C\s+(-?\d{1,9})\b")
_SPARSE_CELLS = 64  # Taken as the number of cells in a sparse row.


class _Declarations(NamedTuple):
    header: Header
    relation: str
    nominal: dict[int, list[str]]  # The values that columns may take.
    lines: list[str]  # All before @data.


class _Original(NamedTuple):
    declarations: _Declarations
    lines: Sequence[str]  # Each row's, after any comments above it.


class Arff(TableReader):
    """Predictions are new last attributes."""

    names = ("arff",)
    suffixes = (".arff",)

    @staticmethod
    def recognizes(source: Source, request: Request) -> bool:
        """Looks for the relation's name."""
        lines = (line.lstrip() for line in source.filled_head)
        return next((s for s in lines if s[0] != "%"), "").lower().startswith("@relation")

    def pieces(self, source: Source) -> Iterator[tuple[int, Piece]]:
        """Yields sheets, which are sparse if any of their rows is."""
        lines = source.lines()
        declared = _declarations(source, lines)
        width = len(declared.header.names)
        defaults = ["0" if numeric else "" for numeric in declared.header.numeric or ()]
        for column, values in declared.nominal.items():
            defaults[column] = values[0]
        rows = _rows(source, lines, declared)
        if not (first := next(rows, None)):
            return
        cells = _SPARSE_CELLS if isinstance(first[1], dict) else width
        for size, group in in_sheets(itertools.chain([first], rows), cells):
            numbers, records, texts = zip(*group, strict=True)
            if any(isinstance(record, dict) for record in records):
                sheet = Sheet(declared.header, numbers, _as_sparse(records, declared), defaults)
            else:
                sheet = Sheet(declared.header, numbers, records)
            yield size, Piece(sheet, _Original(declared, texts))

    def declared_labels(self, piece: Piece) -> tuple[list[str], str] | None:
        """Looks for Mulan's XML beside the file, and then for MEKA's option in its relation."""
        header = piece.sheet.header
        path = pathlib.Path(header.place.path)
        for end in reversed([match.start() for match in re.finditer(r"[-_. ]|$", path.name)]):
            if (xml := path.with_name(f"{path.name[:end]}.xml")).is_file():
                return label_columns.mulan_labels(str(xml)), str(xml)
        if (option := _MEKA.search(piece.original.declarations.relation)) and int(option[1]):
            count = int(option[1])
            names = header.names[:count] if count > 0 else header.names[count:]
            return list(names), f"-C {count} in the relation's name"
        return None

    def write_header(self, piece: Piece, added: Sequence[Added]) -> str:
        """Returns the declarations, with more attributes."""
        lines = list(piece.original.declarations.lines)
        for name, values, numeric in added:
            kind = "numeric" if numeric else "string"
            if values:
                kind = "{" + ",".join(_quoted(value or "0") for value in values) + "}"
            lines.append(f"@attribute {_quoted(name)} {kind}")
        return "\n".join([*lines, "@data", ""])

    def write_rows(self, piece: Piece, added: Sequence[Sequence[str]]) -> str:
        """Returns each row, dense or sparse as it was, with more values."""
        width, lines = len(piece.sheet.header.names), []
        for text, cells in zip(piece.original.lines, added, strict=True):
            values = [_quoted(cell) if cell else "?" for cell in cells]
            if text.endswith("}"):
                start = text[:-1].rstrip()
                pairs = ",".join(f"{column} {value}" for column, value in enumerate(values, width))
                lines.append(f"{start}{'' if start.endswith('{') else ','}{pairs}}}\n")
            else:
                lines.append(",".join([text, *values]) + "\n")
        return "".join(lines)


def _values(text: str, place: Place) -> Any:
    """Returns a list of values, or a dict of them if the text is a sparse row."""
    import arff

    # `arff.load` is no use here: it cuts the decimals off integer attributes, knows no dates, and
    # takes exponential time over a mistyped list of nominal values.
    try:
        values = arff._parse_values(text)
    except Exception:  # It lets the errors of several other modules through.
        raise place.error(f"cannot read {shown(text)}; check its commas and quotes") from None
    if isinstance(values, dict):
        return {column: "?" if value is None else value for column, value in values.items()}
    return ["?" if value is None else value for value in values]


def _quoted(text: str) -> str:
    import arff

    quoted = arff.encode_string(text)
    return f"'{text}'" if quoted == text and re.search(r"[{}?]", text) else quoted


def _declarations(source: Source, lines: Iterator[tuple[int, str]]) -> _Declarations:
    names: list[str] = []
    numeric: list[bool] = []
    nominal: dict[int, list[str]] = {}
    kept: list[str] = []
    relation, place = "", source.at(1)
    for number, line in lines:
        text, place = line.strip(), source.at(number)
        if names and text.lower().startswith("@data"):
            return _Declarations(Header(place, names, numeric), relation, nominal, kept)
        kept.append(line)
        if text.lower().startswith("@relation"):
            relation = text
        elif match := _ATTRIBUTE.match(text):
            name, listed, is_number = match.groups()
            if listed is not None:
                if isinstance(values := _values(listed.strip() or "?", place), dict):
                    raise place.error("the attribute's values are in two pairs of braces")
                nominal[len(names)] = values
                is_number = sorted(values) == ["0", "1"]
            names.append(_values(name, place)[0] if name[0] in "'\"" else name)
            numeric.append(bool(is_number))
        elif text and not text.startswith("%"):
            raise place.error(f"expected @attribute with a name and a type, found {shown(text)}")
    raise place.error("the file ends before @data")


def _rows(
    source: Source, lines: Iterator[tuple[int, str]], declared: _Declarations
) -> Iterator[tuple[int, Any, str]]:
    """Yields each row's line number, its values, and its text after any comments above it."""
    names, comments = declared.header.names, ""
    allowed = {column: {"?", *values} for column, values in declared.nominal.items()}
    for number, line in lines:
        if (text := line.strip()).startswith("%"):
            comments += line + "\n"
        elif text:
            place = source.at(number)
            values = _values(text, place)
            sparse = isinstance(values, dict)
            found = max(len(names), max(values, default=0) + 1) if sparse else len(values)
            if found != len(names):
                raise place.error(f"expected {len(names)} values, found {found}")
            for column in values if sparse else allowed:
                if column in allowed and values[column] not in allowed[column]:
                    raise place.error(
                        f"{shown(values[column])} is not a declared value of {shown(names[column])}"
                    )
            yield number, values, comments + text
            comments = ""


def _as_sparse(rows: Sequence[Any], declared: _Declarations) -> tuple[dict[int, str], ...]:
    """Returns dicts that leave out no 1, which a row may do for an attribute declared {1,0}."""
    ones = {column: "1" for column, values in declared.nominal.items() if values == ["1", "0"]}
    return tuple(ones | (row if isinstance(row, dict) else dict(enumerate(row))) for row in rows)
