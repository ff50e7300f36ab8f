"""The registry of providers: each name in the settings maps to `module:Class` in this package."""

PROVIDERS = {
    "airnow": "airnow:AirNow",
    "cams": "open_meteo:Cams",
    "eea": "eea:Eea",
    "gios": "gios:Gios",
    "grids": "grids:Grids",
    "met-norway": "met_norway:MetNorway",
    "open-meteo": "open_meteo:OpenMeteo",
    "openaq": "openaq:OpenAQ",
    "tables": "tables:Tables",
}
