"""Builds the command line from the registry, importing only the command that was asked for."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence

import typer

from zoo_core import __version__
from zoo_core.messages import ZooError, say
from zoo_core.registry import entries


def _not_asked_for() -> None:
    """Stands in for a command in the list of commands."""


def _app(asked: str) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback(invoke_without_command=True)
    def zoo(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
        """Load vision models by name, train them on your data, and share them."""
        if version:
            print(__version__)

    taken = set()
    for entry in entries("commands"):  # core's come first, and keep their names
        name = entry.full_name if entry.name in taken else entry.name
        taken.add(name)
        app.command(name, help=entry.summary)(entry.load() if name == asked else _not_asked_for)
    return app


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:  # the process is ours: collecting among torch's modules is a fifth of a short command
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # class names that the terminal cannot show
    try:
        _app(next((word for word in words if not word.startswith("-")), ""))(words, prog_name="zoo")
    except ZooError as error:
        say(f"error: {error}")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        say(f"error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}")
        sys.exit(1)
