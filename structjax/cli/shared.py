"""What the commands on files share: the reading flags, and the cache of compiled code."""

import argparse
import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import platformdirs

from structjax import archive
from structjax.formats.files import Reading
from structjax.formats.sources import listed

if TYPE_CHECKING:
    from structjax.models.task import Task


def reading(arguments: argparse.Namespace) -> Reading:
    """Returns what the flags say about the files."""
    names = ("task", "format", "encoding", "labels", "ignore")
    return Reading(**{name: getattr(arguments, name) for name in names})


def start_jax() -> None:
    """Imports JAX, and keeps compiled code between runs unless the user has configured that."""
    import jax

    jax.config.update("jax_traceback_in_locations_limit", 0)  # They slow compiling and loading.
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        with contextlib.suppress(OSError):
            folder = platformdirs.user_cache_path("structjax") / "compiled"
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def gold_outputs(task: "Task", outputs: Sequence[Any]) -> Any:
    """Returns a file's outputs in the form of the task. A file spells every label as a string."""
    from structjax.encoders.labels import respelled
    from structjax.models.label_task import LabelTask
    from structjax.models.sequence_task import SequenceTask

    if isinstance(task, LabelTask):
        return task.matrix(outputs)
    return respelled(outputs, task.labels) if isinstance(task, SequenceTask) else outputs


@contextlib.contextmanager
def naming(paths: Sequence[str], other: str | None = None) -> Iterator[None]:
    """Adds the files' names to an error about their examples, and not to one about `other`."""
    try:
        yield
    except (ValueError, FloatingPointError) as error:
        if str(error).startswith((*paths, *filter(None, [other]))):
            raise
        raise ValueError(f"{', '.join(paths)}: {error}") from None


def check_outputs(outputs: Sequence[str | None], inputs: Sequence[str]) -> None:
    """Raises unless each output can be written, and would overwrite no other file that is named."""
    taken = set(map(os.path.realpath, listed(inputs)))
    for path in (path for path in outputs if path is not None):
        archive.check_writable(path)
        if (real := os.path.realpath(path)) in taken:
            raise ValueError(
                f"{path} is named twice, and would be overwritten: choose another file"
            )
        taken.add(real)
