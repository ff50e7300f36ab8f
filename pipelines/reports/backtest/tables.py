"""How the backtest's tables look on the page. Their CSV files keep plain names and all digits."""

import pandas as pd

from ....models.core.variables import describe_variable

COLUMN_HEADINGS = {
    "rmse": "RMSE",
    "crps": "CRPS",
    "cover80": "Coverage",
    "pod": "Hit rate",
    "csi": "CSI",
    "mqi90": "MQI90",
    "label": "Rule",
}
COLUMN_DECIMALS = {"bias": 1, "correlation": 2, "cover80": 2, "brier": 3, "pod": 2, "success_ratio": 2, "csi": 2}


def format_table_for_display(table: pd.DataFrame) -> pd.DataFrame:
    table = table.round(COLUMN_DECIMALS).replace(-0.0, 0.0)
    if "pollutant" in table:
        table["pollutant"] = [describe_variable(name).label for name in table["pollutant"]]
    return table.rename(columns=lambda name: COLUMN_HEADINGS.get(name, name.replace("_", " ").capitalize()))
