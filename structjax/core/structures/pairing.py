"""Holds what alignments and matchings share: each row of a table gets at most one column."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Scalar

from structjax.core import checks
from structjax.core.inference import lawler
from structjax.core.packing.contexts import HostContexts, whole_numbers
from structjax.core.parts import Parts
from structjax.core.pytrees import pytree, static, undefined
from structjax.core.structures.site_labels import SiteLabels


@pytree
class Pairing(SiteLabels):
    """Outputs, masks and costs, given a subclass's `_search` and `_is_pairing`.

    The sites are the pairs of an `[n, m]` table, row after row. An output has 0 at a pair that is
    chosen, and 1 at any other. A mask says for each pair whether it may be chosen, and in an
    optional second column whether it may be left out.
    """

    sizes: Any = None  # See `at`.
    shape: tuple[int, int] | None = static(default=None)

    how_to_encode = (
        "An example of sizes (n, m) has a row of x for each of its n * m pairs, and its y is "
        "structure.at((n, m)).encode(partners), in which a chosen pair is 0 and any other is 1"
    )

    def at(self, context: Any, shape: tuple[int, int] | None = None) -> Self:
        """Returns the structure of an example whose table has these two sizes.

        Args:
            context: The number of rows and of columns.
            shape: Where those are traced, the shape that tables are padded to. `encode` and `table`
                need it, and it saves time.
        """
        sizes = whole_numbers("the sizes", context).astype(np.int32)
        if sizes.shape != (2,):
            raise ValueError(f"the context must be two sizes, got shape {sizes.shape}")
        if checks.is_concrete(sizes):
            n, m = sizes.tolist()
            self._check_sizes(n, m, shape := shape or (n, m))
        return dataclasses.replace(self, sizes=sizes, shape=shape and (shape[0], shape[1]))

    def for_examples(self, contexts: HostContexts) -> Self:
        """Checks that each example of a data set has a site for each of its pairs."""

        def check(context: Any, sites: int) -> None:
            n, m = self.at(context).sizes.tolist()
            if n * m != sites:
                raise ValueError(f"the sizes {n} and {m} need {n * m} rows, one for each pair")

        contexts.map(check)
        return self

    def best(self, potentials: Parts) -> Int[Array, " sites"]:
        """Returns the best output."""
        return self._output(self._search(potentials)[0], potentials)

    def nbest(self, potentials: Parts, count: int) -> tuple[Int[Array, "count sites"], Array]:
        """Returns the best outputs and their scores. Each takes up to one search for each row."""
        rows = self._sizes(potentials.length)[0]
        found, scores = lawler.nbest(lambda allows: self._search(potentials, allows), rows, count)
        return jax.vmap(self._output, (0, None))(found, potentials), scores

    def is_valid(self, y: Array) -> Scalar:
        """Returns whether `y` chooses pairs that go together, and ends in negative padding."""
        y = jnp.asarray(y)
        length, partners = (y >= 0).sum(), self._partners(y)
        is_padded = jnp.where(jnp.arange(len(y)) < length, (y == 0) | (y == 1), y < 0).all()
        has_one_each = (y == 0).sum() == (partners >= 0).sum()
        is_pairing = self._is_pairing(partners, self._sizes(length)[0])
        return is_padded & self._fits(length) & has_one_each & is_pairing & self.keeps_mask(y)

    def keeps_mask(self, y: Array) -> Any:
        """Returns whether an output chooses and leaves out only what the mask allows."""
        return self.mask is None or ~(_choices(y) & ~self.mask).any()

    def potentials(self, scores: ArrayLike, shared: ArrayLike | None = None) -> Parts:  # type: ignore[override]
        """Returns the potentials of `scores[row, column]`. What lies past the sizes is padding."""
        scores, (n, m) = jnp.asarray(scores), self._context
        if scores.ndim != 2:
            raise ValueError(f"scores must have shape [rows, columns], got {scores.shape}")
        if checks.is_concrete(self.sizes):
            self._check_sizes(int(n), int(m), scores.shape)
        rows, columns = jnp.divmod(jnp.arange(scores.size), jnp.maximum(m, 1))
        sites = scores.at[rows, columns].get(mode="clip") if scores.size else scores.ravel()
        length = jnp.where((n <= scores.shape[0]) & (m <= scores.shape[1]), n * m, -1)
        parts = super().potentials(sites[:, None], shared, length=length.clip(min=0))
        return dataclasses.replace(parts, length=length)

    def table(self, sites: ArrayLike) -> Float[Array, "rows columns"]:
        """Returns a number for each site, such as the marginals, as a table. Padding is zero."""
        (rows, columns), (n, m) = np.indices(self._shape), self._context
        values = jnp.pad(jnp.ravel(jnp.asarray(sites)), (0, 1))
        return values[jnp.where((rows < n) & (columns < m), rows * m + columns, -1)]

    def encode(self, partners: Int[ArrayLike, " rows"]) -> Int[Array, " sites"]:
        """Returns the output in which each row has this column, where -1 is none."""
        partners, (n, m), shape = whole_numbers("partners", partners), self._context, self._shape
        if partners.shape != shape[:1]:
            raise ValueError(f"partners must have shape [{shape[0]}], got {partners.shape}")
        checks.within("partners", partners, -1, shape[1] - 1)
        arrays: Any = np if checks.is_concrete((partners, self.sizes)) else jnp
        sites = arrays.arange(math.prod(shape))
        rows, columns = arrays.divmod(sites, arrays.maximum(m, 1))
        y = arrays.take(partners, rows, mode="clip") != columns
        return jax.device_put(arrays.where(sites < n * m, y, -1).astype(np.int32))

    def decode(self, y: ArrayLike) -> Int[Array, " rows"]:
        """Returns each row's column, and -1 for a row that has none and for padding."""
        return self._partners(jnp.asarray(y))[: self.shape and self.shape[0]]

    def _search(self, potentials: Parts, allows: Any = None) -> tuple[Int[Array, " rows"], Scalar]:
        """Returns each row's column in the best output, and its score. See `lawler.nbest`."""
        raise undefined(self, "_search")

    def _is_pairing(self, partners: Int[Array, " rows"], rows: Scalar) -> Scalar:
        """Returns whether so many rows may have these columns together."""
        raise undefined(self, "_is_pairing")

    def _check_sizes(self, n: int, m: int, shape: Any) -> None:
        """Raises unless a table of this shape can hold the sizes."""
        if min(n, m) < 0:
            raise ValueError(f"the sizes must not be negative, got {n} and {m}")
        if n > shape[0] or m > shape[1]:
            raise ValueError(f"the sizes are {n} and {m}, but the table has shape {tuple(shape)}")

    def _bounds(self, sites: int) -> tuple[int, int]:
        """Returns the most rows and columns that so many sites may stand for, and 1 at least."""
        rows, columns = self.shape or (sites, sites)
        return max(rows, 1), max(columns, 1)

    @property
    def _context(self) -> Any:
        if self.sizes is None:
            raise ValueError(
                f"the {type(self).__name__.lower()} needs its two sizes: call at(scores.shape), or "
                "pass them as the context"
            )
        return self.sizes

    @property
    def _shape(self) -> tuple[int, int]:
        if self.shape is None:
            raise ValueError(
                "this needs the table's shape: call at(sizes), or where the sizes are traced "
                "at(sizes, shape=scores.shape)"
            )
        return self.shape

    def _fits(self, length: Scalar) -> Scalar:
        """Returns whether the sizes suit an example of so many sites. They suit a blank one."""
        sizes = jnp.asarray(self._context)
        is_within = (sizes >= 0) & (sizes <= jnp.asarray(self.shape or length))
        return (is_within.all() & (sizes.prod() == length)) | (length == 0)

    @jax.jit
    def _sizes(self, length: Scalar) -> Int[Array, " 2"]:
        """Returns the two sizes, which are zero where there are no pairs or they do not fit."""
        return jnp.where(self._fits(length) & (length > 0), self._context, 0)

    def _places(self, sites: int) -> tuple[Int[Array, " sites"], Int[Array, " sites"]]:
        """Returns each site's row and column."""
        return jnp.divmod(jnp.arange(sites, dtype=jnp.int32), jnp.maximum(self._context[1], 1))

    @jax.jit
    def _partners(self, y: Array) -> Int[Array, " rows"]:
        rows, columns = self._places(len(y))
        nothing = jnp.full(self._bounds(len(y))[0], -1, jnp.int32)
        return nothing.at[rows].max(jnp.where(y == 0, columns, -1), mode="drop")

    @jax.jit
    def _output(self, partners: Array, potentials: Parts) -> Int[Array, " sites"]:
        """Returns a search's columns as an output, which is all -1 if the sizes do not fit."""
        rows, columns = self._places(len(potentials.sites))
        y = (partners[rows] != columns).astype(jnp.int32)
        return self.layout.output(y, self._sizes(potentials.length).prod())

    def _allowed(self, potentials: Parts, allows: Any) -> tuple[Array, Bool[Array, " rows"]]:
        """Returns the scores, at minus infinity if forbidden, and which rows may stay alone."""
        scores = jnp.asarray(potentials.sites)[:, 0]
        scores = scores.astype(jnp.promote_types(scores.dtype, jnp.float32))
        (rows, columns), size = self._places(len(scores)), self._bounds(len(scores))[0]
        is_allowed, may_skip = jnp.arange(len(scores)) < potentials.length, jnp.ones(size, bool)
        if self.mask is not None:  # A pair that must be chosen rules out the rest of its row.
            is_forced = (is_allowed & ~self.mask[:, 1]).astype(int)
            forced = jax.ops.segment_sum(is_forced, rows, size)
            is_allowed &= self.mask[:, 0] & (forced[rows] == is_forced)
            may_skip = forced == 0
        if allows is not None:
            is_allowed &= allows(rows, columns)
            may_skip &= allows(jnp.arange(size), jnp.full(size, -1))
        return jnp.where(is_allowed, scores, -jnp.inf), may_skip

    def _error_table(self, gold: Array) -> Float[Array, "sites 2"]:
        """Returns the errors in choosing each pair, and in leaving it out."""
        is_right = _choices(gold) if self.tolerated is None else self.tolerated
        return ~is_right * jnp.append(1, self.cost.miss_weight)

    def _errors(self, gold: Array, y: Array) -> Scalar:
        return (self._error_table(gold) * _choices(y)).sum()

    def _prices(self, gold: Array) -> Float[Array, "sites 1"]:
        prices = self.cost.margin(self._error_table(gold), self.is_part(gold).sum())
        return prices[:, :1] - prices[:, 1:]

    def _checked_mask(self, allowed: Any) -> Bool[Array, "sites 2"]:
        if (mask := jnp.asarray(allowed, bool)).shape[1:] not in ((1,), (2,)):
            raise ValueError(f"the mask must have shape [sites, 1] or [sites, 2], got {mask.shape}")
        return jnp.pad(mask, ((0, 0), (0, 2 - mask.shape[1])), constant_values=True)


def _choices(y: Array) -> Bool[Array, "sites 2"]:
    """Returns whether each pair is chosen, and whether it is left out. Padding is neither."""
    return jnp.asarray(y)[:, None] == jnp.arange(2)
