"""The trainer: `init`, and the pure `update(state, example) -> (state, info)`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, Scalar

from structjax import checks, traces
from structjax.data.sample_weights import checked_weights
from structjax.dataset import Dataset, checked_lengths, pack
from structjax.features.inputs import Input, Rows, checked_matrix, example_rows
from structjax.parts import Parts, changed
from structjax.protocols import DualLearner, Learner, Memory, Scorer, Scores, Structure
from structjax.pytrees import pytree, static
from structjax.training.memory import Memories
from structjax.training.state import Info, Objective, State, check_complete
from structjax.weights import Weights


class Example(NamedTuple):
    """One input with its gold output. A plain tuple `(x, y)` does as well.

    Attributes:
      x: The input: one row for a label vector, and a row for each token of a sequence.
      y: The gold output. A sequence's may end in -1s, and those rows of `x` do not count.
      slot: A number from 0 that names this example whenever it comes again. Its updates then add
        into its own support rows, and an SVM keeps its working set. Without a slot, it counts as
        a new example each time.
    """

    x: Input
    y: ArrayLike
    slot: ArrayLike | None = None


class Step(NamedTuple):
    """What to do after one example."""

    sites: Weights  # To add at its sites.
    shared: Weights  # To add to the shared potentials.
    memory: Any  # The learner's new `Memory` of the example, if it keeps one.
    info: Info


@pytree
class Trainer:
    """A structure, a scorer and a learner. See `trainer`."""

    structure: Structure
    scorer: Scorer
    learner: Learner
    average: bool = static()

    @property
    def is_svm(self) -> bool:
        """Whether the learner solves an optimisation problem, rather than learning online."""
        return isinstance(self.learner, DualLearner)

    def init(self, x: Input, *, capacity: int = 1024, slots: int = 0) -> State:
        """Returns the untrained state.

        Args:
          x: One example's input, of which only the shape matters.
          capacity: How many support rows a kernel scorer has room for. See `grow`.
          slots: For an SVM, how many examples to keep working sets for.
        """
        rows, slots = self._rows(x, 0), checks.whole("slots", slots, least=0)
        state = self.init_from_rows(rows, checks.whole("capacity", capacity))
        starts = len(rows) * jnp.arange(slots + 1, dtype=jnp.int32)
        return dataclasses.replace(state, memories=self.memories(starts, slots * len(rows)))

    @functools.partial(jax.jit, static_argnames="capacity")
    def init_from_rows(self, x: Rows, capacity: int) -> State:
        """Returns the untrained state, without memories, for inputs that are already rows."""
        layout, zero = self.structure.layout, jnp.zeros((), jnp.int32)
        scores = self.scorer.init(layout.groups, x, capacity)
        objective = Objective.unknown() if self.is_svm else None
        return State(scores, Weights.zeros(layout.shared), zero, zero, None, objective)

    def memories(self, starts: Int[Array, " slots+1"], sites: int) -> Memories | None:
        """Returns the learner's memories of examples that it has not seen yet."""
        like = _memory.eval_shape(self.structure, self.learner)
        return None if like is None else Memories.blank(like, starts, sites)

    @jax.jit
    def update(self, state: State, example: Example | tuple[Any, ...]) -> tuple[State, Info]:
        """Learns from one example: steps 4 to 8 of Algorithm 1 in Morita et al. (2009).

        Under `jit` nothing can be raised. So an example that is not valid, or that finds no room
        in the support buffer or among the slots, changes nothing and is counted in `info.dropped`.
        Such a state refuses to predict until `grow` is called.
        """
        example = Example(*example)
        rows, gold, length = self._pair(example.x, example.y)
        self.check_state(state)
        valid = (
            self.structure.is_valid(jnp.asarray(example.y)) & jnp.isfinite(rows.squared_norms).all()
        )
        rows = self._rows(example.x, length * valid)
        slot = None if example.slot is None else jnp.asarray(example.slot, jnp.int32)
        memories, memory = state.memories, self.learner.init(self.structure, gold)
        if slot is not None and memories is not None:
            if not len(memories):
                raise ValueError("an SVM needs init(x, slots=...) to keep working sets")
            memory = memories.read(slot, len(rows))
            valid &= memories.has_room(slot, length)
        potentials = Parts(state.scores.potentials(rows, length), state.shared.current, length)
        respond = functools.partial(state.scores.respond, rows)
        step = self.step(potentials, gold, respond, memory, state.seen)
        sites = jax.tree.map(lambda change: jnp.where(valid, change, 0), step.sites)
        scores, dropped = state.scores.add(rows, sites, slot)
        dropped = jnp.asarray(dropped + ~valid, jnp.int32)
        made = dropped == 0
        if slot is not None and memories is not None:
            memories = memories.write(
                slot, jax.tree.map(functools.partial(jnp.where, made), step.memory, memory)
            )
        state = State(
            scores=scores,
            shared=jax.tree.map(
                lambda old, new: jnp.where(made, old + new, old), state.shared, step.shared
            ),
            seen=state.seen + made,
            dropped=state.dropped + dropped,
            memories=memories,
            objective=None if state.objective is None else Objective.unknown(),
        )
        return state, Info(step.info.loss, step.info.updates * made, dropped)

    def step(
        self,
        potentials: Parts,
        gold: Array,
        respond_at_sites: Callable[[Parts, Array], Array],
        memory: Memory | None,
        age: Scalar,
        weight: Scalar | float = 1.0,
    ) -> Step:
        """Asks the learner what to change, after `age` earlier examples."""

        def respond(change: Parts, at: Array) -> Parts:
            return dataclasses.replace(change, sites=respond_at_sites(change, at))

        learner, share = self.learner, weight
        if isinstance(learner, DualLearner):
            learner, share = learner.weighted(weight), 1.0
        change, loss, memory = learner.step(self.structure, potentials, gold, respond, memory)
        change *= share
        updated = (changed(change.sites).any() | (change.shared != 0).any()).astype(jnp.int32)
        info = Info(loss, updated, jnp.zeros_like(updated))
        return Step(Weights.step(change.sites, age), Weights.step(change.shared, age), memory, info)

    def potentials(self, state: State, x: Input, length: ArrayLike | None = None) -> Parts:
        """Returns the potentials of one input, under the averaged model if the trainer averages.

        `length` is how many rows of `x` count, where an example has several. All by default.
        """
        check_complete(state)
        rows = self._rows(x, length)
        length = len(rows) if length is None else checks.within("length", length, 0, len(rows))
        return self.potentials_of_rows(state, rows, jnp.asarray(length))

    @jax.jit
    def potentials_of_rows(self, state: State, x: Rows, length: Scalar) -> Parts:
        """Returns the potentials of an input that is already rows."""
        scores, shared = self.predictor(state)
        return Parts(scores.potentials(x, length), shared, length)

    @jax.jit
    def predictor(self, state: State) -> tuple[Scores, Array]:
        """Returns the scores and the shared potentials that predictions are made with."""
        self.check_state(state)
        if not self.average:
            return state.scores, state.shared.current
        return state.scores.averaged(state.seen), state.shared.averaged(state.seen).current

    def predict(self, state: State, x: Input, length: ArrayLike | None = None) -> Array:
        """Returns `argmax_y F(x, y)` for one input. `structjax.predict` takes a whole data set."""
        return _best(self.structure, self.potentials(state, x, length))

    def compatibility(self, state: State, x: Input, y: ArrayLike) -> Scalar:
        """Returns `F(x, y) = <potentials(x), statistics(y)>` for one input and output."""
        check_complete(state)
        if checks.is_concrete(valid := self.structure.is_valid(jnp.asarray(y))) and not valid:
            raise ValueError(f"y is not an output of this structure: {y}")
        rows, y, length = self._pair(x, y)
        return self.potentials_of_rows(state, rows, length).dot(self.structure.statistics(y))

    def pack(
        self,
        x: Any,
        y: Any,
        lengths: Any = None,
        *,
        shuffle: bool = True,
        sample_weight: Any = None,
        rounded: bool = False,
    ) -> Dataset:
        """Checks examples on the host, and lays them out for `train`.

        Args:
          x: An array, a SciPy sparse matrix or a `Sparse`, with a row for each site. A label
            vector has one site, and a sequence has one for each token.
          y: The gold outputs, with a row or a tag for each row of `x`.
          lengths: For sequences, how many consecutive rows each has.
          shuffle: Whether blocks are random samples of the examples, or keep their order.
          sample_weight: A positive number for each example. It multiplies an SVM's `C`. An online
            learner takes that share of its step, and visits a heavier example that many times.
          rounded: Whether to pad the arrays to round sizes, so that like data share compiled code.
        """
        return packed(
            self, x, y, lengths, sample_weight, shuffle=shuffle, rounded=rounded, only_read=False
        )

    def check_state(self, state: State) -> None:
        """Raises if `state` was trained for another structure."""
        found, layout = (state.scores.width, len(state.shared.current)), self.structure.layout
        if found != (layout.width, layout.shared):
            raise ValueError(
                f"state is from another structure: it has {found[0]} columns and {found[1]} shared "
                f"parts, and this trainer needs {layout.width} and {layout.shared}"
            )

    def _rows(self, x: Input, length: ArrayLike | None = None) -> Rows:
        return example_rows(x, one_site=self.structure.layout.one_site, length=length)

    def _pair(self, x: Input, y: ArrayLike) -> tuple[Rows, Array, Scalar]:
        """Returns an example's rows, output and length, with any padding cleared."""
        y = jnp.asarray(y).astype(jnp.int32)
        if self.structure.layout.one_site:
            return self._rows(x), y, jnp.asarray(1)
        length = jnp.append(y < 0, True).argmax()
        if y.shape != (len(rows := self._rows(x, length)),):
            raise ValueError(f"x has {len(rows)} rows, but y has shape {y.shape}")
        return rows, jnp.where(jnp.arange(len(y)) < length, y, -1), length


