"""`smogcast compare`."""

import sys
from dataclasses import asdict
from typing import Annotated

import typer

from .common import ConfigOption, FormatOption, NowOption, OutputFormat, print_rows, resolve_now


def compare(
    days: Annotated[int, typer.Option(min=1, max=3660, metavar="N", help="How many past days to score.")] = 90,
    output_format: FormatOption = OutputFormat.table,
    now: NowOption = None,
    config: ConfigOption = None,
) -> None:
    """Score the live bulletins beside the other forecasts that were imported by name."""
    from ...models.errors import NotFoundError
    from ...models.hours import to_hour
    from ...state.rewind import open_store_at
    from ..comparison import compare_live_forecasts
    from ..regions import describe_unknown_names
    from ..settings import load
    from ..text import sanitise_line

    settings = load(config)
    with open_store_at(settings.store, now) as store:
        comparisons = compare_live_forecasts(store, settings, to_hour(resolve_now(now)), days)
        for message in describe_unknown_names(store, settings):
            print(sanitise_line(message), file=sys.stderr)
    if not comparisons:
        raise NotFoundError(
            f"None of the last {days} days has a live bulletin, readings and another forecast. "
            "Import one with `smogcast import --forecast NAME FILE`; `smogcast backtest` compares earlier days."
        )
    if output_format is OutputFormat.table:
        print(*(comparison.description for comparison in comparisons), sep="\n")
        return
    rows = [
        {key: round(value, 2) if isinstance(value, float) else value for key, value in asdict(comparison).items()}
        for comparison in comparisons
    ]
    print_rows(rows, output_format)
