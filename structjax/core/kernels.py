"""Defines the kernels between inputs, and their sums and products."""

import functools
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Scalar

from structjax.core import callables, checks
from structjax.core._xla.promotion import lenient
from structjax.core.pytrees import Component, pytree, static
from structjax.core.rows import integers
from structjax.core.rows.inputs import Input, check_like, example_rows
from structjax.core.rows.protocol import Rows, dots_between, named_view

_DENSE_NUMBERS = 2**22  # How many numbers of input a user's kernel is given at a time.


class Kernel(Component):
    """A positive semi-definite similarity between two rows.

    Kernels are pytrees. They add, multiply, scale and take whole powers, and calling one gives its
    value. To write one, subclass this and define `__call__` on the inputs of two sites, which are
    dense arrays in the shape and type that they were given in. Its arrays and floats get gradients.
    Define `gram` instead if the values follow more quickly from dot products.

    Examples:
        >>> kernel = 2.0 * rbf(1.0) * polynomial(2) + polynomial(1, offset=0)
        >>> float(kernel(jnp.array([1.0, 0.0]), jnp.array([1.0, 0.0])))
        9.0

    References:
        Schölkopf and Smola (2002), Learning with Kernels, section 13.1.
    """

    __array_ufunc__ = None  # A NumPy number times a kernel is then a kernel.

    @property
    def reads_inputs(self) -> bool:
        """Whether it takes each site's input as given, rather than as a flat row of floats."""
        return type(self).gram is Kernel.gram

    @lenient
    def __call__(self, a: Input, b: Input) -> Scalar:
        """Returns the kernel between two sites' inputs, each an array or a dict of views."""
        if type(self).gram is Kernel.gram:
            raise NotImplementedError("a kernel must define __call__ or gram")
        one, other = (example_rows(x, one_site=True, as_given=self.reads_inputs) for x in (a, b))
        check_like(one, other)
        return self.gram(one, other, dots_between(one, other))[0, 0]

    def gram(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> Float[Array, "a b"]:
        """Returns the kernel between all rows of `a` and of `b`, given their dot products."""
        pairs, floats = max(1, _DENSE_NUMBERS // a.num_features), self._takes_floats(a, b)

        def with_all_of_b(row: Array) -> Array:
            return _map_inputs(functools.partial(self, row), b, floats, pairs)

        with jax.default_matmul_precision("highest"):  # A GPU would drop bits of float32.
            values = _map_inputs(with_all_of_b, a, floats, pairs // len(b))
        if values.shape != dots.shape:
            raise ValueError(f"kernel must return one number, got shape {values.shape[2:]}")
        return values.astype(dots.dtype)

    def check(self, x: Rows) -> None:
        """Raises, on the host, if training rows do not suit this kernel."""
        if not self.reads_inputs:
            return
        needs_floats = jax.tree.leaves(integers.needs_floats(self, _like(x)))
        views = [view for _, view in sorted(x.views.items())] or [x]
        for view in itertools.compress(views, needs_floats):
            integers.check_fit_in_floats(np.asarray(view.as_given()))

    def on(self, view: str) -> "Kernel":
        """Returns the same kernel on one view of an input that is a dict of views."""
        return OnView(self, view)

    def __add__(self, other: Any) -> "Kernel":
        return Combined((self, _operand(other)), jnp.add)

    def __mul__(self, other: Any) -> "Kernel":
        return Combined((self, _operand(other)), jnp.multiply)

    def __radd__(self, other: Any) -> "Kernel":
        return self + other

    def __rmul__(self, other: Any) -> "Kernel":
        return self * other

    def __pow__(self, exponent: int) -> "Kernel":
        return Power(self, _exponent(exponent))

    def _takes_floats(self, a: Rows, b: Rows) -> Any:
        """Returns, for each view, whether `__call__` gets floats. Both sides get the same kind."""

        def common(one: Any, other: Any) -> Any:
            return one if integers.is_integer(other) else other

        like = jax.tree.map(common, _like(a), _like(b))
        needed = integers.needs_floats(self, like)
        return jax.tree.map(lambda needs, x: needs or not integers.is_integer(x), needed, like)


@pytree
class PowerSeries(Kernel):
    """The kernel `sum_n coefficients[n] (x.x')^n`."""

    coefficients: Float[Array, " terms"]

    def gram(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> Float[Array, "a b"]:
        """Returns the kernel between all rows of `a` and of `b`."""
        value = jnp.broadcast_to(self.coefficients[-1], dots.shape)
        for power in reversed(range(len(self.coefficients) - 1)):
            value = value * dots + self.coefficients[power]
        return value

    def __mul__(self, other: Any) -> Kernel:
        if callable(other):
            return Kernel.__mul__(self, other)
        return PowerSeries(self.coefficients * _factor(other))  # It can then still be expanded.

    def __pow__(self, exponent: int) -> Kernel:
        multiplied = functools.partial(jnp.convolve, precision=lax.Precision.HIGHEST)
        return PowerSeries(functools.reduce(multiplied, [self.coefficients] * _exponent(exponent)))


@pytree
class RBF(Kernel):
    """The kernel `scale * exp(-|(x - x') / bandwidth|^2 / 2)`."""

    bandwidth: Float[Array, "*features"]
    scale: Scalar

    def gram(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> Float[Array, "a b"]:
        """Returns the kernel between all rows of `a` and of `b`."""
        bandwidth: Any = self.bandwidth
        if bandwidth.ndim:
            a, b, bandwidth = self._scaled(a), self._scaled(b), 1.0
            dots = dots_between(a, b)
        distances = jnp.maximum(a.squared_norms[:, None] + b.squared_norms - 2 * dots, 0)
        return self.scale * jnp.exp(distances * (-0.5 / bandwidth**2))

    def check(self, x: Rows) -> None:
        """Raises if rounding would swamp distances, which come from norms and dot products."""
        if not checks.is_concrete(self.bandwidth):
            return
        x, bandwidth = (self._scaled(x), 1.0) if self.bandwidth.ndim else (x, float(self.bandwidth))
        norms = np.asarray(x.squared_norms)
        typical = np.quantile(norms[norms > 0], 0.9) if norms.any() else 0  # Padding is zero.
        if np.finfo(norms.dtype).eps * typical > 0.03 * bandwidth**2:
            raise ValueError(
                f"x has rows of length {typical**0.5:.3g}, too long for {norms.dtype} under "
                f"bandwidth={bandwidth:.3g}: centre and normalize its columns"
            )

    def _scaled(self, x: Rows) -> Rows:
        """Returns the rows with each feature divided by its bandwidth."""
        if len(self.bandwidth) != x.num_features or x.stored_values is None:
            raise ValueError(
                f"bandwidth has {len(self.bandwidth)} numbers, and needs one for each of the "
                f"{x.num_features} features of one view"
            )
        return x.scaled(1 / self.bandwidth)


@pytree
class Combined(Kernel):
    """The sum or the product of two kernels."""

    kernels: tuple[Kernel, Kernel]
    operation: Callable[[Array, Array], Array] = static()

    @property
    def reads_inputs(self) -> bool:
        """Whether either kernel does."""
        return any(kernel.reads_inputs for kernel in self.kernels)

    def gram(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> Float[Array, "a b"]:
        """Returns the kernel between all rows of `a` and of `b`."""
        return self.operation(*(kernel.gram(a, b, dots) for kernel in self.kernels))

    def check(self, x: Rows) -> None:
        """Checks the rows for both kernels."""
        for kernel in self.kernels:
            kernel.check(x)


@pytree
class Derived(Kernel):
    """The base of kernels that are made from one other."""

    kernel: Kernel

    @property
    def reads_inputs(self) -> bool:
        """Whether that kernel does."""
        return self.kernel.reads_inputs

    def check(self, x: Rows) -> None:
        """Checks the rows for that kernel."""
        self.kernel.check(x)


@pytree
class Power(Derived):
    """The kernel `kernel(x, x')^exponent`."""

    exponent: int = static()

    def gram(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> Float[Array, "a b"]:
        """Returns the kernel between all rows of `a` and of `b`."""
        return self.kernel.gram(a, b, dots) ** self.exponent


@pytree
class SeriesOf(Derived):
    """A power series in which `kernel(x, x')` takes the place of `x.x'`."""

    series: PowerSeries

    def gram(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> Float[Array, "a b"]:
        """Returns the kernel between all rows of `a` and of `b`."""
        return self.series.gram(a, b, self.kernel.gram(a, b, dots))


@pytree
class OnView(Derived):
    """A kernel that looks at one view only."""

    view: str = static()

    def gram(self, a: Rows, b: Rows, dots: Float[Array, "a b"]) -> Float[Array, "a b"]:
        """Returns the kernel between all rows of `a` and of `b`."""
        a, b = named_view(a.views, self.view), named_view(b.views, self.view)
        return self.kernel.gram(a, b, dots_between(a, b))

    def check(self, x: Rows) -> None:
        """Checks that view."""
        self.kernel.check(named_view(x.views, self.view))


@pytree
class Function(Kernel):
    """A user's callable pytree, whose arrays are leaves here too, and so get gradients."""

    arrays: list[Any]  # It has None where the callable has another kind of leaf.
    rest: callables.Rest = static()

    def __call__(self, a: Any, b: Any) -> Scalar:
        """Returns the callable's value at two sites' inputs."""
        return self.rest.joined(self.arrays)(a, b)


def _input_at(rows: Rows, index: Array) -> Any:
    """Returns one site's input, as a dense array or a dict of those."""
    return jax.tree.map(lambda inputs: inputs[0], rows.take(index[None]).as_given())


def _like(rows: Rows) -> Any:
    """Returns the shapes and types of one site's input."""
    return jax.eval_shape(_input_at, rows, jax.ShapeDtypeStruct((), jnp.int32))


def _map_inputs(function: Callable[[Any], Array], rows: Rows, floats: Any, at_once: int) -> Array:
    """Applies `function` to each site's input, and makes up to `at_once` of them dense at a time.

    `floats` says for each view whether to convert it.
    """

    def converted(as_floats: bool, x: Array) -> Array:
        return integers.as_floats(x) if as_floats else x

    def call(index: Array) -> Array:
        return function(jax.tree.map(converted, floats, _input_at(rows, index)))

    return lax.map(call, jnp.arange(len(rows)), batch_size=min(max(1, at_once), len(rows)))


def _factor(value: Any) -> Scalar:
    """Returns a number as an array, or raises if it is negative, which no kernel may be."""
    return checks.positive("a number in a sum or product of kernels", value, or_zero=True)


def _exponent(value: Any) -> int:
    """Returns a power's exponent. Under a fraction or a negative one, few kernels stay kernels."""
    return checks.whole("the exponent of a kernel", value)


def _operand(value: Any) -> Kernel:
    """Returns the other side of a sum or product as a kernel. A number is a constant kernel."""
    return as_kernel(value) if callable(value) else PowerSeries(_factor(value)[None])


@lenient
def polynomial(degree: int = 2, *, offset: ArrayLike = 1.0, scale: ArrayLike = 1.0) -> PowerSeries:
    r"""Returns the polynomial input kernel. For the paper's joint kernel, see `joint_polynomial`.

    .. math:: k(x, x') = \mathrm{scale} \, (x \cdot x' + \mathrm{offset})^{\mathrm{degree}}

    Args:
        degree: A whole number from 1.
        offset: A scalar, zero or more.
        scale: A positive scalar.

    Examples:
        >>> float(polynomial(2, offset=3.0)([1.0, 2.0], [1.0, 0.0]))
        16.0

    References:
        Boser, Guyon and Vapnik (1992), A Training Algorithm for Optimal Margin Classifiers.
    """
    degree = checks.whole("degree", degree)
    offset, scale = checks.positive("offset", offset, or_zero=True), checks.positive("scale", scale)
    return PowerSeries(_binomial_terms(degree, offset, scale))


@functools.partial(jax.jit, static_argnames="degree")
def _binomial_terms(degree: int, offset: Scalar, scale: Scalar) -> Float[Array, " terms"]:
    """Returns the coefficient of each power of `d` in `scale * (d + offset)^degree`."""
    terms = [float(math.comb(degree, n)) * offset ** (degree - n) for n in range(degree + 1)]
    return scale * jnp.stack(terms)


def rbf(bandwidth: ArrayLike = 1.0, *, scale: ArrayLike = 1.0) -> RBF:
    r"""Returns the Gaussian input kernel.

    .. math:: k(x, x') = \mathrm{scale} \, \exp(-\|(x - x') / \mathrm{bandwidth}\|^2 / 2)

    Args:
        bandwidth: A positive scalar, or `[features]`. scikit-learn's `gamma` is
            `1 / (2 bandwidth^2)`.
        scale: A positive scalar.

    Examples:
        >>> round(float(rbf([1.0, 100.0])([0.0, 0.0], [1.0, 5.0])), 3)
        0.606

    References:
        Rasmussen and Williams (2006), Gaussian Processes for Machine Learning, section 5.1.
    """
    return RBF(checks.positive("bandwidth", bandwidth, max_ndim=1), checks.positive("scale", scale))


def as_kernel(kernel: Any) -> Kernel:
    """Returns a kernel, given one, a callable pytree of two rows, or a dict of those by view."""
    if isinstance(kernel, Mapping) and kernel:
        return functools.reduce(Kernel.__add__, (as_kernel(k).on(n) for n, k in kernel.items()))
    if not callable(kernel):
        raise TypeError(
            f"kernel must be polynomial(...), rbf(...) or a function of two rows, got {kernel!r}"
        )
    arrays, rest = callables.split(kernel)
    if isinstance(kernel, Kernel) and all(array is not None for array in arrays):
        return rest.joined(arrays)
    return Function(arrays, rest)
