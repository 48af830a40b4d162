"""The three axes of the library, which know nothing of each other and combine freely."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Scalar

from structjax import checks
from structjax.data.padding import padded_batches
from structjax.dataset import Block, Dataset, padded_sizes
from structjax.features.inputs import Rows
from structjax.parts import Layout, Parts
from structjax.weights import Weights

_CHECKED_SITES, _CHECKED_EXAMPLES = 2**15, 1024  # At most, at a time.


@runtime_checkable
class Structure(Protocol):
    """A kind of output: its statistics, its cost, and how to search among outputs.

    To write one, subclass this as a frozen dataclass that is registered as a pytree. `exact` and
    `checked_outputs` have defaults. The other members must work under `jit` and `vmap`, on outputs
    of 32-bit integers. `check_structure` and `check_training` test them.
    """

    @property
    def layout(self) -> Layout:
        """The shape of statistics and potentials."""

    @property
    def exact(self) -> bool:
        """Whether the searches always find the maximum."""
        return True

    def statistics(self, y: Array) -> Parts:
        """Returns how often `y` uses each part."""

    def margin(self, gold: Array, y: Array) -> Scalar:
        """Returns by how much `gold` should outscore `y`: more than zero unless they are equal."""

    def best(self, potentials: Parts) -> Array:
        """Returns `argmax_y <potentials, statistics(y)>`."""

    def most_violating(self, potentials: Parts, gold: Array) -> Array:
        """Returns `argmax_y <potentials, statistics(y)> + margin(gold, y)`."""

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y`, which may hold any numbers, is an output."""

    def checked_outputs(self, y: Any, lengths: np.ndarray) -> np.ndarray:
        """Returns packed outputs as integers on the host, or raises and names a wrong one."""
        y = np.asarray(y)
        if y.shape[:1] != (lengths.sum(),) or y.dtype.kind not in "biu":
            raise ValueError(
                f"y must hold integers for each of the {lengths.sum()} rows of x, got shape "
                f"{y.shape} of {y.dtype}"
            )
        # Within an example, a negative number would pass for padding.
        int32 = np.iinfo(np.int32)
        checks.within("y", y, int32.min if self.layout.one_site else 0, int32.max)
        y = y.astype(np.int32)
        for example in invalid_examples(self, y, lengths, padded_sizes(lengths))[:1]:
            raise ValueError(f"the output of example {example} is not one of this structure")
        return y


