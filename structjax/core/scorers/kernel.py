"""Computes potentials as weighted sums of kernel values with support rows."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
from jaxtyping import Array, Float, Scalar

from structjax.core import checks, shapes
from structjax.core.kernels import Kernel, as_kernel
from structjax.core.matrices import HostMatrix
from structjax.core.packing.dataset import Dataset
from structjax.core.parts import Layout, Parts, Weights
from structjax.core.protocols.scorer import Scorer
from structjax.core.protocols.sweep import Sweep
from structjax.core.pytrees import pytree, static
from structjax.core.rows.inputs import check_like
from structjax.core.rows.protocol import Rows
from structjax.core.scorers import budget
from structjax.core.scorers.cached_sweep import CachedSweep
from structjax.core.scorers.dot_cache import cached_dots
from structjax.core.scorers.expansion import Expansion, GroupKernels, response
from structjax.core.scorers.support import NO_SLOT, SupportBuffer

CACHE_MB = 512


@pytree
class KernelScorer(Scorer):
    """Kernels, and after `init` their support rows. See `kernel_scorer`."""

    kernels: tuple[Kernel, ...] = ()
    cache_mb: int = static(default=CACHE_MB)
    budget: int | None = static(default=None)
    groups: tuple[int, ...] = static(default=())
    support: SupportBuffer = None  # type: ignore[assignment]

    @property
    def width(self) -> int:
        """The number of columns in a row of potentials."""
        return sum(self.groups)

    @property
    def forgets(self) -> bool:
        """Whether it has a budget."""
        return self.budget is not None

    @property
    def grouped(self) -> GroupKernels:
        """Each kernel with its columns."""
        return GroupKernels.of(self.kernels, self.groups)

    def init(self, layout: Layout, x: Rows, capacity: int) -> Self:
        """Returns the scorer with an empty support buffer."""
        support = SupportBuffer.empty(x, layout.width, budget.capacity(self.budget) or capacity)
        groups = GroupKernels.of(self.kernels, layout.groups).groups
        return dataclasses.replace(self, groups=groups, support=support)

    def potentials(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns `sum_r k(x, support[r]) weights[r]`, with each group's kernel on its columns."""
        support = self.support
        check_like(x, support.inputs)
        if not support.capacity:  # This is where `fit` starts, and need not be compiled.
            return jnp.zeros((len(x), self.width))
        rows, weights = jnp.arange(support.capacity), support.weights.current
        return Expansion(self.grouped, support.inputs, rows, weights, 0, support.count)(x, length)

    def respond(self, x: Rows, change: Parts, at: Array) -> Float[Array, "sites width"]:
        """Returns `k(x, x) change`."""
        return response(self.grouped, x, change)

    def add(self, x: Rows, step: Weights, slot: Scalar | None) -> tuple[Self, Scalar]:
        """Adds a step to the support buffer. Under a budget, a full buffer is projected."""
        if self.budget is None:
            support, dropped = self.support.add(x, step, slot)
        else:
            support, dropped = budget.add(self, x, step, slot)
        return self.holding(support), dropped

    def prepare(self, data: Dataset, *, reuse: bool) -> Dataset:
        """Checks the inputs, and adds the dot products that training reuses."""
        for kernel in self.kernels:
            kernel.check(data.inputs)
        megabytes = self.cache_mb if reuse and self.budget is None else 0
        return dataclasses.replace(data, prepared=cached_dots(data, megabytes))

    def open(self, data: Dataset) -> Sweep:
        """Returns the form that trains in exact blocks."""
        check_like(data.inputs, self.support.inputs)
        if self.budget is None:
            return CachedSweep(self, Weights.zeros(len(data.inputs), self.width))
        return budget.BudgetSweep.of(self, data)

    def resized(self, capacity: int | None, row_size: int) -> Self:
        """Returns the same function with room for `capacity` rows, or for what its budget needs."""
        return self.holding(
            self.support.resized(budget.capacity(self.budget) or capacity, row_size)
        )

    def with_kernels(self, kernels: Any) -> Self:
        """Returns the same weights under other kernels."""
        return dataclasses.replace(self, kernels=kernels)

    def with_support(self, x: Rows) -> Self:
        """Returns the zero function with a support row for each row of `x`."""
        count, owners = jnp.int32(len(x)), jnp.full((len(x), 2), NO_SLOT, jnp.int32)
        return self.holding(SupportBuffer(x, Weights.zeros(len(x), self.width), owners, count))

    def squared_norm(self) -> Scalar:
        """Returns `sum_rs weights[r] k(support[r], support[s]) weights[s]`."""
        support = self.support
        return (support.weights.current * self.potentials(support.inputs, support.count)).sum()

    def holding(self, support: SupportBuffer) -> Self:
        """Returns the same kernels with other support rows."""
        return dataclasses.replace(self, support=support)

    def exported(self) -> tuple[Weights, HostMatrix]:
        """Returns the weights and the inputs of the rows in use, on the host."""
        inputs, weights, _ = self.support.to_host()
        return weights, inputs

    def imported(self, layout: Layout, weights: Weights, rows: HostMatrix) -> Self:
        """Undoes `exported`. A model that is over the budget is projected."""
        support = SupportBuffer.from_host(rows, weights, capacity=shapes.rounded(rows.shape[0]))
        groups = GroupKernels.of(self.kernels, layout.groups).groups
        scorer = dataclasses.replace(self, groups=groups, support=support)
        if self.budget is None:
            return scorer
        if support.count > self.budget:
            scorer = budget.projected(scorer)
        return scorer.resized(None, 1)


def kernel_scorer(
    *kernels: Any,
    cache_mb: int = CACHE_MB,
    budget: int | None = None,
) -> KernelScorer:
    r"""Returns the scorer whose potentials are weighted sums of kernel values.

    .. math:: \mathrm{potentials}(x)_c = \sum_r k_c(x, s_r) \, w_{rc}

    Args:
        *kernels: One input kernel for all of a structure's columns, or one for each of its groups.
            Each is a `Kernel`, or any positive semi-definite callable pytree of two sites' inputs,
            such as a function or an Equinox module. A dict of those is a sum over views.
        cache_mb: The most megabytes of dot products that training keeps from epoch to epoch. It
            changes the speed only, and may be 0.
        budget: For online learners, the most support rows that `fit` returns. The buffer holds half
            as many again, and 64 more at least. When it fills, the model is projected onto `budget`
            of its rows, so that a stream of any length runs in fixed memory. None sets no limit.

    Examples:
        >>> import structjax as sj
        >>> trainer = sj.trainer(sj.label_vector(2), kernel_scorer(sj.rbf(), budget=20), sj.pa1())
        >>> trainer.init([0.0, 0.0]).scores.support.capacity
        84

    References:
        Altun, Tsochantaridis and Hofmann (2003), Hidden Markov Support Vector Machines. For the
        budget, Orabona, Keshet and Caputo (2008), The Projectron.
    """
    if not kernels:
        raise ValueError("kernel_scorer needs at least one kernel")
    return KernelScorer(
        tuple(map(as_kernel, kernels)),
        checks.whole("cache_mb", cache_mb, least=0),
        None if budget is None else checks.whole("budget", budget),
    )
