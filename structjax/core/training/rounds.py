"""Trains an SVM on partial gold, by the concave-convex procedure of Yu and Joachims (2009).

An example's slack is `max_y [F(y) + margin(y)] - max_h F(h)`, over the allowed outputs `h`, so the
objective is not convex. A *round* holds one `h` for each example, its *completion*. That gives an
ordinary SVM, whose primal bounds the objective from above, and equals it where the round began.

A round ends when the objective, with all examples completed anew, is below that SVM's dual. The
dual is at most the SVM's optimum, which is at most the objective where the round began. So each
round begins at a lower objective than the last, though none is solved exactly.

Held completions tend to stay the best ones, since the SVM is asked to make them so. The first
epochs therefore may complete an example anew at any visit, as `Trainer.update` does.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Scalar

from structjax.core.learners.working_set import WorkingSet
from structjax.core.packing.dataset import Dataset
from structjax.core.protocols.learner import Memory, Terms, Visit
from structjax.core.training import implicit
from structjax.core.training.memories import Memories
from structjax.core.training.schedules import Dual
from structjax.core.training.state import Objective, State

_T = TypeVar("_T")
_FREE_EPOCHS = 10  # Before the first round.
_ROUNDING = 1e-5  # A round that begins at its own optimum can end only this near to it.


class Rounds(NamedTuple):
    """The completions of a run on partial gold. `State.learner` holds one."""

    ceiling: Scalar  # The objective where this round began, or infinity before the first.
    held: Memories  # Those of this round.
    proposed: Memories  # Those under the model that was measured last.
    saving: Scalar  # By how much the proposed ones lower the primal, added up while measuring.


class WorkingSets(Dual):
    """The schedule of the built-in SVMs, which take partial gold and go on from a state."""

    learner: WorkingSet

    def open(self, state: State, data: Dataset, *, is_new: bool, ready: bool) -> State:
        """Returns a run, with room for completions if the gold is partial."""
        run = super().open(state, data, is_new=is_new, ready=ready)
        if not data.partial:
            return run
        assert run.memories is not None
        rivals, _ = run.memories.sites
        blank = Memories(run.memories.starts, None, jnp.zeros_like(rivals[:, 0]))
        return run.replace(
            learner=Rounds(jnp.full((), jnp.inf, float), blank, blank, jnp.zeros(()))
        )

    def completed(self, state: State, slot: Scalar | None, visit: Visit) -> Visit:
        """Returns the visit with the round's completion, if there is a round."""
        if visit.allowed is None:
            return visit
        if (rounds := state.learner) is None:
            return visit._replace(gold=self.learner.completion(visit))
        sites = rounds.held.read(slot, len(visit.potentials.sites)).sites
        held = visit.structure.layout.output(sites, visit.potentials.length)
        return visit._replace(
            gold=jax.lax.cond(
                rounds.ceiling < jnp.inf, lambda: held, lambda: self.learner.completion(visit)
            )
        )

    def measure(self, run: State, slot: Scalar | None, visit: Visit) -> tuple[State, Terms]:
        """Returns the example's terms, and notes its new completion in the run."""
        if (rounds := run.learner) is None:
            return super().measure(run, slot, visit)
        terms, completion, saving = self.learner.measure_partial(visit)
        proposal = Memory(None, visit.structure.layout.by_site(completion))
        rounds = rounds._replace(
            proposed=rounds.proposed.write(slot, proposal), saving=rounds.saving + saving
        )
        return run.replace(learner=rounds), terms

    def after_measuring(self, run: State, data: Dataset) -> State:
        """Begins a round if one is due, and counts in the gap what new completions would save."""
        if (rounds := run.learner) is None:
            return run
        assert run.objective is not None
        primal, dual = run.objective.primal, run.objective.dual
        # A hard margin waits for completions that some model separates.
        may_begin = (run.seen // data.firsts[-1] >= _FREE_EPOCHS) & jnp.isfinite(primal)
        is_due = jnp.where(
            rounds.ceiling < jnp.inf, primal < jnp.minimum(dual, rounds.ceiling), may_begin
        )
        ceiling = jnp.where(is_due, primal, rounds.ceiling)
        held = jax.tree.map(functools.partial(jnp.where, is_due), rounds.proposed, rounds.held)
        upper, lower = jnp.maximum(primal + rounds.saving, dual), jnp.minimum(primal, dual)
        return run.replace(
            objective=run.objective._replace(gap=jnp.where(upper > 0, 1 - lower / upper, 0)),
            learner=Rounds(ceiling, held, rounds.proposed, jnp.zeros(())),
        )

    def with_derivative(
        self, train: Callable[[Any, Dataset], tuple[State, _T]], trainer: Any, data: Dataset
    ) -> tuple[State, _T]:
        """Trains without a derivative, and gives the state that of the optimum."""
        state, rest = train(*jax.lax.stop_gradient((trainer, data)))
        return implicit.at_optimum(state, trainer, data), rest

    def may_stop(self, run: State) -> bool:
        """Returns whether the objective is no higher than where the round began."""
        if run.learner is None:
            return True
        assert run.objective is not None
        return float(run.objective.primal) <= float(run.learner.ceiling) * (1 + _ROUNDING)

    def close(self, state: State) -> State:
        """Drops the rounds. Each working set keeps the completion that it belongs to."""
        return state.replace(learner=None)

    def check_partial_gold(self) -> None:
        """Accepts it."""

    def continued(self, state: State, has_support_rows: bool) -> State:
        """Returns the state with its working sets, or raises if it has none."""
        if state.memories is None:
            raise ValueError(
                "an SVM continues from its working sets, and this state has none: another learner "
                "trained it, or compress or expand dropped them. Fit the SVM without a state"
            )
        return state.replace(objective=Objective.unknown())

    def check_mesh(self, data: Dataset, start: State | None) -> None:
        """Raises for partial gold, and for a run that goes on from a state."""
        if data.partial or start is not None:
            raise ValueError("with partial gold or from a state, an SVM trains on one device")
