"""Gives a structure a cost of the user's own, by trying it on a list of candidate outputs."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Scalar

from structjax.core import checks
from structjax.core.costs import Cost
from structjax.core.parts import Parts
from structjax.core.protocols.structure import Structure
from structjax.core.pytrees import pytree, static

_CANDIDATES = 32


def _forwarded(name: str) -> Any:
    """Returns a property that gives the wrapped structure's member, in place of the default."""
    return property(lambda self: getattr(self.structure, name))


@pytree
class Rescored(Structure):
    """A structure under a `Cost` that its search knows nothing of. All else is the structure's."""

    structure: Any
    own_cost: Any
    root: bool = static()

    statistics, best, is_valid = map(_forwarded, ("statistics", "best", "is_valid"))
    potentials, decode, how_to_encode = map(_forwarded, ("potentials", "decode", "how_to_encode"))
    expectations, checked_outputs = map(_forwarded, ("expectations", "checked_outputs"))
    log_prob, entropy, kl_divergence = map(_forwarded, ("log_prob", "entropy", "kl_divergence"))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "structure":
            raise AttributeError(name)
        return getattr(self.structure, name)

    @property
    def exact(self) -> bool:
        """Whether the candidates are all outputs."""
        return getattr(self.structure, "is_listed", False)

    def margin(self, gold: Array, y: Array) -> Scalar:
        """Returns the cost, or its root."""
        cost = jnp.asarray(self.own_cost(jnp.asarray(gold), jnp.asarray(y)), float)
        return jnp.sqrt(cost) if self.root else cost

    def most_violating(self, potentials: Parts, gold: Array) -> Array:
        """Returns the candidate with the highest score and margin together."""
        if self.exact:
            outputs, scores = self.structure.listed(potentials)
        else:
            outputs, scores = self.structure.nbest(potentials, _CANDIDATES)
        margins = jax.vmap(self.margin, (None, 0))(gold, outputs)
        return outputs[jnp.where(scores > -jnp.inf, scores + margins, -jnp.inf).argmax()]

    def at(self, context: Any) -> "Rescored":
        """Returns the structure of one example's outputs."""
        return Rescored(self.structure.at(context), self.own_cost, self.root)

    def for_examples(self, contexts: Any) -> "Rescored":
        """Returns the structure to use on a data set with these contexts."""
        return Rescored(self.structure.for_examples(contexts), self.own_cost, self.root)

    def given(self, allowed: Array) -> "Rescored":
        """Returns the structure of the outputs that have only allowed parts."""
        return Rescored(self.structure.given(allowed), self.own_cost, self.root)

    def tolerating(self, allowed: Array) -> "Rescored":
        """Raises, since such a cost needs a whole gold output."""
        raise ValueError("partial gold needs a built-in cost, such as hamming_cost()")


def with_cost(structure: Any, cost: Any, margin: str) -> Any:
    """Returns a structure as it is, unless `cost` is one that it could not take itself."""
    if cost is None or not isinstance(cost, Cost) or cost.counts_errors:
        return structure
    if jax.tree.leaves(cost) == [cost]:  # A plain object is a constant of the program.
        cost = jax.tree_util.Partial(cost)
    return Rescored(structure, cost, checks.one_of("margin", margin, ("linear", "sqrt")) == "sqrt")
