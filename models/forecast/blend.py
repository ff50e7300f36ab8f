"""The Blend stage: average the members' deciles by lead, correct them from past errors, and sample trajectories."""

import zlib
from copy import replace
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from msgspec import field

from ..core.horizon import HORIZON_HOURS
from ..core.numerics import compute_finite_mean
from ..core.quality_control import LOOKBACK_HOURS, MAX_FEED_LAG_HOURS, NWP_LOOKBACK_HOURS
from ..core.region import Region
from ..core.stored import StoredRecord
from ..detrend import from_log, to_log
from ..outside.weights import add_earned_weights
from ..prediction import NORMAL_DECILES
from ..qgamma import tail
from . import copula, elevation, surge, weighting
from .members.baselines import PRIOR_SPREAD
from .members.registry import MEMBERS, ForecastIssue, MemberForecasts
from .model import Model

LEARNING_DELAY_HOURS = HORIZON_HOURS + MAX_FEED_LAG_HOURS
"""The age at which a forecast's errors update the statistics."""
SURGE_LOOKBACK_HOURS = 2 * surge.WINDOW_HOURS
"""The hours that are searched for the surge check's readings, which allows for gaps and late feeds."""
PRIOR_RAMP_DAYS = 45
"""Days of history at which the locally trained members have a quarter of their prior weight."""
NO_NWP_WEIGHT_FACTOR = 0.05
"""The factor on those members' prior weight at leads without NWP, where they have little advantage."""
SHORT_HISTORY_INFLATION_DAYS = 2
"""A short history understates the errors, so the spread is inflated by this over the model's days of history."""
UNTRAINED_SPREAD_INFLATION = 1.2
"""The factor on the spread when there is no model."""
FIRST_LEAD_WEIGHT_FACTOR = 0.1
FULL_WEIGHT_LEAD = 12
"""The locally trained members underweight the newest reading, so their prior weight rises over the first leads."""
ELEVATION_GAIN = 0.15
ELEVATION_SPREAD_GAIN = 0.25
"""The shift of the deciles, and the relative increase of their spread, per unit of `elevation`."""
COPULA_DECAY_FACTOR = 0.5 ** (1 / 180)
"""Per learning issue, of which there are two a day."""
MIN_INTERVAL_HALF_WIDTH = 0.01
MAX_NORMAL_SCORE = 3

_MEDIAN_INDEX = 4
_NINTH_DECILE_INDEX = 8
_INTERVAL_INDICES = slice(None, None, 4)
"""Selects the first, fifth and ninth decile."""
_QUANTILE_LEVELS = (np.arange(copula.TRAJECTORY_COUNT) + 0.5) / copula.TRAJECTORY_COUNT
_BODY_LEVELS = _QUANTILE_LEVELS[_QUANTILE_LEVELS < 0.9]
_TAIL_LEVELS = _QUANTILE_LEVELS[len(_BODY_LEVELS) :]


def _build_interpolation_matrix() -> np.ndarray:
    """Return `[decile, level]` weights that map deciles to the quantiles at `_BODY_LEVELS`.

    Interpolation is linear in normal scores. Below the first decile it extends the line through the first and third.
    """
    normal_scores = [NormalDist().inv_cdf(level) for level in _BODY_LEVELS]
    knot_scores = np.append(NORMAL_DECILES[0] - 10 * (NORMAL_DECILES[2] - NORMAL_DECILES[0]), NORMAL_DECILES)
    identity = np.eye(len(NORMAL_DECILES))
    knot_weights = np.vstack([11 * identity[0] - 10 * identity[2], identity])
    return np.array([np.interp(normal_scores, knot_scores, column) for column in knot_weights.T], np.float32)


_INTERPOLATION_MATRIX = _build_interpolation_matrix()


class PendingForecast(StoredRecord, frozen=True):
    """A learning issue's forecast whose observations are not complete yet; `to_log` units, in half precision.

    Attributes:
        regime: `[lead]`; see `weighting.get_regimes`.
        prior_median: `[lead, station, pollutant]` the median under the prior weights.
        member_deviations: `[member, lead, station, pollutant]` each member's median minus the prior blend's; 0 where
            the member had no forecast.
        interval: `[3, lead, station, pollutant]` the first, fifth and ninth decile as issued.
        surge_ceiling: `[lead, station, pollutant]` replaces the ninth decile in later checks for a surge; None if
            there was no surge.
    """

    issue_hour: int = field(name="hour")
    regime: np.ndarray = field(name="regime")
    prior_median: np.ndarray = field(name="base")
    member_deviations: np.ndarray = field(name="apart")
    interval: np.ndarray = field(name="interval")
    surge_ceiling: np.ndarray | None = field(name="ceiling", default=None)


