"""The figures of docs/skill.md that the benchmark's scorer does not give.

python tests/benchmarks/skill_figures.py year NETWORK_DIR OUT.parquet   also writes what skill.py writes
python tests/benchmarks/skill_figures.py lockdown | degraded | history | pollutants NETWORK_DIR
"""

import sys
from collections import defaultdict
from copy import replace
from pathlib import Path

import numpy as np
import pandas as pd
import skill
from threadpoolctl import threadpool_limits

from smogcast.models.core.arrivals import Arrivals
from smogcast.models.core.history import History
from smogcast.models.core.horizon import HORIZON_HOURS, LEAD_BANDS
from smogcast.models.core.quality_control import NWP_LOOKBACK_HOURS
from smogcast.models.detrend import from_log, to_log
from smogcast.models.forecast.training import train_models
from smogcast.models.hours import to_hour
from smogcast.models.replay import replay_issues
from smogcast.models.stages import BLEND, FORECAST
from smogcast.models.verification.sums import compute_crps
from smogcast.models.verification.triggers import ContingencyTable
from smogcast.pipelines.backtest.replay import replay

HOURS_PER_DAY = 24
BASELINE_NAMES = "persistence", "climatology"


class ScoreTable:
    """Accumulates scores by label and pollutant, against the final readings."""

    def __init__(self, task, region, arrivals):
        self.history = History.from_arrivals(region, arrivals, int(arrivals.readings["seen"].max()) + HORIZON_HOURS)
        self.tomorrow = slice(task["first_lead"], task["first_lead"] + HOURS_PER_DAY)
        self.sums = defaultdict(float)

    def get_observations(self, issue):
        from_issue = self.history.readings[issue.hour - self.history.start_hour :]
        return from_issue[:HORIZON_HOURS, :, : len(issue.region.pollutants)]

    def get_period_readings(self, task):
        rows = slice(task["first"] - self.history.start_hour, task["last"] - self.history.start_hour)
        return self.history.readings[rows, :, : len(self.history.region.pollutants)]

    def add_scores(self, label, deciles, mean, observed):
        is_covered = (deciles[0] <= observed) & (observed <= deciles[8])
        terms = np.stack(
            [np.ones_like(observed), compute_crps(deciles, observed), is_covered, mean - observed, observed]
        )
        self.sums[label] += np.where(np.isfinite(terms).all(axis=0), terms, 0).sum(axis=(1, 2))

    def add_forecast(self, label, issue, forecast, leads=None, stations=slice(None)):
        cells = leads if leads is not None else self.tomorrow, stations
        self.add_scores(label, forecast.deciles[:, *cells], forecast.mean[cells], self.get_observations(issue)[cells])

    def print_table(self):
        rows = {}
        for label, (count, score, is_covered, error, level) in self.sums.items():
            if count.all():
                columns = {"crps": score / count, "cover80": is_covered / count, "bias/mean": error / level}
                names = self.history.region.pollutants
                rows[label] = {
                    (pollutant, name): column[i]
                    for i, pollutant in enumerate(names)
                    for name, column in columns.items()
                }
        print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string(), flush=True)


def score_year(task, settings, region, arrivals, output_path):
    """Score each member alone and left out, the daily means, and the lead bands of the rotating learning issues."""
    score_table = ScoreTable(task, region, arrivals)
    high_levels = np.nanquantile(score_table.get_period_readings(task), 0.95, axis=0)

    def replay_and_score():
        for issue in replay(region, arrivals, settings, task["first"], task["last"]):
            is_high = issue.inputs.readings[-1, :, : len(region.pollutants)] > high_levels
            observed = np.where(is_high, score_table.get_observations(issue)[:3], np.nan)
            ensemble = issue.ensemble
            score_table.add_scores("1-3 after the top 5%", ensemble.deciles[:, :3], ensemble.mean[:3], observed)
            if region.is_bulletin_hour(issue.hour):
                _score_tomorrow(score_table, issue)
            else:
                _score_lead_bands(score_table, issue)
            yield issue

    skill.build_forecast_table(task, region, replay_and_score()).to_parquet(output_path)
    score_table.print_table()


