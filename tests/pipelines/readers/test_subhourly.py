"""Simulated sub-hourly samples give the same hourly means however they are split over files."""

import os
from contextlib import closing
from sqlite3 import connect

import numpy as np
import pandas as pd
import pytest
from support.reader_helpers import load_stored_values, read_content
from support.service_harness import run_cli

from smogcast.pipelines import network, settings
from smogcast.pipelines.feeds.poller import Poller
from smogcast.pipelines.service import inbox
from smogcast.state import archive, intake
from smogcast.state.store import APPLICATION_ID, MIGRATIONS_DIRECTORY, Store

START = pd.Timestamp("2024-01-31T10:00Z")
HOUR = pd.Timedelta(hours=1)
NOW = START + 200 * HOUR
SAMPLES = pd.Series([250.0, 240, 230, 210, 180, 135], pd.date_range(START, periods=6, freq="10min"))


def format_csv(series):
    return series.rename("pm10").to_frame().assign(station="a").to_csv(index_label="time")


def add_series(store, series, now=NOW, **options):
    return intake.ingest_readings(store, read_content(format_csv(series), **options), "test", now)


def write_sample_files(directory, series):
    directory.mkdir(exist_ok=True)
    paths = [directory / f"{time:%d%H%M}.csv" for time in series.index]
    for index, path in enumerate(paths):
        path.write_text(format_csv(series.iloc[[index]]))
    return paths


