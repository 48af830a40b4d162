"""Implements the learners that follow a loss's gradient with any optax optimizer.

The gradient by the potentials is a `Parts` like any other change: the statistics that the model
expects, or those of a rival, less the gold ones. The scorer turns it into one by its weights.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import ArrayLike, Scalar

from structjax.core import checks
from structjax.core.learners.online import find_rival, violation
from structjax.core.parts import Parts
from structjax.core.protocols.learner import Batch, Learner, Step, Visit
from structjax.core.protocols.structure import check_log_partition
from structjax.core.pytrees import pytree, static

_ITERATIONS, _REMEMBERED = 100, 6  # Of L-BFGS, as in CRFsuite.
_TIED = 1e-6  # Potentials that differ by no more count as equal.


@pytree
class Gradient(Learner):
    """The learners `crf` and `subgradient`, which differ in their loss."""

    C: Scalar | None
    loss: str = static()  # "likelihood" or "hinge".
    optimizer: Any = static()
    batch_size: int | None = static(default=None)
    full_batch: bool = static(default=False)

    averages = False

    @property
    def epochs(self) -> int:  # type: ignore[override]
        """How many passes `fit` makes. On the full batch, each is one step."""
        return _ITERATIONS if self.full_batch else Learner.epochs

    @property
    def needs_examples(self) -> bool:  # type: ignore[override]
        """Whether it has a penalty, of which each example bears a share."""
        return self.C is not None

    def step(self, visit: Visit) -> Step:
        """Returns the loss, and minus its gradient by the potentials."""
        if self.loss == "hinge":
            loss, difference = violation(visit, find_rival(visit, "max_loss"))
            return Step(difference * (loss > 0) * visit.weight, jnp.maximum(loss, 0))
        structure = visit.structure
        check_log_partition(structure, "crf")
        total, expected = structure.expectations(visit.potentials)
        if visit.allowed is None:
            seen = structure.statistics(visit.gold)
            score = visit.potentials.score(seen)
        elif self.full_batch:  # A line search needs the true gradient. See `full_batch.py`.
            score, seen = structure.given(visit.allowed).expectations(visit.potentials)
        else:
            nudge = _tie_breaker(visit.potentials, structure.layout.groups[0])
            score, seen = structure.given(visit.allowed).expectations(visit.potentials + nudge)
            score -= nudge.dot(seen)
        return Step((seen - expected) * visit.weight, jnp.maximum(total - score, 0))

    def init(self, weights: Any) -> Any:
        """Returns the optimizer's state."""
        return self.optimizer.init(weights)

    def transform(self, batch: Batch, state: Any, weights: Any) -> tuple[Any, Any]:
        """Hands the optimizer the gradient of the mean loss, with its share of the penalty."""
        decay: Any = 0 if self.C is None else 1 / (self.C * batch.examples)
        gradient = jax.tree.map(lambda d, w: decay * w - d / batch.size, batch.direction, weights)
        value = batch.loss / batch.size + decay * optax.tree.norm(weights, squared=True) / 2
        optimizer = optax.with_extra_args_support(self.optimizer)
        return optimizer.update(gradient, state, weights, value=value)

    def descend(self, objective: Any, state: Any, weights: Any) -> tuple[Any, Any, Scalar, Scalar]:
        """Takes a step on all the data. Also returns the objective before it and after it."""

        def penalised(weights: Any) -> Scalar:
            loss, squared_norm = objective(weights)
            return loss if self.C is None else loss + squared_norm / (2 * self.C)

        if optax.tree.get(state, "grad") is None:  # Its line search keeps no gradient.
            value, gradient = jax.value_and_grad(penalised)(weights)
        else:
            value, gradient = optax.value_and_grad_from_state(penalised)(weights, state=state)
        search = {"value": value, "grad": gradient, "value_fn": penalised}
        updates, state = self.optimizer.update(gradient, state, weights, **search)
        return updates, state, value, optax.tree.get(state, "value")


def _tie_breaker(potentials: Parts, columns: int) -> Parts:
    """Returns fixed noise for each of a site's first `columns` potentials that equals another.

    Tags that are always allowed together, such as the hidden tags of one class, start with equal
    weights, and would get equal gradients for ever. Once they differ, they get no more noise.
    """
    sites = potentials.sites[:, :columns]
    is_tied = (abs(sites[:, :, None] - sites[:, None]) <= _TIED).sum(axis=2) > 1
    is_real = (jnp.arange(len(sites)) < potentials.length)[:, None]
    drawn = np.random.default_rng(0).normal(size=sites.shape)
    noise = jnp.where(is_tied & is_real, drawn, 0).astype(sites.dtype)
    noise = jnp.pad(noise, ((0, 0), (0, potentials.sites.shape[1] - columns)))
    return Parts(noise, jnp.zeros_like(potentials.shared), potentials.length)


