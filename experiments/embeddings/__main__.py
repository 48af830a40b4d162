"""Taggers on pretrained embeddings, and Nyström features beside the exact kernel.

python -m experiments.embeddings

It needs the extra `embeddings`, and downloads two encoders. `--data_dir` holds all corpora. The
first run spends about a quarter of an hour of two cores on encoding, and later ones none.
"""

import pathlib

from experiments import binary
from experiments.embeddings import curve, nystrom, tagging

_JOBS = {
    "accuracy": tagging.accuracy,
    "curve": curve.learning_curve,
    "speed": tagging.speed,
    "growth": tagging.growth,
    "nystrom": nystrom.on_ocr,
}
_PARTS = binary.choices_flag("parts", list(_JOBS))


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Runs the parts that the flag names."""
    return {part: _JOBS[part](output_dir) for part in _PARTS.value}


if __name__ == "__main__":
    binary.run("embeddings", experiment, seeds_flag=None)
