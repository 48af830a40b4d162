"""Chooses the devices to work on."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from structjax.core import checks
from structjax.core.protocols.scorer import Scorer
from structjax.core.scorers.kernel import KernelScorer
from structjax.host import forking

AXIS = "devices"

# Numbers in a dense training set. From here on, an example's kernel values take a CPU longer than
# the round trips to an accelerator for its search would.
_MANY_NUMBERS = 2**24


def of_size(count: int, *, local: bool = False) -> Mesh | None:
    """Returns a mesh of `count` devices, equally many from each process, or None for one device.

    A `local` mesh has only this process's part of them, and needs no other process to take part.
    """
    if checks.whole("devices", count) == 1:
        return None
    if count > (available := jax.device_count()):
        hint = f": to simulate them on the CPU, set JAX_NUM_CPU_DEVICES={count} in the environment"
        raise ValueError(
            f"devices={count}, but JAX sees only {available}"
            + (hint if jax.default_backend() == "cpu" else "")
        )
    each, rest = divmod(count, jax.process_count())
    chosen = [jax.local_devices(process)[:each] for process in range(jax.process_count())]
    if rest or min(map(len, chosen)) < each:
        raise ValueError(
            f"devices={count}, but each of the {len(chosen)} processes must give equally many"
        )
    return _one_axis_mesh(chosen[jax.process_index()] if local else np.ravel(chosen).tolist())


def flat(mesh: Mesh | None) -> Mesh | None:
    """Returns all devices of any mesh along one axis, or None if there is nothing to shard."""
    if mesh is not None and not isinstance(mesh, Mesh):
        raise TypeError(
            f'mesh must be such as jax.make_mesh((4,), ("devices",)), got {type(mesh).__name__}'
        )
    return None if mesh is None or mesh.size == 1 else _one_axis_mesh(mesh.devices.ravel().tolist())


def for_training(mesh: Mesh | None, scorer: Scorer, x: Any) -> Mesh | None:
    """Returns where to train. Only an exact kernel on many dense rows gains from an accelerator."""
    is_large = isinstance(x, np.ndarray | jax.Array) and x.size >= _MANY_NUMBERS
    is_exact = isinstance(scorer, KernelScorer) and not scorer.forgets
    return mesh if is_large and is_exact else for_loops(mesh)


def for_scoring(mesh: Mesh | None, x: Any) -> Mesh | None:
    """Returns where to compute the potentials of rows. Dense ones take only matrix products."""
    return mesh if isinstance(x, np.ndarray) else for_loops(mesh)


def for_loops(mesh: Mesh | None) -> Mesh | None:
    """Returns the CPU as a mesh, if JAX would use an accelerator that the user has not asked for.

    An accelerator waits for the host at each step of a loop whose length depends on the data, as
    those over an example's sites and over a sparse row's entries do.
    """
    is_open = mesh is None and jax.config.values["jax_default_device"] is None
    if is_open and jax.default_backend() != "cpu" and (cpu := _cpu()):
        return _one_axis_mesh(cpu)
    return mesh


@contextlib.contextmanager
def home(mesh: Mesh | None) -> Iterator[None]:
    """Returns a context in which unsharded arrays go to the CPU, or to a mesh's only device.

    Data that have to be sharded may not fit on any one accelerator. For the same reason, this
    suspends a caller's `jax.set_mesh`, under which they would be copied to every device.
    """
    forking.check_jax_is_usable()
    with contextlib.ExitStack() as stack:
        if mesh is not None:
            flat(mesh)  # Raises a TypeError if this is not a mesh.
            if not jax.sharding.get_abstract_mesh().empty:
                stack.enter_context(jax.set_mesh(None))
            for device in mesh.local_devices if mesh.size == 1 else _cpu():
                stack.enter_context(jax.default_device(device))
        yield


def leads(mesh: Mesh | None) -> bool:
    """Returns whether this is the process that writes files: the one with the first device."""
    return mesh is None or mesh.devices.flat[0].process_index == jax.process_index()


def _cpu() -> list[Any]:
    """Returns the first CPU device, or none if JAX_PLATFORMS leaves the CPU out."""
    with contextlib.suppress(RuntimeError):
        return jax.local_devices(backend="cpu")[:1]
    return []


def _one_axis_mesh(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))
