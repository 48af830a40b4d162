import jax
import pytest

import structjax as sj
from structjax.core._xla import xla
from structjax.host import compiling, devices, placement, predict
from tests import samples
from tests.helpers import assert_close, label_data, potentials


def test_an_accelerators_block_sizes_give_the_same_model(monkeypatch):
    x, y = label_data(700)
    monkeypatch.setattr(devices, "_MANY_NUMBERS", 1)

    def scores():
        # A function of its own, so that nothing traced for the other backend is reused.
        kernel = sj.kernel_scorer(lambda a, b: (a @ b + 1) ** 2, cache_mb=0)
        trainer = sj.trainer(sj.label_vector(3, order=1), kernel, sj.pa1())
        return potentials(trainer, sj.fit(trainer, x, y, epochs=2), x[:50])

    on_cpu = xla.block_size(1), scores()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu" if on_cpu[0] == 1 else "cpu")
    assert xla.block_size(1) != on_cpu[0]
    assert_close(scores(), on_cpu[1])


@pytest.fixture
def platforms(monkeypatch):
    """Lets JAX's default seem a GPU, and lists where each program of the host is then to run."""
    found = {}

    def noting(function, *args, **static):
        found.setdefault(function.__name__, set()).add(xla.platform())
        return compiling.host_jit(function, *args, **static)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    for module in (placement, predict):
        monkeypatch.setattr(module, "host_jit", noting)
    return found


def test_a_sparse_tagger_stays_on_the_cpu(platforms):
    x, y = samples.sentences(8)
    tagger = sj.SequenceTagger(kernel="polynomial", window=0, learner="perceptron").fit(x, y)
    assert tagger.predict_nbest(x[:1], 2)[0][0][0] == y[0]
    assert platforms == {"learn": {"cpu"}, "_potentials": {"cpu"}, "_ask_each": {"cpu"}}


def test_only_many_dense_rows_train_on_an_accelerator(platforms, monkeypatch):
    x, y = label_data(20)
    trainer = sj.trainer(sj.label_vector(3, order=1), sj.kernel_scorer(sj.rbf()), sj.pa1())
    sj.predict(trainer, sj.fit(trainer, x, y, epochs=1), x)
    assert platforms == {"learn": {"cpu"}, "_potentials": {"gpu"}, "_ask_each": {"cpu"}}

    monkeypatch.setattr(devices, "_MANY_NUMBERS", x.size)
    assert devices.for_training(None, trainer.scorer, x) is None
    assert devices.for_training(None, sj.linear_scorer(), x).size == 1
    with jax.default_device(jax.devices()[0]):  # The user's own choice stands.
        assert devices.for_training(None, sj.linear_scorer(), x) is None
