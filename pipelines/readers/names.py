"""Recognise the names that agencies give to variables, column roles, station types and averaging periods."""

import re
import unicodedata
from functools import lru_cache

from ...models.core.variables import POLLUTANTS
from .units import is_unit, normalise_unit

DAY_MINUTES = 24 * 60
RUNNING_MEAN_MINUTES = 0
"""The value that `parse_period_minutes` returns for a running mean or a maximum."""
PREDICTOR = "predictor"
"""The meaning with which an option keeps a series under its own name."""

# Every pattern is matched against `normalise_name(text)`.
_VARIABLE_PATTERNS = {
    "pm10": r"pm10|mp10|pylzawieszonypm10",
    "pm25": r"pm25|mp25|pylzawieszonypm25",
    "nox": r"nox(asno2)?|nitrogenoxides(asnitrogendioxide)?|oxidesofnitrogen|tlenkiazotu|stickoxide"
    r"|oxidosdenitrogeni?o",
    "no2": r"no2|nitrogendioxide|stickstoffdioxid|dwutlenekazotu|stikstofdioxide|dioxydedazote"
    r"|dioxidodenitrogeni?o|biossidodiazoto",
    "no": r"no|nitricoxide|nitrogenmonoxide|stickstoffmonoxid|tlenekazotu|monoxidodenitrogeni?o",
    "o3": r"o3|ozon(e|o|io)?",
    "so2": r"so2|sul(ph|f)urdioxide|schwefeldioxid|dwutleneksiarki|dioxidode(azufre|enxofre)",
    "co": r"co|carbonmonoxide|kohlenmonoxid|tlenekwegla|monoxidodecarbono",
    "temperature": r"(air|outdoor)?temp(eratur[ea]?)?(2m)?|t2m|lufttemperatur",
    "humidity": r"(relative)?humidity(2m)?|rh|rhum",
    "pressure": r"(air|surface|atmospheric|atmos|barometric)?pres(sure)?(msl)?|barpr",
    "wind_speed": r"windspeed(10m)?|ws|wspm|wspd",
    "wind_direction": r"winddir(ection)?(10m)?|wd|wdir",
    "precipitation": r"precip(itation)?|rain(fall)?|prcp",
    "radiation": r"(shortwave|solar|global)?radiation",
    "boundary_layer_height": r"boundarylayerheight|blh|pblh?|mixing(layer)?height",
    "temperature_925hpa": r"temperature925hpa",
    "temperature_850hpa": r"temperature850hpa",
    "wind_speed_100m": r"windspeed100m",
    "cloud_cover": r"(total)?cloudcover",
}
_QUALIFIERS = (
    r"particulatematter|feinstaub|hourly|measured|modell?ed|onehour|1h|average|avg|mean|conc(entration)?|value|mass"
    r"|einstundenmittelwert|daily|24h(our)?|tagesmittel(wert)?|gravimetric|localconditions|total010umstp"
    r"|running|rolling|floating|moving|stundlich|gleitende[rs]?|8h(ou)?r?|principal|particulasinalaveis(finas)?"
)
_OTHER_SUBSTANCE_PATTERN = (
    r"pm[145]|pm\d+to\d+|pmc(oarse)?|tsp|co2|ch4|nh3|h2s|n2o|noy|c6h6|e?bc|t?vocs?|n?mhc|thc|ammonia|methane"
    r"|blackcarbon|\w*(benzene?|toluene?|xylene?)"
)
_DERIVED_SERIES_PATTERN = (
    r"(raw|atm|cf|alt|corr(ected)?|cal(ibrated)?|adj(usted)?|std|sd|min|max|median|ref(erence)?|obs(erved)?"
    r"|mod(el(led)?)?|pred(icted|iction)?|forecast|nowcast|lag|aqi|(non)?volatile|count|sensor|channel|ch)\d*[ab]?"
    r"|\d\d?"
)
ROLE_PATTERNS = {
    "time": r"(date|datum|data|fecha)?(time|zeit|tijd|heure|hora|ora)(stamp)?|date|datum|data|fecha|uhrzeit|czas"
    r"|zeitstempel",
    "start": r"(date|time|datetime|period|interval)?(start|begin|from)(date|time|datetime|datumtijd)?|datededebut|von",
    "end": r"(date|time|datetime|period|interval)?(end|eind|to|stop)(date|time|datetime|datumtijd)?|datedefin|bis",
    "year": r"year|yyyy|jahr|jaar|ano|annee|rok",
    "month": r"month|monat|maand|mes|mois|miesiac",
    "day": r"day|tag|dag|dia|jour|dzien",
    "hour": r"hour(ending|beginning|starting)?|hr|hh|stunde|uur|godzina",
    "minute": r"minute|minuto",
    "run": r"run(time)?",
    "available": r"available",
    "station": r"(airquality|monitoring)?(stations?|site|location)(eoi)?(id|code)?|code|kodstacji|stacja|estacion"
    r"|estacao|stazione|codesite|stn|codigo(da|de)?(estacao|estacion)|messstelle|messort|standort"
    r"|meet(station|locatie)|(station|site)(number|nummer|nr|no)",
    "name": r"(stations?|site|location)?(name|naam)|nomsite|nazwastacji|nomedaestacao",
    "latitude": r"lat(itude?|itudine)?",
    "longitude": r"lon(g|gitude?|gitudine)?|lng",
    "position": r"latitudelongitude",
    "type": r"(stations?|site)?type|artderstation",
    "zone": r"zone",
    "variable": r"variable|parameter(name)?|(air)?pollutant|polluant|component|species|schadstoff|wskaznik",
    "value": r"(raw)?(value|conc(entration)?)|measurement|reading|messwert|wert|waarde|valeur|valore?|wartosc",
    "unit": r"units?(ofmeasure(ment)?)?|einheit|eenheid|jednostka|unite(demesure)?|unidad",
    "flag": r"(quality|qc|qa|validity)?(flag|status)|valid(ity|ite)?|quality|qc",
    "period": r"aggtype|averaging(period|time)|(sample)?duration|bepperiode|czasusredniania|artderauswertung",
    "sensor": r"sensors?(id)?|poc|instrument|kodstanowiska|samplingpoint",
    "skip": r"|id|nr|row(id|number)?|unnamed\d+|[xyz]|easting|northing|altitude|elevation|height|week(day)?|dayof\w+"
    r"|.*(aqi|index)(level\d)?|(data)?capture|coverage|verification|uncertainty|utcoffset(seconds)?",
}
_STATION_TYPE_PATTERNS = {
    "traffic": r"traffic|trafic|roadside|kerbside|verkeer|verkehr|komunikacyjna",
    "industrial": r"industr|przemyslowa",
    "rural": r"rural|landlich",
    "background": r"background|achtergrond|hintergrund|fond|^tlo",
}


