"""Defines a learner: the rule for how one example changes the model."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from jaxtyping import Array, Scalar

from structjax.core.parts import Parts
from structjax.core.protocols.structure import Structure
from structjax.core.pytrees import Component, undefined


class Memory(NamedTuple):
    """What a learner keeps of one example between visits. It is all zeros before the first."""

    example: Any
    sites: Any  # Its leaves have a row for each site.


class Visit(NamedTuple):
    """All that a learner sees of one example. It never sees the input.

    Attributes:
        structure: The kind of output, at the example's context if it has one.
        potentials: The example's, under the current model.
        gold: The right output.
        weight: How much the example counts.
        memory: What the learner kept at its last visit, if it keeps anything.
        respond: `respond(d, e.sites).dot(e)` is the inner product, in feature space, of two
            differences of statistics `d` and `e`.
        allowed: The mask of partial gold, if there is one. Then `gold` is the best output that it
            allows, and the structure charges nothing for its parts.

    Examples:
        >>> import jax.numpy as jnp
        >>> import structjax as sj
        >>> labels = sj.label_vector(1)
        >>> nothing = labels.statistics(jnp.array([0]))
        >>> visit = Visit(labels, nothing, jnp.array([1]), 1.0, None, lambda change, at: change)
        >>> float(sj.pa().step(visit).loss)
        1.0
    """

    structure: Structure
    potentials: Parts
    gold: Array
    weight: Scalar | float
    memory: Any
    respond: Callable[[Parts, Array], Parts]
    allowed: Array | None = None


class Step(NamedTuple):
    """A learner's answer to a `Visit`.

    Attributes:
        change: The statistics to add to the model.
        loss: That of the example, before the change.
        memory: What to keep of the example until its next visit.

    Examples:
        >>> import jax.numpy as jnp
        >>> import structjax as sj
        >>> gold, rival = (sj.label_vector(1).statistics(jnp.array([y])) for y in (1, 0))
        >>> Step((gold - rival) * 0.5, loss=1.0).change.sites.tolist()
        [[0.5]]
    """

    change: Parts
    loss: Scalar
    memory: Memory | None = None


class Batch(NamedTuple):
    """The steps of some examples, added up for a learner's `transform`.

    Attributes:
        direction: The sum of their changes, in the shapes of the model's weights.
        loss: The sum of their losses.
        size: How many they are.
        examples: How many the whole data set has, or 0 if that is not known.

    Examples:
        >>> import jax.numpy as jnp
        >>> batch = Batch([jnp.array([3.0])], loss=2.0, size=2, examples=100)
        >>> [(change / batch.size).tolist() for change in batch.direction]
        [[1.5]]
    """

    direction: list[Array]
    loss: Scalar
    size: Scalar
    examples: Scalar


class Terms(NamedTuple):
    """What one example contributes to a primal and its dual."""

    squared_norm: Scalar  # Over all examples, this adds up to |w|^2.
    gain: Scalar  # To the dual, apart from its term -|w|^2 / 2.
    penalty: Scalar  # To the primal, apart from its term |w|^2 / 2.
    scale: Scalar  # The multiple of w that meets its constraints: 1 where there is slack.


class Learner(Component):
    """A rule for how to change the model after one example.

    To write one, subclass this, which makes it a pytree as for a `Structure`. It needs only `step`.
    One that also defines `transform` keeps a state of its own, as an optimizer does. One that
    defines `memory` keeps something of each example, as an SVM does.

    Examples:
        >>> import structjax as sj
        >>> sj.pa1().averages, sj.svm_l1().averages
        (True, False)
    """

    averages: ClassVar[bool] = True
    """Whether the mean of its iterates is a better model than the last."""
    epochs: ClassVar[int] = 10
    """How many passes `fit` makes at most, unless it is told otherwise."""
    measure: ClassVar[Callable[..., Terms] | None] = None
    """A method from a `Visit` to its `Terms`. With one, `fit` stops when the gap has closed."""

    transform: ClassVar[Any] = None
    """A method `(batch, state, weights) -> (updates, state)`, much as an optax optimizer has.

    With one, the changes of `step` are not added to the model. They make up a `Batch`, and the
    method returns what to add to each of the model's weights, and the learner's new state.
    """
    batch_size: int | None = 1
    """How many examples make a `Batch`."""
    needs_examples: ClassVar[bool] = False
    """Whether `transform` reads `batch.examples`, as it does to share a penalty out."""
    full_batch: bool = False
    """Whether it needs the loss of all the data at once, as L-BFGS does. See `descend`."""

    @property
    def remembers(self) -> bool:
        """Whether it defines `memory`."""
        return type(self).memory is not Learner.memory

    @property
    def schedule(self) -> str:
        """The name of its schedule, which says when its changes reach the model."""
        if self.transform is not None:
            return "full_batch" if self.full_batch else "minibatch"
        return "dual" if self.remembers else "online"

    def step(self, visit: Visit) -> Step:
        """Returns what to add to the model."""
        raise undefined(self, "step")

    def init(self, weights: list[Array]) -> Any:
        """Returns the first state for `transform`, given the model's weights."""
        return None

    def descend(
        self, objective: Callable[[Any], tuple[Scalar, Scalar]], state: Any, weights: list[Array]
    ) -> tuple[Any, Any, Scalar, Scalar]:
        """Takes one step on the full batch, where `objective` gives the loss and `|w|^2`.

        It returns the updates, its new state, and what it minimises before the step and after it.
        """
        raise undefined(self, "descend")

    def memory(self, structure: Structure, gold: Array) -> Memory | None:
        """Returns its memory of an example that it has not seen, or None if it keeps none."""
        return None
