"""MET Norway's Locationforecast, which covers the world and has no archive."""

import json
from collections.abc import Iterator
from copy import replace
from email.utils import parsedate_to_datetime
from functools import partial

from ....models.core.region import Station
from ....state.readings import Readings
from ...readers.formats import met_norway
from ..errors import FatalFeedError
from ..provider import RUN_LENGTH_HOURS, Provider, Task
from ..readings import assign_location, select_hours

API_URL = "https://api.met.no"


class MetNorway(Provider):
    credit = "Weather: MET Norway (NLOD 2.0, CC BY 4.0)"
    terms_of_use = "MET Norway asks every user for an e-mail address or web site, in `contact`."
    setting_keys = "url", "contact"
    uses_weather_sites = True
    stale_after_hours = 24

    def recent(self, since: int) -> Iterator[Task]:
        if not self.feed.contact:
            raise FatalFeedError("MET Norway requires a contact; put an e-mail address or web site in `contact`")
        return (Task(site.id, partial(self._fetch_forecast, site)) for site in self.sites)

    def _fetch_forecast(self, site: Station) -> Readings | None:
        if self.now.timestamp() < self.checkpoints.get(f"expires {site.id}", 0):
            return None
        response = self.http.fetch(
            f"{self.server(API_URL)}/weatherapi/locationforecast/2.0/compact",
            {"lat": site.latitude, "lon": site.longitude},
            headers={"User-Agent": f"{self.http.user_agent} {self.feed.contact}"},
            if_changed=True,
        )
        if expires := response.headers.get("expires"):
            self.checkpoints[f"expires {site.id}"] = parsedate_to_datetime(expires).timestamp()
        if response.status_code == 203:
            self.warnings.append("MET Norway is retiring this version of its API; upgrade smogcast.")
        if response.status_code == 304:
            return None
        readings = select_hours(
            met_norway.parse_forecast(json.loads(response.body)),
            self.current_hour - RUN_LENGTH_HOURS,
            self.current_hour + RUN_LENGTH_HOURS,
        )
        return assign_location(replace(readings, rows=readings.rows.assign(available=self.now)), site)
