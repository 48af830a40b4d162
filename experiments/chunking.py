"""CoNLL-2000 chunking (Tjong Kim Sang and Buchholz 2000), on the whole corpus.

python -m experiments.chunking

The corpus has no development part, so settings are chosen on the last tenth of train.txt.
"""

import pathlib

from experiments import binary
from experiments.corpora.conll import read_columns
from experiments.tagging import whole_corpus

_CHOICES = {"C": (0.01, 0.003, 0.03, 0.1), "epochs": (20, 10, 40)}
_PUBLISHED_F1 = {
    "the shared task's winner (Kudo and Matsumoto 2000)": 93.48,
    "Zhang et al. (2001)": 94.13,
}


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Trains on words and parts of speech, and scores the chunks of test.txt."""
    directory = binary.corpus_dir("conll2000")
    train, test = (read_columns(directory / f"{part}.txt", keep=2) for part in ("train", "test"))
    count = len(train.tags)
    cut = count * 9 // 10
    tuning_split = train.take(range(cut)), train.take(range(cut, count))
    return whole_corpus.run(
        "CoNLL-2000 chunking", tuning_split, train, test, _CHOICES, _PUBLISHED_F1
    )


if __name__ == "__main__":
    binary.run("chunking", experiment)
