"""The joint polynomial kernel of Morita et al. (2009), and its transformation (sections 4, 5)."""

import math
from collections.abc import Iterable

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, Scalar

from structjax import checks
from structjax.costs import Cost
from structjax.features.inputs import Input, check_like, example_rows
from structjax.kernels import PowerSeries, polynomial
from structjax.scorers.kernel import CACHE_MB, KernelScorer, kernel_scorer
from structjax.structures.label_vector import LabelVector, label_vector


def joint_features(y: Int[Array, " labels"], x: Input) -> Float[Array, " labels*features"]:
    """Returns `Phi(y, x) = (y_1 x) ++ (y_2 x) ++ ... ++ (y_m x)`, as a dense vector (section 4).

    >>> joint_features(jnp.array([1, 0, 1]), jnp.array([1.0, 2.0]))
    Array([1., 2., 0., 0., 1., 2.], dtype=float32)
    """
    return jnp.outer(jnp.asarray(y), example_rows(x, one_site=True).to_dense()).ravel()


def integrated_kernel(
    y: Int[Array, " labels"],
    x: Input,
    other_y: Int[Array, " labels"],
    other_x: Input,
    *,
    degree: int = 2,
    offset: ArrayLike = 1.0,
) -> Scalar:
    """Returns `K_ex = ((y.y') (x.x') + offset)^degree` (section 5.1, equation 2).

    This is the polynomial kernel between `Phi(y, x)` and `Phi(y', x')`, without building either.
    The paper's equation has `offset=0`, and its Algorithm 2 has `offset=1`.
    """
    labels = (jnp.asarray(y, float) * jnp.asarray(other_y, float)).sum()
    offset = checks.positive("offset", offset, or_zero=True)
    return (labels * _input_dot(x, other_x) + offset) ** checks.whole("degree", degree)


def _input_dot(x: Input, other: Input) -> Scalar:
    """Returns `x.x'` for two dense or two sparse inputs."""
    a, b = example_rows(x, one_site=True), example_rows(other, one_site=True)
    check_like(a, b, b.num_features)
    return a.dot_with()(b)[0, 0]  # type: ignore[arg-type]


def joint_polynomial(
    num_labels: int,
    *,
    degree: int = 2,
    offset: ArrayLike = 1.0,
    pairs: Iterable[tuple[int, int]] | None = None,
    cost: Cost | None = None,
    margin: str = "linear",
    cache_mb: int = CACHE_MB,
    budget: int | None = None,
) -> tuple[LabelVector, KernelScorer]:
    """Returns the structure and scorer of the transformed kernel (section 5.2), at any degree.

    Since `y_i^2 = y_i`, `((y.y') d + c)^p` with `d = x.x'` splits into a sum over products of up
    to `p` labels, each times a polynomial in `d`. At degree 2, single labels see `d^2 + 2 c d` and
    pairs see `2 d^2`. The term `c^p` is the same for all outputs, and is left out.

    Args:
      num_labels: The length of an output.
      degree: `p`.
      offset: `c`.
      pairs: As in `label_vector`. Leaving pairs out drops their terms from the kernel.
      cost: As in `label_vector`.
      margin: As in `label_vector`.
      cache_mb: As in `kernel_scorer`.
      budget: As in `kernel_scorer`.

    >>> structure, scorer = joint_polynomial(9, degree=2, offset=1.0)
    >>> [kernel.coefficients.tolist() for kernel in scorer.kernels]
    [[0.0, 2.0, 1.0], [0.0, 0.0, 2.0]]
    """
    terms = polynomial(degree, offset=offset).coefficients
    structure = label_vector(num_labels, order=degree, pairs=pairs, cost=cost, margin=margin)
    # A product of r labels arises in (y.y')^n once for each way to map n factors onto them.
    kernels = (
        PowerSeries(terms * jnp.array([float(_surjections(n, r)) for n in range(degree + 1)]))
        for r in range(1, len(structure.layout.groups) + 1)
    )
    return structure, kernel_scorer(*kernels, cache_mb=cache_mb, budget=budget)


def _surjections(n: int, r: int) -> int:
    return sum((-1) ** (r - k) * math.comb(r, k) * k**n for k in range(r + 1))
