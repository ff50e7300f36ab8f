import numpy as np
from support.alert_issues import INFORMATION_RULE, MIDNIGHT_HOUR, make_issue, make_region, repeat_daily_means

from smogcast.models.alerts.detection import AlertPolicy, AssessedIssue, detect_episodes
from smogcast.models.core.history import History
from smogcast.models.verification.triggers import ContingencyTable


def test_the_table_counts_each_trigger_and_persistence_and_skips_unmeasured_days():
    truth = repeat_daily_means(10, 60, 60, 10, np.nan, 60)
    policy = AlertPolicy((INFORMATION_RULE,))
    # The probability for the next day, in tenths, given at 09:00 and at 18:00.
    tenths = [(3, 8), (6, 0), (4, 4), (9, 9), (0, 0)]
    table = ContingencyTable(make_region(), policy)
    for day, pair in enumerate(tenths):
        for hour, high_trajectory_count in zip((24 * day + 9, 24 * day + 18), pair, strict=True):
            issue = make_issue(
                MIDNIGHT_HOUR + hour,
                truth[:hour],
                np.where(np.arange(10) < high_trajectory_count, 60, 10)[:, None, None],
            )
            _, outlook = detect_episodes(None, issue, policy)
            table.add_issue(AssessedIssue.extend(issue, outlook))
    readings = np.append(repeat_daily_means(10), truth)[:, None, None]
    history = History(make_region(), MIDNIGHT_HOUR - 24, MIDNIGHT_HOUR + len(truth), readings, np.empty(0), np.empty(0))
    keys = "hits", "misses", "false_alarms", "csi", "warning_hours"
    rows = {row["trigger"]: tuple(row[key] for key in keys) for row in table.compute_score_rows(history)}
    assert rows["0.3"] == (2, 1, 1, 0.5, 15)
    assert rows["0.5"] == (2, 1, 0, 0.667, 10.5)
    assert rows["0.9"] == (0, 3, 0, 0, None)
    assert rows["persistence"] == (1, 2, 1, 0.25, 0)
    assert rows["early persistence"] == (0, 3, 1, 0, None)
