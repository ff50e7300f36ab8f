"""Classify the columns of a table by their headings, the title rows above them and their cells."""

import re
from collections import defaultdict
from copy import replace
from dataclasses import dataclass, field

import numpy as np

from ...models.core.variables import POLLUTANTS
from ...models.errors import InputError
from . import names
from .header import RoleResolver
from .numbers import MISSING_VALUE_TEXTS
from .options import ReadOptions, split_assignment
from .questions import Question, report_question
from .sheet import TIME_ROLES, Column, Sheet, is_date, is_number
from .timing import ColumnsByRole, remove_query_range
from .titles import extract_column_labels
from .units import is_unit
from .wording import format_truncated_list

_COMPANION_PATTERNS = {"flag": r"flag|status|valid(?:ity)?|qc|quality", "unit": r"units?"}
_DESCRIPTIVE_ROLES = ("name", "latitude", "longitude", "position", "type", "zone", "skip")


@dataclass
class ValueColumn:
    """A column of numbers.

    Attributes:
        labels: What its heading and the title rows state about it, by role: `variable`, `station`, `unit` and so on.
            `group` is an unlabelled title that spans several columns.
        companion_columns: Its `flag` and `unit` columns.
        is_long_format: Whether the heading is generic, such as `value`.
        has_variable_heading: Whether the heading names the variable, which then overrides a `variable` column.
        is_optional: Whether it is an unknown series, which is kept only if it looks like a measurement.
        is_declared: Whether an option gives its meaning.
    """

    column: Column
    labels: dict[str, str]
    companion_columns: dict[str, Column] = field(default_factory=dict)
    is_long_format: bool = False
    has_variable_heading: bool = False
    is_optional: bool = False
    is_declared: bool = False


@dataclass
class TableLayout:
    """The columns that describe rows, and the columns of values.

    Attributes:
        skipped_headings: The headings of the columns that are not read.
        spare_columns: The columns that may distinguish stations or sensors, although they are not used to.
    """

    columns_by_role: ColumnsByRole
    value_columns: list[ValueColumn]
    skipped_headings: list[str]
    spare_columns: list[Column]


def build_role_resolver(options: ReadOptions) -> RoleResolver:
    """Return `names.detect_column_role`, overridden by `options.column`, which may also assign a variable."""
    meanings = _parse_column_meanings(options)
    return lambda heading: meanings.get(names.normalise_name(heading)) or names.detect_column_role(heading)


def _parse_column_meanings(options: ReadOptions) -> dict[str, str]:
    """Return the roles and variables of `options.column` by normalised heading."""
    meanings = {}
    for heading, meaning in map(split_assignment, options.column):
        is_role = meaning.lower() in names.ROLE_PATTERNS
        meanings[names.normalise_name(heading)] = meaning.lower() if is_role else meaning
    return meanings


def detect_layout(sheet: Sheet, options: ReadOptions, include_predictors: bool) -> TableLayout:
    """Classify the columns. With `include_predictors`, columns of unknown variables are optional value columns."""
    meanings = _parse_column_meanings(options)
    roles: ColumnsByRole = defaultdict(list)
    candidates: list[ValueColumn] = []
    declared_columns = {column for column in sheet.columns if names.normalise_name(column.heading) in meanings}
    for column, labels in zip(sheet.columns, extract_column_labels(sheet), strict=True):
        role = meanings.get(names.normalise_name(column.heading)) or names.detect_column_role(column.heading)
        if role in names.ROLE_PATTERNS and role != "value":
            roles[role].append(column)
        elif not role and (companion := _parse_companion_heading(column.heading)):
            roles[companion[0]].append(column)
        else:
            candidate = _describe_value_column(column, labels, role)
            candidates.append(replace(candidate, is_declared=column in declared_columns))
    if not any(role in roles for role in TIME_ROLES):
        _assign_time_role_by_content(sheet, roles, candidates)
    remove_query_range(roles)
    _assign_roles_by_content(roles, candidates, declared_columns)
    _check_row_widths(sheet, roles)
    _check_numbered_sensors(sheet, candidates)
    value_columns = _select_value_columns(sheet, roles, candidates, options, include_predictors)
    for role in _COMPANION_PATTERNS:
        _attach_companions(sheet, role, roles.pop(role, []), candidates)

    selected_columns = {value_column.column for value_column in value_columns}
    skipped_columns = [candidate.column for candidate in candidates if candidate.column not in selected_columns]
    spare_columns = [
        *skipped_columns,
        *(value_column.column for value_column in value_columns if value_column.is_optional),
        *(column for role in _DESCRIPTIVE_ROLES for column in roles.get(role, [])),
    ]
    spare_columns = [column for column in spare_columns if column.heading and column not in declared_columns]
    skipped_headings = [column.heading for column in skipped_columns]
    # An index such as `PM10 AQI` is ignored like a row number, but a user may expect it to be read.
    ignored_headings = [column.heading for column in roles.get("skip", []) if column not in declared_columns]
    skipped_headings += filter(names.find_mentioned_pollutant, ignored_headings)
    return TableLayout(dict(roles), value_columns, skipped_headings, spare_columns)


