"""GRIB and NetCDF files in a directory, read at the weather sites."""

from collections.abc import Iterable, Iterator
from copy import replace
from itertools import groupby
from pathlib import Path

import pandas as pd

from ....models.core.variables import WEATHER_VARIABLES
from ....state.readings import Readings
from ...readers import limits
from ...readers.formats import grids
from ...readers.formats.steps import ModelStep, resample_steps_to_hourly
from ..provider import Provider, Task
from ..readings import select_variables

STEP_RETENTION_HOURS = 7 * 24
"""How long a run's steps are kept after its last file arrived."""


class Grids(Provider):
    """Reads model runs, each of which may arrive as many files, in any order and over several polls.

    The steps of each run are kept in the checkpoints, and resampled to hours again whenever a file adds to them.
    """

    setting_keys = "folder", "read"
    uses_weather_sites = True
    delay_hours = 6
    stale_after_hours = 18

    def recent(self, since: int) -> Iterator[Task]:
        return self.create_file_tasks(self._read_file)

    def _read_file(self, path: Path) -> Readings:
        limits.enforce_limit(path.name, path.stat().st_size, limits.MAX_IN_MEMORY_BYTES, "bytes for this kind of file")
        new_steps, notes = grids.read_model_steps(path.read_bytes(), self.sites, self.feed.read)
        steps = self._merge_with_stored_steps(new_steps)
        readings = select_variables(resample_steps_to_hourly(steps, self.sites), list(WEATHER_VARIABLES))
        available_at = (readings.rows["run"] + pd.Timedelta(hours=self.delay_hours)).clip(upper=self.now)
        return replace(readings, rows=readings.rows.assign(available=available_at), notes=notes)

    def _merge_with_stored_steps(self, new_steps: Iterable[ModelStep]) -> list[ModelStep]:
        """Store `new_steps`, delete expired runs, and return all steps of the runs to which `new_steps` belong."""
        steps = []
        update_hour_by_run = dict(self.checkpoints.get("touched", []))
        for run_hour, new_run_steps in groupby(sorted(new_steps), lambda step: step.run_hour):
            stored_steps = [ModelStep(*fields) for fields in self.checkpoints.get(f"steps {run_hour}", [])]
            run_steps = [*stored_steps, *new_run_steps]
            steps += run_steps
            if not run_steps[-1].is_analysis:  # an analysis needs no other file
                # The first five fields identify a step; a later value replaces an earlier one.
                self.checkpoints[f"steps {run_hour}"] = list({step[:5]: step for step in run_steps}.values())
                update_hour_by_run[run_hour] = self.current_hour

        for run_hour, update_hour in list(update_hour_by_run.items()):
            if update_hour < self.current_hour - STEP_RETENTION_HOURS:
                self.checkpoints[f"steps {run_hour}"] = None
                del update_hour_by_run[run_hour]
        self.checkpoints["touched"] = list(update_hour_by_run.items())
        return steps
