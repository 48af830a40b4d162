"""The functions that the manual gives for the papers must be those that training runs."""

from unittest import mock

import jax
import numpy as np
import pytest

import structjax as sj
from structjax.core import transformed
from structjax.core.inference import enumeration, trellis
from structjax.core.learners import online, working_set
from structjax.core.scorers import expansion
from structjax.core.training import epochs
from tests.helpers import run_python

X = np.eye(4, dtype=np.float32)


@pytest.mark.parametrize(
    ("module", "name"),
    [
        (transformed, "transformed_kernels"),
        (expansion, "assemble_potentials"),
        (enumeration, "best_labels"),
        (online, "pa_step_size"),
        (trellis, "best_path"),
        (working_set, "working_set_step"),
    ],
)
def test_training_calls_the_public_function(module, name):
    with mock.patch.object(module, name, wraps=getattr(sj, name)) as watched:
        labels = sj.trainer(*sj.joint_polynomial(2), sj.pa1())
        tags = sj.trainer(sj.chain(2), sj.linear_scorer(), sj.svm_l1())
        for trainer, data in (
            (labels, labels.pack(X, X[:, :2])),
            (tags, tags.pack(X, [0, 1, 1, 0], [4])),
        ):
            jax.eval_shape(lambda *a: epochs._train.__wrapped__(*a, None, 1), trainer, data)
    assert watched.called


def test_the_core_trains_without_the_host_and_the_application():
    script = """
import sys, jax, numpy as np, structjax as sj
trainer = sj.trainer(sj.label_vector(2), sj.kernel_scorer(sj.rbf()), sj.pa1())
state, _ = jax.lax.scan(trainer.update, trainer.init(np.zeros(2)), (np.eye(2), np.eye(2)))
print(trainer.predict(state, np.eye(2)[1]).tolist())
ours = [name for name in sys.modules if name.startswith("structjax.")]
print(sorted(name for name in ours if not name.startswith("structjax.core")))
"""
    watcher_of_forks = "['structjax.host', 'structjax.host.forking']"
    assert run_python(script).splitlines() == ["[0, 1]", watcher_of_forks]
