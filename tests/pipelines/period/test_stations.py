"""The report's station tables, against pandas."""

import math

import numpy as np
import openpyxl
import pandas as pd
import pytest
from support.service_harness import run_cli

import smogcast
from smogcast.models.errors import InputError, NotFoundError
from smogcast.pipelines.period import report

FORMULA = "=HYPERLINK(<b>1</b>)"
COUNTED_RULES = {
    "eu-pm10-day": ("pm10", "day", 50, 90.4),
    "eu-pm10-day-2030": ("pm10", "day", 45, 95.07),
    "eu-pm25-day-2030": ("pm25", "day", 25, 95.07),
    "eu-no2-day-2030": ("no2", "day", 50, 95.07),
    "eu-no2-hour": ("no2", "hour", 200, 99.79),
    "eu-no2-hour-2030": ("no2", "hour", 200, 99.97),
    "eu-o3-target": ("o3", "8h", 120, 93.15),
}


@pytest.fixture
def without_figures(monkeypatch):
    monkeypatch.setattr(report, "add_pattern_sections", lambda *_: None)


def assert_equals_pandas(page, observations, year):
    """Compare every station's counts, dates, percentiles, means and AOT40 in `page`. The legal day is in UTC+1."""
    limits = page.tables["limits"].set_index(["station", "rule"])
    statistics = page.tables["statistics"].set_index(["station", "pollutant"])
    dates = page.tables["exceedances"].groupby(["station", "rule"])["date"].agg(list)
    aot40 = page.tables["aot40"].set_index(["station", "season"])
    hours = pd.date_range(f"{year - 1}-12-31", f"{year}-12-31 23:00", freq="h")
    for station, rows in observations.groupby("station"):
        table = rows.set_index(rows["time"].dt.tz_convert("+01:00").dt.tz_localize(None)).reindex(hours)
        for rule, (pollutant, period, threshold, percentile) in COUNTED_RULES.items():
            if pollutant not in table or table[pollutant].loc[str(year)].isna().all():
                continue
            means = table[pollutant].rolling(8, min_periods=6).mean() if period == "8h" else table[pollutant]
            days = means.loc[str(year)].resample("D")
            hourly = table[pollutant].loc[str(year)]
            values = {"hour": hourly, "day": days.mean(), "8h": days.max()}[period].round(9)
            valid = values.dropna() if period == "hour" else values[days.count() >= 18]
            above = (valid if period == "day" else values).loc[lambda value, limit=threshold: value >= limit + 0.5]
            row = limits.loc[station, rule]
            assert row["count"] == row["used"] == len(above), (station, rule)
            assert dates.get((station, rule), []) == list(above.index.normalize().unique())
            expected = sorted(valid)[math.floor(percentile * len(valid) / 100 + 0.5) - 1]
            assert (row["percentile"], row["percentile_value"]) == (percentile, pytest.approx(expected, abs=0.0501))
            assert statistics.loc[(station, pollutant), ["mean", "capture", "max_hour"]].tolist() == pytest.approx(
                [hourly.mean(), 100 * hourly.notna().mean(), hourly.max()], abs=0.0501
            )
            if pollutant == "o3":
                daytime = hourly.loc[f"{year}-05" : f"{year}-07"].between_time("08:00", "19:00")
                expected = (daytime - 80).clip(lower=0).sum(min_count=1)
                assert aot40.loc[(station, "vegetation"), "measured"] == pytest.approx(expected, abs=0.51, nan_ok=True)


def simulate_observations(start, end):
    rng = np.random.default_rng(0)
    times = pd.date_range(start, end, freq="h", tz="+01:00", inclusive="left")
    levels = {"pm10": 35, "no2": 95, "o3": 85}
    daily_factors = np.exp(0.4 * np.sin(np.arange(len(times)) / 50))
    columns = {name: level * daily_factors * rng.lognormal(0, 0.15, len(times)) for name, level in levels.items()}
    table = pd.DataFrame(columns).round(1)
    return table.mask(rng.random(table.shape) < 0.07).assign(time=times, station="a")


@pytest.mark.usefixtures("without_figures")
def test_simulated_year_equals_pandas_and_ozone_targets_average_the_years():
    observations = simulate_observations("2022-01-01", "2025-01-01")
    page = smogcast.build_period_report(2024, observations, timezone="Europe/Warsaw")
    assert_equals_pandas(page, observations, 2024)

    ozone = observations.set_index("time")["o3"]
    is_above = ozone.rolling(8, min_periods=6).mean().resample("D").max().round(9) >= 120.5
    daytime = ozone[ozone.index.month.isin([5, 6, 7])].between_time("08:00", "19:00")
    estimates = (daytime - 80).clip(lower=0).groupby(daytime.index.year).mean() * 92 * 12
    targets = page.tables["ozone_targets"]
    assert targets["mean"].tolist() == pytest.approx([is_above.sum() / 3] * 2 + [estimates.mean()], abs=0.06)
    assert targets["years"].tolist() == [3, 3, 3]
    assert targets["outcome"].tolist() == ["exceeded"] * 3


