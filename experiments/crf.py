"""The CRF of `sj.crf` beside CRFsuite's, with the same features and penalty, on Spanish.

python -m experiments.crf

Both use L-BFGS, and have a weight for every pair of a feature and a tag. Our time counts
compilation, and CRFsuite's does not count handing the features over.
"""

import functools
import pathlib
import time

import numpy as np
import scipy.sparse

import structjax as sj
from experiments import binary, models, reporting
from experiments.baselines.crfsuite import Crfsuite
from experiments.benchmarks.chains import Spanish

_NEAR = 1.01  # Of CRFsuite's last objective.


def with_ends(x: scipy.sparse.csr_array, lengths: np.ndarray) -> scipy.sparse.csr_array:
    """Marks first and last tokens, since CRFsuite has no moves from the start or to the stop."""
    ends = np.zeros((x.shape[0], 2), x.dtype)
    ends[lengths.cumsum() - lengths, 0] = ends[lengths.cumsum() - 1, 1] = 1
    return scipy.sparse.hstack([x, scipy.sparse.csr_array(ends)], format="csr")


def crfsuite(x: scipy.sparse.csr_array, y: np.ndarray, lengths: np.ndarray, C: float) -> Crfsuite:
    """Trains the model of `sj.chain` under `sj.crf(C=C)`, until CRFsuite's own rule stops it."""
    options = {"feature.possible_states": True, "feature.possible_transitions": True}
    return Crfsuite(with_ends(x, lengths), y, lengths, "lbfgs", options | {"c2": 1 / (2 * C)})


def _summary(
    target: float, objectives: list[float], times: np.ndarray, span_f1: float
) -> dict[str, float | None]:
    """Takes the objective after each step, and the seconds from the start until then."""
    near = times[np.array(objectives) <= _NEAR * target]
    return {
        "objective": objectives[-1],
        "span_f1": span_f1,
        "steps": len(objectives),
        "seconds": float(times[-1]),
        "seconds_to_near": float(near[0]) if len(near) else None,
    }


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Trains both on esp.train, and scores spans on esp.testa."""
    corpus = Spanish(binary.corpus_dir("conll2002"))
    model = models.flagged(learner="crf", C=0.5, epochs=200)  # That C is CRFsuite's default.
    peer = crfsuite(*corpus.train, model["C"])
    summary = functools.partial(_summary, peer.losses[-1])
    x, lengths = corpus.dev
    span_f1 = corpus.span_f1(peer.predict(with_ends(x, lengths), lengths))
    theirs = summary(peer.losses, np.cumsum(peer.epoch_seconds), span_f1)

    trainer = model.trainer(sj.chain(len(corpus.tags)), corpus.train[0])
    objectives, times = [], [time.perf_counter()]

    def record(epoch: int, state: sj.State, info: sj.Info) -> None:
        objectives.append(float(info.loss))  # That before the step, so it is one step behind.
        times.append(time.perf_counter())

    state = model.fit(trainer, *corpus.train, on_epoch=record)
    span_f1 = corpus.span_f1(sj.predict(trainer, state, x, lengths))
    ours = summary(objectives, np.diff(times).cumsum(), span_f1)
    reporting.print_table(
        f"Spanish named entities, C = {model['C']}",
        ["", "objective", "span F1 on testa", "steps", "seconds", "to within 1% of CRFsuite"],
        [["structjax", *ours.values()], ["CRFsuite", *theirs.values()]],
    )
    return {"structjax": ours, "crfsuite": theirs}


if __name__ == "__main__":
    binary.run("crf", experiment, model_flags=("C", "epochs"))