def _parse_companion_heading(heading: str) -> tuple[str, str] | None:
    """Split a heading such as `NO2 flag` into its role and the normalised remainder: `("flag", "no2")`."""
    for role, pattern in _COMPANION_PATTERNS.items():
        if match := re.fullmatch(rf"(?:{pattern})(.*)|(.*?)(?:{pattern})", names.normalise_name(heading)):
            remainder = match[1] or match[2] or ""
            is_separate_word = re.search(rf"(?i)(?<![a-z])({pattern})(?![a-z])", heading)
            if is_separate_word or names.parse_variable_name(remainder):
                return role, remainder
    return None


def _describe_value_column(column: Column, labels: dict[str, str], role: str | None) -> ValueColumn:
    """Add a column's heading to its title `labels`. `role` is `value`, the user's `VARIABLE[@STATION]`, or None."""
    _, unit = names.split_unit(column.heading)
    if unit:
        labels["unit"] = unit
    if role == "value":
        return ValueColumn(column, labels, is_long_format=True)
    if role:
        meaning, _, station = role.partition("@")
        labels["variable"] = names.apply_meaning(column.heading, meaning)
        if station:
            labels["station"] = station
        if user_unit := names.split_unit(meaning)[1]:
            labels["unit"] = user_unit
        return ValueColumn(column, labels, has_variable_heading=True)
    if names.parse_variable_name(column.heading):
        return ValueColumn(column, labels | {"variable": column.heading}, has_variable_heading=True)
    return ValueColumn(column, labels)


def _assign_roles_by_content(
    roles: ColumnsByRole, candidates: list[ValueColumn], declared_columns: set[Column]
) -> None:
    """Give the roles `variable` and `unit`, if no heading has them, to columns of such names under any heading."""
    if any(_get_known_variable(candidate) in POLLUTANTS for candidate in candidates):
        return
    for role, is_match in ("variable", _holds_variable_names), ("unit", _holds_units):
        if role in roles:
            continue
        columns = [candidate.column for candidate in candidates if not candidate.has_variable_heading]
        columns += [column for other_role in ("type", "name", "sensor") for column in roles.get(other_role, [])]
        column = next((column for column in columns if column not in declared_columns and is_match(column)), None)
        if column is not None:
            _reassign_column(column, role, roles, candidates)


def _holds_variable_names(column: Column) -> bool:
    texts = column.sample_texts
    if not texts or is_number(texts[0]):
        return False
    variables = [variable for text in texts if (variable := names.parse_variable_name(text))]
    # Alone, NO and CO may be countries or answers.
    return len(variables) >= len(texts) / 3 and not set(variables) <= {"no", "co"}


def _holds_units(column: Column) -> bool:
    texts = column.sample_texts
    return any("/" in text or "pp" in text.lower() for text in texts) and all(map(is_unit, texts))


def _reassign_column(column: Column, role: str, roles: ColumnsByRole, candidates: list[ValueColumn]) -> None:
    """Remove `column` from `candidates` and from its current role, and make it the column of `role`."""
    for other_role, columns in list(roles.items()):
        roles[other_role] = [other for other in columns if other is not column]
        if not roles[other_role]:
            del roles[other_role]
    candidates[:] = [candidate for candidate in candidates if candidate.column is not column]
    roles[role] = [column]


def _get_known_variable(candidate: ValueColumn) -> str | None:
    return names.parse_variable_name(candidate.labels["variable"]) if candidate.has_variable_heading else None


def _check_numbered_sensors(sheet: Sheet, candidates: list[ValueColumn]) -> None:
    """Ask about `NO_2`, which otherwise means NO2, if other headings suggest that it is a second sensor of NO."""
    for candidate in candidates:
        heading = candidate.column.heading
        if candidate.is_declared or not re.match(r"(?i)no[\W_]+2(?!\w)", heading):
            continue
        other_headings = [other.column.heading for other in candidates if other.column.heading != heading]
        if any(re.match(r"(?i)no([\W_]+[13](?!\w)|2)", other_heading) for other_heading in other_headings):
            problem = f"{heading[:60]!r} may be NO2, or a second sensor of NO."
            subjects = {heading: candidate.column.sample_texts[:5]}
            report_question(Question(sheet.source_name, problem, "column", ["no", "no2", "skip"], subjects))
            candidate.labels["variable"] = names.apply_meaning(heading, names.PREDICTOR)
            candidate.is_declared = True


