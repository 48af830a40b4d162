"""Implements the joint polynomial kernel of Morita et al. (2009), and its transformation.

Training calls `transformed_kernels` and `assemble_potentials`, and keeps the paper's matrix gamma
as a row of potentials. The functions on gamma hold the same numbers in the paper's form, over its
support vectors `(tau, y, x)`. In gamma, index 0 is the constant label `y_0 = 1`.
"""

import math
from collections.abc import Iterable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Scalar

from structjax.core import checks
from structjax.core._xla.promotion import lenient
from structjax.core.costs import Cost
from structjax.core.kernels import Kernel, PowerSeries, SeriesOf, as_kernel, polynomial
from structjax.core.parts import Parts
from structjax.core.rows.inputs import Input, Sparse, check_like, example_rows
from structjax.core.scorers.expansion import assemble_potentials
from structjax.core.scorers.kernel import CACHE_MB, KernelScorer, kernel_scorer
from structjax.core.structures.label_vector import LabelVector, label_vector

Gamma = Float[Array, "labels+1 labels+1"]


@lenient
def joint_features(y: Int[Array, " labels"], x: Input) -> Float[Array, " labels*features"]:
    r"""Returns the paper's feature map, as a dense vector.

    .. math:: \Phi(y, x) = (y_1 x) \oplus (y_2 x) \oplus \dots \oplus (y_m x)

    Args:
        y: `[labels]`, of zeros and ones.
        x: `[features]`, dense or `Sparse`.

    Examples:
        >>> joint_features(jnp.array([1, 0, 1]), jnp.array([1.0, 2.0])).tolist()
        [1.0, 2.0, 0.0, 0.0, 1.0, 2.0]

    References:
        Morita, Takamura and Okumura (2009), section 4.
    """
    return jnp.outer(
        jnp.asarray(y, float), jnp.asarray(example_rows(x, one_site=True).to_dense())
    ).ravel()


@lenient
def integrated_kernel(
    y: Int[Array, " labels"],
    x: Input,
    other_y: Int[Array, " labels"],
    other_x: Input,
    *,
    degree: int = 2,
    offset: ArrayLike = 1.0,
) -> Scalar:
    r"""Returns the polynomial kernel between `Phi(y, x)` and `Phi(y', x')`, but builds neither.

    .. math:: K_{ex} = ((y \cdot y') (x \cdot x') + c)^p

    Args:
        y: `[labels]`.
        x: `[features]`, dense or `Sparse`.
        other_y: `y'`, of the same shape.
        other_x: `x'`, of the same shape and kind.
        degree: `p`.
        offset: `c`. The paper's equation has 0, and its Algorithm 2 has 1.

    Examples:
        >>> float(integrated_kernel([1, 1], [1.0, 2.0], [1, 0], [1.0, 1.0]))
        16.0

    References:
        Morita, Takamura and Okumura (2009), section 5.1, equation 2.
    """
    labels = (jnp.asarray(y, float) * jnp.asarray(other_y, float)).sum()
    offset, dot = checks.positive("offset", offset, or_zero=True), _dots(x, _batch_of_one(other_x))
    return (labels * dot[0, 0] + offset) ** checks.whole("degree", degree)


@lenient
def transformed_kernels(
    degree: int = 2,
    *,
    offset: ArrayLike = 1.0,
    kernel: Any = None,
    order: int | None = None,
    scale: ArrayLike = 1.0,
) -> tuple[Kernel, ...]:
    r"""Splits the joint kernel into an input kernel for each size of a product of labels.

    Since `y_i^2 = y_i`, a product of `r` labels arises in `(y.y')^n` once for each of the `S(n, r)`
    ways to map `n` factors onto them. The term `c^p` is the same for all outputs, and is left out.

    .. math:: k_r(d) = \sum_n \binom{p}{n} c^{p - n} S(n, r) \, d^n, \quad d = x \cdot x'

    Args:
        degree: `p`.
        offset: `c`.
        kernel: The base kernel, whose value is then `d`. By default it is the dot product.
        order: The largest `r`, which by default is `p`.
        scale: Multiplies every kernel.

    Examples:
        At degree 2, single labels see `2 c d + d^2`, and pairs see `2 d^2`.

        >>> [kernel.coefficients.tolist() for kernel in transformed_kernels(2, offset=1.0)]
        [[0.0, 2.0, 1.0], [0.0, 0.0, 2.0]]

    References:
        Morita, Takamura and Okumura (2009), section 5.2.
    """

    def surjections(n: int, r: int) -> float:
        return float(sum((-1) ** (r - k) * math.comb(r, k) * k**n for k in range(r + 1)))

    terms = polynomial(degree, offset=offset).coefficients
    series = tuple(
        PowerSeries(terms * jnp.array([surjections(n, r) for n in range(degree + 1)]) * scale)
        for r in range(1, 1 + (order or degree))
    )
    return series if kernel is None else tuple(SeriesOf(as_kernel(kernel), each) for each in series)


