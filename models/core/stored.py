"""The base class of every record that is written to the store."""

from collections.abc import Mapping
from typing import Any, Self

import msgspec


class StoredRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A record whose fields each declare their stored key with `field(name=...)`.

    Attributes can be renamed freely; stored keys are part of the store format. An unknown key is a decode error, so a
    changed key cannot make a field fall back to its default. A field that is added needs a default.
    """

    def to_stored_fields(self) -> dict[str, Any]:
        """Return the field values by stored key."""
        return dict(zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True))

    @classmethod
    def from_stored_fields(cls, values: Mapping[str, Any]) -> Self:
        """Build a record from `values` by stored key. Raises `KeyError` for a key that the record does not declare."""
        attribute_names = dict(zip(cls.__struct_encode_fields__, cls.__struct_fields__, strict=True))
        return cls(**{attribute_names[key]: value for key, value in values.items()})
