"""`smogcast feeds check`."""

import sys
from dataclasses import asdict

import typer

from ..text import ensure_full_stop, sanitise_line
from .common import ConfigOption, FormatOption, NowOption, OutputFormat, print_rows, resolve_now

app = typer.Typer(rich_markup_mode=None)


@app.callback()
def feeds() -> None:
    """Try the live feeds."""


@app.command()
def check(output_format: FormatOption = OutputFormat.table, now: NowOption = None, config: ConfigOption = None) -> None:
    """Make one small request to each feed, and show its newest values. The exit code is 1 if a feed has none."""
    from ..feeds.check import check_feeds
    from ..settings import load

    results = check_feeds(load(config), resolve_now(now))
    print_rows([{"feed": result.feed, **asdict(value)} for result in results for value in result.values], output_format)
    for result in results:
        outcome = f"failed: {ensure_full_stop(result.error)}" if result.error else "ok."
        lines = [f"{result.feed}: {outcome}", *(f"  {note}" for note in result.notes)]
        print(*map(sanitise_line, lines), sep="\n", file=sys.stderr)
    raise typer.Exit(1 if any(result.error for result in results) else 0)
