"""Copying the alerts and readings that a backup lacks from the store that it replaces, which may be damaged.

Rows are copied by column name, so the two stores may have different formats.
"""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..models.alerts.messages import AlertMessage
from ..models.core.arrivals import ARRIVAL_DTYPE
from ..models.core.region import Station
from . import locations, metadata
from .codec import CorruptDataError, compress, decode_msgpack, decompress, remove_checksum
from .integrity import is_transient_error
from .outbox import INFLUX_CHANNEL
from .store import Store

Row = dict[str, Any]

CHUNK_KEY_COLUMNS = ("forecast", "first_hour", "last_hour", "first_seen", "last_seen", "arrived_at", "source")
"""With the location, these identify a row of `arrivals` in both stores."""
CONSOLE_RECORD_TABLES = {
    "bulletins": (("day", "version"), "bulletin"),
    "notices": (("id",), "notice"),
    "draft_items": (("day", "key"), "content"),
    "zone_results": (("day",), "results"),
    "deliveries": (("reference", "channel"), None),
    "audit_log": (("number",), None),
}
"""By table: its key columns, and its column with a checksum."""
CONSOLE_STATE_TABLES = {"users": "name", "credentials": "digest", "exclusions": "number"}
"""The tables, with their keys, from which a row can be deleted."""


@dataclass
class SalvageReport:
    """What was copied. `unreadable_tables` are those of the replaced store that could not be read in full."""

    episodes: list[str] = field(default_factory=list)
    value_count: int = 0
    unreadable_tables: set[str] = field(default_factory=set)

    @property
    def has_all_alerts(self) -> bool:
        return not self.unreadable_tables & {"alerts", "outbox"}

    @property
    def has_all_readings(self) -> bool:
        return not self.unreadable_tables & {"places", "variables", "arrivals", "daily_values"}


