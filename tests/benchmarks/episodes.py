"""Replay a winter hour by hour with default settings, and score its alerts. Prints the table in docs/alerts.md.

python tests/benchmarks/episodes.py DATA/wroclaw DATA/beijing [--winter 2016]
"""

import argparse
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from skill import load_task

from smogcast.models.alerts.assessment import get_zone_membership
from smogcast.models.core.history import History
from smogcast.models.core.variables import describe_variable
from smogcast.models.hours import get_day_start_hour, to_hour
from smogcast.models.verification.triggers import ContingencyTable, compute_observed_exceedances
from smogcast.pipelines.backtest.replay import replay

SCORE_FORMAT = "**{csi:.2f}** ({hits}, {misses}, {false_alarms}), {warning_hours:.0f} h"


class EpisodeResult(NamedTuple):
    """How the alerts covered one observed episode.

    Attributes:
        episode_ids: The alert episodes that warned of any of its days.
        clear_delay_hours: Hours from its end to the closing message; None without a warning or if it ended too late.
        delay_cause: `data` or `forecast` if that delay is over 24 hours, else empty.
    """

    episode_ids: list[str]
    clear_delay_hours: int | None = None
    delay_cause: str = ""


def get_winter_hours(region, year):
    """Return the first and last issue hour from November to February."""
    first_hour = to_hour(datetime(year, 11, 1, tzinfo=UTC)) - region.day_offset
    stop_hour = to_hour(datetime(year + 1, 3, 1, tzinfo=UTC)) - region.day_offset
    return first_hour, stop_hour - 1


def split_into_episodes(day_starts):
    """Split the sorted start hours of exceedance days into episodes. A gap of one day does not split an episode."""
    if not len(day_starts):
        return []
    return np.split(day_starts, np.flatnonzero(np.diff(day_starts) > 48) + 1)


def evaluate_episode(day_starts, messages_by_episode, last_hour):
    """Return the `EpisodeResult` of the observed episode whose days start at `day_starts`."""
    end_hour = day_starts[-1] + 24

    def is_warning(message):
        return message.is_open and ((day_starts >= message.start_hour) & (day_starts < message.stop_hour)).any()

    episode_ids = [
        episode_id
        for episode_id, messages in messages_by_episode.items()
        if any(is_warning(message) for _, message in messages)
    ]
    if not episode_ids or end_hour + 24 > last_hour:
        return EpisodeResult(episode_ids)
    messages = messages_by_episode[episode_ids[-1]]
    index_at_end = max((index for index, (hour, _) in enumerate(messages) if hour <= end_hour), default=0)
    close_hour = next((hour for hour, message in messages[index_at_end:] if not message.is_open), last_hour)
    delay_hours = close_hour - end_hour
    if delay_hours <= 24:
        return EpisodeResult(episode_ids, delay_hours)
    message_at_deadline = [message for hour, message in messages if hour <= end_hour + 24][-1]
    return EpisodeResult(episode_ids, delay_hours, "data" if message_at_deadline.action == "unknown" else "forecast")


def score_alerts(rule, history, messages, score_rows, first_hour, last_hour):
    """Return one column of the table, from `messages` as (issue hour, message) and the `ContingencyTable`'s rows."""
    (zone,), _ = get_zone_membership(history.region)
    messages_by_episode = defaultdict(list)
    for hour, message in messages:
        if (message.zone, message.threshold.pollutant) == (zone, rule.pollutant) and message.action != "doubt":
            messages_by_episode[message.episode_id].append((hour, message))

    start_hour, is_exceeded, _ = compute_observed_exceedances(rule, history)
    day_starts = start_hour + 24 * np.flatnonzero(is_exceeded)
    day_starts = day_starts[(day_starts >= first_hour) & (day_starts <= last_hour)]
    results = [evaluate_episode(days, messages_by_episode, last_hour) for days in split_into_episodes(day_starts)]
    matched_ids = [episode_id for result in results for episode_id in result.episode_ids]
    delays = [result.clear_delay_hours for result in results if result.clear_delay_hours is not None]
    causes = [result.delay_cause for result in results]

    def count_days(episode_messages):
        day_offset = history.region.day_offset
        first_start = get_day_start_hour(episode_messages[0][0], day_offset)
        last_start = get_day_start_hour(episode_messages[-1][0], day_offset)
        return (last_start - first_start) // 24 + 1

    message_counts = np.array(list(map(len, messages_by_episode.values())))
    day_counts = np.array(list(map(count_days, messages_by_episode.values())))
    mean_rate = message_counts.sum() / day_counts.sum()
    max_rate = (message_counts / day_counts).max()
    return {
        "Episodes": len(results),
        "... told in exactly one thread": sum(len(result.episode_ids) == 1 for result in results),
        "... continuing the thread of the one before": len(matched_ids) - len(set(matched_ids)),
        "Threads without an exceedance": len(messages_by_episode.keys() - set(matched_ids)),
        "Ended episodes cleared within 24 h": f"{sum(delay <= 24 for delay in delays)} of {len(delays)}",
        "... later, as a further day was warned of": causes.count("forecast"),
        "... later, as data was missing": causes.count("data"),
        "Hours from end to all-clear: median, most": f"{np.median(delays):.0f}, {max(delays)}" if delays else "",
        "Messages a day in a thread: mean, most": f"{mean_rate:.1f}, {max_rate:.1f}",
        **{
            name: SCORE_FORMAT.format(**row | {"warning_hours": row["warning_hours"] or 0})
            for name, row in score_rows.items()
        },
    }


