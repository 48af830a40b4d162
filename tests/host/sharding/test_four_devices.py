"""Needs JAX_NUM_CPU_DEVICES=4. STRUCTJAX_EVERY_PAIR=1 tries every case on every mesh."""

import functools
import itertools
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse

import structjax as sj
from experiments.benchmarks import scaling
from structjax.host.contract import all_learners
from structjax.host.predict import site_potentials
from tests import samples, structure_cases
from tests.helpers import assert_close, chain_data, label_data
from tests.shortlist import Shortlist, shortlists

EVERY_PAIR = os.environ.get("STRUCTJAX_EVERY_PAIR") == "1"
KERNEL, LINEAR = sj.kernel_scorer(sj.rbf(0.7), cache_mb=0), sj.linear_scorer()
LABELS = sj.label_vector(3, cost=structure_cases.COST)
X, Y = label_data(1100)  # Five blocks, which no mesh divides.
SVM = sj.svm_l1(0.3, capacity=2)


def mesh(size):
    return jax.make_mesh((size,), ("any",), devices=jax.devices()[:size])


def scores(trainer, state, x):
    function, shared = trainer.predictor(state)
    return np.append(site_potentials(function, x), shared)


def label_vectors():
    return LABELS, X, Y, None


def chains():
    """Sparse, with an empty sequence and one that is longer than a block."""
    x, y, lengths = chain_data([0, 300, *[5, 9, 14] * 30], features=30)
    x = scipy.sparse.csr_array(x * (np.abs(x) > 0.1))
    return sj.chain(3, cost=structure_cases.COST), x, y, lengths


def trees():
    (structure, outputs), rng = structure_cases.trees(), np.random.default_rng(0)
    y = outputs[rng.integers(len(outputs), size=110)].ravel()
    return structure, np.float32(rng.normal(size=(len(y), 6)) / 2), y, np.full(110, 10)


@functools.cache
def trained(case, learner, devices):
    """Returns the scores after two epochs, and the state."""
    structure, x, y, lengths = case()
    trainer = sj.trainer(structure, KERNEL, SVM if learner == "svm" else all_learners()[learner])
    state = sj.fit(trainer, x, y, lengths, tol=0, on_epoch=lambda n, *_: n == 2, mesh=mesh(devices))
    return scores(trainer, state, x), state


