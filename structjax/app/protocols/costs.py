"""Makes the cost of a wrong output that the options ask for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from structjax.app.options import Options

if TYPE_CHECKING:
    from structjax.core.costs import Cost


def cost_of(
    options: Options,
    labels: Sequence[Any],
    aliases: Callable[[Any], list[Any]] = lambda label: [label],
    by_column: Callable[[Any], np.ndarray] | None = None,
) -> Cost:
    """Returns the cost for a task's structure.

    Args:
      options: Name the cost, and say how much a miss of each label weighs.
      labels: The task's.
      aliases: Gives the names by which `miss_weight` may mean a label, the most exact first.
      by_column: Turns one weight, or one for each label, into one for each column of the
        structure. By default the columns are the labels.
    """
    from structjax.core import costs

    name, scale, weight = options.cost, options.cost_scale, options.miss_weight
    weight = 1.0 if weight is None else weight
    if name in ("zero_one", "average"):
        return (costs.zero_one_cost if name == "zero_one" else costs.average_cost)(scale=scale)
    if isinstance(weight, dict):
        weight = in_order("miss_weight", weight, map(aliases, labels), 1.0)
    if np.ndim(weight) and len(weight) != len(labels):
        raise ValueError(
            f"miss_weight must be one number, or one for each of the {len(labels)} labels "
            f"{', '.join(map(str, labels[:20]))}; got {len(weight)}"
        )
    weights = by_column(weight) if by_column else np.broadcast_to(weight, len(labels))
    cost = costs.hamming_cost if name == "hamming" else costs.asymmetric_cost
    return cost(scale=scale, miss_weight=weights)


def in_order(
    option: str, given: Mapping[Any, float], aliases: Iterable[list[Any]], default: float
) -> list[float]:
    """Returns an option's value for each label, given the names by which it may mean each."""
    aliases = list(aliases)
    for name in set(given).difference(*aliases):
        raise ValueError(f"{option} names {name!r}, which is not a label")
    return [next((given[name] for name in names if name in given), default) for names in aliases]
