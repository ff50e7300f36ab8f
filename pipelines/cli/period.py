"""`smogcast period`: the report for a year or a month."""

from pathlib import Path
from typing import Annotated

import typer

from ..readers.options import ReadOptions
from .common import ConfigOption, NowOption, resolve_now, show_progress
from .reading import with_read_options
from .study import FigureFormatOption, FilesArgument, load_study_settings, write_report

MAX_DAY_OFFSET = 14
"""The UTC offset of the zone in which a day ends first."""


@with_read_options
def period(
    period_text: Annotated[str, typer.Argument(metavar="PERIOD", help="A year or a month: 2024 or 2024-03.")],
    files: FilesArgument = None,
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The directory for the report; by default report-PERIOD.")
    ] = None,
    stations: Annotated[list[str] | None, typer.Option(metavar="ID,ID", help="The stations to report on.")] = None,
    figure_format: FigureFormatOption = None,
    now: NowOption = None,
    config: ConfigOption = None,
    reading: ReadOptions,
) -> None:
    """Write the report for a year or a month. It covers limits, forecasts and alerts, as a page and a workbook."""
    input_paths = files or []
    output_directory = out or Path(f"report-{period_text.strip()}")
    station_ids = ",".join(stations or []).split(",")
    settings = load_study_settings(input_paths, reading, config)
    with show_progress() as report_progress:
        report_progress("Reporting", 0, 1)
        from ..network import open_sources_or_store
        from ..period.dates import parse_period
        from ..period.report import build_report
        from ..readers.option_matching import require_option_matches
        from ..reports.page import check_output_directory

        # Both checks precede the slow reading of the files.
        parse_period(period_text, resolve_now(now), day_offset=MAX_DAY_OFFSET)
        check_output_directory(output_directory)
        with (
            require_option_matches(reading if files else ReadOptions()),
            open_sources_or_store(input_paths, settings, now) as loaded,
        ):
            page = build_report(loaded.store, loaded.settings, period_text, resolve_now(now), station_ids)
    write_report(page, loaded.notes, output_directory, input_paths, figure_format)
