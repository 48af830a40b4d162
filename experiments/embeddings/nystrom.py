"""Nyström features and a budget beside the exact kernel, on nine folds of handwritten words."""

import pathlib

import structjax as sj
from experiments import binary, models, reporting
from experiments.benchmarks.measuring import empty_cache, in_new_process
from experiments.corpora import letters
from experiments.stopwatch import timed

_SCORERS = (("exact", 0), ("nystrom", 1024), ("nystrom", 2048), ("budget", 2048))


def _fit(path: pathlib.Path, model: models.Model, kind: str, rows: int) -> dict[str, float]:
    words = letters.read_words(path).at_unit_length()
    train, test = words.where(words.folds != 0), words.where(words.folds == 0)
    scorer = model.scorer(train.x, budget=rows if kind == "budget" else None)
    if kind == "nystrom":
        scorer = sj.nystrom_scorer(scorer.kernels, rows)
    trainer = sj.trainer(sj.chain(26, cost=model.cost()), scorer, model.learner())
    _, first = timed(lambda: model.fit(trainer, *train[:3]))
    state, second = timed(lambda: model.fit(trainer, *train[:3]))
    error = float((sj.predict(trainer, state, test.x, test.lengths) != test.y).mean())
    return {"error": error, "seconds": second, "cold_seconds": first}


def on_ocr(output_dir: pathlib.Path) -> binary.Results:
    """Trains each scorer twice in a process of its own, with the settings of `experiments.ocr`."""
    path = binary.corpus_dir("ocr", among_all=True) / "letter.data.gz"
    model = models.flagged(kernel="polynomial", degree=3, offset=0.0, squared_norm=1.0, scale=3.0)
    if model["kernel"] == "linear":
        raise ValueError("the part nystrom needs a kernel other than linear")
    results = {}
    for kind, rows in _SCORERS:
        with empty_cache():
            name = f"{kind}_{rows}" if rows else kind
            results[name] = in_new_process(_fit, path, model, kind, rows)
    reporting.print_table(
        "Handwritten words, trained on nine folds",
        ["", "letter error", "seconds", "with compilation", "peak GB"],
        [[name, *found.values()] for name, found in results.items()],
    )
    return results
