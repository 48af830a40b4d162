"""Holds inputs that are several named views of the same sites, each dense or sparse."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool

from structjax.core.pytrees import pytree
from structjax.core.rows.protocol import Rows


@dataclasses.dataclass(frozen=True)
class ViewMatrices:
    """A matrix on the host for each view. Together they act as one, side by side."""

    parts: dict[str, Any]

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows, and of the columns of all views."""
        shapes = [part.shape for part in self.parts.values()]
        return shapes[0][0], sum(math.prod(shape[1:]) for shape in shapes)

    def __getitem__(self, rows: Any) -> "ViewMatrices":
        return ViewMatrices({name: part[rows] for name, part in self.parts.items()})


@pytree
class Views(Rows):
    """Rows for each view. To a kernel that names no view, they are one row, side by side."""

    parts: dict[str, Rows]

    def __len__(self) -> int:
        return len(self._first_view)

    @property
    def views(self) -> dict[str, Rows]:
        """The rows of each view by name."""
        return self.parts

    @property
    def first(self) -> Array | None:
        """Where the rows stand in their data set, if they are a window of it."""
        return self._first_view.first

    @property
    def squared_norms(self) -> Any:
        """The squared length of each row."""
        return sum(part.squared_norms for part in self.parts.values())

    @property
    def num_features(self) -> int:
        """The number of columns in all views."""
        return sum(part.num_features for part in self.parts.values())

    @property
    def row_size(self) -> int:
        """The most entries that a row of a sparse view holds."""
        return max((p.row_size for p in self.parts.values() if p.is_sparse), default=1)

    @property
    def tile(self) -> int:
        """How many rows to call `dot_with` on at a time."""
        return min(part.tile for part in self.parts.values())

    def take(self, index: Array) -> "Views":
        """Returns the rows at `index`."""
        return Views(self._each(lambda part: part.take(index)))

    def window(self, start: Array, size: int) -> "Views":
        """Returns `size` rows from `start` on."""
        return Views(self._each(lambda part: part.window(start, size)))

    def blank(self, size: int, row_size: int = 1) -> "Views":
        """Returns `size` empty rows with room for rows like these."""
        row_size = max(row_size, self.row_size)
        return Views(self._each(lambda part: part.blank(size, row_size)))

    def to_dense(self) -> dict[str, Array]:
        """Returns each view as a matrix."""
        return self._each(lambda part: part.to_dense())

    def as_given(self) -> dict[str, Array]:
        """Returns each view in its own shape and type."""
        return self._each(lambda part: part.as_given())

    def to_host(self, index: Any) -> ViewMatrices:
        """Returns the rows at `index`, or that many of the first, on the host."""
        return ViewMatrices(self._each(lambda part: part.to_host(index)))

    def dot_with(self) -> Callable[["Views"], Any]:
        """Returns the function `others -> others @ self.T`."""
        dots = self._each(lambda part: part.dot_with())
        return lambda others: sum(dot(others.parts[name]) for name, dot in dots.items())

    def has_room(self, index: Array, new: "Views") -> Bool[Array, " new"]:
        """Returns whether `write` can store each row of `new` at its `index`."""
        return jnp.stack([p.has_room(index, new.parts[n]) for n, p in self.parts.items()]).all(0)

    def write(self, index: Array, new: "Views") -> "Views":
        """Returns these rows with `new` at `index`."""
        return Views({name: p.write(index, new.parts[name]) for name, p in self.parts.items()})

    @property
    def _first_view(self) -> Rows:
        return next(iter(self.parts.values()))

    def _each(self, function: Callable[[Rows], Any]) -> dict[str, Any]:
        return {name: function(part) for name, part in self.parts.items()}