class BlendState(StoredRecord, frozen=True):
    """The Blend stage's state.

    Attributes:
        member_names: The labels of the member axes in `error_statistics` and `pending_forecasts`.
        copula_moments: The exponentially decayed sum of `copula.compute_lagged_moments`.
    """

    member_names: tuple[str, ...] = field(name="members")
    error_statistics: weighting.ErrorStatistics = field(name="record")
    copula_moments: np.ndarray = field(name="joint")
    pending_forecasts: tuple[PendingForecast, ...] = field(name="waiting", default=())


@dataclass(frozen=True)
class Ensemble:
    """The blended forecast, in µg/m³.

    Attributes:
        trajectories: `[trajectory, lead, station, pollutant]`, equally likely.
        mean: `[lead, station, pollutant]`.
        deciles: `[9, lead, station, pollutant]`.
        weights: By member with a forecast, its `[lead, pollutant]` weight, averaged over the stations.
        surge_strength: `[station, pollutant]` from 0 to 1, how fully the forecast follows readings that are far above
            the recent forecasts.
    """

    trajectories: np.ndarray
    mean: np.ndarray
    deciles: np.ndarray
    weights: dict[str, np.ndarray]
    surge_strength: np.ndarray


@dataclass(frozen=True)
class BlendedIssue(ForecastIssue):
    """An issue after the Blend stage."""

    ensemble: Ensemble


def blend_members(state: BlendState | None, issue: ForecastIssue, model: Model | None) -> tuple[BlendState, Ensemble]:
    """Blend the issue's members. A learning issue first updates `state` from the forecasts that are now verified."""
    region = issue.region
    is_learning_issue = region.is_learning_hour(issue.hour)
    if issue.members.cutoff_hour is None:
        model = None
    member_names = (*MEMBERS, *issue.members.user_prior_weights)
    if state is None:
        state = _create_state(region, member_names)
    elif state.member_names != member_names:
        state = _reindex_members(state, member_names)
    if is_learning_issue:
        state = _learn_from_verified_forecasts(state, issue)

    log_deciles, weights, pending_forecast = _combine_members(state, issue, model)
    measured_surge = _measure_surge(state.pending_forecasts, issue)
    if measured_surge.strength.any():
        log_deciles = surge.apply_surge_correction(log_deciles, measured_surge.strength, measured_surge.level)
        pending_forecast = replace(
            pending_forecast,
            interval=log_deciles[_INTERVAL_INDICES].astype(np.float16),
            surge_ceiling=surge.hold_ceiling(pending_forecast.interval[-1], measured_surge, _get_baseline(issue)),
        )
    if is_learning_issue:
        state = replace(state, pending_forecasts=(*state.pending_forecasts, pending_forecast))

    tail_factor = elevation.compute_tail_factor(log_deciles[_NINTH_DECILE_INDEX], _get_baseline(issue))
    quantiles = _compute_quantiles(log_deciles, issue.members.tails, tail_factor)
    seed = zlib.crc32(f"{region.name} {issue.hour}".encode())
    has_measurements = issue.baselines.has_measurements[:, : len(region.pollutants)]
    mean_weights = np.nan_to_num(compute_finite_mean(np.where(has_measurements, weights, np.nan), 2))
    return state, Ensemble(
        trajectories=copula.build_trajectories(quantiles, state.copula_moments, seed),
        mean=quantiles.mean(axis=-1),
        deciles=from_log(log_deciles),
        weights=dict(zip(issue.members.predictions, mean_weights, strict=True)),
        surge_strength=measured_surge.strength,
    )


def reset_station_state(state: BlendState, region: Region) -> BlendState:
    """Reset the parts of `state` that have a station axis. Weights, bias and spread apply to the whole region."""
    return replace(_create_state(region, state.member_names), error_statistics=state.error_statistics)


def _create_state(region: Region, member_names: tuple[str, ...]) -> BlendState:
    series_count = len(region.stations) * len(region.pollutants)
    return BlendState(
        member_names=member_names,
        error_statistics=weighting.ErrorStatistics.create_empty(len(member_names), len(region.pollutants)),
        copula_moments=np.zeros((2, len(copula.LAG_HOURS), series_count, series_count)),
    )


