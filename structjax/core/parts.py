"""Holds the parts by which an output is scored: `F(x, y) = <potentials(x), statistics(y)>`."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Scalar

from structjax.core._xla import loops, xla
from structjax.core.pytrees import pytree

_NONE: Any = np.zeros(0, np.float32)


@dataclasses.dataclass(frozen=True)
class Layout:
    """The shape of a structure's parts.

    Attributes:
        groups: How many columns each group of a site's row has. Each may have its own kernel.
        shared: How many parts ignore the input.
        one_site: Whether every example is one row of input with one output, as a label vector is.
            Otherwise an example is a matrix with a row for each site, and its output is an integer
            or a row of them for each site, with -1 as padding.

    Examples:
        >>> Layout(groups=(4, 6)).width
        10
    """

    groups: tuple[int, ...]
    shared: int = 0
    one_site: bool = True

    @property
    def width(self) -> int:
        """The number of columns in a site's row."""
        return sum(self.groups)

    def by_site(self, y: Any) -> Any:
        """Returns one example's input or output with a first axis of sites."""
        return y[None] if self.one_site else y

    def output(self, rows: Array, length: ArrayLike) -> Array:
        """Undoes `by_site`. Rows from `length` on become padding."""
        if self.one_site:
            return rows[0]
        return jnp.where(
            jnp.arange(len(rows)).reshape(-1, *[1] * (rows.ndim - 1)) < length, rows, -1
        )

    def length(self, y: Array) -> Scalar:
        """Returns how many sites of an output come before its padding."""
        if self.one_site:
            return jnp.asarray(1)
        return jnp.append(self.leading(y) < 0, True).argmax()

    @staticmethod
    def leading(rows: Any) -> Any:
        """Returns the first integer of each site's row, which is negative only in padding."""
        return rows[:, *[0] * (rows.ndim - 1)]


@pytree
class Parts:
    """One example's potentials, an output's statistics, or a difference between two of those.

    Attributes:
        sites: `[sites, width]`, the parts that look at the input. Rows from `length` on are zero.
        shared: `[shared]`, the parts that ignore it, such as transitions.
        length: How many sites the example has.

    Examples:
        >>> parts = Parts(jnp.array([[1.0, 2.0]]), jnp.array([3.0]), length=1)
        >>> float(parts.dot(parts * 2))
        28.0
    """

    sites: Float[Array, "sites width"]
    shared: Float[Array, " shared"]
    length: Int[Array, ""]

    @staticmethod
    def zeros(layout: Layout, sites: int, length: ArrayLike | None = None) -> "Parts":
        """Returns zeros for so many sites, of which `length` count, or by default all."""
        length = jnp.asarray(sites if length is None else length)
        return Parts(jnp.zeros((sites, layout.width)), jnp.zeros(layout.shared), length)

    def __add__(self, other: "Parts") -> "Parts":
        return Parts(self.sites + other.sites, self.shared + other.shared, self.length)

    def __sub__(self, other: "Parts") -> "Parts":
        return Parts(self.sites - other.sites, self.shared - other.shared, self.length)

    def __mul__(self, factor: ArrayLike) -> "Parts":
        return Parts(self.sites * factor, self.shared * factor, self.length)

    def dot(self, other: "Parts") -> Scalar:
        """Returns the inner product."""
        return xla.total(self.sites * other.sites) + xla.total(self.shared * other.shared)

    def score(self, statistics: "Parts") -> Scalar:
        """Returns `dot`, where a forbidden part's minus infinity counts only if it is used."""
        sites = jnp.where(statistics.sites != 0, self.sites, 0)
        shared = jnp.where(statistics.shared != 0, self.shared, 0)
        return Parts(sites, shared, self.length).dot(statistics)

    def allowed(self) -> "Parts":
        """Returns these potentials with zero in place of a forbidden part's minus infinity."""
        sites, shared = (jnp.where(a == -jnp.inf, 0, a) for a in (self.sites, self.shared))
        return Parts(sites, shared, self.length)


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    """Weights, and what is needed to average them without touching them at every step.

    A change made after `age` examples is missing from the first `age` iterates, so the mean of
    `seen` iterates is `current - sum(age * change) / seen`.

    Examples:
        >>> late = Weights.step(jnp.array([4.0]), age=3)  # Only the fourth iterate has it.
        >>> late.averaged(4).current.tolist()
        [1.0]
    """

    current: Float[Array, "*shape"]
    lag: Float[Array, "*shape"]  # sum(age * change)

    @staticmethod
    def zeros(*shape: int) -> "Weights":
        """Returns untrained weights."""
        return Weights(jnp.zeros(shape), jnp.zeros(shape))

    @staticmethod
    def step(change: Float[Array, "*shape"], age: ArrayLike) -> "Weights":
        """Returns what to add to both fields for a `change` made after `age` examples."""
        return Weights(change, change * age)

    def averaged(self, seen: Scalar) -> "Weights":
        """Returns weights whose current value is the mean of the `seen` iterates so far."""
        return Weights(self.current - self.lag / jnp.maximum(seen, 1), jnp.zeros_like(self.lag))


def _flatten_weights(weights: Weights) -> tuple[list[Any], Any]:
    """Leaves out a vector of no weights, since checkpointers refuse an array of size zero."""
    if getattr(weights.current, "shape", None) == (0,):
        return [], False
    return [
        (jax.tree_util.GetAttrKey(name), getattr(weights, name)) for name in ("current", "lag")
    ], True


jax.tree_util.register_pytree_with_keys(
    Weights, _flatten_weights, lambda any_, fields: Weights(*fields if any_ else [_NONE] * 2)
)


def map_weights(function: Callable[[Weights], Any], tree: Any) -> Any:
    """Applies `function` to every `Weights` in a pytree, and leaves its other arrays alone."""
    return jax.tree.map(lambda n: function(n) if _is_weights(n) else n, tree, is_leaf=_is_weights)


def weights_of(tree: Any) -> list[Weights]:
    """Returns every `Weights` in a pytree."""
    return list(filter(_is_weights, jax.tree.leaves(tree, is_leaf=_is_weights)))


def _is_weights(node: Any) -> bool:
    return isinstance(node, Weights)


def changed(change: Float[Array, "sites width"]) -> Bool[Array, " sites"]:
    """Returns which sites have a row that is not all zero."""
    # XLA would compare one number at a time, and would hand a plain sum to a library.
    change = lax.stop_gradient(change)
    return lax.reduce(change, np.zeros((), change.dtype), lambda a, b: abs(a) + abs(b), (1,)) != 0


def changed_sites(change: Float[Array, "sites width"]) -> tuple[Int[Array, " sites"], Scalar]:
    """Returns the sites that `change` touches, in order, and how many they are.

    Under `vmap` these are the sites touched anywhere in the batch, so that a grid of settings
    shares its loops and its kernel values.
    """
    touched = xla.batch_max(changed(change))
    if len(touched) == 1:
        return jnp.zeros(1, jnp.int32), touched.sum()

    def note(site: Scalar, carry: tuple[Array, Scalar]) -> tuple[Array, Scalar]:
        sites, count = carry
        return xla.put(sites, count, site), count + xla.take(touched, site)

    # `jnp.flatnonzero` would need a scatter, which keeps the loop around it from being one call.
    start = jnp.zeros(len(touched), jnp.int32), jnp.zeros((), jnp.int32)
    return loops.loop(jnp.where(touched, 1 + jnp.arange(len(touched)), 0).max(), note, start)
