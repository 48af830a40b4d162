"""What only a real process shows: signals, pipes, a full disk and imports."""

import os
import pstats
import signal
import subprocess
import sys

import jax
import numpy as np
import pytest

import structjax as sj
from tests import samples

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="uses signals and /dev/full"),
]

X, Y = samples.sentences()
COMMAND = [sys.executable, "-m", "structjax"]
TRAIN = ["train", "--data=ner.txt", "--model=m", "--epochs=400"]


def start(*words, **options):
    return subprocess.Popen([*COMMAND, *words], stderr=subprocess.PIPE, text=True, **options)


def names(folder):
    return {path.name for path in folder.iterdir()} - {"ner.txt", "table.csv"}


def test_an_interrupted_and_then_killed_run_resumes_to_the_unbroken_model(run, folder, old_model):
    for number, epoch in ((signal.SIGINT, "Epoch 3:"), (signal.SIGKILL, "Epoch 150:")):
        with start(*TRAIN, "--checkpoint=c") as process:
            assert any(line.startswith(epoch) for line in process.stderr)
            process.send_signal(number)
            rest = process.stderr.read()
        assert (folder / "m").read_bytes() == old_model
        if number == signal.SIGINT:
            assert (process.returncode, rest.split("\n")[-2]) == (130, "structjax: interrupted")
            assert names(folder) == {"m", "c"}
    assert "Resuming from c" in run(*TRAIN, "--checkpoint=c")[2]
    unbroken = sj.SequenceTagger(epochs=400).fit(X, Y)
    np.testing.assert_array_equal(
        sj.load("m").model_.learned.weights, unbroken.model_.learned.weights
    )
    assert "other data or options" in run(*TRAIN, "--checkpoint=c", "--C=9")[2]


def test_a_full_disk_keeps_the_old_model_and_training_needs_no_scikit_learn(folder, old_model):
    limited = (
        "import resource, signal, sys; from structjax.app.cli import main;"
        "signal.signal(signal.SIGXFSZ, signal.SIG_IGN);"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000));"
        "print(main.run(main.parse(sys.argv[1:])), 'sklearn' in sys.modules)"
    )
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    result = subprocess.run(
        [sys.executable, "-c", limited, *TRAIN[:3]], capture_output=True, text=True, env=environment
    )
    assert result.stdout.split() == ["1", "False"]
    assert result.stderr.splitlines()[-1] == "structjax: m: File too large"
    assert (names(folder) - {"cache"}, (folder / "m").read_bytes()) == ({"m"}, old_model)


def test_tagging_words_does_not_wait_for_scipy(folder):
    sj.SequenceTagger().fit(X, Y).save("m")
    program = (
        "import sys; from structjax.app.cli import main;"
        "print(main.run(main.parse(sys.argv[1:])), 'scipy.sparse' in sys.modules)"
    )
    words = ["predict", "--data=ner.txt", "--model=m", "--output=tagged"]
    assert subprocess.check_output([sys.executable, "-c", program, *words]).split() == [
        b"0",
        b"False",
    ]


def test_a_new_process_predicts_the_same_and_ends_cleanly_when_output_fails(folder):
    sj.SequenceTagger().fit(X, Y).save("m")
    (folder / "long").write_text(samples.column_text(X * 500, Y * 500), "utf-8")
    with start("predict", "--data=long", "--model=m", stdout=subprocess.PIPE) as process:
        lines = [process.stdout.readline().split() for _ in range(200)]
        process.stdout.close()
        assert len(process.stderr.readlines()) == 1  # Which file it reads.
    assert process.returncode == 141
    assert all(cells[1] == cells[2] for cells in lines if cells)
    with open("/dev/full", "w") as full, start("inspect", "--model=m", stdout=full) as process:
        assert process.stderr.read() == "structjax: output: No space left on device\n"
    assert process.returncode == 1


def test_a_damaged_entry_of_the_compilation_cache_heals(folder):
    sj.SequenceTagger().fit(X, Y).save("m")
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    words = [*COMMAND, "predict", "--data=ner.txt", "--model=m", "--nbest=2"]  # That needs JAX.
    first = subprocess.run(words, capture_output=True, env=environment)
    entry = next((folder / "cache").glob("*-cache"))
    entry.write_bytes(entry.read_bytes()[:100])
    second = subprocess.run(words, capture_output=True, env=environment)
    assert (second.stdout, second.stderr) == (first.stdout, first.stderr)
    assert entry.stat().st_size > 100


def test_jax_may_warn_that_it_fell_back_to_the_cpu(folder):
    sj.SequenceTagger().fit(X, Y).save("m")
    program = (
        "from jax._src import hardware_utils; from structjax.app.cli import main;"
        "hardware_utils.has_visible_nvidia_gpu = lambda: True; main.main()"
    )
    environment = {name: value for name, value in os.environ.items() if name != "JAX_PLATFORMS"}
    words = [sys.executable, "-c", program, "predict", "--data=ner.txt", "--model=m", "--nbest=2"]
    result = subprocess.run(words, capture_output=True, text=True, env=environment)
    if jax.default_backend() == "cpu":
        assert result.stderr.count("Falling back to cpu") == 1
    assert "TPU" not in result.stderr


def test_the_quick_exit_loses_neither_output_nor_a_profile(run, folder):
    sj.SequenceTagger().fit(X, Y).save("m")
    with start("inspect", "--model=m", stdout=subprocess.PIPE) as process:
        printed, _ = process.communicate()
    assert printed
    assert (process.returncode, printed) == run("inspect", "--model=m")[:2]
    with start("inspect", "--model=m", "--profile_file=p", stdout=subprocess.DEVNULL) as process:
        process.communicate()
    assert pstats.Stats("p").total_calls > 0