def format_calibration(rule, history, bulletins):
    """Return the sum of the bulletins' probabilities for tomorrow, beside the number of observed exceedance days."""
    start_hour, is_exceeded, is_scorable = compute_observed_exceedances(rule, history)
    rule_index = bulletins[0].thresholds.index(rule.threshold_record)
    probabilities = {
        (outlook.day_start_hours[rule_index] - start_hour) // 24 + 1: outlook.probability[rule_index, 1, -1]
        for outlook in bulletins
    }
    days = [day for day in probabilities if day < len(is_scorable) and is_scorable[day, 0]]
    return f"{sum(probabilities[day] for day in days):.0f}, {is_exceeded[days].sum()}"


def build_columns(issues, history, policy, first_hour, last_hour):
    """Yield a label and a column for each pollutant whose information threshold was exceeded."""
    contingency_table = ContingencyTable(history.region, policy)
    messages = []
    bulletins = []
    for issue in issues:
        contingency_table.add_issue(issue)
        if history.region.is_bulletin_hour(issue.hour):
            bulletins.append(issue.alert_outlook)
        messages += [(issue.hour, message) for message in issue.alert_outlook.messages]
    rows = {(row["rule"], row["trigger"]): row for row in contingency_table.compute_score_rows(history)}
    triggers = {
        "smogcast: CSI (hits, misses, false alarms), warning": f"{policy.trigger_probability:g}",
        "Early persistence": "early persistence",
        "Persistence": "persistence",
    }
    for rule in policy.rules:
        if rule.kind != "information" or rows.get((rule.id, "persistence"), {}).get("csi") is None:
            continue
        score_rows = {name: rows[rule.id, trigger] for name, trigger in triggers.items()}
        column = score_alerts(rule, history, messages, score_rows, first_hour, last_hour)
        alert_rule = next(other for other in policy.rules if (other.pollutant, other.kind) == (rule.pollutant, "alert"))
        for calibrated_rule in (rule, alert_rule):
            label = f"{calibrated_rule.kind.title()} days: expected, measured"
            column[label] = format_calibration(calibrated_rule, history, bulletins)
        yield describe_variable(rule.pollutant).label, column


def print_table(table):
    print("| |", " | ".join(table), "|\n" + "|---" * (len(table) + 1) + "|")
    for name in next(iter(table.values())):
        print("|", " | ".join([name, *(str(column[name]) for column in table.values())]), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="+", type=Path)
    parser.add_argument("--winter", type=int, default=2016, help="the year in which it begins")
    options = parser.parse_args()
    table = {}
    for directory in options.directories:
        _, settings, ((region, arrivals),) = load_task(directory)
        first_hour, last_hour = get_winter_hours(region, options.winter)
        history = History.from_arrivals(region, arrivals, last_hour + 1)
        issues = replay(region, arrivals, settings, first_hour, last_hour, every_hour=True)
        for name, column in build_columns(issues, history, settings.alerts.build_policy(), first_hour, last_hour):
            table[f"{directory.name.title()} {name}"] = column
    print_table(table)


if __name__ == "__main__":
    main()
