import itertools

import jax
import numpy as np
import optax
import pytest

import structjax as sj
from tests import oracles
from tests.helpers import sampled, split

C, TAGS, LENGTH = 2.0, 4, 3


def exclusive_or(count, seed):
    """Sequences whose tokens' class is the XOR of two signs. Class c may be tag 2c or 2c + 1."""
    rng = np.random.default_rng(seed)
    signs = rng.choice([-1, 1], (count * LENGTH, 2))
    x = np.column_stack([signs + 0.25 * rng.normal(size=signs.shape), np.ones(len(signs))])
    classes = np.int32(signs.prod(axis=1) > 0)
    return np.float32(x), sj.Allowed(classes[:, None] == np.arange(TAGS) // 2), [LENGTH] * count


def by_fit(trainer, *data):
    return sj.fit(trainer, *data, tol=0.3)


def by_train(trainer, *data):
    return sj.train(trainer, trainer.pack(*data), jax.random.key(0), epochs=20)[0]


def by_update(trainer, x, gold, lengths):
    slots = np.tile(np.arange(len(lengths)), 10)
    rows, masks = (np.stack(split(array, lengths))[slots] for array in (x, gold.mask))
    start = trainer.init(rows[0], capacity=len(x), slots=len(lengths))
    return jax.lax.scan(trainer.update, start, (rows, sj.Allowed(masks), slots))[0]


LEARNERS = {
    "perceptron": sj.perceptron(),
    "svm_hard": sj.svm_hard(),
    "svm_l1": sj.svm_l1(),
    "lbfgs": sj.crf(C=1.0),
    "adam": sj.crf(optax.adam(0.1)),
    "subgradient": sj.subgradient(optax.sgd(0.1)),
}
SCORERS = {
    "linear": sj.linear_scorer(),
    "kernel": sj.kernel_scorer(sj.polynomial(1)),
    "nystrom": sj.nystrom_scorer(sj.polynomial(1), 8),
}


@pytest.mark.parametrize(
    ("learner", "scorer", "way"),
    sampled(
        [
            ("adam", "linear", by_update),
            ("lbfgs", "linear", by_fit),
            ("perceptron", "nystrom", by_fit),
            ("subgradient", "kernel", by_train),
            ("svm_hard", "linear", by_update),
            ("svm_l1", "kernel", by_train),
        ],
        ("adam", "linear", by_update),
    ),
)
def test_hidden_tags_leave_the_symmetric_point(learner, scorer, way):
    trainer = sj.trainer(sj.chain(TAGS), SCORERS[scorer], LEARNERS[learner])
    state, (x, gold, lengths) = way(trainer, *exclusive_or(80, 0)), exclusive_or(80, 1)
    assert gold.mask[np.arange(len(x)), sj.predict(trainer, state, x, lengths)].mean() > 0.95


@pytest.mark.slow
@pytest.mark.parametrize(
    ("slack", "capacity", "miss_weight"), [("l2", 2, (1, 1, 1, 1)), ("l1", 32, (1, 2, 1, 1))]
)
def test_each_round_lowers_the_objective_and_the_last_solves_its_own_svm(
    slack, capacity, miss_weight, tmp_path
):
    x, gold, lengths = data = exclusive_or(40, 2)
    gold.mask[::4] = gold.mask[::4, ::-1]  # Wrong classes and unknown ones make several rounds.
    gold.mask[1::4] = True
    paths = oracles.all_paths(TAGS, LENGTH)
    features = np.array(
        [[oracles.chain_features(a, path, TAGS) for path in paths] for a in split(x, lengths)]
    )
    wrong = np.array([~mask[np.arange(LENGTH), paths] for mask in split(gold.mask, lengths)])
    margins = np.einsum("iyt,ht->ihy", wrong, np.array(miss_weight)[paths])
    chain = sj.chain(TAGS, cost=sj.hamming_cost(miss_weight=miss_weight))
    learner = getattr(sj, f"svm_{slack}")(C, capacity=capacity)
    trainer, seen = sj.trainer(chain, sj.linear_scorer(), learner), []

    def weights(state):
        return np.append(state.scores.weights.current.T, state.shared.current)

    def watch(number, state, info):
        seen.append((state.objective, weights(state)))

    options = {"tol": 0.01, "epochs": 500}
    state = sj.fit(trainer, *data, **options, on_epoch=watch)
    # The first round begins after ten epochs, and another wherever the primal is below the dual.
    starts = [seen[9][0].primal, *(o.primal for o, _ in seen[10:] if o.primal < o.dual)]
    assert len(starts) > 1
    assert all(b <= a * 1.00001 for a, b in itertools.pairwise([*starts, state.objective.primal]))

    w, features = seen[-1][1], features[..., : len(seen[-1][1])]
    scores, examples = features @ w, np.arange(len(lengths))
    held = np.array(split(np.asarray(state.memories.sites[0][: len(x), 0]), lengths))
    held = (held[:, None] == paths).all(axis=2).argmax(axis=1)
    best = np.where(wrong.any(axis=2), -np.inf, scores).argmax(axis=1)
    slacks = np.min(
        [(scores + margins[examples, h]).max(axis=1) - scores[examples, h] for h in (held, best)], 0
    )
    objective = w @ w / 2 + C * (slacks.sum() if slack == "l1" else slacks @ slacks / 2)
    assert state.objective.primal == pytest.approx(objective, rel=1e-4)
    gaps = features[examples, held][:, None] - features
    optimal, optimum = oracles.solve_svm(list(gaps), list(margins[examples, held]), slack, C)
    assert state.objective.dual <= optimum * (1 + 1e-4)
    assert objective == pytest.approx(optimum, rel=0.011)
    assert np.sum((w - optimal) ** 2) / 2 <= 0.011 * optimum

    with pytest.warns(UserWarning, match="gap is still"):
        sj.fit(trainer, *data, epochs=12, checkpoint=tmp_path / "run")
    resumed = sj.fit(trainer, *data, **options, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(weights(resumed), w)

    assert sj.fit(trainer, *data, **options, state=state).seen == state.seen
    further = sj.fit(trainer, *data, tol=0.005, epochs=2000, state=state)
    assert further.objective.primal <= objective * 1.0001
