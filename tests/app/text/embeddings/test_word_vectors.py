"""Files of word vectors, as their tools write them and as downloads leave them."""

import gzip

import numpy as np
import pytest

import structjax as sj
from structjax.app.model.embedded import report_coverage
from structjax.app.text.embeddings import word_vectors
from structjax.app.text.embeddings.encoder import Encoder

X, Y = [["The", "cat", "sat", "."]], [["O", "B-PET", "O", "O"]]
CLEAN = "café 1 2\nŒuf 3 4\n"


@pytest.fixture
def written(tmp_path):
    def write(data):
        (path := tmp_path / "vectors.txt").write_bytes(data)
        return str(path)

    return write


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("header", [b"", b"3 2\n"], ids=["glove", "word2vec"])
@pytest.mark.parametrize("word", [b" ", b"\t", b"\r", b"", b"\xc2\xa0", b"caf\xc3", b"caf\xe9"])
def test_a_word_that_is_a_space_or_is_cut_costs_only_its_line(written, word, header, place):
    lines = CLEAN.encode().splitlines(keepends=True)
    lines.insert(place, word + b" 7 8\n")
    encoder = Encoder.of(written(header + b"".join(lines)))
    report_coverage(encoder, [["café"]], print, print)
    assert encoder([["café", "Œuf", "caf", "7"]]).tolist() == [[1, 2], [3, 4], [0, 0], [0, 0]]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "windows-1252", "gzip"])
def test_a_file_gives_the_same_however_it_was_saved(written, encoding):
    text = f"2 2\n{CLEAN}".replace("\n", " \r\n")
    data = gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding)
    assert Encoder.of(written(data))([["Café", "Œuf"]]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"/c/en/cat 3 4\n", r"for no word .* such as \['/c/en/cat'\], and the data have \['The'"),
        (b"gato 3 4\n. 1 2\n", "for no word"),
        (b"3 2\ncat 3 4\nsat 1 2\n", "has 2 vectors, but its first line says 3"),
        (b"cat 0 0\n", "only zeros"),
    ],
)
@pytest.mark.filterwarnings("ignore:The word vectors cover")
def test_training_refuses_vectors_that_are_cut_or_cover_no_word(written, data, cause):
    with pytest.raises(ValueError, match=cause):
        sj.SequenceTagger(embeddings=written(data)).fit(X, Y)


def test_a_model_that_was_trained_on_the_start_of_a_file_still_reads_it(written):
    np.testing.assert_array_equal(Encoder.of(written(b"9 2\ncat 3 4\n"))([["cat"]]), [[3, 4]])


def test_coverage_is_reported_and_is_a_warning_when_it_is_low(written):
    said, warned = [], []
    for data in (b"the 1 2\ncat 3 4\n. 5 6\n", b"cat 3 4\n"):
        report_coverage(Encoder.of(written(data)), X, said.append, warned.append)
    assert said == ["The word vectors cover 75.0% of the training tokens."]
    assert warned == ["The word vectors cover 25.0% of the training tokens."]


def test_two_files_that_serve_in_turn_are_each_read_once(tmp_path):
    for number in (1, 2):
        (tmp_path / f"{number}.txt").write_text(f"cat {number} 0\n", "utf-8")
    encoders = [Encoder.of(str(path)) for path in sorted(tmp_path.glob("*.txt"))]
    word_vectors._indexed.cache_clear()
    assert [encoder([["cat"]])[0, 0] for encoder in encoders * 2] == [1, 2, 1, 2]
    assert word_vectors._indexed.cache_info().misses == 2