def _reindex_members(state: BlendState, member_names: tuple[str, ...]) -> BlendState:
    """Return `state` for `member_names`, with the statistics of the members that remain."""
    pending_forecasts = []
    for forecast in state.pending_forecasts:
        deviations = weighting.reindex_member_axis(forecast.member_deviations, state.member_names, member_names, axis=0)
        pending_forecasts.append(replace(forecast, member_deviations=deviations))
    error_statistics = state.error_statistics.reindex_members(state.member_names, member_names)
    return BlendState(member_names, error_statistics, state.copula_moments, tuple(pending_forecasts))


def _measure_surge(earlier_forecasts: tuple[PendingForecast, ...], issue: ForecastIssue) -> surge.Surge:
    """Compare the newest readings with `earlier_forecasts`; see `surge.measure_surge`."""
    pollutant_count = len(issue.region.pollutants)
    readings = to_log(issue.inputs.readings[-SURGE_LOOKBACK_HOURS:, :, :pollutant_count])
    baseline = issue.baselines.expected[LOOKBACK_HOURS - SURGE_LOOKBACK_HOURS : LOOKBACK_HOURS, :, :pollutant_count]
    climatological_ceiling = baseline + NORMAL_DECILES[_NINTH_DECILE_INDEX] * PRIOR_SPREAD
    # Comparing with forecasts that already followed the surge would end the correction while the surge lasts.
    ninth_deciles = [
        (
            forecast.issue_hour,
            forecast.interval[-1] if forecast.surge_ceiling is None else forecast.surge_ceiling,
        )
        for forecast in earlier_forecasts
    ]
    ceiling = surge.get_recent_ceiling(ninth_deciles, climatological_ceiling, issue.hour)
    return surge.measure_surge(readings, ceiling)


def _combine_members(
    state: BlendState, issue: ForecastIssue, model: Model | None
) -> tuple[np.ndarray, np.ndarray, PendingForecast]:
    """Average the members' deciles, and apply the learned corrections.

    Returns:
        The deciles `[9, lead, station, pollutant]` in `to_log` units; the weights `[member, lead, station, pollutant]`
        of the members in `issue.members.predictions`; and the record from which the errors are learned later.
    """
    predictions = issue.members.predictions
    member_indices = [state.member_names.index(name) for name in predictions]
    member_deciles = to_log(np.stack([prediction.deciles for prediction in predictions.values()]))
    has_forecast = np.isfinite(member_deciles[:, _MEDIAN_INDEX])
    member_deciles = np.where(has_forecast[:, None], member_deciles, 0)
    member_medians = member_deciles[:, _MEDIAN_INDEX]

    has_nwp = issue.inputs.nwp_run_hours[NWP_LOOKBACK_HOURS : NWP_LOOKBACK_HOURS + HORIZON_HOURS] > 0
    regime = weighting.get_regimes(model is not None, has_nwp)
    weight_changes, bias, spread_factor = state.error_statistics.compute_corrections(regime)

    prior_weights = _compute_prior_weights(model, has_nwp, issue.members)
    prior_weights = prior_weights[member_indices, :, None, None] * has_forecast
    prior_weights = add_earned_weights(prior_weights, predictions, issue.outside_forecasts)
    prior_weights /= prior_weights.sum(axis=0)
    weight_changes = weight_changes[member_indices, :, None] * has_forecast
    weights = np.maximum(prior_weights + weight_changes - prior_weights * weight_changes.sum(axis=0), 0)
    weights /= weights.sum(axis=0)
    deciles = np.einsum("mdlsp,mlsp->dlsp", member_deciles, weights.astype(np.float32))
    median = deciles[_MEDIAN_INDEX]

    if model:
        spread_factor *= 1 + SHORT_HISTORY_INFLATION_DAYS / model.training_day_count
    else:
        spread_factor *= UNTRAINED_SPREAD_INFLATION

    prior_median = (prior_weights * member_medians).sum(axis=0)
    pollutant_count = len(issue.region.pollutants)
    recent_level = to_log(compute_finite_mean(issue.inputs.readings[-24:, :, :pollutant_count], 0))
    episode_elevation = elevation.compute_elevation(prior_median, recent_level, _get_baseline(issue))
    episode_shift = ELEVATION_GAIN * episode_elevation
    decile_offsets = spread_factor[:, None] * (1 + ELEVATION_SPREAD_GAIN * episode_elevation) * (deciles - median)
    deciles = (median + episode_shift + bias[:, None] + decile_offsets).astype(np.float32)

    member_deviations = np.zeros((len(state.member_names), *prior_median.shape))
    member_deviations[member_indices] = (member_medians - prior_median) * has_forecast
    pending_forecast = PendingForecast(
        issue_hour=issue.hour,
        regime=regime,
        prior_median=(prior_median + episode_shift).astype(np.float16),
        member_deviations=member_deviations.astype(np.float16),
        interval=deciles[_INTERVAL_INDICES].astype(np.float16),
    )
    return deciles, weights, pending_forecast


