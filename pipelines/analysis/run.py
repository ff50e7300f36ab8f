"""The entry point of the five analyses, for the command line and the Python interface."""

from collections.abc import Callable, Sequence
from copy import replace
from dataclasses import dataclass
from datetime import date, datetime

from ...models.errors import InputError
from ..geography.boundaries import Boundaries
from ..options import format_option
from ..reports.page import ReportPage
from . import analogues, distribution, eof, kramers_moyal, lags
from .inputs import DataSelection, Network, merge_regions, select_data
from .methods import AnalysisMethod


@dataclass(frozen=True)
class _Analysis:
    """How a method is run. One that `uses_weather` is limited to one region; the others may compare any stations."""

    title: str
    default_pollutant: str
    add_sections: Callable[[ReportPage, DataSelection], None]
    uses_weather: bool = False


_ANALYSES: dict[str, _Analysis] = {
    AnalysisMethod.KRAMERS_MOYAL: _Analysis("Drift and diffusion", "no2", kramers_moyal.add_sections),
    AnalysisMethod.EOF: _Analysis("Empirical orthogonal functions", "pm10", eof.add_sections),
    AnalysisMethod.DISTRIBUTION: _Analysis("Distributions and tails", "no2", distribution.add_sections),
    AnalysisMethod.LAGS: _Analysis("Best lags", "no2", lags.add_sections, uses_weather=True),
    AnalysisMethod.ANALOGUES: _Analysis("Fuzzy analogues", "pm10", analogues.add_sections, uses_weather=True),
}


def run_analysis(
    method: str,
    network: Network,
    *,
    pollutant: str | None = "pm10",
    stations: Sequence[str] | str = (),
    start: date | str | None = None,
    end: date | str | None = None,
    boundaries: Boundaries | None = None,
) -> ReportPage:
    """Run one paper's analysis. Nothing is written to the disk.

    Args:
        method: `"km"` (Kramers-Moyal), `"eof"`, `"distribution"`, `"lags"` or `"analogues"`.
        network: The result of `pipelines.network.load`.
        pollutant: The series to analyse. `None` selects the paper's pollutant, or the first measured one without it.
        stations: Station ids, as a sequence or separated by commas. By default every usable station, or the most
            complete one or pair for a method that takes no more.
        start: The first legal day, as a date or `"YYYY-MM-DD"`. By default that of the first reading.
        end: The last legal day, inclusive. By default that of the last reading.
        boundaries: The areas that a map shows.

    Returns:
        The result, with `findings`, `tables` and `figures`.

    Raises:
        InputError: An argument is invalid, or the data are insufficient for the method.
        NotFoundError: A station or the pollutant is not in `network`.
    """
    if method not in _ANALYSES:
        raise InputError(f"There is no analysis {method!r}. Choose from {', '.join(_ANALYSES)}.")
    analysis = _ANALYSES[method]
    if isinstance(stations, str):
        stations = [station_id.strip() for station_id in stations.split(",") if station_id.strip()]
    first_date = _parse_date(start, "start")
    last_date = _parse_date(end, "end")

    if not analysis.uses_weather:
        network = [merge_regions(network)]
    selection = select_data(
        network, stations, pollutant, first_date, last_date, default_pollutant=analysis.default_pollutant
    )
    page = ReportPage(
        f"{analysis.title}: {selection.pollutant_label}",
        " ".join([f"Hourly data from {selection.period_label}.", *selection.notes]),
    )
    page.figure_footnote = selection.format_footnote()
    analysis.add_sections(page, replace(selection, boundaries=boundaries))
    return page


def _parse_date(value: date | str | None, option_name: str) -> date | None:
    if isinstance(value, datetime):
        return value.date()
    if not isinstance(value, str):
        return value
    try:
        return date.fromisoformat(value)
    except ValueError:
        raise InputError(f"{format_option(option_name, value)} is not a date. Write it as YYYY-MM-DD.") from None
