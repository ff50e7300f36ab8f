"""The reference for a service's outputs: one uninterrupted replay of the inputs that its store recorded."""

import json

from support.servers import query_influx

from smogcast.models.hours import to_time
from smogcast.pipelines.beam.block import rebuild_snapshots, split_into_blocks
from smogcast.pipelines.beam.engine import LocalEngine
from smogcast.pipelines.service.commit import commit_result
from smogcast.pipelines.service.tick import Service
from smogcast.pipelines.user_members import create_member_references
from smogcast.state import archive, progress, versions
from smogcast.state.influx import references
from smogcast.state.store import Store

OUTPUT_COLUMNS_BY_TABLE = {
    "forecasts": "region, hour, mode, summary",
    "alerts": "id, episode, hour, message",
    "scores": "region, issued, band, score",
    "trajectories": "*",
    "snapshots": "*",
}
SERVICE_MEASUREMENTS = {"service", "outbox", "feed"}


def replay_store(settings, influx=None):
    """Replay the store's arrivals and model activations into a second store, and return its settings."""
    replay_settings = settings.model_copy(update={"store": settings.store.with_name("replay.db"), "influx": influx})
    with Store(settings.store) as store:
        store.copy_to(replay_settings.store)
    with Store(replay_settings.store) as store:
        issues = store.db.execute("SELECT region, hour, mode FROM forecasts ORDER BY hour").fetchall()
        for table in OUTPUT_COLUMNS_BY_TABLE:
            store.db.execute(f"DELETE FROM {table}")
        for _, region, _ in progress.list_region_progress(store):
            modes_by_hour = {hour: mode for name, hour, mode in issues if name == region.name}
            _replay_region(store, replay_settings, region, modes_by_hour)
        references.queue_full_export(store, influx, 0)
    _, last_hour, _ = issues[-1]
    Service(replay_settings, LocalEngine()).export_to_influx(to_time(last_hour))
    return replay_settings


def _replay_region(store, settings, region, modes_by_hour):
    arrivals = archive.load_arrivals(store, region)
    start_hour = min(modes_by_hour) - 1
    snapshots = rebuild_snapshots(region, arrivals, start_hour)
    progress.save_progress(store, progress.RegionProgress(start_hour, region, ""), snapshots)

    def get_mode_and_model(hour):
        version = versions.find_active_version(store, region, hour)
        model_path = str(versions.export_model(store, version, settings.cache_directory)) if version else ""
        return modes_by_hour[hour], model_path

    blocks = split_into_blocks(
        region,
        start_hour,
        list(modes_by_hour),
        arrivals,
        settings.alerts.build_policy(),
        snapshots,
        get_mode_and_model,
        user_members=create_member_references(settings),
    )
    for result in LocalEngine().run_blocks(list(blocks)):
        assert commit_result(store, settings, result, to_time(result.end_hour)), result.error


def list_differing_outputs(settings, replay_settings):
    """Return the names of the tables and measurements that differ between the two stores."""
    actual = dump_outputs(settings)
    expected = dump_outputs(replay_settings)
    return sorted(name for name in actual.keys() | expected.keys() if actual.get(name) != expected.get(name))


def dump_outputs(settings):
    """Return the sorted rows of each output table and InfluxDB measurement."""
    with Store(settings.store) as store:
        outputs = {
            table: sorted(store.db.execute(f"SELECT {columns} FROM {table}"))
            for table, columns in OUTPUT_COLUMNS_BY_TABLE.items()
        }
    if settings.influx:
        for name in {row["name"] for row in query_influx(settings.influx, "SHOW MEASUREMENTS")} - SERVICE_MEASUREMENTS:
            rows = query_influx(settings.influx, f'SELECT * FROM "{name}"')
            outputs[f"InfluxDB {name}"] = sorted(json.dumps(row, sort_keys=True) for row in rows)
        assert outputs["InfluxDB forecast"]
    return outputs
