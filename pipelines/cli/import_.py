"""`smogcast import`."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..readers.options import ReadOptions
from ..text import sanitise_line
from .common import ConfigOption, NowOption, show_progress
from .reading import with_read_options

if TYPE_CHECKING:
    from ..importing import FileResult


@with_read_options
def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Tables, providers' replies, or zips of them, in any order.")
    ],
    reading: ReadOptions,
    delay: Annotated[
        int, typer.Option(min=0, max=72, metavar="HOURS", help="How late this source's readings usually arrive.")
    ] = 0,
    forecast: Annotated[
        str | None, typer.Option(metavar="NAME", help="The files are another forecast, to be scored under this name.")
    ] = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Load history into the store. In a terminal, it asks what a file leaves open; a rejected file stops no other."""
    from ..importing import import_files
    from ..service.rehearsal import resolve_clock
    from ..settings import load
    from .questionnaire import Questionnaire, is_interactive

    settings, import_time = resolve_clock(load(config), now)
    with ExitStack() as progress_context:
        report_progress = progress_context.enter_context(show_progress())
        # A progress bar would overwrite the prompts.
        questionnaire = Questionnaire(settings, reading, on_start=progress_context.close)
        result = import_files(
            files,
            settings,
            import_time,
            options=reading,
            delay_hours=delay,
            forecast_name=forecast,
            report_progress=report_progress,
            on_file_result=_print_file_result,
            on_open_questions=questionnaire.complete_options if is_interactive() else None,
        )
    for message in result.pending_series_messages:
        print(sanitise_line(message))
    if result.rejected_files:
        raise typer.Exit(1)


def _print_file_result(result: FileResult) -> None:
    from ..importing import RejectedFile

    if isinstance(result, RejectedFile):
        print(sanitise_line(f"smogcast: {result.message}"), file=sys.stderr)
        return
    heading = f"{result.name}:"
    if result.has_values:
        heading += f" {result.new_count:,} new, {result.revised_count:,} revised, {result.unchanged_count:,} unchanged"
    print(sanitise_line(heading))
    for note in result.notes:
        print(sanitise_line(f"  {note}"))
