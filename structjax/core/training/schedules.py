"""Says when a learner's changes reach the model, and what follows from that for a run.

Each learner names its schedule. The trainer and the host call the schedule's methods, and so treat
all learners alike. `minibatch.py` and `full_batch.py` hold the schedules of the optimizers, and
`rounds.py` that of the built-in SVMs.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Scalar

from structjax.core.packing.dataset import Dataset
from structjax.core.parts import Parts, Weights
from structjax.core.protocols.learner import Learner, Step, Terms, Visit
from structjax.core.protocols.scorer import Scorer
from structjax.core.rows.protocol import Rows
from structjax.core.training.state import Info, State

_T = TypeVar("_T")


class Checked(NamedTuple):
    """An example in the form that every structure shares."""

    x: Rows
    gold: Any  # An output, or `Allowed`.
    length: Scalar
    slot: Scalar | None = None
    weight: Scalar | float = 1.0
    context: Any = None
    valid: Any = True  # An example that is not valid changes nothing, and counts as dropped.


def add_change(state: State, example: Checked, change: Parts, age: Any) -> tuple[State, Scalar]:
    """Returns `w + change`, and how many rows were dropped. If any were, `w` stays as it is.

    `age` is how many examples came before, which averaging needs.
    """
    sites = Weights.step(jnp.where(example.valid, change.sites, 0), age)
    scorer, no_room = state.scores.add(example.x, sites, example.slot)
    dropped = jnp.asarray(no_room + (1 - example.valid), jnp.int32)
    shared = Weights.step(jnp.where(dropped == 0, change.shared, 0), age)
    return state.replace(
        scores=scorer,
        shared=jax.tree.map(jnp.add, state.shared, shared),
        seen=state.seen + (dropped == 0),
        dropped=state.dropped + dropped,
    ), dropped


@dataclasses.dataclass(frozen=True)
class Online:
    """Adds each example's change to the model at once, as the perceptron and PA do."""

    learner: Learner

    # Whether a step changes only its example's rows, so that a scorer may cache potentials, and add
    # support rows as they come.
    has_local_steps: ClassVar[bool] = True
    # Whether an epoch can be run a few blocks at a time.
    can_pause: ClassVar[bool] = True
    # Whether an example of weight n is visited n times. Otherwise the weight scales its loss.
    repeats_heavy_examples: ClassVar[bool] = True

    def apply(self, state: State, example: Checked, step: Step) -> tuple[State, Scalar]:
        """Hands the model one step. Also returns how many rows were dropped."""
        return add_change(state, example, step.change, state.seen)

    def completed(self, state: State, slot: Scalar | None, visit: Visit) -> Visit:
        """Returns the visit with the output that is to stand in for any partial gold."""
        return visit

    def measure(self, run: State, slot: Scalar | None, visit: Visit) -> tuple[State, Terms]:
        """Returns the run, and what one example contributes to its objective."""
        return run, self.learner.measure(visit)  # type: ignore[misc]

    def after_measuring(self, run: State, data: Dataset) -> State:
        """Returns a run, whose objective has just been measured, ready for the next epoch."""
        return run

    def init(self, state: State, examples: int) -> State:
        """Returns a state that is ready for `Trainer.update`, on so many examples or 0."""
        return state.replace(learner=None)

    def take_over(self, state: State) -> State:
        """Returns a state that is ready for `Trainer.update`, though another learner trained it."""
        return state.replace(learner=None)

    def open(self, state: State, data: Dataset, *, is_new: bool, ready: bool) -> State:
        """Returns a state that is ready for epochs. Its sweep has its caches if `ready` is set."""
        sweep = state.scores.open(data)
        return state.replace(scores=sweep.ready(data) if ready else sweep, learner=None)

    def epoch(
        self, trainer: Any, run: State, data: Dataset, walk: Callable[[], tuple[State, Info]]
    ) -> tuple[State, Info]:
        """Learns from the data, given the function that visits their examples one by one."""
        return walk()

    def close(self, state: State) -> State:
        """Returns a trained state without what belongs to one run only."""
        return state

    def with_derivative(
        self, train: Callable[[Any, Dataset], tuple[State, _T]], trainer: Any, data: Dataset
    ) -> tuple[State, _T]:
        """Returns `train(trainer, data)`, with the derivative of its result if that is known."""
        return train(trainer, data)

    def has_converged(self, info: Info) -> bool:
        """Returns, from an epoch's info, whether more epochs would change nothing."""
        return False

    def may_stop(self, run: State) -> bool:
        """Returns whether a run whose duality gap has closed is also finished otherwise."""
        return True

    def summary(self, info: Info) -> str:
        """Returns a few words on an epoch, for a progress bar."""
        return f"{info.updates:,} updates"

    def signature(self) -> list[float]:
        """Returns numbers that tell apart learners which differ only in the functions they hold."""
        return []

    def check_scorer(self, scorer: Scorer) -> None:
        """Raises if the learner cannot train this scorer."""

    def check_slots(self, state: State) -> None:
        """Raises if the state has no place for what the learner keeps of an example's slot."""

    def check_partial_gold(self) -> None:
        """Raises if the learner needs whole gold outputs."""

    def continued(self, state: State, has_support_rows: bool) -> State:
        """Returns what `fit` goes on from, of a trained state, or raises if it cannot."""
        return state.replace(memories=None, objective=None)  # It may have been an SVM's.

    def check_mesh(self, data: Dataset, start: State | None) -> None:
        """Raises if the learner needs a single device for this run."""

    def mixing_factor(self, devices: int) -> int:
        """Returns what each device multiplies its examples' weights by, if weights are mixed."""
        return 1


class Dual(Online):
    """Adds each change at once, and keeps multipliers for each example, as an SVM does.

    The weights must stay the sum that the multipliers say, which ties a state to its data.
    """

    repeats_heavy_examples = False

    def check_scorer(self, scorer: Scorer) -> None:
        """Raises if the scorer has a budget."""
        if scorer.forgets:
            raise ValueError(
                "an SVM cannot have a budget, since projection would part its weights from its "
                "multipliers: use an online learner, or train it without and call compress"
            )

    def check_slots(self, state: State) -> None:
        """Raises if the state has no working sets."""
        if state.memories is None:
            raise ValueError("an SVM needs init(x, slots=...) to keep working sets")

    def check_partial_gold(self) -> None:
        """Raises, since the multipliers belong to one gold output."""
        raise ValueError("a learner with its own memory needs whole gold outputs")

    def continued(self, state: State, has_support_rows: bool) -> State:
        """Raises, since the multipliers belong to other examples."""
        raise ValueError(
            "a learner with its own memory cannot continue from a state, whose memories belong to "
            "other data: fit it on all the data, or use an online learner"
        )

    def mixing_factor(self, devices: int) -> int:
        """Returns the number of devices, so that the mean of their changes is the true sum."""
        return devices
