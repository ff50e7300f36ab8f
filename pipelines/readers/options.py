"""`ReadOptions`: the user's values for what a file does not state, such as its timezone or units."""

import codecs
import math
import re
from datetime import timedelta, timezone, tzinfo
from difflib import get_close_matches
from operator import not_
from typing import ClassVar, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AwareDatetime, BaseModel, Field, PrivateAttr, field_validator

from ...models.core.variables import POLLUTANTS, WEATHER_VARIABLES, describe_variable
from ...state.timezones import format_utc_offset, get_hour_shift, get_standard_offset
from ..text import suggest_close_match

_AMBIGUOUS_TIMEZONES = {"WET": "Europe/Lisbon", "CET": "Europe/Rome", "MET": "Europe/Rome", "EET": "Europe/Athens"}
"""Agencies use these for a fixed offset, but in the IANA database they have daylight saving time."""


class ReadOptions(BaseModel, extra="forbid", frozen=True):
    """The `[files]` settings, and the options of every command that reads files. What a file states has priority."""

    clock: str | None = Field(default=None, description="Zone of times without an offset: UTC, UTC+1, Europe/Rome...")
    stamp: Literal["start", "end"] | None = Field(default=None, description="Which side of its hour a time marks.")
    unit: list[str] = Field(
        default=[], description="Unit where none is given: ug/m3, no2=ppb, wind_speed=0.1m/s. Repeatable."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(default=None, description="How to read 01/02/2024.")
    decimal: Literal["point", "comma"] | None = Field(default=None, description="The decimal mark, as in 1,234.")
    encoding: str = Field(default="utf-8", description="Text encoding: utf-8, cp1252, utf-16...")
    station: str | None = Field(default=None, description="The station of a file that names none.")
    variable: str | None = Field(default=None, description="The variable of a file that names none, such as pm10.")
    column: list[str] = Field(default=[], description="What a column holds: Fijnstof=pm10, Memo=skip. Repeatable.")
    valid: list[str] = Field(default=[], description="A flag that marks a valid reading. Repeatable.")
    missing: list[str] = Field(default=[], description="Text that stands for no reading, such as Calib. Repeatable.")
    run: AwareDatetime | None = Field(default=None, description="The file is a forecast from this model run time.")
    near: tuple[float, float] | None = Field(default=None, description="LAT,LON at which to read a GRIB or NetCDF.")
    # Feeds' checkpoint keys include these options, so the fields that 0.1.0 lacks are serialised only if set.
    rename: list[str] = Field(
        default=[], exclude_if=not_, description="What a value of the variable column means: 8=no2. Repeatable."
    )
    scale: list[str] = Field(
        default=[], exclude_if=not_, description="Multiply a variable's values: temperature=0.1. Repeatable."
    )
    profile: str | None = Field(default=None, exclude_if=not_, description="Start from the options of this profile.")
    allows_assumptions: ClassVar[bool] = False
    _hour_shift: int | None = PrivateAttr(default=None)

    @property
    def hour_shift(self) -> int | None:
        """Seconds past a whole UTC hour at which the network's local hours start; None to follow each file."""
        return self._hour_shift

    def with_timezone(self, timezone: str) -> Self:
        """Return a copy that averages samples over the local hours of `timezone`, whatever the file's timezone."""
        options = self.model_copy()
        options._hour_shift = None if timezone == "UTC" else get_hour_shift(timezone)  # pyright: ignore[reportAttributeAccessIssue]
        return options

    def with_overrides(self, overrides: Self) -> Self:
        """Return a copy in which the fields that were set explicitly in `overrides` are replaced."""
        return self.model_copy(update=overrides.model_dump(exclude_unset=True))

    def with_additions(self, additions: ReadOptions) -> Self:
        """Return a copy like that of `with_overrides`, but with lists extended. In a list, a later entry wins."""
        values = additions.model_dump(exclude_unset=True)
        for name, value in values.items():
            if isinstance(value, list):
                values[name] = [*(item for item in getattr(self, name) if item not in value), *value]
        return self.model_copy(update=values)

    @property
    def scale_factors(self) -> dict[str, float]:
        """The factors of `scale` by variable."""
        return {name: float(factor) for name, factor in parse_variable_assignments(self.scale).items()}

    @field_validator("unit", "column", "valid", "missing", "rename", "scale", mode="before")
    @classmethod
    def _coerce_to_list(cls, value: object) -> object:
        if isinstance(value, dict):
            return [f"{name}={item}" for name, item in value.items()]
        items = value if isinstance(value, list | tuple) else [value]
        return [str(item) for item in items]

    @field_validator("near", mode="before")
    @classmethod
    def _split_coordinates(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        if value.count(",") != 1:
            raise ValueError("write LAT,LON, as in 52.09,5.12")
        return value.split(",")

    @field_validator("unit")
    @classmethod
    def _validate_units(cls, assignments: list[str]) -> list[str]:
        # These modules import NumPy, which would slow down the start of every command.
        from .names import parse_variable_name
        from .units import find_unit_conversion

        for assignment in assignments:
            name, unit = split_assignment(assignment)
            if not name:
                if not any(find_unit_conversion(pollutant, unit) for pollutant in POLLUTANTS):
                    raise ValueError(f"{unit!r} is no pollutant's unit; write ug/m3, ppb, or as in wind_speed=km/h")
                continue
            variable = parse_variable_name(name)
            if not variable:
                raise ValueError(f"{name!r} is no variable whose unit smogcast converts; write as in no2=ppb")
            if not find_unit_conversion(variable, unit):
                target_unit = describe_variable(variable).unit
                remedy = "give a factor before a known unit, as in 0.1m/s"
                raise ValueError(f"{unit!r} cannot be converted to {target_unit}, the unit of {name}; {remedy}")
        return assignments

    @field_validator("column")
    @classmethod
    def _validate_columns(cls, assignments: list[str]) -> list[str]:
        from .names import ROLE_PATTERNS

        _validate_meanings(assignments, list(ROLE_PATTERNS), "HEADING=MEANING, as in Fijnstof=pm10")
        return assignments

    @field_validator("rename")
    @classmethod
    def _validate_renames(cls, assignments: list[str]) -> list[str]:
        _validate_meanings(assignments, ["skip"], "VALUE=VARIABLE, as in 8=no2")
        return assignments

    @field_validator("variable")
    @classmethod
    def _validate_variable(cls, name: str | None) -> str | None:
        if name is not None:
            _check_spelling(name, [])
        return name

    @field_validator("scale")
    @classmethod
    def _validate_scales(cls, assignments: list[str]) -> list[str]:
        for assignment in assignments:
            name, factor = split_assignment(assignment)
            is_number = re.fullmatch(r"(?i)(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", factor)
            if not (name and is_number and 0 < float(factor) < math.inf):
                raise ValueError(f"{assignment!r} is not VARIABLE=FACTOR with a positive factor, as in temperature=0.1")
            _check_spelling(name, [])
        return assignments

    @field_validator("clock")
    @classmethod
    def _validate_timezone(cls, name: str | None) -> str | None:
        if name is None:
            return None
        if iana_name := _AMBIGUOUS_TIMEZONES.get(name.upper()):
            offset = format_utc_offset(get_standard_offset(ZoneInfo(iana_name)))
            raise ValueError(
                f"{name} is ambiguous; write {offset} if the clock ignores summer time, or else {iana_name}"
            )
        try:
            parse_timezone(name)
        except LookupError, ValueError, OSError:
            remedy = "write UTC, UTC+1 or a name such as Europe/Rome"
            raise ValueError(f"{name!r} is no time zone; {remedy}.{suggest_timezone(name)}") from None
        return name

    @field_validator("encoding")
    @classmethod
    def _normalise_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is no text encoding; try cp1252 or utf-16") from None
        return codecs.lookup(name).name


class LenientReadOptions(ReadOptions, frozen=True):
    """Options for work that stores nothing. By default a timestamp starts its hour and a gas is in µg/m³."""

    allows_assumptions: ClassVar[bool] = True


def split_assignment(assignment: str) -> tuple[str, str]:
    """Split `NAME=VALUE` at its last equals sign. The name is empty if there is none."""
    name, _, value = assignment.rpartition("=")
    return name.strip(), value.strip()


def parse_variable_assignments(assignments: list[str]) -> dict[str, str]:
    """Return the values of the assignments of the form `VARIABLE=VALUE`, by smogcast's name of the variable."""
    from .names import resolve_variable_name

    return {resolve_variable_name(name): value for name, value in map(split_assignment, assignments) if name}


def _validate_meanings(assignments: list[str], roles: list[str], syntax: str) -> None:
    """Raise `ValueError` unless each assignment gives one of `roles` or a variable."""
    for assignment in assignments:
        _, meaning = split_assignment(assignment)
        if "=" not in assignment or not meaning:
            raise ValueError(f"write {syntax}")
        _check_spelling(meaning.partition("@")[0], roles)


def _check_spelling(name: str, roles: list[str]) -> None:
    """Raise `ValueError` if `name` resembles a role or a known variable, and would silently become a predictor."""
    from . import names

    keywords = [*roles, names.PREDICTOR]
    if name.lower() in keywords or names.parse_variable_name(name) or names.is_other_substance(name):
        return
    if not names.make_predictor_name(name):
        raise ValueError(f"{name!r} is no variable name")
    role = names.detect_column_role(name)
    matches = get_close_matches(name.lower(), [*keywords, *POLLUTANTS, *WEATHER_VARIABLES], 1, 0.75)
    if role in roles and role != "skip":
        matches = [role]
    if matches:
        raise ValueError(f"{name!r} is not known. Did you mean {matches[0]}?")


def suggest_timezone(name: str) -> str:
    """Return a hint to append to an error about a mistyped timezone or a bare city name. It may be empty."""
    iana_names = sorted(key for key in available_timezones() if "/" in key and not key.startswith("Etc"))
    city_match = next((key for key in iana_names if key.endswith(f"/{name.title()}")), None)
    return suggest_close_match(city_match or name.title(), iana_names)


def parse_timezone(name: str) -> tzinfo:
    """Return the timezone for an IANA name such as `Europe/Rome`, or a fixed offset such as `UTC+1` or `-03:30`."""
    match = re.fullmatch(r"(?i)(?:utc|gmt)|(?:utc|gmt)?([+-])(\d\d?)(?::?(\d\d))?", name)
    if not match:
        return ZoneInfo(name)
    sign, hours, minutes = match.groups("0")
    offset = timedelta(hours=int(hours), minutes=int(minutes))
    return timezone(-offset if sign == "-" else offset)
