"""`smogcast backtest`: replay history and score it against the baselines."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from ..readers.options import ReadOptions
from .common import ConfigOption, make_day_option, show_progress
from .reading import with_read_options
from .study import FilesArgument, load_network, write_report


@with_read_options
def backtest(
    files: FilesArgument = None,
    *,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The directory for the report and tables.")] = Path(
        "backtest"
    ),
    first: Annotated[
        date | None, make_day_option("--from", "The first day of issue; by default up to a year back.")
    ] = None,
    last: Annotated[date | None, make_day_option("--to", "The last day of issue.")] = None,
    every_hour: Annotated[
        bool, typer.Option("--every-hour", help="Replay all 24 issues a day, not two, for exact warning times.")
    ] = False,
    forecasts: Annotated[
        list[str] | None,
        typer.Option("--forecast", metavar="NAME=FILE", help="Another forecast to score beside this one. Repeatable."),
    ] = None,
    config: ConfigOption = None,
    reading: ReadOptions,
) -> None:
    """Replay history as the service would have forecast it, and report how good the forecasts were."""
    forecast_files = [_parse_forecast_file(assignment) for assignment in forecasts or []]
    if forecast_files and not files:
        raise typer.BadParameter(
            "it needs files of readings; for the store, use `smogcast import --forecast`", param_hint=["--forecast"]
        )
    with show_progress() as report_progress:
        settings, regions, notes = load_network(files or [], reading, config, out, report_progress, forecast_files)
        from ..backtest.run import backtest_network
        from ..reports.backtest.report import build_backtest_report

        scores = backtest_network(regions, settings, first, last, every_hour, report_progress)
        page = build_backtest_report(scores)
    write_report(page, notes, out, [*(files or []), *(path for _, path in forecast_files)])


def _parse_forecast_file(assignment: str) -> tuple[str, Path]:
    name, _, path = assignment.partition("=")
    if not path:
        raise typer.BadParameter("write NAME=FILE, as in official=bulletins.csv", param_hint=["--forecast"])
    return name, Path(path)
