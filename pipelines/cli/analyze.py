"""`smogcast analyze`: run one paper's analysis on files or on the store, and write its report."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer

from ...models.core.variables import POLLUTANTS
from ..analysis.methods import AnalysisMethod
from ..readers.options import ReadOptions
from .common import ConfigOption, make_day_option, show_progress
from .reading import with_read_options
from .study import FigureFormatOption, FilesArgument, load_network, write_report


@with_read_options
def analyze(
    method: Annotated[AnalysisMethod, typer.Argument(metavar="METHOD", help="Which analysis; km is Kramers-Moyal.")],
    files: FilesArgument = None,
    *,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the results; by default the method's name.")
    ] = None,
    stations: Annotated[list[str] | None, typer.Option(metavar="ID,ID", help="The stations to analyse.")] = None,
    pollutant: Annotated[str | None, typer.Option(metavar="NAME", help="Such as no2, pm10, pm25 or o3.")] = None,
    start: Annotated[date | None, make_day_option("--from", "The first day.")] = None,
    end: Annotated[date | None, make_day_option("--to", "The last day.")] = None,
    figure_format: FigureFormatOption = None,
    config: ConfigOption = None,
    reading: ReadOptions,
) -> None:
    """Run one method's full analysis: figures, CSV tables and a page that explains them."""
    input_paths = files or []
    output_directory = out or Path(method)
    station_ids = ",".join(stations) if stations else reading.station or ""
    with show_progress() as report_progress:
        # An analysis accepts every pollutant, not only those that are forecast.
        settings, network, notes = load_network(
            input_paths, reading, config, output_directory, report_progress, pollutants=tuple(POLLUTANTS)
        )
        from ..analysis.run import run_analysis
        from ..geography.loading import load_boundaries

        report_progress("Analysing", 0, 1)
        boundaries = load_boundaries(settings) if method == "eof" else None
        page = run_analysis(
            method, network, pollutant=pollutant, stations=station_ids, start=start, end=end, boundaries=boundaries
        )
    write_report(page, notes, output_directory, input_paths, figure_format)