def joint_polynomial(
    num_labels: int,
    *,
    degree: int = 2,
    offset: ArrayLike = 1.0,
    kernel: Any = None,
    pairs: Iterable[tuple[int, int]] | None = None,
    cost: Cost | None = None,
    margin: str = "linear",
    cache_mb: int = CACHE_MB,
    budget: int | None = None,
) -> tuple[LabelVector, KernelScorer]:
    r"""Returns the structure and the scorer of the paper's model, at any degree.

    .. math:: K((x, y), (x', y')) = ((y \cdot y') \, k(x, x') + c)^p

    Args:
        num_labels: The length of an output.
        degree: `p`.
        offset: `c`.
        kernel: The base kernel `k`, in any form that `kernel_scorer` takes. By default it is the
            paper's, `x.x'`.
        pairs: As in `label_vector`. Leaving pairs out drops their terms from the kernel.
        cost: As in `label_vector`.
        margin: As in `label_vector`.
        cache_mb: As in `kernel_scorer`.
        budget: As in `kernel_scorer`.

    Examples:
        >>> structure, scorer = joint_polynomial(9, degree=2)
        >>> structure.layout.groups, len(scorer.kernels)
        ((9, 36), 2)

    References:
        Morita, Takamura and Okumura (2009), section 5.2.
    """
    degree = checks.whole("degree", degree)
    structure = label_vector(num_labels, order=degree, pairs=pairs, cost=cost, margin=margin)
    order = len(structure.layout.groups)
    kernels = transformed_kernels(degree, offset=offset, kernel=kernel, order=order)
    return structure, kernel_scorer(*kernels, cache_mb=cache_mb, budget=budget)


@lenient
def assemble_gamma(
    x: Input, tau: ArrayLike, support_y: ArrayLike, support_x: Input, *, offset: ArrayLike = 1.0
) -> Gamma:
    r"""Returns the matrix gamma of one input under the degree-2 kernel, `[labels + 1, labels + 1]`.

    With :math:`d_t = x \cdot x^{(t)}`, for `0 < i <= j`, and with `beta` 1 if `i = j` and else 2:

    .. math::
        \gamma_{ij} = \beta_{ij} \sum_t \tau^{(t)} y_i^{(t)} y_j^{(t)} d_t^2, \quad
        \gamma_{0i} = \gamma_{i0} = c \sum_t \tau^{(t)} y_i^{(t)} d_t, \quad
        \gamma_{00} = c^2 \sum_t \tau^{(t)}

    Args:
        x: `[features]`, dense or `Sparse`.
        tau: `[support]`, the weight of each support vector.
        support_y: `[support, labels]`.
        support_x: `[support, features]`, of the same kind as `x`.
        offset: `c`.

    Examples:
        >>> assemble_gamma([1.0, 2.0], [0.5], [[1, 1]], [[1.0, 1.0]]).tolist()
        [[0.5, 1.5, 1.5], [1.5, 4.5, 9.0], [1.5, 0.0, 4.5]]

    References:
        Morita, Takamura and Okumura (2009), Algorithm 2, lines 1 to 6.
    """
    dots, tau, y = _dots(x, support_x), jnp.asarray(tau, float), jnp.asarray(support_y, float)
    if y.ndim != 2 or not tau.shape == y.shape[:1] == dots.shape[:1]:
        raise ValueError(
            "tau, support_y and support_x must each have a row for every support vector, got "
            f"shapes {tau.shape}, {y.shape} and {len(dots)} rows"
        )
    size, (i, j) = y.shape[1], np.triu_indices(y.shape[1])
    c = jnp.full_like(dots, checks.positive("offset", offset, or_zero=True))
    products = jnp.hstack([jnp.ones_like(dots), y, y[:, i] * y[:, j] * (1.0 + (i < j))])
    sums = assemble_potentials(
        [c * c, c * dots, dots**2], tau[:, None] * products, (1, size, len(i))
    )
    edge, inner = jnp.split(sums[:, 0], [1 + size])
    gamma = jnp.zeros((1 + size,) * 2).at[1 + i, 1 + j].set(inner)
    return gamma.at[0].set(edge).at[:, 0].set(edge)


