"""Plain hourly series are read in batches, with the results of the general path."""

import random

import pytest
from support.reader_helpers import get_hourly_values, join_notes, read_content
from support.table_layouts import write_random_table

from smogcast.pipelines.readers import table_periods


def describe_readings(readings):
    samples = sorted(
        (series.station, series.variable, series.marks_end, series.samples.tobytes(), series.hours.tolist())
        for series in readings.samples
    )
    return get_hourly_values(readings), sorted(readings.notes), samples


def format_series(values_by_station):
    rows = [
        f"2024-03-15T{hour:02}:00Z,{station},{value}"
        for station, values in values_by_station.items()
        for hour, value in values.items()
    ]
    return "\n".join(["time,station,co", *rows])


@pytest.mark.parametrize("seed", range(12))
def test_a_batch_gives_the_result_of_the_general_path(seed, monkeypatch):
    layout = write_random_table(random.Random(seed))
    actual = describe_readings(read_content(layout.content, **layout.options))
    monkeypatch.setattr(table_periods, "_are_whole_hours", lambda _: False)
    assert actual == describe_readings(read_content(layout.content, **layout.options))


def test_a_run_of_equal_values_ends_with_its_station_and_at_a_gap():
    values_by_station = {
        "A": dict.fromkeys(range(4), 317),
        "B": dict.fromkeys([*range(4, 8), *range(9, 13)], 317),
        "C": dict(enumerate([500, 400, 400])),
        "D": dict.fromkeys(range(3, 11), 300),
        "E": {0: -999, 1: 210},
    }
    notes = join_notes(read_content(format_series(values_by_station)))
    assert "Flagged 8 values as a stuck instrument's, in 'D CO'." in notes
    assert "Flagged 1 value as a missing-value code such as -999, in 'E CO'." in notes
