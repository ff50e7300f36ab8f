"""The Jinja environment of the pages, in which values are escaped and an undefined name is an error."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined


def create_html_environment(template_directory: Path) -> Environment:
    """Return an environment for `template_directory`, whose templates ship with the package and are read once."""
    return Environment(
        loader=FileSystemLoader(template_directory),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
