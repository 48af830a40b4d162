"""Defines a scorer: the function from a site's input to its potentials."""

from typing import TYPE_CHECKING, Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from structjax.core.kernels import Kernel
from structjax.core.matrices import HostMatrix
from structjax.core.packing.dataset import Dataset
from structjax.core.parts import Layout, Parts, Weights, weights_of
from structjax.core.protocols.sweep import Sweep
from structjax.core.pytrees import Component, undefined
from structjax.core.rows.protocol import Rows


class Scorer(Component):
    """A function from a site's input to its row of potentials, which can learn.

    To write one, subclass this, which makes it a pytree as for a `Structure`. It needs `init`,
    `potentials`, `respond` and `add`, and a `width`: the number of columns in a row of potentials,
    once `init` has been called. The rest has defaults. What it learns is held in `Weights`, so that
    it is averaged.

    Examples:
        >>> import structjax as sj
        >>> isinstance(sj.linear_scorer(), sj.Scorer)
        True
    """

    kernels: Any = ()
    """The settings that a trainer and its state must agree on."""

    if TYPE_CHECKING:  # At run time, a property would keep a subclass from setting the attribute.

        @property
        def width(self) -> int:
            """The number of columns in a row of potentials."""

    @property
    def forgets(self) -> bool:
        """Whether it may drop part of what it has learned to stay small, as under a budget."""
        return False

    @property
    def reads_inputs(self) -> bool:
        """Whether a user's kernel takes each site's input as given, with integers as integers."""
        kernels = jax.tree.leaves(self.kernels, is_leaf=lambda node: isinstance(node, Kernel))
        return any(isinstance(kernel, Kernel) and kernel.reads_inputs for kernel in kernels)

    def init(self, layout: Layout, x: Rows, capacity: int) -> "Scorer":
        """Returns the zero function of rows like `x`, with room for `capacity` of them."""
        raise undefined(self, "init")

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns the potentials of the first `length` rows, and zero for the rest."""
        raise undefined(self, "potentials")

    def respond(self, x: Rows, change: Parts, at: Array) -> Float[Array, "sites width"]:
        """Returns by how much adding `change` at `x` would move the potentials of `x` itself.

        This is `K(x, x) change`, for the scorer's kernel `K`. So its inner product with another
        change is the inner product of the two in feature space, which gives a learner its step
        size. Only the cells in which `at` is not zero need be right. One column marks whole rows.
        """
        raise undefined(self, "respond")

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple[Self, Scalar | int]:
        """Returns the scorer with a step added at the rows `x`, and how many rows found no room.

        If any row finds no room, nothing is added. A `slot` numbers the example, so that a kernel
        scorer can add to the support rows that the example already has.
        """
        raise undefined(self, "add")

    def prepare(self, data: Dataset, *, reuse: bool) -> Dataset:
        """Checks a data set on the host. With `reuse`, it may precompute what every epoch needs."""
        return data

    def suited_to(self, data: Dataset) -> "Scorer":
        """Returns the scorer with what it picks from the data before `init`, such as landmarks."""
        return self

    def open(self, data: Dataset) -> Sweep:
        """Returns the `Sweep` that trains this scorer on a whole data set."""
        return Sweep(self)

    def on_host(self, x: HostMatrix) -> np.ndarray | None:
        """Returns the potentials of all rows of a matrix, if the host is quicker at that."""
        return None

    def resized(self, capacity: int, row_size: int) -> "Scorer":
        """Returns the same function with room for `capacity` rows, on the host."""
        return self

    def with_kernels(self, kernels: Any) -> "Scorer":
        """Returns the same weights under other `kernels`."""
        return self

    def with_support(self, x: Rows) -> "Scorer":
        """Returns a kernel scorer with every row of `x` as a support row, at weight zero."""
        return self

    def squared_norm(self) -> Scalar:
        """Returns the squared length of the function in its feature space."""
        return sum(
            (jnp.square(weights.current).sum() for weights in weights_of(self)), jnp.zeros(())
        )

    def exported(self) -> tuple[Weights, HostMatrix | None]:
        """Returns the weights and any support rows, on the host, as a model file stores them."""
        raise undefined(self, "exported")

    def imported(self, layout: Layout, weights: Weights, rows: Any) -> "Scorer":
        """Undoes `exported`, in a scorer with the same settings."""
        raise undefined(self, "imported")