@pytest.mark.parametrize("seed", range(24))
def test_any_split_order_and_revision_gives_the_means_of_pandas(seed):
    generator = np.random.default_rng(seed)
    minutes = [5, 10, 15, 20, 30, 10][seed % 6]
    stamp = generator.choice(["start", "end"])
    timezone = generator.choice(["UTC", "Asia/Kolkata"])
    times = pd.date_range("2024-01-31 21:00", periods=5 * 60 // minutes, freq=f"{minutes}min", tz=timezone)
    series = pd.Series(generator.uniform(1, 300, len(times)).round(1), times)
    series = series.drop(times[generator.choice(len(times), len(times) // 8, replace=False)])
    hours = series.resample("h", closed="left" if stamp == "start" else "right", label="left")
    expected = hours.mean()[hours.count() * minutes >= 45]

    file_indices = generator.integers(0, generator.integers(2, 16), len(series))
    with Store() as store:
        add_series(store, series.sample(3, random_state=generator) + 500, stamp=stamp)
        for file_index in generator.permutation(np.unique(file_indices)):
            add_series(store, series[file_indices == file_index], stamp=stamp)
        expected.index = expected.index.tz_convert("UTC").floor("h")
        assert load_stored_values(store) == pytest.approx(expected.to_dict())


def test_an_hour_is_withdrawn_below_the_capture_and_follows_revisions():
    with Store() as store:
        add_series(store, SAMPLES[:1])
        assert load_stored_values(store) == {START: 250}  # control: alone, it is an hourly reading
        add_series(store, SAMPLES[1:4])
        assert load_stored_values(store) == {}
        add_series(store, SAMPLES[4:])
        assert load_stored_values(store) == {START: 207.5}
        add_series(store, SAMPLES[:1] + 60)
        assert load_stored_values(store) == {START: 217.5}
        add_series(store, SAMPLES.iloc[[2, 3]] * 0 - 999)
        assert load_stored_values(store) == {}


def test_a_lone_sample_of_a_known_subhourly_series_is_no_hour():
    with Store() as store:
        add_series(store, SAMPLES)
        add_series(store, pd.Series([5.0], [START + 3 * HOUR]))
        assert load_stored_values(store) == {START: 207.5}


def test_hourly_history_survives_a_switch_to_samples():
    history = pd.Series(np.arange(1.0, 49), pd.date_range(end=START - HOUR, periods=48, freq="h"))
    with Store() as store:
        add_series(store, history)
        add_series(store, SAMPLES.iloc[[3]])
        add_series(store, SAMPLES.iloc[[0]])
        assert load_stored_values(store) == history.to_dict() | {START: 230}


def test_hourly_files_off_the_full_hour_are_stored_from_the_second_one():
    with Store() as store:
        add_series(store, SAMPLES.iloc[[1]])
        assert load_stored_values(store) == {}
        add_series(store, SAMPLES.iloc[[1]].shift(freq="h") + 1)
        assert load_stored_values(store) == {START: 240, START + HOUR: 241}


def test_a_file_for_each_minute_is_averaged_and_validated_hourly_means_replace_it():
    series = pd.Series(np.arange(60.0), pd.date_range(START, periods=60, freq="10min"))
    means = series.resample("h").mean()
    with Store() as store:
        for index in (3, 1, 5, 2, 4, 0, 0):
            add_series(store, series[index::6])
        assert load_stored_values(store) == means.to_dict()
        for _ in range(2):
            add_series(store, means + 7)
            assert load_stored_values(store) == (means + 7).to_dict()


def test_samples_dated_after_their_arrival_are_never_averaged():
    with Store() as store:
        add_series(store, SAMPLES[2:], now=START - HOUR)
        add_series(store, SAMPLES[:2])
        assert load_stored_values(store) == {}


def test_the_inbox_averages_across_ticks(tmp_path):
    configuration = settings.Settings(folder=tmp_path)
    with Store() as store:
        for index, part in enumerate([SAMPLES[3:], SAMPLES[:3]]):
            write_sample_files(configuration.inbox, part)
            inbox.ingest_files(store, configuration, START + (index + 1) * HOUR)
        assert load_stored_values(store) == {START: 207.5}
    assert not (configuration.inbox / "rejected").exists()


def test_a_feed_averages_across_polls(tmp_path):
    (tmp_path / "smogcast.toml").write_text('[[feeds]]\nprovider = "tables"\nfolder = "drop"\nrename = {a = "b"}')
    configuration = settings.load(tmp_path / "smogcast.toml")
    for index, part in enumerate([SAMPLES[:3], SAMPLES[3:]]):
        for path in write_sample_files(tmp_path / "drop", part):
            set_old_mtime(path)
        poller = Poller(configuration)
        poller.start_sessions(START + (index + 1) * HOUR)
        poller.wait_for_polls()
        poller.join_sessions()
    with Store(configuration.store) as store:
        assert load_stored_values(store, "b") == {START: 207.5}


def set_old_mtime(path):
    os.utime(path, (START.timestamp(), START.timestamp()))


def test_imported_history_shows_a_replay_the_mean_on_time(tmp_path):
    (tmp_path / "smogcast.toml").touch()
    with Store(tmp_path / "smogcast.db") as store:
        archive.advance_watermark(store, int(NOW.timestamp()) // 3600)
        run_cli("import", *write_sample_files(tmp_path, SAMPLES), cwd=tmp_path)
        assert load_stored_values(store, issue_time=START + HOUR) == {START: 207.5}
        run_cli("import", *write_sample_files(tmp_path, SAMPLES[5:] + 60), cwd=tmp_path)
        assert load_stored_values(store, issue_time=START + HOUR) == {START: 207.5}  # control: a revision is late
        assert load_stored_values(store) == {START: 217.5}


def test_a_backtest_of_files_averages_across_them(tmp_path):
    ((_, arrivals),) = network.load(write_sample_files(tmp_path, SAMPLES), settings.Settings())
    assert set(arrivals.readings["seen"]) == {START.timestamp() // 3600 + 1}
    assert arrivals.readings["value"][-1] == 207.5


def test_a_store_of_format_1_takes_samples(tmp_path):
    with closing(connect(tmp_path / "old.db")) as database:
        for path in sorted(MIGRATIONS_DIRECTORY.glob("001_*.sql")):
            database.executescript(path.read_text("utf-8"))
        database.executescript(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = 1")
    with Store(tmp_path / "old.db") as store:
        add_series(store, SAMPLES[:3])
        add_series(store, SAMPLES[3:])
        assert load_stored_values(store) == {START: 207.5}
