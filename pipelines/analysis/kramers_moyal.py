"""The Kramers-Moyal analysis: one station or a pair, modelled as a Langevin process."""

import numpy as np
import pandas as pd

from ...models.core.correlation import compute_lagged_correlation
from ...models.errors import InputError
from ...models.kramers_moyal import checks, periodic
from ...models.kramers_moyal.langevin import Langevin
from ...models.kramers_moyal.moments import ConditionalMoments, Grid, estimate
from ..options import format_option
from ..reports.page import ReportPage
from . import kramers_moyal_figures as figures
from .inputs import DataSelection
from .kramers_moyal_coefficients import add_bivariate_section, add_fit_tables, add_univariate_section
from .kramers_moyal_directions import add_eigendirections_section

MIN_INCREMENTS = 21 * 24
MARKOV_LAG_HOURS = (2, 10)
MAX_LAG_HOURS = 30
"""The longest lag of the conditional moments; long enough to show the daily cycle of the measured series."""
STATE_QUANTILES = (0.15, 0.5, 0.85)
"""The quantiles of the first station at which the conditional moments are shown."""
NEGLIGIBLE_NOISE_SHARE = 0.05
"""Measurement noise up to this share of the variance is not reported."""


def add_sections(page: ReportPage, selection: DataSelection) -> None:
    """Add the analysis of "Searching for optimal variables in real multivariate stochastic data" to `page`."""
    values = selection.values
    local_hours = selection.local_hours
    all_detrended = np.column_stack([periodic.detrend(series, local_hours) for series in values.T])
    station_indices = _select_station_indices(selection, all_detrended)
    station_ids = [selection.station_ids[index] for index in station_indices]
    measured = values[:, station_indices]
    detrended = all_detrended[:, station_indices]
    _check_increments(selection, station_ids, measured, detrended)

    coefficients = estimate(detrended)
    equation = Langevin.fit(coefficients)
    unit = selection.unit
    is_pair = len(station_ids) == 2
    labels = [f"{number}: {selection.get_station(name).label}" for number, name in enumerate(station_ids, 1)]
    page.figure_footnote = selection.format_footnote(f"Station {'; station '.join(labels)}")
    page.add_finding(_describe_stations(station_ids, selection.has_explicit_stations))
    _add_detrending_section(page, selection, station_ids, measured, detrended)
    _add_moments_section(page, unit, station_ids[0], measured, detrended)
    _add_measurement_noise_check(page, station_ids, measured, detrended)
    _add_markov_section(page, unit, station_ids, detrended)
    add_univariate_section(page, unit, station_ids, detrended)
    if is_pair:
        add_bivariate_section(page, unit, detrended, coefficients, equation)
    add_fit_tables(page, unit, detrended, equation)
    _add_noise_section(page, station_ids, detrended, equation)
    if is_pair:
        add_eigendirections_section(page, unit, measured, detrended, coefficients)


def _select_station_indices(selection: DataSelection, detrended: np.ndarray) -> list[int]:
    """Return the columns of `detrended[hour, station]` of the first station and its best correlated partner."""
    station_count = len(selection.station_ids)
    if station_count == 1:
        return [0]
    if selection.has_explicit_stations and station_count > 2:
        raise InputError(f"This analysis takes one station or a pair, not {station_count}. Name two.")
    is_valid = ~np.isnan(detrended)
    overlap_hours = (is_valid[:, 1:] & is_valid[:, :1]).sum(axis=0)
    correlations = np.array([compute_lagged_correlation(detrended[:, 0], other, [0])[0] for other in detrended.T[1:]])
    # The bonus is the whole range of a correlation, so a station with little overlap never outranks the others.
    overlap_bonus = np.where(overlap_hours >= overlap_hours.max() / 2, 2, 0)
    return [0, 1 + int(np.argmax(correlations + overlap_bonus))]


def _check_increments(
    selection: DataSelection, station_ids: list[str], measured: np.ndarray, detrended: np.ndarray
) -> None:
    """Raise `InputError` if the hourly increments are too few, have no variance, or are the same at both stations."""
    increments = np.diff(detrended, axis=0)
    increments = increments[~np.isnan(increments).any(axis=1)]
    selection.require_min_count(
        len(increments), MIN_INCREMENTS, f"pairs of consecutive hours at {' and '.join(station_ids)}"
    )
    if (increments.std(axis=0) < 1e-6 * np.nanstd(measured, axis=0)).any():
        raise InputError(
            f"{selection.pollutant_label} at {' or '.join(station_ids)} only repeats itself. "
            "Choose a series with noise."
        )
    if len(station_ids) == 2 and abs(np.corrcoef(increments.T)[0, 1]) > 0.99999:
        raise InputError(
            f"{' and '.join(station_ids)} are copies of one series. Choose others with {format_option('stations')}."
        )


