"""Stacks the examples' contexts, the data that a structure sees of each, into arrays of few shapes.

An axis on which the examples differ is padded, with -1 for signed integers and otherwise with zero.
One that counts each example's sites is padded as the sites are, and any other to a power of two.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, Scalar

from structjax.core import checks, shapes
from structjax.core._xla import xla
from structjax.core.pytrees import pytree


def as_arrays(context: Any) -> Any:
    """Returns one context with JAX arrays as its leaves. A list counts as an array."""
    return jax.tree.map(jnp.asarray, context, is_leaf=_is_list)


def structure_at(structure: Any, context: Any) -> Any:
    """Returns the structure of one example's outputs, given its context or None."""
    return structure if context is None else structure.at(as_arrays(context))


def whole_numbers(name: str, value: Any) -> Any:
    """Returns nested lists, tuples or arrays as one array of integers: NumPy's, unless traced."""
    array: Any = _checked_array(value, name) if checks.is_concrete(value) else jnp.asarray(value)
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must be whole numbers, got {array.dtype}")
    return array


@pytree
class Contexts:
    """The contexts of a packed data set, in one stack for each size that examples are padded to."""

    stacks: dict[int, Any]  # Leaves are [examples of that size, ...].
    rows: Int[Array, " examples"]  # Each example's place in its stack.

    def take(self, example: Scalar, size: int) -> Any:
        """Returns the context of an example that is padded to `size` sites."""
        row = xla.take(self.rows, example)
        return jax.tree.map(lambda stack: xla.take(stack, row), self.stacks[size])


@dataclasses.dataclass(frozen=True)
class HostContexts:
    """A context for each example, checked and not yet padded.

    Attributes:
        tree: The shape of the pytree that every context is.
        leaves: For each of its leaves, the array of each example.
        lengths: How many sites each example has.
    """

    tree: Any
    leaves: list[list[np.ndarray]]
    lengths: np.ndarray

    @staticmethod
    def of(contexts: Any, lengths: np.ndarray) -> "HostContexts | None":
        """Checks a user's list of contexts. None stands for examples that have none."""
        if contexts is None:
            return None
        if isinstance(contexts, Mapping) or not isinstance(contexts, Sized):
            raise TypeError(
                f"context must be a list with one for each example, got {type(contexts).__name__}"
            )
        if len(contexts) != len(lengths):
            raise ValueError(
                f"context must be a list with one for each of the {len(lengths)} examples, got "
                f"{len(contexts)}"
            )
        if not len(lengths):
            return None
        leaves, trees = zip(*(jax.tree.flatten(each, _is_list) for each in contexts), strict=True)  # type: ignore[attr-defined]
        for example, tree in enumerate(trees):
            if tree != trees[0]:
                raise ValueError(f"context[{example}] is {tree}, but context[0] is {trees[0]}")
        return HostContexts(trees[0], [*map(_checked_leaf, zip(*leaves, strict=True))], lengths)

    def take(self, examples: np.ndarray) -> "HostContexts":
        """Returns the contexts of some examples."""
        leaves = [[arrays[example] for example in examples] for arrays in self.leaves]
        return HostContexts(self.tree, leaves, self.lengths[examples])

    def map(self, function: Callable[[Any, int], Any]) -> list[Any]:
        """Returns `function(context, sites)` of each example. An error names the example."""
        results = []
        for example, sites in enumerate(self.lengths.tolist()):
            context = jax.tree.unflatten(self.tree, [arrays[example] for arrays in self.leaves])
            try:
                results.append(function(context, sites))
            except ValueError as error:
                raise ValueError(f"context[{example}], with {sites} rows of x: {error}") from None
        return results

    def padded_sizes(self, usual: np.ndarray) -> np.ndarray:
        """Returns how many sites to pad each example to, given the `usual` choice.

        If all examples have n sites, an axis of size n may or may not count them. Such examples get
        no padding, which is right either way.
        """
        length = self.lengths[0]
        is_ambiguous = any(length in arrays[0].shape for arrays in self.leaves)
        return self.lengths if length and is_ambiguous and (self.lengths == length).all() else usual

    def stacked(self, examples: np.ndarray, size: int) -> Any:
        """Returns the contexts of some examples that are padded to `size` sites, as one pytree."""

        def stack(arrays: Sequence[np.ndarray]) -> np.ndarray:
            axes = np.array([array.shape for array in arrays], int).T
            shape = [self._padded_axis(sizes, examples, size) for sizes in axes]
            fill = -1 if arrays[0].dtype.kind == "i" else 0
            result = np.full((len(examples), *shape), fill, arrays[0].dtype)
            for row, example in enumerate(examples):
                result[row, ...][tuple(map(slice, arrays[example].shape))] = arrays[example]
            return result

        return jax.tree.unflatten(self.tree, map(stack, self.leaves))

    def packed(self, origins: np.ndarray, sizes: np.ndarray, room: int) -> Contexts:
        """Returns the contexts of a data set that has room for so many examples.

        Args:
            origins: Which of these contexts each of its examples has.
            sizes: How many sites each of its examples is padded to.
            room: How many examples it has, with those that are padding.
        """
        stacks, rows = {}, np.zeros(room, np.int32)
        for size in np.unique(sizes).tolist():
            alike = np.flatnonzero(sizes == size)
            rows[alike] = np.arange(len(alike))
            stacks[size] = self.stacked(np.resize(origins[alike], _rounded(len(alike))), size)
        return jax.device_put(Contexts(stacks, rows))  # type: ignore[arg-type]

    def _padded_axis(self, sizes: np.ndarray, examples: np.ndarray, sites: int) -> int:
        """Returns the padded size of one axis of the contexts of some `examples`.

        `sizes` has its size in every example. An axis with an entry for each site is padded to
        `sites`.
        """
        if (sizes == sizes[0]).all():
            return sizes[0]
        return sites if (sizes == self.lengths).all() else _rounded(sizes[examples].max(initial=1))


def _rounded(size: int) -> int:
    return shapes.rounded(size, least=1)


def _is_list(node: Any) -> bool:
    return isinstance(node, list)


def _checked_leaf(values: Sequence[Any]) -> list[np.ndarray]:
    """Returns one leaf of every context as arrays of one type and rank, or names a wrong one."""
    arrays = [_checked_array(value, f"context[{i}]") for i, value in enumerate(values)]
    filled = [array for array in arrays if array.size] or arrays
    dtype = jax.dtypes.canonicalize_dtype(np.result_type(*{array.dtype for array in filled}))
    # An empty list says nothing of the rows that it would hold.
    arrays = [np.empty((0, *filled[0].shape[1:])) if a.shape == (0,) else a for a in arrays]
    for example, array in enumerate(arrays):
        if array.ndim != filled[0].ndim:
            raise ValueError(
                f"context[{example}] has an array of shape {array.shape}, where another example "
                f"has {filled[0].shape}: they must have equally many axes"
            )
    return [array.astype(dtype, copy=False) for array in arrays]


def _checked_array(value: Any, name: str) -> np.ndarray:
    """Returns a context's value as an array, or raises unless it has numbers that JAX can hold."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must hold arrays: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, got {array.dtype}")
    if np.isnan(array).any():
        raise ValueError(f"{name} has NaN")
    if array.dtype.kind in "iu":
        limits = np.iinfo(jax.dtypes.canonicalize_dtype(array.dtype))
        checks.within(f"an integer of {name}", array, limits.min, limits.max)
    return array
