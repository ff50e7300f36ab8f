"""Exceedance probabilities from a sample of trajectories, with finer resolution than one trajectory in the tails."""

import numpy as np

from .rules import Rule, reshape_by_day

TAIL_FRACTION = 0.1
"""The share of the sample, at each end, to which an exponential tail is fitted."""
PROBABILITY_DECIMALS = 3


def estimate_exceedance_probability(values: np.ndarray, threshold: float) -> np.ndarray:
    """Return the probability that a value is above `threshold`, from a sample along the first axis of `values`.

    It is the sample's share, except beyond the first and ninth decile, where it comes from the fitted tails.
    Concentrations are bounded below, so the lower tail is exponential in their logarithm. NaN counts as not above.
    """
    ordered = np.sort(np.nan_to_num(values, nan=0, neginf=0), axis=0)
    probability = (ordered > threshold).mean(axis=0)
    tail_count = int(TAIL_FRACTION * len(ordered))
    if tail_count < 2:
        return probability

    upper_tail = _extrapolate_tail(ordered[-tail_count - 1 :], threshold)
    lowest_first = np.log1p(ordered[: tail_count + 1].clip(0))
    lower_tail = _extrapolate_tail(-lowest_first[::-1], -np.log1p(max(threshold, 0)))
    tail_share = tail_count / len(ordered)
    probability = np.where(threshold >= ordered[-tail_count - 1], tail_share * upper_tail, probability)
    probability = np.where(threshold < ordered[tail_count], 1 - tail_share * lower_tail, probability)
    return probability.round(PROBABILITY_DECIMALS)


def _extrapolate_tail(ascending_values: np.ndarray, threshold: float) -> np.ndarray:
    """Return the probability of passing `threshold`, given that the first of `ascending_values` is passed."""
    start = ascending_values[0].astype(float)
    mean_excess = (ascending_values[1:] - start).mean(axis=0)
    decay = np.exp(-np.maximum(threshold - start, 0) / np.maximum(mean_excess, 1e-12))
    return np.where(mean_excess > 0, decay, 0)


def compute_critical_levels(rule: Rule, means: np.ndarray, counts_for_zone: np.ndarray) -> np.ndarray:
    """Return `[day, trajectory, station + zone]` the level below which a threshold would be exceeded on that day.

    This is the rule's legal statistic: `rules.find_daily_exceedances` is true exactly where it is above the threshold.

    Args:
        means: `[day, slot, trajectory, station]` over the rule's period; NaN in gaps.
        counts_for_zone: `[station, zone]` the stations that count for each zone.
    """
    means = _compute_sustained_levels(means, rule.hours)
    station_levels = np.fmax.reduce(means, axis=1, initial=-np.inf)
    # Several stations must be above the threshold in the same slot. For one station, the daily result is enough.
    slot_levels = np.fmax(means, -np.inf) if rule.stations > 1 else station_levels[:, None]
    zone_levels = np.full((*station_levels.shape[:2], counts_for_zone.shape[1]), -np.inf, means.dtype)
    for zone, is_counted in enumerate(counts_for_zone.T):
        if is_counted.sum() >= rule.stations:
            ordered = np.sort(slot_levels[..., is_counted], axis=-1)
            zone_levels[..., zone] = ordered[..., -rule.stations].max(axis=1)
    return np.concatenate([station_levels, zone_levels], axis=-1)


def compute_rolling_minimum(values: np.ndarray, window_length: int) -> np.ndarray:
    """Return the minimum of the `window_length` rows that end at each row; -inf where there are fewer."""
    result = values.copy()
    for lag in range(1, window_length):
        np.minimum(result[lag:], values[:-lag], out=result[lag:])
    result[: window_length - 1] = -np.inf
    return result


def compute_daily_levels(means: np.ndarray, hour_count: int) -> np.ndarray:
    """Return `[day, ...]` the highest level that `means[day, slot, ...]` keep for `hour_count` slots; -inf if none."""
    return np.fmax.reduce(_compute_sustained_levels(means, hour_count), axis=1, initial=-np.inf)


def _compute_sustained_levels(means: np.ndarray, hour_count: int) -> np.ndarray:
    """Return the minimum of the `hour_count` slots that end at each of `means[day, slot, ...]`; NaN across a gap."""
    if hour_count == 1:
        return means
    return reshape_by_day(compute_rolling_minimum(means.reshape(-1, *means.shape[2:]), hour_count))


def estimate_run_probability(rule: Rule, levels: np.ndarray) -> np.ndarray:
    """Return `[day, location]` the probability that the rule's run of days is above its threshold.

    Args:
        levels: `[day, sample, location]`. The first `rule.days - 1` days only start runs, and have no result.
    """
    runs = compute_rolling_minimum(levels, rule.days)[rule.days - 1 :] if rule.days > 1 else levels
    return np.array([estimate_exceedance_probability(samples, rule.effective_threshold) for samples in runs])
