"""The EOF analysis: the spatial patterns in which a network's stations vary together."""

import numpy as np

from ...models.eof import spectrum
from ...models.eof.decomposition import Decomposition, decompose
from ...models.errors import InputError
from ..reports.page import ReportPage
from . import eof_figures as figures
from .inputs import MIN_ANALYSIS_HOURS, DataSelection

MAX_MODES = 20
MAX_PLOTTED_MODES = 4
RELATIVE_NOISE_LEVELS = (0.5, 1.0)
"""The standard deviations of the added noise, as multiples of the data's."""
NOISE_FREE_LABEL = "no added noise"


def add_sections(page: ReportPage, selection: DataSelection) -> None:
    """Add Sections 4.5 and 4.6 of "A Guide to Empirical Orthogonal Functions for Climate Data Analysis" to `page`."""
    if len(selection.station_ids) == 1:
        raise InputError(
            f"EOFs compare stations, and only {selection.station_ids[0]} is chosen or has enough "
            f"{selection.pollutant_label}. Give two."
        )
    values = selection.values
    is_valid = ~np.isnan(values)
    selection.require_min_count(int((is_valid.sum(axis=1) >= 2).sum()), MIN_ANALYSIS_HOURS, "hours with two stations")
    decomposition = decompose(values, MAX_MODES)
    retained_count = min(spectrum.elbow(decomposition.variances), MAX_MODES)

    has_reading = is_valid.any(axis=1)
    page.add_paragraph(
        f"The table has {len(selection.station_ids)} stations and {has_reading.sum():,} hours, and "
        f"{1 - is_valid[has_reading].mean():.1%} of it is gaps. Each covariance uses the hours that its two "
        "stations share. A gap is estimated from the other stations only to find that hour's components."
    )
    _add_spectrum_section(page, selection, decomposition, retained_count)
    _add_singular_values(page, selection, decomposition)
    _add_modes_section(page, selection, decomposition)
    _add_noise_section(page, selection, decomposition, retained_count)
    _add_station_reconstructions(page, selection, decomposition, retained_count)
    _add_propagation_section(page, decomposition)


def _add_spectrum_section(
    page: ReportPage, selection: DataSelection, decomposition: Decomposition, retained_count: int
) -> None:
    mode_count = decomposition.patterns.shape[1]
    variances = decomposition.variances
    sample_counts = np.array([spectrum.independent_samples(component) for component in decomposition.components.T])
    errors = spectrum.north_errors(variances[:mode_count], sample_counts)
    is_distinct = spectrum.separated(variances, errors)
    variance_percent = 100 * decomposition.explained[:mode_count]
    error_percent = 100 * errors / variances.sum()
    uncentred_percent = 100 * decompose(selection.values, 1, centre=False).explained[:mode_count]

    page.add_heading("The spectrum")
    page.add_paragraph(
        "North's rule gives each eigenvalue an error of √(2/N) of itself. N counts independent samples, which are far "
        "fewer than the hours, since pollution persists and has spikes. Two modes whose error bars overlap "
        "are arbitrary mixtures. Modes before the elbow are usually read as signal, the rest as local noise."
    )
    figures.plot_spectrum(page, variance_percent, error_percent, uncentred_percent, retained_count)
    columns = {
        "mode": np.arange(1, mode_count + 1),
        f"eigenvalue (({selection.unit})²)": variances[:mode_count],
        "North's error": errors,
        "independent samples": sample_counts.round(),
        "distinct": np.where(is_distinct, "yes", "no"),
        "variance (%)": variance_percent,
        "cumulative (%)": variance_percent.cumsum(),
        "with the mean (%)": uncentred_percent,
    }
    page.add_table("spectrum", "The leading eigenvalues.", columns)
    leading_distinct_count = int(np.cumprod(is_distinct).sum())
    page.add_finding(
        f"The first mode holds {decomposition.explained[0]:.0%} of the variance. The elbow keeps "
        f"{_format_mode_count(retained_count)}, with {decomposition.explained[:retained_count].sum():.0%}. North's "
        f"rule tells {_format_mode_count(leading_distinct_count)} apart before the first that blends with its "
        "neighbour."
    )


