"""Gives an SVM's optimum its derivative, by implicit differentiation.

The model is `w = sum alpha (Phi(gold) - Phi(rival))`, over the *active* constraints: those with a
multiplier. Near the optimum they stay active, and each one's loss equals its example's slack:

    margin - <w, Phi(gold) - Phi(rival)> = slack

The slack is zero under a hard margin, and `sum alpha / C` under L2 slack. Under L1 slack it is
zero too, unless the example is *at the bound* `sum alpha = C`, which then takes its equation's
place. These equations are linear in the multipliers, and so is their derivative. Conjugate
gradients solve it from products with the kernel, so neither the epochs nor a Gram matrix are kept.

Active constraints are often linearly dependent, since outputs share parts. The multipliers then
have many derivatives, which all give `w` the same one.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float, Int, Scalar

from structjax.core import checks
from structjax.core._xla import loops, xla
from structjax.core._xla.conjugate_gradients import conjugate_gradients
from structjax.core._xla.derivatives import differentiated_as, with_gradient_of
from structjax.core._xla.promotion import lenient
from structjax.core.learners.constraints import Constraints
from structjax.core.learners.working_set import WorkingSet
from structjax.core.packing.contexts import structure_at
from structjax.core.packing.dataset import BLOCK, Dataset
from structjax.core.parts import Weights
from structjax.core.protocols.scorer import Scorer
from structjax.core.rows.protocol import Rows
from structjax.core.scorers.kernel import KernelScorer
from structjax.core.scorers.linear import LinearScorer
from structjax.core.scorers.per_view import ViewScorer
from structjax.core.scorers.support import SupportBuffer
from structjax.core.training.memories import Memories
from structjax.core.training.state import State

_Multipliers = Float[Array, "examples entries"]  # In the order of the packed data.
_STEPS_PER_CONSTRAINT = 10  # Without rounding, conjugate gradients would need one at most.
# Past either limit, the working sets misstate which constraints are active.
_WIDEST_GAP, _MOST_MERGED = 0.01, 0.01


def check_has_derivative(trainer: Any, state: State) -> None:
    """Raises if the host sees that an SVM's state is differentiated, and has no derivative."""
    if not isinstance(trainer.learner, WorkingSet) or checks.is_concrete(state.scores):
        return
    gap, merged = _gap_and_merged_share(state)
    if checks.is_concrete(gap) and not gap <= _WIDEST_GAP:
        raise ValueError(
            f"the SVM stopped at a duality gap of {float(gap):.2g}, but the gradient is that of "
            f"its optimum, which needs a gap of {_WIDEST_GAP} at most: use svm_optimum with its "
            "default tol, raise epochs, or lower C"
        )
    if checks.is_concrete(merged) and merged > _MOST_MERGED:
        raise ValueError(
            f"full working sets have merged {float(merged):.1%} of the SVM's multipliers, but the "
            "gradient needs each constraint apart: raise the learner's capacity"
        )


def _gap_and_merged_share(state: Any) -> tuple[Scalar, Scalar]:
    """Returns the duality gap, and the aggregates' share of all multipliers."""
    gap, alpha = lax.stop_gradient((state.objective.gap, state.memories.examples[0]))
    return gap, alpha[:, 0].sum() / jnp.where(alpha.any(), alpha.sum(), 1)


@jax.custom_jvp
def at_optimum(state: State, trainer: Any, data: Dataset) -> State:
    """Returns an SVM's state as it is, with the optimum's derivative by the trainer and data."""
    return state


