import json

import pytest

from structjax.data.examples import Expected
from structjax.formats import tokens

WORDS = Expected("sequence", "columns", ["B-LOC", "I-LOC", "O"])
TEXT = "in New York."
TAGS = ["O", "B-LOC", "I-LOC", "O"]
SPAN = {"start": 3, "end": 11, "label": "LOC", "text": "New York"}
VALUE = {"start": 3, "end": 11, "labels": ["LOC"]}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's 3.5, or\u00a01,000.", ["It", "'", "s", "3.5", ",", "or", "1,000", "."]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा", "।"]),
        ("مُحَمَّد، می\u200cرود", ["مُحَمَّد", "،", "می\u200cرود"]),
        ("東京でiPhone15", ["東", "京", "で", "iPhone15"]),
        ("ที่ไทย", ["ที่", "ไ", "ท", "ย"]),
        ("서울 Jose\u0301👍🏽", ["서울", "Jose\u0301", "👍🏽"]),
    ],
)
def test_the_tokenizer_keeps_words_whole_and_splits_scripts_without_spaces(text, words):
    assert tokens.words(text, tokens.tokenize(text)) == words


@pytest.mark.parametrize(
    "record",
    [
        {"text": TEXT, "label": [[3, 11, "LOC"]]},
        {"data": TEXT, "labels": [[2, 11, "LOC"]]},
        {"text": TEXT, "entities": [{"start_offset": 3, "end_offset": 11, "label": "LOC"}]},
        {"text": TEXT, "spans": [SPAN], "tokens": [{"text": "in"}], "answer": "accept"},
        {"text": TEXT, "label": [VALUE], "annotation_id": 1},
        {
            "data": {"story": TEXT},
            "annotations": [
                {"was_cancelled": True, "result": []},
                {"result": [{"value": VALUE}, {"type": "relation"}, {"value": {"choices": []}}]},
            ],
        },
        {"tokens": ["in", "New", "York", "."], "ner_tags": TAGS},
        {"tokens": ["in", "New", "York", "."], "tags": TAGS},
    ],
)
@pytest.mark.parametrize(
    "dump", [lines, lambda r: json.dumps([r]), lambda r: json.dumps(r, indent=1)]
)
def test_every_export_gives_the_same_tokens_and_tags(desk, record, dump):
    examples = desk.read(dump(record))
    assert (examples.inputs, examples.outputs) == ([["in", "New", "York", "."]], [TAGS])


def test_only_accepted_records_are_gold(desk):
    records = [{"text": answer, "answer": answer} for answer in ("reject", "accept", "ignore")]
    assert desk.read(lines(*records, {"data": {"text": "a"}, "annotations": []})).inputs == [
        ["accept"]
    ]
    assert desk.noticed("not accepted (3 in all)")


@pytest.mark.parametrize("shift", [0, 1])
def test_offsets_count_code_points_or_utf16_units_as_the_other_texts_show(desk, shift):
    clear = {"text": "😀 Rome now", "label": [[2 + shift, 6 + shift, "LOC"]]}
    either = {"text": "😀京都へ", "label": [[1 + shift, 2 + shift, "LOC"]]}
    outputs = desk.read(lines(either, clear)).outputs
    assert outputs == [["O", "B-LOC", "O", "O"], ["O", "B-LOC", "O"]]


@pytest.mark.parametrize(
    ("spans", "notice"),
    [
        ([[7, 11, "ORG"], [3, 11, "LOC"]], "line 1: spans overlap"),
        ([[4, 10, "LOC"]], "line 1: a span cuts a token"),
        ([SPAN, [2, 3, "ORG"]], "line 1: a span covers no token"),
        ([SPAN | {"text": "Boston"}], "line 1: a span's offsets do not give the text"),
    ],
)
def test_spans_that_tags_cannot_express_are_reported(desk, spans, notice):
    assert desk.read(lines({"text": TEXT, "spans": spans})).outputs == [TAGS]
    assert desk.noticed(notice)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('\n{"text": "a"}', "line 2: the record has no gold spans"),
        ('{"text": "a", "label": [[0, 2, "X"]]}', "line 1: the span from 0 to 2 does not lie"),
        ('{"text": "a", "label": ["happy"]}', "line 1: expected a span's start, end and label"),
        ('[{"tokens": ["a"], "tags": [1, 2]}]', "record 1: the record has 1 tokens but 2 tags"),
        ('[\n{"text": "a"},\n', "line 3: this is not JSON"),
        ("[" * 100_000, "line 1: the JSON is nested too deeply"),
    ],
    ids=range(6),
)
def test_a_fault_is_named_with_its_place(desk, content, message):
    with pytest.raises(ValueError, match=f"data.json, {message}"):
        desk.read(content, "data.json")


def test_predictions_are_added_to_records_and_an_array_stays_an_array(desk):
    records = [{"id": "\ud83d", "text": TEXT, "answer": "reject"}, {"tokens": ["a"]}]
    written = desk.predict(json.dumps(records), WORDS, [TAGS, ["O"]]).encode()
    assert json.loads(written) == [
        records[0] | {"predicted_spans": [SPAN]},
        records[1] | {"predicted_tags": ["O"]},
    ]


@pytest.mark.parametrize("format", ["text", None])
def test_raw_text_gives_spans_of_the_unchanged_line(desk, format):
    written = desk.predict(f"  {TEXT}\n\n", WORDS, [TAGS, []], format=format)
    assert list(map(json.loads, written.splitlines())) == [
        {"text": f"  {TEXT}", "spans": [SPAN | {"start": 5, "end": 13}]},
        {"text": "", "spans": []},
    ]


def test_a_span_is_as_sure_as_its_least_sure_tag(desk):
    more = {"confidence": [[0.1, 0.9, 0.8, 1]], "nbest": [[(TAGS, 2.0)]], "asked": 2}
    record = json.loads(desk.predict(TEXT, WORDS, [TAGS], **more))
    assert record["spans"] == [SPAN | {"confidence": 0.8}]
    assert record["nbest"] == [{"spans": [SPAN], "score": 2}]


def test_tags_that_mark_no_spans_are_written_for_each_token(desk):
    record = json.loads(desk.predict("go", desk.train("go VERB"), [["VERB"]], format="text"))
    assert record["spans"] == []
    assert record["tokens"] == [{"start": 0, "end": 2, "label": "VERB", "text": "go"}]


def test_the_model_names_its_tokenizer_and_another_is_refused(desk):
    assert desk.read(lines({"text": "a", "spans": []})).schema["tokenizer"] == tokens.TOKENIZER
    model = Expected("sequence", "columns", ["O"], schema={"tokenizer": "later"})
    with pytest.raises(ValueError, match="needs the tokenizer 'later'"):
        desk.stream("a", model, format="text")
