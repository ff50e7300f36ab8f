"""The past days whose weather resembled a forecast day's, with what was measured on them."""

from datetime import date
from typing import NamedTuple

import numpy as np

from ...models.core.daily import compute_valid_daily_means
from ...models.core.quality_control import mask_flagged_values
from ...models.hours import to_date, to_day_start_hour
from ...models.summary import ForecastSummary
from ...state import archive, progress
from ...state.store import Store


class SimilarDay(NamedTuple):
    """`max_means` holds the highest station's daily mean in µg/m³, for each pollutant that was measured."""

    day: date
    max_means: dict[str, float]


def list_similar_days(store: Store, summary: ForecastSummary, day_index: int) -> list[SimilarDay]:
    """Return the days that correspond to `day_index` in the closest analogues and have readings, the closest first."""
    region_progress = progress.load_progress(store, summary.region.name)
    if region_progress is None:
        return []
    region = region_progress.region
    hours_until_noon = int(summary.day_start_hours[day_index]) + 12 - summary.issue_hour
    dates = dict.fromkeys(to_date(hour + hours_until_noon, region.day_offset) for hour in summary.similar_day_hours)
    similar_days = []
    for day in dates:
        start_hour = to_day_start_hour(day, region.day_offset)
        values, flags = archive.load_measurements(store, region, start_hour, start_hour + 24, summary.issue_hour)
        (means,) = compute_valid_daily_means(mask_flagged_values(values, flags)[None])
        for (station_id, variable, _), value in archive.load_daily_values(store, region, day, day).items():
            if variable in region.pollutants:  # an official daily value overrides the mean of the hours
                means[region.station_ids.index(station_id), region.pollutants.index(variable)] = value
        max_means = zip(region.pollutants, np.fmax.reduce(means).tolist(), strict=False)
        if measured := {pollutant: mean for pollutant, mean in max_means if np.isfinite(mean)}:
            similar_days.append(SimilarDay(day, measured))
    return similar_days
