"""Runs each peer beside the library, and writes the tables and the plot of docs/performance.md.

python -m experiments.benchmarks.peers --page=docs/performance.md

`--data_dir` is the folder that holds all corpora. The peers take most of the time.
"""

import pathlib
import re
import shutil

import tabulate
from absl import flags

from experiments import binary
from experiments.benchmarks import growth
from experiments.benchmarks.measuring import in_new_process
from experiments.benchmarks.peers import answering, comparison, kernels, tagging

_JOBS = {
    "epoch": (tagging.epoch, "conll2002"),
    "commands": (tagging.commands, "conll2002"),
    "degree_2": (tagging.degree_2, "conll2002"),
    "ocr": (kernels.ocr, "ocr"),
    "yeast": (kernels.yeast, "multilabel"),
    "mrda": (kernels.mrda, "mrda"),
    "scoring": (kernels.scoring, None),
}
_CASES = binary.choices_flag("cases", [*_JOBS, "answering", "growth"])
_PAGE = flags.DEFINE_string("page", None, "A Markdown file whose rows for these cases to replace.")


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Runs the cases one after another, each side in a process of its own."""
    found = []
    for job, corpus in (_JOBS[case] for case in _CASES.value if case in _JOBS):
        for row in job(binary.corpus_dir(corpus, among_all=True) if corpus else output_dir):
            found.append(row)
            print(" | ".join(row.cells), flush=True)
    rows = [row.cells for row in found]
    print(tabulate.tabulate(rows, comparison.HEADERS, "github"))
    idle = in_new_process(comparison.idle)["peak_gb"]
    print(f"A process that has only imported the libraries and run JAX once holds {idle:.2f} GB.")
    results: binary.Results = {"idle_gb": idle} | {row.work: row._asdict() for row in found}
    if "answering" in _CASES.value:
        answers = list(answering.answering(binary.corpus_dir("conll2002", among_all=True)))
        print(tabulate.tabulate([row.cells for row in answers], answering.HEADERS, "github"))
        results |= {row.work: row._asdict() for row in answers}
        rows += [row.cells for row in answers]
    if "growth" in _CASES.value:
        results["growth"] = growth.measured(growth.CASES, output_dir, among_all=True)
        rows += growth.rows(results["growth"])
        if _PAGE.value:
            shutil.copy(output_dir / growth.PLOT, pathlib.Path(_PAGE.value).parent)
    if _PAGE.value:
        _rewrite(pathlib.Path(_PAGE.value), rows)
    return results


def _rewrite(page: pathlib.Path, rows: list[list[str]]) -> None:
    """Replaces the rows of a page's tables that have the same first cells."""
    text = page.read_text("utf-8")
    for cells in rows:
        line = f"| {' | '.join(cells)} |"
        text, count = re.subn(rf"(?m)^\| {re.escape(cells[0])} \|.*", line, text)
        if not count:
            raise ValueError(f"{page} has no row for {cells[0]!r}")
    page.write_text(text, "utf-8")


if __name__ == "__main__":
    binary.run_fixed("benchmarks/peers", experiment)