@functools.partial(at_optimum.defjvp, symbolic_zeros=True)
@lenient
def _derivative(primals: Any, tangents: Any) -> tuple[State, State]:
    """Returns the state and its tangent, by way of the multipliers' tangent."""
    fixed, trainer, data = primals
    if _perturbed(fixed, tangents[0])[0]:
        raise TypeError(
            "the SVM's optimum has no gradient by a value that a function closes over: pass it to "
            "the kernel through jax.tree_util.Partial, or keep it in a field"
        )
    memories = fixed.memories
    # Going through `at_optimum` again makes higher derivatives right.
    alpha = at_optimum(*primals).memories.examples[0][data.origins]  # type: ignore[union-attr]
    values, changes, rebuilt = _perturbed((trainer, data), tuple(tangents[1:]))
    gap, merged = _gap_and_merged_share(fixed)
    one_or_nan = jnp.where((gap <= _WIDEST_GAP) & (merged <= _MOST_MERGED), 1, jnp.nan)
    changes = [change * one_or_nan.astype(change.dtype) for change in changes]
    with loops.style("plain"):
        differences = _Differences.of(lax.stop_gradient(trainer), lax.stop_gradient(data), memories)

    def dual(values: list[Array]) -> _Dual:
        trainer, data = rebuilt(values)
        return _Dual(trainer, data, memories, differences)

    with loops.style("differentiable"):
        here = dual(values)
        _, limits_change = jax.jvp(lambda values: dual(values).limits, [values], [changes])
        at_bound, free = here.free_directions(alpha)
        # An example at the bound follows its limit. Any share among its rivals will do.
        totals = jnp.where(at_bound, alpha.sum(axis=1, keepdims=True), 1)
        forced = jnp.where(at_bound, alpha / totals * limits_change, 0)
        arguments = [values, alpha], [changes, forced]
        _, imbalance = jax.jvp(lambda values, alpha: dual(values).slopes(alpha), *arguments)
        steps = _STEPS_PER_CONSTRAINT * (1 + (alpha > 0).sum())
        correction = lax.custom_linear_solve(
            lambda direction: free(here.curvature(free(direction))),
            free(imbalance),
            functools.partial(conjugate_gradients, steps=steps),
            symmetric=True,
        )
        arguments = [values, alpha], [changes, forced + free(correction)]
        return jax.jvp(lambda values, alpha: dual(values).state(alpha, fixed), *arguments)


class _Differences(NamedTuple):
    """The statistics `gold - rival` of every entry of every working set."""

    sites: Float[Array, "sites entries width"]
    shared: Float[Array, "examples entries shared"]
    owners: Int[Array, " sites"]  # Each site's example.

    @staticmethod
    def of(trainer: Any, data: Dataset, memories: Memories) -> "_Differences":
        """Writes them out, with zeros for the entries that are free."""
        layout, entries = trainer.structure.layout, memories.examples[0].shape[1]
        sites, sizes = jnp.arange(len(data.inputs)), _size_numbers(data)

        def fill(size: int, i: Scalar, filled: tuple[Array, Array]) -> tuple[Array, Array]:
            known, _ = _working_set(trainer, data, memories, order[i], size)
            each = known.differences()
            places = data.starts[order[i]] + jnp.arange(size)
            sites = filled[0].at[places].add(each.sites.swapaxes(0, 1))
            return sites, filled[1].at[order[i]].set(each.shared)

        order = jnp.argsort(sizes)
        bounds = sizes[order].searchsorted(jnp.arange(len(data.sizes) + 1))
        filled = (
            jnp.zeros((len(sites), entries, layout.width)),
            jnp.zeros((len(data), entries, layout.shared)),
        )
        for number, size in enumerate(data.sizes):
            body = functools.partial(fill, size)
            filled = lax.fori_loop(bounds[number], bounds[number + 1], body, filled)
        owners = jnp.minimum(data.starts[1:].searchsorted(sites, side="right"), len(data) - 1)
        return _Differences(*filled, owners)

    def combined(self, alpha: _Multipliers) -> tuple[Array, Array]:
        """Returns their sum under the multipliers: a row for each site, and the shared parts."""
        sites = (alpha[self.owners, :, None] * self.sites).sum(axis=1)
        return sites, (alpha[:, :, None] * self.shared).sum(axis=(0, 1))

    def dots(self, sites: Array, shared: Array) -> _Multipliers:
        """Returns each one's inner product with the potentials of the data."""
        by_site = (self.sites * sites[:, None]).sum(axis=2)
        by_example = jax.ops.segment_sum(by_site, self.owners, len(self.shared))
        return by_example + (self.shared * shared).sum(axis=2)


