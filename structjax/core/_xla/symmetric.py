"""Gives derivatives of every order to a function whose gradient is written by hand.

The gradient may use loops that stop at a sentence's length. Forward mode can pass such loops, but
reverse mode cannot. It need not: the higher derivatives of a scalar function are symmetric, so a
product with the Hessian's transpose is a product with the Hessian, and forward mode gives that.
It stores no step, so a derivative takes only a few times the memory of the gradient itself.

`jax.custom_vjp` would rule out forward mode, and `linear_call` has no rule for `vmap`. So the
product is a primitive of its own.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.flatten_util import ravel_pytree
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Scalar

from structjax.core._xla import loops
from structjax.core._xla.promotion import lenient

Value = Callable[[Any, Any], Scalar]
ValueAndGradient = Callable[[Any, Any], tuple[Scalar, Any]]


def differentiable(value: Value, with_gradient: ValueAndGradient) -> tuple[Value, ValueAndGradient]:
    """Returns the same two functions, with derivatives of every order in both modes.

    Args:
        value: Takes a pytree of integers or booleans and a pytree of scores, and returns a scalar.
        with_gradient: Takes the same, and returns that scalar and its gradient by the scores.
            `jax.jvp` must be able to differentiate it.
    """
    alone, both = jax.custom_jvp(lenient(value)), jax.custom_jvp(lenient(with_gradient))

    @alone.defjvp
    def first(primals: Any, tangents: Any) -> tuple[Scalar, Scalar]:
        total, gradient = both(*primals)
        return total, _dot(gradient, tangents[1])

    @both.defjvp
    def second(primals: Any, tangents: Any) -> tuple[Any, Any]:
        (total, gradient), (integers, tree) = both(*primals), jax.tree.flatten(primals[0])
        (point, unravel), (direction, _) = ravel_pytree(primals[1]), ravel_pytree(tangents[1])
        flat = _FlatGradient(with_gradient, tree, unravel)
        product = _product.bind(*integers, point, direction, gradient=flat)
        return (total, gradient), (_dot(gradient, tangents[1]), unravel(product))

    return alone, both


def _dot(a: Any, b: Any) -> Scalar:
    """Returns the inner product of two pytrees."""
    return jax.tree.reduce(jnp.add, jax.tree.map(lambda x, y: (x * y).sum(), a, b))


@dataclasses.dataclass(frozen=True)
class _FlatGradient:
    """The gradient as a function of one vector of scores, or of a batch of such vectors."""

    with_gradient: ValueAndGradient
    integers: Any  # The shape of their pytree.
    unravel: Callable[[Array], Any]
    batches: tuple[tuple[int | None, ...], ...] = ()  # The integers' axes in each `vmap`.

    def __call__(self, integers: tuple[Array, ...], point: Array) -> Array:
        if self.batches:
            inner = dataclasses.replace(self, batches=self.batches[1:])
            return jax.vmap(inner, (self.batches[0], 0))(integers, point)
        gradient = self.with_gradient(self.integers.unflatten(integers), self.unravel(point))[1]
        return ravel_pytree(gradient)[0]

    def split(self, operands: Any) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Returns the integers among `_product`'s operands, and the vectors."""
        count = self.integers.num_leaves
        return tuple(operands[:count]), tuple(operands[count:])


# Its operands are integers, a point, and directions. It differentiates the gradient along each.
_product = Primitive("gradient_along_directions")


@functools.partial(jax.jit, static_argnames="gradient")
@lenient
def _evaluate(*operands: Array, gradient: _FlatGradient) -> Array:
    integers, (point, *directions) = gradient.split(operands)

    def along(directions: list[Array], point: Array) -> Array:
        if not directions:
            return gradient(integers, point)
        return jax.jvp(functools.partial(along, directions[1:]), (point,), (directions[0],))[1]

    with loops.style("plain"):
        return along(directions, point)


def _jvp(operands: Any, tangents: Any, *, gradient: _FlatGradient) -> tuple[Array, Array]:
    """A change of the point is one more direction, and the product is linear in the others."""
    bind, point = functools.partial(_product.bind, gradient=gradient), gradient.integers.num_leaves
    terms = [
        bind(*operands, tangent) if i == point else bind(*operands[:i], tangent, *operands[i + 1 :])
        for i, tangent in enumerate(tangents)
        if not isinstance(tangent, ad.Zero)
    ]
    return bind(*operands), functools.reduce(jnp.add, terms)


def _transpose(cotangent: Any, *operands: Any, gradient: _FlatGradient) -> list[Any]:
    """By symmetry, the cotangent takes the place of the direction that is asked for."""
    if isinstance(cotangent, ad.Zero):
        return [None] * len(operands)
    is_asked = list(map(ad.is_undefined_primal, operands))
    filled = (cotangent if asked else x for x, asked in zip(operands, is_asked, strict=True))
    product = _product.bind(*filled, gradient=gradient)
    return [product if asked else None for asked in is_asked]


def _batch(operands: Any, axes: Any, *, gradient: _FlatGradient) -> tuple[Array, int]:
    """A batch of gradients is the gradient of the batch's sum, so it is symmetric too."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    (integers, vectors), (integer_axes, vector_axes) = map(gradient.split, (operands, axes))
    stacked = jax.vmap(lambda *same: same, vector_axes, axis_size=size)(*vectors)
    batched = dataclasses.replace(gradient, batches=(integer_axes, *gradient.batches))
    return _product.bind(*integers, *stacked, gradient=batched), 0


_product.def_impl(_evaluate)
_product.def_abstract_eval(lambda *operands, gradient: operands[gradient.integers.num_leaves])
mlir.register_lowering(_product, mlir.lower_fun(_evaluate, multiple_results=False))
ad.primitive_jvps[_product] = _jvp
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
