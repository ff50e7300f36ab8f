"""Remove from a training history what the checks rejected while it was replayed."""

from copy import replace

import numpy as np

from ..core.history import History
from ..core.weather_input.faults import Cause, RejectedRun, WeatherReport


class RejectionLog:
    """Collects the reports of successive issues. The latest report on a measurement is the one that counts."""

    def __init__(self) -> None:
        self.rejected_runs: list[RejectedRun] = []
        self.measured_masks: dict[int, np.ndarray] = {}

    def add_report(self, hour: int, report: WeatherReport) -> None:
        """Record the `report` of the issue at `hour`."""
        self.rejected_runs += report.rejected_runs
        if report.measured_causes is None:
            return
        is_rejected = report.measured_causes != Cause.NONE
        first_hour = hour - len(is_rejected)
        for stale_hour in self.measured_masks.keys() & range(first_hour, hour):
            del self.measured_masks[stale_hour]
        for index in np.flatnonzero(is_rejected.any(axis=(1, 2))).tolist():
            self.measured_masks[first_hour + index] = is_rejected[index].copy()

    def filter_history(self, history: History) -> History:
        """Return `history` without the rejected measurements and NWP rows."""
        weather = history.weather.copy()
        for hour, mask in self.measured_masks.items():
            if history.start_hour <= hour < history.stop_hour:
                weather[hour - history.start_hour, mask] = np.nan
        arrival_hours = np.ascontiguousarray(history.nwp["seen"])
        is_kept = np.ones(len(history.nwp), bool)
        for arrival_hour, run, mask in self.rejected_runs:
            batch = slice(*np.searchsorted(arrival_hours, [arrival_hour, arrival_hour + 1]))
            rows = history.nwp[batch]
            is_kept[batch] &= ~((rows["run"] == run) & mask[rows["place"], rows["variable"]])
        return replace(history, weather=weather, nwp=history.nwp.compress(is_kept))
