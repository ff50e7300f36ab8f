"""Draining the outbox into InfluxDB, through the `/write` and `/query` routes that versions 1, 2 and 3 all serve."""

import json
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Self

from filelock import FileLock, Timeout
from influxdb_client.client.influxdb_client import InfluxDBClient
from influxdb_client.rest import ApiException
from urllib3.exceptions import HTTPError

from ...models.core.metric_table import MetricTable
from ...models.errors import ConflictError, SmogcastError, UnavailableError
from .. import outbox
from ..codec import CorruptDataError
from ..outbox import INFLUX_CHANNEL
from ..store import Store
from .lines import to_line_protocol
from .schema import build_metric_tables
from .settings import TOKEN_ENVIRONMENT_VARIABLE, InfluxSettings

TARGET_BATCH_BYTES = 2_000_000
"""Entries share a request until it is this large, because InfluxDB 3 takes up to a second per request."""
MAX_REQUEST_BYTES = 8_000_000
"""InfluxDB 3 accepts at most 10 MiB."""
REQUEST_TIMEOUT_SECONDS = 30

Batch = dict[outbox.OutboxEntry, bytes]
"""The line protocol of each entry in one request."""


class InfluxUnavailableError(UnavailableError):
    """InfluxDB may accept the same request later."""


class AccessDeniedError(InfluxUnavailableError):
    """The credentials are wrong, or do not allow this request."""


class InfluxRejectedError(ConflictError):
    """InfluxDB will never accept this request."""


class RequestTooLargeError(InfluxRejectedError):
    """InfluxDB, or a proxy before it, may accept this request in parts."""


ERROR_TYPE_BY_STATUS: dict[int | None, type[SmogcastError]] = {
    400: InfluxRejectedError,
    413: RequestTooLargeError,
    422: InfluxRejectedError,
}


