"""One row of the table."""

import statistics
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from experiments.benchmarks import measuring

Found = dict[str, Any]  # "seconds", "peak_gb", and mostly a "score" in percent.


class Comparison(NamedTuple):
    """The same work, here and in a peer."""

    work: str
    peer: str
    ours: Found  # With "cold_seconds" too.
    theirs: Found

    @property
    def cells(self) -> list[str]:
        """Its row under `HEADERS`."""

        def both(key: str, digits: str) -> str:
            values = [side[key] for side in (self.ours, self.theirs) if key in side]
            return " / ".join(format(value, digits) for value in values)

        speed = self.theirs["seconds"] / self.ours["seconds"]
        cold = f"{self.ours['cold_seconds']:.3g}"
        return [
            self.work,
            self.peer,
            f"{speed:.2f}x",
            both("seconds", ".3g"),
            cold,
            both("peak_gb", ".2f"),
            both("score", ".1f"),
        ]


HEADERS = ["work", "peer", "speed", "seconds", "cold", "peak GB", "score"]


def in_processes(job: Callable[..., Found], *arguments: Any) -> Found:
    """Runs a job in two new processes, and returns the second run with the first's times."""
    return in_turns(lambda: measuring.in_new_process(job, *arguments), dict, rounds=1)[0]


def in_turns(
    ours: Callable[[], Found], theirs: Callable[[], Found], rounds: int = 5
) -> tuple[Found, Found]:
    """Returns the medians of two jobs that each start a process, and ours with an empty cache.

    They take turns, so that a busy spell of the machine slows both.
    """
    with measuring.empty_cache():
        cold = {f"cold_{key}": value for key, value in ours().items()}
        mine, peers = zip(*[(ours(), theirs()) for _ in range(rounds)], strict=True)
    return _medians(mine) | cold, _medians(peers)


def _medians(runs: Sequence[Found]) -> Found:
    return {key: statistics.median_low(run[key] for run in runs) for key in runs[0]}


def timed_by(key: str, found: Found, score: str = "score", scale: float = 1) -> Found:
    """Returns the results with another key as their time, and another as their score."""
    times = {
        prefix + "seconds": found[prefix + key] for prefix in ("", "cold_") if prefix + key in found
    }
    return found | times | ({"score": scale * found[score]} if score in found else {})


def idle() -> Found:
    """Compiles and runs a trifle, to show what memory is JAX's own."""
    return {"seconds": measuring.seconds(lambda: jax.numpy.ones(2) + 1)}
