"""Recognise the spellings of units, and convert values to the units of `models.core.variables`."""

import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...models.core.quality_control import is_missing_value_code
from ...models.core.variables import POLLUTANTS, WEATHER_VARIABLES

MOLAR_MASS_GRAMS = {"no2": 46.0055, "nox": 46.0055, "no": 30.0061, "o3": 47.9982, "so2": 64.066, "co": 28.0101}
MOLAR_VOLUME_LITRES = 24.0551
"""Litres at 20 °C and 101.325 kPa, the reference of EU and UK law."""
_NITROGEN_MOLAR_MASS_GRAMS = 14.0067
IDENTITY_CONVERSION = (0, 1)

_UNIT_PATTERNS = {
    "µg/m³": r"(u|mc|micro)g(rams?)?(per)?(m3|cubicmet(er|re))",
    "mg/m³": r"(m|milli)g(rams?)?(per)?(m3|cubicmet(er|re))",
    "ng/m³": r"(n|nano)g(rams?)?(per)?(m3|cubicmet(er|re))",
    "g/m³": r"gm3",
    "kg/m³": r"kgm3",
    "µg N/m³": r"ugnm3",
    "ppb": r"ppbv?|partsperbillion|nmolmol1?",
    "pphm": r"pphm|partsperhundredmillion",
    "ppm": r"ppmv?|partspermillion|umolmol1?",
    "°C": r"(°|o|deg(re+s?)?|grad(en|os|i)?|graus)?(c|celsius|centigrade)",
    "°F": r"(°|deg(rees?)?)?(f|fahrenheit)",
    "K": r"k|kelvin",
    "%": r"%(rh)?|percent(relativehumidity)?|prozent|procent(en)?",
    "hPa": r"hpa|mb|mbar|millibars?",
    "kPa": r"kpa",
    "Pa": r"pa",
    "mmHg": r"mmhg",
    "inHg": r"inhg",
    "m/s": r"ms1?|msec|mps|met(er|re)s(per)?second",
    "km/h": r"kmh1?|kph",
    "cm/s": r"cms1?",
    "mph": r"mph",
    "kn": r"kn|kts?|knots?",
    "°": r"°|deg(re+s?)?(compass)?|grad(en|os|i)?|graus",
    "mm": r"mm(h1?)?|kgm2|lm2",
    "inch": r"in|inch(es)?",
    "W/m²": r"wm2",
    "kW/m²": r"kwm2",
    "m": r"m|met(er|re)s",
    "km": r"km",
    "ft": r"ft|feet",
}
_SCALES_BY_TARGET_UNIT = {
    "µg/m³": {"ng/m³": 1e-3, "mg/m³": 1e3, "g/m³": 1e6, "kg/m³": 1e9},
    "°C": {"K": 1, "°F": 5 / 9},
    "hPa": {"kPa": 10, "Pa": 0.01, "mmHg": 1.333224, "inHg": 33.86389},
    "m/s": {"cm/s": 0.01, "km/h": 1 / 3.6, "mph": 0.44704, "kn": 1852 / 3600},
    "mm": {"inch": 25.4, "m": 1e3},
    "W/m²": {"kW/m²": 1e3},
    "m": {"km": 1e3, "ft": 0.3048},
}
_ZERO_POINTS = {"K": 273.15, "°F": 32}
_FACTOR_PATTERN = re.compile(r"\s*(1/10+|\d{1,9}(?:[.,]\d{1,9})?(?:e[-+]?\d\d?)?)\s*[*×]?\s*([^\d\s.,/].*)")


class Corrections(NamedTuple):
    units: Mapping[str, str]
    factors: Mapping[str, float]


_corrections: ContextVar[Corrections | None] = ContextVar("unit_corrections", default=None)


@contextmanager
def use_corrections(*, units: Mapping[str, str], factors: Mapping[str, float]) -> Iterator[None]:
    """Apply the user's corrections to every conversion inside the block, whichever parser requests it.

    Args:
        units: By variable, the unit that replaces the one that the source states.
        factors: By variable, what its values are multiplied by before they are converted.
    """
    outer = get_corrections()
    token = _corrections.set(Corrections({**outer.units, **units}, {**outer.factors, **factors}))
    try:
        yield
    finally:
        _corrections.reset(token)


