"""Parses the command line. Commands are imported only when run, so `--help` needs no JAX."""

import argparse
import importlib
import logging

from absl import app
from absl.flags import argparse_flags


def main() -> None:
    """Runs the command that the arguments name."""
    logging.getLogger("jax").setLevel(logging.WARNING)  # absl would print its search for a TPU.
    app.run(_run, flags_parser=_parse)


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse_flags.ArgumentParser(
        prog="structjax", description="Max-margin structured prediction with kernels."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="train a kernel and a linear model on bundled data")
    return parser.parse_args(argv[1:])


def _run(arguments: argparse.Namespace) -> None:
    importlib.import_module(f"structjax.cli.{arguments.command}").run(arguments)
