"""The map that a bulletin releases: that of its own issue, where the bulletin agrees with the guidance."""

from ...models.bulletins.records import Bulletin
from ...models.hours import to_time
from ...state import forecasts
from ...state.store import Store
from ..outlook import Outlook
from ..reports.maps.cache import MapSource, create_map_key
from ..settings import Settings
from ..spatial.outlook import SpatialOutlook


def find_bulletin_map(store: Store, settings: Settings, bulletin: Bulletin) -> MapSource | None:
    """Return None if nothing may be shown, or if retention has deleted the issue. The result reads from `store`."""
    issue_hour = max(
        (entry.guidance.issue_hour or 0 for entry in bulletin.entries if entry.source == "guidance"), default=0
    )
    withheld = {
        (entry.guidance.pollutant, entry.guidance.day)
        for entry in bulletin.entries
        if entry.source != "guidance" or entry.level == "unknown" or entry.guidance.issue_hour != issue_hour
    }
    shown = {(entry.guidance.pollutant, entry.guidance.day) for entry in bulletin.entries} - withheld
    issue_keys = forecasts.list_latest_issue_keys(store, issue_hour)
    if not shown or max((key.issue_hour for key in issue_keys), default=None) != issue_hour:
        return None

    def load_spatial_outlook() -> SpatialOutlook:
        outlook = Outlook(forecasts.load_latest_forecasts(store, issue_hour), to_time(issue_hour))
        return SpatialOutlook.load(store, settings, outlook)

    return MapSource(create_map_key(settings, issue_keys, to_time(issue_hour)), load_spatial_outlook, shown)