class _Dual:
    """The SVM's dual on fixed working sets, as a differentiable function of their multipliers."""

    def __init__(
        self, trainer: Any, data: Dataset, memories: Memories, differences: _Differences
    ) -> None:
        self.trainer, self.data = trainer, data
        self.memories, self.differences, self.slack = memories, differences, trainer.learner.slack
        weights = jnp.where(data.weights > 0, data.weights, 1)[:, None]
        self.limits = weights * (1 if self.slack == "none" else trainer.learner.C)
        self.blank = trainer.scorer.suited_to(data).init(trainer.structure.layout, data.inputs, 0)

    def margins(self) -> _Multipliers:
        """Returns what the cost asks of each constraint."""

        def margins(size: int, example: Scalar) -> Array:
            known, gold = _working_set(self.trainer, self.data, self.memories, example, size)
            listed = known.margins_against(gold)
            # The aggregate has no rival to ask the cost about, so it scales as the others do.
            before = jnp.where(known.alpha > 0, known.margins, 0)[1:].sum()
            scale = jnp.where(before > 0, listed.sum() / jnp.where(before > 0, before, 1), 1)
            return listed.at[0].set(known.margins[0] * scale)

        branches = [functools.partial(margins, size) for size in self.data.sizes]
        examples = _size_numbers(self.data), jnp.arange(len(self.data))
        return lax.map(lambda each: lax.switch(each[0], branches, each[1]), examples)

    def free_directions(self, alpha: _Multipliers) -> tuple[Array, Callable[[Array], Array]]:
        """Returns who is at the bound, and the projection onto changes that keep the active set."""
        is_active, rounding = alpha > 0, jnp.finfo(alpha.dtype).eps ** 0.5 / 10
        at_bound = alpha.sum(axis=1, keepdims=True) >= self.limits * (1 - rounding)
        at_bound &= self.slack == "l1"
        counts = jnp.maximum(is_active.sum(axis=1, keepdims=True), 1)

        def free(change: _Multipliers) -> _Multipliers:
            mean = jnp.where(is_active, change, 0).sum(axis=1, keepdims=True) / counts
            return jnp.where(is_active, change - jnp.where(at_bound, mean, 0), 0)

        return at_bound, free

    def leads(self, alpha: _Multipliers) -> _Multipliers:
        """Returns by how much gold outscores each rival, under the model of these multipliers."""
        sites, shared = self.differences.combined(alpha)
        scorer = _with_change(self.blank, self.data.inputs, sites)
        return self.differences.dots(
            _potentials(scorer, self.data.inputs, self.data.starts[-1]), shared
        )

    def curvature(self, alpha: _Multipliers) -> _Multipliers:
        """Returns minus the dual's Hessian, times `alpha`."""
        slacks = alpha.sum(axis=1, keepdims=True) / self.limits if self.slack == "l2" else 0
        return self.leads(alpha) + slacks

    def slopes(self, alpha: _Multipliers) -> _Multipliers:
        """Returns the dual's gradient."""
        return self.margins() - self.curvature(alpha)

    def state(self, alpha: _Multipliers, like: State) -> State:
        """Returns a state with the model of these multipliers."""
        assert like.objective is not None
        sites, shared = self.differences.combined(alpha)
        dual = (alpha * (self.margins() - self.curvature(alpha) / 2)).sum()
        norm = (alpha * self.leads(alpha)).sum()
        objective = like.objective._replace(
            primal=with_gradient_of(like.objective.primal, dual),
            dual=with_gradient_of(like.objective.dual, dual),
            squared_norm=with_gradient_of(like.objective.squared_norm, norm),
        )
        stored, *rest = self.memories.examples
        examples = stored.at[self.data.origins].set(alpha), *rest
        return like.replace(
            scores=_with_change(self.blank, self.data.inputs, sites),
            shared=Weights(shared, like.shared.lag),
            memories=Memories(self.memories.starts, examples, self.memories.sites),
            objective=objective,
        )


