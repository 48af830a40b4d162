"""Parses the command line, and turns failures into messages. `--help` needs no JAX."""

import argparse
import dataclasses
import gc
import importlib
import logging
import os
import signal
import sys
import traceback
import warnings
from typing import Any, NoReturn

from absl import app
from absl.flags import argparse_flags

from structjax.app.cli import cache, processes
from structjax.app.options import REPEATED, Options
from structjax.app.registry import TASKS

_COMMANDS = {
    "demo": "train a kernel and a linear model on bundled data",
    "train": "train a model on labelled files",
    "predict": "write files back with a model's predictions added",
    "evaluate": "score a model, or its predictions, on labelled files",
    "inspect": "show what a model has learned",
    "explain": "list the reasons for one prediction",
}
_PROFILERS = {"cProfile", "profile", "profiling", "coverage"}


def main() -> None:
    """Runs the command that the arguments name."""
    logging.getLogger("jax").setLevel(logging.WARNING)  # absl would print its search for a TPU.
    # Together, these two save a tenth of `train`.
    gc.set_threshold(1_000_000)  # Tokens and traces are many small objects, and none is garbage.
    bytes(31 * 2**20)  # Once glibc has freed this, it keeps smaller arrays' memory for reuse.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _exit_on_signal)
    app.run(_run_to_exit, flags_parser=lambda argv: parse(argv[1:]))


def _run_to_exit(arguments: argparse.Namespace) -> int:
    """Runs the command, and skips Python's slow clean-up where nothing depends on it."""
    cache.start()
    try:
        status = run(arguments)
    except Exception:
        traceback.print_exc()
        status = 1
    # At a normal exit JAX waits for other processes, which may still need this one, and
    # profilers write what they found. After a failure, that wait might never end.
    if not status and (processes.are_several() or sys.modules.keys() & _PROFILERS):
        return status
    _flush_or_drop_output()
    sys.stderr.flush()
    os._exit(status)  # Python's clean-up after JAX takes a tenth of a large `predict`.


def parse(words: list[str]) -> argparse.Namespace:
    """Returns the command and its flags."""
    parser = argparse_flags.ArgumentParser(
        prog="structjax", description="Max-margin structured prediction with kernels."
    )
    subparsers = parser.add_subparsers(dest="command", required=True)
    commands = {
        name: subparsers.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _COMMANDS.items()
    }
    _, train, predict, evaluate, inspect, explain = commands.values()
    for command in (train, predict, evaluate, explain):
        flag = command.add_argument
        flag(
            "--data",
            required=command is not evaluate,
            action="append",
            metavar="FILE",
            help="a file or a folder; may be repeated",
        )
        flag("--format", help="by default worked out from the file")
        flag("--encoding", help="by default worked out from the file")
        flag("--text_key", help="the key under which JSON records hold their text or tokens")
        flag("--task", choices=TASKS, help="by default that of the format")
    for command in (train, predict, inspect, explain):
        command.add_argument("--model", required=True, metavar="FILE", help="the model file")
    train.add_argument(
        "--dev",
        action="append",
        metavar="FILE",
        help="picks the best epoch, and calibrates confidence",
    )
    for field in dataclasses.fields(Options):
        _add_option(train, field)
    processes.add_flags(train)
    for command in (predict, evaluate, explain):
        for field in dataclasses.fields(Options):
            if field.name in ("labels", "ignore", "tag_names", "unknown", "devices"):
                _add_option(command, field)
        command.add_argument("--embeddings", help="where the model's encoder has moved to")
        command.add_argument(
            "--recall_bias",
            type=float,
            default=argparse.SUPPRESS,
            metavar="B",
            help="above 0 predicts more labels or spans, below 0 fewer (default: the model's)",
        )
    predict.add_argument("--output", metavar="FILE", help="by default standard output")
    predict.add_argument(
        "--nbest", type=int, metavar="K", help="add the K best outputs and their scores"
    )
    predict.add_argument(
        "--uncertain", type=int, metavar="N", help="write only the N that most need annotating"
    )
    _add_switch(predict, "confidence", False, "add calibrated probabilities")
    _add_judging(evaluate, explain)
    for command in (evaluate, inspect, explain):
        _add_switch(command, "json", False, "print JSON")
    arguments = parser.parse_args(words)
    if arguments.command == "evaluate" and arguments.model and not arguments.data:
        evaluate.error("the following arguments are required: --data")
    return arguments


