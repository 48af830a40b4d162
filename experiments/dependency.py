"""Parses English ParTUT (Sanguinetti and Bosco 2015) into dependency trees, beside UDPipe 1.

python -m experiments.dependency

Both parsers get gold tokens, lemmas, tags and features, and keep the epoch that is best on the
development file. Ours is `structjax train --task=dependency`, timed as a whole process with an
empty compilation cache. Parsing is timed on the training file, from CoNLL-U to CoNLL-U.
"""

import functools
import itertools
import json
import pathlib
import statistics
import tempfile
from collections.abc import Callable
from typing import Any

from absl import flags

import structjax as sj
from experiments import binary, models, reporting, seeds
from experiments.baselines import udpipe
from experiments.benchmarks.measuring import command, empty_cache, seconds
from structjax.app.data.examples import Predictions
from structjax.app.io import files
from structjax.app.io.reader import quiet

_PARTS = binary.choices_flag(
    "parsers", ["structjax", "udpipe", "tenfold", "embeddings"], ["structjax", "udpipe"]
)
_EMBEDDINGS = flags.DEFINE_string("encoder", "google-bert/bert-base-cased", "For embeddings.")
_ITERATIONS = flags.DEFINE_integer("udpipe_iterations", udpipe.ITERATIONS, "Its passes.", 1)
_READING = files.Reading(task="dependency")
_REPEATS = 3
_FIGURES = ["uas", "las", "train_seconds", "train_gb", "tokens_per_second"]
_FIGURES += ["predict_seconds", "predict_gb"]
_PUBLISHED = {"uas": 0.871, "las": 0.856}  # UDPipe 1's manual, for release 2.3 of the treebank.

Corpus = dict[str, pathlib.Path]


def _trees(path: pathlib.Path) -> Any:
    return files.read([str(path)], _READING, quiet).outputs


def _per_second(parse: Callable[[pathlib.Path], str], path: pathlib.Path, repeats: int) -> float:
    taken = statistics.median(seconds(lambda: parse(path)) for _ in range(repeats))
    return sum(map(len, _trees(path))) / taken


def _parse(parser: Any, path: pathlib.Path) -> str:
    batches = files.stream([str(path)], _READING, quiet, None, gold=False)
    return "".join(own.written(Predictions(parser.predict(own.examples.inputs))) for own in batches)


def _ours(corpus: Corpus, folder: pathlib.Path, seed: int, *options: str) -> dict[str, float]:
    """Trains, parses and scores by the command line."""
    model, scores = folder / "model.npz", folder / "scores.json"
    given = [
        f"--{name}={flags.FLAGS[name].value}" for name in models.FLAGS if flags.FLAGS[name].value
    ]
    data, given = (
        ("--data", corpus["train"], "--model", model),
        [*given, *options, f"--seed={seed}"],
    )
    with empty_cache():
        training = command(
            "structjax", "train", "--task=dependency", *data, "--dev", corpus["dev"], *given
        )
        parsing = command("structjax", "predict", *data)
        command(
            "structjax", "evaluate", "--data", corpus["test"], *data[2:], "--json", output=scores
        )
    return json.loads(scores.read_text()) | {
        "train_seconds": training["seconds"],
        "train_gb": training["peak_gb"],
        "predict_seconds": parsing["seconds"],
        "predict_gb": parsing["peak_gb"],
    }


def _structjax(corpus: Corpus, folder: pathlib.Path, seed: int) -> dict[str, float]:
    found = _ours(corpus, folder, seed)
    parse = functools.partial(_parse, sj.load(folder / "model.npz"))
    parse(corpus["train"])  # This compiles.
    return found | {"tokens_per_second": _per_second(parse, corpus["train"], _REPEATS)}


def _embeddings(corpus: Corpus, folder: pathlib.Path, seed: int) -> dict[str, float]:
    return _ours(corpus, folder, seed, f"--embeddings={_EMBEDDINGS.value}")


def _tenfold(corpus: Corpus, folder: pathlib.Path, seed: int) -> dict[str, float]:
    """Takes ten copies of the training file, each with words and lemmas of its own."""
    rows = [line.split("\t") for line in corpus["train"].read_text("utf-8").splitlines()]
    with (large := folder / "tenfold.conllu").open("w", encoding="utf-8") as file:
        for mark, cells in itertools.product(["", *"abcdefghi"], rows):
            print(*cells[:1], *(mark + c for c in cells[1:3]), *cells[3:], sep="\t", file=file)
    found = _ours(corpus | {"train": large}, folder, seed)
    return {name: value for name, value in found.items() if name.endswith(("seconds", "gb"))}


def _udpipe(corpus: Corpus, folder: pathlib.Path) -> dict[str, float]:
    model, parsed = folder / "model.udpipe", folder / "parsed.conllu"
    taken = seconds(lambda: udpipe.train(corpus["train"], corpus["dev"], model, _ITERATIONS.value))
    parse = udpipe.Parser(model).parse
    parsed.write_text(parse(corpus["test"]), "utf-8")
    found = sj.dependency_scores(_trees(corpus["test"]), _trees(parsed))
    speed = _per_second(parse, corpus["train"], 1)
    return found | {"train_seconds": taken, "tokens_per_second": speed}


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Returns each parser's scores on the test file, and its time and memory."""
    directory, results = binary.corpus_dir("partut"), dict[str, Any]()
    corpus = {part: directory / f"en_partut-ud-{part}.conllu" for part in ("train", "dev", "test")}
    seeded = {"structjax": _structjax, "embeddings": _embeddings, "tenfold": _tenfold}
    for name in _PARTS.value:
        with tempfile.TemporaryDirectory() as place:
            given = corpus, pathlib.Path(place)
            job = seeded.get(name)
            results[name] = seeds.mean(functools.partial(job, *given)) if job else _udpipe(*given)
    shown = results | {"udpipe, published": _PUBLISHED}
    rows = [[name, *map(found.get, _FIGURES)] for name, found in shown.items()]
    reporting.print_table("English ParTUT, with gold tags", ["", *_FIGURES], rows)
    series = {n: {s: own[s] for s in _PUBLISHED} for n, own in shown.items() if "las" in own}
    reporting.bar_chart(output_dir / "attachment.png", "English ParTUT", "share of tokens", series)
    return results


if __name__ == "__main__":
    binary.run("dependency", experiment)