def _assign_time_role_by_content(sheet: Sheet, roles: ColumnsByRole, candidates: list[ValueColumn]) -> None:
    """Move the first column that contains mostly dates from `roles` or `candidates` to `roles["time"]`."""
    for column in sheet.columns:
        texts = column.sample_texts
        if sum(map(is_date, texts)) > len(texts) / 2:
            _reassign_column(column, "time", roles, candidates)
            return


def _check_row_widths(sheet: Sheet, roles: ColumnsByRole) -> None:
    """Raise `InputError` for numbers to the right of the last heading, which unquoted decimal commas cause."""
    for column in reversed(sheet.columns):
        if column.heading or column not in roles.get("skip", []):
            return
        is_numeric = column.map_to_array(is_number, bool)
        if is_numeric.any():
            raise InputError(
                f"{sheet.source_name}, line {sheet.line_numbers[is_numeric.argmax()]}: has more cells than the header. "
                "Add the heading, or put quotes around cells that hold the separator."
            )


def _select_value_columns(
    sheet: Sheet, roles: ColumnsByRole, candidates: list[ValueColumn], options: ReadOptions, include_predictors: bool
) -> list[ValueColumn]:
    """Return the candidates to read, in a long table, one with a column per station, or one per variable."""
    long_columns = [candidate for candidate in candidates if candidate.is_long_format]
    named_columns = [candidate for candidate in candidates if candidate.has_variable_heading]
    if long_columns and ("variable" in roles or not named_columns):
        return _select_long_columns(sheet, long_columns)
    named_columns = [
        candidate for candidate in named_columns if candidate.is_declared or not _is_row_number(candidate.column)
    ]
    has_pollutant = any(_get_known_variable(candidate) in POLLUTANTS for candidate in named_columns)
    if long_columns and options.variable and not has_pollutant:
        return _select_long_columns(sheet, long_columns) + named_columns
    unknown_columns = [candidate for candidate in candidates if not candidate.has_variable_heading]
    if not named_columns and "station" not in roles and "name" not in roles:
        station_columns = _select_station_columns(roles, unknown_columns, options)
        if station_columns is not None:
            return station_columns
    if ("variable" in roles and not has_pollutant) or (options.variable and not named_columns):
        numeric_columns = [candidate for candidate in unknown_columns if _may_hold_values(candidate.column)]
        if any(_has_number(candidate.column) for candidate in numeric_columns):
            return _select_long_columns(sheet, numeric_columns) + named_columns

    for candidate in unknown_columns:
        if names.parse_variable_name(candidate.labels.get("subheading", "")):
            candidate.has_variable_heading = True
            candidate.labels.setdefault("station", candidate.column.heading)
            named_columns.append(candidate)
    unknown_columns = [candidate for candidate in unknown_columns if not candidate.has_variable_heading]
    headings = [candidate.column.heading for candidate in named_columns]
    if len(set(headings)) < len(headings):
        # The variables repeat, so the titles that group them name stations.
        for candidate in candidates:
            if candidate.labels.get("group"):
                candidate.labels.setdefault("name", candidate.labels["group"])
    for candidate in unknown_columns:
        candidate.is_optional = True
        candidate.labels["variable"] = candidate.column.heading
    return named_columns + unknown_columns if include_predictors else named_columns


def _select_long_columns(sheet: Sheet, candidates: list[ValueColumn]) -> list[ValueColumn]:
    """Return those of `candidates` that hold the values of a long table, and ask if their headings leave it open."""
    candidates = [candidate for candidate in candidates if candidate.is_declared] or candidates
    candidates = [candidate for candidate in candidates if _may_hold_values(candidate.column)] or candidates
    candidates = [candidate for candidate in candidates if not _is_raw_value(candidate)] or candidates
    headings = list(dict.fromkeys(names.split_unit(candidate.column.heading)[0] for candidate in candidates))
    likeliest = max(candidates, key=lambda candidate: len(candidate.column.sample_texts))
    is_derived = any(map(names.is_derived_series_label, re.split(r"[\W_]+", headings[0])))
    is_doubtful = not likeliest.is_long_format and (is_derived or _is_coordinate(likeliest.column))
    if not likeliest.is_declared and (len(headings) > 1 or is_doubtful):
        problem = f"does not say which column holds the measurements, among {format_truncated_list(headings)}."
        subjects = {likeliest.column.heading: likeliest.column.sample_texts[:5]}
        report_question(Question(sheet.source_name, problem, "column", ["value", "skip"], subjects))
        candidates = [likeliest]
    for candidate in candidates:
        candidate.is_long_format = True
    return candidates


