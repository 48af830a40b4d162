"""Chooses the devices to work on."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh

from structjax.core import checks
from structjax.host import forking

AXIS = "devices"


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
            with contextlib.suppress(RuntimeError):  # JAX_PLATFORMS may leave the CPU out.
                candidates = (
                    mesh.local_devices if mesh.size == 1 else jax.local_devices(backend="cpu")
                )
                stack.enter_context(jax.default_device(candidates[0]))
        yield


def leads(mesh: Mesh | None) -> bool:
    """Returns whether this is the process that writes files: the one with the first device."""
    return mesh is None or mesh.devices.flat[0].process_index == jax.process_index()


def _one_axis_mesh(devices: Sequence[Any]) -> Mesh:
    return Mesh(np.array(devices), (AXIS,), axis_types=(AxisType.Auto,))
