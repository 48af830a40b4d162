"""Keeps traced programs between processes, beside JAX's cache of compiled ones.

JAX finds compiled code by its program, so each process would still trace that, which takes longer
than a small job's work. A trace depends only on the library, on JAX and its settings, and on the
arguments' types and shapes. Users' own code could change unseen, so no trace through it is kept.
"""

import contextlib
import dataclasses
import functools
import hashlib
import io
import os
import pathlib
import pickle
from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import jax
import jaxlib.version

import structjax
from structjax import archive

_Tree = TypeVar("_Tree")
_Trace: TypeAlias = tuple["jax.export.Exported", Any]  # With the shape of its results' pytree.

_VERSIONED = ("builtins", "functools", "jax", "jaxlib", "numpy", "structjax")


def kept(function: Callable[..., Any], *context: Any, **static: Any) -> Callable[..., Any]:
    """Returns the same function, for `jit` but no other transformation.

    Args:
      function: Takes and returns pytrees of arrays. No trace is kept of a closure.
      *context: Whatever else its trace depends on.
      **static: Its arguments that are no arrays.
    """
    name, bound = function.__qualname__, functools.partial(function, **static)
    if "<" in name or not function.__module__.startswith("structjax."):
        return bound

    def call(*args: Any) -> Any:
        leaves, tree = jax.tree.flatten(args)
        types = [repr(jax.typeof(leaf)) for leaf in leaves]
        if (path := _path(function.__module__, name, static, context, tree, types)) is None:
            return bound(*args)
        if (found := _loaded(path) or _saved(path, bound, tree, leaves)) is None:
            return bound(*args)
        program, results = found
        return jax.tree.unflatten(results, program.call(*leaves))

    call.__name__ = function.__name__  # For JAX's logs.
    return call


def any_committed(tree: Any) -> bool:
    """Returns whether the user has tied some of these arrays to a device."""
    return any(getattr(leaf, "committed", False) for leaf in jax.tree.leaves(tree))


def committed(tree: _Tree) -> _Tree:
    """Ties arrays to their device, as a kept function's results are, so that it compiles once."""
    return jax.tree.map(lambda a: jax.device_put(a, a.sharding), tree) if _on_cpu() else tree


def uncommitted(tree: _Tree) -> _Tree:
    """Frees such results to move between devices again. They are not copied."""
    return jax.device_put(jax.device_get(tree)) if _on_cpu() else tree


def _on_cpu() -> bool:
    """A program is for one kind of device, and only here is it sure which that will be."""
    return jax.default_backend() == "cpu" and jax.sharding.get_abstract_mesh().empty


def _saved(
    path: pathlib.Path, function: Callable[..., Any], tree: Any, leaves: list[Any]
) -> _Trace | None:
    """Traces a function into a file, and returns what a later process will find there."""
    trees = []

    def flat(*leaves: Any) -> list[Any]:
        results, result_tree = jax.tree.flatten(function(*jax.tree.unflatten(tree, leaves)))
        trees.append(result_tree)
        return results

    # The caller then traces as usual, and so raises any error that is not one of keeping.
    with contextlib.suppress(Exception):
        path.parent.mkdir(parents=True, exist_ok=True)
        archive.check_writable(path)
        program = jax.export.export(jax.jit(flat))(*map(jax.typeof, leaves))
        content = pickle.dumps((program.serialize(), trees[0]))
        if _is_as_imported():
            with archive.replacing(path) as file:
                file.write(hashlib.sha256(content).digest() + content)
    return _loaded(path)


def _loaded(path: pathlib.Path) -> _Trace | None:
    """Returns None if the file is missing or damaged."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        if file.read(32) == hashlib.sha256(content := file.read()).digest():
            # The folder holds machine code too, so it is trusted already.
            program, results = pickle.loads(content)
            return _light(jax.export.deserialize(program)), results
    return None


def _light(program: "jax.export.Exported") -> "jax.export.Exported":
    """Spares a program that does not call LAPACK its import, which takes 0.1 s.

    JAX imports it for any program whose platform is "cpu", so this gives a made-up one. `_path` has
    already checked the real one.
    """
    if b"lapack" in program.mlir_module_serialized:
        return program
    anywhere = (jax.export.DisabledSafetyCheck.platform(),)
    return dataclasses.replace(program, platforms=("host",), disabled_safety_checks=anywhere)


def _path(*key: Any) -> pathlib.Path | None:
    """Returns the file for a trace, or None if it is not to be kept."""
    settings = jax.config.values
    folder = settings["jax_enable_compilation_cache"] and settings["jax_compilation_cache_dir"]
    if not (folder and _on_cpu()) or settings["jax_disable_jit"] or "://" in os.fspath(folder):
        return None
    description = io.BytesIO()
    try:
        _Describer(description).dump((key, _source(), repr(sorted(settings.items()))))
    except Exception:  # Users' objects fail to pickle in many ways.
        return None
    return pathlib.Path(folder, "structjax", hashlib.sha256(description.getvalue()).hexdigest())


class _Describer(pickle.Pickler):
    """Gives equal values the same bytes, and refuses code that `_source` does not cover."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # Otherwise the bytes would tell which values are one object.

    def reducer_override(self, value: Any) -> Any:
        module = getattr(value, "__module__", None) or type(value).__module__
        if module.partition(".")[0] not in _VERSIONED:
            raise pickle.PicklingError(module)
        if dataclasses.is_dataclass(type(value)):  # Without the properties that it has cached.
            return type(value), tuple(getattr(value, f.name) for f in dataclasses.fields(value))
        return NotImplemented


@functools.cache
def _source() -> str:
    """Returns a digest of the code that makes traces, or raises if that is not the code on disk."""
    digest = hashlib.sha256(f"{jax.__version__} {jaxlib.version.__version__}".encode())
    for path in _files():
        digest.update(path.read_bytes())
    if not _is_as_imported():
        raise ImportError("the source files are missing, or have changed")
    return digest.hexdigest()


def _is_as_imported() -> bool:
    """Returns False after an upgrade or an edit under a running process, or in a zip file."""
    changes = [max(status.st_mtime, status.st_ctime) for status in map(os.stat, _files())]
    return bool(changes) and max(changes) < structjax._IMPORTED  # type: ignore[attr-defined]


def _files() -> list[pathlib.Path]:
    return sorted(pathlib.Path(__file__).parent.rglob("*.py"))