class InfluxConnection:
    """A synchronous connection. The client's own write API buffers in the background and loses data silently."""

    def __init__(self, settings: InfluxSettings) -> None:
        self.settings = settings
        self.was_database_missing = False
        token: Any = os.environ.get(TOKEN_ENVIRONMENT_VARIABLE, "").strip() or None
        is_basic_auth = bool(token) and ":" in token
        if token and not (token.isprintable() and (is_basic_auth or token.isascii())):
            raise InfluxUnavailableError(
                f"{TOKEN_ENVIRONMENT_VARIABLE} holds a character that no token has. Set it to the token alone."
            )
        url = str(settings.url).rstrip("/")
        self.client: Any = InfluxDBClient(
            url, token, org="-", auth_basic=is_basic_auth, timeout=REQUEST_TIMEOUT_SECONDS * 1000
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.client.close()

    def write_tables(self, tables: Iterable[MetricTable]) -> None:
        self.send_lines(b"".join(map(to_line_protocol, tables)))

    def send_lines(self, body: bytes) -> None:
        """Write `body`, in parts if it is too large. Return only after InfluxDB has acknowledged every line."""
        try:
            if len(body) > MAX_REQUEST_BYTES:
                raise RequestTooLargeError("A line is too long.")
            if body:
                self._write(body)
        except RequestTooLargeError:
            split_index = _find_split_index(body)
            if split_index is None:
                raise
            try:
                self.send_lines(body[:split_index])
            except InfluxRejectedError:
                self.send_lines(body[split_index:])
                raise
            self.send_lines(body[split_index:])

    def run_query(self, statement: str) -> list[dict[str, Any]]:
        """Return the rows of one InfluxQL statement, with their tags. Times are Unix seconds."""
        (result,) = json.loads(self._post("/query", b" ", 200, q=statement, epoch="s"))["results"]
        if "error" in result:
            raise InfluxUnavailableError(f"InfluxDB says: {result['error']}")
        return [
            {**series.get("tags", {}), **dict(zip(series["columns"], row, strict=True))}
            for series in result.get("series", ())
            for row in series.get("values", ())
        ]

    def _write(self, body: bytes, *, may_create_database: bool = True) -> None:
        try:
            self._post("/write", body, 204, precision="s")
        except InfluxUnavailableError as error:
            database = json.dumps(self.settings.database, ensure_ascii=False)
            if "no dbrp mapping" in str(error):  # version 2; version 3 creates databases automatically
                self.was_database_missing = True
                raise InfluxUnavailableError(f"InfluxDB has no bucket {database}. Create it.") from None
            if not may_create_database or "database not found" not in str(error):
                raise
            self.was_database_missing = True
            try:
                self.run_query(f"CREATE DATABASE {database}")
            except SmogcastError:
                raise InfluxUnavailableError(
                    f"InfluxDB has no database {database}, and would not make it. Create it."
                ) from None
            self._write(body, may_create_database=False)
        except InfluxRejectedError as error:
            # Dropping old points is the database owner's choice.
            if not any(f"{word} retention policy" in str(error) for word in ("beyond", "outside")):
                raise

    def _post(self, route: str, body: bytes, expected_status: int, **parameters: str) -> bytes:
        try:
            response: Any = self.client.api_client.call_api(
                route,
                "POST",
                query_params=[("db", self.settings.database), *parameters.items()],
                header_params={"Content-Type": "text/plain; charset=utf-8", "Accept": "application/json"},
                body=body,
                _preload_content=False,
                _return_http_data_only=True,
            )
            data = response.data
        except ApiException as error:
            if error.status in (401, 403):
                raise AccessDeniedError(
                    f"InfluxDB refused the credentials. Check {TOKEN_ENVIRONMENT_VARIABLE}."
                ) from None
            detail = error.body or error.reason
            if isinstance(error.body, bytes):
                detail = error.body.decode(errors="replace")
            one_line_detail = " ".join(str(detail).split())[:300]
            error_type = ERROR_TYPE_BY_STATUS.get(error.status, InfluxUnavailableError)
            raise error_type(f"InfluxDB answered {error.status}: {one_line_detail}") from None
        except HTTPError as error:
            raise InfluxUnavailableError(
                f"InfluxDB at {self.settings.url} cannot be reached ({type(error).__name__})."
            ) from None
        if response.status != expected_status:  # such as a login page, which is not an acknowledgement
            raise InfluxUnavailableError(f"{self.settings.url} does not answer as InfluxDB does. Check the address.")
        return data


def _find_split_index(body: bytes) -> int | None:
    """Return the start of a line near the middle of `body`, or None if it has only one line."""
    newline_index = body.rfind(b"\n", 0, len(body) // 2)
    if newline_index < 0:
        newline_index = body.find(b"\n", 0, -1)
    return None if newline_index < 0 else newline_index + 1


def drain_outbox(
    store: Store, influx: InfluxConnection, now: float, *, wait_for_lock: bool = False
) -> Iterator[outbox.OutboxEntry]:
    """Send the pending entries, and yield each one after InfluxDB has acknowledged or rejected it.

    A lock allows one sender at a time, so that an older state of the store never overwrites a newer one. Without
    `wait_for_lock`, a second sender returns at once.

    Raises:
        InfluxUnavailableError: The remaining entries stay queued.
    """
    try:
        lock = FileLock(f"{store.path}.influx.lock").acquire(blocking=wait_for_lock)
    except Timeout:
        return
    with lock, ThreadPoolExecutor(1) as executor:
        while entries := outbox.list_pending_entries(store, INFLUX_CHANNEL):
            batches = _build_batches(store, sorted(entries, key=_get_sort_key))
            batch = next(batches, None)
            while batch is not None:
                request = executor.submit(influx.send_lines, b"".join(batch.values()))
                # Build the next batch during the request. New entries restart the outer loop, to precede the backlog.
                has_new_entries = _get_last_entry_id(store) > entries[-1].id
                next_batch = None if has_new_entries else next(batches, None)
                _record_outcome(store, influx, batch, request, now)
                yield from batch
                batch = next_batch


def _get_sort_key(entry: outbox.OutboxEntry) -> float:
    """Sort alerts first, in queue order, and then the other entries by descending hour."""
    if entry.kind == "alert":
        return -float("inf")
    last_hour = json.loads(entry.reference)[-1]
    return -last_hour


def _get_last_entry_id(store: Store) -> int:
    query = "SELECT max(id) FROM outbox WHERE channel = ? AND due_at NOT NULL"
    return store.db.execute(query, (INFLUX_CHANNEL,)).fetchone()[0] or 0


def _build_batches(store: Store, entries: list[outbox.OutboxEntry]) -> Iterator[Batch]:
    """Yield batches of about `TARGET_BATCH_BYTES`. An entry whose data cannot be read is rejected."""
    batch: Batch = {}
    byte_count = 0
    for entry in entries:
        try:
            batch[entry] = b"".join(map(to_line_protocol, build_metric_tables(store, entry.kind, entry.reference)))
        except (SmogcastError, CorruptDataError) as error:
            store.record_if_damage(error)
            outbox.reject_entry(store, entry, f"The store's {entry.kind} {entry.reference} cannot be read: {error}")
            continue
        byte_count += len(batch[entry])
        if byte_count >= TARGET_BATCH_BYTES:
            yield batch
            batch = {}
            byte_count = 0
    if batch:
        yield batch


def _record_outcome(store: Store, influx: InfluxConnection, batch: Batch, request: Future[None], now: float) -> None:
    """Wait for `request`, and then acknowledge, reject or postpone the entries of `batch`."""
    try:
        try:
            request.result()
        except InfluxRejectedError:
            _send_individually(store, influx, batch)
        else:
            outbox.acknowledge_entries(store, batch)
    except InfluxUnavailableError as error:
        last_entry = next(reversed(batch))
        outbox.schedule_retry(store, last_entry, str(error), now)
        raise


def _send_individually(store: Store, influx: InfluxConnection, batch: Batch) -> None:
    """Send each entry in its own request, because the rejection of a batch does not identify the invalid entry."""
    for entry, body in batch.items():
        try:
            influx.send_lines(body)
        except InfluxRejectedError as error:
            outbox.reject_entry(store, entry, str(error))
        else:
            outbox.acknowledge_entries(store, [entry])
