"""Determine the unit of each series of a table, and ask about units that are missing, unknown or implausible."""

import numpy as np

from ...models.core.variables import POLLUTANTS, describe_variable
from ..options import format_option
from .layout import ValueColumn
from .names import PREDICTOR, normalise_name
from .options import ReadOptions, parse_variable_assignments
from .questions import Question, report_question
from .scales import ValueSample
from .units import MOLAR_MASS_GRAMS, find_unit_conversion, get_correction, is_unit, normalise_unit


class UnitResolver:
    """Resolves the units of one table.

    Args:
        is_generic: Whether the table has no agency format, so that its units and values are checked.
        is_tidy: Whether smogcast's units are its documented default.
    """

    def __init__(self, source_name: str, options: ReadOptions, *, is_generic: bool, is_tidy: bool) -> None:
        self._source_name = source_name
        self._options = options
        self._is_generic = is_generic
        self._is_tidy = is_tidy
        self._units_by_variable = parse_variable_assignments(options.unit)
        self._general_units = [unit for unit in reversed(options.unit) if "=" not in unit]
        self._unitless_variables: dict[str, None] = {}
        self._samples: dict[tuple[str, str, str], ValueSample] = {}
        self._notes: list[str] = []

    def resolve_unit(
        self, value_column: ValueColumn, variable: str, cell_unit: str, series_values: list[np.ndarray]
    ) -> str:
        """Return the unit of one or more series with the same labels. It is empty if smogcast's unit is assumed.

        Args:
            cell_unit: The text of their rows in a unit column, if any.
            series_values: The values of each series.
        """
        stated_unit = cell_unit or value_column.labels.get("unit", "")
        corrected_unit, _ = get_correction(variable)
        if corrected_unit or not describe_variable(variable).unit:
            return corrected_unit or stated_unit
        heading = value_column.column.heading if value_column.has_variable_heading else ""
        user_unit = self._units_by_variable.get(variable, "")
        if stated_unit and not find_unit_conversion(variable, stated_unit):
            return self._resolve_unusable_unit(variable, heading, stated_unit, user_unit)
        if user_unit and not stated_unit:
            return user_unit
        if user_unit and normalise_unit(user_unit) != normalise_unit(stated_unit):
            self._notes.append(
                f"The file gives {variable} in {stated_unit}, which comes before {format_option('unit')}. "
                f"If the file is wrong, use {format_option('scale')}."
            )
        unit = stated_unit or self._find_general_unit(variable)
        if not unit:
            self._register_unitless_series(variable, heading)
        if self._is_generic and variable not in self._options.scale_factors:
            new_sample = ValueSample(variable, heading, unit, is_unit_stated=bool(stated_unit))
            sample = self._samples.setdefault((variable, heading, unit), new_sample)
            for values in series_values:
                sample.add_series(values)
        return unit

    def finish_table(self) -> list[str]:
        """Report the questions that depend on all of the table's series, and return the notes on units."""
        variables = [describe_variable(name) for name in self._unitless_variables]
        gas_labels = [describe_variable(name).label for name in self._unitless_variables if name in MOLAR_MASS_GRAMS]
        if gas_labels and not (self._is_tidy or self._options.allows_assumptions):
            problem = f"does not give the unit of {', '.join(gas_labels)}."
            hint = "For one variable, write no2=ppb."
            report_question(Question(self._source_name, problem, "unit", ["ug/m3", "ppb"], hint=hint))
        if variables and not self._is_tidy:
            assumed_units = ", ".join(f"{variable.label} in {variable.unit}" for variable in variables)
            self._notes.append(
                f"The file gives no unit for these, so they were taken as: {assumed_units}. "
                f"{format_option('unit')} changes that."
            )
        for sample in self._samples.values():
            if question := sample.find_scale_question(self._source_name):
                self._report_or_note(question, sample.is_conclusive)
        return self._notes

    def _find_general_unit(self, variable: str) -> str:
        if variable not in POLLUTANTS:
            return ""
        return next((unit for unit in self._general_units if find_unit_conversion(variable, unit)), "")

    def _register_unitless_series(self, variable: str, heading: str) -> None:
        self._unitless_variables[variable] = None
        if normalise_name(heading) == "windspeed10m" and variable == "wind_speed":
            problem = f"gives no unit for {heading[:60]!r}, which Open-Meteo writes in km/h by default."
            question = Question(self._source_name, problem, "unit", ["km/h", "m/s"], {variable: ()})
            self._report_or_note(question, is_conclusive=True)

    def _resolve_unusable_unit(self, variable: str, heading: str, stated_unit: str, user_unit: str) -> str:
        """Return the unit to use if `stated_unit` cannot be converted. The collector skips a series that keeps it."""
        is_other_quantity = is_unit(stated_unit)
        if is_other_quantity and not heading:
            return stated_unit
        if user_unit or not self._is_generic:
            return user_unit or stated_unit
        definition = describe_variable(variable)
        if is_other_quantity:
            problem = f"{heading[:60]!r} is in {stated_unit[:40]!r}, so it cannot be {variable} in {definition.unit}."
            other_variable = ["precipitation"] if find_unit_conversion("precipitation", stated_unit) else []
            question = Question(
                self._source_name, problem, "column", ["skip", *other_variable, PREDICTOR], {heading: ()}
            )
        else:
            problem = f"gives {variable} in {stated_unit[:40]!r}, which is an unknown unit."
            hint = f"A factor may precede the unit, as in 0.1{definition.unit}."
            if heading:
                hint += f" {format_option('column', f'{heading}=skip')} leaves the column out."
            question = Question(self._source_name, problem, "unit", [definition.unit], {variable: ()}, hint)
        self._report_or_note(question, is_conclusive=True)
        return stated_unit

    def _report_or_note(self, question: Question, is_conclusive: bool) -> None:
        if is_conclusive and not self._options.allows_assumptions:
            report_question(question)
        else:
            self._notes.append(question.format_message().replace(f"{self._source_name}: ", "Check the unit: ", 1))
