"""The probe reads packed rows, and must find what scoring the inputs themselves does."""

import numpy as np
import pytest

import structjax as sj
from structjax.app.model import calibration, temperatures
from structjax.app.protocols.labelled import take
from tests import samples

X, Y = samples.table(600)


@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (sj.SequenceTagger(kernel="linear", epochs=2), samples.sentences(150)),
        (sj.LabelVectorClassifier(kernel="rbf", epochs=2), (X, Y[:, 2] + 2 * Y[:, 0])),
    ],
)
def test_the_temperature_follows_the_potentials_of_the_probed_inputs(monkeypatch, estimator, data):
    (x, y), probes, probe = data, [], calibration.Calibration.probe
    monkeypatch.setattr(
        calibration.Calibration, "probe", lambda *a: probes.append(probe(*a)) or probes[-1]
    )
    monkeypatch.setattr(calibration, "MOST_FOR_FOLDS", 0)
    estimator.fit(x, y, sample_weight=1 + np.arange(len(y)) % 3)
    (probed,), model = [task() for task in probes], estimator.model_
    potentials = model.score(take(x, np.array(probed["examples"]))).potentials
    assert model.temperature == pytest.approx(
        probed["ratio"] * temperatures.spread(potentials.sites)
    )
