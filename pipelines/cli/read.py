"""`smogcast read`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..readers.options import ReadOptions
from ..text import sanitise_line
from .common import ConfigOption
from .reading import with_read_options


@with_read_options
def read(
    file: Annotated[Path, typer.Argument(help="A table, a provider's reply, or a zip of them.")],
    reading: ReadOptions,
    config: ConfigOption = None,
) -> None:
    """Print how a file is understood, as CSV. Nothing is stored, and notes go to standard error."""
    from ..readers import files, tidy
    from ..readers.option_matching import require_option_matches
    from ..settings import load

    options = load(config, required=False).resolve_read_options(reading)
    with require_option_matches(reading):
        readings = files.read_file(file, options)
        files.require_content(str(file), readings)
    tidy.write_tidy_csv(readings, sys.stdout.buffer)
    sys.stdout.flush()
    for note in tidy.summarise_readings(readings) + readings.notes:
        print(sanitise_line(note), file=sys.stderr)
