"""A simulated town: a box model for each district, with traffic and heating as sources, and wind and rain as sinks.

It shares no code with the forecasters.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

STATIONS = pd.DataFrame(
    [
        ("market", "Market Square", 50.061, 19.937, "background", "Smogville", 1.0, 1.1),
        ("ring", "Ring Road", 50.048, 19.962, "traffic", "Smogville", 2.3, 1.0),
        ("works", "Old Works", 50.083, 20.021, "background", "Smogville", 0.8, 1.3),
        ("park", "Hill Park", 50.021, 19.871, "background", "Smogville", 0.45, 0.7),
    ],
    columns=["station", "name", "latitude", "longitude", "type", "zone", "traffic", "heating"],
)
"""`traffic` and `heating` scale the district's emissions."""
DISTRICT_OUTLINES = {
    "Hillside": [(19.85, 50.0), (19.92, 50.005), (19.91, 50.05), (19.84, 50.045)],
    "Riverside": [(19.92, 50.005), (20.0, 50.02), (19.98, 50.055), (19.91, 50.05)],
    "Centre": [(19.84, 50.045), (19.91, 50.05), (19.98, 50.055), (19.96, 50.1), (19.88, 50.09)],
    "East End": [(20.0, 50.02), (20.05, 50.06), (20.04, 50.1), (19.96, 50.1), (19.98, 50.055)],
    "Smogville": [
        *[(19.85, 50.0), (19.92, 50.005), (20.0, 50.02), (20.05, 50.06)],
        *[(20.04, 50.1), (19.96, 50.1), (19.88, 50.09), (19.84, 50.045)],
    ],
}
"""Longitudes and latitudes of four districts, and of the zone that they make up."""
WEATHER_SITE_ID = "airfield"
NWP_INTERVAL_HOURS = 12
NWP_DELAY_HOURS = 4
NWP_HORIZON_HOURS = 96
BOX_LENGTH_METRES = 60_000
MISSING_READING_PROBABILITY = 0.01
NOISE_BURN_IN_HOURS = 500


@dataclass(frozen=True)
class SimulatedTown:
    """Tidy tables in smogcast's names and units, with times in UTC."""

    stations: pd.DataFrame
    readings: pd.DataFrame
    weather: pd.DataFrame
    nwp: pd.DataFrame

    def select_arrivals(self, after: pd.Timestamp | None, until: pd.Timestamp) -> dict[str, pd.DataFrame]:
        """Return the rows of each table that arrived in `(after, until]`. A measurement arrives when its hour ends."""
        one_hour = pd.Timedelta(hours=1)
        arrival_times = {
            "readings": self.readings["time"] + one_hour,
            "weather": self.weather["time"] + one_hour,
            "nwp": self.nwp["available"],
        }
        after = after or pd.Timestamp(0, tz="UTC")
        return {name: getattr(self, name)[(times > after) & (times <= until)] for name, times in arrival_times.items()}


def build_districts() -> dict[str, object]:
    """Return the town's boundaries as GeoJSON."""
    features = [
        {
            "type": "Feature",
            "properties": {"name": name},
            "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
        }
        for name, ring in DISTRICT_OUTLINES.items()
    ]
    return {"type": "FeatureCollection", "features": features}


def simulate_town(
    end: pd.Timestamp, days: int, stagnation_periods: tuple[tuple[int, int], ...] = (), seed: int = 1
) -> SimulatedTown:
    """Simulate `days` of winter before the hour `end`, with NWP runs that reach beyond it.

    Args:
        stagnation_periods: The start and stop of each period of cold, still air, in hours from the start of the day
            of `end`. Milder ones also occur at random.
    """
    rng = np.random.default_rng(seed)
    times = pd.date_range(end.floor("D") - pd.Timedelta(days=days), periods=24 * (days + 6), freq="h")
    stagnation_indices = [(24 * days + start, 24 * days + stop) for start, stop in stagnation_periods]
    weather = _simulate_weather(times, stagnation_indices, rng)
    readings = pd.concat(_simulate_readings(weather, station, rng) for _, station in STATIONS.iterrows())
    is_reported = rng.random(len(readings)) > MISSING_READING_PROBABILITY
    readings = readings[(readings["time"] < end) & is_reported]
    nwp = pd.concat(
        _simulate_nwp_run(weather[start:][:NWP_HORIZON_HOURS], rng)
        for start in range(0, len(times), NWP_INTERVAL_HOURS)
    )
    return SimulatedTown(
        stations=STATIONS.drop(columns=["traffic", "heating"]),
        readings=readings.sort_values(["time", "station"], ignore_index=True).round({"pm10": 1, "no2": 1}),
        weather=_round_table(weather[weather["time"] < end].drop(columns="boundary_layer_height")),
        nwp=_round_table(nwp[nwp["available"] <= end]),
    )


def _sample_red_noise(rng: np.random.Generator, hour_count: int, correlation_hours: float) -> np.ndarray:
    """Sample a Gaussian AR(1) process with unit variance and an e-folding time of `correlation_hours`."""
    autocorrelation = np.exp(-1 / correlation_hours)
    innovations = rng.standard_normal(hour_count + NOISE_BURN_IN_HOURS)
    noise = lfilter([np.sqrt(1 - autocorrelation**2)], [1, -autocorrelation], innovations)
    return np.asarray(noise)[NOISE_BURN_IN_HOURS:]


