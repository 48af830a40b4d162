"""A site's input may have any shape, and a user's kernel gets integers as integers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import structjax as sj
from structjax.core.rows.inputs import example_rows
from structjax.core.rows.integers import needs_floats
from structjax.host.predict import site_potentials
from tests.helpers import assert_close, sampled

LABELS, RNG = sj.label_vector(2), np.random.default_rng(0)
IDS = 2**30 + np.arange(12)  # As float32, these are all one number.
Y = RNG.integers(2, size=(12, 2))
IMAGES = RNG.integers(256, size=(12, 3, 2), dtype=np.uint8)
FLAT = np.float32(IMAGES.reshape(12, 6))


def same(a, b):
    assert (a.shape, a.dtype, b.shape, b.dtype) == ((), np.int32) * 2
    return a == b


def with_scorer(scorer, learner=None):
    return sj.trainer(LABELS, scorer, learner or sj.pa1())


BY_ID = with_scorer(sj.kernel_scorer(same))


def gram(kernel, a, b):
    rows = [example_rows(x, one_site=False, as_given=True) for x in (a, b)]
    return sj.kernel_scorer(kernel).kernels[0].gram(*rows, jnp.zeros([*map(len, rows)]))


def updated(trainer, state):
    return jax.lax.scan(trainer.update, state, (IDS, Y))[0]


def by_fit(_):
    return BY_ID, sj.fit(BY_ID, IDS, Y)


def by_update_and_grow(_):
    state, _ = BY_ID.update(BY_ID.init(IDS[0], capacity=1), (IDS[0], Y[0]))
    return BY_ID, updated(BY_ID, sj.grow(state, 16))


def by_train(_):
    return BY_ID, sj.train(BY_ID, BY_ID.pack(IDS, Y), None, epochs=2)[0]


def by_budget_and_checkpoint(path):
    trainer = with_scorer(sj.kernel_scorer(same, budget=12))
    sj.fit(trainer, IDS, Y, epochs=1, checkpoint=path)
    return trainer, sj.fit(trainer, IDS, Y, epochs=2, checkpoint=path)


def by_compressing(_):
    state = updated(BY_ID, sj.grow(sj.fit(BY_ID, IDS, Y, epochs=1), 32))
    state = sj.fit(BY_ID, IDS + 100, Y, state=state, epochs=1, sample_weight=1e-3)
    return BY_ID, sj.compress(BY_ID, state, 12)


def by_chosen_landmarks(_):
    trainer = with_scorer(sj.nystrom_scorer(same, 12))
    return trainer, sj.fit(trainer, IDS, Y)


def by_given_landmarks(_):
    trainer = with_scorer(sj.nystrom_scorer(same, IDS))
    return trainer, updated(trainer, trainer.init(IDS[0]))


def by_lbfgs(_):
    trainer = with_scorer(sj.kernel_scorer(same), sj.crf(C=10.0))
    return trainer, sj.fit(trainer, IDS, Y)


WAYS = [by_fit, by_update_and_grow, by_train, by_budget_and_checkpoint, by_compressing, by_lbfgs]
WAYS += [by_chosen_landmarks, by_given_landmarks]


@pytest.mark.parametrize("trained", sampled(WAYS, by_update_and_grow))
def test_ids_that_floats_would_merge_are_told_apart(trained, tmp_path):
    trainer, state = trained(tmp_path / "run")
    assert sj.predict(trainer, state, IDS).tolist() == Y.tolist()
    assert trainer.predict(state, IDS[3]).tolist() == Y[3].tolist()


@pytest.mark.slow
def test_a_chain_of_views_keeps_each_one_in_its_shape_and_type():
    def kernel(a, b):
        assert (a["image"].shape, a["image"].dtype) == ((3, 2), np.uint8)
        return same(a["id"], b["id"]) + (a["image"] == b["image"]).mean() / 100

    trainer, x = sj.trainer(sj.chain(2), sj.kernel_scorer(kernel), sj.pa()), {"id": IDS}
    x["image"] = IMAGES
    state = sj.fit(trainer, x, Y[:, 0], [5, 7], epochs=30)
    assert sj.predict(trainer, state, x, [5, 7]).tolist() == Y[:, 0].tolist()
    assert trainer.predict(state, x, 5)[:5].tolist() == Y[:5, 0].tolist()


SCORERS = {
    "linear": sj.linear_scorer(),
    "polynomial": sj.kernel_scorer(sj.polynomial(3, scale=1e-15)),
    "bandwidths": sj.kernel_scorer(sj.rbf(np.arange(100.0, 106.0)), budget=8),
    "landmarks": sj.nystrom_scorer(sj.rbf(100.0), 4),
    "hashed": sj.hashed_scorer(sj.polynomial(2, scale=1e-10), size=256),
}


@pytest.mark.parametrize("name", sampled(SCORERS, "linear"))
def test_a_built_in_scorer_flattens_images_and_computes_in_floats(name):
    def potentials(x):
        trainer = with_scorer(SCORERS[name])
        state = sj.fit(trainer, x, Y, epochs=2)
        assert sj.predict(trainer, state, x)[0].tolist() == trainer.predict(state, x[0]).tolist()
        return trainer.potentials(state, x[1]).sites

    assert_close(potentials(IMAGES), potentials(FLAT))


def test_a_built_in_scorer_takes_integers_of_64_bits_as_floats():
    trainer, x = with_scorer(sj.linear_scorer()), np.array([[2**40, 2**33]])
    state, _ = trainer.update(trainer.init(x[0]), (x[0], np.ones(2)))
    expected, _ = trainer.update(trainer.init(x[0]), (np.float32(x[0]), np.ones(2)))
    assert_close(trainer.potentials(state, x[0]).sites, site_potentials(expected.scores, 1.0 * x))


@pytest.mark.parametrize("dtype", [np.uint8, np.int64])
@pytest.mark.parametrize(
    "kernel",
    [
        lambda a, b: (a @ b + 1) ** 3,
        lambda a, b: jnp.exp(-abs(a - b).sum() / 500),
        lambda a, b: (a[0] == b[0]) * jax.jit(jnp.prod)(a * b),
        lambda a, b: jax.lax.exp(-abs(a - b) / 500).sum() + jax.lax.tanh(a) @ jax.lax.tanh(b),
    ],
)
def test_arithmetic_on_integer_features_gives_what_it_does_on_floats(kernel, dtype):
    expected = jax.vmap(jax.vmap(kernel, (None, 0)), (0, None))(FLAT, FLAT)
    assert_close(gram(kernel, FLAT.astype(dtype), FLAT.astype(dtype)), expected)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (lambda a, b: (a == b).sum() ** 2, False),
        (lambda a, b: jnp.exp(-abs(a - b).sum()), False),
        (lambda a, b: ((a - b).astype(float) ** 2).sum(), False),
        (lambda a, b: (50_000 * a[:-1] + a[1:] == 50_000 * b[:-1] + b[1:]).sum(), False),
        (lambda a, b: jnp.eye(9)[2 * a, 2 * b].sum(), False),
        (lambda a, b: jnp.exp(-((a - b) ** 2).sum()), True),
        (lambda a, b: jnp.where(a @ b > 5, 1.0, 0.0), True),
    ],
)
def test_a_kernel_gets_floats_only_if_an_overflow_could_reach_its_value(kernel, expected):
    assert needs_floats(kernel, IDS.astype(np.int32)) is expected


def test_each_view_gets_the_type_that_suits_it():
    def kernel(a, b):
        return jnp.eye(12)[a["id"], b["id"]] * jnp.vdot(a["image"], b["image"])

    x = {"id": np.arange(12), "image": IMAGES}
    assert_close(gram(kernel, x, x), np.diag((FLAT**2).sum(axis=1)))


def test_a_model_of_integers_scores_fractions():
    found = gram(lambda a, b: jnp.minimum(a, b).sum(), np.array([[1, 3]]), np.array([[1.5, 2.5]]))
    assert found.tolist() == [[3.5]]


def test_an_id_is_not_rounded_into_support_rows_of_floats():
    trainer = with_scorer(sj.kernel_scorer(lambda a, b: a == b))
    assert trainer.update(trainer.init(0.0, capacity=2), (IDS[1], np.ones(2)))[1].dropped == 1


PRODUCT = with_scorer(sj.kernel_scorer(lambda a, b: a * b))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sj.fit(BY_ID, 4 * IDS, Y), "4294967296, which does not fit in JAX's int32"),
        (lambda: sj.predict(BY_ID, BY_ID.init(0), 4 * IDS), "does not fit"),
        (lambda: BY_ID.update(BY_ID.init(0), (4 * IDS[0], Y[0])), "does not fit"),
        (lambda: BY_ID.predict(BY_ID.init(0), 2**32), "does not fit"),
        (lambda: sj.nystrom_scorer(same, 4 * IDS), "does not fit"),
        (lambda: sj.fit(PRODUCT, IDS, Y), "1073741.*, which floats may round"),
        (lambda: PRODUCT.update(PRODUCT.init(0), (0.5, Y[0])), "inputs of one type"),
        (lambda: sj.predict(BY_ID, BY_ID.init(0), IMAGES), r"has shape \(3, 2\), but the model"),
        (lambda: sj.fit(BY_ID, np.full((12, 1, 2), np.nan), Y), r"x\[0, 0, 0\] is nan"),
        (lambda: sj.fit(with_scorer(sj.linear_scorer()), IDS, Y), r"shape \[rows, features\]"),
        (
            lambda: sj.LabelVectorClassifier(kernel=jnp.dot).fit(IDS[:, None], Y),
            "1073741825, which would be rounded",
        ),
    ],
)
def test_the_error_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
