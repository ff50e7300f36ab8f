"""What the commands share: options, tables and progress bars."""

import getpass
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, date, datetime
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from ...models.errors import InputError
from ..text import sanitise_line, write_csv


class OutputFormat(StrEnum):
    table = "table"
    csv = "csv"
    json = "json"


def parse_time(text: str) -> datetime:
    """Parse an ISO 8601 time. One without an offset is UTC."""
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a time such as 2024-01-31T08:00Z") from None
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


ConfigOption = Annotated[Path | None, typer.Option("--config", help="The settings file, if not ./smogcast.toml.")]
FormatOption = Annotated[OutputFormat, typer.Option("--format", help="How to print it.")]
NowOption = Annotated[
    datetime | None, typer.Option("--now", parser=parse_time, metavar="TIME", help="Act as if it were this UTC time.")
]


def parse_day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(f"{text!r} is not a day such as 2024-01-31") from None


def make_day_option(flag: str, help_text: str) -> Any:
    return typer.Option(flag, parser=parse_day, metavar="YYYY-MM-DD", help=help_text)


def resolve_now(now: datetime | None) -> datetime:
    return now or datetime.now(UTC)


def resolve_user_name(user_name: str | None) -> str:
    """Return the name under which an action is recorded: `user_name`, or else that of the system's account."""
    try:
        return sanitise_line(user_name or getpass.getuser())
    except KeyError, OSError:
        raise InputError("This account has no name. Say who decides with --by, or set LOGNAME.") from None


def print_rows(rows: Sequence[Mapping[str, Any]], output_format: OutputFormat) -> None:
    """Print rows that all have the same keys; `None` is an empty cell."""
    if output_format is OutputFormat.json:
        print(json.dumps(list(rows), indent=1, ensure_ascii=False, default=str))
    elif output_format is OutputFormat.csv:
        write_csv(rows, sys.stdout)
    elif rows:
        lines = [list(rows[0]), *([_format_cell(value) for value in row.values()] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        for line in lines:
            print("  ".join(map(str.ljust, line, widths, strict=True)).rstrip())


def _format_cell(value: object) -> str:
    return "" if value is None else sanitise_line(str(value))


@contextmanager
def show_progress() -> Iterator[Callable[[str, int, int], None]]:
    """Yield `report_progress(task, completed, total)`, which draws a bar for each task if stderr is a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    progress = Progress(
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        disable=not sys.stderr.isatty(),
        # Otherwise Rich sends stdout to the terminal, even if it was redirected to a file.
        redirect_stdout=sys.stdout.isatty(),
    )
    task_ids = {}

    def report_progress(task: str, completed: int, total: int) -> None:
        step_count = total if total > 1 else None  # a single step would stay at 0%, so its bar is indeterminate
        if task not in task_ids:
            task_ids[task] = progress.add_task(escape(task), total=step_count)
        progress.update(task_ids[task], completed=completed, total=step_count, visible=completed != total)

    with progress:
        yield report_progress
