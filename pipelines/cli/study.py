"""What `backtest` and `analyze` share: loading the network, and writing the report."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...models.errors import ConfigurationError
from ..readers.options import LenientReadOptions, ReadOptions
from ..text import sanitise_line

if TYPE_CHECKING:
    from ...models.core.arrivals import Arrivals
    from ...models.core.region import Region
    from ..reports.page import ReportPage
    from ..settings import Settings

FilesArgument = Annotated[
    list[Path] | None, typer.Argument(metavar="FILE", help="Data files. Without any, the store is used.")
]


def load_network(
    files: list[Path],
    read_options: ReadOptions,
    config: Path | None,
    output_directory: Path,
    report_progress: Callable[[str, int, int], None],
    forecast_files: Sequence[tuple[str, Path]] = (),
    **changes: Any,
) -> tuple[Settings, list[tuple[Region, Arrivals]], list[str]]:
    """Return the settings with `changes`, the regions, and notes on how the files were understood.

    `forecast_files` are pairs of an outside forecast's name and a file that holds it.
    """
    from ..settings import SETTINGS_FILE_NAME, load

    if not (files or config or Path(SETTINGS_FILE_NAME).exists()):
        raise ConfigurationError(f"Name a file of readings, or run this in the folder that holds {SETTINGS_FILE_NAME}.")
    settings = load(config, required=False)
    option_values = settings.resolve_read_options(read_options).model_dump()
    lenient_options = LenientReadOptions(**option_values).with_timezone(settings.timezone)
    settings = settings.model_copy(update={"files": lenient_options, **changes})
    report_progress("Reading", 0, 1)
    from .. import network
    from ..readers.option_matching import require_option_matches

    notes: list[str] = []
    sources = [*files, *(network.NamedForecast(name, path) for name, path in forecast_files)]
    with require_option_matches(read_options if files else ReadOptions()):
        regions = network.load(sources, settings, notes.append)
    from ..reports.page import check_output_directory

    check_output_directory(output_directory)
    report_progress("Reading", 1, 1)
    return settings, regions, notes


def write_report(page: ReportPage, notes: list[str], output_directory: Path, files: list[Path]) -> None:
    """Write the page. Print the `notes` to standard error, and the findings and the page's path to standard output."""
    from ..reports.data_notes import add_data_notes

    add_data_notes(page, notes)
    path = page.write_files(output_directory, files)
    print(*map(sanitise_line, [*notes, page.subtitle]), sep="\n", file=sys.stderr)
    print(*map(sanitise_line, [*page.findings, str(path)]), sep="\n")
