"""`smogcast map`."""

from pathlib import Path
from typing import Annotated

import typer

from ...models.errors import InputError
from ..text import sanitise_line
from .common import ConfigOption, NowOption, resolve_now


def map(
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="A file that ends in .geojson or .nc.")],
    day: Annotated[int, typer.Option(min=0, max=2, help="For GeoJSON: 0 is today. NetCDF has all days.")] = 1,
    bulletin: Annotated[bool, typer.Option("--bulletin", help="The bulletin hour's issue, not the newest.")] = False,
    now: NowOption = None,
    config: ConfigOption = None,
) -> None:
    """Export the forecast between the stations for a GIS."""
    from ...models.errors import ConflictError
    from ...state.files import write_atomically
    from ...state.rewind import open_store_at
    from ..geography.loading import load_boundaries
    from ..outlook import Outlook
    from ..settings import load
    from ..spatial import export
    from ..spatial.outlook import SpatialOutlook

    suffix = output_path.suffix.lower()
    if suffix not in (".geojson", ".nc"):
        raise InputError(
            f"--out {output_path} must end in .geojson or .nc. `smogcast report` writes a page with the map."
        )
    settings = load(config)
    if (
        load_boundaries(settings)
        and output_path.resolve() == (settings.folder / str(settings.map.boundaries)).resolve()
    ):
        raise ConflictError(f"{output_path} holds your boundaries. Choose another --out file.")
    with open_store_at(settings.store, now) as store:
        spatial = SpatialOutlook.load(store, settings, Outlook.newest(store, resolve_now(now), bulletin=bulletin))
    write_atomically(
        output_path, export.encode_netcdf(spatial) if suffix == ".nc" else export.encode_geojson(spatial, day)
    )
    for line in (f"Wrote {output_path}.", *spatial.outlook.warnings(), *spatial.list_notes()):
        print(sanitise_line(line))
