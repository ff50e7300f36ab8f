"""The command line. Each command has its own module, and imports slow dependencies only when it runs."""

import logging
import shlex
import signal
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, NoReturn

import typer

from ...models.errors import SmogcastError
from ..options import use_option_formatter
from ..text import ensure_full_stop, sanitise_line

COMMAND_MODULES = (
    "demo",
    "init",
    "read",
    "import_",
    "feeds",
    "run",
    "forecast",
    "map",
    "bulletin",
    "alerts",
    "users",
    "status",
    "report",
    "period",
    "compare",
    "backtest",
    "analyze",
    "backup",
    "restore",
    "resend",
)
"""Each module defines a function of the same name. A module with subcommands also defines a Typer group, `app`."""
FLAGS_BY_KEYWORD = {"start": "from", "end": "to", "output_directory": "out"}
"""The options whose flag differs from their keyword in the Python interface."""


def build_app(arguments: list[str]) -> typer.Typer:
    """Return the application. If `arguments` start with a command, only that command is imported."""
    app = typer.Typer(
        help="Next-day PM10 and NO2 forecasts and episode alerts.",
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_declare_global_options)
    requested_modules = [name for name in COMMAND_MODULES if name.rstrip("_") in arguments[:1]]
    for name in requested_modules or COMMAND_MODULES:
        module = import_module(f"{__name__}.{name}")
        command = getattr(module, name)
        summary = ensure_full_stop(command.__doc__.partition(". ")[0])
        if hasattr(module, "app"):
            app.add_typer(module.app, name=name, short_help=summary)
        else:
            # `run` forwards unknown options to Beam.
            context_settings = dict.fromkeys(("allow_extra_args", "ignore_unknown_options"), name == "run")
            app.command(name.rstrip("_"), context_settings=context_settings, short_help=summary)(command)
    return app


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print("smogcast", version("smogcast"))
        raise typer.Exit


def _declare_global_options(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None: ...


class _CurrentStderr:
    """A stream that looks up `sys.stderr` on each write, because a visible progress bar replaces it."""

    def write(self, text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)


def main(arguments: list[str] | None = None) -> None:
    """Run a command and exit. An expected error is printed as one line, without a traceback."""
    arguments = sys.argv[1:] if arguments is None else arguments
    handler = logging.StreamHandler(_CurrentStderr())
    handler.addFilter(logging.Filter("smogcast"))  # libraries' logs may quote URLs that contain API keys
    logging.basicConfig(format="%(message)s", handlers=[handler])
    logging.captureWarnings(True)
    try:
        with _handle_interrupts(), use_option_formatter(_format_as_flag):
            exit_code = build_app(arguments)(arguments or ["--help"], prog_name="smogcast", standalone_mode=False)
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "smogcast")
        message = " ".join(error.format_message().replace("Value error, ", "").split())
        _exit_with_error(f"{ensure_full_stop(message)} See `{command} --help`.", error.exit_code)
    except OSError as error:
        _exit_with_error(
            f"Cannot use {error.filename}: {error.strerror}. Check the path." if error.filename else str(error)
        )
    except (SmogcastError, sqlite3.OperationalError) as error:
        _exit_with_error(str(error))
    sys.exit(exit_code or 0)


def _format_as_flag(name: str, value: str | None) -> str:
    flag = "--" + FLAGS_BY_KEYWORD.get(name, name).replace("_", "-")
    return flag if value is None else f"{flag} {shlex.quote(value)}"


def _exit_with_error(message: str, exit_code: int = 1) -> NoReturn:
    print(sanitise_line(f"smogcast: {message}"), file=sys.stderr)
    sys.exit(exit_code)


@contextmanager
def _handle_interrupts() -> Iterator[None]:
    """Report Ctrl-C in one line, even if a library wraps it in another error. A second one ends the process at once."""

    def raise_interrupt(*_: object) -> NoReturn:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    signal.signal(signal.SIGINT, raise_interrupt)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is signal.SIG_DFL:
            _exit_with_error("Interrupted.", 130)
        signal.signal(signal.SIGINT, signal.default_int_handler)
