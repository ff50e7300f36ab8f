"""Group the rows of a table by their key columns, and split a value column into series."""

from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from . import limits, stations
from .layout import TableLayout, ValueColumn
from .sheet import Column, Sheet, group_rows


class SeriesRows(NamedTuple):
    """The `rows` of one series in a value column, what the table states about it by role, and their `unit`, if any."""

    labels: dict[str, str]
    unit: str
    rows: np.ndarray


class ColumnSeries(NamedTuple):
    """The `series` of one value column, their concatenated `rows`, and the index in those at which each `starts`."""

    series: list[SeriesRows]
    rows: np.ndarray
    starts: np.ndarray


class RowGroups:
    """The groups of a table: the sets of rows with the same texts in its `key_columns`.

    Attributes:
        key_columns: The columns of the variable, the sensor and the station, by role, where the table has them.
        group_indices: The index of each row's group, shape (rows,).
        labels_by_group: Each group's texts in `key_columns`, by role.

    Raises:
        InputError: The table has more than `MAX_SERIES` series.
    """

    def __init__(self, sheet: Sheet, layout: TableLayout) -> None:
        self._sheet = sheet
        roles = layout.columns_by_role
        self.key_columns = {role: roles[role][0] for role in ("variable", "sensor") if role in roles}
        if id_column := stations.find_station_id_column(roles):
            self.key_columns["station"] = id_column
        self.group_indices, first_rows = group_rows(list(self.key_columns.values()), len(sheet.line_numbers))
        group_count = len(first_rows)
        limits.enforce_limit(sheet.source_name, group_count * len(layout.value_columns), limits.MAX_SERIES, "series")
        key_texts = {
            role: column.take_rows(first_rows).map_to_array(str, object) for role, column in self.key_columns.items()
        }
        self.labels_by_group = [
            {role: texts[index] for role, texts in key_texts.items()} for index in range(group_count)
        ]
        # The stable sort is a radix sort for small integer types.
        small_indices = self.group_indices.astype(np.min_scalar_type(group_count))
        self._rows_in_group_order = np.argsort(small_indices, kind="stable").astype(np.int32)

    @cached_property
    def rows_by_group(self) -> list[np.ndarray]:
        bounds = accumulate(np.bincount(self.group_indices).tolist(), initial=0)
        return [self._rows_in_group_order[start:stop] for start, stop in pairwise(bounds)]

    def split_column(
        self, value_column: ValueColumn, has_value: np.ndarray, unit_column: Column | None
    ) -> ColumnSeries:
        """Return a series for each group and unit among the rows that are true in `has_value`."""
        rows = self._rows_in_group_order
        if not has_value.all():
            rows = rows[has_value.take(rows)]
        keys = self.group_indices.take(rows)
        units = unit_column.distinct_texts if unit_column else [""]
        if unit_column and len(units) > 1:
            keys = keys.astype(np.int64) * len(units) + unit_column.text_indices.take(rows)
            order = np.argsort(keys, kind="stable")
            keys = keys.take(order)
            rows = rows.take(order)
        is_start = np.ones(len(rows), bool)
        is_start[1:] = keys[1:] != keys[:-1]
        starts = np.flatnonzero(is_start)

        has_own_variable = value_column.has_variable_heading or value_column.is_optional
        series = []
        for key, (start, stop) in zip(keys[starts].tolist(), pairwise([*starts.tolist(), len(rows)]), strict=True):
            group_index, unit_index = divmod(key, len(units))
            labels = value_column.labels | self.labels_by_group[group_index]
            if has_own_variable:
                labels["variable"] = value_column.labels.get("variable", "")
            series.append(SeriesRows(labels, units[unit_index], rows[start:stop]))
        return ColumnSeries(series, rows, starts)

    def check_key_labels(self, series: SeriesRows) -> None:
        """Raise `InputError` if `series` has an empty cell in the column of the station or the variable."""
        for role in "station", "variable":
            if role in self.key_columns and not series.labels[role]:
                message = f"names no {role}. Fill it in on every row."
                raise self._sheet.make_cell_error(int(series.rows[0]), self.key_columns[role], message)

    def varies_like_measurement(self, values: np.ndarray) -> bool:
        """Return False if `values` are constant in each group, as coordinates are, or count up, as row numbers do."""
        differences = [np.diff(values[rows][~np.isnan(values[rows])]) for rows in self.rows_by_group]
        steps = np.concatenate([[], *differences])
        is_counter = len(steps) > 1 and (steps > 0).all() and len(set(steps)) == 1
        return bool(steps.any()) and not is_counter
