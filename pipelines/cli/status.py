"""`smogcast status`."""

import sys

import typer

from .common import ConfigOption, FormatOption, NowOption, OutputFormat, print_rows, resolve_now


def status(
    output_format: FormatOption = OutputFormat.table, now: NowOption = None, config: ConfigOption = None
) -> None:
    """Say whether all is well. The exit code is 1 if any check is failing."""
    from ...state.rewind import is_rewound, open_store_at
    from ..health.checks import is_healthy, run_health_checks
    from ..settings import load

    settings = load(config)
    with open_store_at(settings.store, now) as store:
        checks = run_health_checks(store, settings, resolve_now(now))
        if is_rewound(store):
            note = "--now is before the last tick. Ticks, deliveries, feeds and the inbox have no history to check."
            print(note, file=sys.stderr)
    print_rows([check._asdict() for check in checks], output_format)
    raise typer.Exit(0 if is_healthy(checks) else 1)
