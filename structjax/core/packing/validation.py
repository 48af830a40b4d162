"""Checks the lengths, weights, outputs and masks of packed examples, on the host."""

import functools
import operator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Scalar

from structjax.core import checks
from structjax.core.packing.contexts import HostContexts, structure_at
from structjax.core.packing.dataset import padded_sizes
from structjax.core.partial import is_satisfiable
from structjax.core.parts import Layout, Parts

_CHECKED_SITES, _CHECKED_EXAMPLES = 2**15, 1024  # At most, at a time.


def checked_shape(y: Any, lengths: np.ndarray, layout: Layout, row: Any = ()) -> np.ndarray:
    """Returns packed outputs as an array, if each site has a whole number, or a `row` of them."""
    y, rows = np.asarray(y), lengths.sum()
    fits = y.shape[:1] == (rows,) and (layout.one_site or y.shape[1:] == row)
    if not fits or y.dtype.kind not in "biu":
        each = f"whole numbers of shape {row}" if row else "a whole number"
        raise ValueError(
            f"y must hold {each} for each of the {rows} rows of x, got shape {y.shape} of {y.dtype}"
        )
    return y.astype(int) if y.dtype == bool else y


def checked_outputs(
    structure: Any, y: Any, lengths: np.ndarray, contexts: HostContexts | None = None
) -> np.ndarray:
    """Returns packed outputs as 32-bit integers, or names one that `is_valid` refuses."""
    layout, int32 = structure.layout, np.iinfo(np.int32)
    has_rows = np.ndim(y) > 1 and not layout.one_site
    row = _row_shape(structure, lengths, contexts) if has_rows else ()
    y = checked_shape(y, lengths, layout, row)
    checks.within("y", y, int32.min, int32.max)
    if not layout.one_site:  # Within an example, a negative number would pass for padding.
        checks.within("y", layout.leading(y), 0, int32.max)
    y = y.astype(np.int32)
    for example in invalid_examples(structure, y, lengths, contexts)[:1]:
        raise ValueError(f"the output of example {example} is not one of this structure")
    return y


def checked_masks(
    structure: Any, mask: Any, lengths: np.ndarray, contexts: HostContexts | None = None
) -> np.ndarray:
    """Returns the packed masks of partial gold or of constraints, if each allows some output."""
    if (mask := np.asarray(mask)).shape[:1] != (lengths.sum(),) or mask.ndim < 2:
        raise ValueError(
            f"the mask must have {lengths.sum()} rows, as x has, got shape {mask.shape}"
        )
    mask = np.int32(mask != 0)
    for example in invalid_examples(structure, mask, lengths, contexts, are_masks=True)[:1]:
        raise ValueError(f"the mask of example {example} allows no output")
    return mask


def invalid_examples(
    structure: Any,
    y: Any,
    lengths: np.ndarray,
    contexts: HostContexts | None = None,
    *,
    are_masks: bool = False,
) -> np.ndarray:
    """Returns the examples whose packed outputs are not valid, or whose masks allow none."""
    valid, starts = np.ones(len(lengths), bool), lengths.cumsum() - lengths
    sizes = padded_sizes(lengths, contexts)
    for size in np.unique(sizes).tolist():
        alike = np.flatnonzero(sizes == size)
        stack = contexts and contexts.stacked(alike, size)
        count = np.clip(_CHECKED_SITES // size, 1, _CHECKED_EXAMPLES)
        for first in range(0, len(alike), count):
            places = np.arange(first, first + count).clip(max=len(alike) - 1)
            batch, context = alike[places], jax.tree.map(operator.itemgetter(places), stack)
            rows = y.take(starts[batch, None] + np.arange(size), axis=0, mode="clip")
            valid[batch] = _are_valid(structure, rows, lengths[batch], context, are_masks)
    return np.flatnonzero(~valid)


@functools.partial(jax.jit, static_argnames="are_masks")
def _are_valid(
    structure: Any, rows: Array, lengths: Array, contexts: Any, are_masks: bool
) -> Array:
    """Returns whether each of a batch of padded outputs is valid, or each mask allows one."""

    def is_valid(example: tuple[Array, Scalar, Any]) -> Scalar:
        rows, length, context = example
        outputs, y = structure_at(structure, context), structure.layout.output(rows, length)
        return is_satisfiable(outputs, y > 0, length) if are_masks else outputs.is_valid(y)

    return jax.lax.map(is_valid, (rows, lengths, contexts))


def _row_shape(structure: Any, lengths: np.ndarray, contexts: HostContexts | None) -> Any:
    """Returns the shape of one site's part of an output, which only the search knows."""
    size = int(padded_sizes(lengths, contexts)[0])
    stack = contexts and contexts.stacked(np.zeros(1, int), size)

    def search(context: Any) -> Array:
        return structure_at(structure, context).best(Parts.zeros(structure.layout, size))

    return jax.eval_shape(search, jax.tree.map(operator.itemgetter(0), stack)).shape[1:]
