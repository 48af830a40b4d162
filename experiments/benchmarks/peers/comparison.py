"""One row of the table."""

from collections.abc import Callable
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


def cold_then_warm(job: Callable[[], Found]) -> Found:
    """Runs a job that starts a process twice, and returns the second run with the first's times."""
    with measuring.empty_cache():
        cold = job()
        return job() | {f"cold_{key}": value for key, value in cold.items()}


def in_processes(job: Callable[..., Found], *arguments: Any) -> Found:
    """Returns `cold_then_warm` of a function, each time in a new process."""
    return cold_then_warm(lambda: measuring.in_new_process(job, *arguments))


def timed_by(key: str, found: Found, score: str = "score", scale: float = 1) -> Found:
    """Returns the results with another key as their time, and another as their score."""
    times = {
        prefix + "seconds": found[prefix + key] for prefix in ("", "cold_") if prefix + key in found
    }
    return found | times | ({"score": scale * found[score]} if score in found else {})


def idle() -> Found:
    """Compiles and runs a trifle, to show what memory is JAX's own."""
    return {"seconds": measuring.seconds(lambda: jax.numpy.ones(2) + 1)}
