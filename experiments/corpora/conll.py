"""Reads the column files of the CoNLL-2000 and CoNLL-2002 shared tasks."""

import pathlib
import re
from collections.abc import Iterable
from typing import NamedTuple

from experiments.corpora.text_files import read_text


class Tagged(NamedTuple):
    """Sentences of tokens, each a tuple of its columns, and their tags."""

    sentences: list[list[tuple[str, ...]]]
    tags: list[list[str]]

    def take(self, index: Iterable[int]) -> "Tagged":
        """Returns the sentences at `index`."""
        index = list(index)
        return Tagged([self.sentences[i] for i in index], [self.tags[i] for i in index])


def read_columns(path: pathlib.Path, *, keep: int) -> Tagged:
    """Returns the first `keep` columns of each token, and the last column as its tag."""
    sentences: list[list[list[str]]] = [[]]
    width = None
    for number, line in enumerate(read_text(path).split("\n"), start=1):
        cells = re.findall(r"[^ \t]+", line)
        if not cells or cells[0] == "-DOCSTART-":
            sentences.append([])
        elif len(cells) == (width := width or max(len(cells), keep + 1)):
            sentences[-1].append(cells)
        else:
            raise ValueError(f"{path}, line {number}: expected {width} columns, found {len(cells)}")
    if not (sentences := [sentence for sentence in sentences if sentence]):
        raise ValueError(f"{path} has no sentence")
    return Tagged(
        [[tuple(cells[:keep]) for cells in sentence] for sentence in sentences],
        [[cells[-1] for cells in sentence] for sentence in sentences],
    )
