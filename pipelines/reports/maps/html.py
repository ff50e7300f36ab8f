"""The forecast map as HTML. A page that shows it also needs `STYLE_SHEET_PATH` and `SCRIPT_PATH`."""

import re
from base64 import b64encode
from datetime import date
from functools import partial
from hashlib import sha256
from pathlib import Path

from markupsafe import Markup

from ....models.core.variables import describe_variable
from ...html_templates import create_html_environment
from ...spatial.rows import Location
from ...text import format_concentration
from ...translation import Translator
from .layers import ForecastMap, MapLayer, MapView, Reading
from .scene import MARKER_RADIUS, SCALE_BAR_MARGIN

STYLE_SHEET_PATH = Path(__file__).with_name("map.css")
SCRIPT_PATH = Path(__file__).with_name("map.js")
FILE_NAME_PATTERN = re.compile(r"map-[0-9a-f]{12}-(\d+\.html|places\.html|boundaries\.svg)")
MAX_TABLE_ROWS = 30
"""Further places are found with the search."""
MAX_MARKERS = 250
"""A larger network shows its highest stations and places."""

_templates = create_html_environment(Path(__file__).parent)


class MapDocument:
    """The map of the days from `today` on, in one language.

    A page holds one layer: the first view, for tomorrow. Its script loads a file for each view that is chosen, and one
    with the places. The files' names identify their content, so that an open page cannot mix two forecasts.
    """

    def __init__(self, forecast_map: ForecastMap, translator: Translator, today: date) -> None:
        self._map = forecast_map
        self._translator = translator
        self._today = today
        self._days = [day for day in forecast_map.days if day >= today]
        layer_days = [(view.pollutant, view.threshold, view.days) for view in forecast_map.views]
        content = (forecast_map.digest, layer_days, self._days, str(translator.locale))
        self._name_prefix = f"map-{sha256(repr(content).encode()).hexdigest()[:12]}-"
        self._boundary_name = f"map-{forecast_map.digest[:12]}-boundaries.svg"

    @property
    def file_names(self) -> list[str]:
        if not self._days:
            return []
        names = [self._get_file_name(part) for part in (*range(len(self._map.views)), "places")]
        return [*names, self._boundary_name] if self._map.boundary_path else names

    def render_file(self, name: str) -> str:
        """Return the content of one of `file_names`."""
        if name == self._boundary_name:
            return self._render_template("boundaries.svg.j2")
        if name == self._get_file_name("places"):
            return self._render_template("places.html.j2")
        return self._render_template("view.html.j2", view=self._map.views[self.file_names.index(name)])

    def render_linked(self, url_prefix: str = "", highlighted: Location | None = None) -> Markup:
        """Return the fragment for a page whose server has each file at `url_prefix` followed by its name."""
        return self._render_fragment(url_prefix, url_prefix + self._boundary_name, {}, highlighted)

    def render_embedded(self) -> Markup:
        """Return the fragment with its files inside, for a page that needs no server."""
        files = {name: self.render_file(name) for name in self.file_names}
        boundary_data = b64encode(files.pop(self._boundary_name, "").encode()).decode()
        embedded_files = {name: Markup(content) for name, content in files.items()}
        return self._render_fragment("", f"data:image/svg+xml;base64,{boundary_data}", embedded_files, None)

    def _render_fragment(
        self, url_prefix: str, boundary_url: str, embedded_files: dict[str, Markup], highlighted: Location | None
    ) -> Markup:
        if not self._days:
            return Markup()
        first_days = [day for day in self._map.views[0].days if day >= self._today] or self._days
        fragment = self._render_template(
            "map.html.j2",
            first_day=next((day for day in first_days if day > self._today), first_days[0]),
            highlighted=highlighted,
            get_url=lambda part: url_prefix + self._get_file_name(part),
            boundary_url=boundary_url if self._map.boundary_path else "",
            embedded_files=embedded_files,
            radius=MARKER_RADIUS,
            margin=SCALE_BAR_MARGIN,
        )
        return Markup(fragment)

    def _render_template(self, name: str, **variables: object) -> str:
        translator = self._translator
        return _templates.get_template(name).render(
            _=translator.translate,
            translator=translator,
            map=self._map,
            days=self._days,
            describe_view=partial(describe_view, translator=translator),
            format_reading=partial(format_reading, translator=translator),
            format_readings=self._format_readings,
            list_edge_labels=partial(_list_edge_labels, translator=translator),
            list_table_indices=self._list_table_indices,
            max_markers=MAX_MARKERS,
            **variables,
        )

    def _get_file_name(self, part: int | str) -> str:
        return f"{self._name_prefix}{part}.html"

    def _format_readings(self, layer: MapLayer, view: MapView) -> str:
        return "|".join(format_reading(reading, view, self._translator) for reading in layer.readings)

    def _list_table_indices(self, layer: MapLayer) -> list[int]:
        """Return the highest places and areas, or without any the highest stations."""
        listed_count = self._map.location_count or len(self._map.items)
        return [index for index in layer.ranking if index < listed_count][:MAX_TABLE_ROWS]


def describe_view(view: MapView, translator: Translator) -> str:
    _ = translator.translate
    statistic = {"day": _("daily mean"), "hour": _("highest hour"), "8h": _("highest 8-hour mean")}[view.period]
    text = f"{describe_variable(view.pollutant).label}, {statistic}"
    if (threshold := view.threshold) is None:
        return text
    text = _("{statistic}: chance above {value} µg/m³", statistic=text, value=translator.format_number(threshold.value))
    if threshold.hours > 1:
        text += ", " + _("{count} hours running", count=threshold.hours)
    if threshold.days > 1:
        text += ", " + _("{count} days running", count=threshold.days)
    return text


def format_reading(reading: Reading, view: MapView, translator: Translator) -> str:
    _ = translator.translate
    if reading.value is None:
        return _("unknown")
    if view.threshold:
        return translator.format_probability(reading.value)
    value, low, high = map(format_concentration, reading)
    return f"{value} µg/m³ ({low}–{high})"


def _list_edge_labels(view: MapView, translator: Translator) -> list[str]:
    return [translator.format_number(round(100 * edge) if view.threshold else edge) for edge in view.edges]