@lru_cache(maxsize=4096)
def _normalise_prefix(text: str) -> str:
    return "".join(filter(str.isalnum, _simplify_text(text).casefold().replace("ł", "l")))


def normalise_name(text: str) -> str:
    """Return `text` in lower case, without accents, markup, spaces or punctuation."""
    return _normalise_prefix(text[:200])


def _simplify_text(text: str) -> str:
    """Remove markup, and the decimal zero of a particle size, without which PM1.0 would be normalised to `pm10`."""
    without_markup = re.sub(r"(?i)</?su[bp]>", "", text[:200])
    decomposed = unicodedata.normalize("NFKD", without_markup)
    return re.sub(r"(?i)((?:pm|mp)[\s_-]*\d+)[\s.,_p-]0(?![\d.,])", r"\1", decomposed)


def split_unit(heading: str) -> tuple[str, str]:
    """Split a heading such as `NO2 (ppb)`, `no2_ugm3` or `Ozone in µg/m³` into a name and a possibly empty unit."""
    heading = heading[:200]
    for bracketed in re.finditer(r"[(\[]([^()\[\]]+)[)\]]", heading):
        unit = bracketed[1]
        unit = re.sub(r"(?i)^in\s+(?=\S)", "", unit)
        if is_unit(unit) or re.search(r"g\s*/", unit):
            return (heading[: bracketed.start()] + heading[bracketed.end() :]).strip(), unit
    for separator in re.finditer(r"(?i)\s+in\s+|[\s_,/]+", heading):
        name, unit = heading[: separator.start()], heading[separator.end() :]
        # A single letter is a unit only after a temperature or a height: `Station C` is not in degrees.
        is_single_letter = len(unit) == 1 and unit.isalpha()
        if normalise_unit(unit) and (not is_single_letter or re.search("(?i)temp|height", name)):
            return name, unit
    return heading, ""


