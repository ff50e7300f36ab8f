"""`smogcast init`: write a first settings file."""

from pathlib import Path
from typing import Annotated

import typer

from ...models.errors import ConflictError, InputError
from ..text import sanitise_line
from .common import ConfigOption, NowOption, OutputFormat, print_rows, resolve_now


def init(
    near: Annotated[str | None, typer.Option(metavar="LAT,LON", help="Find the stations around this place.")] = None,
    radius: Annotated[float, typer.Option(metavar="KM", help="How far from it to look.")] = 25,
    provider: Annotated[
        str | None, typer.Option(help="eea, gios, airnow or openaq, if not the usual one for the country.")
    ] = None,
    url: Annotated[
        list[str] | None,
        typer.Option(metavar="[PROVIDER=]URL", help="Another server for one provider, or for all. Repeatable."),
    ] = None,
    config: ConfigOption = None,
    now: NowOption = None,
) -> None:
    """Write a short, commented smogcast.toml."""
    from ..feeds import setup

    path = config or Path("smogcast.toml")
    if path.exists():
        raise ConflictError(f"{path} already exists. Edit it, or move it away first.")
    if near is None and (provider or url):
        raise InputError("--provider and --url need a place: add --near LAT,LON.")
    plan = setup.SetupPlan() if near is None else setup.build_setup_plan(near, radius, provider, url or [])
    stations = setup.discover_stations(plan, resolve_now(now)) if plan.feeds else []
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("x", encoding="utf-8") as file:
        file.write(setup.render_settings_toml(plan))

    print_rows(stations, OutputFormat.table)
    if plan.feeds:
        time_description = ", ".join(filter(None, [plan.timezone, plan.country, f"legal day UTC{plan.day_offset:+g}"]))
    else:
        time_description = "the readings' own time zone"
    print(sanitise_line(f"Wrote {path}: {time_description}, rules {' and '.join(plan.rule_sets)}."))
    for terms in setup.list_terms_of_use(plan):
        print(terms)
    if plan.feeds:
        print("Next: `smogcast run` loads the history, trains and forecasts.")
    else:
        print("Next: set the time zone and country in it, then `smogcast import FILE...` and `smogcast run`.")
