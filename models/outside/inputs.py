"""The outside forecasts that join the blend, on the axes of the region's stations and pollutants."""

import numpy as np

from ..core.horizon import HORIZON_HOURS
from ..core.issue import CleanedIssue
from ..core.outside_input import list_outside_variables
from ..core.quality_control import NWP_LOOKBACK_HOURS, mask_invalid_values

HOUR_COUNT = NWP_LOOKBACK_HOURS + HORIZON_HOURS


def collect_outside_forecasts(issue: CleanedIssue) -> dict[str, np.ndarray]:
    """Return each forecast's newest values in µg/m³ by name, with NaN where it has none.

    Each is `[HOUR_COUNT, station, pollutant]`, from `NWP_LOOKBACK_HOURS` before the issue time.
    """
    return {name: _select_forecast(issue, name) for name in issue.region.blended_forecasts}


def _select_forecast(issue: CleanedIssue, name: str) -> np.ndarray:
    """Return the forecast's hourly values, and its daily means for the hours without one."""
    assert issue.inputs.outside is not None
    region = issue.region
    forecast = np.full((HOUR_COUNT, len(region.stations), len(region.pollutants)), np.nan, np.float32)
    for variable_index, variable in enumerate(list_outside_variables(region)):
        if variable.name != name:
            continue
        values = issue.inputs.outside[:HOUR_COUNT, :, variable_index]
        target = forecast[..., region.pollutants.index(variable.pollutant)]
        np.copyto(target, values, where=np.isnan(target) if variable.is_daily else ~np.isnan(values))
    return mask_invalid_values(forecast, region.pollutants)