def get_corrections() -> Corrections:
    """Return all that the enclosing `use_corrections` blocks set."""
    return _corrections.get() or Corrections({}, {})


def get_correction(variable: str) -> tuple[str, float]:
    """Return the unit and the factor that `use_corrections` sets for `variable`, by default `("", 1)`."""
    corrections = _corrections.get()
    if corrections is None:
        return "", 1
    return corrections.units.get(variable, ""), corrections.factors.get(variable, 1)


def split_factor(unit: str) -> tuple[float, str]:
    """Split a unit such as `0.1 m/s` or `1/10 °C` into its factor, by default 1, and the remaining text."""
    match = _FACTOR_PATTERN.fullmatch(unit[:200])
    if not match:
        return 1, unit
    numerator, _, denominator = match[1].replace(",", ".").partition("/")
    factor = float(numerator) / float(denominator or 1)
    return (factor, match[2]) if factor > 0 else (1, unit)


@lru_cache(maxsize=4096)
def normalise_unit(text: str) -> str | None:
    """Return the canonical spelling of a unit, such as `µg/m³` for `ug.m-3` or `ugm-3 (FIDAS)`, or None if unknown."""
    spelling = unicodedata.normalize("NFKC", text).casefold().replace("μ", "u")
    # Remove a trailing remark, and the N of a normal cubic metre (Nm³), which does not mean nitrogen.
    spelling = re.sub(r"(?<=\S)\s*\(.*|(?<=3) (sc|lc|stp)$|\bn(?=m)", "", spelling)
    spelling = re.sub(r"[^a-z0-9%°]", "", spelling)
    return next((unit for unit, pattern in _UNIT_PATTERNS.items() if re.fullmatch(pattern, spelling)), None)


def is_unit(text: str) -> bool:
    """Return whether `text` is a known unit or a fraction of one. A multiple, such as `10 m`, is a height."""
    factor, unit = split_factor(text)
    return bool(normalise_unit(unit if factor < 1 else text))


def find_unit_conversion(variable: str, unit: str) -> tuple[float, float] | None:
    """Return `(zero, scale)` such that `(value - zero) * scale` is in smogcast's unit, or None if there is none.

    `unit` may start with a factor. An unknown `variable` keeps its unit. The result includes `use_corrections`.
    """
    corrected_unit, user_factor = get_correction(variable)
    unit_factor, unit = split_factor(corrected_unit or unit)
    factor = user_factor * unit_factor
    definition = POLLUTANTS.get(variable) or WEATHER_VARIABLES.get(variable)
    if not definition:
        return 0, user_factor
    scales = {definition.unit: 1, **_SCALES_BY_TARGET_UNIT.get(definition.unit, {})}
    if variable in MOLAR_MASS_GRAMS:
        molar_mass = MOLAR_MASS_GRAMS[variable]
        ppb_scale = round(molar_mass / MOLAR_VOLUME_LITRES, 4)
        scales |= {"ppb": ppb_scale, "pphm": 10 * ppb_scale, "ppm": 1000 * ppb_scale}
        if variable.startswith("no"):
            scales["µg N/m³"] = molar_mass / _NITROGEN_MOLAR_MASS_GRAMS
    source_unit = unit if unit == definition.unit else normalise_unit(unit) or ""
    if source_unit not in scales:
        return None
    return _ZERO_POINTS.get(source_unit, 0) / factor, scales[source_unit] * factor


def convert_units(values: ArrayLike, variable: str, unit: str) -> np.ndarray | None:
    """Return `values` in smogcast's unit, or None if `unit` does not fit `variable`, as for PM10 in ppb.

    Missing-value codes such as -999 are not converted.
    """
    values = np.asarray(values, float)
    conversion = find_unit_conversion(variable, unit)
    if conversion is None:
        return None
    if conversion == IDENTITY_CONVERSION:
        return values
    zero, scale = conversion
    return np.where(is_missing_value_code(values), values, np.round((values - zero) * scale, 6))
