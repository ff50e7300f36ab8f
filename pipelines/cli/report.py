"""`smogcast report`."""

from pathlib import Path
from typing import Annotated

import typer

from ...models.errors import ConflictError
from .common import ConfigOption, NowOption, resolve_now

HTML_PREFIX = b"<!doctype html"
DEFAULT_OUTPUT_PATH = Path("smogcast.html")


def report(
    output_path: Annotated[
        Path, typer.Option("--out", metavar="FILE", help="The HTML file to write.")
    ] = DEFAULT_OUTPUT_PATH,
    now: NowOption = None,
    config: ConfigOption = None,
) -> None:
    """Write the morning page, as one file that needs no network."""
    from ...state.rewind import open_store_at
    from ..reports.morning import render_morning_page
    from ..settings import load

    settings = load(config)
    if not _is_replaceable(output_path):
        raise ConflictError(f"{output_path} exists and is not an HTML file. Choose another --out file.")
    with open_store_at(settings.store, now) as store:
        page = render_morning_page(store, settings, resolve_now(now), include_private=True)
    output_path.write_text(page, encoding="utf-8")
    print(f"Wrote {output_path}.")


def _is_replaceable(path: Path) -> bool:
    """Return False if `path` is a regular file with content other than HTML."""
    if not path.is_file() or not path.stat().st_size:
        return True
    with path.open("rb") as file:
        return file.read(len(HTML_PREFIX)).lower() == HTML_PREFIX
