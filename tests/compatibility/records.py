"""Stored records and their types as plain JSON values, identified by stored keys only."""

import dataclasses
import hashlib
import math
import sqlite3
from contextlib import closing

import msgspec
import numpy as np
from msgspec import inspect

# The tables of release 0.1.0, with the columns that identify a row.
PRIMARY_KEYS = {
    "alerts": ["number"],
    "arrivals": ["id"],
    "daily_values": ["place", "variable", "day"],
    "facts": ["key"],
    "feed_marks": ["feed", "key"],
    "feeds": ["name"],
    "forecasts": ["region", "hour"],
    "models": ["version"],
    "outbox": ["id"],
    "places": ["number"],
    "regions": ["name"],
    "scores": ["issued", "region", "band"],
    "series": ["place", "forecast", "variable"],
    "snapshots": ["region", "stage"],
    "trajectories": ["region"],
    "variables": ["number"],
}
BLOB_COLUMNS = {
    "alerts": "message",
    "arrivals": "rows",
    "forecasts": "summary",
    "models": "model",
    "regions": "definition",
    "scores": "score",
    "snapshots": "state",
    "trajectories": "array",
}
RECORD_TYPES = (inspect.StructType, inspect.DataclassType)


def read_rows(store_path, table):
    with closing(sqlite3.connect(store_path)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(f"SELECT * FROM {table}")]


def get_root_name(table, row):
    return f"snapshots:{row['stage']}" if table == "snapshots" else table


def dump_table(store_path, table, decode_blob):
    """Return the rows of `table` by primary key, with the BLOB column decoded by `decode_blob(root, blob)`."""
    rows = {}
    for row in read_rows(store_path, table):
        if column := BLOB_COLUMNS.get(table):
            record = decode_blob(get_root_name(table, row), row[column])
            row[column] = to_plain_value(record)
        primary_key = " ".join(str(row[name]) for name in PRIMARY_KEYS[table])
        rows[primary_key] = row
    return rows


def to_plain_value(value):
    """Convert a decoded record to JSON values. Arrays and bytes are represented by a digest."""
    if isinstance(value, msgspec.Struct) or dataclasses.is_dataclass(value):
        fields = inspect_fields(value)
        return {key: to_plain_value(getattr(value, attribute)) for key, attribute in fields.items()}
    if isinstance(value, dict):
        return {key: to_plain_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain_value(item) for item in value]
    if isinstance(value, np.ndarray):
        return f"{value.dtype.str} {value.shape} {to_plain_value(value.tobytes())}"
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()[:16]
    if isinstance(value, float) and not math.isfinite(value):
        return repr(value)
    return value


def inspect_fields(record):
    """Return the attribute name for each stored key of `record`. In the release, records were dataclasses."""
    if isinstance(record, msgspec.Struct):
        return dict(zip(record.__struct_encode_fields__, record.__struct_fields__, strict=True))
    return {field.name: field.name for field in dataclasses.fields(record)}


def list_alternatives(type_info):
    return type_info.types if isinstance(type_info, inspect.UnionType) else (type_info,)


def list_children(type_info):
    """Return `(path_segment, type_info, is_required)` for each value directly inside a value of this type."""
    if isinstance(type_info, RECORD_TYPES):
        return [(field.encode_name, field.type, field.required) for field in type_info.fields]
    if isinstance(type_info, inspect.NamedTupleType):
        return [(str(index), field.type, field.required) for index, field in enumerate(type_info.fields)]
    if isinstance(type_info, inspect.TupleType):
        return [(str(index), item_type, True) for index, item_type in enumerate(type_info.item_types)]
    if isinstance(type_info, inspect.CollectionType):
        return [("*", type_info.item_type, True)]
    if isinstance(type_info, inspect.DictType):
        return [("*", type_info.value_type, True)]
    return []


def walk_type(path, type_info, is_required=True):
    """Yield `(path, type_info, is_required)` for this type and every type reachable from it."""
    yield path, type_info, is_required
    for alternative in list_alternatives(type_info):
        for segment, child_type, is_child_required in list_children(alternative):
            yield from walk_type(f"{path}/{segment}", child_type, is_child_required)


def list_wire_types(type_info):
    """Return the MessagePack forms that this type accepts. One value of a literal or enum is written as `str=open`."""
    if isinstance(type_info, inspect.UnionType):
        return [name for alternative in type_info.types for name in list_wire_types(alternative)]
    if isinstance(type_info, inspect.LiteralType):
        return [f"{type(value).__name__}={value}" for value in type_info.values]
    if isinstance(type_info, inspect.EnumType):
        return [f"{type(member.value).__name__}={member.value}" for member in type_info.cls]
    if isinstance(type_info, RECORD_TYPES):
        return ["array" if getattr(type_info, "array_like", False) else "record"]
    if isinstance(type_info, inspect.CollectionType | inspect.TupleType | inspect.NamedTupleType):
        return ["array"]
    if isinstance(type_info, inspect.CustomType):
        return [type_info.cls.__name__]
    return [type(type_info).__name__.removesuffix("Type").lower()]


def describe_stored_keys(root_types):
    """Return `{path: {"types": [...], "required": bool}}` for everything reachable from `root_types`."""
    return {
        path: {"types": sorted(list_wire_types(type_info)), "required": is_required}
        for root, root_type in root_types.items()
        for path, type_info, is_required in walk_type(root, inspect.type_info(root_type))
    }


def find_incompatible_keys(released_keys, current_keys):
    """Return one line for each change that would stop a record of the release from decoding."""
    errors = []
    for path, released in released_keys.items():
        current = current_keys.get(path)
        if current is None:
            errors.append(f"{path}: removed or renamed")
            continue
        for wire_type in released["types"]:
            base_type = wire_type.partition("=")[0]
            if wire_type not in current["types"] and base_type not in current["types"]:
                errors.append(f"{path}: no longer accepts {wire_type}")
        if current["required"] and not released["required"]:
            errors.append(f"{path}: no longer has a default")
    for path, current in current_keys.items():
        parent_path = path.rpartition("/")[0]
        if path not in released_keys and parent_path in released_keys and current["required"]:
            errors.append(f"{path}: added without a default")
    return errors
