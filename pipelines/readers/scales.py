"""Compare a variable's values with its usual scale, to detect a wrong unit or a heading that means something else."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...models.core.variables import POLLUTANTS, describe_variable, is_missing_value_code
from ..options import format_option
from .questions import Question
from .units import convert_units
from .wording import format_alternatives

MIN_TIMESTAMP_COUNT = 3
"""Fewer timestamps give a note and no question, so that one faulty sample cannot stop a live file."""
_MIN_TIMESTAMP_COUNT_NEAR_ZERO = 24
"""The same for variables that can really stay near zero for some hours."""
_LONG_SERIES_LENGTH = 72
_MAX_TEMPERATURE_STEP = 4
"""°C. Whole numbers whose median change between rows is larger are tenths of a degree."""
_MAX_SAMPLES_PER_SERIES = 500


class _UsualScale(NamedTuple):
    """How a variable's values are distributed, in smogcast's unit.

    Attributes:
        min_high_value: The 95th percentile of real values is above this.
        typical_range: Contains the median of most files. It ranks `other_units`.
        other_units: The units in which agencies also write the variable.
        max_median: The median of real values is below this.
        max_long_median: The same over `_LONG_SERIES_LENGTH` timestamps or more.
        min_long_high_value: The same as `min_high_value` over that many timestamps.
    """

    min_high_value: float
    typical_range: tuple[float, float]
    other_units: tuple[str, ...]
    max_median: float = np.inf
    max_long_median: float = np.inf
    min_long_high_value: float = -np.inf


_GAS_SCALE = _UsualScale(0.2, (1, 300), ("ppm", "mg/m3"))
_TRACE_GAS_SCALE = _UsualScale(0.03, (0.3, 300), ("ppm", "mg/m3"))
_PARTICLE_SCALE = _UsualScale(0.3, (1, 500), ("mg/m3",))
_USUAL_SCALES = {
    "pm10": _PARTICLE_SCALE,
    "pm25": _PARTICLE_SCALE,
    "no2": _GAS_SCALE,
    "nox": _GAS_SCALE,
    "o3": _GAS_SCALE,
    "no": _TRACE_GAS_SCALE,
    "so2": _TRACE_GAS_SCALE,
    "co": _UsualScale(40, (50, 10_000), ("mg/m3", "ppm"), max_median=50_000),
    "temperature": _UsualScale(-np.inf, (-40, 45), ("K", "degF", "0.1degC"), max_median=53),
    "humidity": _UsualScale(1.1, (5, 100), ("100%", "0.1%")),
    "pressure": _UsualScale(-np.inf, (600, 1060), ("Pa", "kPa", "0.1hPa", "inHg")),
    "wind_speed": _UsualScale(-np.inf, (0.5, 15), ("km/h", "0.1m/s", "kn"), max_median=30, max_long_median=18),
    "wind_direction": _UsualScale(7, (30, 330), ("10deg",), min_long_high_value=36),
    "boundary_layer_height": _UsualScale(6, (30, 3000), ("km",)),
}
_UNKNOWN_SCALE = _UsualScale(-np.inf, (0, 0), ())


@dataclass
class ValueSample:
    """A sample of the values of one variable under one heading and unit, from all stations of a table.

    Attributes:
        heading: The column's heading if it names the variable, and otherwise empty.
        unit: The unit in which the values are read. Empty for smogcast's unit.
        is_unit_stated: Whether the table gives `unit`, which then overrides the `unit` option.
    """

    variable: str
    heading: str
    unit: str
    is_unit_stated: bool
    _spread_values: list[np.ndarray] = field(default_factory=list)
    _first_values: list[np.ndarray] = field(default_factory=list)

    def add_series(self, values: np.ndarray) -> None:
        """Add the values of one series, as the table writes them. Call it before any other method."""
        self._spread_values.append(values[:: len(values) // _MAX_SAMPLES_PER_SERIES + 1].copy())
        if self.variable == "temperature":
            self._first_values.append(values[:_MAX_SAMPLES_PER_SERIES].copy())

    @cached_property
    def _values(self) -> np.ndarray:
        return _drop_missing_values(np.concatenate(self._spread_values))

    @cached_property
    def _timestamp_count(self) -> int:
        return max(len(_drop_missing_values(values)) for values in self._spread_values)

    @property
    def is_conclusive(self) -> bool:
        """Whether there are enough values for a question. A constant is a faulty sensor or a code, and no unit."""
        may_be_clean_air = self.is_unit_stated and self.variable in POLLUTANTS and self.variable != "co"
        may_be_near_zero = may_be_clean_air or self.variable == "wind_direction"
        min_count = _MIN_TIMESTAMP_COUNT_NEAR_ZERO if may_be_near_zero else MIN_TIMESTAMP_COUNT
        return self._timestamp_count >= min_count and bool(np.ptp(self._values) > 0)

    def find_scale_question(self, source_name: str) -> Question | None:
        """Return a question about the unit if the values are far from the variable's usual scale."""
        definition = describe_variable(self.variable)
        raw_values = self._values
        values = convert_units(raw_values, self.variable, self.unit or definition.unit)
        if values is None or not definition.unit or not values.any() or self._has_usual_scale(values):
            return None
        low, high = np.percentile(raw_values, [5, 95], method="nearest")
        value_range = f"{low:g}" if low == high else f"{low:g} to {high:g}"
        subject = f"{self.heading[:60]!r}" if self.heading else self.variable
        unit = self.unit or definition.unit
        problem = f"the values of {subject}, {value_range}, are not usual for {self.variable} in {unit}."
        fitting_units = [other for other in self._suggest_units(raw_values) if other != unit]
        if fitting_units:
            problem += f" They would fit {format_alternatives(fitting_units)}."
        hint = ""
        if self.heading:
            hint = f"If it is another quantity, add {format_option('column', f'{self.heading}=skip')}."
        examples = [f"{value:g}" for value in raw_values[:5]]
        subjects = {self.variable: examples}
        if not self.is_unit_stated:
            return Question(source_name, problem, "unit", [*fitting_units, definition.unit], subjects, hint)
        factor_question = Question(source_name, problem, "scale", [*self._suggest_factors(values), "1"], subjects, hint)
        if not self.heading or not {"K", "degF"} & set(fitting_units):
            return factor_question
        # No factor converts between temperature scales.
        meanings = [f"{self.variable} ({other})" for other in fitting_units]
        hint = f"If they are right, add {format_option('scale', f'{self.variable}=1')}."
        return Question(source_name, problem, "column", meanings, {self.heading: examples}, hint, factor_question)

    def _has_usual_scale(self, values: np.ndarray) -> bool:
        definition = describe_variable(self.variable)
        scale = _USUAL_SCALES.get(self.variable, _UNKNOWN_SCALE)
        # Loggers write their own missing-value codes, such as -200, which occur as one repeated value.
        is_impossible = (values < definition.min_value) | (values > definition.max_value)
        if is_impossible.mean() > 1 / 4 and (is_impossible.all() or np.ptp(values[is_impossible]) > 0):
            return False
        values = values[~is_impossible]
        if self.variable == "humidity" and (values == 0).mean() > 1 / 5 and np.median(values) < 20:
            return False  # Air is never this dry: these are amounts of rain or codes.
        if self.variable == "temperature" and not self.unit and self._changes_like_tenths(values):
            return False
        median, high_value = _compute_quantiles(values, (0.5, 0.95))
        is_persistently_low = high_value <= scale.min_long_high_value and self._timestamp_count >= _LONG_SERIES_LENGTH
        is_too_low = median > 0 and (high_value <= scale.min_high_value or is_persistently_low)
        is_persistently_high = median >= scale.max_long_median and self._timestamp_count >= _LONG_SERIES_LENGTH
        is_too_high = median >= scale.max_median or is_persistently_high
        return not (is_too_low or is_too_high)

    def _changes_like_tenths(self, values: np.ndarray) -> bool:
        if (values % 1).any():
            return False
        steps = np.concatenate([np.abs(np.diff(series[~np.isnan(series)])) for series in self._first_values])
        return len(steps) >= 5 and bool(np.median(steps) > _MAX_TEMPERATURE_STEP)

    def _is_typical(self, values: np.ndarray | None) -> bool:
        low, high = _USUAL_SCALES.get(self.variable, _UNKNOWN_SCALE).typical_range
        return values is not None and bool(low <= np.median(values) <= high)

    def _suggest_units(self, raw_values: np.ndarray) -> list[str]:
        units = _USUAL_SCALES.get(self.variable, _UNKNOWN_SCALE).other_units
        return [unit for unit in units if self._is_typical(convert_units(raw_values, self.variable, unit))]

    def _suggest_factors(self, values: np.ndarray) -> list[str]:
        factors = [factor for factor in (1000, 0.1, 0.01, 0.001, 100, 10) if self._is_typical(values * factor)]
        return [f"{factor:g}" for factor in factors[:2]]


def _compute_quantiles(values: np.ndarray, probabilities: tuple[float, ...]) -> np.ndarray:
    """Return what `np.quantile` does, whose fixed cost is several times that of sorting a sample."""
    ranks = np.multiply(probabilities, len(values) - 1)
    return np.interp(ranks, np.arange(len(values)), np.sort(values))


def _drop_missing_values(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values) & ~is_missing_value_code(values)]