def crf(
    optimizer: Any = None, *, C: ArrayLike | None = None, batch_size: int | None = None
) -> Gradient:
    r"""Returns the learner of a conditional random field, for a structure with `log_partition`.

    .. math:: \min \sum_i [\log Z(x_i) - F(x_i, y_i)] + \|w\|^2 / (2 C)

    With a kernel scorer it is a kernel CRF, and a step follows the gradient in the kernel's feature
    space. With partial gold, the second term is the log of the sum over the allowed outputs.

    Args:
        optimizer: Any optax optimizer. One with a line search, such as the default `optax.lbfgs`,
            takes one step on all the data in each epoch of `fit` or `train`, and cannot `update`.
            L-BFGS without a line search is refused.
        C: The weight of the loss against the penalty, a positive scalar. CRFsuite's `c2` is
            `1 / (2 C)`. None has no penalty. To `update` with one, `init` needs the number of
            examples as `slots`.
        batch_size: How many examples each step takes the mean of. By default it is 1, except that
            `fit` and `train` take up to 64 for a large model, whose steps are expensive.

    Examples:
        >>> import optax, structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), crf(optax.sgd(1.0)))
        >>> state, _ = trainer.update(trainer.init([0.0]), (jnp.array([2.0]), jnp.array([1])))
        >>> state.scores.weights.current.tolist()
        [[1.0]]

    References:
        Lafferty, McCallum and Pereira (2001), Conditional Random Fields. Lafferty, Zhu and Liu
        (2004), Kernel Conditional Random Fields.
    """
    return _gradient_learner("likelihood", optimizer or _LBFGS, C, batch_size)


def subgradient(
    optimizer: Any, *, C: ArrayLike | None = None, batch_size: int | None = None
) -> Gradient:
    r"""Returns the learner that descends the structural hinge loss, for any structure.

    .. math:: \min \sum_i \max_y [F(x_i, y) + \rho(y_i, y) - F(x_i, y_i)] + \|w\|^2 / (2 C)

    Args:
        optimizer: Any optax optimizer.
        C: As in `crf`. With it, the optimum is that of `svm_l1(C)`.
        batch_size: As in `crf`.

    Examples:
        >>> import optax, structjax as sj
        >>> learner = subgradient(optax.sgd(0.5))
        >>> trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), learner)
        >>> state, _ = trainer.update(trainer.init([0.0]), (jnp.array([2.0]), jnp.array([1])))
        >>> state.scores.weights.current.tolist()
        [[1.0]]

    References:
        Ratliff, Bagnell and Zinkevich (2007), (Online) Subgradient Methods for Structured
        Prediction.
    """
    return _gradient_learner("hinge", optimizer, C, batch_size)


_LBFGS = optax.lbfgs(memory_size=_REMEMBERED)  # One object, so that its code is compiled once.


def _gradient_learner(
    loss: str, optimizer: Any, C: ArrayLike | None, batch_size: int | None
) -> Gradient:
    """Returns the gradient learner. An optimizer with a line search makes it full-batch."""
    if isinstance(optimizer, optax.MultiSteps):
        optimizer = optax.GradientTransformationExtraArgs(optimizer.init, optimizer.update)
    if not isinstance(optimizer, optax.GradientTransformation):
        raise TypeError(f"optimizer must be such as optax.adam(0.1), got {optimizer!r}")
    state = jax.eval_shape(optimizer.init, jax.ShapeDtypeStruct((1,), jnp.float32))
    searches = bool(optax.tree.get_all_with_path(state, "value"))
    if not searches and optax.tree.get_all_with_path(state, "ScaleByLBFGSState"):
        raise ValueError(
            "L-BFGS without a line search diverges, since it would take its curvature from the "
            "gradients of different batches: use optax.lbfgs() with its line search, or optax.adam"
        )
    C = None if C is None else checks.positive("C", C)
    batch_size = None if batch_size is None else checks.whole("batch_size", batch_size)
    return Gradient(C, loss, optimizer, batch_size, searches)
