"""Joins a structure, a scorer and a learner into the pure `update(state, example)`."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int, Scalar

from structjax.core import checks
from structjax.core.matrices import checked_lengths, checked_weights
from structjax.core.packing import dataset, validation
from structjax.core.packing.contexts import HostContexts, as_arrays, structure_at
from structjax.core.partial import Allowed, is_satisfiable
from structjax.core.parts import Parts, Weights, changed, map_weights
from structjax.core.protocols.learner import Learner, Memory, Visit
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.structure import Structure, explaining
from structjax.core.pytrees import pytree, static
from structjax.core.rows.inputs import Input, checked_matrix, example_rows, unwrapped
from structjax.core.rows.protocol import Rows
from structjax.core.training.full_batch import FullBatch
from structjax.core.training.memories import Memories
from structjax.core.training.minibatch import Minibatch
from structjax.core.training.rounds import WorkingSets
from structjax.core.training.schedules import Checked, Dual, Online
from structjax.core.training.state import Info, Objective, State, check_complete, register_with_flax

_SCHEDULES = {
    "online": Online,
    "dual": Dual,
    "working_set": WorkingSets,
    "minibatch": Minibatch,
    "full_batch": FullBatch,
}
_ROUNDING = 1e-6  # A kernel that is built under `jit` may differ by so much from one that is not.


class Example(NamedTuple):
    """One input with its gold output. A plain tuple `(x, y)` does as well.

    Attributes:
        x: `[features]` for a label vector, and `[sites, features]` otherwise; dense or `Sparse`.
            A dense site may have any shape, and `x` may be a dict of such views.
        y: The gold output. A sequence's may end in -1s, and those rows of `x` do not count.
            It may be partial, as an `Allowed`.
        slot: A number from 0 that names this example whenever it comes again. Its updates then add
            into its own support rows, and an SVM keeps its working set. Without a slot, it counts
            as a new example each time.
        context: What the structure sees of this example, as in `Structure.at`.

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
    context: Any = None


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

    @property
    def schedule(self) -> Online:
        """When the learner's changes reach the model."""
        return _SCHEDULES[self.learner.schedule](self.learner)

    def init(self, x: Input, *, capacity: int = 1024, slots: int = 0, context: Any = None) -> State:
        """Returns the untrained state.

        Args:
            x: One example's input, for its shape. A kernel of your own also keeps its type.
            capacity: How many support rows a kernel scorer has room for. See `grow`.
            slots: How many examples there are, for an SVM's working sets or a gradient's penalty.
            context: That example's context, from which an SVM's working sets take their shape.
        """
        register_with_flax()
        rows, slots = self._rows(x, 0), checks.whole("slots", slots, least=0)
        state = self.init_from_rows(rows, checks.whole("capacity", capacity))
        if slots:
            starts = len(rows) * jnp.arange(slots + 1, dtype=jnp.int32)
            memories = self.memories(starts, slots * len(rows), len(rows), as_arrays(context))
            state = state.replace(memories=memories)
        return self.schedule.init(state, slots)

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
        x, y, slot, context = Example(*example)
        x = unwrapped(x, as_given=self.scorer.reads_inputs)
        return self._update(state, Example(x, y, slot, as_arrays(context)))

    @jax.jit
    def _update(self, state: State, example: Example) -> tuple[State, Info]:
        """Decides whether the example is valid, and learns from it."""
        x, y, slot, context = example
        rows, gold, length, *_ = self._checked(x, y)
        is_output = _is_output(structure_at(self.structure, context), y, gold)
        valid = is_output & jnp.isfinite(rows.squared_norms).all() & self._has_same_kernels(state)
        if slot is not None:
            slot = jnp.asarray(slot, jnp.int32)
            self.schedule.check_slots(state)
            valid &= state.memories is None or state.memories.has_room(slot, length)
        checked = Checked(self._rows(x, length * valid), gold, length, slot, 1.0, context, valid)
        state, info = self.learn(self.schedule.take_over(self.adopt(state)), checked)
        return state.replace(objective=state.objective and Objective.unknown()), info

    def learn(self, state: State, example: Checked) -> tuple[State, Info]:
        """Takes the step that `update`, `train` and `fit` take for each example."""
        visit = self.visit(state, example)  # The potentials of the input.
        visit = self.schedule.completed(state, example.slot, visit)
        step = self.learner.step(visit)  # The rival, its loss, and the change `tau D`.
        state, dropped = self.schedule.apply(state, example, step)  # `w <- w + tau D`
        state = _remember(state, example.slot, dropped == 0, step.memory, visit.memory)
        moved = changed(step.change.sites).any() | (step.change.shared != 0).any()
        return state, Info(step.loss, (moved & (dropped == 0)).astype(jnp.int32), dropped)

    def visit(self, state: State, example: Checked) -> Visit:
        """Returns what the learner sees of an example."""
        x, gold, length, slot, weight, context, _ = example

        def respond(change: Parts, at: Array) -> Parts:
            return Parts(state.scores.respond(x, change, at), change.shared, length)

        potentials = Parts(
            state.scores.potentials(x, length), jnp.asarray(state.shared.current), length
        )
        visit = self.visit_of(potentials, gold, weight, context)._replace(respond=respond)
        if state.memories is None or slot is None:
            return visit._replace(memory=self.learner.memory(visit.structure, visit.gold))
        return visit._replace(memory=state.memories.read(slot, len(x)))

    def visit_of(self, potentials: Parts, gold: Any, weight: Any, context: Any) -> Visit:
        """Returns the part of a visit that needs no scorer. Partial gold is completed."""
        structure = structure_at(self.structure, context)
        visit = Visit(structure, potentials, gold, weight, None, None)  # type: ignore[arg-type]
        if not isinstance(gold, Allowed):
            return visit
        self.schedule.check_partial_gold()
        mask = jnp.asarray(gold.mask)
        best = structure.given(mask).best(jax.lax.stop_gradient(potentials))
        return visit._replace(structure=structure.tolerating(mask), gold=best, allowed=mask)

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
        self,
        state: State,
        x: Input,
        length: ArrayLike | None = None,
        *,
        allowed: Any = None,
        context: Any = None,
    ) -> Array:
        """Returns `argmax_y F(x, y)` for one input.

        Args:
            state: A trained state.
            x: One example's input, as in `Example`.
            length: As in `potentials`.
            allowed: A mask of the parts that the output may have, as in `Allowed`.
            context: As in `Example`.
        """
        structure = structure_at(self.structure, context)
        potentials = self.potentials(state, x, length)
        if context is not None and checks.is_concrete((context, potentials.length)):
            with explaining(structure):
                self.structure.for_examples(
                    HostContexts.of([context], np.array([potentials.length]))
                )
        is_sound = self._has_same_kernels(state)
        if allowed is not None:
            is_possible = jax.jit(is_satisfiable)(
                structure, jnp.asarray(allowed), potentials.length
            )
            if checks.is_concrete(is_possible) and not is_possible:
                raise ValueError("the mask allows no output")
            structure, is_sound = structure.given(allowed), is_sound & is_possible
        return _best(structure, potentials, is_sound)

    def compatibility(self, state: State, x: Input, y: ArrayLike, *, context: Any = None) -> Scalar:
        """Returns `F(x, y) = <potentials(x), statistics(y)>` for one input and output."""
        check_complete(state)
        self.check_state(state)
        structure = structure_at(self.structure, context)
        if checks.is_concrete(valid := structure.is_valid(jnp.asarray(y))) and not valid:
            raise ValueError(f"y is not an output of this structure: {y}")
        rows, y, length, *_ = self._checked(x, y)
        return self.potentials_of_rows(state, rows, length).dot(structure.statistics(y))

    def pack(
        self,
        x: Any,
        y: Any,
        lengths: Any = None,
        *,
        context: Any = None,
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
            context: A list with each example's context, as in `Structure.at`.
            shuffle: Whether blocks are random samples of the examples, or keep their order.
            sample_weight: A positive number for each example. It multiplies an SVM's `C`. An online
                learner takes that share of its step, and visits a heavier example that many times.
            rounded: Whether to pad the arrays to round sizes, so that like data compile alike.
            prepared: Whether the scorer computes what it reuses from epoch to epoch.
        """
        if not (matrix := checked_matrix(x, as_given=self.scorer.reads_inputs)).shape[0]:
            raise ValueError("x has no rows: there is nothing to train on")
        one_site = self.structure.layout.one_site
        lengths = checked_lengths(lengths, matrix.shape[0], one_site=one_site)
        contexts = HostContexts.of(context, lengths)
        if partial := isinstance(y, Allowed):
            self.schedule.check_partial_gold()
        with explaining(self.structure):
            if contexts:
                self.structure.for_examples(contexts)
            if partial:
                y = validation.checked_masks(self.structure, y.mask, lengths, contexts)
            elif contexts:
                y = validation.checked_outputs(self.structure, y, lengths, contexts)
            else:
                y = self.structure.checked_outputs(y, lengths)
        weights = checked_weights(sample_weight, len(lengths))
        repeat = self.schedule.repeats_heavy_examples
        data = dataset.pack(
            matrix, y, lengths, weights, contexts, shuffle=shuffle, repeat=repeat, rounded=rounded
        )
        return self.scorer.prepare(
            dataclasses.replace(data, partial=partial),
            reuse=prepared and self.schedule.has_local_steps,
        )

    @functools.partial(jax.jit, static_argnames="capacity")
    def init_from_rows(self, x: Rows, capacity: int) -> State:
        """Returns the untrained state, without memories, for inputs that are already rows."""
        layout, zero = self.structure.layout, jnp.zeros((), jnp.int32)
        objective = Objective.unknown() if self.learner.measure else None
        scores = self.scorer.init(layout, x, capacity)
        return State(scores, Weights.zeros(layout.shared), zero, zero, None, objective)

    def memories(
        self, starts: Int[Array, " slots+1"], sites: int, size: int, context: Any
    ) -> Memories | None:
        """Returns the learner's memories of examples that it has not seen yet, if it keeps any.

        Args:
            starts: Each slot's first site.
            sites: How many sites all slots have room for.
            size: How many sites one of the examples has, with its padding.
            context: That example's context, or None.
        """
        if not self.learner.remembers:  # This spares tracing a search.
            return None
        like = self._first_memory.eval_shape(self, size, context)
        return None if like is None else Memories.blank(like, starts, sites)

    @jax.jit
    def potentials_of_rows(self, state: State, x: Rows, length: Scalar) -> Parts:
        """Returns the potentials of an input that is already rows."""
        scores, shared = self.predictor(state)
        return Parts(scores.potentials(x, length), shared, length)

    @jax.jit
    def predictor(self, state: State) -> tuple[Scorer, Array]:
        """Returns the scorer and the shared potentials that predictions are made with."""
        agrees = self._has_same_kernels(state)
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
        sizes, layout = (state.scores.width, len(state.shared.current)), self.structure.layout
        if sizes != (layout.width, layout.shared):
            raise ValueError(
                f"state is from another structure: it has {sizes[0]} columns and {sizes[1]} shared "
                f"parts, and this trainer needs {layout.width} and {layout.shared}"
            )
        theirs, ours = state.scores.kernels, self.scorer.kernels
        if (
            len({*map(jax.tree.structure, (theirs, ours))}) > 1
            or self._has_same_kernels(state) is False
        ):
            raise ValueError(
                "state was trained with another kernel than this trainer has. To use its weights "
                "under this one, call trainer.adopt(state)"
            )

    def _has_same_kernels(self, state: State) -> Any:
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

    @functools.partial(jax.jit, static_argnums=1)
    def _first_memory(self, size: int, context: Any) -> Memory | None:
        """Returns a learner's blank memory of an example of `size` sites, for its shape only."""
        structure = structure_at(self.structure, context)
        return self.learner.memory(structure, structure.best(Parts.zeros(structure.layout, size)))

    def _rows(self, x: Input, length: ArrayLike | None = None) -> Rows:
        one_site, as_given = self.structure.layout.one_site, self.scorer.reads_inputs
        return example_rows(x, one_site=one_site, length=length, as_given=as_given)

    def _checked(self, x: Input, y: Any) -> Checked:
        """Returns an example with any padding cleared."""
        if isinstance(y, Allowed):
            mask = jnp.asarray(y.mask) != 0
            length = jnp.asarray(len(self._rows(x)) if y.length is None else y.length)
            return Checked(self._rows(x, length), Allowed(mask, length), length)
        layout, y = self.structure.layout, jnp.asarray(y).astype(jnp.int32)
        rows = self._rows(x, length := layout.length(y))
        if not layout.one_site and y.shape[:1] != (len(rows),):
            with explaining(self.structure):
                raise ValueError(f"x has {len(rows)} rows, but y has shape {y.shape}")
        return Checked(rows, layout.output(layout.by_site(y), length), length)


def _is_output(structure: Structure, y: Any, gold: Any) -> Scalar:
    """Returns whether `y` is a valid output, or whether partial `gold` allows any output."""
    if isinstance(gold, Allowed):
        return is_satisfiable(structure, gold.mask, gold.length)  # type: ignore[arg-type]
    return structure.is_valid(jnp.asarray(y))


def _remember(state: State, slot: Scalar | None, is_made: Scalar, new: Any, old: Any) -> State:
    """Stores the learner's new memory of an example, unless the step was dropped."""
    if state.memories is None or slot is None:
        return state
    kept = jax.tree.map(functools.partial(jnp.where, is_made), new, old)
    return state.replace(memories=state.memories.write(slot, kept))


@jax.jit
def _best(structure: Structure, potentials: Parts, is_sound: Any) -> Array:
    """Returns the best output, or all -1 if the state or the mask has turned out to be wrong."""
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
    joined = Trainer(structure, scorer, learner, bool(average) and learner.averages)
    joined.schedule.check_scorer(scorer)
    return joined
