"""How training time and memory grow with examples, labels, tags and sequence length.

python -m experiments.benchmarks.growth

Each point is a process of its own, up to ten times the usual size. "corpus" is the whole command
on copies of the Spanish corpus, and "conversation" is `train` and then `predict` on Ubuntu's chat
logs, joined into one. "rbf" is a whole compiled fit with no options, on a made-up table that needs
a kernel, with its accuracy. The others are one compiled epoch on made-up data.
"""

import pathlib
import re
import tempfile
import time
import warnings
from collections.abc import Iterable

import numpy as np
import scipy.sparse
from matplotlib.figure import Figure

import structjax as sj
from experiments import binary, conversations, reporting
from experiments.benchmarks.measuring import command, empty_cache, in_new_process, seconds
from experiments.corpora import irc

CASES = {  # What grows, and its sizes.
    "corpus": ("copies of the Spanish corpus", (1, 3, 10)),
    "conversation": ("utterances of one conversation", (10_000, 30_000, 100_000)),
    "examples": ("examples under an RBF kernel", (1500, 5000, 15_000)),
    "rbf": ("RBF from 8,000 to 80,000 rows", (8000, 80_000, 110_000)),
    "svm": ("examples of a linear SVM", (1500, 5000, 15_000)),
    "labels": ("labels of a linear model", (50, 160, 500)),
    "tags": ("tags", (17, 54, 170)),
    "length": ("a sequence's length, with as many tokens in all", (30, 300, 3000)),
}
RBF_HEADERS = ["", "seconds", "ratio", "accuracy", "accuracy at 110,000 rows"]
PLOT = "growth.png"

_MEASURES = {"seconds": "Time", "peak_gb": "Peak memory"}
_SITES, _FEATURES, _ENTRIES = 30_000, 20_000, 20
_TEST_ROWS = 20_000


def _corpus(directory: pathlib.Path, copies: int) -> dict[str, float]:
    """Each copy has words of its own, so that the vocabulary grows as fast as it could."""
    text = (directory / "esp.train").read_text("utf-8") + "\n"
    marked = (re.sub(r"(?m)^(\w\w)", rf"\g<1>{chr(97 + n)}", text) for n in range(copies))
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        (data := pathlib.Path(folder, "data")).write_text("".join(marked), "utf-8")
        options = f"--model={folder}/m", "--kernel=linear", "--epochs=10"
        return command("structjax", "train", "--data", data, *options)


def _conversation(directory: pathlib.Path, size: int) -> dict[str, float]:
    """The kernel has as many landmarks and epochs at each size."""
    rows = irc.read_split(directory, "train")[:size]
    for row in rows:  # An id must be unique in the whole conversation.
        log, row["conversation"] = row["conversation"], "all"
        for name in "id", "reply_to":
            row[name] = re.sub(r"\d+", rf"{log} \g<0>", str(row[name]))
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        table = conversations.write_table(pathlib.Path(folder, "logs.csv"), rows)
        files = f"--data={table}", f"--model={folder}/m"
        steps = [
            command("structjax", "train", *files, "--landmarks=512", "--epochs=5"),
            command("structjax", "predict", *files, "--confidence"),
        ]
    return {
        "seconds": sum(step["seconds"] for step in steps),
        "peak_gb": max(step["peak_gb"] for step in steps),
    }