def _add_singular_values(page: ReportPage, selection: DataSelection, decomposition: Decomposition) -> None:
    filled_anomalies = decomposition.factors.fill_gaps(selection.values - decomposition.mean)
    singular_values, is_zero = spectrum.numerical_zeros(filled_anomalies[~np.isnan(filled_anomalies[:, 0])])
    page.add_table(
        "singular_values",
        "The singular values of the filled table, less its mean.",
        {"singular value": singular_values, "numerical zero": np.where(is_zero, "yes", "no")},
        max_displayed_rows=0,
    )
    if is_zero.any():
        page.add_finding(
            f"{is_zero.sum()} of the {len(is_zero)} singular values are numerically zero: some stations are copies or "
            "sums of others."
        )
    else:
        ratio = singular_values[-1] / singular_values[0]
        page.add_finding(f"No singular value is numerically zero: the smallest is {ratio:.2g} of the largest.")


def _add_modes_section(page: ReportPage, selection: DataSelection, decomposition: Decomposition) -> None:
    plotted_count = min(MAX_PLOTTED_MODES, len(selection.station_ids))
    stations = [selection.get_station(station_id) for station_id in selection.station_ids]
    page.add_heading("Modes and principal components")
    page.add_paragraph(
        "A mode with one sign everywhere is the whole network rising and falling together. Read later modes with care: "
        "each must be orthogonal to those before, which makes contrasts that no physical process need have, and two "
        "processes that vary in step appear as one mode."
    )
    figures.plot_patterns(page, stations, decomposition, plotted_count)
    figures.plot_pattern_maps(page, stations, selection.boundaries, decomposition, plotted_count)
    figures.plot_components(page, selection, decomposition, plotted_count)

    mode_names = [f"mode {index + 1}" for index in range(decomposition.patterns.shape[1])]
    patterns = dict(zip(mode_names, decomposition.patterns.T, strict=True))
    components = dict(zip(mode_names, decomposition.components.T, strict=True))
    page.add_table(
        "modes",
        "The patterns.",
        {"station": selection.station_ids, f"mean ({selection.unit})": decomposition.mean, **patterns},
        max_displayed_rows=0,
    )
    page.add_table(
        "components",
        f"The principal components, in {selection.unit}.",
        {"time": selection.timestamps, **components},
        max_displayed_rows=0,
    )

    spiky_modes = _find_spike_dominated_modes(decomposition.components[:, :plotted_count])
    if len(spiky_modes):
        page.add_finding(
            f"One hour in a thousand makes over a third of {' and of '.join(mode_names[i] for i in spiky_modes)}, "
            "which points to spikes such as fireworks. Choose a period without them to see the everyday patterns."
        )


