"""The distribution analysis: q-Gamma fits, return levels and the decay of the autocorrelation."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd

from ...models.errors import InputError, SmogcastError
from ...models.qgamma import memory
from ...models.qgamma.goodness import (
    LEAST_SQUARES_FIT_NAME,
    LIKELIHOOD_FIT_NAME,
    MAX_CDF_DISTANCE,
    MAX_TAIL_RELATIVE_ERROR,
    MIN_RELIABLE_EXCEEDANCE_COUNT,
    Comparison,
    compare,
)
from ..reports.page import ReportPage
from . import distribution_figures as figures
from .distribution_figures import MAX_PLOTTED_STATIONS, RETURN_PERIOD_HOURS, TIME_OF_DAY_LABELS
from .inputs import DataSelection, format_variable_label


def add_sections(page: ReportPage, selection: DataSelection) -> None:
    """Add the analysis of "Superstatistical Analysis of PDFs and autocorrelation functions..." to `page`."""
    all_series = dict(zip(selection.station_ids, selection.values.T, strict=True))
    fits, exclusion_notes = _fit_stations(selection, all_series)
    series = {station_id: all_series[station_id] for station_id in fits}
    station_types = {station_id: _get_station_type(selection, station_id) for station_id in fits}
    plotted_fits = dict(list(fits.items())[:MAX_PLOTTED_STATIONS])

    for note in exclusion_notes:
        page.add_paragraph(note)
    page.add_heading("The series")
    figures.plot_series(page, selection, {station_id: series[station_id] for station_id in plotted_fits})
    _add_density_section(page, selection, fits, plotted_fits)
    _add_parameters(page, selection, fits, station_types)
    _add_return_level_section(page, selection, fits, plotted_fits)
    _add_autocorrelation_section(page, selection, series, station_types)


def _fit_stations(selection: DataSelection, series: dict[str, np.ndarray]) -> tuple[dict[str, Comparison], list[str]]:
    """Return the fits by station, and a note on each station that cannot be fitted.

    Raises:
        InputError: A requested station, or every station, cannot be fitted.
    """
    fits = {}
    exclusion_notes = []
    for station_id, values in series.items():
        try:
            fits[station_id] = compare(values)
        except SmogcastError as error:
            all_failed = not fits and station_id == selection.station_ids[-1]
            if selection.has_explicit_stations or all_failed:
                raise InputError(f"{selection.pollutant_label} at {station_id}: {error}") from None
            exclusion_notes.append(f"{station_id} is left out. {error}")
    return fits, exclusion_notes


def _add_density_section(
    page: ReportPage, selection: DataSelection, fits: dict[str, Comparison], plotted_fits: dict[str, Comparison]
) -> None:
    page.add_heading("The distribution")
    page.add_paragraph(
        "The q-Gamma density is proportional to x^(α−1) [1 + (q−1) λ x]^(−1/(q−1)). At q = 1 it is a gamma; the "
        "larger q, the heavier its tail. Linear axes show the bulk, log-linear ones turn exponential decay into a "
        "line, and log-log ones a power law."
    )
    excluded_count = sum(fit.excluded_count for fit in fits.values())
    if excluded_count:
        page.add_paragraph(
            "Readings of zero or less are left out, because these distributions cannot take them: "
            f"{excluded_count:,} in all."
        )
    figures.plot_densities(page, selection, plotted_fits)
    rows = [
        {"station": station_id, "law": name, **goodness._asdict()}
        for station_id, fit in fits.items()
        for name, goodness in fit.goodness.items()
    ]
    page.add_table(
        "goodness",
        "Smaller is better, except for the log-likelihood. ssr sums the squared residuals of the histogram's counts; "
        "distance is the largest gap between the fitted and observed shares of hours below a level. Neighbouring hours "
        "are not independent, so use these to rank distributions, not as tests.",
        rows,
        max_displayed_rows=sum(len(fit.distributions) for fit in plotted_fits.values()),
    )

    verdict_counts = Counter(fit.verdict.partition(":")[0] for fit in fits.values())
    q_range = _format_range([fit.qgamma.q for fit in fits.values()], ".2f")
    page.add_finding(
        f"The q-Gamma's fit is {_format_station_counts(verdict_counts)}. Its q is {q_range}, where 1 is an "
        "exponential tail."
    )
    multimodal_ids = [station_id for station_id, fit in fits.items() if fit.peak_count > 1]
    if multimodal_ids:
        page.add_finding(
            f"{selection.pollutant_label} has more than one peak at {', '.join(multimodal_ids)}. No q-Gamma can "
            "follow that: do not rely on the parameters or return levels there."
        )
    best_counts = Counter(_find_best_distribution(fit) for fit in fits.values())
    likelihood_better_count = sum(
        fit.goodness[LIKELIHOOD_FIT_NAME].anderson_darling <= fit.goodness[LEAST_SQUARES_FIT_NAME].anderson_darling
        for fit in fits.values()
    )
    page.add_finding(
        f"By BIC the best distribution is the {_format_station_counts(best_counts)}. By Anderson-Darling, "
        f"likelihood fits the q-Gamma better than least squares at {likelihood_better_count} of {len(fits)}."
    )


def _add_parameters(
    page: ReportPage, selection: DataSelection, fits: dict[str, Comparison], station_types: dict[str, str]
) -> None:
    figures.plot_parameters(page, selection.unit, fits, station_types)
    rows = [
        {
            "station": station_id,
            "type": station_types[station_id],
            "hours": len(fit.values),
            "fit": fit.verdict,
            "best_law": _find_best_distribution(fit),
            **fit.qgamma._asdict(),
            **{f"{name}_ssr": value for name, value in fit.distributions[LEAST_SQUARES_FIT_NAME]._asdict().items()},
        }
        for station_id, fit in fits.items()
    ]
    caption = (
        "The parameters by likelihood and by least squares (_ssr); rate is λ. A fit is poor when its distance is "
        f"above {MAX_CDF_DISTANCE} and more than chance explains. It is poor in the tail when a level that 100 "
        f"hours or fewer exceed is {MAX_TAIL_RELATIVE_ERROR:.0%} off beyond chance, and "
        "unconfirmed when the record is too short to tell."
    )
    page.add_table("parameters", caption, rows)

    medians = []
    for station_type in figures.MARKER_BY_STATION_TYPE:
        q_values = [fit.qgamma.q for station_id, fit in fits.items() if station_types[station_id] == station_type]
        if q_values:
            medians.append(f"{np.median(q_values):.2f} at {station_type} sites")
    if len(medians) > 1:
        page.add_finding(f"The median q is {', '.join(medians)}.")


def _add_return_level_section(
    page: ReportPage, selection: DataSelection, fits: dict[str, Comparison], plotted_fits: dict[str, Comparison]
) -> None:
    page.add_heading("Return levels")
    page.add_paragraph(
        "A return level is exceeded in one hour per period, on average. High hours come in episodes, so they are "
        "met less often than that and several at a time. The bulk decides the fit: where the points leave the line, "
        "as with fireworks or dust, trust the points. The fit's interval assumes that the q-Gamma is right, so it "
        "says nothing where the fit is not good."
    )
    figures.plot_return_levels(page, selection, plotted_fits)
    table = pd.concat([_tabulate_return_levels(station_id, fit) for station_id, fit in fits.items()])
    caption = (
        f"Return levels of {format_variable_label(selection.pollutant)}, with 95% intervals. None is observed for a "
        f"period longer than the record, and its interval needs {MIN_RELIABLE_EXCEEDANCE_COUNT} periods."
    )
    page.add_table("return_levels", caption, table, max_displayed_rows=len(plotted_fits) * len(RETURN_PERIOD_HOURS))

    row = table.loc[table["period"] == "year"].iloc[0]
    observation = "is shorter than that" if np.isnan(row["observed"]) else f"gives {_format_level(row, 'observed')}"
    finding = (
        f"At {selection.get_station(row['station']).label} the fitted level of one hour a year is "
        f"{_format_level(row, 'fitted')} {selection.unit}; the record {observation}."
    )
    if row["fit"] != "good":
        finding += f" The fit is {row['fit'].partition(':')[0]} there, so do not rely on it."
    page.add_finding(finding)


def _tabulate_return_levels(station_id: str, fit: Comparison) -> pd.DataFrame:
    period_hours = list(RETURN_PERIOD_HOURS.values())
    columns = {"station": station_id, "period": list(RETURN_PERIOD_HOURS)}
    intervals = fit.compute_fitted_intervals(period_hours), fit.compute_observed_intervals(period_hours)
    for name, level, (low, high) in zip(
        ("fitted", "observed"), fit.return_levels(period_hours), intervals, strict=True
    ):
        columns |= {name: level, f"{name}_low": low, f"{name}_high": high}
    return pd.DataFrame(columns).assign(fit=fit.verdict)


def _format_level(row: pd.Series, name: str) -> str:
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return f"{row[name]:,.0f}" + ("" if np.isnan(low) else f" ({low:,.0f} to {high:,.0f})")


def _add_autocorrelation_section(
    page: ReportPage, selection: DataSelection, series: dict[str, np.ndarray], station_types: dict[str, str]
) -> None:
    hours_of_day = selection.local_hours % 24
    correlations = {station_id: memory.by_time_of_day(values, hours_of_day) for station_id, values in series.items()}
    decays = _fit_decays(correlations)
    page.add_heading("How long anomalies last")
    if not decays["all"]:
        page.add_paragraph(
            f"No station has the {memory.MIN_PAIR_COUNT} pairs of nearby hours that an autocorrelation needs."
        )
        return
    page.add_paragraph(
        "The autocorrelation, after the mean daily cycle is removed, is fitted by [1 + (q−1) λ t]^(−1/(q−1)). Above "
        "q = 1 it fades more slowly than an exponential, and below it faster. A pair of hours counts as daytime when "
        f"its first lies between {memory.DAYTIME_HOURS.start:02}:00 and {memory.DAYTIME_HOURS.stop}:00, "
        f"{selection.timezone_label}."
    )
    raw_correlations = {
        station_id: memory.compute_autocorrelation(series[station_id])
        for station_id in list(decays["all"])[:MAX_PLOTTED_STATIONS]
    }
    figures.plot_autocorrelations(page, selection, raw_correlations, correlations, decays)
    figures.plot_decay_parameters(page, decays, station_types)
    rows = [
        {
            "station": station_id,
            "type": station_types[station_id],
            "hours": time_of_day,
            **decay._asdict(),
            "half_life": decay.half_life,
            "misfit": decay.compute_rmse(correlations[station_id][time_of_day]),
        }
        for station_id in series
        for time_of_day in TIME_OF_DAY_LABELS
        if (decay := decays[time_of_day].get(station_id))
    ]
    caption = "rate is λ, per hour; half_life is the fitted lag at a correlation of 0.5; misfit is the RMS residual."
    page.add_table("decay", caption, rows, max_displayed_rows=MAX_PLOTTED_STATIONS * len(TIME_OF_DAY_LABELS))

    overall_decays = decays["all"].values()
    half_life_range = _format_range([decay.half_life for decay in overall_decays], ".1f")
    q_range = _format_range([decay.q for decay in overall_decays], ".2f")
    page.add_finding(
        f"Anomalies lose half their correlation in {half_life_range} hours. The decay's q is {q_range}, where more "
        "than 1 is slower than exponential."
    )
    poor_fit_count = sum(row["misfit"] > memory.MAX_DECAY_RMSE for row in rows if row["hours"] == "all")
    if poor_fit_count:
        page.add_finding(
            f"The q-exponential follows the autocorrelation poorly at {poor_fit_count} of {len(overall_decays)}."
        )
    if decays["day"] and decays["night"]:
        day_q = np.median([decay.q for decay in decays["day"].values()])
        night_q = np.median([decay.q for decay in decays["night"].values()])
        page.add_finding(f"The decay's median q is {day_q:.2f} from daytime hours and {night_q:.2f} from night hours.")


def _fit_decays(correlations: dict[str, dict[str, np.ndarray]]) -> figures.DecayFits:
    """Fit each autocorrelation in `correlations[station_id][time_of_day]` that has enough lags."""
    decays: figures.DecayFits = {time_of_day: {} for time_of_day in TIME_OF_DAY_LABELS}
    for station_id, station_correlations in correlations.items():
        for time_of_day, correlation in station_correlations.items():
            with suppress(SmogcastError):
                decays[time_of_day][station_id] = memory.fit_decay(correlation)
    return decays


def _get_station_type(selection: DataSelection, station_id: str) -> str:
    station_type = selection.get_station(station_id).type
    return station_type if station_type in figures.MARKER_BY_STATION_TYPE else "unknown"


def _find_best_distribution(fit: Comparison) -> str:
    """Return the name of the distribution with the lowest BIC, without its fitting method."""
    return min(fit.goodness, key=lambda name: fit.goodness[name].bic).partition(",")[0]


def _format_station_counts(counts: Counter[str]) -> str:
    return ", ".join(
        f"{name} at {count} {'station' if count == 1 else 'stations'}" for name, count in counts.most_common()
    )


def _format_range(values: list[float], format_spec: str) -> str:
    low = format(min(values), format_spec)
    high = format(max(values), format_spec)
    return low if low == high else f"{low} to {high}"
