"""The sliding grids of Clean, and the NWP runs that serve each hour."""

import numpy as np

from ..arrivals import write_rows_to_grid

NWP_RETENTION_HOURS = 120
"""Hours of a run that are kept after its arrival."""


def advance_grid(grid: np.ndarray, hours: int, gap: float = np.nan) -> np.ndarray:
    """Return `grid[hour, ...]` moved on by `hours`, with `gap` in the new rows."""
    moved = np.full_like(grid, gap)
    moved[: max(len(grid) - hours, 0)] = grid[hours:]
    return moved


def add_runs(nwp: np.ndarray, runs: np.ndarray, first_hour: int, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Keep the newest runs for each value of `nwp[hour, rank, site, variable]`, in whatever order they arrive."""
    rank_count = nwp.shape[1]
    for run in np.unique(rows["run"]):
        values = write_rows_to_grid(np.full_like(nwp[:, 0], np.nan), first_hour, rows.compress(rows["run"] == run))[
            :, None
        ]
        given = ~np.isnan(values)
        replaced = given & (runs == run)
        nwp = np.concatenate([values, np.where(replaced, np.nan, nwp)], axis=1)
        runs = np.concatenate([np.where(given, run, 0), np.where(replaced, 0, runs)], axis=1)
        if run > runs[:, 1].max() and not replaced.any():  # the usual case, which needs no sorting
            nwp, runs = (np.where(given, part[:, :-1], part[:, 1:]) for part in (nwp, runs))
        else:
            newest = np.argsort(-runs, axis=1, kind="stable")[:, :rank_count]
            nwp, runs = np.take_along_axis(nwp, newest, 1), np.take_along_axis(runs, newest, 1)
    return nwp, runs
