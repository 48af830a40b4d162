"""Refuses to run JAX in the fork of a process that has run it, where it would hang."""

import os
import sys

_lacks_threads = False


def check_jax_is_usable() -> None:
    """Raises if this process has JAX's state, but not the threads that do its work."""
    if _lacks_threads:
        raise RuntimeError(
            "this process was forked from one that had already run JAX, so JAX would hang here. "
            "Before the fork, only load the model, and call warm_up or predict in each worker; or "
            "start the workers by multiprocessing's method 'spawn'"
        )


def _note_fork() -> None:
    global _lacks_threads
    bridge = sys.modules.get("jax._src.xla_bridge")  # No public function tells this.
    _lacks_threads = bool(bridge and bridge._backends)


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_note_fork)
