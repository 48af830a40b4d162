"""Reads the trees of the Penn Treebank sample (Marcus et al. 1993), in three parts."""

import pathlib
import re
from typing import NamedTuple

from structjax.data.trees import read_trees, write
from structjax.formats.sources import read_text

MAX_WORDS = 40
_FILES = {"train": range(1, 160), "dev": range(160, 180), "test": range(180, 200)}


class Parsed(NamedTuple):
    """Sentences of (word, tag) pairs, and their trees without traces or function tags."""

    sentences: list[tuple[tuple[str, str], ...]]
    trees: list[str]


def read_file(path: pathlib.Path) -> list[str]:
    """Returns a file's bracketed strings, each of which begins at the start of a line."""
    return re.split(r"\n(?=\()", read_text(path).strip())


def read_part(directory: pathlib.Path, part: str) -> Parsed:
    """Returns the sentences of "train", "dev" or "test" that have up to `MAX_WORDS` words."""
    paths = [directory / "combined" / f"wsj_{number:04}.mrg" for number in _FILES[part]]
    trees = [tree for path in paths for tree in read_trees(read_file(path), f"{path}, tree")]
    trees = [tree for tree in trees if len(tree.tokens) <= MAX_WORDS]
    return Parsed([tree.tokens for tree in trees], list(map(write, trees)))
