"""Keeps a forked process from waiting for its parent's threads, which a fork does not copy."""

import os
import sys

_parent_ran_jax = _parent_had_torch = False


def check_jax_is_usable() -> None:
    """Raises if this process has JAX's state, but not the threads that do its work."""
    if _parent_ran_jax:
        raise RuntimeError(
            "this process was forked from one that had already run JAX, so JAX would hang here. "
            "Before the fork, only load the model, and call warm_up or predict in each worker; or "
            "start the workers by multiprocessing's method 'spawn'"
        )


def keep_torch_usable() -> None:
    """Limits torch to one thread if the parent may have run it. With more, it would hang."""
    if _parent_had_torch:
        sys.modules["torch"].set_num_threads(1)


def _note_fork() -> None:
    global _parent_ran_jax, _parent_had_torch
    bridge = sys.modules.get("jax._src.xla_bridge")  # No public function tells this.
    _parent_ran_jax = bool(bridge and bridge._backends)
    _parent_had_torch = sys.modules.get("torch") is not None


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