def packed(
    trainer: Trainer, x: Any, y: Any, lengths: Any, sample_weight: Any = None, **layout: bool
) -> Dataset:
    """As `Trainer.pack`, with all the options of `dataset.pack` that a caller may choose."""
    matrix = checked_matrix(x)
    if not matrix.shape[0]:
        raise ValueError("x has no rows: there is nothing to train on")
    one_site = trainer.structure.layout.one_site
    lengths = checked_lengths(lengths, matrix.shape[0], one_site=one_site)
    y = trainer.structure.checked_outputs(y, lengths)
    weights = checked_weights(sample_weight, len(lengths))
    data = pack(matrix, y, lengths, weights, one_site=one_site, repeat=not trainer.is_svm, **layout)
    return dataclasses.replace(data, prepared=trainer.scorer.prepare(data))


@jax.jit
@traces.kept
def _memory(structure: Structure, learner: Learner) -> Memory | None:
    """Returns a learner's first memory of an example of one site. Only its shape is needed."""
    layout = structure.layout
    potentials = Parts(jnp.zeros((1, layout.width)), jnp.zeros(layout.shared), jnp.asarray(1))
    return learner.init(structure, structure.best(potentials))


_best: Callable[[Structure, Parts], Array] = jax.jit(lambda structure, p: structure.best(p))


