"""Labels the snakes of Nowozin et al. (2011) with a graph, beside a model of its nodes alone.

python -m experiments.snakes --seeds=3

The data are made up. A snake of ten cells lies on a grid, and a cell's colour says in which
direction the next one lies. The label is the cell's place in the snake, or 0 for the background.
No small window shows that place, so it has to be passed along the edges.
"""

import pathlib
from typing import Any, NamedTuple

import numpy as np
from absl import flags

import structjax as sj
from experiments import binary, models, reporting

_IMAGES = flags.DEFINE_integer("images", 200, "How many to train on, and to test on.", 1)

_CELLS = 10
_DIRECTIONS = np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])
_COLOURS = len(_DIRECTIONS) + 1
_WINDOW = 9 * _COLOURS


class Images(NamedTuple):
    """The arguments of `fit`, for a graph of each image."""

    x: np.ndarray
    y: np.ndarray
    lengths: list[int]
    edges: list[np.ndarray]


def snake(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Returns the colours and the labels of a walk that avoids itself, with a border around it."""
    while True:
        turns = rng.integers(-1, 2, _CELLS)
        moves = (rng.integers(4) + turns.cumsum()) % 4
        walk = np.vstack([(0, 0), _DIRECTIONS[moves].cumsum(axis=0)])
        if len(np.unique(walk, axis=0)) == len(walk):
            break
    cells = walk[:-1] - walk[:-1].min(axis=0) + 1  # The last cell points at the background.
    colours, labels = np.zeros((2, *cells.max(axis=0) + 2), int)
    colours[*cells.T], labels[*cells.T] = 1 + moves, 1 + np.arange(_CELLS)
    return colours, labels


def _graph(colours: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the rows of an image's cells, those of its edges, and the edges.

    A cell has the colours of its 3 x 3 window. An edge has the windows of both its ends, in one
    half of its row if it is horizontal, and otherwise in the other.
    """
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(colours, 1), (3, 3))
    nodes = np.eye(_COLOURS, dtype=np.float32)[windows].reshape(colours.size, _WINDOW)
    cells = np.arange(colours.size).reshape(colours.shape)
    across = np.stack([cells[:, :-1].ravel(), cells[:, 1:].ravel()], axis=1)
    down = np.stack([cells[:-1].ravel(), cells[1:].ravel()], axis=1)
    rows = [
        np.pad(nodes[ends].reshape(len(ends), -1), ((0, 0), room))
        for ends, room in ((across, (0, 2 * _WINDOW)), (down, (2 * _WINDOW, 0)))
    ]
    return np.pad(nodes, ((0, 0), (0, 3 * _WINDOW))), np.vstack(rows), np.vstack([across, down])


def _images(snakes: list[tuple[np.ndarray, np.ndarray]], has_edges: bool) -> Images:
    x, y, edges = [], [], []
    for colours, labels in snakes:
        nodes, rows, ends = _graph(colours)
        edges.append(ends if has_edges else ends[:0])
        x.append(np.vstack([nodes, rows]) if has_edges else nodes)
        y.append(np.asarray(sj.graph(_CELLS + 1).at(edges[-1]).encode(labels.ravel())))
    return Images(np.vstack(x), np.concatenate(y), [*map(len, y)], edges)


def _scores(model: models.Model, train: Images, test: Images) -> dict[str, float]:
    trainer = model.trainer(sj.graph(_CELLS + 1, cost=model.cost()), train.x)
    state = model.fit(trainer, train.x, train.y, train.lengths, context=train.edges)
    is_right = sj.predict(trainer, state, test.x, test.lengths, context=test.edges) == test.y
    is_cell = test.y <= _CELLS
    return {
        "snake": float(is_right[is_cell & (test.y > 0)].mean()),
        "all": float(is_right[is_cell].mean()),
    }


def compared(model: models.Model, images: int) -> dict[str, Any]:
    """Returns the test accuracies with and without edges, on snakes that the model's seed draws."""
    rng = np.random.default_rng(model.seed)
    splits = [[snake(rng) for _ in range(images)] for _ in range(2)]
    return {
        name: _scores(model, *(_images(snakes, has_edges) for snakes in splits))
        for name, has_edges in (("nodes alone", False), ("nodes and edges", True))
    }


def experiment(output_dir: pathlib.Path) -> binary.Results:
    """Compares both models. Each seed draws data of its own."""
    model = models.flagged(learner="svm_l1", C=0.1, epochs=40)  # Chosen on other snakes.
    results = model.over_seeds(lambda model: compared(model, _IMAGES.value))
    reporting.print_table(
        "Accuracy on new snakes",
        ["", "the snake's cells", "all cells"],
        [[name, *found.values()] for name, found in results.items()],
    )
    return results


if __name__ == "__main__":
    binary.run("snakes", experiment)
