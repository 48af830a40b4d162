"""Declares immutable dataclasses that JAX can transform."""

import dataclasses
from typing import Any, TypeVar, dataclass_transform

import jax

_T = TypeVar("_T")


def static() -> Any:
    """Marks a field as part of the compiled program, rather than as an array."""
    return dataclasses.field(metadata={"static": True})


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(static,))
def pytree(cls: type[_T]) -> type[_T]:
    """Makes `cls` a frozen dataclass and registers it as a pytree.

    JAX rebuilds such classes around tracers and placeholders, so they check nothing themselves.
    The lower-case function that builds each one checks its arguments.
    """
    return jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True, eq=False)(cls))
