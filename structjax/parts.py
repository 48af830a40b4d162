"""The parts that an output is scored by: `F(x, y) = <potentials(x), statistics(y)>`."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Scalar

from structjax import loops, xla
from structjax.pytrees import pytree


@dataclasses.dataclass(frozen=True)
class Layout:
    """The shape of a structure's parts.

    Attributes:
      groups: How many columns each group of a site's row has. Each group may have its own kernel.
      shared: How many parts ignore the input.
      one_site: Whether every example is one row of input with one output, as a label vector is.
        Otherwise an example is a matrix with a row for each site, and its output is an integer
        for each site, with -1 as padding.
    """

    groups: tuple[int, ...]
    shared: int = 0
    one_site: bool = True

    @property
    def width(self) -> int:
        """The number of columns in a site's row."""
        return sum(self.groups)


@pytree
class Parts:
    """One example's potentials, an output's statistics, or a difference between two of those."""

    sites: Float[Array, "sites width"]  # Rows from `length` on are zero.
    shared: Float[Array, " shared"]
    length: Int[Array, ""]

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


def changed(change: Float[Array, "sites width"]) -> Bool[Array, " sites"]:
    """Returns which sites have a row that is not all zero."""
    # XLA would compare one number at a time, and would hand a plain sum to a library.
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
