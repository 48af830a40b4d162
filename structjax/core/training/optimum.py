"""Trains an SVM until its duality gap has closed, in one function that has a gradient."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import ArrayLike, PRNGKeyArray, Scalar

from structjax.core import checks
from structjax.core._xla import loops
from structjax.core._xla.promotion import lenient
from structjax.core.learners.working_set import WorkingSet
from structjax.core.packing.dataset import Dataset
from structjax.core.training import epochs as passes
from structjax.core.training import implicit
from structjax.core.training.state import State, register_with_flax
from structjax.core.training.trainer import Trainer


@lenient
def svm_optimum(
    trainer: Trainer,
    data: Dataset,
    key: PRNGKeyArray | None = None,
    *,
    tol: ArrayLike = 1e-4,
    epochs: int = 2000,
) -> State:
    r"""Returns an SVM's optimum, which `jit`, `vmap` and `grad` can transform.

    It is `train`, except that it stops when the duality gap has closed. The derivative is that of
    the optimum: the constraints with a multiplier stay tight, which is a linear system in the
    multipliers. So its memory does not grow with the epochs.

    .. math:: \rho(y_i, y) - \langle w, \Phi(x_i, y_i) - \Phi(x_i, y) \rangle = \xi_i

    The weights and the objective have a gradient by `C`, the kernel's arrays and the cost's. Where
    the gap stays above 0.01, or full working sets have merged more than 1% of the multipliers,
    asking for it raises an error, or under `jit` or `vmap` gives NaN.

    Args:
        trainer: A trainer with an SVM as its learner.
        data: From `trainer.pack`.
        key: Shuffles each epoch. None stands for `jax.random.key(0)`.
        tol: The relative duality gap at which to stop. The gradient is exact once training has
            found which constraints are tight, so it needs a smaller gap than predictions do.
        epochs: The most passes to make. If they run out, `state.objective.gap` is above `tol`.

    Examples:
        >>> import structjax as sj
        >>> def with_C(C):
        ...     return sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.svm_l2(C))
        >>> data = with_C(1.0).pack([[1.0]], [[1]])
        >>> def weight(C):  # It is C / (1 + C).
        ...     return svm_optimum(with_C(C), data).scores.weights.current[0, 0]
        >>> float(jax.grad(weight)(1.0))
        0.25

    References:
        Chapelle, Vapnik, Bousquet and Mukherjee (2002), Choosing Multiple Parameters for Support
        Vector Machines.
    """
    if not isinstance(trainer.learner, WorkingSet):
        raise ValueError("svm_optimum needs svm_hard, svm_l1 or svm_l2 as the trainer's learner")
    if not isinstance(data, Dataset):
        raise TypeError(f"data must come from trainer.pack(x, y), got {type(data).__name__}")
    register_with_flax()
    tol, epochs = checks.positive("tol", tol, or_zero=True), checks.whole("epochs", epochs)
    state = _optimum(trainer, data, jax.random.key(0) if key is None else key, tol, epochs)
    implicit.check_has_derivative(trainer, state)
    return state


@jax.jit
@lenient
def _optimum(trainer: Trainer, data: Dataset, key: PRNGKeyArray, tol: Scalar, most: int) -> State:
    state = _solved(*lax.stop_gradient((trainer, data, key, tol)), most)
    return implicit.at_optimum(state, trainer, data)


def _solved(trainer: Trainer, data: Dataset, key: PRNGKeyArray, tol: Scalar, most: int) -> State:
    """Returns the state once its gap is within `tol`, or after the `most` epochs."""

    def is_open(carry: tuple[State, Scalar]) -> Scalar:
        run, number = carry
        assert run.objective is not None
        return (number == 0) | ((number < most) & (run.objective.gap > tol))

    def epoch(carry: tuple[State, Scalar]) -> tuple[State, Scalar]:
        run, number = carry
        order = passes.epoch_order(data, key, number)
        run, _ = passes.learn(trainer, run, data, order, (0, len(order.blocks)))
        return passes.measured(trainer, run, data), number + 1

    with loops.style("plain"):
        start = passes.begin(trainer, None, data), jnp.asarray(0)
        run, _ = lax.while_loop(is_open, epoch, start)
    return trainer.schedule.close(run.replace(scores=run.scores.close(data)))
