"""`smogcast forecast`."""

import sys
from collections.abc import Mapping, Sequence
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...models.errors import InputError
from ..text import format_concentration, sanitise_line
from .common import ConfigOption, FormatOption, NowOption, OutputFormat, print_rows, resolve_now

if TYPE_CHECKING:
    from ...state.store import Store
    from ..outlook import Outlook
    from ..settings import Settings

type Table = Sequence[Mapping[str, Any]]


def forecast(
    day: Annotated[int, typer.Option(min=0, max=2, help="0 is today, 1 tomorrow, 2 the day after.")] = 1,
    hourly: Annotated[bool, typer.Option("--hourly", help="Print all 72 hours instead of one day.")] = False,
    bulletin: Annotated[bool, typer.Option("--bulletin", help="The bulletin hour's issue, not the newest.")] = False,
    explain: Annotated[bool, typer.Option("--explain", help="Add the reasons, the weather and similar days.")] = False,
    at: Annotated[str | None, typer.Option(metavar="LAT,LON", help="A point, or the name of a place or area.")] = None,
    places: Annotated[bool, typer.Option("--places", help="Print the places and areas, not the stations.")] = False,
    what_if: Annotated[bool, typer.Option("--what-if", help="Print the forecast with Sunday's traffic.")] = False,
    output_format: FormatOption = OutputFormat.table,
    now: NowOption = None,
    config: ConfigOption = None,
) -> None:
    """Print the model's guidance for tomorrow."""
    from ...state import bulletins, feeds
    from ...state.rewind import open_store_at
    from ..outlook import Outlook
    from ..settings import load

    if sum([hourly, at is not None, places, what_if]) > 1:
        raise InputError("Choose one of --hourly, --at, --places and --what-if.")
    settings = load(config)
    with open_store_at(settings.store, now) as store:
        outlook = Outlook.newest(store, resolve_now(now), bulletin=bulletin)
        data_credits = feeds.list_credits(store)
        published = bulletins.find_current_header(store, resolve_now(now).timestamp())
        notes = outlook.warnings()
        table = None
        if at is not None or places or what_if:
            table, table_notes = _build_spatial_table(store, settings, outlook, day, at, what_if, output_format)
            notes += table_notes
        if explain:
            from .forecast_tables import list_explanation_lines

            notes += list_explanation_lines(store, outlook, day)
    if published:
        notes.append(f"The public has the bulletin {published.id}, which may differ. See `smogcast bulletin show`.")
    notes += data_credits

    if output_format is OutputFormat.table and not hourly:
        _print_overview(outlook, day, settings.index, notes, table)
        return
    if table is None:
        table = list(outlook.iter_hourly_rows()) if hourly else outlook.daily_rows(day)
    print_rows(table, output_format)
    for note in notes:
        print(sanitise_line(note), file=sys.stderr)


def _build_spatial_table(
    store: Store,
    settings: Settings,
    outlook: Outlook,
    day: int,
    at: str | None,
    what_if: bool,
    output_format: OutputFormat,
) -> tuple[Table, list[str]]:
    """Return the table of the what-if, of the location `at`, or else of all places and areas; and its notes."""
    from ..explanation.what_if import WHAT_IF_NOTE, list_what_if_rows
    from ..spatial.outlook import SpatialOutlook
    from ..spatial.rows import list_requested_rows
    from .forecast_tables import format_place_table, format_what_if_table

    spatial = SpatialOutlook.load(store, settings, outlook)
    is_table = output_format is OutputFormat.table
    if what_if:
        what_if_rows = list_what_if_rows(spatial, day)
        return format_what_if_table(what_if_rows) if is_table else what_if_rows, [WHAT_IF_NOTE]
    rows = list_requested_rows(spatial, at, [day])
    return format_place_table(spatial, rows) if is_table else rows, spatial.list_notes()


def _print_overview(outlook: Outlook, day: int, index_scale: str, notes: list[str], other_table: Table | None) -> None:
    """Print the verdict, and `other_table` or else the stations'. The `notes` on stale issues go above them."""
    from ...models.core.variables import describe_variable
    from ..forecast_rows import sort_for_display
    from ..reports.forecast_text import (
        describe_row_statistic,
        format_data_age,
        format_level_probabilities,
        format_local_time,
        format_risk,
    )

    rows = sort_for_display(outlook.daily_rows(day))
    stale_count = len([summary for summary in outlook.summaries if outlook.is_stale(summary)])
    oldest_summary = min(outlook.summaries, key=lambda summary: summary.issue_hour)
    title = f"{date.fromisoformat(rows[0]['date']):%A %d %B %Y}" if rows else "No forecast for that day"
    timezone = oldest_summary.region.timezone
    title += f". Model guidance, issued {format_local_time(oldest_summary.issue_hour, timezone)}."
    for line in [*notes[:stale_count], title, outlook.get_verdict(day).sentence]:
        print(sanitise_line(line))
    print()

    table = [
        {
            "Station": row["name"],
            "Pollutant": describe_variable(row["pollutant"]).label,
            "µg/m³": format_concentration(row["value"]).rjust(4),
            "80% range": f"{format_concentration(row['value_q10'])}-{format_concentration(row['value_q90'])}",
            "Statistic": describe_row_statistic(row, timezone),
            index_scale.upper(): row.get(index_scale),
            "Chance of each level": format_level_probabilities(row),
            "Outlook": "stale" if row["stale"] else format_risk(row),
            "Data age": "stale" if row["stale"] else format_data_age(row["data_age"]),
        }
        for row in rows
    ]
    print_rows(table if other_table is None else other_table, OutputFormat.table)

    footnotes = notes[stale_count:]
    if other_table is None and any(not level["counts"] for row in rows for level in row["levels"]):
        footnotes.insert(0, "* The station does not count for that level: by its type, or as it is out of service.")
    if footnotes:
        print()
        for note in footnotes:
            print(sanitise_line(note))
