"""The scorer whose potentials are weighted sums of kernel values."""

from collections.abc import Callable

from jaxtyping import Array, Scalar

from structjax import checks
from structjax.dataset import Dataset
from structjax.features.inputs import Rows
from structjax.kernels import Kernel, as_kernel
from structjax.pytrees import pytree, static
from structjax.scorers.budget import BudgetScores
from structjax.scorers.expansion import GroupKernels
from structjax.scorers.kept_dots import kept_dots
from structjax.scorers.kernel_scores import KernelScores
from structjax.scorers.support import SupportBuffer

CACHE_MB = 512


@pytree
class KernelScorer:
    """See `kernel_scorer`."""

    kernels: tuple[Kernel, ...]
    cache_mb: int = static()
    budget: int | None = static()

    def init(self, groups: tuple[int, ...], x: Rows, capacity: int) -> KernelScores:
        """Returns an empty support buffer."""
        kernels = GroupKernels.of(self.kernels, groups)
        if self.budget is None:
            return KernelScores(kernels, SupportBuffer.empty(x, sum(groups), capacity))
        return BudgetScores.empty(kernels, x, self.budget)

    def prepare(self, data: Dataset) -> Array | None:
        """Checks the inputs, and returns the dot products that `Cache` reuses."""
        for kernel in self.kernels:
            if hasattr(kernel, "check_precision"):
                kernel.check_precision(data.inputs)
        return kept_dots(data, self.cache_mb) if self.budget is None else None


def kernel_scorer(
    *kernels: Kernel | Callable[[Array, Array], Scalar],
    cache_mb: int = CACHE_MB,
    budget: int | None = None,
) -> KernelScorer:
    """Returns the scorer whose potentials are weighted sums of kernel values.

    Args:
      *kernels: One input kernel for all of a structure's columns, or one for each of its groups.
        Each is `polynomial(...)`, `rbf(...)`, or a positive semi-definite JAX function of two
        dense rows.
      cache_mb: The most megabytes of dot products that training keeps from epoch to epoch. It
        changes the speed only, and may be 0.
      budget: For online learners, the most support rows that `fit` returns. The buffer holds half
        as many again, and 64 more at least. When it fills, the model is projected onto `budget` of
        its rows, so that a stream of any length runs in fixed memory. None sets no limit.
    """
    if not kernels:
        raise ValueError("kernel_scorer needs at least one kernel")
    return KernelScorer(
        tuple(map(as_kernel, kernels)),
        checks.whole("cache_mb", cache_mb, least=0),
        None if budget is None else checks.whole("budget", budget),
    )