def invalid_examples(
    structure: Structure, y: np.ndarray, lengths: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """Returns which examples' packed outputs `is_valid` refuses, once padded to their `sizes`."""

    def rows(size: int) -> int:
        return min(_CHECKED_SITES // size, _CHECKED_EXAMPLES)

    valid = np.ones(len(lengths), bool)
    for batch in padded_batches(lengths, sizes, rows):
        outputs = batch.outputs(y, one_site=structure.layout.one_site)
        valid[batch.examples] = np.asarray(_are_valid(structure, outputs))[: len(batch.examples)]
    return np.flatnonzero(~valid)


@jax.jit
def _are_valid(structure: Structure, outputs: Array) -> Array:
    return lax.map(structure.is_valid, outputs)


class Ranked(Structure, Protocol):
    """A structure that can also weigh all its outputs, where `p(y)` follows `exp F(x, y)`."""

    def nbest(self, potentials: Parts, count: int) -> tuple[Array, Float[Array, " count"]]:
        """Returns the best outputs and their scores, which are -inf where outputs run out."""

    def log_partition(self, potentials: Parts) -> Scalar:
        """Returns `log sum_y exp F(x, y)`, which is differentiable."""

    def marginals(self, potentials: Parts) -> Float[Array, "sites columns"]:
        """Returns the expected statistics of each site's first group of columns."""


class Scores(Protocol):
    """What a scorer has learned: a function from a site's input to its row of potentials."""

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""

    def averaged(self, seen: Scalar) -> Self:
        """Returns the mean of the `seen` iterates so far."""

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns the potentials of the first `length` rows, and zero for the rest."""

    def respond(
        self, x: Rows, change: Parts, at: Float[Array, "sites any"]
    ) -> Float[Array, "sites width"]:
        """Returns by how much adding `change` at `x` would move the potentials of `x` itself.

        Its inner product with another change is their inner product in feature space. Only the rows
        where `at` is not all zero need be right.
        """

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple[Self, Scalar]:
        """Adds a step at the rows `x`, all of it or none. Returns how many found no room, too."""

    def open(self, data: Dataset) -> "Sweep":
        """Returns the form of this function that trains fastest on `data`."""

    def close(self, data: Dataset, sweep: Any) -> Self:
        """Returns what a sweep has learned. If it did not start from zero, see `extended`."""

    def extended(self, closed: Any) -> Self:
        """Returns the whole function after a sweep that was opened from this one, on the host."""

    def resized(self, capacity: int, row_size: int) -> Self:
        """Returns the same function with room for `capacity` rows, on the host."""


class Sweep(Protocol):
    """`Scores` while they train on one data set, which visits every block once in each epoch."""

    def enter(self, data: Dataset, block: Block) -> "BlockSweep":
        """Prepares for the examples of one block."""


class BlockSweep(Protocol):
    """A `Sweep` within one block, which visits each of its examples once."""

    def potentials(
        self, data: Dataset, block: Block, start: Scalar, length: Scalar
    ) -> Float[Array, "sites width"]:
        """Returns the potentials of the example whose first site is `start`."""

    def respond(
        self, data: Dataset, block: Block, start: Scalar, change: Parts, at: Array
    ) -> Float[Array, "sites width"]:
        """As `Scores.respond`, for the example whose first site is `start`."""

    def add(self, data: Dataset, block: Block, start: Scalar, step: Weights) -> Self:
        """Adds a step at that example."""

    def leave(self, data: Dataset, block: Block) -> Sweep:
        """Does the work that `add` put off."""


@runtime_checkable
class Scorer(Protocol):
    """A way to turn inputs into potentials."""

    def init(self, groups: tuple[int, ...], x: Rows, capacity: int) -> Scores:
        """Returns the zero function for rows like `x`.

        Training from zero asks for no capacity, and uses the result only to `open` a sweep.
        """

    def prepare(self, data: Dataset) -> Any:
        """Returns what its `Sweep` needs to find in `data.prepared`."""


Respond: TypeAlias = Callable[[Parts, Array], Parts]


class Memory(NamedTuple):
    """What a learner keeps of one example between visits. All zeros before the first."""

    example: Any
    sites: Any  # Its leaves have a row for each site.


@runtime_checkable
class Learner(Protocol):
    """A rule for how to change the model after one example."""

    def init(self, structure: Structure, gold: Array) -> Memory | None:
        """Returns its memory of an example that it has not seen, or None if it keeps none."""

    def step(
        self,
        structure: Structure,
        potentials: Parts,
        gold: Array,
        respond: Respond,
        memory: Any,
    ) -> tuple[Parts, Scalar, Memory | None]:
        """Returns the statistics to add to the model, the hinge loss, and its new memory.

        `respond(d, e.sites).dot(e)` is the inner product of two differences in feature space.
        """


class Terms(NamedTuple):
    """What one example contributes to a primal and its dual."""

    squared_norm: Scalar  # Over all examples, this adds up to |w|^2.
    gain: Scalar  # To the dual, apart from its term -|w|^2 / 2.
    penalty: Scalar  # To the primal, apart from its term |w|^2 / 2.
    scale: Scalar  # The multiple of w that meets its constraints: 1 where there is slack.


@runtime_checkable
class DualLearner(Learner, Protocol):
    """A learner that solves an optimisation problem, and can say how near it is."""

    def weighted(self, weight: Scalar | float) -> Self:
        """Returns the learner for an example whose slack costs `weight` times as much."""

    def measure(self, structure: Structure, potentials: Parts, gold: Array, memory: Any) -> Terms:
        """Returns one example's terms, without changing the model."""
