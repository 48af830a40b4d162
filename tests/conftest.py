import atexit
import importlib.metadata
import os
import pathlib
import shutil
import tempfile

import hypothesis
import pytest

# Nearly all of the tests' time is compilation. This skips most of LLVM's and MLIR's share, and
# keeps XLA's own passes. XLA exits on a flag that it does not know.
FLAGS = "--xla_backend_optimization_level=0"
if importlib.metadata.version("jaxlib").startswith("0.10."):
    FLAGS += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
os.environ.setdefault("XLA_FLAGS", FLAGS)
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads spin beside the other worker.

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")

# Workers, and processes that tests start, share what they compile. JAX reads this on import.
if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
    os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="structjax")
    atexit.register(shutil.rmtree, os.environ["JAX_COMPILATION_CACHE_DIR"], ignore_errors=True)


@pytest.fixture
def corpora():
    root = os.environ.get("STRUCTJAX_DATA")
    if not root or not os.path.isdir(root):
        pytest.skip("STRUCTJAX_DATA names no folder of real corpora")
    return pathlib.Path(root)
