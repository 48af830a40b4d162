"""Keeps an example's working set, the constraints that have a multiplier, in fixed arrays."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Scalar

from structjax.core._xla import loops, xla
from structjax.core.parts import Parts, changed_sites
from structjax.core.protocols.learner import Memory
from structjax.core.protocols.structure import Structure
from structjax.core.pytrees import pytree


@pytree
class Constraints:
    """Constraints `<w, gold - rival> >= margin`, one for each entry.

    Entry 0 is the aggregate: the mean of all merged constraints, weighted by their multipliers. It
    has no one rival, so it keeps its difference `gold - rival` in parts. Under partial gold, its
    place among the rivals holds the *completion*: the allowed output that stands in for gold.
    """

    alpha: Float[Array, " entries"]  # Multipliers. Zero marks a free entry.
    margins: Float[Array, " entries"]
    gram: Float[Array, "entries entries"]  # Inner products of the differences.
    rivals: Int[Array, "entries *output"]
    aggregate: Parts
    structure: Structure
    gold: Parts  # Its statistics.

    @staticmethod
    def empty(structure: Structure, gold: Array, capacity: int) -> "Constraints":
        """Returns no constraints, with room for `capacity` rivals."""
        zeros, statistics = jnp.zeros(1 + capacity), structure.statistics(gold)
        rivals = jnp.zeros((len(zeros), *gold.shape), jnp.int32)
        gram = jnp.outer(zeros, zeros)
        return Constraints(zeros, zeros, gram, rivals, statistics * 0, structure, statistics)

    @staticmethod
    def load(structure: Structure, gold: Array, memory: Memory) -> "Constraints":
        """Returns the constraints that `save` stored."""
        (alpha, margins, gram, *shared), (rivals, sites) = memory
        statistics = structure.statistics(gold)
        # Past the example's end are the next one's numbers.
        rivals = jax.vmap(structure.layout.output, (1, None))(rivals, statistics.length)
        sites = jnp.where(jnp.arange(len(sites))[:, None] < statistics.length, sites, 0)
        aggregate = Parts(sites, *shared or [statistics.shared], statistics.length)  # type: ignore[call-arg]
        return Constraints(alpha, margins, gram, rivals, aggregate, structure, statistics)

    @staticmethod
    def completion(structure: Structure, length: Scalar, memory: Memory) -> Array:
        """Returns the output that was gold when the constraints of partial gold were saved."""
        return structure.layout.output(memory.sites[0][:, 0], length)

    def save(self) -> Memory:
        """Returns what must be kept for the next visit."""
        rivals = jax.vmap(self.structure.layout.by_site, out_axes=1)(self.rivals)
        # Checkpointers refuse an array of size zero.
        shared = [self.aggregate.shared] if self.aggregate.shared.size else []
        whole = self.alpha, self.margins, self.gram, *shared
        return Memory(whole, (rivals, self.aggregate.sites))

    def holds(self, rival: Array) -> Bool[Array, ""]:
        """Returns whether `rival` has a multiplier."""
        same = (self.rivals == rival).reshape(len(self.rivals), -1).all(axis=1)
        return (same & (self.alpha > 0))[1:].any()

    def dots(self, *others: Parts) -> Float[Array, "others entries"]:
        """Returns the inner products of `others` with the difference of each entry in use."""
        entries, count = changed_sites(self.alpha[1:, None])

        def dots(difference: Parts) -> Array:
            return jnp.stack([other.dot(difference) for other in others])

        def fill(i: Scalar, table: Array) -> Array:
            entry = 1 + xla.take(entries, i)
            return xla.put(table, entry, dots(self._difference(entry)))

        table = xla.put(jnp.zeros((len(self.alpha), len(others))), 0, dots(self.aggregate))
        return jnp.where(self.alpha > 0, loops.loop(count, fill, table, most=len(entries)).T, 0)

    def combined(self, weights: Float[Array, " entries"]) -> Parts:
        """Returns the sum of the entries' differences under `weights`."""
        entries, count = changed_sites(weights[1:, None])

        def add(i: Scalar, total: Parts) -> Parts:
            entry = 1 + xla.take(entries, i)
            return total + self._difference(entry) * xla.take(weights, entry)

        return loops.loop(count, add, self.aggregate * weights[0], most=len(entries))

    def differences(self) -> Parts:
        """Returns every entry's difference, stacked, with zeros for the entries that are free."""
        rivals = jax.vmap(self._difference)(jnp.arange(len(self.alpha)))
        used = self.alpha > 0
        sites = jnp.where(used[:, None, None], rivals.sites.at[0].set(self.aggregate.sites), 0)
        shared = jnp.where(used[:, None], rivals.shared.at[0].set(self.aggregate.shared), 0)
        return Parts(sites, shared, self.gold.length)

    def with_room(self, wanted: Bool[Array, ""]) -> tuple["Constraints", Scalar]:
        """Returns the same dual and a free entry, if `wanted`, by merging the lightest rival."""
        entry = 1 + self.alpha[1:].argmin()
        merging = wanted & (xla.take(self.alpha, entry) > 0)
        entries = jnp.arange(len(self.alpha))
        moved = jnp.where(merging & ((entries == 0) | (entries == entry)), self.alpha, 0)
        shares = jnp.where(merging, moved / jnp.where(merging, moved.sum(), 1), entries == 0)
        row = (shares[:, None] * self.gram).sum(axis=0)
        merged = dataclasses.replace(
            self,
            alpha=self.alpha - moved + (entries == 0) * moved.sum(),
            margins=xla.put(self.margins, 0, (shares * self.margins).sum()),
            gram=_with_row(self.gram, entries == 0, xla.put(row, 0, (shares * row).sum())),
            aggregate=self.combined(shares),
        )
        return merged, entry

    def with_rival(
        self, at: Bool[Array, " entries"], rival: Array, margin: Scalar, products: Array
    ) -> "Constraints":
        """Returns these constraints with a rival in the free entry that `at` marks, if any."""
        return dataclasses.replace(
            self,
            margins=jnp.where(at, margin, self.margins),
            gram=_with_row(self.gram, at, products),
            rivals=jnp.where(at.reshape(-1, *[1] * rival.ndim), rival, self.rivals),
        )

    def with_completion(self, gold: Array) -> "Constraints":
        """Returns these constraints against another completion, for `with_gram` to finish.

        A rival follows the completion wherever the two agreed, if that leaves it an output, so that
        it still differs from gold only by its errors. The aggregate cannot follow, and is dropped.
        """
        followed = jnp.where(self.rivals == self.rivals[0], gold, self.rivals)
        is_output = jax.vmap(self.structure.is_valid)(followed).reshape(-1, *[1] * gold.ndim)
        rivals = jnp.where(is_output, followed, self.rivals).at[0].set(gold)
        is_rival = (rivals != gold).reshape(len(rivals), -1).any(axis=1)
        moved = dataclasses.replace(
            self,
            alpha=jnp.where(is_rival, self.alpha, 0),
            rivals=rivals,
            gold=self.structure.statistics(gold),
        )
        return dataclasses.replace(moved, margins=moved.margins_against(gold))

    def margins_against(self, gold: Array) -> Float[Array, " entries"]:
        """Returns the margin that the structure asks over each rival in use, and otherwise zero."""
        margins = jax.vmap(self.structure.margin, (None, 0))(gold, self.rivals[1:])
        return jnp.where(self.alpha > 0, jnp.pad(margins, (1, 0)), 0)

    def with_gram(self, respond: Callable[[Parts], Parts]) -> "Constraints":
        """Returns these constraints with the inner products that a scorer's `respond` gives."""
        entries, count = changed_sites(self.alpha[:, None])

        def fill(i: Scalar, gram: Array) -> Array:
            entry = xla.take(entries, i)
            difference = self.combined(1.0 * (jnp.arange(len(gram)) == entry))
            return xla.put(gram, entry, self.dots(respond(difference))[0])

        gram = loops.loop(count, fill, jnp.zeros_like(self.gram), most=len(entries))
        return dataclasses.replace(self, gram=gram)

    def _difference(self, entry: Scalar) -> Parts:
        """Returns the gold statistics less those of one rival of the working set."""
        return self.gold - self.structure.statistics(xla.take(self.rivals, entry))


def _with_row(gram: Array, at: Bool[Array, " entries"], row: Array) -> Array:
    """Returns the Gram matrix with `row` as the row and the column that `at` marks."""
    return jnp.where(at[:, None], row, jnp.where(at, row[:, None], gram))
