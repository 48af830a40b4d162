"""An encoder serves forked workers and threads."""

import concurrent.futures
import json

import numpy as np
import pytest

import structjax as sj
from structjax.app.text.embeddings import pretrained
from structjax.app.text.embeddings.encoder import Encoder
from tests.helpers import run_python

X = [["a", "cat", "sat"], ["dogs", "sat"], ["a", "dog"]]
Y = [["D", "N", "V"], ["N", "V"], ["D", "N"]]

SERVER = """
import json, torch
import structjax as sj
from structjax.app.text.embeddings import pretrained
from tests.forks import in_fork

model, long = sj.load(path), [["cat"] * 500] * 8
torch.set_num_threads(2)
torch.ones(2000, 2000).exp()  # This starts threads that a child lacks.

def work():
    cold = pretrained.opened.cache_info().currsize
    model.warm_up()
    opened = cold, pretrained.opened.cache_info().currsize
    return [opened, model.predict(x + long)[: len(x)]]

before = in_fork(work)
model.predict(x)
print(json.dumps([before, in_fork(lambda: model.predict(long))]))
"""


@pytest.mark.slow
def test_a_worker_encodes_although_its_parent_has_run_torch(saved, tmp_path):
    saved(tmp_path / "encoder")
    sj.SequenceTagger(embeddings=tmp_path / "encoder").fit(X, Y).save(path := tmp_path / "m")
    script = f"path, x = {str(path)!r}, {X!r}" + SERVER
    before, after = json.loads(run_python(script, XDG_CACHE_HOME=str(tmp_path)))
    assert before == [[0, 1], Y]
    assert "this process was forked" in after


def test_threads_that_share_an_encoder_get_their_own_vectors(saved, tmp_path):
    saved(tmp_path / "encoder")
    encoder = Encoder.of(str(tmp_path / "encoder"))
    requests = [[X[number % 3] * (1 + number)] for number in range(24)]
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        found = list(pool.map(encoder, requests))
    for vectors, words in zip(found, requests, strict=True):
        np.testing.assert_allclose(vectors, encoder(words), atol=1e-5)


def test_two_encoders_that_serve_in_turn_are_each_opened_once(saved, tmp_path):
    for name in "ab":
        saved(tmp_path / name)
    encoders = [Encoder.of(str(tmp_path / name)) for name in "ab"]
    pretrained.opened.cache_clear()
    for number, encoder in enumerate(encoders * 2):
        encoder([["cat"] * (1 + number)])
    assert pretrained.opened.cache_info().misses == 2
