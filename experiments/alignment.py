"""Learns the scores of an alignment from few examples, beside a generative model.

python -m experiments.alignment --seeds=5

The data are made up, after Tsochantaridis et al. (2004). Thirty random edits give a sequence and
its homologue, over twenty letters. An edit keeps a letter, turns it into the next of the alphabet,
deletes one or inserts one. A model has 400 substitution scores and two for gaps. It is tested on
aligning new pairs, and on telling each homologue from ten random decoys of the same length.
"""

import pathlib
from typing import Any, NamedTuple

import jax
import numpy as np
import scipy.sparse
from absl import flags

import structjax as sj
from experiments import binary, models, reporting

_SIZES = flags.DEFINE_multi_integer("alignments", [1, 4, 16], "How many to train on.", 1)

_LETTERS, _EDITS, _DECOYS, _HELD_OUT = 20, 30, 10, 200
_KEEP, _SUBSTITUTE, _DELETE, _INSERT = range(4)
_CHANCES = (0.2, 0.4, 0.2, 0.2)


class Pair(NamedTuple):
    """Two sequences and their alignment. All are padded with -1 to the number of edits."""

    native: np.ndarray
    candidates: np.ndarray  # The homologue, and then the decoys.
    partners: np.ndarray  # For each letter of the native sequence, its place in the homologue.
    lengths: np.ndarray


class Scores(NamedTuple):
    """A model, as the arguments of `potentials`."""

    substitutions: np.ndarray  # [letters, letters]
    gap: float
    opening: float


def made_up(rng: np.random.Generator) -> Pair:
    """Returns a random sequence with its homologue and decoys."""
    edits, letters = rng.choice(4, _EDITS, p=_CHANCES), rng.integers(_LETTERS, size=_EDITS)
    in_native, in_homologue = edits != _INSERT, edits != _DELETE
    homologue = ((letters + (edits == _SUBSTITUTE)) % _LETTERS)[in_homologue]
    candidates = np.vstack([homologue, rng.integers(_LETTERS, size=(_DECOYS, len(homologue)))])
    partners = np.where(in_homologue, in_homologue.cumsum() - 1, -1)[in_native]

    def padded(array: np.ndarray) -> np.ndarray:
        return np.append(array, np.full((*array.shape[:-1], _EDITS), -1), -1)[..., :_EDITS]

    lengths = np.array([in_native.sum(), len(homologue)])
    return Pair(padded(letters[in_native]), padded(candidates), padded(partners), lengths)


def generative(pairs: list[Pair], prior: float) -> Scores:
    """Returns the log odds of counted edits against random letters. `prior` smooths the counts."""
    counts, gaps = np.zeros((_LETTERS, _LETTERS)), 0
    for native, candidates, partners, lengths in pairs:
        is_paired = partners >= 0
        np.add.at(counts, (native[is_paired], candidates[0, partners[is_paired]]), 1)
        gaps += lengths.sum() - 2 * is_paired.sum()
    gap_share = (gaps + 1) / (gaps + counts.sum() + 2)
    shares = (1 - gap_share) * (counts + prior) / (counts + prior).sum()
    return Scores(np.log(shares * _LETTERS**2), np.log(gap_share / 2), 0.0)


def learned(pairs: list[Pair], model: models.Model) -> Scores:
    """Trains on rows that say which two letters each pair of places has."""
    structure, codes, y = sj.alignment(cost=model.cost()), [], []
    for native, candidates, partners, (n, m) in pairs:
        codes.append((native[:n, None] * _LETTERS + candidates[0, :m]).ravel())
        y.append(np.asarray(structure.at((n, m)).encode(partners[:n])))
    one_hot = scipy.sparse.eye_array(_LETTERS**2, dtype=np.float32, format="csr")
    trainer = model.trainer(structure, x := one_hot[np.concatenate(codes)])
    contexts = [pair.lengths for pair in pairs]
    state = model.fit(trainer, x, np.concatenate(y), [*map(len, y)], context=contexts)
    potentials = jax.device_get(trainer.potentials(state, sj.sparse(one_hot)))
    return Scores(potentials.sites.reshape(_LETTERS, _LETTERS), *potentials.shared)


@jax.jit
def _aligned(scores: Scores, pairs: Pair) -> tuple[jax.Array, jax.Array]:
    """Returns the best alignment of each native sequence with each candidate, and its score."""

    def align(pair: Pair, candidate: jax.Array) -> tuple[jax.Array, jax.Array]:
        table = scores.substitutions[pair.native[:, None], candidate]
        structure = sj.alignment().at(pair.lengths, table.shape)
        potentials = structure.potentials(table, scores.gap, scores.opening)
        y = structure.best(potentials)
        return structure.decode(y), potentials.score(structure.statistics(y))

    return jax.lax.map(lambda pair: jax.vmap(align, (None, 0))(pair, pair.candidates), pairs)


def tested(scores: Scores, pairs: list[Pair]) -> dict[str, float]:
    """Returns the F1 of aligned pairs, and how often a decoy scores as well as the homologue."""
    stacked = Pair(*map(np.stack, zip(*pairs, strict=True)))
    partners, totals = jax.device_get(_aligned(scores, stacked))
    found, gold = partners[:, 0], stacked.partners
    right = ((found == gold) & (gold >= 0)).sum()
    return {
        "f1": float(2 * right / ((found >= 0).sum() + (gold >= 0).sum())),
        "error": float((totals[:, 1:].max(axis=1) >= totals[:, 0]).mean()),
    }


def compared(model: models.Model, examples: int, held_out: int = _HELD_OUT) -> dict[str, Any]:
    """Tests both models, each under the setting with its best F1 on development pairs."""
    rng = np.random.default_rng(model.seed)
    test, dev, train = ([made_up(rng) for _ in range(n)] for n in (held_out, held_out, examples))
    prices = model.choices({"C": (0.1, 1.0)})["C"]
    candidates = {
        "generative": [generative(train, prior) for prior in (0.001, 0.01, 0.1, 1.0)],
        "learned": [learned(train, model.having({"C": C})) for C in prices],
    }
    return {
        name: tested(max(each, key=lambda scores: tested(scores, dev)["f1"]), test)
        for name, each in candidates.items()
    }


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Compares both models at each number of examples. Each seed draws data of its own."""
    results = models.flagged(learner="svm_l2").over_seeds(
        lambda model: {str(size): compared(model, size) for size in _SIZES.value}
    )
    reporting.print_table(
        "Aligning new pairs, and telling homologues from decoys",
        ["examples", "F1, generative", "F1, learned", "error, generative", "error, learned"],
        [
            [size, *(each[measure] for measure in ("f1", "error") for each in found.values())]
            for size, found in results.items()
        ],
    )
    return results


if __name__ == "__main__":
    binary.run("alignment", experiment, model_flags=("learner", "C", "epochs"))