def _describe_stations(station_ids: list[str], has_explicit_stations: bool) -> str:
    pair_option = format_option("stations", "A,B")
    if len(station_ids) == 1:
        return (
            f"x1 is {station_ids[0]}. With one station this is the one-dimensional analysis; coupling and "
            f"eigendirections need two, as in {pair_option}."
        )
    description = f"x1 is {station_ids[0]} and x2 is {station_ids[1]}"
    if has_explicit_stations:
        return f"{description}."
    return f"{description}: the most complete series and the one most like it. {pair_option} chooses another pair."


def _add_detrending_section(
    page: ReportPage, selection: DataSelection, station_ids: list[str], measured: np.ndarray, detrended: np.ndarray
) -> None:
    smoothing_weeks = periodic.count_smoothing_weeks(measured[:, 0])
    removed_shares = 1 - np.nanvar(detrended, axis=0) / np.nanvar(measured, axis=0)
    variance_loss = periodic.estimate_variance_loss(measured[:, 0], selection.local_hours)

    text = (
        "The measured series y loses its mean 52 weeks, hour by hour, and then the mean day of each fortnight. What is "
        f"left is x. That removes {' and '.join(f'{share:.0%}' for share in removed_shares)} of the variance."
    )
    if smoothing_weeks > 1:
        text += (
            " With fewer than eleven years the 52-week mean would absorb the noise, so each of its values is averaged "
            f"with the same hour of the week over {smoothing_weeks} neighbouring weeks."
        )
    text += f" Each mean also takes some noise with it, which lowers every D2 below by about {variance_loss:.0%}."
    page.add_heading("Detrending")
    page.add_paragraph(text)
    figures.plot_series(page, selection, station_ids, measured, detrended)
    columns = {
        f"{symbol}{number}": series
        for symbol, values in (("y", measured), ("x", detrended))
        for number, series in enumerate(values.T, 1)
    }
    page.add_table(
        "series", f"The series, in {selection.unit}.", {"time": selection.timestamps, **columns}, max_displayed_rows=0
    )


def _add_moments_section(
    page: ReportPage, unit: str, station_id: str, measured: np.ndarray, detrended: np.ndarray
) -> None:
    curves = {
        "measured": _compute_moment_curves(measured, "y"),
        "detrended": _compute_moment_curves(detrended, "x"),
    }
    page.add_heading("Conditional moments")
    page.add_paragraph(
        "M1 is the mean change of the first station over τ hours from a given state, and M2 the mean squared change. "
        "Waves in the measured series are its daily cycle; detrending should leave a smooth approach to a plateau."
    )
    figures.plot_moments(page, unit, station_id, curves)
    tables = [
        pd.DataFrame(
            {
                "series": series_name,
                "state": curve.state_label,
                "tau_hours": curve.lag_hours,
                "m1": curve.first_moment,
                "m2": curve.second_moment,
            }
        )
        for series_name, series_curves in curves.items()
        for curve in series_curves
    ]
    page.add_table("moments", "The curves above.", pd.concat(tables), max_displayed_rows=0)


def _compute_moment_curves(values: np.ndarray, symbol: str) -> list[figures.MomentCurve]:
    """Return the moments of the first station of `values[hour, station]`, from one cell per `STATE_QUANTILES`."""
    lag_hours = range(1, MAX_LAG_HOURS + 1)
    grid = Grid.from_series(values)
    moments_by_lag = [ConditionalMoments.of(values, grid, lag).coefficients for lag in lag_hours]
    # Rows are the first station's bins. Each selected row is represented by its cell with the most increments.
    counts = moments_by_lag[0].increment_count.reshape(grid.bin_count, -1)
    cumulative_shares = counts.sum(axis=1).cumsum() / counts.sum()
    curves = []
    for row in np.unique(np.searchsorted(cumulative_shares, STATE_QUANTILES)):
        cell = np.unravel_index(row * counts.shape[1] + counts[row].argmax(), grid.shape)
        state_label = ", ".join(f"{symbol}{number} = {value:.3g}" for number, value in enumerate(grid.centres[cell], 1))
        first_moment = np.array([moments.drift[cell][0] for moments in moments_by_lag])
        second_moment = np.array([2 * moments.diffusion[cell][0, 0] for moments in moments_by_lag])
        curves.append(figures.MomentCurve(state_label, lag_hours, first_moment, second_moment))
    return curves


