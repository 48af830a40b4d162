"""CoNLL-U, the format of Universal Dependencies."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from structjax.data.examples import Examples, Predictions
from structjax.formats import answers
from structjax.formats.reader import Batch, Reader, Request
from structjax.formats.sources import Place, Source, shown

_FORM = 1
_WORD_LINE = re.compile(r"[\d.-]+(\t[^\t]+){9}\s*")


class _Sentence(NamedTuple):
    place: Place
    rows: list[list[str]]  # The cells of every line. A comment has one.
    words: list[list[str]]  # Those of `rows` that are tokens.


class Conllu(Reader[_Sentence]):
    """Predictions fill the target column. Confidences and the n best are comments."""

    names = ("conllu", "conll-u")
    suffixes = (".conllu",)
    token_columns = 1

    def __init__(self, request: Request) -> None:
        from conllu.parser import DEFAULT_FIELDS

        super().__init__(request)
        self._fields = DEFAULT_FIELDS
        self._target = (request.reading.labels or request.schema.get("target", "upos")).lower()
        if self._target not in (targets := self._fields[_FORM + 1 :]):
            raise ValueError(f"for CoNLL-U, --labels is one of {', '.join(targets)}")
        self._column = self._fields.index(self._target)
        self._has_gold = False

    @staticmethod
    def recognizes(source: Source, request: Request) -> bool:
        """Looks for ten columns, of which the first numbers the words."""
        lines = [line for line in source.filled_head if not line.startswith("#")][:3]
        numbered = all(map(_WORD_LINE.fullmatch, lines))
        return bool(lines) and numbered and lines[0][0] in "01" and "\t_" in "".join(lines)

    def pieces(self, source: Source) -> Iterator[tuple[int, _Sentence]]:
        """Yields sentences."""
        # Parsing and serializing whole sentences would reword comments and other columns.
        from conllu.exceptions import ParseException
        from conllu.parser import parse_id_value

        for lines in source.paragraphs():
            sentence = _Sentence(source.at(lines[0][0]), [], [])
            for number, line in lines:
                if line.lstrip().startswith("#"):
                    sentence.rows.append([line])
                    continue
                cells = line.strip(" \t").split("\t")
                sentence.rows.append(cells)
                if len(cells) != len(self._fields):
                    raise source.at(number).error(
                        f"expected {len(self._fields)} columns between tabs, found {len(cells)}"
                    )
                try:
                    word = parse_id_value(cells[0].strip())
                except (ParseException, ValueError):
                    word = None
                if word is None:
                    raise source.at(number).error(f"{shown(cells[0])} is not a word's number")
                if word == 1 and sentence.words:
                    raise source.at(number).error("a sentence starts with no blank line before it")
                if isinstance(word, int):
                    sentence.words.append(cells)
            yield len(sentence.words), sentence

    def batch(self, pieces: list[_Sentence]) -> Batch:
        """Takes the word forms as inputs."""
        sentences = [sentence for sentence in pieces if sentence.words]
        words, tags = (
            [[cells[column].strip(" ") for cells in sentence.words] for sentence in sentences]
            for column in (_FORM, self._column)
        )
        if self.request.gold:
            # In other columns, such as FEATS, a word or a sentence may well have nothing.
            empty = [s for s, gold in zip(sentences, tags, strict=True) if set(gold) == {"_"}]
            self._has_gold |= len(empty) < len(sentences)
            if not self._has_gold or (empty and self._target == "upos"):
                raise empty[0].place.error(f"the sentence has no gold {self._target.upper()} tags")
        gold = tags if self.request.gold else None
        examples = Examples(self.task, words, gold, schema={"target": self._target})
        return Batch(examples, functools.partial(self._written, pieces))

    def _written(self, sentences: list[_Sentence], predictions: Predictions) -> str:
        lines, example = [], 0
        for sentence in sentences:
            lines += [row[0] for row in sentence.rows if len(row) == 1]
            if sentence.words:
                for cells, tag in zip(sentence.words, predictions.best[example], strict=True):
                    cells[self._column] = tag
                lines += [f"# {remark}" for remark in answers.remarks(predictions, example)]
                example += 1
            lines += [*("\t".join(row) for row in sentence.rows if len(row) > 1), ""]
        return "\n".join(lines) + "\n"
