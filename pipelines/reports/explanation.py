"""An explanation as an HTML fragment, for the console and the morning page."""

from pathlib import Path

from markupsafe import Markup

from ...models.core.variables import describe_variable
from ..explanation.overview import RegionExplanation, tabulate_weather
from ..html_templates import create_html_environment

STYLE_SHEET_PATH = Path(__file__).with_name("explanation.css")

_templates = create_html_environment(Path(__file__).parent)
_templates.filters["label"] = lambda name: describe_variable(name).label


def render_explanation(explanation: RegionExplanation) -> Markup:
    """Return the table of the weather, and beside it each pollutant's parts. A page adds the sentences itself."""
    template = _templates.get_template("explanation.html.j2")
    return Markup(template.render(explanation=explanation, weather=tabulate_weather(explanation.weather)))
