"""Finds the rules that the training labels keep beyond chance: implications, and few sets."""

import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import scipy

from structjax.app.tasks.labels.hierarchy import spelled_out
from structjax.core.inference.rules import set_keys

if TYPE_CHECKING:
    from structjax.app.tasks.labels.task import LabelTask

TELLING = 100  # Rows. Fewer say too little about the outputs that they lack.

_LEAST_CHILD_ROWS = 30  # With no exception in so many, under a tenth of new rows should be one.
_CHANCE = 0.01  # That independent labels would show any implication.
_NEW_SETS = 0.02  # The share of new rows that may be out of reach.
_MISSING_ROWS = 10  # So many rows would have other sets, if labels were independent.


def admitting(task: "LabelTask", y: np.ndarray) -> "LabelTask":
    """Returns the task whose training structure has all of these outputs."""
    if task.is_classes:
        return task
    sets = task.sets
    if sets is not None:
        sets = _extended_sets(sets, y, always=task.one_path)
    has_empty_rows = task.has_empty_rows or (task.nonempty and not y.any(axis=1).all())
    return dataclasses.replace(
        task,
        exclusive=one_on_in_each(task.exclusive, y),
        implies=tuple((a, b) for a, b in task.implies if (y[:, a] <= y[:, b]).all()),
        sets=None if has_empty_rows else sets,
        has_empty_rows=has_empty_rows,
    )


def with_found_rules(task: "LabelTask", y: np.ndarray, *, with_empty_set: bool) -> "LabelTask":
    """Adds the implications that the rows show, and their sets if no others are to come."""
    is_grouped = task.rules.places(len(task.labels)) >= 0
    if not task.hierarchy and (paths := spelled_out(task.labels, y)):
        task = task.within(paths)
    if not task.hierarchy:
        task = dataclasses.replace(task, implies=_implications(y, is_grouped))
    # With one path in each row, a new set would need a label that the model does not have.
    are_paths = task.hierarchy and (task.most_specific(y).sum(axis=1) == 1).all()
    if task.has_empty_rows or not (are_paths or _are_few_sets(y)):
        return task
    if with_empty_set and not task.exclusive:
        y = np.vstack([y, np.zeros_like(y[0])])
    return dataclasses.replace(task, sets=_distinct(y))


def one_on_in_each(runs: Iterable[tuple[int, int]], y: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Returns the runs of labels of which every row has exactly one."""
    return tuple(run for run in runs if (y[:, slice(*run)].sum(axis=1) == 1).all())


def _implications(y: np.ndarray, is_grouped: np.ndarray) -> tuple[tuple[int, int], ...]:
    """Returns pairs of a label and the rarest other that all its rows have. They form a forest.

    Labels that are in an exclusive group get no parent, since the search cannot keep both rules.
    """
    on, counts = scipy.sparse.csr_array(y, dtype=np.int64), y.sum(axis=0)
    together = (on.T @ on).tocoo()
    child, parent = together.coords
    rank = np.argsort(np.argsort(counts, kind="stable"))  # A parent outranks its child.
    by_chance = (counts[parent] / len(y)) ** counts[child] * len(counts) ** 2
    holds = (together.data == counts[child]) & (rank[parent] > rank[child]) & ~is_grouped[child]
    found = np.flatnonzero(holds & (counts[child] >= _LEAST_CHILD_ROWS) & (by_chance < _CHANCE))
    rarest_last = found[np.argsort(-rank[parent[found]])]
    parents = dict(zip(child[rarest_last].tolist(), parent[rarest_last].tolist(), strict=True))
    return tuple(sorted(parents.items()))


def _are_few_sets(y: np.ndarray) -> bool:
    """Returns whether new rows will nearly always have a set of labels that these have.

    The share of rows whose set occurs once estimates the chance of a new set (Good 1953). Having
    seen nearly all sets that independent labels would make is no rule, and does not count.
    """
    _, first_rows, counts = np.unique(set_keys(y), return_index=True, return_counts=True)
    if np.count_nonzero(counts == 1) + 1 > _NEW_SETS * len(y):
        return False
    shares = y.mean(axis=0)
    seen = np.where(y[first_rows], shares, 1 - shares).prod(axis=1).sum()
    return bool(len(y) * (1 - seen) >= _MISSING_ROWS)


def _distinct(y: np.ndarray) -> np.ndarray:
    """Returns each of the rows once."""
    return y[np.unique(set_keys(y), return_index=True)[1]].astype(bool)


def _extended_sets(sets: np.ndarray, y: np.ndarray, *, always: bool) -> np.ndarray | None:
    """Returns the sets with those of further rows, or None if these show new sets to be common."""
    new = np.count_nonzero(~np.isin(set_keys(y), set_keys(sets)))
    if not new:
        return sets
    are_rare = new <= _NEW_SETS * max(len(y), TELLING)
    return _distinct(np.vstack([sets, y])) if always or are_rare else None
