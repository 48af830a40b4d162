"""Splits a user's callable pytree into its arrays and the rest, which `jit` compiles in.

`jit` tells functions apart by identity. Here a function that is made again alike counts as the
same, so that a state fits its trainer, and one whose surroundings have changed counts as another.
"""

import dataclasses
import functools
import inspect
import types
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass(frozen=True)
class Rest:
    """What is no array in a callable pytree."""

    tree: Any = dataclasses.field(hash=False)
    leaves: tuple[Any, ...] = dataclasses.field(compare=False)  # None stands for an array.
    marks: tuple[Any, ...] = dataclasses.field(hash=False)

    def joined(self, arrays: list[Any]) -> Any:
        """Undoes `split`."""
        pairs = zip(arrays, self.leaves, strict=True)
        return jax.tree.unflatten(self.tree, [rest if own is None else own for own, rest in pairs])


def split(function: Any) -> tuple[list[Any], Rest]:
    """Returns the leaves that are numbers, with None for the others, and all else."""
    leaves, tree = jax.tree.flatten(function)
    numbers = jax.Array | np.ndarray | np.generic | float
    arrays = [jnp.asarray(leaf) if isinstance(leaf, numbers) else None for leaf in leaves]
    others = tuple(None if isinstance(leaf, numbers) else leaf for leaf in leaves)
    home = getattr(function, "__module__", None)
    return arrays, Rest(tree, others, tuple(_mark(leaf, home, ()) for leaf in others))


@dataclasses.dataclass(frozen=True, eq=False)
class _Itself:
    """Equals only another that holds the very same object."""

    value: Any

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, _Itself) and self.value is other.value


def _mark(value: Any, home: str | None, within: tuple[int, ...]) -> Any:
    """Returns what a value holds now. Only in the user's module, `home`, do globals count."""
    if value is None or isinstance(value, int | float | str):
        return type(value), value
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, value.tobytes()
    if id(value) in within:
        return None
    kind: Any = type(value)
    if isinstance(value, types.FunctionType):
        home = home if within else value.__module__
        names = _names(value.__code__) if value.__module__ == home else ()
        read = {name: value.__globals__[name] for name in names if name in value.__globals__}
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        kind, held = value.__code__, (value.__defaults__, value.__kwdefaults__, enclosed, read)
    elif isinstance(value, functools.partial):
        held = value.func, value.args, value.keywords  # type: ignore[assignment]
    elif inspect.ismethod(value):
        held = value.__func__, value.__self__  # type: ignore[assignment]
    elif kind.__module__ == home and hasattr(value, "__dict__"):
        held = vars(value)
    else:
        return _Itself(value)
    leaves, tree = jax.tree.flatten(held)
    return kind, tree, [_mark(leaf, home, (*within, id(value))) for leaf in leaves]


def _names(code: types.CodeType) -> set[str]:
    inner = (_names(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*inner)