def test_shaped_integers_reach_a_users_kernel_on_every_device():
    def kernel(a, b):
        return (a["id"] == b["id"]) + (a["signs"] == b["signs"]).mean()

    x = {"id": 2**30 + np.arange(len(X)) // 2, "signs": np.int8(np.sign(X)).reshape(-1, 3, 2)}
    trainer = sj.trainer(LABELS, sj.kernel_scorer(kernel), sj.pa2(0.3))
    alone, shared = (sj.fit(trainer, x, Y, epochs=1, mesh=mesh(size)) for size in (1, 2))
    assert_close(shared.scores.support.weights.current, alone.scores.support.weights.current)
    found = sj.predict(trainer, shared, x, mesh=mesh(2))
    assert (found == sj.predict(trainer, alone, x)).mean() > 0.999


CASES = [(label_vectors, "svm", 3), (chains, "pa2", 4), (trees, "perceptron", 2)]
if EVERY_PAIR:
    CASES += itertools.product([label_vectors, chains, trees], all_learners(), [2, 3, 4])


@pytest.mark.parametrize(("case", "learner", "devices"), CASES)
def test_a_kernel_model_is_the_same_on_any_number_of_devices(case, learner, devices):
    (found, state), (expected, alone) = trained(case, learner, devices), trained(case, learner, 1)
    assert_close(found, expected)
    assert state.seen == alone.seen
    if alone.objective is not None:
        np.testing.assert_allclose(state.objective[:4], alone.objective[:4], 1e-3, 1e-4)
        assert_close(state.memories.examples[0].sum(1), alone.memories.examples[0].sum(1), 1e-2)


def test_a_device_holds_its_share_and_a_block_costs_one_collective():
    trainer = sj.trainer(LABELS, KERNEL, sj.pa1())
    data = trainer.pack(*label_data(16_000, features=40), rounded=True)
    found, whole = scaling.counts(trainer, data, 4), scaling.counts(trainer, data, 1)
    assert found["sites"] <= 16_000 / 4 + 256
    assert found["bytes"] < whole["bytes"] / 2
    # The block's inputs, their norms and their changes, and the count of examples.
    assert found["messages"] == [4 * (256 * (40 + 1 + 6) + 1)]


def test_a_kernel_checkpoint_resumes_on_other_numbers_of_devices(tmp_path):
    trainer, visited = sj.trainer(LABELS, KERNEL, SVM), []
    for path, sizes in ((tmp_path / "up", (1, 3)), (tmp_path / "down", (3, 1))):
        for size in sizes:
            options = {"on_epoch": lambda n, *_: visited.append(n) or True, "mesh": mesh(size)}
            state = sj.fit(trainer, X, Y, checkpoint=path, tol=0, **options)
        expected, unbroken = trained(label_vectors, "svm", 1)
        assert_close(scores(trainer, state, X), expected)
        assert state.scores.support.count < 1.01 * unbroken.scores.support.count
    assert visited == [1, 2, 1, 2]


def test_a_mixed_svm_keeps_its_weights_the_sum_of_its_multipliers(tmp_path):
    trainer, duals = sj.trainer(LABELS, LINEAR, SVM), []

    def note(number, state, info):
        duals.append(float(state.objective.dual))
        return number == 3

    for devices in (4, 2) if EVERY_PAIR else (2, 2):
        state = sj.fit(trainer, X, Y, mesh=mesh(devices), on_epoch=note, checkpoint=tmp_path / "c")
    assert len(duals) > 3
    assert duals == sorted(duals)
    assert state.objective.gap <= 0.01
    assert_close(state.memories.examples[0].sum(axis=1).max(), SVM.C)
    assert_close(state.objective.squared_norm, (state.scores.weights.current**2).sum(), 1e-3)


def test_mixing_averages_every_iterate_and_keeps_its_momentum_in_a_checkpoint(tmp_path):
    trainer, path = sj.trainer(LABELS, LINEAR, sj.pa1(0.05)), tmp_path / "c"
    x, y = X[:512], Y[:512]  # A block for each of two devices.
    state = sj.fit(trainer, x, y, epochs=1, shuffle=False, mesh=mesh(2), checkpoint=path)
    halves = [
        sj.fit(trainer, x[half], y[half], epochs=1, shuffle=False)
        for half in (slice(256), slice(256, None))
    ]
    assert state.seen == 512
    assert_close(scores(trainer, state, x), np.mean([scores(trainer, s, x) for s in halves], 0))
    resumed, unbroken = (
        sj.fit(trainer, x, y, epochs=4, shuffle=False, mesh=mesh(2), checkpoint=checkpoint)
        for checkpoint in (path, None)
    )
    assert_close(scores(trainer, resumed, x), scores(trainer, unbroken, x))
    assert (sj.predict(trainer, unbroken, x) == y).mean() > 0.85


def test_prediction_shards_the_examples():
    trainer, state = sj.trainer(LABELS, KERNEL, SVM), trained(label_vectors, "svm", 1)[1]
    x = label_data(7000, seed=1)[0]  # Four pieces.
    found = sj.predict(trainer, state, x, mesh=mesh(3))
    np.testing.assert_array_equal(found, sj.predict(trainer, state, x))


def test_a_grid_shards_its_settings():
    def run(C, data):
        trainer = sj.trainer(LABELS, LINEAR, sj.pa1(C))
        return sj.train(trainer, data, None, epochs=2)[1].loss

    data, Cs = sj.trainer(LABELS, LINEAR, sj.pa1()).pack(X[:50], Y[:50]), jnp.logspace(-2, 0, 5)
    assert_close(
        sj.grid(run, Cs, data, mesh=mesh(3)), np.stack([jax.jit(run)(C, data) for C in Cs])
    )
    doubled = sj.grid(lambda C: 2 * C, Cs[:4], mesh=jax.make_mesh((2, 2), ("a", "b")))
    assert [shard.data.tolist() for shard in doubled.addressable_shards] == (
        2 * Cs[:4, None]
    ).tolist()


def test_an_estimator_goes_on_training_and_saves_no_trace_of_its_devices(tmp_path):
    (x, y), found = samples.table(600), []
    for devices in (1, 2):
        model = sj.LabelVectorClassifier(devices=devices, epochs=1).fit(x, y).partial_fit(x, y)
        found.append(model.compatibility(x, y))
    assert_close(*found)
    model.save(tmp_path / "m")
    assert sj.load(tmp_path / "m").devices == 1


def test_what_cannot_be_sharded_is_refused():
    budgeted = sj.trainer(LABELS, sj.kernel_scorer(sj.rbf(), budget=9), sj.pa1())
    with pytest.raises(ValueError, match="use one device, or train without a budget and compress"):
        sj.fit(budgeted, X, Y, mesh=mesh(2))
    with pytest.raises(TypeError, match=r"mesh must be such as jax\.make_mesh"):
        sj.fit(budgeted, X, Y, mesh=2)
    with pytest.raises(ValueError, match=r"sees only 4.*JAX_NUM_CPU_DEVICES=5"):
        sj.LabelVectorClassifier(devices=5).fit(X, Y)
    with pytest.raises(ValueError, match="an entry for each run"):
        sj.grid(sum, (jnp.zeros(2), jnp.zeros(3)), mesh=mesh(2))


def test_contexts_go_with_their_examples_to_each_device():
    x, y, lengths, contexts = shortlists([3, 5, 7] * 80)
    trainer = sj.trainer(Shortlist(), sj.kernel_scorer(sj.polynomial(2), cache_mb=0), SVM)
    options = {"context": contexts, "tol": 0, "on_epoch": lambda n, *_: n == 2}
    one, four = (sj.fit(trainer, x, y, lengths, mesh=mesh(n), **options) for n in (1, 4))
    assert_close(scores(trainer, four, x), scores(trainer, one, x), 1e-3)
    predicted = sj.predict(trainer, four, x, lengths, context=contexts, mesh=mesh(4))
    np.testing.assert_array_equal(
        predicted, sj.predict(trainer, four, x, lengths, context=contexts)
    )
    assert (predicted == y).mean() > 0.9
