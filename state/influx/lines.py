"""Encoding a `MetricTable` in InfluxDB's line protocol, one Arrow column at a time."""

import re
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute

from ...models.core.metric_table import MetricTable

pc: Any = pyarrow.compute  # its functions are generated at import
MAX_TEXT_LENGTH = 1000
"""In characters. InfluxDB rejects a line whose tags, or any one of whose string fields, exceed 64 kB."""


def to_line_protocol(table: MetricTable) -> bytes:
    """Return one line for each row that has a valid field. Numbers are all floats, since a field's type is fixed."""
    assert table.hours is not None
    is_valid = {name: _find_valid_values(values) for name, values in table.fields.items()}
    is_kept = np.any(list(is_valid.values()), axis=0)
    if not is_kept.any():
        return b""
    fields = [
        _join_columns("=", _escape_name(name), _encode_field(values[is_kept], is_valid[name][is_kept]))
        for name, values in table.fields.items()
    ]
    tags = [_encode_tag(name, values).filter(is_kept) for name, values in sorted(table.tags.items())]
    series_keys = _join_columns(",", table.name, *tags)
    field_sets = _join_columns(",", *fields, null_handling="skip")
    timestamps = pa.array(table.hours[is_kept].astype(np.int64) * 3600).cast(pa.string())
    lines = _join_columns(" ", series_keys, field_sets, timestamps)
    body = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0]
    return body.as_buffer().to_pybytes() + b"\n"


def sanitise_tag(text: str) -> str:
    """Return `text` as InfluxDB stores it. The protocol allows no empty tag, line break or trailing backslash."""
    return re.sub(r"[\x00-\x1f\\]", lambda match: quote(match[0]), text[:MAX_TEXT_LENGTH]) or "-"


def _find_valid_values(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) if values.dtype.kind == "f" else np.ones(len(values), bool)


def _join_columns(separator: str, *columns: Any, **options: str) -> Any:
    """Join Arrow string arrays row by row. A `str` among `columns` is repeated in every row."""
    operands = (pa.scalar(item, pa.string()) if isinstance(item, str) else item for item in (*columns, separator))
    return pc.binary_join_element_wise(*operands, **options)


def _encode_field(values: np.ndarray, is_valid: np.ndarray) -> Any:
    if values.dtype.kind == "b":
        values = values.astype(np.int64)
    if values.dtype.kind in "fiu":
        return pa.array(values, mask=~is_valid).cast(pa.string())
    return pa.array(map(_quote_string, values.tolist()), pa.string())


def _encode_tag(name: str, values: tuple[str, ...]) -> Any:
    encoded = pa.array(values, pa.string()).dictionary_encode()
    assignments = [f"{name}={_escape_name(value)}" for value in encoded.dictionary.to_pylist()]
    return pa.array(assignments, pa.string()).take(encoded.indices)


@lru_cache(maxsize=65536)
def _escape_name(text: str) -> str:
    return re.sub(r"([ ,=])", r"\\\1", sanitise_tag(text))


@lru_cache(maxsize=65536)
def _quote_string(text: str) -> str:
    printable = re.sub(r"[\x00-\x1f]", " ", text[:MAX_TEXT_LENGTH])
    escaped = printable.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'
