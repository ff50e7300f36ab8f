"""A station's hourly forecast as a Matplotlib figure."""

import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from ...models.core.variables import describe_variable
from .figures import ReportFigure


def plot_station_forecast(rows: pd.DataFrame) -> Figure:
    """Return a fan chart for each pollutant in `rows`, which are one station's rows of `Forecast.hourly`."""
    groups = rows.groupby("pollutant", sort=False)
    figure = ReportFigure(figsize=(9, 0.6 + 2.6 * len(groups)), layout="constrained")
    figure.suptitle(f"{rows['name'].iloc[0]}, issued {rows['issued'].iloc[0]:%Y-%m-%d %H:%M} UTC", parse_math=False)
    panels = figure.subplots(len(groups), sharex=True, squeeze=False)[:, 0]
    for axes, (pollutant, series) in zip(panels, groups, strict=True):
        axes.fill_between(series["time"], series["q10"], series["q90"], alpha=0.2, color="C0", label="80% range")
        axes.fill_between(series["time"], series["q30"], series["q70"], alpha=0.3, color="C0", label="40% range")
        axes.plot(series["time"], series["mean"], color="C0", label="Mean")
        title = describe_variable(str(pollutant)).label
        if series["estimate"].any():
            title += " (estimate: not measured here)"
        axes.set(title=title, ylabel="µg/m³", ylim=(0, None))
    panels[0].legend(ncols=3)
    locator = AutoDateLocator(tz="UTC")
    panels[-1].xaxis.set_major_locator(locator)
    panels[-1].xaxis.set_major_formatter(ConciseDateFormatter(locator, tz="UTC"))
    panels[-1].set_xlabel("Start of the hour (UTC)")
    return figure
