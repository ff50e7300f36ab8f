"""Check that the headings and variable names of a generic table are understood, and ask about those that are not."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from ...models.core.variables import POLLUTANTS, describe_variable
from ..options import format_option
from . import names
from .options import ReadOptions, split_assignment
from .questions import Question, report_question
from .sheet import Sheet
from .units import find_unit_conversion
from .wording import format_truncated_list

_MAX_LISTED_NAMES = 40
_MISSPELLING_SIMILARITY = 0.8
_NOTHING_KNOWN = "has no known pollutant or weather variable, only {}."


@dataclass(frozen=True)
class UnknownSeries:
    """Numbers under a name that is no known variable, and that no option declares a predictor.

    Attributes:
        option: `column` if `name` is a heading, and `rename` if it is a value of the column `heading`.
        examples: The first few values.
    """

    name: str
    option: str
    heading: str
    unit: str
    examples: Sequence[str]


def check_unknown_series(
    sheet: Sheet, options: ReadOptions, unknown_series: Sequence[UnknownSeries], variables: set[str]
) -> None:
    """Report a question for each of `unknown_series` that may be a pollutant, or for all if nothing else was read.

    Args:
        variables: The known variables and the declared predictors that the table has.
    """
    groups: dict[tuple[str, str, str, str], list[UnknownSeries]] = defaultdict(list)
    unmatched_options = _list_unmatched_assignments(sheet, options)
    for series in unknown_series:
        diagnosis = _diagnose_series(series, variables, unmatched_options, options.allows_assumptions)
        if diagnosis:
            column_heading = series.heading if series.option == "rename" else ""
            groups[series.option, column_heading, *diagnosis].append(series)
    for (option, column_heading, problem, suggestion), group in groups.items():
        if problem == _NOTHING_KNOWN and len(groups) > 1:
            continue  # The answers to the other questions make these predictors.
        name_list = format_truncated_list((series.name for series in group), _MAX_LISTED_NAMES)
        location = f"{sheet.source_name}, column {column_heading[:60]!r}" if column_heading else sheet.source_name
        choices = [suggestion or "pm10", names.PREDICTOR, "skip"]
        hint = "" if suggestion else "pm10 is only an example: give the variable that it holds."
        subjects = {series.name: series.examples for series in group}
        report_question(Question(location, problem.replace("{}", name_list, 1), option, choices, subjects, hint))


def _diagnose_series(
    series: UnknownSeries, variables: set[str], unmatched_options: dict[str, str], allows_assumptions: bool
) -> tuple[str, str] | None:
    """Return a problem with `{}` for the name, and a likely meaning, if any. Return None for a predictor."""
    key = names.normalise_name(series.name)
    for close_key in get_close_matches(key, unmatched_options, 1, _MISSPELLING_SIMILARITY):
        assignment = unmatched_options[close_key]
        problem = f"{{}} is no known variable, and {format_option('column', assignment)} matches no heading."
        return problem, split_assignment(assignment)[1]
    pollutant = names.find_mentioned_pollutant(series.name)
    if pollutant and pollutant not in variables:
        return f"{{}} may be {describe_variable(pollutant).label}, or something derived from it.", pollutant
    if series.option == "rename" and key.isdecimal():
        return "has codes for its variables, whose meaning is unknown: {}.", ""
    if not variables and not allows_assumptions:
        return _NOTHING_KNOWN, ""
    is_concentration = any(find_unit_conversion(name, series.unit) for name in ("pm10", "no2"))
    if is_concentration and variables.isdisjoint(POLLUTANTS) and not names.is_other_substance(series.name):
        return "has no known pollutant, but concentrations of {}.", ""
    return None


def _list_unmatched_assignments(sheet: Sheet, options: ReadOptions) -> dict[str, str]:
    """Return the `column` assignments that match no heading of `sheet`, by normalised heading."""
    headings = {names.normalise_name(column.heading) for column in sheet.columns}
    assignments = {names.normalise_name(split_assignment(assignment)[0]): assignment for assignment in options.column}
    return {key: assignment for key, assignment in assignments.items() if key not in headings}
