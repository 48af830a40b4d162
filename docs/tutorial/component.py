"""Makes a tagger of names with IOB or BILOU tags a component of spaCy's pipelines."""

from collections.abc import Callable

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import iob_to_biluo, tags_to_entities

import structjax as sj


@Language.factory("structjax_ner", assigns=["doc.ents"])
def create_component(nlp: Language, name: str, path: str) -> Callable[[Doc], Doc]:
    """Returns the component that tags with the model at `path`."""
    model = sj.load(path)

    def set_entities(doc: Doc) -> Doc:
        sentences = doc.sents if doc.has_annotation("SENT_START") else [doc]
        # spaCy makes tokens of line breaks and extra spaces, which training did not have.
        tokens = [[token for token in sentence if not token.is_space] for sentence in sentences]
        predicted = model.predict([[token.text for token in words] for words in tokens])
        doc.ents = [
            Span(doc, words[first].i, words[last].i + 1, label)
            for words, tags in zip(tokens, predicted, strict=True)
            for label, first, last in tags_to_entities(iob_to_biluo(tags))
        ]
        return doc

    return set_entities
