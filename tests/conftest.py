import os
import pathlib

import hypothesis
import pytest

# Nearly all of the tests' time is compilation. This skips LLVM's share and keeps XLA's own passes.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture
def corpora():
    root = os.environ.get("STRUCTJAX_DATA")
    if not root or not os.path.isdir(root):
        pytest.skip("STRUCTJAX_DATA names no folder of real corpora")
    return pathlib.Path(root)