def _find_spike_dominated_modes(components: np.ndarray) -> np.ndarray:
    """Return the modes of `components[hour, mode]` that have over a third of their variance in 0.1% of the hours."""
    sorted_squares = np.sort(np.nan_to_num(components) ** 2, axis=0)
    spike_count = max(len(sorted_squares) // 1000, 1)
    return np.flatnonzero(sorted_squares[-spike_count:].sum(axis=0) > sorted_squares.sum(axis=0) / 3)


def _add_noise_section(
    page: ReportPage, selection: DataSelection, decomposition: Decomposition, retained_count: int
) -> None:
    values = selection.values
    unit = selection.unit
    standard_deviation = float(np.sqrt(decomposition.variances.mean()))
    trials = {NOISE_FREE_LABEL: decomposition}
    for level in RELATIVE_NOISE_LEVELS:
        noise_deviation = level * standard_deviation
        trials[f"noise of {noise_deviation:.3g} {unit}"] = spectrum.with_noise(values, noise_deviation, MAX_MODES)
    mode_count = decomposition.patterns.shape[1]
    errors = {label: spectrum.reconstruction_errors(trial, values) for label, trial in trials.items()}
    # The floor keeps zero eigenvalues on a logarithmic axis.
    eigenvalues = {
        label: np.maximum(trial.variances[:mode_count], 1e-6 * standard_deviation**2) for label, trial in trials.items()
    }

    page.add_heading("Reconstruction and noise")
    page.add_paragraph(
        "Keeping only the leading modes keeps what stations share and drops what is each one's own. To show how that "
        "filters noise, independent noise is added to every value, the modes are found again, and the result is "
        "compared with the data as they were. Noise lifts the tail of the spectrum, and later modes only fit it."
    )
    figures.plot_noise_trials(page, unit, eigenvalues, errors)
    columns = {"modes kept": np.arange(mode_count + 1), **errors}
    page.add_table("reconstruction", "The distances above.", columns, max_displayed_rows=0)
    noisiest_label, noisiest_errors = list(errors.items())[-1]
    page.add_finding(
        f"With {_format_mode_count(retained_count)} the data are rebuilt to within "
        f"{errors[NOISE_FREE_LABEL][retained_count]:.3g} {unit}. Under {noisiest_label}, keeping "
        f"{_format_mode_count(int(noisiest_errors.argmin()))} filters best and leaves {noisiest_errors.min():.3g}."
    )


def _add_station_reconstructions(
    page: ReportPage, selection: DataSelection, decomposition: Decomposition, retained_count: int
) -> None:
    values = selection.values
    reconstruction = decomposition.reconstruct(retained_count)
    explained_shares = 1 - np.nanmean((values - reconstruction) ** 2, axis=0) / np.nanvar(values, axis=0)
    anomalies = values - decomposition.mean
    leave_one_out_errors = decomposition.factors.estimate_leave_one_out(anomalies)[0] - anomalies

    figures.plot_reconstructions(page, selection, reconstruction, explained_shares, _format_mode_count(retained_count))
    columns = {
        "station": selection.station_ids,
        "hours": (~np.isnan(values)).sum(axis=0),
        "standard deviation": np.nanstd(values, axis=0),
        "variance in the kept modes (%)": 100 * explained_shares,
        "error of filling a gap": np.sqrt(np.nanmean(leave_one_out_errors**2, axis=0)),
    }
    caption = (
        f"In {selection.unit}. The last column hides each reading in turn and estimates it from the other stations."
    )
    page.add_table("by_station", caption, columns)


def _add_propagation_section(page: ReportPage, decomposition: Decomposition) -> None:
    pairs = {
        f"{pair.mode + 1} and {pair.mode + 2}": pair
        for pair in spectrum.neighbouring_pairs(decomposition, 2 * MAX_PLOTTED_MODES)
    }
    page.add_heading("Propagation")
    page.add_paragraph(
        "A travelling pattern appears as two modes of similar variance, one a quarter of a period behind the other. "
        f"A pair is marked when its variance ratio exceeds {spectrum.MIN_VARIANCE_RATIO} and its quadrature, the part "
        f"of the lagged correlation that changes sign with the lag, exceeds {spectrum.MIN_QUADRATURE_CORRELATION}."
    )
    rows = [
        {
            "modes": label,
            "variance ratio": pair.variance_ratio,
            "lag (h)": pair.lag,
            "quadrature": pair.quadrature,
            "propagation": "yes" if pair.propagates else "no",
        }
        for label, pair in pairs.items()
    ]
    page.add_table("propagation", "Each leading mode with the next.", rows)
    propagating_pairs = [
        f"modes {label}, with a period near {4 * pair.lag} h" for label, pair in pairs.items() if pair.propagates
    ]
    if propagating_pairs:
        page.add_finding(f"In quadrature, which marks propagation: {'; '.join(propagating_pairs)}.")
    else:
        page.add_finding("No pair of leading modes is in quadrature, so there is no sign of a travelling pattern.")


def _format_mode_count(mode_count: int) -> str:
    return "1 mode" if mode_count == 1 else f"{mode_count} modes"