def _rbf(size: int) -> dict[str, float]:
    """Each of four labels is the sign of a product of two of 64 features, with noise."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(_TEST_ROWS + size, 64))
    y = (x[:, 0:8:2] * x[:, 1:8:2] + 0.5 * rng.normal(size=(len(x), 4)) > 0).astype(int)
    train, test = slice(_TEST_ROWS, None), slice(_TEST_ROWS)
    sj.LabelVectorClassifier(epochs=2).fit(x[train], y[train])  # This compiles.
    model = sj.LabelVectorClassifier()
    taken = seconds(lambda: model.fit(x[train], y[train]))
    return {"seconds": taken, "accuracy": float((model.predict(x[test]) == y[test]).mean())}


def _epoch(case: str, size: int) -> dict[str, float]:
    y: np.ndarray
    rng, lengths = np.random.default_rng(0), None
    values = rng.integers(_FEATURES // _ENTRIES, size=(_SITES, _ENTRIES))
    columns = (values + np.arange(0, _FEATURES, _FEATURES // _ENTRIES)).ravel()  # As of templates.
    x = scipy.sparse.csr_array(
        (np.ones(len(columns)), columns, range(0, len(columns) + 1, _ENTRIES))
    )
    if case in ("examples", "svm"):
        x = rng.normal(size=(size, 100)) / 10
        y = x[:, :6] > 0
        trainer = sj.trainer(sj.label_vector(6), sj.kernel_scorer(sj.rbf()), sj.pa1())
        if case == "svm":
            trainer = sj.trainer(sj.label_vector(6), sj.linear_scorer(), sj.svm_l1())
            warnings.filterwarnings("ignore", "the duality gap")  # Three epochs leave one.
    elif case == "labels":
        y = values[:, :1] % size == range(size)
        trainer = sj.trainer(sj.label_vector(size, order=1), sj.linear_scorer(), sj.pa1())
    else:
        tags, length = (size, 30) if case == "tags" else (17, size)
        y, lengths = values[:, 0] % tags, np.full(_SITES // length, length)
        trainer = sj.trainer(sj.chain(tags), sj.linear_scorer(), sj.pa1())
    times = []
    sj.fit(trainer, x, y, lengths, epochs=3, on_epoch=lambda *_: times.append(time.perf_counter()))
    return {"seconds": min(np.diff(times))}


def measured(cases: Iterable[str], output_dir: pathlib.Path, among_all: bool) -> binary.Results:
    """Measures each case at each size, and plots both measures against the first size's."""

    def point(case: str, size: int) -> dict[str, float]:
        if case == "corpus":
            return _corpus(binary.corpus_dir("conll2002", among_all=among_all), size)
        if case == "conversation":
            return _conversation(binary.corpus_dir("irc", among_all=among_all), size)
        if case == "rbf":
            return in_new_process(_rbf, size)
        return in_new_process(_epoch, case, size)

    results = {case: {size: point(case, size) for size in CASES[case][1]} for case in cases}
    figure = Figure(figsize=(9, 4), layout="constrained")
    for (key, title), axes in zip(_MEASURES.items(), figure.subplots(1, 2), strict=True):
        for case, points in results.items():
            sizes, values = np.array([(size, found[key]) for size, found in points.items()]).T
            axes.loglog(sizes / sizes[0], values / values[0], "o-", label=case)
        axes.loglog([1, 10], [1, 10], ":", color="grey", label="in proportion")
        axes.set(title=title, xlabel="size, as a multiple of the first")
        axes.set(ylabel="multiple of the first")
    axes.legend(frameon=False)
    figure.savefig(output_dir / PLOT, dpi=100)
    headers = ["what grows", "from, to", "seconds", "ratio", "peak GB", "ratio"]
    if others := {case: points for case, points in results.items() if case != "rbf"}:
        reporting.print_table("Growth", headers, rows(others))
    if "rbf" in results:
        reporting.print_table("A kernel on more rows", RBF_HEADERS, [_rbf_row(results["rbf"])])
    return results


def rows(results: binary.Results) -> list[list[str]]:
    """Returns each case's first and last size, with their time and memory."""
    table = []
    for case, points in results.items():
        if case == "rbf":
            table.append(_rbf_row(points))
            continue
        (least, first), *_, (most, last) = points.items()
        table.append([CASES[case][0], f"{least:,}, {most:,}"])
        for key in _MEASURES:
            table[-1] += [f"{first[key]:.3g}, {last[key]:.3g}", f"{last[key] / first[key]:.1f}"]
    return table


def _rbf_row(points: dict[int, dict[str, float]]) -> list[str]:
    """Returns the cells under `RBF_HEADERS`."""
    few, many, most = points.values()
    return [
        CASES["rbf"][0],
        f"{few['seconds']:.3g}, {many['seconds']:.3g}",
        f"{many['seconds'] / few['seconds']:.1f}",
        f"{few['accuracy']:.3f}, {many['accuracy']:.3f}",
        f"{most['accuracy']:.3f}",
    ]


if __name__ == "__main__":
    _CASES = binary.choices_flag("cases", list(CASES))  # Here, since `peers` imports this module.
    binary.run_fixed(
        "benchmarks/growth", lambda folder: measured(_CASES.value, folder, among_all=False)
    )
