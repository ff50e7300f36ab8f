"""A chemistry model's daily field, from the archive's pollutant forecasts at every location that has a position."""

from collections import defaultdict
from collections.abc import Collection

import numpy as np

from ...models.alerts.assessment import FORECAST_DAYS
from ...models.core.arrivals import build_grid
from ...models.core.numerics import compute_finite_mean
from ...models.core.quality_control import mask_invalid_values
from ...models.spatial.kriging import ChemistryField
from ...state import archive, locations
from ...state.store import Store

MIN_CELL_COUNT = 3
MAX_CELL_COUNT = 1000
MIN_HOURS_PER_DAY = 12


def load_chemistry_fields(
    store: Store, pollutants: Collection[str], today_start_hour: int, issue_hour: int
) -> dict[str, ChemistryField]:
    """Return, by pollutant, the daily means of the runs that had arrived by `issue_hour`."""
    stop_hour = today_start_hour + 24 * len(FORECAST_DAYS)
    pollutants_by_location = defaultdict(list)
    for series in locations.list_series(store):
        if series.is_forecast and series.variable in pollutants and series.last_hour >= issue_hour:
            pollutants_by_location[series.location_id].append(series.variable)
    if len(pollutants_by_location) < MIN_CELL_COUNT:
        return {}

    locations_by_id = locations.load_locations(store)
    variable_numbers = locations.get_variable_numbers(store)
    cells: dict[str, dict[tuple[float, float], np.ndarray]] = defaultdict(dict)
    step = -(-len(pollutants_by_location) // MAX_CELL_COUNT)
    for location_id, names in sorted(pollutants_by_location.items())[::step]:
        location = locations_by_id.get(location_id)
        if location is None or location.latitude is None or location.longitude is None:
            continue
        rows = archive.load_location_rows(store, location_id, True, "hour", today_start_hour, stop_hour - 1)
        rows = rows[rows["seen"] <= issue_hour]
        rows = rows[np.argsort(rows["run"], kind="stable")]
        rows["place"] = 0
        grid = build_grid(rows, today_start_hour, stop_hour, 1, max(variable_numbers.values()) + 1)
        for name in names:
            days = mask_invalid_values(grid[..., variable_numbers[name]], (name,)).reshape(-1, 24)
            means = np.where(np.isfinite(days).sum(axis=1) >= MIN_HOURS_PER_DAY, compute_finite_mean(days, 1), np.nan)
            if np.isfinite(means).any():
                cells[name][location.latitude, location.longitude] = means
    return {
        name: ChemistryField(np.array(list(means_by_point)), np.array(list(means_by_point.values())).T)
        for name, means_by_point in cells.items()
        if len(means_by_point) >= MIN_CELL_COUNT
    }
