"""The probe reads packed rows, and must find what scoring the inputs themselves does."""

import numpy as np
import pytest

import structjax as sj
from structjax.models import calibration
from structjax.models.labelled import take
from structjax.models.probing import Probe
from tests import samples


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (sj.SequenceTagger(kernel="linear", epochs=2), samples.sentences(150)),
        (sj.LabelVectorClassifier(kernel="rbf", epochs=2), samples.table(600)),
    ],
)
def test_the_temperature_follows_the_potentials_of_the_probed_inputs(monkeypatch, estimator, data):
    (x, y), probes, temperature = data, [], Probe.temperature
    monkeypatch.setattr(Probe, "temperature", lambda *a: probes.append(a[2]) or temperature(*a))
    estimator.fit(x, y, sample_weight=1 + np.arange(len(y)) % 3)
    (probed,), model = probes, estimator.model_
    potentials = model.score(take(x, np.array(probed["examples"]))).potentials
    assert model.temperature == pytest.approx(probed["ratio"] * calibration.spread(potentials))
