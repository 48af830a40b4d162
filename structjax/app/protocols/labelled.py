"""Users' examples, in the forms of their task."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from structjax.app.data.examples import Notice, Table
from structjax.core.matrices import checked_weights


class Labelled(NamedTuple):
    """Inputs with their outputs."""

    inputs: Any
    outputs: Any
    weights: Any = None


def take(items: Any, index: np.ndarray) -> Any:
    """Returns some of the inputs or outputs of any task. A class may define `examples_at`."""
    if hasattr(items, "examples_at"):
        return items.examples_at(index)
    if isinstance(items, Table):
        strings = {name: take(cells, index) for name, cells in items.strings.items()}
        return Table(len(index), items.numbers[index], items.number_names, strings)
    return [items[i] for i in index] if isinstance(items, Sequence) else items[index]


def without_long(data: Labelled, short: np.ndarray, limit: int, notice: Notice) -> Labelled:
    """Returns the sentences with a weight of zero for those that are not `short`, and says so."""
    if short.all():
        return data
    notice(
        f"Leaving out {(~short).sum()} of the sentences, which pass the limit of {limit} tokens."
    )
    return data._replace(weights=checked_weights(data.weights, len(short), or_zero=True) * short)
