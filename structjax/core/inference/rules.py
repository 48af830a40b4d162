"""States the rules that label vectors keep: exclusive groups, implications, and at least one."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from structjax.core.matrices import whole


@dataclasses.dataclass(frozen=True)
class Rules:
    """Which label vectors are outputs. `checked_rules` builds them.

    The implications form a forest, and a group holds only roots of it. Without those limits, even
    to find an output would be NP-hard.

    Attributes:
        exclusive: Disjoint groups of labels, in each of which exactly one is on.
        implies: Pairs of a child and its parent, which is on if the child is. Each label comes
            before its children.
        nonempty: Whether some label must be on. It is False where a group ensures that.
    """

    exclusive: tuple[tuple[int, ...], ...] = ()
    implies: tuple[tuple[int, int], ...] = ()
    nonempty: bool = False

    def __bool__(self) -> bool:
        return bool(self.exclusive or self.implies or self.nonempty)

    @functools.cached_property
    def children(self) -> np.ndarray:
        """The labels that imply another, from the top down."""
        return np.array([child for child, _ in self.implies], np.int32)

    @functools.cached_property
    def parents(self) -> np.ndarray:
        """The label that each of `children` implies."""
        return np.array([parent for _, parent in self.implies], np.int32)

    @functools.cached_property
    def members(self) -> np.ndarray:
        """The labels of each group, as the rows of a matrix that is padded with -1."""
        width = max(map(len, self.exclusive), default=1)
        rows = [group + (-1,) * (width - len(group)) for group in self.exclusive]
        return np.array(rows, np.int32).reshape(-1, width)

    def places(self, num_labels: int) -> np.ndarray:
        """Returns where each label stands in `members.ravel()`, or -1 if it is in no group."""
        places = np.full(num_labels + 1, -1, np.int32)
        places[self.members.ravel()] = np.arange(self.members.size)
        return places[:-1]

    def is_root(self, num_labels: int) -> np.ndarray:
        """Returns which labels imply no other."""
        return ~np.isin(np.arange(num_labels), self.children)

    def allows(self, y: Any) -> Any:
        """Returns which vectors along the last axis of a NumPy or JAX array keep all rules."""
        orphans, wrong_groups, is_empty = self._breaches(y)
        return ~(orphans.any(axis=-1) | wrong_groups.any(axis=-1) | is_empty)

    def check(self, y: np.ndarray) -> None:
        """Raises, and names a row of the matrix and the rule that it breaks."""
        orphans, wrong_groups, is_empty = self._breaches(y)
        for row, pair in np.argwhere(orphans)[:1]:
            child, parent = self.implies[pair]
            raise ValueError(f"y[{row}] has label {child} without label {parent}, which it implies")
        for row, group in np.argwhere(wrong_groups)[:1]:
            raise ValueError(f"y[{row}] must have exactly one of labels {self.exclusive[group]}")
        for row in np.flatnonzero(is_empty)[:1]:
            raise ValueError(f"y[{row}] has no label, which nonempty rules out")

    def _breaches(self, y: Any) -> tuple[Any, Any, Any]:
        """Returns which implications and which groups are broken, and whether `nonempty` is."""
        on = y != 0
        return (
            on[..., self.children] & ~on[..., self.parents],
            (on[..., self.members] & (self.members >= 0)).sum(axis=-1) != 1,
            ~on.any(axis=-1) & self.nonempty,
        )


NO_RULES = Rules()


def checked_rules(
    num_labels: int,
    exclusive: Iterable[Iterable[int]] = (),
    implies: Mapping[int, int] | None = None,
    nonempty: bool = False,
) -> Rules:
    """Returns the rules that `label_vector` takes, or raises and names the label at fault."""

    def label(argument: str, value: Any) -> int:
        if whole(f"a label in {argument}", value, least=0) >= num_labels:
            raise ValueError(f"a label in {argument} must be below {num_labels}, got {value}")
        return int(value)

    if not isinstance(implies, Mapping | None):
        raise TypeError(f"implies must be a dict from a label to its parent, got {implies!r}")
    parents = {label("implies", a): label("implies", b) for a, b in (implies or {}).items()}
    groups = tuple(tuple(sorted(label("exclusive", i) for i in group)) for group in exclusive)
    if () in groups:
        raise ValueError("a group in exclusive has no label")
    for member, count in collections.Counter(i for group in groups for i in group).items():
        if count > 1:
            raise ValueError(f"label {member} is in exclusive twice: groups must not overlap")
        if member in parents:
            raise ValueError(f"label {member} is in an exclusive group, so it cannot imply another")
    return Rules(groups, _from_the_top(parents), bool(nonempty) and not groups)


def check_binary(y: np.ndarray, name: str = "y") -> None:
    """Raises, and names a cell of the matrix that is not 0 or 1."""
    for row, label in np.argwhere((y != 0) & (y != 1))[:1]:
        raise ValueError(f"{name}[{row}, {label}] is {y.item(row, label)!r}: labels must be 0 or 1")


def set_keys(y: np.ndarray) -> np.ndarray:
    """Returns each row of a 0/1 matrix as one value, which NumPy can sort and compare quickly."""
    packed = np.ascontiguousarray(np.packbits(y != 0, axis=1))
    return packed.view(f"V{packed.shape[1]}")[:, 0]


def _from_the_top(parents: Mapping[int, int]) -> tuple[tuple[int, int], ...]:
    """Returns the pairs of child and parent in breadth-first order."""
    children = collections.defaultdict(list)
    for child in sorted(parents):
        children[parents[child]].append(child)
    reached = sorted(children.keys() - parents.keys())
    for parent in reached:  # The list grows as it is read.
        reached.extend(children[parent])
    for stray in sorted(parents.keys() - set(reached))[:1]:
        raise ValueError(f"the parents of label {stray} lead into a cycle")
    return tuple((child, parents[child]) for child in reached if child in parents)
