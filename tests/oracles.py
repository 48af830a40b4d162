"""Slow references in float64, which share no code with the library."""

import itertools

import clarabel
import numpy as np
import scipy.sparse


def all_label_vectors(size):
    return (np.arange(2**size)[:, None] >> np.arange(size)) & 1


def monomials(y, order):
    y = np.asarray(y, np.int8)
    labels = range(y.shape[-1])
    members = [m for n in range(1, order + 1) for m in itertools.combinations(labels, n)]
    return np.stack([y[..., list(m)].all(axis=-1) for m in members], axis=-1)


def cost(name, gold, y, *, scale=1.0, miss_weight=1.0, margin="linear"):
    wrong = np.asarray(y) != gold
    weighted = wrong * np.where(gold, miss_weight, 1)
    rho = (
        scale
        * {
            "hamming": weighted.sum(-1),
            "zero_one": wrong.any(-1) * 1.0,
            "average": wrong.mean(-1),
            "asymmetric": weighted.mean(-1),
        }[name]
    )
    return np.sqrt(rho) if margin == "sqrt" else rho


def joint_kernel(degree, offset):
    """The polynomial kernel on explicit joint features, for all outputs against one pair."""

    def kernel(ys, x, other_y, other_x):
        phi = np.stack([np.kron(y, x) for y in ys]).astype(float)
        return (phi @ np.kron(other_y, other_x) + offset) ** degree

    return kernel


def product_kernel(input_kernel, order):
    def kernel(ys, x, other_y, other_x):
        labels = monomials(ys, order) @ monomials(other_y, order).astype(float)
        return labels * input_kernel(np.float64(x), np.float64(other_x))

    return kernel


class Algorithm1:
    """The paper's learner, with its list of (tau, y, x) and every iterate kept."""

    def __init__(self, num_labels, kernel, step_size, margin, rival="max_loss"):
        self.outputs = all_label_vectors(num_labels)
        self.kernel, self.step_size, self.margin, self.rival = kernel, step_size, margin, rival
        self.support, self.iterates = [], []

    def scores(self, x, average=False):
        terms = [tau * self.kernel(self.outputs, x, y, z) for tau, y, z in self.support]
        sums = np.cumsum([np.zeros(len(self.outputs)), *terms], axis=0)
        return sums[self.iterates].mean(axis=0) if average else sums[-1]

    def update(self, x, gold):
        scores, margins = self.scores(x), self.margin(gold, self.outputs)
        rival = np.argmax(scores + margins if self.rival == "max_loss" else scores)
        loss = scores[rival] + margins[rival] - scores[margins.argmin()]
        if loss > 0:
            pair = np.stack([gold, self.outputs[rival]])
            gram = np.array([self.kernel(pair, x, y, x) for y in pair])
            tau = self.step_size(loss, gram[0, 0] - 2 * gram[0, 1] + gram[1, 1])
            self.support += [(tau, pair[0], x), (-tau, pair[1], x)]
        self.iterates.append(len(self.support))
        return max(loss, 0)


def all_paths(tags, length):
    return np.array(list(itertools.product(range(tags), repeat=length)), int).reshape(
        tags**length, length
    )


def path_score(path, emissions, transitions, start, stop, triples=None):
    if not len(path):
        return 0.0
    score = start[path[0]] + stop[path[-1]] + emissions[range(len(path)), path].sum()
    score += transitions[path[:-1], path[1:]].sum()
    return score if triples is None else score + triples[path[:-2], path[1:-1], path[2:]].sum()


def chain_features(x, path, tags, order=1):
    """Phi(x, y) written out: each tag's sum of inputs, then counts of neighbouring tags."""
    emitted, pairs, triples = (
        np.zeros((tags, x.shape[1])),
        np.zeros((tags + 1,) * 2),
        np.zeros((tags,) * 3),
    )
    np.add.at(emitted, path, x)
    np.add.at(pairs, ([tags, *path], [*path, tags]), len(path) > 0)
    np.add.at(triples, (path[:-2], path[1:-1], path[2:]), order == 2)
    return np.concatenate([emitted.ravel(), pairs.ravel(), triples.ravel()])


def quadratic_features(x):
    """The features whose dot product is (x.x' + 1)^2."""
    x = np.column_stack([x, np.ones(len(x))])
    return (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)


def solve_svm(differences, margins, slack, C, tol=1e-8):
    """Returns w and the optimum of the n-slack problem, given every constraint of every example."""
    size, count = differences[0].shape[1], 0 if slack == "hard" else len(differences)
    owners = np.repeat(np.eye(len(differences), count), list(map(len, margins)), axis=0)
    rows = -np.block([[np.vstack(differences), owners], [np.zeros((count, size)), np.eye(count)]])
    bounds = -np.concatenate([*margins, np.zeros(count)])
    curvature = scipy.sparse.diags([1.0] * size + [C * (slack == "l2")] * count, format="csc")
    slopes = np.array([0.0] * size + [C * (slack == "l1")] * count)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tol
    cones = [clarabel.NonnegativeConeT(len(rows))]
    solution = clarabel.DefaultSolver(
        curvature, slopes, scipy.sparse.csc_matrix(rows), bounds, cones, settings
    ).solve()
    assert str(solution.status) == "Solved"
    return np.array(solution.x[:size]), solution.obj_val
