"""The tables `interpolation` and `interpolation_stations`."""

from collections.abc import Sequence

import pandas as pd

from ...models.verification.interpolation import LeftOutCase


def tabulate_interpolation(cases: Sequence[LeftOutCase]) -> dict[str, pd.DataFrame]:
    """Return both tables, or neither without a case within the interpolation's reach."""
    table = pd.DataFrame(cases, columns=LeftOutCase._fields)
    table = table.loc[table["is_known"].astype(bool)]
    if table.empty:
        return {}
    table = table.assign(
        error=table["mean"] - table["observed"],
        cover80=table["observed"].between(table["q10"], table["q90"]),
        **{f"{name}_square": (table[name] - table["observed"]) ** 2 for name in ("mean", "nearest", "own")},
    )
    return {
        "interpolation": _score_groups(table, ["pollutant"]),
        "interpolation_stations": _score_groups(table, ["pollutant", "station"]).drop(columns="stations"),
    }


def _score_groups(table: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    scores = table.groupby(keys, sort=False).agg(
        stations=("station", "nunique"),
        days=("day_start_hour", "nunique"),
        bias=("error", "mean"),
        rmse=("mean_square", "mean"),
        rmse_nearest=("nearest_square", "mean"),
        rmse_own=("own_square", "mean"),
        cover80=("cover80", "mean"),
    )
    scores[["rmse", "rmse_nearest", "rmse_own"]] **= 0.5
    return scores.reset_index()
