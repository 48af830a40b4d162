"""What `structjax train` gives with no options, and how well its confidence is calibrated.

python -m experiments.defaults

Times are whole processes with an empty compilation cache. `--data_dir` holds all corpora.
"""

import functools
import json
import pathlib
import tempfile
from typing import Any

import numpy as np

import structjax as sj
from experiments import binary, reporting, seeds
from experiments.benchmarks.measuring import command, empty_cache
from experiments.corpora import mulan, splits
from structjax.app.io import files

_SETS = binary.choices_flag("sets", list(splits.FILES))
_BINS = 15
_ERRORS = "calibration_error", "calibration_error_with_dev"


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """Returns the mean gap between confidence and accuracy, over bins of equal width."""
    bins = np.minimum(confidence * _BINS, _BINS - 1).astype(int).ravel()
    return float(abs(np.bincount(bins, (confidence - right).ravel())).sum() / bins.size)


def _tagger_error(model: Any, x: Any, y: Any) -> float:
    """Scores the confidence of each predicted tag."""
    rows = zip(model.predict_marginals(x), model.predict(x), y, strict=True)
    pairs = [(p[tag], tag == gold) for row in rows for p, tag, gold in zip(*row, strict=True)]
    return calibration_error(*np.array(pairs).T)


def _calibration(name: str, directory: pathlib.Path, model: Any, seed: int) -> dict[str, float]:
    """Scores the model that had no development data, and trains one that has."""
    if name == "spanish":
        parts = (
            files.read([f"{directory}/esp.{p}"], files.Reading(), lambda _: None)
            for p in ("train", "testa", "testb")
        )
        train, dev, test = ((part.inputs, part.outputs) for part in parts)
        with_dev = sj.SequenceTagger(random_state=seed).fit(*train, X_dev=dev[0], y_dev=dev[1])
        errors = [_tagger_error(tagger, *test) for tagger in (model, with_dev)]
    else:
        (x, y), (test_x, test_y) = (mulan.read_split(directory, name, s) for s in ("train", "test"))
        held = np.arange(len(x)) % 5 == 0
        tuned = sj.LabelVectorClassifier(random_state=seed)
        tuned.fit(x[~held], y[~held], X_dev=x[held], y_dev=y[held])
        errors = [calibration_error(m.predict_marginals(test_x), test_y) for m in (model, tuned)]
    return dict(zip(_ERRORS, errors, strict=True))


def _with_no_options(name: str, seed: int) -> dict[str, float]:
    """Trains and evaluates by the command line."""
    corpus, train, test = splits.FILES[name]
    directory = binary.corpus_dir(corpus, among_all=True)
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        model, scores = pathlib.Path(folder, "model"), pathlib.Path(folder, "scores")
        flags: tuple[Any, ...] = "--data", directory / train, "--model", model, f"--seed={seed}"
        training = command("structjax", "train", *flags)
        flags = "--data", directory / test, "--model", model, "--json"
        command("structjax", "evaluate", *flags, output=scores)
        found = json.loads(scores.read_text())
        found |= {"seconds": training["seconds"], "peak_gb": training["peak_gb"]}
        if name in ("spanish", "scene"):
            found |= _calibration(name, directory, sj.load(model), seed)
    return found


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Returns, for each set, the scores of `evaluate` and the time and memory of `train`."""
    results = {name: seeds.mean(functools.partial(_with_no_options, name)) for name in _SETS.value}
    rows = []
    for name, found in results.items():
        f1 = found["span_f1" if "span_f1" in found else "micro_f1"]
        rows.append([name, 100 * f1, found["seconds"], found["peak_gb"], *map(found.get, _ERRORS)])
    headers = ["", "F1", "seconds", "peak GB", "calibration error", "with development data"]
    reporting.print_table("With no options: span or micro F1", headers, rows)
    return results


if __name__ == "__main__":
    binary.run("defaults", experiment, model_flags=())
