"""Keeps integer inputs exact: JAX would wrap large ones, and floats would round them.

A user's kernel gets integers as they are, so that it can compare them and look things up. But JAX
lets integer arithmetic wrap around, and `(a @ b + 1) ** 3` of two rows of pixels would be nonsense.
So an input whose overflow could reach the kernel's value is handed over as floats.
"""

import enum
from collections.abc import Callable, Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, Var, jaxprs_in_params
from jaxtyping import Array

_PRODUCTS = {"mul", "dot_general", "conv_general_dilated", "integer_pow", "pow", "square"}
_PRODUCTS |= {"reduce_prod", "cumprod"}
_SUMS = {"add", "sub", "neg", "reduce_sum", "cumsum"}  # These wrap in short or unsigned types.


class _Risk(enum.IntEnum):
    """What a value within a kernel has to do with one integer input."""

    NONE = 0
    INTEGER = 1  # It is an integer that depends on the input.
    WRAPPED = 2  # It depends on such an integer that may have overflowed.


def is_integer(array: Any) -> bool:
    """Returns whether an array holds integers, signed or not."""
    return bool(jnp.issubdtype(array.dtype, jnp.integer))


def narrowed(x: np.ndarray) -> np.ndarray:
    """Returns integers in the type that JAX gives them, or raises if one does not fit."""
    limits = np.iinfo(dtype := jax.dtypes.canonicalize_dtype(x.dtype))
    if dtype != x.dtype:
        for outside in x[(x < limits.min) | (x > limits.max)][:1]:
            raise ValueError(
                f"x holds {outside}, which does not fit in JAX's {dtype}: number ids from 0, pass "
                "measurements as floats, or set jax_enable_x64"
            )
    return x.astype(dtype, copy=False)


def fit_in_floats(x: Any) -> Any:
    """Returns whether each integer is within the range where floats tell all integers apart."""
    return abs(x.astype(float)) < 2.0 ** (jnp.finfo(jnp.result_type(float)).nmant + 1)


def check_fit_in_floats(x: np.ndarray) -> None:
    """Raises if floats might round any of the integers that a kernel needs as floats."""
    for large in x[~fit_in_floats(x)][:1]:
        raise ValueError(
            f"x holds {large}, which floats may round, but the kernel needs floats, or could "
            "overflow in integers: convert what it multiplies with .astype(float), or pass floats"
        )


def as_floats(x: Array) -> Array:
    """Returns an array as floats, with NaN for any integer that they might round."""
    return jnp.where(fit_in_floats(x), x.astype(float), jnp.nan) if is_integer(x) else x


def needs_floats(kernel: Callable[[Any, Any], Any], row: Any) -> Any:
    """Returns, for each array in a `row` of input, whether `kernel` must get it as floats.

    That is so for integers that the kernel could overflow or cannot take, if it does take floats.
    Only the shapes and types in `row` matter.
    """
    arrays, tree = jax.tree.flatten(row)
    integers = {place for place, array in enumerate(arrays) if is_integer(array)}

    def traced(floats: Collection[int]) -> Jaxpr | None:
        """Returns the kernel's program with floats at these places, or None if it raises."""
        types = [jnp.result_type(float if i in floats else a.dtype) for i, a in enumerate(arrays)]
        like = jax.tree.unflatten(tree, map(jax.ShapeDtypeStruct, (a.shape for a in arrays), types))
        try:
            return jax.make_jaxpr(lambda a, b: kernel(a, b))(like, like).jaxpr
        except Exception:  # The real call reports an error that both types have.
            return None

    floats: set[int] = set()
    if integers and (program := traced(())) is not None:
        for place in integers:
            in_both_rows = program.invars[place :: len(arrays)]
            if _risk(program, in_both_rows) == _Risk.WRAPPED and traced({place}) is not None:
                floats.add(place)
    elif integers and traced(integers) is not None:
        floats = integers
    return jax.tree.unflatten(tree, [place in floats for place in range(len(arrays))])


def _risk(program: Jaxpr, inputs: Collection[Var]) -> _Risk:
    """Follows some integer inputs through a program, and returns the highest risk of a result."""
    risks = {var: _Risk.INTEGER for var in inputs if is_integer(var.aval)}

    def highest(atoms: Collection[Any]) -> _Risk:
        return max(
            (risks.get(a, _Risk.NONE) for a in atoms if isinstance(a, Var)), default=_Risk.NONE
        )

    for step in program.eqns:
        if step.primitive.name in ("eq", "ne"):  # Codes and hashes that wrap can still be compared.
            continue
        risk = highest(step.invars)
        if risk == _Risk.INTEGER and _may_wrap(step):
            risk = _Risk.WRAPPED
        risks |= {v: risk for v in step.outvars if risk == _Risk.WRAPPED or is_integer(v.aval)}
    return highest(program.outvars)


def _may_wrap(step: JaxprEqn) -> bool:
    """Returns whether one operation on integers can overflow at values of ordinary size."""
    if inner := list(jaxprs_in_params(step.params)):
        return any(_risk(program, program.invars) == _Risk.WRAPPED for program in inner)
    if step.primitive.name not in _PRODUCTS | _SUMS:
        return False
    result: Any = step.outvars[0].aval
    is_roomy = result.dtype in (np.int32, np.int64)
    return is_integer(result) and (step.primitive.name in _PRODUCTS or not is_roomy)
