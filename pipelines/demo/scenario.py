"""The demo: the real service, fed through its inbox, runs through one smog episode and forecasts the next."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

import pandas as pd

from ...models.errors import ConflictError
from ...state import forecasts
from ...state.store import Store
from .. import accounts, settings
from ..actions.bulletins import sign_bulletin
from ..actions.context import ActionContext
from ..alerts.open_alerts import tabulate_alerts
from ..beam.engine import LocalEngine
from ..bulletins.draft import build_draft
from ..bulletins.guidance import load_guidance
from ..bulletins.results import update_results
from ..drop_directory import SAMPLING_SECONDS
from ..outlook import Outlook
from ..service.tick import Service
from ..text import format_concentration, format_probability
from .town import SimulatedTown, build_districts, simulate_town

DEMO_USER = "demo"
HISTORY_DAYS = 120
DEMO_DAYS = 6
TICK_INTERVAL_HOURS = 3
STAGNATION_PERIODS = (
    *((-24 * days_ago - 7, -24 * days_ago + 50) for days_ago in (90, 61, 43, 20)),
    (-4 * 24 - 8, -2 * 24 + 2),
    (14, 3 * 24),
)
"""Start and stop, in hours from the start of today: four to train on, one in the demo's week, and one to come."""
DEMO_MAP_TOML = """\
[places.School]
latitude = 50.075
longitude = 19.905

[map]
boundaries = "districts.geojson"

"""
DEMO_SETTINGS_TOML = f"""\
# Smogville is simulated. Its files are in inbox/done.
timezone = "UTC"

{DEMO_MAP_TOML}\
[alerts]
exercise = true
"""


def write_inbox_files(town: SimulatedTown, inbox: Path, after: pd.Timestamp | None, until: pd.Timestamp) -> None:
    """Write the rows that arrived in `(after, until]` to `inbox`. With `after=None`, write the stations too."""
    inbox.mkdir(parents=True, exist_ok=True)
    tables = town.select_arrivals(after, until)
    if after is None:
        tables["stations"] = town.stations
    for name, table in tables.items():
        if len(table):
            path = inbox / f"{name}-{until:%Y%m%dT%H}.csv"
            table.to_csv(path, index=False, date_format="%Y-%m-%dT%H:%MZ")
            # The file is complete, so the tick need not wait to see whether it still grows.
            modified_at = path.stat().st_mtime - SAMPLING_SECONDS
            os.utime(path, (modified_at, modified_at))


def run_demo(directory: Path, now: datetime, report_progress: Callable[[str, int, int], None]) -> Iterator[str]:
    """Run the service in `directory` over the `DEMO_DAYS` before `now`. Yield a line for each bulletin and alert.

    Raises:
        ConflictError: `directory` is neither empty nor that of an earlier demo.
    """
    _prepare_directory(directory)
    settings_path = directory / settings.SETTINGS_FILE_NAME
    settings_path.write_text(DEMO_SETTINGS_TOML, encoding="utf-8")
    (directory / "districts.geojson").write_text(json.dumps(build_districts()), encoding="utf-8")
    service = Service(settings.load(settings_path), LocalEngine(), report_progress)
    end = pd.Timestamp(now).floor("h")
    town = simulate_town(end, HISTORY_DAYS, STAGNATION_PERIODS)
    start = end.floor("D") - pd.Timedelta(days=DEMO_DAYS)
    tick_times = pd.date_range(start, end, freq=f"{TICK_INTERVAL_HOURS}h").union([end])
    yield f"Smogville is a simulated town with {len(town.stations)} stations. Training on its last four months."

    reported_alert_count = 0
    previous_tick_time = None
    for tick_index, tick_time in enumerate(tick_times):
        report_progress("Simulating the week", tick_index, len(tick_times))
        write_inbox_files(town, service.settings.inbox, previous_tick_time, tick_time)
        service.run_tick(tick_time)
        with Store(service.settings.store) as store:
            summaries = forecasts.load_latest_forecasts(store)
            alert_rows = tabulate_alerts(store, tick_time, include_closed=True)
        if summaries[0].region.is_bulletin_hour(summaries[0].issue_hour):
            yield f"{tick_time:%a %H:%M}  guidance  {_describe_highest_risk(Outlook(summaries, tick_time))}"
        if summaries[0].region.is_bulletin_hour(summaries[0].issue_hour) and tick_time < end.floor("D"):
            _sign_guidance(service.settings, tick_time)
        for row in alert_rows[reported_alert_count:]:
            yield f"{tick_time:%a %H:%M}  {row['action'].upper():8}  {row['label']}"
        reported_alert_count = len(alert_rows)
        previous_tick_time = tick_time
        if tick_time.hour == 0 or tick_time == end:
            # Not the whole schedule, whose reminders would be logged for a forecaster who is not there yet.
            with Store(service.settings.store) as store:
                update_results(store, service.settings, tick_time)
    with Store(service.settings.store) as store:
        accounts.add_user(store, DEMO_USER, "forecaster", None, DEMO_USER, now)


def _sign_guidance(demo_settings: settings.Settings, now: datetime) -> None:
    """Sign the day's guidance unchanged, so that the demo has past bulletins. Today's is left to the user."""
    with Store(demo_settings.store) as store:
        guidance = load_guidance(store, demo_settings, now)
        fingerprint = build_draft(store, demo_settings, guidance, now).fingerprint
        sign_bulletin(ActionContext(store, demo_settings, now), guidance, DEMO_USER, fingerprint)


def _describe_highest_risk(outlook: Outlook) -> str:
    row = outlook.daily_rows(1)[0]
    return (
        f"tomorrow's PM10 is {format_concentration(row['mean'])} at {row['name']}, "
        f"chance above {row['threshold']:g}: {format_probability(row['chance'])}"
    )


def _prepare_directory(directory: Path) -> None:
    """Create `directory`, or delete an earlier demo's inbox and store from it. No other file is deleted."""
    settings_path = directory / settings.SETTINGS_FILE_NAME
    # The demo of 0.1.0 had no map.
    demo_texts = (DEMO_SETTINGS_TOML, DEMO_SETTINGS_TOML.replace(DEMO_MAP_TOML, ""))
    if settings_path.is_file() and settings_path.read_text(encoding="utf-8", errors="replace") in demo_texts:
        for path in [directory / "inbox", *directory.glob("smogcast.db*")]:
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    elif directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise ConflictError(f"{directory} is in use. Name a new or empty directory for the demo.")
    directory.mkdir(parents=True, exist_ok=True)
