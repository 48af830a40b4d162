"""The trainer: `init`, and the pure `update(state, example) -> (state, info)`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, Scalar

from structjax import checks
from structjax.dataset import Dataset, checked_lengths, pack
from structjax.features.inputs import Input, Rows, checked_matrix, example_rows
from structjax.parts import Parts
from structjax.protocols import Learner, Scorer, Scores, Structure
from structjax.pytrees import pytree, static
from structjax.weights import Weights


class Example(NamedTuple):
    """One input with its gold output. A plain tuple `(x, y)` does as well.

    Attributes:
      x: The input.
      y: The gold output.
      slot: A number, zero or more, that names this example whenever it comes again. Its updates
        then add into its own support rows. Without a slot, every update appends new ones.
    """

    x: Input
    y: ArrayLike
    slot: ArrayLike | None = None


class Info(NamedTuple):
    """What one update did. For an epoch, the sums over its examples."""

    loss: Float[Array, ""]  # The hinge loss before the update. Not finite if the scores overflow.
    updates: Int[Array, ""]  # 1 if the model changed, else 0.
    dropped: Int[Array, ""]  # Support rows that found no room, so that the update was not made.


@pytree
class State:
    """All that a trainer has learned."""

    scores: Scores
    shared: Weights  # [shared]: potentials that ignore the input.
    seen: Int[Array, ""]  # Examples so far.


@pytree
class Trainer:
    """A structure, a scorer and a learner. See `online`."""

    structure: Structure
    scorer: Scorer
    learner: Learner
    average: bool = static()

    def init(self, x: Input, *, capacity: int = 1024) -> State:
        """Returns the untrained state.

        Args:
          x: One example's input, of which only the shape matters.
          capacity: How many support rows a kernel scorer has room for. See `grow`.
        """
        return self.init_from_rows(self._rows(x), checks.whole("capacity", capacity))

    @functools.partial(jax.jit, static_argnames="capacity")
    def init_from_rows(self, x: Rows, capacity: int) -> State:
        """Returns the untrained state for inputs that are already rows."""
        layout = self.structure.layout
        scores = self.scorer.init(layout.groups, x, capacity)
        return State(scores, Weights.zeros(layout.shared), jnp.zeros((), jnp.int32))

    @jax.jit
    def update(self, state: State, example: Example | tuple[Any, ...]) -> tuple[State, Info]:
        """Learns from one example: steps 4 to 8 of Algorithm 1 in Morita et al. (2009).

        An update whose rows do not fit in the support buffer is not made, and is counted in
        `info.dropped`. Such a state refuses to predict until `grow` has made room.
        """
        x, y, slot = Example(*example)
        y = jnp.asarray(y)
        length = jnp.asarray(1) if self.structure.layout.one_site else (y >= 0).sum()
        rows = self._rows(x, length)
        potentials = Parts(state.scores.potentials(rows, length), state.shared.current, length)
        sites, shared, info = self.step(state, potentials, rows, y)
        scores = state.scores.add(rows, sites, None if slot is None else jnp.asarray(slot))
        dropped = scores.dropped - state.scores.dropped
        made = dropped == 0
        shared = jax.tree.map(lambda old, step: old + made * step, state.shared, shared)
        return State(scores, shared, state.seen + made), Info(
            info.loss, info.updates * made, dropped
        )

    def step(
        self, state: State, potentials: Parts, x: Rows, gold: Array
    ) -> tuple[Weights, Weights, Info]:
        """Returns what to add at the example's sites, and to the shared potentials."""

        def respond(change: Parts) -> Parts:
            sites = state.scores.respond(x, change.sites, change.length)
            return dataclasses.replace(change, sites=sites)

        change, loss = self.learner.step(self.structure, potentials, gold, respond)
        updated = ((change.sites != 0).any() | (change.shared != 0).any()).astype(jnp.int32)
        info = Info(loss, updated, jnp.zeros_like(updated))
        return Weights.step(change.sites, state.seen), Weights.step(change.shared, state.seen), info

    def potentials(self, state: State, x: Input, length: ArrayLike | None = None) -> Parts:
        """Returns the potentials of one input, under the averaged model if the trainer averages.

        `length` is how many rows of `x` count, where an example has several. All by default.
        """
        check_complete(state)
        rows = self._rows(x, length)
        return self.potentials_of_rows(
            state, rows, jnp.asarray(len(rows) if length is None else length)
        )

    @jax.jit
    def potentials_of_rows(self, state: State, x: Rows, length: Scalar) -> Parts:
        """Returns the potentials of an input that is already rows."""
        scores, shared = state.scores, state.shared
        if self.average:
            scores, shared = scores.averaged(state.seen), shared.averaged(state.seen)
        return Parts(scores.potentials(x, length), shared.current, length)

    def predict(self, state: State, x: Input, length: ArrayLike | None = None) -> Array:
        """Returns `argmax_y F(x, y)` for one input. `structjax.predict` takes a whole matrix."""
        return _best(self.structure, self.potentials(state, x, length))

    def compatibility(self, state: State, x: Input, y: ArrayLike) -> Scalar:
        """Returns `F(x, y) = <potentials(x), statistics(y)>` for one input and output."""
        statistics = self.structure.statistics(jnp.asarray(y))
        return self.potentials(state, x, statistics.length).dot(statistics)

    def pack(self, x: Any, y: Any, lengths: Any = None, *, shuffle: bool = True) -> Dataset:
        """Checks examples on the host, and lays them out for `train` and `fit`.

        Args:
          x: An array, a SciPy sparse matrix or a `Sparse`, with a row for each site. A label
            vector has one site.
          y: The gold outputs, with a row for each row of `x`.
          lengths: How many consecutive rows each example has, where it may have several.
          shuffle: Whether blocks are random samples of the examples, or keep their order.
        """
        matrix = checked_matrix(x)
        if not matrix.shape[0]:
            raise ValueError("x has no rows: there is nothing to train on")
        lengths = checked_lengths(lengths, matrix.shape[0], one_site=self.structure.layout.one_site)
        data = pack(matrix, self.structure.checked_outputs(y, lengths), lengths, shuffle=shuffle)
        return dataclasses.replace(data, prepared=self.scorer.prepare(data))

    def _rows(self, x: Input, length: ArrayLike | None = None) -> Rows:
        return example_rows(x, one_site=self.structure.layout.one_site, length=length)


