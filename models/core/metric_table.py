"""A table of diagnostic metrics, in the shape of an InfluxDB measurement."""

import msgspec
import numpy as np

from .stored import StoredRecord


class MetricTable(StoredRecord, frozen=True):
    """Diagnostics that a stage publishes: a table of `n` rows that is stored with the issue and sent to InfluxDB.

    Attributes:
        tags: Each tag's `n` values.
        fields: Each field's `[n]` numbers; NaN is left out.
        hours: `[n]` hours to which the rows refer, where that is not the issue time.
    """

    name: str = msgspec.field(name="name")
    tags: dict[str, tuple[str, ...]] = msgspec.field(name="tags")
    fields: dict[str, np.ndarray] = msgspec.field(name="fields")
    hours: np.ndarray | None = msgspec.field(name="hours", default=None)

    @classmethod
    def from_grid(cls, name: str, axes: dict[str, tuple[str, ...]], **fields: np.ndarray) -> MetricTable:
        """Build a table from `fields` arrays whose `axes` are the tags, such as `[station, pollutant]`."""
        axis_indices = np.indices([len(labels) for labels in axes.values()]).reshape(len(axes), -1)
        tags = {
            tag: tuple(labels[index] for index in label_indices)
            for (tag, labels), label_indices in zip(axes.items(), axis_indices, strict=True)
        }
        return cls(name, tags, {key: np.ravel(values).astype(np.float32) for key, values in fields.items()})
