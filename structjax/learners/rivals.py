"""Finds the wrong output that an online learner steps away from."""

from jaxtyping import Array, Scalar

from structjax.parts import Parts
from structjax.protocols import Structure

RIVALS = ("max_loss", "prediction")


def violation(
    structure: Structure, potentials: Parts, gold: Array, rival: str
) -> tuple[Scalar, Parts]:
    """Returns `loss = F(rival) - F(gold) + margin(gold, rival)`, and `gold - rival` in parts.

    The rival is the cost-augmented maximum ("max_loss") or the best output ("prediction"), after
    Crammer et al. (2006). The loss is zero if that is the gold output.
    """
    if rival == "max_loss":
        y = structure.most_violating(potentials, gold)
    else:
        y = structure.best(potentials)
    difference = structure.statistics(gold) - structure.statistics(y)
    # Scoring the difference sums only the parts that differ. Two whole scores would cancel.
    return structure.margin(gold, y) - potentials.dot(difference), difference