def test_figures_name_the_station_and_the_trend_separates_the_weather_from_emissions():
    times = pd.date_range("2022-01-01", "2025-01-01", freq="h", tz="UTC", inclusive="left")
    rng = np.random.default_rng(0)
    speed = rng.gamma(6, 0.6, len(times) // 24).repeat(24) * np.where(times.year == 2024, 0.6, 1)
    speed *= rng.lognormal(0, 0.1, len(times))
    emissions = 150 * 0.9 ** (np.arange(len(times)) / 8766)
    observations = pd.DataFrame({"time": times, "station": "a", "pm10": emissions / (1 + speed)})
    weather = observations[["time", "station"]].assign(wind_speed=speed, wind_direction=rng.uniform(0, 360, len(times)))
    stations = pd.DataFrame({"station": ["a"], "name": ["Old Town"], "latitude": [50], "longitude": [0]})

    page = smogcast.build_period_report(
        2024, observations, weather=weather, stations=stations, timezone="UTC", alerts={"rule_sets": ["who"]}
    )

    titles = {name: figure.axes[0].get_title() for name, figure in page.figures.items()}
    assert titles == dict.fromkeys(("calendar", "cycles", "polar", "trend"), "PM10 at Old Town (a)")
    slopes = page.tables["trend"].set_index("series")
    assert slopes.loc["adjusted", "high"] < 0 < slopes.loc["measured", "slope"]
    assert any("PM10 guideline: annual mean above 15 µg/m³. In 2024: exceeded" in text for text in page.findings)


@pytest.mark.usefixtures("without_figures")
@pytest.mark.parametrize(("network", "year"), [("wroclaw", 2016), ("utrecht", 2019)])
def test_real_network_equals_pandas(shared, network, year):
    observations = pd.read_parquet(shared / "data" / network / "observations.parquet")
    observations = observations[observations["time"].between(f"{year - 1}-12-25T00Z", f"{year + 1}-01-05T00Z")]
    page = smogcast.build_period_report(year, observations, timezone="Europe/Warsaw")
    # One reading in Utrecht is below the lowest possible value.
    assert_equals_pandas(page, observations.assign(pm10=observations["pm10"].mask(observations["pm10"] < -25)), year)
    if network == "wroclaw":
        limits = page.tables["limits"].set_index(["station", "rule"]).loc["DsWrocWybCon"]
        assert limits.loc["eu-pm10-day", ["count", "unknown_days", "outcome"]].tolist() == [55, 10, "exceeded"]
        assert limits.loc["eu-pm10-year", "mean"] == 36.0


@pytest.mark.usefixtures("without_figures")
def test_month_of_a_store_covers_closed_and_daily_stations_and_keeps_text_as_text(tmp_path):
    (tmp_path / "smogcast.toml").write_text(
        f'timezone = "Europe/Warsaw"\n[stations.a]\nname = "{FORMULA}"\nactive = false\n'
        '[stations.filter]\nname = "{=1+1}"\n'
        '[[exclude]]\nstation = "a"\nfrom = 2024-02-03\nto = 2024-02-03\n'
        "[alerts.rules.eu-pm10-day-2030]\nday_offset = 0\n"
    )
    times = pd.date_range("2024-01-01", "2024-03-05", freq="h", tz="+01:00", inclusive="left", name="time")
    is_high = times.strftime("%m-%d").isin(["01-31", "02-01", "02-03", "02-29", "03-01"])
    hourly = pd.DataFrame({"station": "a", "pm10": np.where(is_high, 60, 30) + times.hour % 2}, times)
    hourly.to_csv(tmp_path / "hourly.csv")
    days = pd.date_range("2024-02-01", periods=3, name="date")
    pd.DataFrame({"station": "filter", "pm10": [50.4, 50.5, 20]}, days).to_csv(tmp_path / "daily.csv")
    run_cli("import", "hourly.csv", "daily.csv", cwd=tmp_path)

    run_cli("period", "2024-02", cwd=tmp_path)

    workbook = openpyxl.load_workbook(tmp_path / "report-2024-02/report.xlsx")
    assert [(cell.value, cell.data_type) for cell in workbook["statistics"]["B"][1:]] == [
        (FORMULA, "s"),
        ("{=1+1}", "s"),
    ]
    assert "<b>" not in (tmp_path / "report-2024-02/index.html").read_text("utf-8")
    tables = pd.read_excel(tmp_path / "report-2024-02/report.xlsx", sheet_name=None, engine="openpyxl")
    limits = tables["limits"].query("rule == 'eu-pm10-day'")
    assert limits[["station", "count", "used", "unknown_days", "outcome"]].to_numpy().tolist() == [
        ["a", 2, 3, 1, "within so far"],
        ["filter", 1, 1, 57, "unknown"],
    ]
    # A rule with its own clock also covers the month's last day.
    assert tables["limits"].query("rule == 'eu-pm10-day-2030'")["count"].tolist() == [2, 2]
    assert tables["exceedances"].query("rule == 'eu-pm10-day'")["date"].dt.day.tolist() == [1, 29, 2]
    assert tables["statistics"][["valid_days", "flagged_hours"]].to_numpy().tolist() == [[28, 24], [3, 0]]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"period": "2024-13"}, InputError, "not a period"),
        ({"period": "2999"}, InputError, "No day of 2999 has ended"),
        ({"period": "2023"}, NotFoundError, "no usable reading in 2023"),
        ({"period": "2024", "station_ids": "aa"}, NotFoundError, "Did you mean a?"),
        ({"period": "2024", "config": "smogcast.toml"}, InputError, "either"),
    ],
)
def test_invalid_request_names_its_cause(arguments, error, message):
    with pytest.raises(error, match=message):
        smogcast.build_period_report(observations=simulate_observations("2024-03-01", "2024-03-04"), **arguments)
