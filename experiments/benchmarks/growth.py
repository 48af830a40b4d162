"""How training time and memory grow with examples, labels, tags and sequence length.

python -m experiments.benchmarks.growth

Each point is a process of its own, up to ten times the usual size. "corpus" is the whole command
on copies of the Spanish corpus. The others are one compiled epoch on made-up data.
"""

import pathlib
import re
import tempfile
import time

import numpy as np
import scipy.sparse
from matplotlib.figure import Figure

import structjax as sj
from experiments import binary, reporting
from experiments.benchmarks.measuring import command, empty_cache, in_new_process

_SIZES = {
    "corpus": (1, 10),  # Copies.
    "examples": (1500, 5000, 15_000),  # Of an RBF label vector.
    "labels": (50, 160, 500),  # Of a linear label vector.
    "tags": (17, 54, 170),
    "length": (30, 300, 3000),  # Tokens in a sequence, with the same number in all.
}
_CASES = binary.choices_flag("cases", list(_SIZES))
_SITES, _FEATURES, _ENTRIES = 30_000, 20_000, 20


def _corpus(copies: int) -> dict[str, float]:
    """Each copy has words of its own, so that the vocabulary grows as fast as it could."""
    text = (binary.corpus_dir("conll2002") / "esp.train").read_text("utf-8") + "\n"
    with tempfile.TemporaryDirectory() as folder, empty_cache():
        data = pathlib.Path(folder, "data")
        data.write_text(
            "".join(re.sub(r"(?m)^(\w\w)", rf"\g<1>{chr(97 + n)}", text) for n in range(copies)),
            "utf-8",
        )
        return command(
            "structjax",
            "train",
            "--data",
            data,
            "--model",
            f"{folder}/m",
            "--kernel=linear",
            "--epochs=10",
        )


def _epoch(case: str, size: int) -> dict[str, float]:
    rng, lengths = np.random.default_rng(0), None
    columns = rng.integers(_FEATURES // _ENTRIES, size=(_SITES, _ENTRIES)) * _ENTRIES + range(
        _ENTRIES
    )
    x = scipy.sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), range(0, columns.size + 1, _ENTRIES))
    )
    if case == "examples":
        x = rng.normal(size=(size, 100)) / 10
        y, trainer = (
            x[:, :6] > 0,
            sj.trainer(sj.label_vector(6), sj.kernel_scorer(sj.rbf()), sj.pa1()),
        )
    elif case == "labels":
        y = columns[:, :1] // _ENTRIES % size == range(size)
        trainer = sj.trainer(sj.label_vector(size, order=1), sj.linear_scorer(), sj.pa1())
    else:
        tags, length = (size, 30) if case == "tags" else (17, size)
        y, lengths = columns[:, 0] // _ENTRIES % tags, np.full(_SITES // length, length)
        trainer = sj.trainer(sj.chain(tags), sj.linear_scorer(), sj.pa1())
    times = []
    sj.fit(trainer, x, y, lengths, epochs=3, on_epoch=lambda *_: times.append(time.perf_counter()))
    return {"seconds": min(np.diff(times))}


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Measures each case at each size, and plots both measures against the first size's."""
    results, rows = {}, []
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = dict(zip(("seconds", "peak_gb"), figure.subplots(1, 2), strict=True))
    for case in _CASES.value:
        sizes = np.array(_SIZES[case])
        found = results[case] = {
            size: _corpus(size) if case == "corpus" else in_new_process(_epoch, case, size)
            for size in _SIZES[case]
        }
        rows.append([case, f"{sizes[0]} to {sizes[-1]}"])
        for key, axes in panels.items():
            values = np.array([point[key] for point in found.values()])
            axes.loglog(sizes / sizes[0], values / values[0], "o-", label=case)
            rows[-1] += [values[0], values[-1], values[-1] / values[0]]
    for axes, title in zip(panels.values(), ("Time", "Peak memory"), strict=True):
        axes.loglog([1, 10], [1, 10], ":", color="grey", label="in proportion")
        axes.set(
            title=title, xlabel="size, as a multiple of the first", ylabel="multiple of the first"
        )
    axes.legend(frameon=False)
    figure.savefig(output_dir / "growth.png", dpi=130)
    reporting.print_table(
        "Growth", ["", "size", "seconds", "then", "ratio", "peak GB", "then", "ratio"], rows
    )
    return results


if __name__ == "__main__":
    binary.run("benchmarks/growth", experiment)