@lenient
def update_gamma(
    gamma: Gamma,
    x: Input,
    tau: ArrayLike,
    new_y: ArrayLike,
    new_x: Input,
    *,
    offset: ArrayLike = 1.0,
) -> Gamma:
    r"""Returns the gamma of `x` after one more support vector, `(tau, y', x')`.

    Gamma is a sum over the support vectors, so this adds the new one's term. For `0 < i <= j`:

    .. math:: \gamma_{ij} \leftarrow \gamma_{ij} + \beta_{ij} \tau y'_i y'_j (x \cdot x')^2

    Args:
        gamma: `[labels + 1, labels + 1]`, from the support vectors so far.
        x: `[features]`, the input that it belongs to.
        tau: The new support vector's weight, a scalar.
        new_y: `[labels]`, its output.
        new_x: `[features]`, its input.
        offset: As in `assemble_gamma`.

    Examples:
        >>> update_gamma(jnp.zeros((2, 2)), [1.0, 2.0], 0.5, [1], [1.0, 1.0]).tolist()
        [[0.5, 1.5], [1.5, 4.5]]

    References:
        Morita, Takamura and Okumura (2009), section 5.3.
    """
    return gamma + assemble_gamma(x, *map(_batch_of_one, (tau, new_y, new_x)), offset=offset)


@lenient
def gamma_score(gamma: Gamma, y: Int[Array, " labels"]) -> Scalar:
    r"""Returns the score of a label vector, without any call to a kernel.

    .. math:: S(y, x) = \sum_{i, j \ge 0} y_i y_j \gamma_{ij}

    Args:
        gamma: `[labels + 1, labels + 1]`, from `assemble_gamma`.
        y: `[labels]`.

    Examples:
        >>> float(gamma_score(jnp.array([[0.5, 1.5], [1.5, 4.5]]), [1]))
        8.0

    References:
        Morita, Takamura and Okumura (2009), section 5.2.
    """
    y = jnp.append(1.0, jnp.asarray(y, float))
    return (jnp.outer(y, y) * gamma).sum()


@lenient
def gamma_potentials(gamma: Gamma) -> Parts:
    r"""Returns gamma as the potentials that `label_vector(m)` searches.

    .. math:: \langle \mathrm{potentials}, \mathrm{statistics}(y) \rangle = S(y, x) - \gamma_{00}

    Args:
        gamma: `[labels + 1, labels + 1]`, from `assemble_gamma`.

    Examples:
        >>> gamma_potentials(jnp.array([[0.5, 1.5], [1.5, 4.5]])).sites.tolist()
        [[7.5]]

    References:
        Morita, Takamura and Okumura (2009), Algorithm 2, line 7.
    """
    inner = gamma[1:, 1:]
    singles = jnp.diag(inner) + gamma[0, 1:] + gamma[1:, 0]
    pairs = (inner + inner.T)[np.triu_indices(len(inner), 1)]
    return Parts(jnp.concatenate([singles, pairs])[None], jnp.zeros(0), jnp.asarray(1))


def _batch_of_one(x: Input) -> Array:
    """Returns `x` with a new first axis."""
    return (x if isinstance(x, Sparse) else jnp.asarray(x))[None]  # type: ignore[return-value]


def _dots(x: Input, others: Input) -> Float[Array, "others 1"]:
    """Returns the dot product of the one row `x` with each row of `others`."""
    query, rows = example_rows(x, one_site=True), example_rows(others, one_site=False)
    check_like(query, rows)
    return query.dot_with()(rows)