def _score_tomorrow(score_table, issue):
    ensemble = issue.ensemble
    predictions = issue.members.predictions
    leads = score_table.tomorrow
    observed = score_table.get_observations(issue)[leads]
    for name, forecast in {"blend": ensemble, **predictions}.items():
        score_table.add_forecast(name, issue, forecast)
    means = ensemble.trajectories[:, leads].mean(axis=1, keepdims=True)
    hours = np.isfinite(observed).sum(axis=0)
    daily = np.nansum(observed, axis=0, keepdims=True) / np.where(hours >= 18, hours, np.nan)
    score_table.add_scores("daily mean", np.quantile(means, np.arange(1, 10) / 10, axis=0), means.mean(axis=0), daily)
    medians = {name: to_log(member.deciles[4, leads]) for name, member in predictions.items()}
    weights = {name: ensemble.weights[name][leads, None] * np.isfinite(medians[name]) for name in predictions}

    def compute_blend_median(names):
        total = sum(weights[name] for name in names)
        return sum(weights[name] * np.nan_to_num(medians[name]) for name in names) / np.maximum(total, 1e-9), total

    for name in predictions:
        median_without, total = compute_blend_median(set(predictions) - {name})
        shifted_deciles = from_log(
            to_log(ensemble.deciles[:, leads])
            + np.where(total > 0, median_without - compute_blend_median(predictions)[0], 0)
        )
        score_table.add_scores(f"without {name}", shifted_deciles, ensemble.mean[leads], observed)


def _score_lead_bands(score_table, issue):
    covered = issue.inputs.nwp_run_hours[NWP_LOOKBACK_HOURS : NWP_LOOKBACK_HOURS + HORIZON_HOURS] > 0
    forecasts = {"blend": issue.ensemble} | {name: issue.members.predictions[name] for name in BASELINE_NAMES}
    for band, leads in (LEAD_BANDS | {"no run": np.flatnonzero(~covered)}).items():
        for name, forecast in forecasts.items():
            score_table.add_forecast(f"{band} {name}", issue, forecast, leads)


def score_lockdown(task, settings, region, arrivals):
    """Score a model that was trained a month before the Dutch lockdown, and not retrained during it."""
    start, first_hour, last_hour = (
        to_hour(pd.Timestamp(day, tz="UTC")) for day in ("2020-02-15", "2020-04-12", "2020-05-10")
    )
    score_table = ScoreTable(task, region, arrivals)
    for issue in replay(region, arrivals, settings, start, last_hour):
        if region.is_bulletin_hour(issue.hour) and issue.hour >= first_hour:
            score_table.add_forecast("13 April to 10 May 2020", issue, issue.ensemble)
    score_table.print_table()


def _replay_bulletins(region, arrivals, model, first_hour, days):
    """Yield the bulletins of a service that starts at `first` and keeps one `model`."""
    blend_state = None
    for issue in replay_issues(
        region,
        _select_arrivals_since(arrivals, first_hour - 300 * HOURS_PER_DAY),
        filter(region.is_learning_hour, range(first_hour, first_hour + days * HOURS_PER_DAY)),
    ):
        _, issue = FORECAST.apply(None, issue, model)
        blend_state, issue = BLEND.apply(blend_state, issue, model)
        if region.is_bulletin_hour(issue.hour):
            yield issue


def _select_arrivals_since(arrivals, hour):
    return arrivals.select_by_arrival(hour, 2**31 - 1)


def score_degraded(task, settings, region, arrivals):
    """Score the first 91 days of the test period, with a fault that lasts from their start."""
    score_table = ScoreTable(task, region, arrivals)
    first_hour = task["first"]
    readings = arrivals.readings
    nwp = arrivals.nwp
    (model,) = train_models(region, arrivals, [first_hour])
    silent_stations = slice(None, None, 2)
    all_stations = slice(None)
    half_silent = replace(arrivals, readings=readings[(readings["seen"] < first_hour) | (readings["place"] % 2 == 1)])
    with_new_stations = replace(
        arrivals, readings=readings[(readings["seen"] > first_hour - 14 * HOURS_PER_DAY) | (readings["place"] % 4 > 0)]
    )
    without_nwp_archive = Arrivals(readings, arrivals.weather, nwp[nwp["seen"] >= first_hour - HOURS_PER_DAY])
    cases = {
        "no fault": (arrivals, model, {"": all_stations, ", every fourth station": slice(None, None, 4)}),
        "no runs on two days of four": (
            replace(arrivals, nwp=nwp[(nwp["seen"] - first_hour) % (4 * HOURS_PER_DAY) > 2 * HOURS_PER_DAY]),
            model,
            {},
        ),
        "no runs": (replace(arrivals, nwp=nwp[nwp["seen"] < first_hour - HORIZON_HOURS]), model, {}),
        "half the stations dead": (
            half_silent,
            model,
            {": the dead": silent_stations, ": the others": slice(1, None, 2)},
        ),
        "no model": (arrivals, None, {}),
        "trained on stand-in runs": (without_nwp_archive, *train_models(region, without_nwp_archive, [first_hour]), {}),
        "every fourth station two weeks old": (
            with_new_stations,
            *train_models(region, with_new_stations, [first_hour]),
            {"": slice(None, None, 4)},
        ),
    }
    for name, (case_arrivals, case_model, groups) in cases.items():
        for issue in _replay_bulletins(region, case_arrivals, case_model, first_hour, 91):
            for suffix, stations in (groups or {"": all_stations}).items():
                score_table.add_forecast(name + suffix, issue, issue.ensemble, stations=stations)
    score_table.print_table()


