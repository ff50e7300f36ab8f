"""The five analyses of docs/methods.md. Each returns a report with `tables`, `figures` and `findings`.

Each takes `observations`, and as keywords `weather`, `nwp`, `stations`, `sites`, `pollutant`, `station_ids`, `start`,
`end` and any setting.
"""

from collections.abc import Sequence
from typing import Any

from ...models.core.variables import POLLUTANTS
from .. import network
from ..analysis.run import run_analysis
from ..geography.loading import load_boundaries
from ..options import use_option_formatter
from ..reports.data_notes import add_data_notes
from ..reports.page import ReportPage
from .inputs import DateLike, Tables, build_settings, format_selection_option, list_sources, parse_date


def analyze_kramers_moyal(observations: Tables, **options: Any) -> ReportPage:
    """Estimate the drift and diffusion of one station or a pair."""
    return _analyze("km", observations, **options)


def analyze_eof(observations: Tables, **options: Any) -> ReportPage:
    """Find the patterns in which the stations vary together."""
    return _analyze("eof", observations, **options)


def analyze_distribution(observations: Tables, **options: Any) -> ReportPage:
    """Fit q-Gamma distributions, return levels and the decay of the autocorrelation."""
    return _analyze("distribution", observations, **options)


def analyze_lags(observations: Tables, **options: Any) -> ReportPage:
    """Find the lag at which each weather variable best explains a pollutant. Needs `weather`."""
    return _analyze("lags", observations, **options)


def analyze_analogues(observations: Tables, **options: Any) -> ReportPage:
    """Forecast past bulletins again from the days with similar weather. Needs `weather`."""
    return _analyze("analogues", observations, **options)


def _analyze(
    method: Any,
    observations: Tables,
    *,
    weather: Tables | None = None,
    nwp: Tables | None = None,
    stations: Tables | None = None,
    sites: Tables | None = None,
    pollutant: str | None = None,
    station_ids: str | Sequence[str] = (),
    start: DateLike | None = None,
    end: DateLike | None = None,
    **settings: Any,
) -> ReportPage:
    first_date = parse_date("start", start)
    last_date = parse_date("end", end)
    sources = list_sources(stations=stations, sites=sites, observations=observations, weather=weather, nwp=nwp)
    notes: list[str] = []
    # An analysis takes any pollutant, not only those that are forecast.
    validated_settings = build_settings(settings | {"pollutants": tuple(POLLUTANTS)})
    regions = network.load(sources, validated_settings, notes.append)
    boundaries = load_boundaries(validated_settings) if method == "eof" else None
    selected_ids = station_ids.split(",") if isinstance(station_ids, str) else list(station_ids)
    with use_option_formatter(format_selection_option):
        page = run_analysis(
            method,
            regions,
            pollutant=pollutant,
            stations=selected_ids,
            start=first_date,
            end=last_date,
            boundaries=boundaries,
        )
    add_data_notes(page, notes)
    return page
