"""Evaluates a kernel expansion: `potentials(x)[c] = sum_r k_c(support[r], x) weights[r, c]`."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Float, Int, Scalar

from structjax.core._xla import loops, xla
from structjax.core._xla.derivatives import differentiated_as
from structjax.core._xla.promotion import lenient
from structjax.core.kernels import RBF, Kernel, PowerSeries
from structjax.core.parts import Parts, changed_sites
from structjax.core.pytrees import pytree, static
from structjax.core.rows.protocol import Rows

# Support rows that are multiplied at a time. More run faster, but the last chunk is partly empty.
_LEAST_CHUNK, _MOST_CHUNK = 512, 2048


@lenient
def assemble_potentials(
    grams: Sequence[Float[Array, "support sites"]],
    weights: Float[Array, "support width"],
    groups: tuple[int, ...],
) -> Float[Array, "width sites"]:
    r"""Returns the potentials that weighted support rows give some sites, a column for each site.

    This is how the paper's matrix gamma is assembled. Once it is, no search calls a kernel.

    .. math:: \gamma_{cs} = \sum_r w_{rc} \, k_{\mathrm{group}(c)}(x_r, x_s)

    Args:
        grams: Each group's kernel between the support rows and the sites, `[support, sites]`.
        weights: `[support, width]`.
        groups: How many consecutive columns of `weights` each group has.

    Examples:
        >>> grams = [jnp.array([[2.0], [3.0]]), jnp.array([[1.0], [0.0]])]
        >>> assemble_potentials(grams, jnp.array([[1.0, 5.0], [1.0, 7.0]]), (1, 1)).tolist()
        [[5.0], [5.0]]

    References:
        Morita, Takamura and Okumura (2009), Algorithm 2, lines 1 to 6.
    """
    chex.assert_shape(weights, (len(grams[0]), sum(groups)))
    return jnp.concatenate(list(map(xla.matmul, split_groups(weights, groups), grams)))


def split_groups(weights: Float[Array, "rows width"], groups: tuple[int, ...]) -> list[Array]:
    """Returns each group's columns, transposed."""
    return jnp.split(weights.T, list(itertools.accumulate(groups[:-1])))


@pytree
class GroupKernels:
    """An input kernel for each group of columns."""

    kernels: tuple[Kernel, ...]
    groups: tuple[int, ...] = static()

    @staticmethod
    def of(kernels: tuple[Kernel, ...], groups: tuple[int, ...]) -> "GroupKernels":
        """Pairs kernels with a structure's groups. A single kernel serves them all as one."""
        if len(kernels) not in (1, len(groups)):
            raise ValueError(
                f"the structure has {len(groups)} groups of columns, so the scorer needs one "
                f"kernel or {len(groups)}, got {len(kernels)}"
            )
        return GroupKernels(kernels, (sum(groups),) if len(kernels) == 1 else groups)

    def grams(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> list[Float[Array, "a b"]]:
        """Returns each group's kernel between `a` and `b`, given their dot products."""
        with jax.default_matmul_precision("highest"):  # A user's own `gram` may multiply too.
            return [kernel.gram(a, b, dots) for kernel in self.kernels]

    def apply(
        self, support: Rows, x: Rows, dots: Array, weights: Array
    ) -> Float[Array, "width sites"]:
        """Returns the potentials that weighted `support` rows give `x`, from their dots."""
        return assemble_potentials(self.grams(support, x, dots), weights, self.groups)


@pytree
class Expansion:
    """A sum of kernel terms, `sum_t k(inputs[rows[t]], x) weights[t]`, as a function of `x`.

    `t` runs from `first` to `stop`, modulo the number of terms, so they may lie in a circular log.
    """

    kernels: GroupKernels
    inputs: Rows
    rows: Int[Array, " terms"]  # Which row of `inputs` each term has.
    weights: Float[Array, "terms width"]
    first: Scalar | int
    stop: Scalar | int

    def __call__(self, x: Rows, length: Scalar) -> Float[Array, "sites width"]:
        """Returns the potentials of the first `length` rows of `x`, and zero for the rest."""
        # A user's kernel may close over traced values, which JAX's custom rules cannot handle.
        are_built_in = all(isinstance(kernel, PowerSeries | RBF) for kernel in self.kernels.kernels)
        if are_built_in and x.is_sparse:
            return differentiated_as(_evaluate, _evaluate_sparse)(self, x, length)
        return _evaluate(self, x, length)

    def given_dots(self, x: Rows, dots: Callable[[Array], Array]) -> Float[Array, "sites width"]:
        """Returns the potentials of `x`, where `dots(rows)` is `inputs[rows] @ x.T`."""
        preferred = len(self.rows) // 24 // 256 * 256
        chunk = min(xla.block_size(min(max(_LEAST_CHUNK, preferred), _MOST_CHUNK)), len(self.rows))

        def add_chunk(i: Array, total: Array) -> Array:
            terms = self.first + i * chunk + jnp.arange(chunk)
            used = terms < self.stop
            terms %= len(self.rows)
            # A blank row might make a kernel NaN, so the first term stands in for unused ones.
            rows = xla.take(self.rows, jnp.where(used, terms, terms[0]))
            weights = jnp.where(used[:, None], xla.take(self.weights, terms), 0)
            return total + self.kernels.apply(self.inputs.take(rows), x, dots(rows), weights)

        chunks = xla.batch_max(-((self.first - self.stop) // chunk))
        zeros = jnp.zeros((self.weights.shape[1], len(x)))
        return loops.loop(chunks, add_chunk, zeros, most=-(-len(self.rows) // chunk)).T


def response(kernels: GroupKernels, x: Rows, change: Parts) -> Float[Array, "sites width"]:
    """Returns the potentials that the rows `x`, weighted by `change`, give themselves."""
    if len(x) == 1:
        return kernels.apply(x, x, x.squared_norms[:, None], change.sites).T
    sites, count = changed_sites(change.sites)
    return Expansion(kernels, x, sites, change.sites[sites], 0, count)(x, change.length)


def _evaluate(expansion: Expansion, x: Rows, length: Scalar) -> Array:
    """Returns an expansion's potentials for the rows `x`, a tile of them at a time."""

    def potentials(sites: Array) -> Array:
        tile = x.take(sites)
        dot = tile.dot_with()
        return expansion.given_dots(tile, lambda rows: dot(expansion.inputs.take(rows)))

    return loops.map_rows(potentials, len(x), length, chunk=x.tile, wide=x.wide_tile)


_evaluate_sparse = custom_vmap(_evaluate)


@_evaluate_sparse.def_vmap
@lenient
def _evaluate_batch(size: int, batched: Any, *args: Any) -> tuple[Array, bool]:
    """Treats a batch of inputs as more rows. Plain `vmap` would make every input dense at once."""
    expansion, x, length = args
    model_batched, x_batched, _ = batched
    # The first two leaves of `x` are its pool of entries.
    if any(jax.tree.leaves(model_batched)) or not all(jax.tree.leaves(x_batched)[:2]):
        axes = jax.tree.map(lambda is_batched: 0 if is_batched else None, tuple(batched))
        return jax.vmap(_evaluate, axes, axis_size=size)(*args), True
    x = jax.tree.map(
        lambda leaf, has_axis: leaf if has_axis else jnp.broadcast_to(leaf, (size, *leaf.shape)),
        x,
        x_batched,
    )
    rows = x.unbatch()
    potentials = expansion(rows, jnp.asarray(len(rows))).reshape(*x.starts.shape, -1)
    is_real = jnp.arange(x.starts.shape[1]) < length[..., None]
    return jnp.where(is_real[..., None], potentials, 0), True