class Salvage:
    """Merges `source`, the replaced store, into `target`, a verified copy of the backup.

    Args:
        current_hour: The hour of the system clock.
        is_clock_jump_undone: Whether the backup is the copy from before a clock jump, which is thus known to be wrong.
    """

    def __init__(
        self, source: sqlite3.Connection, target: Store, current_hour: int, *, is_clock_jump_undone: bool
    ) -> None:
        self.source = source
        self.target = target
        self.report = SalvageReport()
        self.current_hour = current_hour
        self.watermark = metadata.WATERMARK.get_or(target, 0)
        self.first_wrong_hour = current_hour + 2
        """An arrival or issue hour from this one on was written by a clock that ran ahead."""
        if is_clock_jump_undone:
            for row in self._read_rows("facts", "key"):
                if row["key"] == metadata.CLOCK_JUMP_HOUR.name:
                    self.first_wrong_hour = min(self.first_wrong_hour, json.loads(row["value"]))

    def copy_all(self) -> SalvageReport:
        with self.target.transaction():
            copied_alert_ids = self._copy_alerts()
            copied_notice_ids = self._copy_console_tables()
            self._copy_outbox(copied_alert_ids | copied_notice_ids)
            location_numbers = self._copy_locations()
            variable_numbers = self._copy_variables()
            self._copy_new_series(location_numbers, variable_numbers)
            self._copy_arrivals(location_numbers, variable_numbers)
            self._copy_daily_values(location_numbers, variable_numbers)
            self._copy_samples()
        return self.report

    def _copy_alerts(self) -> set[str]:
        """Add the missing messages and update the others. Returns the ids for which `source` is authoritative."""
        source_rows = [row for row in self._read_rows("alerts", "number") if self._has_intact_message(row)]
        source_ids = {row["id"] for row in source_rows}
        backup_rows = {row["id"]: row for row in _select_rows(self.target.db, "SELECT * FROM alerts")}
        episodes_ahead_in_backup = {row["episode"] for row in backup_rows.values() if row["id"] not in source_ids}
        trusted_hours = [row["hour"] for row in source_rows if row["hour"] < self.first_wrong_hour]
        last_trusted_hour = max([self.watermark, *trusted_hours])
        copied_ids = set()
        for row in source_rows:
            backup_row = backup_rows.get(row["id"], {})
            is_decided_in_backup = backup_row.get("approval", "pending") != "pending"
            if is_decided_in_backup and (row["approval"] == "pending" or row["episode"] in episodes_ahead_in_backup):
                continue
            if row["hour"] >= self.first_wrong_hour:
                row["hour"] = last_trusted_hour
                row["issued_at"] = last_trusted_hour * 3600
                row["decided_at"] = row["decided_at"] and last_trusted_hour * 3600
            row["number"] = backup_row.get("number")
            self._write_row("alerts", row)
            copied_ids.add(row["id"])
            if row["approval"] != backup_row.get("approval") and row["episode"] not in self.report.episodes:
                self.report.episodes.append(row["episode"])
        return copied_ids

    def _copy_console_tables(self) -> set[str]:
        """Copy bulletins, accounts and the audit log, and return the ids of the copied notices."""
        notice_ids = set()
        for table, (key_columns, blob_column) in CONSOLE_RECORD_TABLES.items():
            for row in self._read_rows(table, *key_columns):
                with suppress(CorruptDataError):
                    if blob_column and row[blob_column]:
                        remove_checksum(row[blob_column])
                    self._write_row(table, row)
                    if table == "notices":
                        notice_ids.add(row["id"])
        for table, key_column in CONSOLE_STATE_TABLES.items():
            rows = list(self._read_rows(table, key_column))
            # The backup must not bring back a removed account or a revoked credential.
            if table not in self.report.unreadable_tables or table == "credentials":
                self.target.db.execute(f"DELETE FROM {table}")
            for row in rows:
                self._write_row(table, row)
        return notice_ids

    def _has_intact_message(self, row: Row) -> bool:
        try:
            decode_msgpack(row["message"], AlertMessage)
        except CorruptDataError:
            self.report.unreadable_tables.add("alerts")
            return False
        return True

    def _copy_outbox(self, alert_ids: set[str]) -> None:
        """Take the source's queue for `alert_ids`, so that what it has delivered is not sent again."""

        def is_copied(entry: Row) -> bool:
            alert_id = entry["reference"].partition(" ")[0]
            return entry["channel"] != INFLUX_CHANNEL and alert_id in alert_ids

        def get_key(entry: Row) -> tuple[str, str, str]:
            return entry["channel"], entry["kind"], entry["reference"]

        source_entries = [entry for entry in self._read_rows("outbox", "id") if is_copied(entry)]
        source_keys = {get_key(entry) for entry in source_entries}
        is_source_complete = "outbox" not in self.report.unreadable_tables
        for entry in list(_select_rows(self.target.db, "SELECT * FROM outbox")):
            if get_key(entry) in source_keys or (is_source_complete and is_copied(entry)):
                self.target.db.execute("DELETE FROM outbox WHERE id = ?", (entry["id"],))
        for entry in source_entries:
            self._write_row("outbox", entry | {"id": None})

    def _copy_locations(self) -> dict[int, int]:
        """Return the target's location numbers by the source's."""
        rows = list(self._read_rows("places", "number"))
        columns = ("id", "name", "latitude", "longitude", "type", "zone")
        locations.upsert_locations(self.target, [Station(*(row[column] for column in columns)) for row in rows])
        source_regions = {row["id"]: row["region"] for row in rows if row["region"] is not None}
        locations.save_region_assignments(self.target, source_regions | locations.load_region_assignments(self.target))
        numbers = locations.get_location_numbers(self.target)
        return {row["number"]: numbers[row["id"]] for row in rows}

    def _copy_variables(self) -> dict[int, int]:
        """Return the target's variable numbers by the source's."""
        rows = list(self._read_rows("variables", "number"))
        numbers = locations.get_variable_numbers(self.target, [row["name"] for row in rows])
        return {row["number"]: numbers[row["name"]] for row in rows}

    def _copy_new_series(self, location_numbers: Mapping[int, int], variable_numbers: Mapping[int, int]) -> None:
        backup_keys = set(self.target.db.execute("SELECT place, forecast, variable FROM series"))
        for row in self._read_rows("series", "place", "forecast", "variable"):
            location = location_numbers.get(row["place"])
            variable = variable_numbers.get(row["variable"])
            if location is None or variable is None:
                continue
            key = (location, row["forecast"], variable)
            if key not in backup_keys:
                self._write_row("series", row | {"place": location, "variable": variable})
            elif "value_count" in row:
                query = """UPDATE series SET value_count = max(value_count, ?)
                           WHERE place = ? AND forecast = ? AND variable = ?"""
                self.target.db.execute(query, (row["value_count"], *key))

    def _copy_arrivals(self, location_numbers: Mapping[int, int], variable_numbers: Mapping[int, int]) -> None:
        """Append the missing chunks with their arrival hours, so that no issue sees a reading earlier than it did."""
        backup_keys = Counter(self.target.db.execute(f"SELECT place, {', '.join(CHUNK_KEY_COLUMNS)} FROM arrivals"))
        last_arrival_hour = self.watermark + 1
        for chunk in self._read_rows("arrivals", "id"):
            location = location_numbers.get(chunk["place"])
            key = (location, *(chunk[column] for column in CHUNK_KEY_COLUMNS))
            if backup_keys[key]:
                backup_keys[key] -= 1
                continue
            try:
                rows = np.frombuffer(decompress(chunk["rows"]), ARRIVAL_DTYPE).copy()
                rows["place"] = location_numbers[chunk["place"]]
                rows["variable"] = [variable_numbers[number] for number in rows["variable"].tolist()]
            except CorruptDataError, KeyError:
                self.report.unreadable_tables.add("arrivals")
                continue
            if chunk["last_seen"] < self.first_wrong_hour:
                last_arrival_hour = max(last_arrival_hour, chunk["last_seen"])
            else:
                rows = self._correct_arrival_hours(rows, last_arrival_hour)
                chunk["arrived_at"] = min(chunk["arrived_at"], self.current_hour * 3600)
            if len(rows):
                self._append_chunk(chunk | {"id": None, "place": location}, rows)

    def _correct_arrival_hours(self, rows: np.ndarray, earliest_hour: int) -> np.ndarray:
        """Date what arrived under a wrong clock as `import` would, but not before `earliest_hour`."""
        from .intake import DEFAULT_NWP_DELAY_HOURS

        is_forecast = rows["run"] > 0
        due_hours = np.where(is_forecast, rows["run"] + DEFAULT_NWP_DELAY_HOURS, rows["hour"] + 1)
        is_wrong = rows["seen"] >= self.first_wrong_hour
        rows["seen"] = np.where(is_wrong, np.maximum(due_hours, earliest_hour), rows["seen"])
        has_happened = np.where(is_forecast, rows["run"], rows["hour"] + 1) <= self.current_hour
        return rows[has_happened]

    def _append_chunk(self, chunk: Row, rows: np.ndarray) -> None:
        for column in ("hour", "seen"):
            chunk[f"first_{column}"] = int(rows[column].min())
            chunk[f"last_{column}"] = int(rows[column].max())
        chunk["rows"] = compress(rows.tobytes())
        self._write_row("arrivals", chunk)
        for variable in np.unique(rows["variable"]).tolist():
            hours = rows["hour"][rows["variable"] == variable]
            self.target.db.execute(
                """INSERT INTO series (place, forecast, variable, first_hour, last_hour) VALUES (?, ?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET
                   first_hour = min(first_hour, excluded.first_hour), last_hour = max(last_hour, excluded.last_hour)""",
                (chunk["place"], chunk["forecast"], variable, int(hours.min()), int(hours.max())),
            )
        if chunk["first_seen"] <= self.watermark:  # the backup's snapshots lack these rows, and must be rebuilt
            self.target.db.execute("UPDATE places SET backdated = backdated + 1 WHERE number = ?", (chunk["place"],))
        self.report.value_count += len(rows)

    def _copy_daily_values(self, location_numbers: Mapping[int, int], variable_numbers: Mapping[int, int]) -> None:
        query = """INSERT INTO daily_values (place, variable, day, value) VALUES (?, ?, ?, ?)
                   ON CONFLICT DO UPDATE SET value = excluded.value WHERE value IS NOT excluded.value"""
        for row in self._read_rows("daily_values", "place", "variable", "day"):
            if row["place"] in location_numbers and row["variable"] in variable_numbers:
                values = (location_numbers[row["place"]], variable_numbers[row["variable"]], row["day"], row["value"])
                self.report.value_count += self.target.db.execute(query, values).rowcount

    def _copy_samples(self) -> None:
        """Copy the intact samples, so that an hour in progress keeps those that arrived since the backup."""
        for row in self._read_rows("samples", "feed", "station", "variable", "week", "sensor", "marks_end"):
            with suppress(CorruptDataError):
                decompress(row["samples"])
                self._write_row("samples", row)

    def _read_rows(self, table: str, *key_columns: str) -> Iterator[Row]:
        """Yield the source's rows in key order. If the table is damaged, yield those before and after the damage."""
        yielded_keys = set()
        try:
            for row in _select_rows(self.source, f"SELECT * FROM {table} ORDER BY {', '.join(key_columns)}"):
                yielded_keys.add(tuple(row[column] for column in key_columns))
                yield row
            return
        except sqlite3.DatabaseError as error:
            if is_transient_error(error):
                raise
            self.report.unreadable_tables.add(table)
        newest_rows = []
        descending_order = ", ".join(f"{column} DESC" for column in key_columns)
        try:
            for row in _select_rows(self.source, f"SELECT * FROM {table} ORDER BY {descending_order}"):
                if tuple(row[column] for column in key_columns) in yielded_keys:
                    break
                newest_rows.append(row)
        except sqlite3.DatabaseError as error:
            if is_transient_error(error):
                raise
        yield from reversed(newest_rows)

    def _write_row(self, table: str, row: Row) -> None:
        """Insert or replace `row`, with those of its columns that the target has."""
        target_columns = self.target.db.execute("SELECT name FROM pragma_table_info(?)", (table,))
        columns = [name for (name,) in target_columns if name in row]
        placeholders = ", ".join("?" for _ in columns)
        try:
            query = f"REPLACE INTO {table} ({', '.join(columns)}) VALUES ({placeholders})"
            self.target.db.execute(query, [row[column] for column in columns])
        except sqlite3.IntegrityError:
            self.report.unreadable_tables.add(table)


def _select_rows(connection: sqlite3.Connection, query: str) -> Iterator[Row]:
    with closing(connection.execute(query)) as cursor:
        columns = [description[0] for description in cursor.description]
        for values in cursor:
            yield dict(zip(columns, values, strict=True))