def _add_judging(evaluate: argparse.ArgumentParser, explain: argparse.ArgumentParser) -> None:
    """Adds the flags that only `evaluate` and `explain` have."""
    flag = evaluate.add_mutually_exclusive_group(required=True).add_argument
    for name, text in (("model", "the model file"), ("predictions", "a file that predict wrote")):
        flag(f"--{name}", action="append", metavar="FILE", help=f"{text}; a second is compared")
    evaluate.add_argument("--hierarchy", help="as in train, for scoring --predictions")
    evaluate.add_argument("--report", metavar="FILE.html", help="write a page of the errors")
    flag = explain.add_argument
    flag("--example", type=int, default=0, metavar="N", help="which one, from 0 (default: 0)")
    flag("--token", type=int, metavar="K", help="explain only this token, from 0")
    flag("--train", action="append", metavar="FILE", help="a kernel model's training files")


def _add_option(parser: argparse.ArgumentParser, field: dataclasses.Field[Any]) -> None:
    """Adds the flag for one field of `Options`."""
    name, kind, text = field.name, field.metadata["kind"], field.metadata["help"]
    if field.default is not None:
        text += f" (default: {str(field.default).lower()})"
    if kind in (bool, ("auto", True, False)):
        _add_switch(parser, name, field.default, text)
    elif name in REPEATED:
        parser.add_argument(f"--{name}", action="append", help=f"{text}; may be repeated")
    elif isinstance(kind, tuple):
        parser.add_argument(
            f"--{name}", default=field.default, metavar="|".join(map(str, kind)), help=text
        )
    else:
        parser.add_argument(
            f"--{name}", default=field.default, type=numbers if kind is list else kind, help=text
        )


def _add_switch(parser: argparse.ArgumentParser, name: str, default: Any, text: str) -> None:
    """Adds --name, --name=false and --noname, as absl spells a boolean."""

    def boolean(word: str) -> Any:
        if word == default:
            return word
        return ("false", "true", "0", "1", "no", "yes").index(word.lower()) % 2 == 1

    parser.add_argument(
        f"--{name}",
        nargs="?",
        const=True,
        default=default,
        type=boolean,
        metavar="true|false",
        help=text,
    )
    parser.add_argument(
        f"--no{name}",
        dest=name,
        action="store_false",
        default=argparse.SUPPRESS,
        help=argparse.SUPPRESS,
    )


def numbers(text: str) -> float | list[float]:
    """Returns one number, or several that have commas between them."""
    return [float(word) for word in text.split(",")] if "," in text else float(text)


def run(arguments: argparse.Namespace) -> int:
    """Runs a parsed command, and returns its exit status."""
    from structjax.app.cli.terminal import say

    def show(message: object, *_: object) -> None:
        if not cache.healed(str(message)):
            say(str(message))

    try:
        with warnings.catch_warnings(), processes.loss_reported():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = show  # type: ignore[assignment]
            importlib.import_module(f"structjax.app.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        _flush_or_drop_output()
        return 128 + 13  # As if SIGPIPE had ended it.
    except OSError as error:
        _flush_or_drop_output()
        say(
            f"structjax: {error.filename or 'output'}: {error.strerror}"
            if error.strerror
            else f"structjax: {error}"
        )
        return 1
    except (ValueError, FloatingPointError, MemoryError) as error:
        say(f"structjax: {str(error) or 'out of memory'}")
        return 1
    except RuntimeError as error:
        if not str(error).startswith("RESOURCE_EXHAUSTED"):
            raise
        say("structjax: out of memory: lower --window, or set --budget")
        return 1
    return 0


def _flush_or_drop_output() -> None:
    """Keeps Python from failing again when it flushes standard output at exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _exit_on_signal(number: int, frame: object) -> NoReturn:
    """Handles a signal by deleting unfinished files and exiting at once.

    An exception could be swallowed by an import, or wait for the compiler.
    """
    for path in getattr(sys.modules.get("structjax.host.archive"), "unfinished", set()).copy():
        path.unlink(missing_ok=True)
    os.write(2, b"\nstructjax: interrupted\n")
    os._exit(128 + number)
