"""The snakes and the alignments that the experiments make, and a small run on each."""

import numpy as np
import pytest

from experiments import alignment, models, snakes


def test_each_colour_of_a_snake_points_at_its_next_cell():
    colours, labels = snakes.snake(np.random.default_rng(0))
    cells = np.concatenate([np.argwhere(labels == place) for place in range(1, 11)])
    following = cells + np.array([(-1, 0), (0, 1), (1, 0), (0, -1)])[colours[*cells.T] - 1]
    assert labels[*following.T].tolist() == [*range(2, 11), 0]
    assert ((colours > 0) == (labels > 0)).all()


def test_a_homologue_keeps_or_advances_each_aligned_letter():
    native, candidates, partners, (n, m) = alignment.made_up(np.random.default_rng(0))
    assert {*(candidates[0, partners] - native)[partners >= 0] % 20} == {0, 1}
    assert ((native >= 0).sum(), *{*(candidates >= 0).sum(axis=1)}) == (n, m)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*may miss the best output")
def test_edges_tell_a_snakes_cells_better_than_nodes_do():
    found = snakes.compared(models.flagged(C=0.1, epochs=3), images=20)
    assert found["nodes and edges"]["snake"] > found["nodes alone"]["snake"] + 0.1


@pytest.mark.slow
def test_both_models_learn_to_align_from_a_few_pairs():
    found = alignment.compared(models.flagged(epochs=5), examples=4, held_out=10)
    assert min(scores["f1"] for scores in found.values()) > 0.6