def _get_baseline(issue: ForecastIssue) -> np.ndarray:
    """Return the rolling baseline `[lead, station, pollutant]`."""
    return issue.baselines.expected[LOOKBACK_HOURS : LOOKBACK_HOURS + HORIZON_HOURS, :, : len(issue.region.pollutants)]


def _compute_prior_weights(model: Model | None, has_nwp: np.ndarray, members: MemberForecasts) -> np.ndarray:
    """Return `[member, lead]` unnormalised weights before any error is known: built-in members, then the user's."""
    day_count = model.training_day_count if model else 0
    history_factor = (day_count / (day_count + PRIOR_RAMP_DAYS)) ** 2
    lead_factor = np.interp(np.arange(HORIZON_HOURS), [0, FULL_WEIGHT_LEAD], [FIRST_LEAD_WEIGHT_FACTOR, 1])
    local_factor = np.where(has_nwp, 1, NO_NWP_WEIGHT_FACTOR) * history_factor * lead_factor
    built_in_weights = [
        member.prior_weight * np.where(member.is_trained and not member.is_pretrained, local_factor, 1)
        for member in MEMBERS.values()
    ]
    # A user's weight is relative to this total, so that the member does not dominate when the trained ones fade out.
    built_in_total = np.sum(built_in_weights, axis=0, where=np.isin(list(MEMBERS), list(members.predictions))[:, None])
    user_weights = [weight * built_in_total for weight in members.user_prior_weights.values()]
    return np.array([*built_in_weights, *user_weights])


def _compute_quantiles(log_deciles: np.ndarray, tails: np.ndarray | None, tail_factor: np.ndarray) -> np.ndarray:
    """Return `[lead, station, pollutant, trajectory]` equally likely concentrations, ascending along the last axis."""
    pollutant_quantiles = []
    for index in range(log_deciles.shape[-1]):
        deciles = log_deciles[..., index]
        body = from_log(np.moveaxis(deciles, 0, -1) @ _INTERPOLATION_MATRIX)
        median = from_log(deciles[_MEDIAN_INDEX])
        ninth_decile = from_log(deciles[_NINTH_DECILE_INDEX])
        tail_parameters = tail.DEFAULT_TAIL if tails is None else tails[index]
        upper_tail = tail.extend(median, ninth_decile, _TAIL_LEVELS, tail_parameters)
        upper_tail = ninth_decile + tail_factor[..., index] * (upper_tail - ninth_decile)
        pollutant_quantiles.append(np.concatenate([body, np.moveaxis(upper_tail, 0, -1)], axis=-1))
    return np.stack(pollutant_quantiles, axis=2)


def _learn_from_verified_forecasts(state: BlendState, issue: ForecastIssue) -> BlendState:
    """Update the statistics from the pending forecasts that are `LEARNING_DELAY_HOURS` old, and remove those."""
    error_statistics = state.error_statistics
    copula_moments = state.copula_moments
    due_forecasts = [
        forecast for forecast in state.pending_forecasts if forecast.issue_hour + LEARNING_DELAY_HOURS <= issue.hour
    ]
    for forecast in due_forecasts:
        first_row = LOOKBACK_HOURS - (issue.hour - forecast.issue_hour)
        if first_row < 0:
            continue
        observed = to_log(
            issue.inputs.readings[first_row : first_row + HORIZON_HOURS, :, : len(issue.region.pollutants)]
        )
        lower, median, upper = forecast.interval.astype(np.float32)
        half_width = np.where(observed > median, upper - median, median - lower)
        normalised_error = (observed - median) / np.maximum(half_width, MIN_INTERVAL_HALF_WIDTH)
        error_statistics = error_statistics.add_forecast_errors(
            forecast.regime, forecast.member_deviations, observed - forecast.prior_median, normalised_error
        )
        # Errors are more autocorrelated beyond the end of an NWP run, which must not widen tomorrow's daily mean.
        is_first_regime = (forecast.regime == forecast.regime[0])[:, None, None]
        normal_scores = np.where(is_first_regime, normalised_error * NORMAL_DECILES[_NINTH_DECILE_INDEX], np.nan)
        moments = copula.compute_lagged_moments(np.clip(normal_scores, -MAX_NORMAL_SCORE, MAX_NORMAL_SCORE))
        copula_moments = COPULA_DECAY_FACTOR * copula_moments + moments
    return BlendState(
        state.member_names, error_statistics, copula_moments, state.pending_forecasts[len(due_forecasts) :]
    )
