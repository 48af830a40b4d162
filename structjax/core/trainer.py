"""Joins a structure, a scorer and a learner into the pure `update(state, example)`."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Scalar

from structjax.core import checks, dataset, stateful
from structjax.core.memories import Memories
from structjax.core.partial import Allowed, is_satisfiable
from structjax.core.parts import Parts, Weights, changed, map_weights
from structjax.core.protocols import Learner, Memory, Scorer, Structure, Visit
from structjax.core.pytrees import pytree, static
from structjax.core.rows.inputs import Input, Rows, checked_matrix, example_rows
from structjax.core.state import Info, Objective, State, check_complete, register_with_flax

_ROUNDING = 1e-6  # A kernel that is built under `jit` may differ by so much from one that is not.


class Example(NamedTuple):
    """One input with its gold output. A plain tuple `(x, y)` does as well.

    Attributes:
        x: `[features]` for a label vector, and `[sites, features]` otherwise; dense or `Sparse`.
            It may also be a dict of such views.
        y: The gold output. A sequence's may end in -1s, and those rows of `x` do not count.
            It may be partial, as an `Allowed`.
        slot: A number from 0 that names this example whenever it comes again. Its updates then add
            into its own support rows, and an SVM keeps its working set. Without a slot, it counts
            as a new example each time.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.svm_l1())
        >>> example = Example(jnp.array([2.0]), jnp.array([1]), slot=0)
        >>> int(trainer.update(trainer.init(example.x, slots=1), example)[0].seen)
        1
    """

    x: Input
    y: ArrayLike | Allowed
    slot: ArrayLike | None = None


class Checked(NamedTuple):
    """An example in the form that every structure shares."""

    x: Rows
    gold: Any  # An output, or `Allowed`.
    length: Scalar
    slot: Scalar | None = None
    weight: Scalar | float = 1.0


@pytree
class Trainer:
    """A structure, a scorer and a learner, as one pytree. `trainer` builds it.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.pa())
        >>> x, y = jnp.array([2.0]), jnp.array([1])
        >>> state, _ = trainer.update(trainer.init(x), (x, y))
        >>> trainer.predict(state, x).tolist()
        [1]
    """

    structure: Structure
    scorer: Scorer
    learner: Learner
    average: bool = static()

    def init(self, x: Input, *, capacity: int = 1024, slots: int = 0) -> State:
        """Returns the untrained state.

        Args:
            x: One example's input, of which only the shape matters.
            capacity: How many support rows a kernel scorer has room for. See `grow`.
            slots: How many examples there are, for an SVM's working sets or a gradient's penalty.
        """
        register_with_flax()
        rows, slots = self._rows(x, 0), checks.whole("slots", slots, least=0)
        state = self.init_from_rows(rows, checks.whole("capacity", capacity))
        is_penalised = self.learner.transform and getattr(self.learner, "C", None) is not None
        if is_penalised and not (slots or self.learner.full_batch):
            raise ValueError("a penalty needs the number of examples: call init(x, slots=...)")
        starts = len(rows) * jnp.arange(slots + 1, dtype=jnp.int32)
        state = state.replace(memories=self.memories(starts, slots * len(rows)) if slots else None)
        return state if self.learner.full_batch else stateful.begun(self.learner, state, slots)

    def update(self, state: State, example: Example | tuple[Any, ...]) -> tuple[State, Info]:
        """Learns from one example: steps 4 to 8 of Algorithm 1 in Morita et al. (2009).

        Under `jit` nothing can be raised. So an example that is not valid, or that finds no room
        in the support buffer or among the slots, changes nothing and is counted in `info.dropped`.
        Such a state refuses to predict until `grow` is called.

        Args:
            state: From `init`, `fit`, or an earlier update.
            example: An `Example`, or a tuple of its fields.
        """
        self.check_state(state)
        return self._update(state, Example(*example))

    @jax.jit
    def _update(self, state: State, example: Example) -> tuple[State, Info]:
        x, y, slot = example
        rows, gold, length, *_ = self._checked(x, y)
        valid = (
            self._is_valid(y, gold) & jnp.isfinite(rows.squared_norms).all() & self._agrees(state)
        )
        slot = None if slot is None else jnp.asarray(slot, jnp.int32)
        if slot is not None and state.memories is not None:
            valid &= state.memories.has_room(slot, length)
        elif slot is not None and self.remembers:
            raise ValueError("an SVM needs init(x, slots=...) to keep working sets")
        state = self.adopt(state)
        if (state.learner is None) != (self.learner.transform is None):  # It had another learner.
            state = stateful.begun(self.learner, state, 0)
        state, info = self.learn(
            state, Checked(self._rows(x, length * valid), gold, length, slot), valid
        )
        return state.replace(objective=state.objective and Objective.unknown()), info

    def learn(self, before: State, example: Checked, valid: Any = True) -> tuple[State, Info]:
        """Takes the one step that `update`, `train` and `fit` are all made of."""
        visit = self.visit(before, example)
        step = self.learner.step(visit)
        # A learner with a state of its own gathers its changes apart from the model.
        state, age = (
            (before, before.seen) if before.learner is None else (stateful.gathering(before), 0)
        )
        sites = Weights.step(jnp.where(valid, step.change.sites, 0), age)
        scores, no_room = state.scores.add(example.x, sites, example.slot)
        dropped = jnp.asarray(no_room + (1 - valid), jnp.int32)
        made = valid & (no_room == 0)

        shared = Weights.step(jnp.where(made, step.change.shared, 0), age)
        memories = state.memories
        if memories is not None and example.slot is not None:
            kept = jax.tree.map(functools.partial(jnp.where, made), step.memory, visit.memory)
            memories = memories.write(example.slot, kept)
        state = state.replace(
            scores=scores,
            shared=jax.tree.map(jnp.add, state.shared, shared),
            seen=state.seen + made,
            dropped=state.dropped + dropped,
            memories=memories,
        )
        if state.learner is not None:
            state = stateful.gathered(self.learner, before, state, step.loss, made)
        moved = changed(step.change.sites).any() | (step.change.shared != 0).any()
        return state, Info(step.loss, (made & moved).astype(jnp.int32), dropped)

    def visit(self, state: State, example: Checked) -> Visit:
        """Returns what the learner sees of an example."""
        x, gold, length, slot, weight = example

        def respond(change: Parts, at: Array) -> Parts:
            return Parts(state.scores.respond(x, change, at), change.shared, length)

        potentials = Parts(
            state.scores.potentials(x, length), jnp.asarray(state.shared.current), length
        )
        visit = self.visit_of(potentials, gold, weight)._replace(respond=respond)
        if state.memories is None or slot is None:
            return visit._replace(memory=self.learner.memory(self.structure, visit.gold))
        return visit._replace(memory=state.memories.read(slot, len(x)))

    def visit_of(self, potentials: Parts, gold: Any, weight: Scalar | float) -> Visit:
        """Returns the part of a visit that needs no scorer. Partial gold is completed."""
        visit = Visit(self.structure, potentials, gold, weight, None, None)  # type: ignore[arg-type]
        if not isinstance(gold, Allowed):
            return visit
        if self.remembers:
            raise ValueError("an SVM needs whole gold outputs: use an online learner, or crf")
        mask = jnp.asarray(gold.mask)
        best = self.structure.given(mask).best(jax.lax.stop_gradient(potentials))
        return visit._replace(structure=self.structure.tolerating(mask), gold=best, allowed=mask)

    def adopt(self, state: State) -> State:
        """Returns a state's weights under this trainer's kernels, whatever they were learned with.

        Otherwise a state whose kernels differ from the trainer's raises an error. Under `jit`, its
        potentials are NaN and its updates are dropped.
        """
        return state.replace(scores=state.scores.with_kernels(self.scorer.kernels))

    def potentials(self, state: State, x: Input, length: ArrayLike | None = None) -> Parts:
        """Returns the potentials of one input, under the averaged model if the trainer averages.

        Args:
            state: A trained state.
            x: One example's input, as in `Example`.
            length: How many rows of `x` count, where an example has several. By default all do.
        """
        check_complete(state)
        self.check_state(state)
        rows = self._rows(x, length)
        length = len(rows) if length is None else checks.within("length", length, 0, len(rows))
        return self.potentials_of_rows(state, rows, jnp.asarray(length))

    def predict(
        self, state: State, x: Input, length: ArrayLike | None = None, *, allowed: Any = None
    ) -> Array:
        """Returns `argmax_y F(x, y)` for one input.

        Args:
            state: A trained state.
            x: One example's input, as in `Example`.
            length: As in `potentials`.
            allowed: A mask of the parts that the output may have, as in `Allowed`.
        """
        structure, potentials = self.structure, self.potentials(state, x, length)
        is_sound = self._agrees(state)
        if allowed is not None:
            is_possible = jax.jit(is_satisfiable)(
                structure, jnp.asarray(allowed), potentials.length
            )
            if checks.is_concrete(is_possible) and not is_possible:
                raise ValueError("the mask allows no output")
            structure, is_sound = structure.given(allowed), is_sound & is_possible
        return _best(structure, potentials, is_sound)

    def compatibility(self, state: State, x: Input, y: ArrayLike) -> Scalar:
        """Returns `F(x, y) = <potentials(x), statistics(y)>` for one input and output."""
        check_complete(state)
        self.check_state(state)
        if checks.is_concrete(valid := self.structure.is_valid(jnp.asarray(y))) and not valid:
            raise ValueError(f"y is not an output of this structure: {y}")
        rows, y, length, *_ = self._checked(x, y)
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
        prepared: bool = True,
    ) -> dataset.Dataset:
        """Checks examples on the host, and lays them out for `train`.

        Args:
            x: `[sites, features]` of all examples: an array, a SciPy sparse matrix or a `Sparse`.
                A label vector has one site, and a sequence has one for each token.
            y: The gold outputs, with a row or a tag for each row of `x`.
            lengths: For sequences, how many consecutive rows each has.
            shuffle: Whether blocks are random samples of the examples, or keep their order.
            sample_weight: A positive number for each example. It multiplies an SVM's `C`. An online
                learner takes that share of its step, and visits a heavier example that many times.
            rounded: Whether to pad the arrays to round sizes, so that like data compile alike.
            prepared: Whether the scorer computes what it reuses from epoch to epoch.
        """
        if not (matrix := checked_matrix(x)).shape[0]:
            raise ValueError("x has no rows: there is nothing to train on")
        one_site = self.structure.layout.one_site
        lengths = dataset.checked_lengths(lengths, matrix.shape[0], one_site=one_site)
        if partial := isinstance(y, Allowed):
            y = dataset.checked_masks(self.structure, y.mask, lengths)
        else:
            y = self.structure.checked_outputs(y, lengths)
        weights = dataset.checked_weights(sample_weight, len(lengths))
        repeat = not self.remembers
        data = dataset.pack(
            matrix, y, lengths, weights, shuffle=shuffle, repeat=repeat, rounded=rounded
        )
        return self.scorer.prepare(
            dataclasses.replace(data, partial=partial),
            reuse=prepared and not self.learner.transform,
        )

    @functools.partial(jax.jit, static_argnames="capacity")
    def init_from_rows(self, x: Rows, capacity: int) -> State:
        """Returns the untrained state, without memories, for inputs that are already rows."""
        layout, zero = self.structure.layout, jnp.zeros((), jnp.int32)
        objective = Objective.unknown() if self.learner.measure else None
        scores = self.scorer.init(layout, x, capacity)
        return State(scores, Weights.zeros(layout.shared), zero, zero, None, objective)

    @property
    def remembers(self) -> bool:
        """Whether the learner keeps something of each example, which ties a state to its data."""
        return self._first_memory.eval_shape(self) is not None

    def memories(self, starts: Int[Array, " slots+1"], sites: int) -> Memories | None:
        """Returns the learner's memories of examples that it has not seen yet."""
        like = self._first_memory.eval_shape(self)
        return None if like is None else Memories.blank(like, starts, sites)

    @jax.jit
    def potentials_of_rows(self, state: State, x: Rows, length: Scalar) -> Parts:
        """Returns the potentials of an input that is already rows."""
        scores, shared = self.predictor(state)
        return Parts(scores.potentials(x, length), shared, length)

    @jax.jit
    def predictor(self, state: State) -> tuple[Scorer, Array]:
        """Returns the scorer and the shared potentials that predictions are made with."""
        agrees = self._agrees(state)
        state = self.adopt(state.replace(learner=None))
        if self.average:
            state = map_weights(lambda weights: weights.averaged(state.seen), state)
        if agrees is not True:
            state = map_weights(
                lambda w: Weights(jnp.where(agrees, w.current, jnp.nan), w.lag), state
            )
        return state.scores, state.shared.current

    def check_state(self, state: State) -> None:
        """Raises if `state` was trained for another structure, or with another kernel."""
        found, layout = (state.scores.width, len(state.shared.current)), self.structure.layout
        if found != (layout.width, layout.shared):
            raise ValueError(
                f"state is from another structure: it has {found[0]} columns and {found[1]} shared "
                f"parts, and this trainer needs {layout.width} and {layout.shared}"
            )
        theirs, ours = state.scores.kernels, self.scorer.kernels
        if len({*map(jax.tree.structure, (theirs, ours))}) > 1 or self._agrees(state) is False:
            raise ValueError(
                "state was trained with another kernel than this trainer has. To use its weights "
                "under this one, call trainer.adopt(state)"
            )

    def _agrees(self, state: State) -> Any:
        """Returns whether the kernels' arrays are equal: True or False, unless they are traced."""
        pairs = list(
            zip(*map(jax.tree.leaves, (state.scores.kernels, self.scorer.kernels)), strict=False)
        )
        if any(a.shape[a.ndim - b.ndim :] != b.shape for a, b in pairs):
            return False
        if checks.is_concrete(pairs):
            return all(a is b or np.allclose(a, b, _ROUNDING, 0) for a, b in pairs)
        return jnp.all(
            jnp.stack([jnp.allclose(a, b, _ROUNDING, 0) for a, b in jax.lax.stop_gradient(pairs)])
        )

    def _is_valid(self, y: Any, gold: Any) -> Scalar:
        if isinstance(gold, Allowed):
            return is_satisfiable(self.structure, gold.mask, gold.length)  # type: ignore[arg-type]
        return self.structure.is_valid(jnp.asarray(y))

    @jax.jit
    def _first_memory(self) -> Memory | None:
        """Returns the memory of an example of one site. Only its shape is ever needed."""
        layout = self.structure.layout
        nothing = Parts(jnp.zeros((1, layout.width)), jnp.zeros(layout.shared), jnp.asarray(1))
        if type(self.learner).memory is Learner.memory:  # This spares tracing a search.
            return None
        return self.learner.memory(self.structure, self.structure.best(nothing))

    def _rows(self, x: Input, length: ArrayLike | None = None) -> Rows:
        return example_rows(x, one_site=self.structure.layout.one_site, length=length)

    def _checked(self, x: Input, y: Any) -> Checked:
        """Returns an example with any padding cleared."""
        if isinstance(y, Allowed):
            mask = jnp.asarray(y.mask) != 0
            length = jnp.asarray(len(self._rows(x)) if y.length is None else y.length)
            return Checked(self._rows(x, length), Allowed(mask, length), length)
        layout, y = self.structure.layout, jnp.asarray(y).astype(jnp.int32)
        rows = self._rows(x, length := layout.length(y))
        if not layout.one_site and y.shape[:1] != (len(rows),):
            raise ValueError(f"x has {len(rows)} rows, but y has shape {y.shape}")
        return Checked(rows, layout.output(layout.by_site(y), length), length)


