"""Compiles the programs that the host runs, with their inner loops fused."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax

from structjax.core._xla import loops, xla
from structjax.core._xla.promotion import lenient


@functools.cache
def host_jit(
    function: Callable[..., Any], donate: tuple[int, ...] = (), **static: Any
) -> Callable[..., Any]:
    """Returns `jax.jit` of a function and its `static` keywords, with its loops fused.

    Call the result directly, never under `grad`, `vmap` or another `jit`. If XLA cannot fuse a
    loop, it warns and goes on without fusing.
    """
    bound = functools.update_wrapper(functools.partial(function, **static), function)
    compiled, fusing = lenient(jax.jit(bound, donate_argnums=donate)), True

    def call(*args: Any) -> Any:
        nonlocal fusing
        if fusing and xla.platform() == "cpu":
            try:
                with loops.style("fused"):
                    return compiled(*args)
            except jax.errors.JaxRuntimeError as error:
                if not str(error).startswith(("INTERNAL", "UNIMPLEMENTED")):
                    raise
                warnings.warn(
                    f"XLA could not fuse a loop, so this is slower: {error}", stacklevel=2
                )
                fusing = False
        with loops.style("plain"):
            return compiled(*args)

    return call
