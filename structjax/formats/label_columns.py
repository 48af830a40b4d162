"""The label columns of a table: which they are, and how their cells are read and written."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from xml.etree import ElementTree

from structjax.formats import answers, numbers
from structjax.formats.sheets import Sheet, counted, loose
from structjax.formats.sources import Place, read_text, shown

LABEL_NAME = re.compile(r"labels?|tags?|targets?|classes")
_SERIES_NAME = re.compile(r"(label|tag|target|class)(\d+|[_ .:-].+)")
_LIKELY_NAME = re.compile(r"class|category|categories|y")
_SEPARATOR = re.compile(r"[,;|] ?")


@dataclasses.dataclass(frozen=True)
class LabelColumn:
    """A column that says yes or no to one label, or that lists tags.

    Attributes:
      name: In the header.
      label: The one label of a yes/no column. None for a column of tags.
      words: How a yes/no column writes no and yes.
      separator: What a column of tags writes between them.
      prefix: What makes a tag a label, so that two columns can have the same tag.
    """

    name: str
    label: str | None = None
    words: Sequence[str] = ("0", "1")
    separator: str = ","
    prefix: str = ""

    def read(self, sheet: Sheet) -> list[list[str]]:
        """Returns the labels that are on in each row."""
        if sheet.header.find(self.name) is None:
            raise sheet.header.place.error(f"there is no column {shown(self.name)} of gold labels")
        cells = sheet.cells(self.name)
        distinct = dict.fromkeys(cells)
        # A blank means no only in a column that has no other way to say so.
        says_no = self.words[0] or any(cell and numbers.truth(cell) is False for cell in distinct)
        labels = {}
        for cell in distinct:
            try:
                labels[cell] = self._labels_in(cell, blank_is_no=not says_no)
            except ValueError as error:
                raise sheet.at(cells.index(cell)).error(error) from None
        return [labels[cell] for cell in cells]

    def write(self, on: Collection[str], others: Collection[str]) -> str:
        """Returns the cell for labels that are on, of which yes/no columns hold the `others`."""
        if self.label is not None:
            return self.words[self.label in on]
        own = (label for label in on if label.startswith(self.prefix) and label not in others)
        return self.separator.join(label.removeprefix(self.prefix) for label in own)

    def _labels_in(self, cell: str, *, blank_is_no: bool) -> list[str]:
        if cell == "?" or (self.label is not None and not cell and not blank_is_no):
            raise ValueError(f"the gold label {shown(self.name)} is missing")
        if self.label is None:
            return [self.prefix + tag for tag in split_tags(cell)]
        if (is_on := numbers.truth(cell)) is None:
            raise ValueError(
                f"{shown(cell)} in the label column {shown(self.name)} is not yes or no"
            )
        return [self.label] if is_on else []


class Gold(NamedTuple):
    """What label columns hold, as `Examples` has it."""

    columns: dict[str, list[str]]  # The labels of each.
    rows: list[list[str]]  # The labels that are on in each.


def read(sheets: Sequence[Sheet], columns: Sequence[LabelColumn]) -> Gold:
    """Returns the gold labels of all rows."""
    gold = Gold({}, [[] for sheet in sheets for _ in sheet.rows])
    for column in columns:
        cells = [on for sheet in sheets for on in column.read(sheet)]
        tags = answers.in_order(list(itertools.chain.from_iterable(cells)))
        gold.columns[column.name] = tags if column.label is None else [column.label]
        for row, on in zip(gold.rows, cells, strict=True):
            row += on
    return gold


def describe(sheets: Sequence[Sheet], names: Sequence[str]) -> list[LabelColumn]:
    """Returns how the columns of these names hold their labels."""
    columns = []
    for name in names:
        counts = counted(sheets, name)
        if words := _yes_no_words(counts):
            columns.append(LabelColumn(name, name, words))
        else:
            separators = collections.Counter(_SEPARATOR.findall("\n".join(counts)))
            separator = max(separators, key=separators.__getitem__, default=",")
            prefix = f"{name}=" if len(names) > 1 else ""
            columns.append(LabelColumn(name, separator=separator, prefix=prefix))
    return columns


def guess(sheets: Sequence[Sheet], names: Sequence[str]) -> list[str]:
    """Returns which of these columns seem to hold the labels, or none if that is unclear."""
    if sure := [name for name in names if LABEL_NAME.fullmatch(loose(name))]:
        return sure if len(sure) == 1 else []
    spellings = {name: _yes_no_words(counted(sheets, name)) for name in names}
    series = [name for name in names if _SERIES_NAME.fullmatch(loose(name)) and spellings[name]]
    if len(series) > 1:
        return series
    likely = [name for name in names if _LIKELY_NAME.fullmatch(loose(name))]
    # A feature in 0 and 1 may well stand next to labels in words.
    in_digits = {name: words[1][0] in "+1" for name, words in spellings.items() if words}
    runs = [list(run) for kind, run in itertools.groupby(names, in_digits.get) if kind is not None]
    runs = [run for run in runs if len(run) < len(sheets[0].header.names)]
    if runs and runs[-1][-1] == names[-1] and names[-1] not in likely:
        return runs[-1]
    for name in [*likely, *names[-1:]]:
        if (name in likely or not spellings[name]) and _holds_classes(counted(sheets, name)):
            return [name]
    return runs[0] if len(runs) == 1 else []


def matched(
    sheets: Sequence[Sheet], columns: list[LabelColumn], known: Sequence[str]
) -> list[LabelColumn]:
    """Returns the columns as they hold the labels of a model fitted in Python, if they do."""
    if len(columns) == len(known):
        if all(column.label in known for column in columns):
            return columns
        if all(c.label or set(counted(sheets, c.name)) <= {"", "?"} for c in columns):
            pairs = zip(columns, known, strict=True)
            return [dataclasses.replace(column, label=label) for column, label in pairs]
    if len(columns) == 1:
        tags = {tag for cell in counted(sheets, columns[0].name) for tag in split_tags(cell)}
        if tags & set(known) or tags <= {"?"}:
            return [dataclasses.replace(columns[0], label=None)]
    return []


def mulan_labels(path: str) -> list[str]:
    """Returns the labels that one of Mulan's XML files names."""
    try:
        root = ElementTree.fromstring(read_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise Place(path, error.position[0]).error(f"this is not XML: {error}") from None
    if names := [label.attrib["name"] for label in root.iterfind(".//{*}label[@name]")]:
        return names
    raise ValueError(f"{path} names no label")


def split_tags(cell: str) -> list[str]:
    """Returns the tags that a cell lists."""
    if cell.startswith("[") and cell.endswith("]"):  # A list, as pandas writes one.
        cell = re.sub(r"""^\[['"]?|['"]?\]$|['"], ?['"]""", ",", cell)
    return list(dict.fromkeys(filter(None, map(str.strip, _SEPARATOR.split(cell)))))


def _yes_no_words(counts: collections.Counter[str]) -> tuple[str, str] | None:
    """Returns the usual words for no and yes, if that is what a column holds.

    A rare slip does not make it a column of classes, so that reading it names the slip.
    """
    said = [cell for cell in counts if numbers.truth(cell) is not None]
    slips = [cell for cell in counts.keys() - said if not numbers.is_missing(cell)]
    if not numbers.is_yes_no(said) or any(map(numbers.any_quantity, slips)):
        return None
    if slips and (len(said) < 2 or sum(counts[cell] for cell in slips) > counts.total() // 50):
        return None
    usual = {numbers.truth(cell): cell for cell in sorted(said, key=counts.__getitem__) if cell}
    if True not in usual:
        pairs = numbers.OPPOSITES.items()
        return usual[False], next((yes for yes, no in pairs if no == usual[False].lower()), "ja")
    unsaid = "" if "" in counts else numbers.OPPOSITES[usual[True].lower()]
    return usual.get(False, unsaid), usual[True]


def _holds_classes(counts: Mapping[str, int]) -> bool:
    """Returns whether a column has a few short values, unlike measurements, ids and free text."""
    rows = sum(counts.values())
    tags = {tag for cell in counts for tag in split_tags(cell)}
    quantities = list(filter(None, map(numbers.any_quantity, counts)))
    if len(quantities) > len(counts) / 2 and (len(tags) > 30 or any(v % 1 for v, _ in quantities)):
        return False
    words = sum(len(tag.split()) for tag in tags)
    repeats = len(tags) <= rows / 2 or len(tags) < min(rows, 10) or words == len(tags) < 4
    return len(tags) > 1 and repeats and words <= 4 * len(tags)