def trainer(
    structure: Structure, scorer: Scorer, learner: Learner, *, average: bool = True
) -> Trainer:
    """Returns the trainer of any structure, with any scorer, by any learner.

    Args:
      structure: The kind of output: `label_vector(...)` or `chain(...)`.
      scorer: `linear_scorer()` or `kernel_scorer(...)`.
      learner: `perceptron()`, `pa()`, `pa1(C)`, `pa2(C)`, `svm_hard()`, `svm_l1(C)` or `svm_l2(C)`.
      average: Whether an online learner predicts with the mean of all iterates, rather than with
        the last. An SVM always uses the iterate whose gap it reports.

    >>> import structjax as sj
    >>> x = jnp.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
    >>> y = jnp.array([[0, 1], [1, 0], [1, 0], [0, 1]])
    >>> xor = sj.trainer(*sj.joint_polynomial(2), sj.pa(), average=False)
    >>> state, info = jax.lax.scan(xor.update, xor.init(x[0]), (x, y))
    >>> jax.vmap(xor.predict, in_axes=(None, 0))(state, x).tolist()
    [[0, 1], [1, 0], [1, 0], [0, 1]]
    """
    for name, value, kind, example in (
        ("structure", structure, Structure, "label_vector(9)"),
        ("scorer", scorer, Scorer, "linear_scorer() or kernel_scorer(rbf())"),
        ("learner", learner, Learner, "pa1()"),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be such as {example}, got {type(value).__name__}")
    if isinstance(learner, DualLearner) and getattr(scorer, "budget", None) is not None:
        raise ValueError(
            "an SVM cannot have a budget, since projection would part its weights from its "
            "multipliers: use an online learner, or train it without and call compress"
        )
    return Trainer(
        structure, scorer, learner, bool(average) and not isinstance(learner, DualLearner)
    )