def _simulate_weather(
    times: pd.DatetimeIndex, stagnation_indices: list[tuple[int, int]], rng: np.random.Generator
) -> pd.DataFrame:
    """Derive hourly weather from a latent stagnation index and the daily cycle of insolation."""
    hour_count = len(times)
    hours = np.arange(hour_count)
    stagnation = np.convolve(_sample_red_noise(rng, hour_count, 40), np.ones(9) / 9, "same")
    # Ventilated days around each period make it a distinct episode.
    for start, stop in stagnation_indices:
        stagnation[start - 60 : stop + 72] = -0.7
    for start, stop in stagnation_indices:
        stagnation += 1.6 * (np.tanh((hours - start) / 3) - np.tanh((hours - stop) / 3))
    hour_of_day = hours % 24
    insolation = np.where(hour_of_day > 7, np.maximum(np.sin((hour_of_day - 7) / 10 * np.pi), 0), 0)
    wind_speed = 3.2 * np.exp(-0.5 * stagnation + 0.12 * _sample_red_noise(rng, hour_count, 3) + 0.25 * insolation)
    return pd.DataFrame(
        {
            "time": times,
            "site": WEATHER_SITE_ID,
            "temperature": 3 - 3.5 * stagnation + 4 * insolation + 1.5 * _sample_red_noise(rng, hour_count, 30),
            "wind_speed": wind_speed,
            "wind_direction": (250 - 60 * stagnation + 35 * _sample_red_noise(rng, hour_count, 12)) % 360,
            "precipitation": np.maximum(_sample_red_noise(rng, hour_count, 5) - 0.8 * stagnation - 1.6, 0),
            "boundary_layer_height": 70 + 70 * wind_speed + 450 * insolation * np.exp(-0.3 * stagnation),
        }
    )


def _simulate_readings(weather: pd.DataFrame, station: pd.Series, rng: np.random.Generator) -> pd.DataFrame:
    """Integrate the box model of the station's district, and add measurement noise."""
    hour_count = len(weather)
    hour_of_day = weather["time"].dt.hour.to_numpy()
    rush_hour_peaks = np.exp(-(((hour_of_day - 8) / 2) ** 2)) + np.exp(-(((hour_of_day - 17) / 2.5) ** 2))
    weekday_factor = np.where(weather["time"].dt.day_of_week < 5, 1, 0.4)
    daytime_traffic = np.where(hour_of_day > 5, 0.4, 0)
    traffic = station["traffic"] * (0.25 + daytime_traffic + rush_hour_peaks * weekday_factor)
    heating_demand = np.maximum(15 - weather["temperature"], 0) / 12
    heating = station["heating"] * heating_demand * (0.7 + 0.7 * np.exp(-(((hour_of_day - 20) / 3) ** 2)))
    ventilation_rate = weather["wind_speed"] * 3600 / BOX_LENGTH_METRES  # per hour

    readings = {}
    for pollutant, emission, background, loss_rate in (  # in µg/m² per hour, in µg/m³, and per hour
        ("pm10", 800 * heating + 220 * traffic, 14, 0.02 + 0.4 * weather["precipitation"]),
        ("no2", 330 * heating + 3000 * traffic, 9, 0.25),
    ):
        source = emission * np.exp(0.25 * _sample_red_noise(rng, hour_count, 8)) / weather["boundary_layer_height"]
        removal_rate = (ventilation_rate + loss_rate).to_numpy()
        equilibrium = ((source + ventilation_rate * background) / removal_rate).to_numpy()
        concentration = np.full(hour_count, float(background))
        for hour in range(1, hour_count):
            deviation = concentration[hour - 1] - equilibrium[hour]
            concentration[hour] = equilibrium[hour] + deviation * np.exp(-removal_rate[hour])
        gain = 1 + 0.05 * rng.standard_normal(hour_count)
        readings[pollutant] = concentration * gain + rng.standard_normal(hour_count)
    return pd.DataFrame({"time": weather["time"], "station": station["station"], **readings})


def _simulate_nwp_run(weather: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return a run that starts at the first row of `weather`: the true values, with errors that grow with the lead."""
    error_scale = np.linspace(0.5, 1.5, NWP_HORIZON_HOURS)[: len(weather)]
    run_time = weather["time"].iloc[0]

    def sample_error() -> np.ndarray:
        return error_scale * _sample_red_noise(rng, len(weather), 12)

    return weather.assign(
        run=run_time,
        available=run_time + pd.Timedelta(hours=NWP_DELAY_HOURS),
        temperature=weather["temperature"] + 1.3 * sample_error(),
        wind_speed=weather["wind_speed"] * np.exp(0.2 * sample_error()),
        wind_direction=(weather["wind_direction"] + 20 * sample_error()) % 360,
        precipitation=weather["precipitation"] * np.exp(0.5 * sample_error()),
        boundary_layer_height=weather["boundary_layer_height"] * np.exp(0.2 * sample_error()),
    )


def _round_table(table: pd.DataFrame) -> pd.DataFrame:
    """Round the numeric columns to one decimal, and reset the index."""
    return table.round(dict.fromkeys(table.select_dtypes("number"), 1)).reset_index(drop=True)
