"""Algorithm 1 of Morita et al. (2009) without their transformation, in SciPy.

It builds `Phi(y, x)` for all `2^m` label vectors and evaluates the polynomial kernel between each
of them and each support vector. It shares no code with the library.
"""

import numpy as np
import scipy.sparse


class Untransformed:
    """Max-loss PA under the average cost, with the kernel `(Phi.Phi' + 1)^2`."""

    def __init__(self, num_labels: int, num_features: int, *, cost_scale: float) -> None:
        half = num_labels // 2
        bits = (np.arange(2**num_labels)[:, None] >> np.arange(num_labels)) & 1
        # Of tied outputs, the library's choice is first.
        self.outputs = np.roll(bits, half, axis=1)
        self.cost_scale = cost_scale
        self.support = scipy.sparse.csr_array((0, num_labels * num_features))
        self.tau = np.zeros(0)

    def fit(self, x: scipy.sparse.csr_array, y: np.ndarray, *, epochs: int) -> "Untransformed":
        """Visits the examples in order, and appends two support vectors for each update."""
        for _ in range(epochs):
            for i, gold in enumerate(y):
                features, scores = self._scores(x[[i]])
                costs = self.cost_scale * (self.outputs != gold).mean(axis=1)
                true, rival = costs.argmin(), _first_best(scores + costs)
                loss = scores[rival] + costs[rival] - scores[true]
                if loss > 0:
                    pair = features[[true, rival]]
                    sign = np.array([1, -1])
                    squared_norm = sign @ _kernel(pair, pair) @ sign
                    self.support = scipy.sparse.vstack([self.support, pair], format="csr")
                    self.tau = np.append(self.tau, sign * loss / squared_norm)
        return self

    def predict(self, x: scipy.sparse.csr_array) -> np.ndarray:
        """Returns the best label vector for each row."""
        return self.outputs[[_first_best(self._scores(x[[i]])[1]) for i in range(x.shape[0])]]

    def _scores(self, row: scipy.sparse.csr_array) -> tuple[scipy.sparse.csr_array, np.ndarray]:
        features = scipy.sparse.kron(self.outputs, row.astype(float), format="csr")
        return features, self.tau @ _kernel(self.support, features)


def _kernel(a: scipy.sparse.csr_array, b: scipy.sparse.csr_array) -> np.ndarray:
    return ((a @ b.T).toarray() + 1) ** 2


def _first_best(scores: np.ndarray) -> int:
    return int(np.argmax(scores >= scores.max() - 1e-6 * abs(scores.max())))