def score_by_history(task, settings, region, arrivals):
    """Score six fortnights across the test period, for services that start with each length of history."""
    score_table = ScoreTable(task, region, arrivals)
    for days in (3, 14, 91, 365):
        for first_hour in range(
            task["first"] + 14 * HOURS_PER_DAY, task["last"] - 14 * HOURS_PER_DAY, 60 * HOURS_PER_DAY
        ):
            case_arrivals = _select_arrivals_since(arrivals, first_hour - days * HOURS_PER_DAY)
            for issue in _replay_bulletins(
                region, case_arrivals, *train_models(region, case_arrivals, [first_hour]), first_hour, 14
            ):
                score_table.add_forecast(f"{days} days", issue, issue.ensemble)
                for name in BASELINE_NAMES:
                    score_table.add_forecast(f"{days} days, {name}", issue, issue.members.predictions[name])
    score_table.print_table()


def score_other_pollutants(task, settings, region, arrivals):
    """Give the benchmark's scores for tomorrow beside the baselines', and the record of the default rules."""
    score_table = ScoreTable(task, region, arrivals)
    readings = score_table.get_period_readings(task)
    high_levels = np.nanquantile(readings, 0.9, axis=0)
    daily_means = np.nanmean(np.lib.stride_tricks.sliding_window_view(readings, HOURS_PER_DAY, axis=0), axis=-1)
    high_daily_means = np.nanquantile(daily_means, 0.9, axis=0)
    contingency_table = ContingencyTable(region, settings.alerts.build_policy())
    leads = score_table.tomorrow
    for issue in replay(region, arrivals, settings, task["first"], task["last"]):
        contingency_table.add_issue(issue)
        if not region.is_bulletin_hour(issue.hour):
            continue
        observed = score_table.get_observations(issue)[leads]
        last_day = issue.inputs.readings[-HOURS_PER_DAY:, :, : len(region.pollutants)]
        ongoing_observed = np.where(np.nanmean(last_day, axis=0) > high_daily_means, observed, np.nan)
        baselines = {name: issue.members.predictions[name] for name in BASELINE_NAMES}
        for name, forecast in {"blend": issue.ensemble, **baselines}.items():
            deciles = forecast.deciles[:, leads]
            mean = forecast.mean[leads]
            score_table.add_scores(name, deciles, mean, observed)
            score_table.add_scores(f"{name}, ongoing", deciles, mean, ongoing_observed)
            raised = (np.maximum(values, high_levels) for values in (deciles, mean, observed))
            score_table.add_scores(f"{name}, tail", *raised)
    score_table.print_table()
    print(pd.DataFrame(contingency_table.compute_score_rows(score_table.history)).drop(columns="label").to_string())


if __name__ == "__main__":
    parts = {
        "year": score_year,
        "lockdown": score_lockdown,
        "degraded": score_degraded,
        "history": score_by_history,
        "pollutants": score_other_pollutants,
    }
    if len(sys.argv) < 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    overrides = {"pollutants": ("pm25", "o3")} if sys.argv[1] == "pollutants" else {}
    task, settings, (only_region,) = skill.load_task(Path(sys.argv[2]), **overrides)
    with threadpool_limits(1):
        parts[sys.argv[1]](task, settings, *only_region, *sys.argv[3:])
