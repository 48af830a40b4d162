"""Reads the Penn Treebank sample (Marcus et al. 1993)."""

import pathlib

from nltk import Tree

from experiments.corpora.conll import Tagged
from structjax.formats.sources import read_text


def read_tagged(directory: pathlib.Path) -> Tagged:
    """Returns the words and parts of speech of all files in order, without traces."""
    if not (paths := sorted((directory / "combined").glob("*.mrg"))):
        raise FileNotFoundError(f"{directory / 'combined'} has no .mrg files")
    sentences = []
    for path in paths:
        try:
            trees = Tree.fromstring(f"(FILE {read_text(path)})")
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        sentences += [[pair for pair in tree.pos() if pair[1] != "-NONE-"] for tree in trees]
    return Tagged(
        [[(word,) for word, _ in sentence] for sentence in sentences],
        [[tag for _, tag in sentence] for sentence in sentences],
    )
