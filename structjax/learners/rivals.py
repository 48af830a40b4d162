"""Finds the wrong output that a learner steps away from (Crammer et al. 2006)."""

from jaxtyping import Array, Scalar

from structjax.parts import Parts
from structjax.protocols import Structure

RIVALS = ("max_loss", "prediction")


def find_rival(structure: Structure, potentials: Parts, gold: Array, rival: str) -> Array:
    """Returns the cost-augmented maximum ("max_loss") or the best output ("prediction")."""
    if rival == "max_loss":
        return structure.most_violating(potentials, gold)
    return structure.best(potentials)


def violation(
    structure: Structure, potentials: Parts, gold: Array, rival: Array
) -> tuple[Scalar, Parts]:
    """Returns `loss = F(rival) - F(gold) + margin(gold, rival)`, and `gold - rival` in parts."""
    difference = structure.statistics(gold) - structure.statistics(rival)
    # Scoring the difference sums only the parts that differ. Two whole scores would cancel.
    return structure.margin(gold, rival) - potentials.dot(difference), difference