@lru_cache(maxsize=4096)
def parse_variable_name(heading: str) -> str | None:
    """Return the variable in a heading such as `PM2.5` or `Nitrogen dioxide (ppb)`. `Volatile PM10` gives None."""
    text, _ = split_unit(heading)
    name = normalise_name(text)
    # The name may be repeated, as in `Ozone (O3)`, but only as a word of its own: `coco` is not CO.
    has_several_words = not text.isalnum()
    for variable, pattern in _VARIABLE_PATTERNS.items():
        suffixes = f"{_QUALIFIERS}|{pattern}" if has_several_words else _QUALIFIERS
        if re.fullmatch(rf"({_QUALIFIERS})*({pattern})({suffixes})*", name):
            is_modelled_pollutant = variable in POLLUTANTS and "model" in name
            return None if is_modelled_pollutant else variable
    return None


@lru_cache(maxsize=4096)
def find_mentioned_pollutant(text: str) -> str | None:
    """Return the pollutant that some of the words of `text` name, as in `pm2.5_atm` or `NO2_1`, or None."""
    words = re.findall(r"[^\W_]+", unicodedata.normalize("NFC", _simplify_text(text)))
    for word_count in 3, 2, 1:
        for start in range(len(words) - word_count + 1):
            phrase = words[start : start + word_count]
            # `no` is mostly an English word or an abbreviation, and `NO_2` may be a second sensor of NO.
            is_numbered = len(words) == 2 and words[1].isdecimal()
            if phrase[0].lower() == "no" and (word_count > 1 or not (phrase[0] == "NO" or is_numbered)):
                continue
            variable = parse_variable_name(" ".join(phrase))
            if variable in POLLUTANTS:
                return variable
    return None


def is_other_substance(text: str) -> bool:
    """Return whether `text` names a substance that agencies measure and smogcast does not forecast, such as NH3."""
    return bool(re.fullmatch(_OTHER_SUBSTANCE_PATTERN, normalise_name(split_unit(text)[0])))


def is_derived_series_label(text: str) -> bool:
    """Return whether `text` labels a variant of a measurement, as `raw`, `max` or `2` do, rather than a station."""
    return bool(re.fullmatch(_DERIVED_SERIES_PATTERN, normalise_name(text)))


def resolve_variable_name(text: str) -> str:
    """Return the known variable that `text` names, or else its name as a predictor."""
    return parse_variable_name(text) or make_predictor_name(text)


def make_predictor_name(heading: str) -> str:
    """Return the variable name for an unknown series, such as `traffic_count` for `Traffic count`."""
    return re.sub(r"\W+", "_", unicodedata.normalize("NFKC", heading).casefold()).strip("_")


def apply_meaning(name: str, meaning: str) -> str:
    """Return the variable that an option's `meaning` gives to the heading or the cell `name`."""
    if meaning.lower() != PREDICTOR:
        return meaning
    predictor_name = make_predictor_name(name) or PREDICTOR
    return f"{predictor_name}_{PREDICTOR}" if parse_variable_name(predictor_name) else predictor_name


@lru_cache(maxsize=4096)
def detect_column_role(heading: str) -> str | None:
    """Return the key of `ROLE_PATTERNS` that `heading` matches, such as `time`, `station` or `unit`, or None."""
    if "//" in heading:  # The heading is in two languages.
        return next(filter(None, map(detect_column_role, filter(None, heading[:200].split("//")))), None)
    name = normalise_name(re.sub(r"[(\[].*[)\]]", "", split_unit(heading)[0]))
    name = re.sub(r"(?<=.)(utc|gmt|local)\d*$", "", name)
    return next((role for role, pattern in ROLE_PATTERNS.items() if re.fullmatch(pattern, name)), None)


def parse_station_type(text: str) -> str:
    """Return the `Station.type` for a description such as `Urban Traffic`. It is empty if unknown."""
    name = normalise_name(text)
    for station_type, pattern in _STATION_TYPE_PATTERNS.items():
        if re.search(pattern, name):
            return station_type
    return ""


@lru_cache(maxsize=4096)
def parse_period_minutes(text: str) -> float:
    """Return the minutes in an averaging period such as `1 HOUR`, `24g` or `day`, or NaN if it is unknown."""
    name = normalise_name(text)
    if re.search(r"running|rolling|floating|moving|gleitend|max|achtstunden", name):
        return RUNNING_MEAN_MINUTES
    if match := re.match(r"(\d{1,4})(min|h|g$)", name):
        count, unit = match.groups()
        return int(count) if unit == "min" else int(count) * 60
    if re.search(r"day|daily|24h|^dag|^tag", name):
        return DAY_MINUTES
    if re.search(r"8h(ou)?r?", name):
        return 8 * 60
    return 60 if re.search(r"hour|^uur|stunde", name) else float("nan")