@jax.jit
def _best(structure: Structure, potentials: Parts, is_sound: Any) -> Array:
    return jnp.where(is_sound, structure.best(potentials), -1)


def trainer(
    structure: Structure, scorer: Scorer, learner: Learner, *, average: bool = True
) -> Trainer:
    """Returns the trainer of any structure, with any scorer, by any learner.

    Args:
        structure: The kind of output, such as `label_vector(9)` or `chain(5)`.
        scorer: How inputs become potentials, such as `linear_scorer()` or `kernel_scorer(rbf())`.
        learner: How the model changes, such as `pa1(C)` or `svm_l1(C)`.
        average: Whether an online learner predicts with the mean of all iterates, rather than with
            the last. An SVM always uses the iterate whose gap it reports.

    Examples:
        >>> import structjax as sj
        >>> x = jnp.array([[1.0, 1.0], [1.0, -1.0], [-1.0, 1.0], [-1.0, -1.0]])
        >>> y = jnp.array([[0, 1], [1, 0], [1, 0], [0, 1]])
        >>> xor = sj.trainer(*sj.joint_polynomial(2), sj.pa(), average=False)
        >>> state, info = jax.lax.scan(xor.update, xor.init(x[0]), (x, y))
        >>> jax.vmap(xor.predict, in_axes=(None, 0))(state, x).tolist()
        [[0, 1], [1, 0], [1, 0], [0, 1]]

    References:
        Morita, Takamura and Okumura (2009), Structured Output Learning with Polynomial Kernel.
    """
    for name, value, kind, example in (
        ("structure", structure, Structure, "label_vector(9)"),
        ("scorer", scorer, Scorer, "linear_scorer() or kernel_scorer(rbf())"),
        ("learner", learner, Learner, "pa1()"),
    ):
        if not isinstance(value, kind):
            raise TypeError(f"{name} must be such as {example}, got {type(value).__name__}")
    if learner.measure and scorer.forgets:
        raise ValueError(
            "an SVM cannot have a budget, since projection would part its weights from its "
            "multipliers: use an online learner, or train it without and call compress"
        )
    if learner.transform and scorer.forgets:
        raise ValueError(
            "a learner with a state for each weight cannot have a budget: use compress"
        )
    return Trainer(structure, scorer, learner, bool(average) and learner.averages)
