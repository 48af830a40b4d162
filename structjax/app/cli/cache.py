"""Keeps JAX's compiled code between runs of the command, and repairs that cache."""

import contextlib
import glob
import os
import pathlib
import re

import platformdirs

_UNREADABLE = re.compile(r"Error reading persistent compilation cache entry for '(.+?)':")


def start() -> None:
    """Gives JAX, if it is imported later, a folder for compiled code unless the user named one."""
    os.environ["JAX_TRACEBACK_IN_LOCATIONS_LIMIT"] = "0"  # They slow compiling and loading.
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):
            folder = platformdirs.user_cache_path("structjax") / "compiled"
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)


def healed(warning: str) -> bool:
    """Deletes the damaged entry that a warning from JAX is about, and returns whether it did.

    JAX goes on to compile the function, but would never write over the entry. Its warning names
    only the function, so that function's entries for other shapes are deleted too.
    """
    if not (match := _UNREADABLE.match(warning)):
        return False
    import jax

    folder = pathlib.Path(jax.config.values["jax_compilation_cache_dir"])
    entries = list(folder.glob(f"{glob.escape(match[1])}-*-cache"))
    try:
        for entry in entries:
            entry.unlink(missing_ok=True)
    except OSError:
        return False
    return bool(entries)
