"""Splits a prediction into decisions, each of which sets a label against its likeliest rival."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class Decision(NamedTuple):
    """A choice about the tokens from `start` up to `end`. None stands for no label.

    The label leads its rival by `(potentials[sites] * signs).sum()`.
    """

    start: int
    end: int
    label: Any
    rival: Any
    sites: np.ndarray
    signs: np.ndarray  # [sites, columns]


def by_site(scored: Any, tokens: int) -> Iterator[Decision]:
    """Yields the decisions about one input, whose output picks columns at each site."""
    task, (sites, width) = scored.task, scored.potentials.sites.shape
    (starts, ends), names = task.site_bounds(tokens, sites), [*task.column_names, None]
    for site, column, rival in _picks(scored):
        signs = np.zeros((1, width + 1))  # The last stands for no label.
        signs[0, [column, rival]] = 1, -1
        bounds = int(starts[site]), int(ends[site])
        yield Decision(*bounds, names[column], names[rival], np.array([site]), signs[:, :-1])


def _picks(scored: Any) -> Iterator[tuple[int, int, int]]:
    """Yields each site with its predicted column and the likeliest other one, or -1 for none."""
    task, potentials = scored.task, scored.biased
    marginals = potentials.marginals(scored.temperature)
    if getattr(task, "is_classes", False):
        columns = scored.best().argmax(axis=1)
    elif potentials.structure.layout.one_site:  # Each label that is on, and the nearest miss.
        on = scored.best()[0] > 0
        yield from ((0, label, -1) for label in np.flatnonzero(on).tolist())
        yield from [(0, -1, int(np.where(on, -1, marginals[0]).argmax()))] * (not on.all())
        return
    else:
        columns = potentials.best()
    has_gaps, width = getattr(potentials.structure, "has_gaps", False), marginals.shape[1]
    for site in np.flatnonzero((columns >= 0) & (columns < width)).tolist():
        others = np.append(marginals[site], has_gaps - marginals[site].sum())
        others[columns[site]] = -np.inf
        yield site, int(columns[site]), -1 if others.argmax() == width else int(others.argmax())
