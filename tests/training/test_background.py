import subprocess
import sys

import jax
import numpy as np
import pytest

from structjax.training import background

_OUTLIVING = """
import threading
from structjax import threads
from structjax.training import background

def late():
    threading.main_thread().join()
    print(background.started(lambda: 1).result(), threads.each(abs, [-2, -3]))

threading.Thread(target=late).start()
"""


def test_work_goes_on_after_the_main_thread_has_ended():
    result = subprocess.run([sys.executable, "-c", _OUTLIVING], capture_output=True, text=True)
    assert result.stdout == "1 [2, 3]\n", result.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [("threefry_partitionable", False), ("default_prng_impl", "rbg"), ("enable_x64", True)],
)
def test_a_task_draws_the_callers_random_numbers(name, value):
    def draw():
        return np.asarray(jax.random.uniform(jax.random.key(0), (3,))).tolist()

    usual = draw()
    with getattr(jax, name)(value):
        assert background.started(draw).result() == draw() != usual
