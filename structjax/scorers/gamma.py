"""The matrix gamma of Morita et al. (2009): one input's potentials under the degree-2 kernel.

A trainer keeps the same numbers as a row of potentials. These functions hold them in the paper's
form, over the paper's support vectors `(tau, y, x)`. Index 0 is the constant label `y_0 = 1`.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, Scalar

from structjax import checks, xla
from structjax.features.inputs import Input, Sparse, check_like, example_rows
from structjax.parts import Parts

Gamma = Float[Array, "labels+1 labels+1"]


def assemble_gamma(
    x: Input,
    tau: Float[Array, " support"],
    support_y: Int[Array, "support labels"],
    support_x: Input,
    *,
    offset: ArrayLike = 1.0,
) -> Gamma:
    """Returns gamma for the input `x` (section 5.2; Algorithm 2, lines 1 to 6).

    With `d_t = x.x^(t)` and `c = offset`, for `0 < i <= j`::

        gamma_ij = beta_ij sum_t tau^(t) y_i^(t) y_j^(t) d_t^2      (beta is 1 if i = j, else 2)
        gamma_0i = gamma_i0 = c sum_t tau^(t) y_i^(t) d_t
        gamma_00 = c^2 sum_t tau^(t)

    `K` in the paper's line 2 is the plain dot product. Setting both `gamma_0i` and `gamma_i0`
    supplies the factor 2 of the linear term.
    """
    query, support = example_rows(x, one_site=True), example_rows(support_x, one_site=False)
    check_like(query, support, support.num_features)
    tau, support_y = jnp.asarray(tau, float), jnp.asarray(support_y, float)
    if support_y.ndim != 2 or not tau.shape == support_y.shape[:1] == (len(support),):
        raise ValueError(
            "tau, support_y and support_x must each have a row for every support vector, got "
            f"shapes {tau.shape}, {support_y.shape} and {len(support)} rows"
        )
    dots = query.dot_with()(support)  # type: ignore[arg-type]
    constant = jnp.full_like(dots, checks.positive("offset", offset, or_zero=True))
    factors = jnp.hstack([constant, support_y * dots])
    square = xla.matmul(tau * factors.T, factors)
    inner = square[1:, 1:]
    return square.at[1:, 1:].set(jnp.triu(inner) + jnp.triu(inner, 1))


def update_gamma(
    gamma: Gamma,
    x: Input,
    tau: ArrayLike,
    new_y: Int[Array, " labels"],
    new_x: Input,
    *,
    offset: ArrayLike = 1.0,
) -> Gamma:
    """Returns the gamma of `x` after the support vector `(tau, new_y, new_x)` arrives (5.3).

    Gamma is a sum over support vectors, so `gamma' = gamma + assemble_gamma(the new one)`.
    """
    new_x = new_x if isinstance(new_x, Sparse) else jnp.asarray(new_x)
    new = jnp.asarray(tau)[None], jnp.asarray(new_y)[None], new_x[None]
    return gamma + assemble_gamma(x, *new, offset=offset)


def gamma_score(gamma: Gamma, y: Int[Array, " labels"]) -> Scalar:
    """Returns `S(y, x) = sum_{i,j >= 0} y_i y_j gamma_ij`, without any call to a kernel (5.2)."""
    y = jnp.append(1.0, jnp.asarray(y))
    return (y[:, None] * gamma * y).sum()


def gamma_potentials(gamma: Gamma) -> Parts:
    """Returns gamma as the potentials that `label_vector(m)` searches (Algorithm 2, line 7).

    They score every `y` as `S(y, x) - gamma_00`.
    """
    inner = gamma[1:, 1:]
    singles = jnp.diag(inner) + gamma[0, 1:] + gamma[1:, 0]
    pairs = (inner + inner.T)[np.triu_indices(len(inner), 1)]
    return Parts(jnp.concatenate([singles, pairs])[None], jnp.zeros(0), jnp.asarray(1))