def _is_raw_value(candidate: ValueColumn) -> bool:
    return candidate.is_long_format and names.normalise_name(candidate.column.heading).startswith("raw")


def _select_station_columns(
    roles: ColumnsByRole, candidates: list[ValueColumn], options: ReadOptions
) -> list[ValueColumn] | None:
    """Label `candidates` as one column per station. Return None if they are series of a single station."""
    labelled_columns = []
    for candidate in candidates:
        labels = _parse_station_and_variable(candidate.column.heading)
        if labels:
            labelled_columns.append(replace(candidate, labels=candidate.labels | labels))
    if len(labelled_columns) > 1:
        return labelled_columns
    columns = [candidate for candidate in candidates if _may_hold_values(candidate.column)]
    if not any("variable" in candidate.labels for candidate in candidates):
        headings = [candidate.column.heading for candidate in columns]
        has_variable = "variable" in roles or bool(options.variable)
        if options.station and (len(columns) == 1 or not has_variable):
            return None
        if not has_variable and any(map(names.find_mentioned_pollutant, headings)):
            return None
        if has_variable and any(heading.isalpha() and names.is_derived_series_label(heading) for heading in headings):
            return None
    for candidate in columns:
        candidate.labels.setdefault("station", names.split_unit(candidate.column.heading)[0])
    return [candidate for candidate in columns if not _is_coordinate(candidate.column)]


def _parse_station_and_variable(heading: str) -> dict[str, str] | None:
    """Return the `station` and `variable` labels in a heading such as `Marylebone PM10` or `no2_KC1`."""
    text, _ = names.split_unit(heading)
    for separator in re.finditer(r"[\s_:/|-]+", text):
        left, right = text[: separator.start()], text[separator.end() :]
        for station, variable in (left, right), (right, left):
            if station and names.parse_variable_name(variable) and not names.is_derived_series_label(station):
                return {"station": station, "variable": variable}
    return None


def _has_number(column: Column) -> bool:
    # The sample is checked first, to avoid decoding the whole column.
    return any(map(is_number, column.sample_texts)) or any(map(is_number, column.distinct_texts))


def _may_hold_values(column: Column) -> bool:
    """Return whether `column` contains a number, or only missing values."""
    return _has_number(column) or all(text.lower() in MISSING_VALUE_TEXTS for text in column.distinct_texts)


def _is_coordinate(column: Column) -> bool:
    """Return whether every row of `column` has the same number, with at least three decimals."""
    if len(column.codes) < 3 or len(column.sample_texts) != 1 or len(column.distinct_texts) != 1:
        return False
    return bool(re.fullmatch(r"-?\d+[.,]\d{3,}(e0)?", column.distinct_texts[0]))


def _is_row_number(column: Column) -> bool:
    """Return whether `column` is headed `No` and holds row numbers rather than nitric oxide."""
    if names.normalise_name(column.heading) != "no":
        return False
    integers = [text for text in column.sample_texts if text.isdecimal() and len(text) < 12]
    is_consecutive = len(integers) > 2 and bool((np.diff(np.array(integers, int)) == 1).all())
    return is_consecutive or (column.heading not in ("NO", "no") and integers == column.sample_texts)


def _attach_companions(sheet: Sheet, role: str, companions: list[Column], candidates: list[ValueColumn]) -> None:
    """Attach each flag or unit column to the candidates that it names, or else to all, or else to its neighbour."""
    if not companions or not candidates:
        return
    indices = {column: index for index, column in enumerate(sheet.columns)}
    precedes_values = indices[companions[0]] < indices[candidates[0].column]
    is_shared = len(companions) == 1 or any(candidate.is_long_format for candidate in candidates)
    for companion in companions:
        named_targets = _find_named_targets(companion, candidates)
        if named_targets:
            targets = named_targets
        elif is_shared:
            targets = candidates
        elif precedes_values:
            targets = [candidate for candidate in candidates if indices[candidate.column] > indices[companion]][:1]
        else:
            targets = [candidate for candidate in candidates if indices[candidate.column] <= indices[companion]][-1:]
        for target in targets:
            target.companion_columns.setdefault(role, companion)


def _find_named_targets(companion: Column, candidates: list[ValueColumn]) -> list[ValueColumn]:
    """Return the candidates that the heading of `companion` names, as `NO2 flag` names `NO2 (ppb)`."""
    _, target_name = _parse_companion_heading(companion.heading) or ("", "")
    variable = names.parse_variable_name(target_name)
    return [
        candidate
        for candidate in candidates
        if target_name == names.normalise_name(names.split_unit(candidate.column.heading)[0])
        or (variable and variable == names.parse_variable_name(candidate.column.heading))
    ]
