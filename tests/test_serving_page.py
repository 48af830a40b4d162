"""Runs the programs of docs/serving.md."""

import concurrent.futures
import http.client
import json
import pathlib
import re
import runpy
import shlex
import shutil
import socket
import subprocess
import sys

import pytest

import structjax as sj
from tests.helpers import run_python, sampled

DOCS = pathlib.Path(__file__).parents[1] / "docs"
PAGE = (DOCS / "serving.md").read_text("utf-8")
TEXT = "Dr. Lena Holt lives in Oslo."


@pytest.fixture
def desk(tmp_path):
    return shutil.copytree(DOCS / "tutorial", tmp_path / "desk")


def saved_tagger(desk, kernel="auto"):
    tagger = sj.SequenceTagger(kernel=kernel).fit(*sj.read(desk / "train.conll"))
    tagger.save(desk / "final.npz")
    return tagger


def post(address, body):
    connection = http.client.HTTPConnection(*address, timeout=120)
    connection.request("POST", "/spans", json.dumps(body), {"Content-Type": "application/json"})
    with connection.getresponse() as reply:
        return reply.status, json.load(reply)


@pytest.mark.parametrize("kernel", sampled(["auto", "polynomial"], "auto"))
def test_two_forked_workers_answer_as_the_model_does(desk, kernel):
    tagger, texts = saved_tagger(desk, kernel), [TEXT * count for count in range(20)]
    command = shlex.split(re.search(r"^gunicorn .*", PAGE, re.MULTILINE)[0])
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address, flags = listener.getsockname(), [f"--bind=fd://{listener.fileno()}"]
        server = subprocess.Popen(
            [sys.executable, "-m", *command, *flags],
            cwd=desk,
            pass_fds=[listener.fileno()],
            stderr=subprocess.PIPE,
            text=True,
        )
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            replies = list(pool.map(lambda text: post(address, {"text": text}), texts))
        refusals = [post(address, body)[0] for body in ([], {}, {"text": 1})]
    finally:
        server.terminate()
        log = server.communicate(timeout=60)[1]
    assert log.count("Booting worker") == 2
    assert "Traceback" not in log
    assert refusals == [400] * 3
    assert [span["text"] for span in replies[1][1]["spans"]] == ["Lena Holt", "Oslo"]
    for (status, reply), spans in zip(replies, tagger.predict_spans(texts), strict=True):
        assert status == 200
        assert all(0 < span.pop("confidence") <= 1 for span in reply["spans"])
        assert reply == {"spans": spans}


def test_the_server_listens_only_on_this_machine():
    assert runpy.run_path(DOCS / "tutorial" / "server.py")["bind"].startswith("127.0.0.1:")


SPACY = """
texts = ["", " \\n ", "\\nPrices rose in Oslo.\\n\\nDr.  Lena\\nHolt lives in Cape  Town. "]
whole = spacy.blank("en")
whole.add_pipe("structjax_ner", config={"path": "final.npz"})
for docs in (nlp.pipe(texts), whole.pipe(["", texts[1], "  Prices rose in Oslo."])):
    print([[(span.text, span.label_) for span in doc.ents] for doc in docs])
"""


@pytest.mark.slow
def test_spacy_gets_the_names_whatever_white_space_a_document_has(desk):
    saved_tagger(desk)
    example = re.search(r"```python\n(import component.*?)```", PAGE, re.DOTALL)[1]
    start = f"import os, sys; os.chdir({str(desk)!r}); sys.path.append({str(desk)!r})\n"
    assert run_python(start + example + SPACY).splitlines() == [
        "(Lena Holt, Oslo)",
        str([[], [], [("Oslo", "LOC"), ("Lena\nHolt", "PER"), ("Cape  Town", "LOC")]]),
        str([[], [], [("Oslo", "LOC")]]),
    ]
