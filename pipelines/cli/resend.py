"""`smogcast resend`."""

from ...models.errors import ConfigurationError
from .common import ConfigOption, resolve_now, show_progress


def resend(config: ConfigOption = None) -> None:
    """Rebuild InfluxDB: write everything in the store to it again."""
    from ...state.influx.history import resend_history
    from ...state.influx.writer import InfluxConnection
    from ...state.store import Store
    from ..settings import load

    settings = load(config)
    now = resolve_now(None).timestamp()
    if not settings.influx:
        raise ConfigurationError("No InfluxDB is set. Add an [influx] table to the settings.")
    with (
        Store.existing(settings.store) as store,
        InfluxConnection(settings.influx) as influx,
        show_progress() as report_progress,
    ):
        entry_count = resend_history(store, influx, now, report_progress)
    print(f"Sent {entry_count:,} entries to {settings.influx.database}.")
