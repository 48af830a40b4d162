"""Traces that are kept between processes must never be stale."""

import dataclasses
import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import structjax as sj
from structjax import traces
from structjax.parts import Parts
from structjax.structures.chain import Chain


@pytest.fixture
def folder(tmp_path):
    """Moves the traces. JAX's own cache stays where it was opened."""
    jax.jit(lambda x: x + 1)(0)
    before = jax.config.jax_compilation_cache_dir
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    yield tmp_path / "structjax"
    jax.config.update("jax_compilation_cache_dir", before)


def counted(calls):
    """Returns a function that passes for the library's own, and notes each time it is traced."""

    def best(structure, potentials):
        calls.append(1)
        return {"path": structure.best(potentials)}

    best.__module__, best.__qualname__ = "structjax.example", "best"
    return lambda *args: jax.jit(traces.kept(best))(*args)["path"].tolist()


def potentials(structure, *tags):
    sites = np.eye(structure.num_tags, dtype=np.float32)[list(tags)]
    return Parts(sites, np.zeros(structure.layout.shared, np.float32), np.int32(len(tags)))


def test_a_trace_serves_other_values_but_not_other_shapes_or_settings(folder, monkeypatch):
    best = counted(calls := [])
    assert best(sj.chain(3), potentials(sj.chain(3), 2, 0)) == [2, 0]
    assert best(sj.chain(3), potentials(sj.chain(3), 1, 2)) == [1, 2]
    assert len(calls) == 1
    assert best(sj.chain(3), potentials(sj.chain(3), 1)) == [1]
    assert best(sj.chain(3, margin="sqrt"), potentials(sj.chain(3), 1)) == [1]
    with jax.numpy_rank_promotion("warn"), pytest.warns(UserWarning, match="rank promotion"):
        best(sj.chain(3), potentials(sj.chain(3), 1))
    monkeypatch.setattr(traces, "_source", lambda: "another release")
    best(sj.chain(3), potentials(sj.chain(3), 1))
    assert len(calls) == len(list(folder.iterdir())) == 5


def test_what_tracing_has_cached_on_a_structure_does_not_hide_its_trace(folder):
    best, structure = counted(calls := []), sj.label_vector(3)
    parts = Parts(np.float32([[1, -1, 1, 0, 0, 0]]), np.zeros(0, np.float32), np.int32(1))
    assert best(structure, parts) == best(structure, parts) == [1, 0, 1]
    assert best(sj.label_vector(3), parts) == [1, 0, 1]
    assert len(calls) == 1


def test_a_damaged_trace_is_made_again(folder):
    best, arguments = counted(calls := []), (sj.chain(3), potentials(sj.chain(3), 2, 0))
    best(*arguments)
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    assert best(*arguments) == best(*arguments) == [2, 0]
    assert len(calls) == 2


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Backwards(Chain):
    def best(self, potentials):
        return super().best(potentials)[::-1]


def test_no_trace_of_a_users_code_is_kept(folder):
    best, chain = counted([]), sj.chain(3)
    own = Backwards(chain.cost, chain.allowed, 3, 1)
    assert best(own, potentials(chain, 2, 0)) == [0, 2]
    assert not folder.exists()
    kernel = sj.kernel_scorer(lambda a, b: jnp.minimum(a, b).sum())
    assert traces._path(jax.tree.structure(kernel)) is None
    assert traces._path(jax.tree.structure(sj.kernel_scorer(sj.rbf()))) is not None


def test_a_fitted_state_is_free_to_move_between_devices():
    trainer = sj.trainer(sj.label_vector(1), sj.linear_scorer(), sj.pa1())
    state = sj.fit(trainer, [[1.0], [-1.0]], [[1], [0]])
    assert not any(leaf.committed for leaf in jax.tree.leaves(state))
    again = sj.fit(trainer, [[1.0], [-1.0]], [[1], [0]], state=jax.device_get(state))
    assert again.seen == 40


def test_no_trace_is_kept_once_the_source_is_newer_than_the_process(folder, monkeypatch):
    monkeypatch.setattr(sj, "_IMPORTED", 0)
    assert counted([])(sj.chain(3), potentials(sj.chain(3), 2, 0)) == [2, 0]
    assert not list(folder.glob("*"))


_LATER = """
import sys, jax, numpy as np
from structjax import traces

def doubled(x): return x + x
def factor(x): return jax.lax.linalg.cholesky(x)

for function in (doubled, factor):
    function.__module__ = "structjax.example"
    found = jax.jit(traces.kept(function))(np.float32([[4, 2], [2, 10]]))
    print(found.tolist(), "scipy.linalg" in sys.modules)
"""


def test_a_later_process_imports_lapack_only_for_a_program_that_calls_it(tmp_path):
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path), "JAX_PLATFORMS": "cpu"}
    for _ in range(2):
        said = subprocess.check_output([sys.executable, "-c", _LATER], env=environment, text=True)
    assert len(list((tmp_path / "structjax").iterdir())) == 2
    assert said.splitlines() == ["[[8.0, 4.0], [4.0, 20.0]] False", "[[2.0, 0.0], [1.0, 3.0]] True"]
