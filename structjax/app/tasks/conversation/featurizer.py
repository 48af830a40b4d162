"""Gives each utterance a row, or in a model of links a row for each of its candidates."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from structjax.app.data.examples import Expected, Table
from structjax.app.protocols.featurizer import SAMPLE_WORD, Featurizer, Sites
from structjax.app.tables.featurizer import sample_table
from structjax.app.tasks.conversation.link_features import Candidates, LinkFeatures
from structjax.app.tasks.conversation.roles import Roles
from structjax.app.tasks.conversation.transcripts import Stretch, Transcript, utterances
from structjax.app.tasks.conversation.utterance_features import UtteranceFeatures
from structjax.core.matrices import checked_floats


@dataclasses.dataclass(frozen=True)
class ConversationFeaturizer(Featurizer):
    """Its inputs are stretches of one transcript. Its features are `links`, or else a table's."""

    roles: Roles
    columns: UtteranceFeatures
    links: LinkFeatures | None

    kind = "table"
    pools_words = True

    @property
    def width(self) -> int:
        """How many sites an utterance has."""
        return 1 + self.links.shortlist if self.links else 1

    def sites(self, inputs: Sequence[Stretch]) -> Sites:
        """Returns the features of some stretches."""
        transcript, rows = inputs[0].transcript, utterances(inputs)
        if self.links is None:
            return self.of_rows(inputs, self.columns.transform(transcript, rows))
        return self.of_candidates(inputs, self.links.candidates(self.columns, transcript, rows))

    def sample(self, length: int) -> Any:
        """Returns one conversation, in which a speaker says the same word each second."""
        roles, table, rows = self.roles, sample_table(self.columns.given, length), np.arange(length)
        ids = list(map(str, range(length)))
        speakers = [SAMPLE_WORD] * length if roles.speaker else None
        seconds = rows.astype(float) if roles.time else None
        transcript = Transcript(table, np.array([length]), ids, speakers, seconds, rows, roles)
        return transcript.conversations()

    def of_rows(self, inputs: Sequence[Stretch], x: Any) -> Sites:
        """Returns `sites`, given a row for each site."""
        return Sites(checked_floats(x), self.width * np.array([*map(len, inputs)]))

    def of_candidates(self, inputs: Sequence[Stretch], candidates: Candidates) -> Sites:
        """Returns `sites`, given the utterances' candidates, and notes which those are."""
        self._noted(inputs[0])[utterances(inputs)] = candidates.distances
        earlier = inputs[0].transcript.earlier[[stretch.start for stretch in inputs]]
        sites = self.of_rows(inputs, candidates.x.reshape(-1, candidates.x.shape[2]))
        return sites._replace(context=earlier)

    def distances(self, inputs: Sequence[Stretch]) -> np.ndarray:
        """Returns `Candidates.distances`, which are computed only if `sites` has not done so."""
        rows = utterances(inputs)
        if self.links is None:
            return np.zeros((len(rows), 1), int)
        if self._noted(inputs[0])[rows, 0].any():
            self.sites(inputs)
        return self._noted(inputs[0])[rows]

    def site_bounds(self, sites: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns each site's utterance."""
        return np.arange(sites) // self.width, np.arange(sites) // self.width + 1

    def feature_names(self, columns: Sequence[int]) -> list[str]:
        """Returns the names of some features."""
        if self.links is None:
            return self.columns.table.names_of(columns)
        return [self.links.names[column] for column in columns]

    def with_columns(self, expected: Expected) -> Expected:
        """Hands the reader the columns' roles."""
        return dataclasses.replace(
            expected,
            number_names=self.roles.numbers,
            string_names=self.roles.strings,
            schema={**expected.schema, "roles": self.roles},
        )

    def words(self, inputs: Sequence[Stretch]) -> list[list[str]]:
        """Returns the words of each site's candidate, or at the site of no link the utterance's."""
        return self._at_sites(inputs, self.columns.given.words)

    def texts(self, inputs: Sequence[Stretch]) -> list[str]:
        """Returns the texts of `words` as they were written."""
        return self._at_sites(inputs, self.columns.given.cells_of_text)

    def embedded(self, vectors: np.ndarray, lengths: np.ndarray) -> Any:
        """Returns the vectors of each site's texts, side by side."""
        return vectors.reshape(-1, len(self.columns.given.texts) * vectors.shape[1])

    def _at_sites(self, inputs: Sequence[Stretch], read: Callable[[Table], list[Any]]) -> list[Any]:
        """Returns what `read` makes of each cell of text, for the utterance of each site."""
        if not (texts := len(self.columns.given.texts)):
            raise ValueError("embeddings need a column of text, and these inputs have none")
        rows = (utterances(inputs)[:, None] - self.distances(inputs).clip(0)).ravel()
        needed, places = np.unique(rows, return_inverse=True)
        cells = read(inputs[0].transcript.table.take(needed))
        return [cells[place * texts + text] for place in places.tolist() for text in range(texts)]

    def _noted(self, stretch: Stretch) -> np.ndarray:
        """Returns the distances of a transcript's candidates, with -1 in rows not yet computed."""
        transcript = stretch.transcript
        return transcript.kept(self.links, lambda: np.full((len(transcript), self.width), -1))
