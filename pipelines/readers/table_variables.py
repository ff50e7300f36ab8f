"""Determine what each series of a table measures, and ask about or note the names that are not understood."""

from typing import NamedTuple

import numpy as np

from ...models.core.variables import describe_variable
from ..options import format_option
from . import names
from .evidence import UnknownSeries, check_unknown_series
from .layout import TableLayout, ValueColumn
from .option_matching import record_names, record_variables
from .options import ReadOptions, split_assignment
from .questions import Question, report_question
from .sheet import Sheet
from .table_groups import RowGroups
from .wording import format_truncated_list

EXAMPLE_COUNT = 5
"""The number of a column's values that a question shows."""


class SeriesName(NamedTuple):
    """A series' `name` in the table, its `variable_text` after the user's options, and the resulting `variable`."""

    name: str
    variable_text: str
    variable: str
    is_declared: bool


class VariableResolver:
    """Resolves the variables of one table.

    Args:
        is_generic: Whether the table has no agency format, so that unknown variables become predictors.

    Attributes:
        empty_headings, skipped_headings: The columns and series that give no values, for `format_notes`.
    """

    def __init__(
        self, sheet: Sheet, layout: TableLayout, groups: RowGroups, options: ReadOptions, *, is_generic: bool
    ) -> None:
        self._sheet = sheet
        self._value_columns = layout.value_columns
        self._groups = groups
        self._options = options
        self._is_generic = is_generic
        self._meanings_by_name = {
            names.normalise_name(name): meaning for name, meaning in map(split_assignment, options.rename)
        }
        self._understood_variables: set[str] = set()
        self._unknown_series: dict[str, UnknownSeries] = {}
        self._predictor_names: list[str] = []
        self.empty_headings: list[str] = []
        self.skipped_headings = [heading for heading in layout.skipped_headings if heading]
        record_names("rename", [labels.get("variable", "") for labels in groups.labels_by_group])

    def ask_required_options(self) -> None:
        """Report a question on the value columns whose variable neither the table nor the options state."""
        if self._options.variable or "variable" in self._groups.key_columns:
            return
        columns = [value_column.column for value_column in self._value_columns if "variable" not in value_column.labels]
        if columns:
            name = self._sheet.source_name
            problem = f"does not say what {format_truncated_list(column.heading for column in columns)} measured."
            examples = {column.heading: column.sample_texts[:EXAMPLE_COUNT] for column in columns}
            column_question = Question(name, problem, "column", ["pm10", names.PREDICTOR, "skip"], examples)
            column_option = format_option("column", f"{columns[0].heading}=pm10")
            hint = f"If they measured different things, name each, as in {column_option}." if columns[1:] else ""
            report_question(Question(name, problem, "variable", ["pm10"], hint=hint, alternative=column_question))

    def resolve_variable(self, text: str) -> str | None:
        """Return the known variable that `text` names or else, in a generic table, a predictor name."""
        variable = names.parse_variable_name(text)
        if variable is None and self._is_generic:
            return names.make_predictor_name(text)
        return variable

    def resolve_series_name(self, value_column: ValueColumn, labels: dict[str, str]) -> SeriesName | None:
        """Return what the series with `labels` measures, or None if it is skipped."""
        name = labels.get("variable") or self._options.variable
        if not name:
            return None  # `ask_required_options` has reported it.
        has_own_variable = value_column.has_variable_heading or value_column.is_optional
        meaning = None if has_own_variable else self._meanings_by_name.get(names.normalise_name(name))
        variable_text = names.apply_meaning(name, meaning) if meaning else name
        variable = self.resolve_variable(variable_text)
        if not variable or variable_text.lower() == "skip":
            self.skipped_headings.append(name)
            return None
        is_declared = bool(meaning or value_column.has_variable_heading or not labels.get("variable"))
        return SeriesName(name, variable_text, variable, is_declared)

    def register_variable(self, variable: str) -> None:
        self._understood_variables.add(variable)
        record_variables([variable])

    def register_series(self, value_column: ValueColumn, name: SeriesName, unit: str, values: np.ndarray) -> None:
        """Record the variable of a series that is read, for `check_unknown_names` and `format_notes`."""
        if name.is_declared or describe_variable(name.variable).unit:
            self.register_variable(name.variable)
        else:
            self.register_unknown_series(value_column, name.name, unit, values)
            self._predictor_names.append(name.name)

    def register_unknown_series(self, value_column: ValueColumn, name: str, unit: str, values: np.ndarray) -> None:
        """Remember `name`, which is the heading of `value_column` or a value of the variable column."""
        is_heading = value_column.is_optional or "variable" not in self._groups.key_columns
        column = value_column.column if is_heading else self._groups.key_columns["variable"]
        series = UnknownSeries(
            name=column.heading if is_heading else name,
            option="column" if is_heading else "rename",
            heading=column.heading,
            unit=unit or value_column.labels.get("unit", ""),
            examples=[f"{value:g}" for value in values[:EXAMPLE_COUNT]],
        )
        self._unknown_series.setdefault(series.name, series)

    def check_unknown_names(self) -> None:
        """Report the questions on unknown names that depend on all of the table's series."""
        unknown_series = list(self._unknown_series.values())
        check_unknown_series(self._sheet, self._options, unknown_series, self._understood_variables)

    def format_notes(self) -> list[str]:
        notes = []
        if self._predictor_names:
            name_list = format_truncated_list(self._predictor_names)
            notes.append(f"Kept as predictors, since they are no known pollutant or weather variable: {name_list}.")
        if self.empty_headings:
            notes.append(f"Skipped, as empty: {format_truncated_list(self.empty_headings)}.")
        if self.skipped_headings:
            heading_list = format_truncated_list(self.skipped_headings)
            notes.append(f"Skipped, as no measurement that smogcast uses: {heading_list}.")
        return notes
