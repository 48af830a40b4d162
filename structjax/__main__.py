"""Runs the `structjax` command."""

from structjax.cli.main import main

if __name__ == "__main__":
    main()
