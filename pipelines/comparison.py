"""The live bulletins against the named outside forecasts in the store."""

import numpy as np

from ..models.core.quality_control import mask_flagged_values
from ..models.core.region import Region
from ..models.verification.comparison import ComparisonAccumulator, ForecastComparison
from ..state import archive, forecasts
from ..state.store import Store
from .local_time import resolve_timezone
from .regions import build_regions
from .settings import Settings


def compare_live_forecasts(store: Store, settings: Settings, hour: int, day_count: int) -> list[ForecastComparison]:
    """Compare the forecasts for the last `day_count` legal days that had ended at `hour`.

    An outside forecast counts by its issue time, so it may be imported afterwards.
    """
    day_offset = resolve_timezone(store, settings).day_offset
    first_day = (hour + day_offset) // 24 - day_count
    start_hour = 24 * first_day - day_offset
    stop_hour = start_hour + 24 * day_count
    accumulator = ComparisonAccumulator(first_day, day_count)
    for region in build_regions(store, settings, save_assignments=False):
        if not region.outside_variables:
            continue
        outside_rows = archive.load_outside_rows(store, region, start_hour, stop_hour)
        observed = mask_flagged_values(*archive.load_measurements(store, region, start_hour, stop_hour))
        issued = _load_next_day_forecasts(store, region, start_hour, stop_hour)
        for index, pollutant in enumerate(region.pollutants):
            accumulator.add_region(region, outside_rows, pollutant, issued[..., index], observed[..., index])
    return accumulator.list_comparisons()


def _load_next_day_forecasts(store: Store, region: Region, start_hour: int, stop_hour: int) -> np.ndarray:
    """Return `[hour, station, pollutant]` the mean in the live bulletin of the day before each hour, or NaN."""
    issued = np.full((stop_hour - start_hour, len(region.stations), len(region.pollutants)), np.nan)
    for issue_hour in forecasts.list_live_bulletin_hours(store, region.name, start_hour - 24):
        first_row = (issue_hour - start_hour) // 24 * 24 + 24
        if first_row >= len(issued):
            break
        bulletin = forecasts.load_forecast(store, region.name, issue_hour)
        assert bulletin
        first_lead = start_hour + first_row - issue_hour
        # The region may have had other stations or pollutants then.
        for old_station_index, old_pollutant_index in bulletin.series_indices:
            station_id = bulletin.region.station_ids[old_station_index]
            pollutant = bulletin.region.pollutants[old_pollutant_index]
            if station_id in region.station_ids and pollutant in region.pollutants:
                series = issued[:, region.station_ids.index(station_id), region.pollutants.index(pollutant)]
                means = bulletin.hourly.mean[:, old_station_index, old_pollutant_index]
                series[first_row : first_row + 24] = means[first_lead : first_lead + 24]
    return issued
