"""A map on one of the console's pages, and the files that its script loads."""

from datetime import date
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import urlencode

from markupsafe import Markup
from starlette.responses import Response

from ....models.errors import NotFoundError
from ...public.site import MEDIA_TYPES
from ...reports.maps.cache import MapSource
from ...reports.maps.html import MapDocument
from ...spatial.rows import Location
from ...translation import load_translator
from .context import RequestContext

PLACEHOLDER = Markup('<p class="map-pending" lang="en">The map is being drawn. <a href="?{}#map">Wait for it</a></p>')


class PageMap(NamedTuple):
    """The map of the days from `today` on. `source` is None if there is none."""

    source: MapSource | None
    language: str
    today: date

    def render_fragment(self, context: RequestContext, url_prefix: str, highlighted: Location | None = None) -> Markup:
        """Return the map, or a placeholder if it is not drawn yet and the query lacks `map=wait`."""
        if self.source and not self.source.is_cached and context.get_text("map") != "wait":
            return PLACEHOLDER.format(urlencode({**context.request.query_params, "map": "wait"}))
        document = self._load_document()
        return document.render_linked(url_prefix, highlighted) if document else Markup()

    def create_file_response(self, name: str) -> Response:
        """Raises `NotFoundError` if the map has no file `name`, as when it has changed since the page was rendered."""
        document = self._load_document()
        if document is None or name not in document.file_names:
            raise NotFoundError("The map has changed. Open its page again.")
        return Response(document.render_file(name), media_type=MEDIA_TYPES[PurePosixPath(name).suffix])

    def _load_document(self) -> MapDocument | None:
        forecast_map = self.source.load_map() if self.source else None
        return MapDocument(forecast_map, load_translator(self.language), self.today) if forecast_map else None
