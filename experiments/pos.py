"""Parts of speech in the Penn Treebank sample: the task of Altun et al. (2003).

python -m experiments.pos
"""

import pathlib

from absl import flags

from experiments import binary
from experiments.corpora import treebank
from experiments.tagging import slides

flags.adopt_module_key_flags(slides)


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Cross-validates the four models. No figures are published for these sentences."""
    corpus = treebank.read_tagged(binary.corpus_dir("treebank"))
    return slides.run("Parts of speech", corpus, {}, output_dir)


if __name__ == "__main__":
    binary.run("pos", experiment)
