"""Runs each peer beside the library, and writes the table of docs/performance.md.

python -m experiments.benchmarks.peers --page=docs/performance.md

`--data_dir` is the folder that holds all corpora. The peers take most of twenty minutes.
"""

import pathlib
import re

import tabulate
from absl import flags

from experiments import binary
from experiments.benchmarks.measuring import in_new_process
from experiments.benchmarks.peers import comparison, kernels, tagging

_JOBS = {
    "epoch": (tagging.epoch, "conll2002"),
    "commands": (tagging.commands, "conll2002"),
    "degree_2": (tagging.degree_2, "conll2002"),
    "ocr": (kernels.ocr, "ocr"),
    "yeast": (kernels.yeast, "multilabel"),
    "mrda": (kernels.mrda, "mrda"),
    "scoring": (kernels.scoring, None),
}
_CASES = binary.choices_flag("cases", list(_JOBS))
_PAGE = flags.DEFINE_string("page", None, "A Markdown file whose rows for these cases to replace.")


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Runs the cases one after another, each side in a process of its own."""
    found = []
    for job, corpus in map(_JOBS.__getitem__, _CASES.value):
        for row in job(binary.corpus_dir(corpus, among_all=True) if corpus else output_dir):
            found.append(row)
            print(" | ".join(row.cells), flush=True)
    print(tabulate.tabulate([row.cells for row in found], comparison.HEADERS, "github"))
    if _PAGE.value:
        text = (page := pathlib.Path(_PAGE.value)).read_text("utf-8")
        for row in found:
            line = f"| {' | '.join(row.cells)} |"
            text, count = re.subn(rf"(?m)^\| {re.escape(row.work)} \|.*", line, text)
            if not count:
                raise ValueError(f"{page} has no row for {row.work!r}")
        page.write_text(text, "utf-8")
    idle = in_new_process(comparison.idle)["peak_gb"]
    print(f"A process that has only imported the libraries and run JAX once holds {idle:.2f} GB.")
    return {"idle_gb": idle} | {row.work: row._asdict() for row in found}


if __name__ == "__main__":
    binary.run("benchmarks/peers", experiment)