def _add_measurement_noise_check(
    page: ReportPage, station_ids: list[str], measured: np.ndarray, detrended: np.ndarray
) -> None:
    measured_shares = [checks.measurement_noise(series) for series in measured.T]
    detrended_shares = [checks.measurement_noise(series) for series in detrended.T]
    page.add_paragraph(
        "Measurement noise adds a constant to M2, so that M/τ diverges as τ shrinks. Its share of the variance is "
        "found by extending the first two hours' decay back to τ = 0. Real changes faster than an hour look the same."
    )
    page.add_table(
        "measurement_noise",
        "The check for measurement noise.",
        {"station": station_ids, "noise share, measured": measured_shares, "noise share, detrended": detrended_shares},
    )
    noisy_stations = [
        f"{share:.0%} at {station_id}"
        for station_id, share in zip(station_ids, detrended_shares, strict=True)
        if share > NEGLIGIBLE_NOISE_SHARE
    ]
    if noisy_stations:
        page.add_finding(
            f"Measurement noise makes up {' and '.join(noisy_stations)} of the detrended variance. It inflates the "
            "first-step estimates, so prefer the slope."
        )
    else:
        page.add_finding(
            f"There is no sign of measurement noise: it is at most {NEGLIGIBLE_NOISE_SHARE:.0%} of the detrended "
            "variance."
        )


def _add_markov_section(page: ReportPage, unit: str, station_ids: list[str], detrended: np.ndarray) -> None:
    tests_by_station = {
        station_id: [checks.markov_test(series, lag) for lag in MARKOV_LAG_HOURS]
        for station_id, series in zip(station_ids, detrended.T, strict=True)
    }
    page.add_heading("The Markov test")
    page.add_paragraph(
        "In a Markov process, knowing an earlier hour adds nothing to knowing the last one, so the solid and dashed "
        "curves coincide. Coarse bins and few values part them a little even then; the partial correlation has no bins."
    )
    for number, (station_id, tests) in enumerate(tests_by_station.items(), 1):
        figures.plot_markov_tests(page, f"markov_x{number}", unit, station_id, tests)
    rows = [
        {
            "station": station_id,
            "earlier hour": test.lag,
            "total variation": test.total_variation,
            "partial correlation": test.partial_correlation,
            "Markov": "yes" if test.is_markov else "no",
        }
        for station_id, tests in tests_by_station.items()
        for test in tests
    ]
    caption = f"A series passes when the partial correlation is within ±{checks.NEGLIGIBLE_CORRELATION}."
    page.add_table("markov", caption, rows)
    failed_ids = [
        station_id for station_id, tests in tests_by_station.items() if not all(test.is_markov for test in tests)
    ]
    if failed_ids:
        page.add_finding(
            f"At {' and '.join(failed_ids)} earlier hours still matter, so a Markov process is only an approximation."
        )
    else:
        page.add_finding("The Markov property holds at a step of one hour.")


def _add_noise_section(page: ReportPage, station_ids: list[str], detrended: np.ndarray, equation: Langevin) -> None:
    noise = equation.noise(detrended)
    tests = [checks.noise_test(series) for series in noise.T]
    page.add_heading("The reconstructed noise")
    page.add_paragraph(
        "Solving the fitted equation for its noise Γ should give independent Gaussian values of variance 2. The "
        "variance comes out a little lower, because at one hour the estimate of D2 includes the squared drift."
    )
    figures.plot_noise(page, noise, tests)
    rows = [
        {
            "station": station_id,
            "variance": test.variance,
            "largest autocorrelation": test.max_autocorrelation,
            "skewness": test.skewness,
            "excess kurtosis": test.excess_kurtosis,
            "distance from Gaussian": test.normal_distance,
        }
        for station_id, test in zip(station_ids, tests, strict=True)
    ]
    page.add_table("noise", "The distance is the largest gap between distribution functions in the central 95%.", rows)

    whiteness = "white" if all(test.is_white for test in tests) else "not quite white"
    normality = "close to Gaussian" if all(test.is_gaussian for test in tests) else "not close to Gaussian"
    tail_remark = "; its tails are heavier" if max(test.excess_kurtosis for test in tests) > 1 else ""
    max_autocorrelation = max(test.max_autocorrelation for test in tests)
    page.add_finding(
        f"The noise is {whiteness} (largest autocorrelation {max_autocorrelation:.2f}), and its centre is "
        f"{normality}{tail_remark}."
    )