def _working_set(
    trainer: Any, data: Dataset, memories: Memories, example: Scalar, size: int
) -> tuple[Constraints, Array]:
    """Returns a packed example's constraints, and the gold output that they belong to."""
    start, stop = xla.take(data.starts, example), xla.take(data.starts, example + 1)
    structure = structure_at(trainer.structure, data.context(example, size))
    gold = data.gold(structure.layout, start, size, stop - start)
    memory = memories.read(xla.take(data.origins, example), size)
    if data.partial:
        structure = structure.tolerating(gold.mask)
        gold = Constraints.completion(structure, stop - start, memory)
    return Constraints.load(structure, gold, memory), gold


def _size_numbers(data: Dataset) -> Int[Array, " examples"]:
    """Returns the place in `data.sizes` of the least size that each example fits."""
    return jnp.array(data.sizes).searchsorted(data.least_sizes)


def _with_change(scorer: Scorer, x: Rows, change: Float[Array, "sites width"]) -> Scorer:
    """Returns an untrained scorer after one change at all the rows `x`, as `train` lays it out."""
    step = Weights.step(change, 0)
    if isinstance(scorer, ViewScorer):
        parts = scorer.parts.items()
        return ViewScorer({name: _with_change(part, x.views[name], change) for name, part in parts})
    if isinstance(scorer, KernelScorer):
        return scorer.holding(SupportBuffer.of(x, step))
    if isinstance(scorer, LinearScorer):  # Its `add` suits a change at a few rows.
        product = differentiated_as(_transposed_times, lambda x, change: x.transposed_times(change))
        return LinearScorer(Weights.step(product(x, change), 0))
    return scorer.add(x, step, None)[0]


def _transposed_times(x: Rows, change: Array) -> Array:
    """Returns `x.T @ change`, in a way that reverse mode can pass for sparse rows too."""

    def times(weights: Array) -> Array:
        return _potentials(LinearScorer(Weights.step(weights, 0)), x, jnp.asarray(len(x)))

    with loops.style("differentiable"):
        return jax.vjp(times, jnp.zeros((x.num_features, change.shape[1])))[1](change)[0]


def _potentials(scorer: Scorer, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
    """Returns the potentials of the first `length` rows, a block at a time."""

    @jax.checkpoint  # Otherwise the gradient would keep every kernel value.
    def of_block(rows: Array) -> Array:
        return scorer.potentials(x.take(jnp.minimum(rows, len(x) - 1)), (rows < length).sum())

    size = min(BLOCK, len(x))
    rows = jnp.arange(-(-len(x) // size) * size).reshape(-1, size)
    return lax.map(of_block, rows).reshape(rows.size, -1)[: len(x)]


def _perturbed(primals: Any, tangents: Any) -> tuple[list[Array], list[Array], Callable[..., Any]]:
    """Returns the leaves that have a tangent, those tangents, and what puts such leaves back."""
    leaves, tree = jax.tree.flatten(primals)
    changes = {
        i: change
        for i, change in enumerate(jax.tree.leaves(tangents))
        if not isinstance(change, SymbolicZero) and change.dtype != jax.dtypes.float0
    }

    def rebuilt(values: list[Array]) -> Any:
        given = dict(zip(changes, values, strict=True))
        return jax.tree.unflatten(tree, [given.get(i, leaf) for i, leaf in enumerate(leaves)])

    return [leaves[i] for i in changes], list(changes.values()), rebuilt
