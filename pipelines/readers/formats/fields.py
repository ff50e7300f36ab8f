"""The fields of weather models that smogcast reads, and the conversion of their units."""

from ....models.errors import InputError
from ..units import find_unit_conversion

_FIELD_NAMES_BY_VARIABLE = {
    "temperature": "2t t2m t_2m air_temperature_2m",
    "dew_point": "2d d2m td_2m",
    "humidity": "2r r2 relhum_2m",
    "pressure": "msl prmsl pmsl",
    "wind_u": "10u u10 u_10m",
    "wind_v": "10v v10 v_10m",
    "wind_speed": "10si si10",
    "wind_direction": "10wdir wdir10",
    "precipitation": "tp tot_prec",
    "radiation": "ssrd sdswrf dswrf avg_sdswrf",
    "longwave_radiation": "strd sdlwrf dlwrf avg_sdlwrf",
    "boundary_layer_height": "blh hpbl",
    "wind_u_100m": "100u u100",
    "wind_v_100m": "100v v100",
    "wind_speed_100m": "100si si100",
    "cloud_cover": "tcc clct",
    "snow_albedo": "asn",
}
VARIABLE_BY_FIELD_NAME = {
    field_name: variable
    for variable, field_names in _FIELD_NAMES_BY_VARIABLE.items()
    for field_name in field_names.split()
}
VARIABLE_BY_PRESSURE_LEVEL = {925: "temperature_925hpa", 850: "temperature_850hpa"}
"""For the field `t`, by its level in hPa."""
WIND_COMPONENTS = ("wind_u", "wind_v", "wind_u_100m", "wind_v_100m")
ACCUMULATED_VARIABLES = ("precipitation", "radiation", "longwave_radiation")
_VARIABLE_WITH_SAME_UNIT = {
    "dew_point": "temperature",
    "longwave_radiation": "radiation",
    **dict.fromkeys(WIND_COMPONENTS, "wind_speed"),
}
_FRACTION_UNITS = ("(0 - 1)", "0-1", "1")


def require_unit_conversion(variable: str, unit: str) -> tuple[float, float]:
    """Return `(zero, scale)` such that `(value - zero) * scale` is in smogcast's unit.

    Joules become watt-hours, so that the sum over one hour equals the mean power.

    Raises:
        InputError: `unit` cannot be converted.
    """
    if unit.startswith("J"):
        return 0, 1 / 3600
    if variable == "cloud_cover" and unit in _FRACTION_UNITS:
        return 0, 100
    conversion = find_unit_conversion(_VARIABLE_WITH_SAME_UNIT.get(variable, variable), unit)
    if conversion is None:
        raise InputError(f"{variable} is given in {unit!r}, which cannot be converted")
    return conversion
