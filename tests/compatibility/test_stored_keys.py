"""Stored keys may be added with a default. They are never dropped or renamed, and a changed key is a decode error."""

import zlib
from typing import Literal

import msgspec
import pytest
from msgspec import inspect

from . import adapter
from .harness import load_fixture_json
from .records import (
    BLOB_COLUMNS,
    RECORD_TYPES,
    describe_stored_keys,
    find_incompatible_keys,
    get_root_name,
    list_alternatives,
    read_rows,
    walk_type,
)

RELEASED_KEYS = load_fixture_json("stored_keys.json")
RECORD_ROOTS = [root for root in adapter.ROOT_TYPES if "record" in RELEASED_KEYS.get(root, {}).get("types", ())]


def test_stored_keys_are_compatible_with_the_release():
    assert find_incompatible_keys(RELEASED_KEYS, describe_stored_keys(adapter.ROOT_TYPES)) == []


@pytest.mark.parametrize(
    ("fields", "expected_errors"),
    [
        ([("level", Literal["low", "high", "extreme"]), ("peak", float | None, 0.0), ("note", str, "")], []),
        ([("level", str), ("maximum", float, 0.0)], ["root/peak: removed or renamed"]),
        ([("level", str), ("peak", int, 0)], ["root/peak: no longer accepts float"]),
        ([("level", Literal["low"]), ("peak", float, 0.0)], ["root/level: no longer accepts str=high"]),
        ([("level", str), ("peak", float)], ["root/peak: no longer has a default"]),
        ([("level", str), ("note", str), ("peak", float, 0.0)], ["root/note: added without a default"]),
    ],
)
def test_key_comparison_allows_only_compatible_changes(fields, expected_errors):
    released_type = msgspec.defstruct("Released", [("level", Literal["low", "high"]), ("peak", float, 0.0)])
    released_keys = describe_stored_keys({"root": released_type})
    current_keys = describe_stored_keys({"root": msgspec.defstruct("Current", fields)})
    assert find_incompatible_keys(released_keys, current_keys) == expected_errors


def test_every_record_type_rejects_unknown_keys():
    """This also covers the types of which the release's store has no instance."""
    permissive_paths = []
    for root, root_type in adapter.ROOT_TYPES.items():
        for path, type_info, _ in walk_type(root, inspect.type_info(root_type)):
            record_types = [member for member in list_alternatives(type_info) if isinstance(member, RECORD_TYPES)]
            if not all(getattr(record_type, "forbid_unknown_fields", False) for record_type in record_types):
                permissive_paths.append(path)
    assert permissive_paths == []


def read_last_document(store_path, root):
    """Return the last record of this root in a store of the release, as untyped MessagePack values."""
    table = root.partition(":")[0]
    rows = [row for row in read_rows(store_path, table) if get_root_name(table, row) == root]
    blob = rows[-1][BLOB_COLUMNS[table]]
    return msgspec.msgpack.decode(zlib.decompress(blob) if root == "forecasts" else blob)


def find_records(value, path):
    """Yield `(path, record)` for each record inside `value`, with paths as in `RELEASED_KEYS`."""
    if not isinstance(value, dict | list) or path not in RELEASED_KEYS:
        return
    if "record" in RELEASED_KEYS[path]["types"]:
        yield path, value
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        segment = "*" if f"{path}/*" in RELEASED_KEYS else key
        yield from find_records(child, f"{path}/{segment}")


@pytest.mark.parametrize("root", RECORD_ROOTS)
def test_changed_key_is_a_decode_error(release_directory, root):
    document = read_last_document(release_directory / "production" / "smogcast.db", root)
    record_by_path = dict(find_records(document, root))
    assert root in record_by_path
    for record in record_by_path.values():
        for key in list(record):
            record["changed_key"] = record.pop(key)
            with pytest.raises(adapter.DECODE_ERROR):
                adapter.decode_message_pack(root, msgspec.msgpack.encode(document))
            record[key] = record.pop("changed_key")
    assert adapter.decode_message_pack(root, msgspec.msgpack.encode(document)) is not None