_best: Callable[[Structure, Parts], Array] = jax.jit(lambda structure, p: structure.best(p))


def online(
    structure: Structure, scorer: Scorer, learner: Learner, *, average: bool = True
) -> Trainer:
    """Returns the trainer that learns from one example at a time.

    Args:
      structure: The kind of output, such as `label_vector(9)`.
      scorer: `linear_scorer()` or `kernel_scorer(...)`.
      learner: `perceptron()`, `pa()`, `pa1(C)` or `pa2(C)`.
      average: Whether to predict with the mean of all iterates, rather than with the last.

    >>> import structjax as sj
    >>> x = jnp.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> y = jnp.array([[0, 1], [1, 0], [1, 0], [0, 1]])
    >>> trainer = sj.online(*sj.joint_polynomial(2), sj.pa(), average=False)
    >>> state, info = jax.lax.scan(trainer.update, trainer.init(x[0]), (x, y))
    >>> jax.vmap(trainer.predict, in_axes=(None, 0))(state, x).tolist()
    [[0, 1], [1, 0], [1, 0], [0, 1]]
    """
    for name, value, kind, example in (
        ("structure", structure, Structure, "label_vector(9)"),
        ("scorer", scorer, Scorer, "linear_scorer() or kernel_scorer(rbf())"),
        ("learner", learner, Learner, "pa1()"),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be such as {example}, got {type(value).__name__}")
    return Trainer(structure, scorer, learner, bool(average))


def grow(state: State, capacity: int, *, row_size: int = 1) -> State:
    """Returns the same model with room for `capacity` support rows. Runs on the host.

    It also clears the count of dropped rows: give those examples again.

    Args:
      state: A trainer's state. A linear one is returned as it is.
      capacity: The new number of rows, used ones included.
      row_size: Makes room for sparse rows with this many entries, if that is more than so far.
    """
    sizes = checks.whole("capacity", capacity), checks.whole("row_size", row_size)
    return dataclasses.replace(state, scores=state.scores.resized(*sizes))


def check_complete(state: State) -> None:
    """Raises if the host can see that `state` has dropped rows."""
    dropped = state.scores.dropped
    if checks.is_concrete(dropped) and (count := int(jax.device_get(dropped).max())):
        raise ValueError(
            f"the support buffer had no room for {count} rows, so some updates were not made. "
            "Give init a larger capacity, or call grow(state, capacity) and repeat the examples "
            "whose info.dropped is not zero"
        )
