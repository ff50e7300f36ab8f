"""The map, the forecast at any point, and the reason for the forecast."""

from starlette.responses import Response

from ....models.alerts.assessment import FORECAST_DAYS
from ....models.errors import InputError, NotFoundError
from ...explanation.overview import MAX_EXPLAINED_REGIONS, explain_region
from ...reports.explanation import render_explanation
from ...spatial.rows import build_place_rows, find_location
from ...translation import SOURCE_LANGUAGE
from .context import RequestContext
from .map_files import PageMap


def show_map(context: RequestContext) -> Response:
    """Show the map, and the forecast at the name or position in the parameter `at`."""
    guidance = context.guidance
    if not guidance.outlook.summaries:
        return context.render("map", map_html=None, notes=[], location=None, rows=[], explanations=[])
    spatial = context.state.load_spatial_outlook(context.store, context.settings, guidance)
    location = None
    rows = []
    if text := context.get_text("at"):
        try:
            location = find_location(spatial, text)
            rows = build_place_rows(spatial, [location], range(len(FORECAST_DAYS)))
        except (InputError, NotFoundError) as error:
            context.error = str(error)
    explanations = [
        explain_region(guidance.outlook, summary) for summary in guidance.summaries_by_risk[:MAX_EXPLAINED_REGIONS]
    ]
    return context.render(
        "map",
        map_html=_find_map(context).render_fragment(context, "/console/map/", location),
        notes=spatial.list_notes()[1:],
        location=location,
        rows=rows,
        thresholds={name: [rule.threshold_record for rule in item.rules] for name, item in spatial.pollutants.items()},
        explanations=[(item, render_explanation(item)) for item in explanations if item],
    )


def get_map_file(context: RequestContext) -> Response:
    return _find_map(context).create_file_response(context.request.path_params["name"])


def _find_map(context: RequestContext) -> PageMap:
    source = context.state.find_guidance_map(context.store, context.settings, context.guidance)
    return PageMap(source, SOURCE_LANGUAGE, context.guidance.days[0])
