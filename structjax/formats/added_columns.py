"""Lays predictions out as further columns of a table."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from structjax.data.examples import Predictions
from structjax.formats import answers
from structjax.formats.label_columns import LabelColumn
from structjax.formats.sheets import Header


class Added(NamedTuple):
    """A column to write after a table's own."""

    name: str
    values: Sequence[str] | None  # Those that it can hold, or None if they are many.
    numeric: bool = False

    def beside(self, header: Header) -> "Added":
        """Returns this column, with a number after its name if the header has that name."""
        names = itertools.chain([self.name], (f"{self.name}_{n}" for n in itertools.count(2)))
        return self._replace(name=next(name for name in names if header.find(name) is None))


def added_columns(
    predictions: Predictions, columns: Sequence[LabelColumn], labels: Sequence[str]
) -> Iterator[tuple[Added, list[str]]]:
    """Yields each new column with its cells, given the label columns and the model's labels."""
    yes_no = {column.label for column in columns if column.label is not None}
    for column in columns:
        values = None if column.label is None else column.words
        cells = [column.write(on, yes_no) for on in predictions.best]
        yield Added(f"predicted_{column.name}", values), cells
    if predictions.confidence is not None:
        for index, label in enumerate(labels):
            cells = [answers.confidence_text(row[index]) for row in predictions.confidence]
            yield Added(f"confidence_{label}", None, numeric=True), cells
    for rank in range(predictions.asked):
        pairs = [row[rank] if rank < len(row) else None for row in predictions.nbest or ()]
        outputs = ["|".join(pair[0]) if pair else "" for pair in pairs]
        scores = [answers.score_text(pair[1]) if pair else "" for pair in pairs]
        yield Added(f"nbest_{rank + 1}", None), outputs
        yield Added(f"score_{rank + 1}", None, numeric=True), scores
